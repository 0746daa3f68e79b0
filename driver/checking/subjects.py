"""The things in a module that can be run by themselves, at whatever level it is.

They are its public graphs and programs, and the kernels and runtime sequences that nothing
launches. Each keeps its name as it is lowered.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from ...backends.cpu.native import NativeKernels
from ...backends.npu.simulator import Simulator
from ...backends.npu.simulator.engine.hazards import Hazards
from ...backends.runtime.plan import Plan
from ...dialects.aie.array import device_of
from ...dialects.aie.sequence import SequenceOp
from ...dialects.ccuo.contract import Arrays
from ...dialects.ccuo.kernel_call import KernelCallOp
from ...dialects.program.module import CPU, functions, is_graph, target_cpu
from ...dialects.task import ops as task
from ...dialects.task.workload import operations_of, scalar_ops_in
from ...dialects.tile.instructions.op import InstructionOp
from ...dialects.tile.interpreter import interpret
from ...dialects.tile.levels import first_lowered_op
from ...dialects.vector.arguments import given_arguments, sizes_used
from ...passes.task.hoist_scratch import hoist_scratch
from ...support.errors import TegulaError
from ...support.ir.ir_types import is_buffer, spec_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from ...support.sizes import evaluated, names_in
from ...support.tensors.arrays import empty, raw_bytes
from ...support.tensors.elements import Array
from ..linking import link
from ..npu.preparation import prepare
from ..number_arguments import number_arguments, take_numbers_as_buffers
from .gpu_kernels import has_device, has_gpu_ir, move_to_host
from .sizes import WITH_TAIL, declared_specs, sizes_of

_MOST_INTERPRETED = 2_000_000  # Scalar ops; anything larger runs only as native code.
_MOST_INTERPRETED_IN_LOCKSTEP = 200_000_000  # Of GPU IR, whose threads all run at once.

_OPS_PER_OPERATION = 4  # With its loads and its store.
_Launches: TypeAlias = dict[Operation, list[task.LaunchOp]]


def _is_public(function: func.FuncOp) -> bool:
    return function.sym_visibility != StringAttr("private")


def callees(module: ModuleOp) -> list[func.FuncOp]:
    names = {call.callee.root_reference for call in ops_in(module, func.CallOp)}
    return [function for function in functions(module) if function.sym_name in names]


def left_out(module: ModuleOp) -> list[func.FuncOp]:
    """The public functions that are no subjects, and that no subject runs."""
    covered = {*subjects(module).values(), *task.launches_by_callee(module), *callees(module)}
    covered.update(call.resolve() for call in ops_in(module, KernelCallOp))
    return [f for f in functions(module) if _is_public(f) and f not in covered]


def _run_by_others(module: ModuleOp) -> set[Operation]:
    called = (call.resolve() for call in ops_in(module, KernelCallOp))
    private = (callee for callee in callees(module) if not _is_public(callee))
    return {*task.launches_by_callee(module), *called, *private}


def with_numbers_as_buffers(module: ModuleOp) -> ModuleOp:
    """The module itself, or a copy in which the kernels that take numbers are subjects too."""

    def taking_numbers(module: ModuleOp) -> list[func.FuncOp]:
        kernels = filter(number_arguments, task.kernels(module))
        return [kernel for kernel in kernels if kernel not in _run_by_others(module)]

    if taking_numbers(module):
        for kernel in taking_numbers(module := module.clone()):
            take_numbers_as_buffers(kernel)
    return module


def subjects(module: ModuleOp) -> dict[str, Operation]:
    """By what messages call them, such as `@main`."""
    launched, kernels = _run_by_others(module), task.kernels(module)
    found: dict[str, Operation] = {}
    for function in functions(module):
        is_kernel = function in kernels
        is_whole = (
            all(map(is_buffer, given_arguments(function))) if is_kernel else _is_public(function)
        )
        if is_whole and function not in launched and len(function.body.blocks) == 1:
            found[f"@{function.sym_name.data}"] = function
    sequences = [x for x in ops_in(module, SequenceOp) if x not in launched]
    for number, sequence in enumerate(sequences, start=1):
        name = f"@{sequence.sym_name.data}" if sequence.sym_name else "the runtime sequence"
        found[f"{name} (number {number} in the module)" if name in found else name] = sequence
    return found


class Evaluator(NamedTuple):
    """One way to run a subject. The results of a kernel or a sequence are all its arguments."""

    run: Callable[[Arrays], Arrays]
    is_second_opinion: bool = False


class Ways(Enum):
    """Native code carries out the marks on loops, and the interpreter shows reads of memory that
    was never written, so kernels run both ways if they are small.
    """

    ALL = auto()
    ALL_BUT_NATIVE = auto()  # For a module whose native code has been checked already.
    INTERPRETER = auto()  # In place of native code, whatever the kernels' size.


def executors(module: ModuleOp, name: str, ways: Ways = Ways.ALL) -> Iterator[Evaluator]:
    """Each is made when it is asked for, and the fastest comes last."""
    subject = subjects(module)[name]
    if isinstance(subject, func.FuncOp) and is_graph(subject):
        yield Evaluator(_graph(module, subject))
        return
    launches = _launches_in(module, subject)
    has_designs = any(isinstance(callee, SequenceOp) for callee in launches)
    if target_cpu(module).why_not_here() and ops_in(module, InstructionOp) and ways is Ways.ALL:
        ways = Ways.INTERPRETER  # Another CPU's instructions have been chosen.
    is_small = not has_designs and _work_of(launches) <= _MOST_INTERPRETED
    if is_gpu_ir := has_gpu_ir(module):
        if subject in launches or not _needs_device(module):
            ways = Ways.INTERPRETER  # It also finds races, which a device might not show.
        elif ways is Ways.ALL and (obstacle := lack_of_device(module)):
            raise obstacle
    if ways is Ways.ALL_BUT_NATIVE and not is_small:
        return
    module = module.clone()  # Making it runnable lowers it further.
    if target_cpu(module).why_not_here():  # Its schedules mean the same on this CPU.
        del module.attributes[CPU]
    if not is_gpu_ir:
        move_to_host(module)
    subject = subjects(module)[name]
    if isinstance(subject, SequenceOp):
        yield Evaluator(_simulation(subject))
        return
    assert isinstance(subject, func.FuncOp)
    launches = _launches_in(module, subject)
    for callee, own in launches.items():
        if isinstance(callee, func.FuncOp):
            hoist_scratch(callee, own)
    runner = (
        partial(_kernel, subject) if subject in launches else partial(_program, module, subject)
    )
    if ways is Ways.INTERPRETER or is_small:
        yield Evaluator(runner(native=False), is_second_opinion=ways is not Ways.INTERPRETER)
    if ways is Ways.ALL:
        yield Evaluator(runner(native=True))


def has_small_kernels(module: ModuleOp) -> bool:
    """Whether it has kernels, and the interpreter would be quick to run them all."""
    launches = task.launches_by_callee(module)
    own = {kernel: launches.get(kernel, []) for kernel in task.kernels(module)}
    return bool(own) and _work_of({**launches, **own}) <= _MOST_INTERPRETED


def _needs_device(module: ModuleOp) -> bool:
    return _work_of(task.launches_by_callee(module)) > _MOST_INTERPRETED_IN_LOCKSTEP


def lack_of_device(module: ModuleOp) -> TegulaError | None:
    """The error for a module whose GPU IR cannot be run here in good time."""
    if has_gpu_ir(module) and _needs_device(module) and not has_device(module):
        return error_at(module, "its GPU IR is too large to interpret, and there is no device")
    return None


def has_unchecked_accesses(module: ModuleOp) -> bool:
    """Whether a kernel is below `tile`, where native code trusts every index."""
    return any(map(first_lowered_op, task.kernels(module)))


def _launches_in(module: ModuleOp, subject: Operation) -> _Launches:
    """A kernel or a sequence runs once, without a launch."""
    if isinstance(subject, SequenceOp) or subject in task.kernels(module):
        return {subject: []}
    return task.launches_by_callee(module)


def _work_of(launches: _Launches) -> float:
    kernels = (callee for callee in launches if isinstance(callee, func.FuncOp))
    return sum(_work_in(kernel) * max(len(launches[kernel]), 1) for kernel in kernels)


def _work_in(kernel: func.FuncOp) -> float:
    """With sizes, at the largest that are interpreted. Lowered loops hide their counts."""
    if not sizes_used(kernel):
        return scalar_ops_in(kernel)
    counts = [operations_of(kernel), *(spec.count for spec in declared_specs(kernel))]
    sizes = dict.fromkeys(names_in(counts), WITH_TAIL)
    return _OPS_PER_OPERATION * max(evaluated(count, sizes) for count in counts)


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
    """One that was a kernel may have padded its arguments to words, and added a workspace."""
    prepare(sequence, {}, {}, Hazards(), is_ours=False)
    simulator = Simulator(device_of(sequence))

    def run(inputs: Arrays) -> Arrays:
        specs = (spec_of(x) for x in sequence.block.args if is_buffer(x))
        buffers = [np.zeros(spec.shape, spec.element.dtype) for spec in specs]
        arrays = [
            raw_bytes(buffer)[: given.nbytes].view(given.dtype).reshape(given.shape)
            for given, buffer in zip(inputs, buffers[: len(inputs)], strict=True)
        ]
        for array, given in zip(arrays, inputs, strict=True):
            array[...] = given
        simulator.load()
        simulator.dispatch(sequence, buffers)
        return arrays

    return run


def _kernel(kernel: func.FuncOp, native: bool) -> Callable[[Arrays], Arrays]:
    code = NativeKernels([kernel]) if native else None

    def run(inputs: Arrays) -> Arrays:
        arrays = _copies(inputs)
        sizes, scratch = sizes_of(kernel, arrays), declared_specs(kernel)[len(arrays) :]
        specs = (x.reshaped(evaluated(extent, sizes) for extent in x.shape) for x in scratch)
        everything = [*arrays, *map(empty, specs)]
        if code:
            if missing := [name for name in code.exports.sizes_of(0) if name not in sizes]:
                raise error_at(kernel, f"no argument gives the size '{missing[0]}'")
            values = (sizes[name] for name in code.exports.sizes_of(0))
            code.call(0, [*(array.ctypes.data for array in everything), *values])
        else:
            interpret(kernel, everything, sizes)
        return arrays

    return run
