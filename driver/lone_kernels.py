"""Makes a program of a kernel that nothing launches, so that it runs as a model does."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
)
from xdsl.ir import Block, BlockArgument, Region, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from ..dialects.ccuo.kernel_call import KernelCallOp
from ..dialects.program.module import (
    ENTRY,
    entry_point,
    functions,
    input_names,
    is_graph,
    named,
    symbol_names,
)
from ..dialects.task import ops as task
from ..dialects.tile import dsl
from ..dialects.tile.levels import SCRATCH, is_written, scratch_count
from ..dialects.tile.memory import AccessOp
from ..dialects.tile.ops import CheckedIndexOp
from ..dialects.tile.overwriting import is_overwritten, is_read
from ..dialects.vector.arguments import declared_spec, given_arguments
from ..lowering.from_linalg import IMPORTED
from ..lowering.from_python.tracing import RESULTS
from ..passes.loop.primitive import answers_to
from ..passes.loop.schedule_catalog import scheduled_by_users
from ..support.corrections.verifier import verify
from ..support.ir.assumptions import assumptions_of, set_assumptions
from ..support.ir.ir_types import is_buffer, memref_type, tensor_type
from ..support.ir.labels import label_of, name_hint, set_label
from ..support.ir.locations import blaming, error_at, inherit_location, joint_location
from ..support.ir.rewriting import fresh_name, move
from ..support.sizes import names_in
from ..support.sizes.guards import Assumptions
from ..support.tensors.elements import TensorSpec
from .converting import convert_inputs
from .number_arguments import take_numbers_as_buffers


@dataclass(frozen=True)
class KernelPort:
    """An argument of a kernel. One that is neither input nor output is scratch."""

    name: str
    spec: TensorSpec
    is_input: bool
    is_output: bool
    needs_zeros: bool = False
    """Whether it is only an output, of which the kernel may leave elements unwritten."""

    @property
    def is_written(self) -> bool:
        return self.is_output or not self.is_input


def add_program(module: ModuleOp) -> None:
    """Its signature changes here, since no pass of a pipeline may do that.

    Only once `linalg` or a loop nest is a kernel is it known what it reads and writes.
    """
    convert_inputs(module)
    if (kernel := entry_point(module)) not in task.kernels(module) or is_graph(kernel):
        return
    take_numbers_as_buffers(kernel)
    _require_buffers(kernel)
    with blaming(kernel):
        ports = _ports_of(kernel)
    if not any(port.is_output for port in ports):
        raise error_at(kernel, "this function returns nothing and writes none of its arguments")
    _put_written_last(kernel, ports)
    for function in functions(module):
        function.sym_visibility = StringAttr("private")
    for attribute in (RESULTS, SCRATCH):  # The launch says that now.
        kernel.attributes.pop(attribute, None)
    own, outer = assumptions_of(kernel), assumptions_of(module)
    set_assumptions(module, Assumptions(own.typical | outer.typical, [*outer.guards, *own.guards]))
    set_assumptions(kernel, Assumptions())
    is_scheduled = any(answers_to(kernel, subject) for subject in scheduled_by_users(module))
    may_be_raised = IMPORTED in kernel.attributes and not is_scheduled
    caller = _graph(kernel, ports) if may_be_raised else _program(module, kernel, ports)
    caller.arg_attrs = named([port.name for port in ports if port.is_input])
    caller.res_attrs = named([port.name for port in ports if port.is_output])
    checks = [op for op in kernel.walk() if isinstance(op, AccessOp | CheckedIndexOp)]
    *_, call, _ = caller.body.ops
    call.location = joint_location([kernel, *checks])  # So that a failed check shows its own line.
    _add(caller, module, kernel)
    verify(module)


def _require_buffers(kernel: func.FuncOp) -> None:
    for argument in (x for x in given_arguments(kernel) if not is_buffer(x)):
        problem = f"argument {argument.index} of this kernel has the type {argument.type}"
        rule = 'a kernel takes buffers, numbers, and an index that is {tegula.size = "NAME"}'
        raise error_at(kernel, problem, [rule])


def _ports_of(kernel: func.FuncOp) -> list[KernelPort]:
    arguments, results = given_arguments(kernel), kernel.attributes.get(RESULTS)
    first_scratch = len(arguments) - scratch_count(kernel)
    first_result = first_scratch - (results.value.data if isa(results, IntegerAttr) else 0)

    def reads_old_contents(x: BlockArgument) -> bool:
        if x.index >= first_result:
            return False
        may_keep = is_read(x) or IMPORTED in kernel.attributes  # MLIR leaves the rest as it was.
        return not is_written(x) or (may_keep and not is_overwritten(x))

    read = [x for x in arguments if reads_old_contents(x)]
    known = names_in(extent for x in read for extent in declared_spec(x).shape)
    ports: list[KernelPort] = []
    for x, name in zip(arguments, argument_names(kernel), strict=True):
        spec, is_scratch = declared_spec(x), x.index >= first_scratch
        # Only an array can tell a size, so an output with a size of its own must be given.
        is_input = x in read or not (is_scratch or names_in(spec.shape) <= known)
        is_output = not is_scratch and (is_written(x) or x not in read)
        needs_zeros = is_output and not (is_input or is_overwritten(x))
        ports.append(KernelPort(name, spec, is_input, is_output, needs_zeros))
    return ports


def argument_names(kernel: func.FuncOp) -> list[str]:
    for argument in kernel.args:
        argument.name_hint = label_of(argument)
    return input_names(kernel)


def _put_written_last(kernel: func.FuncOp, ports: Sequence[KernelPort]) -> None:
    """As a launch passes them. Each keeps its attributes, and so its label."""
    block, order = kernel.body.block, sorted(range(len(ports)), key=lambda n: ports[n].is_written)
    for position, old in enumerate([kernel.args[n] for n in order]):
        new = block.insert_arg(old.type, position)
        new.name_hint = old.name_hint
        old.replace_all_uses_with(new)
        block.erase_arg(old)
    if entries := list(kernel.arg_attrs or ()):
        kernel.arg_attrs = ArrayAttr([*(entries[n] for n in order), *entries[len(order) :]])
    kernel.update_function_type()


def _program(module: ModuleOp, kernel: func.FuncOp, ports: Sequence[KernelPort]) -> func.FuncOp:
    """The caller's arrays stay as they are, so an input that is written is copied first."""
    block = Block()
    buffers: list[tuple[KernelPort, SSAValue]] = []
    for port in ports:
        given = block.insert_arg(memref_type(port.spec), len(block.args)) if port.is_input else None
        if given and not port.is_written:
            buffers.append((port, given))
            continue
        block.add_op(alloc := task.AllocOp(port.spec))
        buffers.append((port, alloc.result))
        if given:
            block.add_op(task.CopyOp(given, alloc.result))
        elif port.needs_zeros:
            zeroing = _add(dsl.trace("zero", _zero, [("out", port.spec)]), module, kernel)
            zeroing.sym_visibility = StringAttr("private")
            block.add_op(task.LaunchOp(SymbolRefAttr(zeroing.sym_name), [], [alloc.result]))
    reads = [buffer for port, buffer in buffers if not port.is_written]
    writes = [buffer for port, buffer in buffers if port.is_written]
    outputs = [buffer for port, buffer in buffers if port.is_output]
    block.add_op(task.LaunchOp(SymbolRefAttr(kernel.sym_name), reads, writes))
    block.add_op(func.ReturnOp(*outputs))
    return func.FuncOp(ENTRY, (block.arg_types, [x.type for x in outputs]), Region(block))


