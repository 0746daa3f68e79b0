"""A `gpu.launch` as a function of OpenCL C."""

from collections.abc import Iterator, Sequence

from xdsl.dialects import func
from xdsl.ir import BlockArgument, Operation, SSAValue

from ...dialects.tile.levels import is_written
from ...dialects.vector.arguments import alignment_of, given_arguments, is_noalias, size_arguments
from ...dialects.vector.gpu import GpuLaunchOp
from ...support.devices.gpu_abi import MAX_SIZE
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.maths.known_integers import KnownInteger
from ...support.sizes import is_static
from .expressions import Code, Precedence, integer, stored_type
from .frame import INDENT, CBuffer, FunctionWriter, KernelState
from .memory import declare_array

_SIZE = KnownInteger(0, MAX_SIZE)


def translate_launch(kernel: func.FuncOp, launch: GpuLaunchOp, state: KernelState) -> str:
    """What follows the function's name: its parameters and its body."""
    writer, used = FunctionWriter(state), _used_by(launch)
    for buffer in launch.workgroup_buffers:
        declare_array(writer, buffer, "__local")
    parameters = [_buffer(writer, x, is_used=x in used) for x in given_arguments(kernel)]
    for name, argument in size_arguments(kernel).items():
        parameters.append(f"long {(given := writer.identifiers.fresh(f'{name}_size'))}")
        if argument in used:
            writer.values[argument] = [writer.constant(Code(given, "long", _SIZE), name)]
    memory, offset = map(writer.identifiers.fresh, ("status_memory", "status_offset"))
    parameters.append(f"__global uchar *{memory}, long {offset}")
    writer.status = f"{memory} + {offset}"
    writer.translate(op for op in kernel.body.ops if used.intersection(op.results))
    _define_grid(writer, launch)
    writer.run(launch.body.block)
    head = ",\n".join(INDENT + parameter for parameter in parameters)
    return "\n".join(["(", head, ") {", *writer.lines, "}\n"])


def _used_by(launch: GpuLaunchOp) -> set[SSAValue]:
    """Its operands, and what they are computed from. Each function repeats those outside it."""
    pending = [x for op in launch.body.walk() for x in _needed_by(op)]
    if _counts_groups(launch):
        pending.append(launch.operands[0])
    used = set[SSAValue]()
    while pending:
        if (value := pending.pop()) not in used:
            used.add(value)
            pending += _needed_by(value.owner) if isinstance(value.owner, Operation) else ()
    return used


def _needed_by(op: Operation) -> Sequence[SSAValue]:
    """A view is its source's pointer, whatever its size."""
    return op.operands[:1] if op.name == "memref.reinterpret_cast" else op.operands


def _buffer(writer: FunctionWriter, argument: BlockArgument, *, is_used: bool) -> str:
    """Its parameters. One that is written is never `restrict`, which lets stores cross barriers."""
    name = writer.identifiers.fresh(label_of(argument) or f"arg{argument.index}")
    memory, offset = (writer.identifiers.fresh(f"{name}_{part}") for part in ("memory", "offset"))
    space = "__global" if is_written(argument) else "__global const"
    restrict = "restrict " if is_noalias(argument) and not is_written(argument) else ""
    if is_used:
        type = stored_type(spec_of(argument).element)
        writer.line(f"{space} {type} *{name} = ({space} {type} *)({memory} + {offset});")
        writer.buffers[argument] = CBuffer(name, "__global", type, alignment_of(argument))
    return f"{space} uchar *{restrict}{memory}, long {offset}"


def _counts_groups(launch: GpuLaunchOp) -> bool:
    return _grid(launch)[6].first_use is not None


def _grid(launch: GpuLaunchOp) -> Sequence[BlockArgument]:
    """The ids of the group and of the thread, and then their counts, each as x, y and z."""
    return launch.body.block.args[:12]


def _define_grid(writer: FunctionWriter, launch: GpuLaunchOp) -> None:
    def values() -> Iterator[Code]:
        groups = launch.groups if is_static(launch.groups) else MAX_SIZE
        for function, count in ("get_group_id", groups), ("get_local_id", launch.threads):
            known = KnownInteger(0, max(count - 1, 0))
            yield (
                Code(f"{function}(0)", "ulong", known, Precedence.POSTFIX)
                if count > 1
                else integer(0)
            )
            yield from [integer(0)] * 2
        yield writer.scalar(launch.operands[0]) if _counts_groups(launch) else integer(0)
        yield from map(integer, (1, 1, launch.threads, 1, 1))

    labels = {launch.group_id: "group", launch.thread_id: "thread"}
    for argument, x in zip(_grid(launch), values(), strict=True):
        if argument.first_use is not None:
            writer.values[argument] = [writer.named(x, labels.get(argument))]
