"""Builds one `aie.device` from the kernels that share a configuration."""

from collections.abc import Mapping, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, Region
from xdsl.pattern_rewriter import RewritePattern

from ...dialects.aie.array import DeviceOp
from ...dialects.task.workload import INSTRUCTIONS, instructions_in
from ...dialects.tile.ops import CallOp
from ...passes.aie.costs.program_size import core_sizes
from ...support.corrections.patterns import convert
from ...support.devices.npu import Npu
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import are_equivalent
from .core_inputs import Inputs
from .core_programs import KernelScope, program_of
from .cores import CoreBuilder
from .dataflow import AXES, Dataflow, refusal
from .fabric import Fabric
from .multiplexing import MultiplexedChannel, multiplexed_channels
from .outlining import Library, outline, stretches_of
from .runtime_sequence import Transfer, runtime_sequence, transfers_of


def _prepare(
    flow: Dataflow, fabric: Fabric, inputs: Inputs, library: Library, npu: Npu
) -> tuple[KernelScope, list[Transfer]]:
    """Finish the analysis of a kernel, and outline its compute. Its copies stay as they are."""
    channels = multiplexed_channels(flow)
    stretches, transfers = stretches_of(flow), transfers_of(flow, fabric, channels, npu)
    by_copy: dict[Operation, MultiplexedChannel] = {x.route.hops[0].op: x for x in channels}
    copiers: dict[Operation, tuple[MultiplexedChannel, str]] = {}
    for op in list(flow.kernel.walk()):
        if op in stretches:
            outline(stretches[op], library)
        elif op in by_copy:
            copiers[op] = by_copy[op], library.shared(by_copy[op].copier()).sym_name.data
    return KernelScope(flow, fabric, inputs, copiers), transfers


def _numbered(programs: Sequence[Region]) -> tuple[list[Region], list[int]]:
    """The distinct programs, and for each of all its number among those."""
    distinct, numbers = list[Region](), list[int]()
    for program in programs:
        alike = (n for n, other in enumerate(distinct) if are_equivalent(program, other))
        numbers.append(next(alike, len(distinct)))
        if numbers[-1] == len(distinct):
            distinct.append(program)
    return distinct, numbers


def _instructions(program: Region, functions: Mapping[str, func.FuncOp]) -> StringAttr:
    callees = (op.callee.string_value() for op in program.walk() if isinstance(op, CallOp))
    names = (name for callee in callees for name in instructions_in(functions[callee]))
    return StringAttr(" ".join(dict.fromkeys(names)))


def design_of(
    fabric: Fabric, flows: Sequence[Dataflow], npu: Npu, added: Sequence[RewritePattern]
) -> DeviceOp:
    """With a runtime sequence for each kernel. This takes the kernels' bodies."""
    library, inputs = Library(), Inputs()
    # The first kernel's copies describe the FIFOs, so none is converted before this.
    prepared = [_prepare(flow, fabric, inputs, library, npu) for flow in flows]
    programs = [program_of(scope, added) for scope, _ in prepared]
    functions = {function.sym_name.data: function for function in library.functions.values()}
    distinct, numbers = _numbered(programs)
    counts = max(len(flow.sized_loops) for flow in flows)
    own_bytes = max(flow.own_bytes for flow in flows)
    places = fabric.places(AXES, {})
    cores = [CoreBuilder(fabric, place, distinct, inputs, counts, own_bytes) for place in places]

    device = DeviceOp(npu.name)
    device.change(npu.changes)
    device.block.add_ops(fabric.tiles[position] for position in sorted(fabric.tiles))
    device.block.add_ops([*functions.values(), *fabric.ops])
    device.block.add_ops(op for core in cores for op in core.ops)
    inherit_location(device, fabric.flow.kernel.location)
    if added:
        for function in functions.values():
            convert(function, added)
    for flow, (_, transfers), number in zip(flows, prepared, numbers, strict=True):
        parameters = dict(enumerate(loop.trips for loop in flow.sized_loops))
        if len(distinct) > 1:
            parameters[counts] = number
        sequence = runtime_sequence(flow.kernel, cores, parameters, transfers)
        sequence.attributes.update(flow.kernel.attributes)
        sequence.attributes[INSTRUCTIONS] = _instructions(distinct[number], functions)
        inherit_location(sequence, flow.kernel.location)
        device.block.add_op(sequence)
    _require_program_room(device, fabric.flow.kernel)
    return device


def _require_program_room(device: DeviceOp, kernel: func.FuncOp) -> None:
    if (needs := max(core_sizes(device).values())) > (has := device.npu.program_bytes):
        needed = f"a core's program takes an estimated {needs} bytes"
        raise refusal(kernel, f"{needed}, but it has {has}; unroll less")