def _graph(kernel: func.FuncOp, ports: Sequence[KernelPort]) -> func.FuncOp:
    """In a graph, `raise-kernels` can replace the kernel with operators.

    A call updates no operand, so the kernel first copies each such input to its result.
    """
    written = [port for port in ports if port.is_written]
    first, body = len(ports) - len(written), kernel.body.block
    results, entries = kernel.args[first:], list(kernel.arg_attrs or ())
    initial: dict[SSAValue, SSAValue] = {}
    for port, result in zip(written, results, strict=True):
        if port.is_input:
            entries.insert(first + len(initial), DictionaryAttr({}))
            initial[result] = body.insert_arg(result.type, first + len(initial))
    kernel.arg_attrs = ArrayAttr(entries)
    kernel.update_function_type()

    def initialize() -> None:
        for port, result in zip(written, results, strict=True):
            if port.is_input:
                set_label(initial[result], f"{label_of(result)}.initial")
            if port.is_input or port.needs_zeros:
                for index in dsl.points(port.spec.shape, f"{label_of(result)}.d"):
                    old = dsl.Buffer(initial[result])[index] if port.is_input else 0
                    dsl.Buffer(result)[index] = old

    *prologue, _ = dsl.trace("prologue", initialize, [], lambda: kernel.location).body.ops
    move(prologue, InsertPoint.at_start(body))
    inputs = [port for port in ports if port.is_input]
    block = Block(arg_types=[tensor_type(port.spec) for port in inputs])
    for argument, port in zip(block.args, inputs, strict=True):
        argument.name_hint = name_hint(port.name)
    operands = sorted(block.args, key=lambda argument: inputs[argument.index].is_written)
    call = KernelCallOp(kernel, operands, [tensor_type(port.spec) for port in written])
    block.add_ops([call, func.ReturnOp(*call.results)])
    return func.FuncOp(ENTRY, (block.arg_types, call.result_types), Region(block))


def _zero(out: dsl.Buffer) -> None:
    for index in dsl.points(out.shape):
        out[index] = 0


def _add(function: func.FuncOp, module: ModuleOp, kernel: func.FuncOp) -> func.FuncOp:
    function.sym_name = StringAttr(fresh_name(function.sym_name.data, symbol_names(module)))
    inherit_location(function, kernel.location)
    module.body.block.add_op(function)
    return function
