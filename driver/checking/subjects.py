"""The things in a module that can be run by themselves, at whatever level it is.

They are its public graphs and programs, and the kernels and runtime sequences that nothing
launches. Each keeps its name as it is lowered.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from ...backends.cpu.native import NativeKernels
from ...backends.npu.simulator import Simulator
from ...backends.runtime.plan import Plan
from ...dialects.aie.array import device_of
from ...dialects.aie.sequence import SequenceOp
from ...dialects.ccuo.contract import Arrays
from ...dialects.ccuo.kernel_call import KernelCallOp
from ...dialects.program.module import CPU, functions, is_graph, target_cpu
from ...dialects.task import ops as task
from ...dialects.tile.interpreter import interpret
from ...passes.aie.finish import finish_design
from ...passes.loop.generic import work_in
from ...passes.task.hoist_scratch import hoist_scratch
from ...support.corrections.verifier import verify
from ...support.ir.ir_types import is_buffer, spec_of
from ...support.ir.rewriting import ops_in
from ...support.tensors.arrays import empty
from ...support.tensors.elements import Array
from ..linking import link
from ..registry import added_patterns

_MOST_INTERPRETED = 2_000_000  # Scalar ops; anything larger runs only as native code.


def subjects(module: ModuleOp) -> dict[str, Operation]:
    called = (call.resolve() for call in ops_in(module, KernelCallOp))
    launched, kernels = {*task.launches_by_callee(module), *called}, task.kernels(module)
    found: dict[str, Operation] = {}
    for function in functions(module):
        is_public = function.sym_visibility != StringAttr("private")
        is_whole = all(map(is_buffer, function.args)) if function in kernels else is_public
        if is_whole and function not in launched and len(function.body.blocks) == 1:
            found[function.sym_name.data] = function
    for number, sequence in enumerate(ops_in(module, SequenceOp)):
        if sequence not in launched:
            found[sequence.sym_name.data if sequence.sym_name else f"#{number}"] = sequence
    return found


class Evaluator(NamedTuple):
    """One way to run a subject. The results of a kernel or a sequence are all its arguments."""

    run: Callable[[Arrays], Arrays]
    is_interpreter: bool = False


def executors(module: ModuleOp, name: str) -> Iterator[Evaluator]:
    """Each is made when it is asked for, and the fastest comes last.

    Native code carries out the marks on loops, and the interpreter shows reads of memory that was
    never written, so kernels run both ways if they are small.
    """
    subject = subjects(module)[name]
    if isinstance(subject, func.FuncOp) and is_graph(subject):
        yield Evaluator(_graph(module, subject))
        return
    module = module.clone()  # Making it runnable lowers it further.
    if target_cpu(module).why_not_here():  # Its schedules mean the same on this CPU.
        del module.attributes[CPU]
    subject = subjects(module)[name]
    if isinstance(subject, SequenceOp):
        yield Evaluator(_simulation(subject))
        return
    assert isinstance(subject, func.FuncOp)
    is_kernel = subject in task.kernels(module)
    callees: dict[Operation, list[task.LaunchOp]]
    callees = {subject: []} if is_kernel else task.launches_by_callee(module)
    kernels = {op: launches for op, launches in callees.items() if isinstance(op, func.FuncOp)}
    work = sum(work_in(op) * max(len(n), 1) for k, n in kernels.items() for op in k.body.ops)
    for kernel, launches in kernels.items():
        hoist_scratch(kernel, launches)
    interpreted = work <= _MOST_INTERPRETED and len(kernels) == len(callees)
    for native in (False, True) if interpreted else (True,):
        run = _kernel(subject, native) if is_kernel else _program(module, subject, native)
        yield Evaluator(run, is_interpreter=not native)


def _copies(inputs: Arrays) -> list[Array]:
    return [np.array(array, order="C") for array in inputs]


def _graph(module: ModuleOp, graph: func.FuncOp) -> Callable[[Arrays], Arrays]:
    linked = link(module, graph, native=False)
    return lambda inputs: linked.run(inputs)[0]


def _program(module: ModuleOp, program: func.FuncOp, native: bool) -> Callable[[Arrays], Arrays]:
    plan = link(module, program, native=native)
    assert isinstance(plan, Plan)
    plan.poisons = True
    return lambda inputs: plan.run(_copies(inputs))[0]


def _simulation(sequence: SequenceOp) -> Callable[[Arrays], Arrays]:
    finish_design(device := device_of(sequence), added_patterns())
    verify(device)
    simulator = Simulator(device)

    def run(inputs: Arrays) -> Arrays:
        simulator.load()
        simulator.dispatch(sequence, arrays := _copies(inputs))
        return arrays

    return run


def _kernel(kernel: func.FuncOp, native: bool) -> Callable[[Arrays], Arrays]:
    code = NativeKernels([kernel]) if native else None

    def run(inputs: Arrays) -> Arrays:
        arrays = _copies(inputs)
        everything = [*arrays, *(empty(spec_of(scratch)) for scratch in kernel.args[len(arrays) :])]
        if code:
            code.call(0, [array.ctypes.data for array in everything])
        else:
            interpret(kernel, everything)
        return arrays

    return run
