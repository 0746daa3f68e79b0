"""Joins consecutive launches on an overlay into chains, each of which is one runtime sequence."""

import functools
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby
from typing import TypeAlias

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter

from ....dialects.aie.addressing import Dim
from ....dialects.aie.phases import describe_phases
from ....dialects.aie.sequence import SequenceOp
from ....dialects.aie.transfer import TransferOp
from ....dialects.program.module import DEVICE, symbol_names, target_npu
from ....dialects.task.ops import (
    OPERATORS,
    TIER,
    AllocOp,
    ConstantOp,
    CopyOp,
    LaunchOp,
    ViewOp,
    extent_of,
    is_whole,
    root_of,
)
from ....dialects.task.workload import INSTRUCTIONS, OPERATIONS, instructions_in, operations_of
from ....dialects.tile.levels import is_written
from ....passes.loop.editing import insert_before
from ....support.corrections.patterns import convert
from ....support.devices.npu import WORD_BYTES, Npu
from ....support.ir.ir_types import spec_of
from ....support.ir.locations import inherit_location, joint_location, leading_location
from ....support.ir.records import get_text, to_attribute
from ....support.ir.rewriting import fresh_name, ops_in
from ....support.ir.watching import as_one_rewrite, each_rewrite
from ....support.sizes import Size, exact_quotient, is_static
from ..dataflow import refusal
from .chain_buffers import ArgumentPart, ChainBuffers, Phase, constant_positions, is_internal
from .overlay_design import OverlayDesign, fifo_name
from .plan import PhasePlan
from .sequence_numbers import SequenceNumbers
from .shim_tasks import ShimTask
from .sized_addresses import SizedSource

_WATCHDOG_SHARE = 0.4  # Of its time, that a chain may take by the estimate.
_Declaration = AllocOp | ConstantOp | ViewOp
_Planning: TypeAlias = Callable[..., PhasePlan]


def _align(launch: LaunchOp) -> None:
    """A DMA moves whole words, so the host copies an operand that shares one with other data."""
    for position, operand in enumerate(launch.operands):
        ends = () if is_whole(operand) else (extent_of(operand).start, extent_of(operand).stop)
        is_in_words = all(exact_quotient(end, WORD_BYTES) is not None for end in ends)
        if not is_in_words and position not in constant_positions(launch):
            insert_before(launch, aligned := AllocOp(spec_of(operand)))
            launch.operands[position] = aligned.result
            if position < len(launch.reads):
                insert_before(launch, CopyOp(operand, aligned.result))
            else:
                Rewriter.insert_op(CopyOp(aligned.result, operand), InsertPoint.after(launch))


def _configuration(phase: Phase) -> Hashable:
    devices = (op.attributes.get(DEVICE) for op in (phase.launch, phase.plan.kernel))
    return phase.plan.overlay, phase.launch.stream, *devices


def _follows(launch: LaunchOp, other: LaunchOp) -> bool:
    op = other.next_op
    while isinstance(op, _Declaration):
        op = op.next_op
    return op is launch


def _chains(phases: Sequence[Phase], npu: Npu) -> Iterator[list[Phase]]:
    chain, seconds = list[Phase](), 0.0
    for phase in phases:
        seconds += phase.plan.seconds
        is_too_long = seconds > _WATCHDOG_SHARE * npu.timing.watchdog_seconds
        if chain and (is_too_long or not _follows(phase.launch, chain[-1].launch)):
            yield chain
            chain, seconds = [], phase.plan.seconds
        chain.append(phase)
    yield chain


def _within_bounds(phase: Phase, launches: Container[Operation], plan_of: _Planning) -> Phase:
    """Only a whole buffer in the workspace can have margins."""
    launch, operands = phase.launch, phase.launch.operands
    unpadded = frozenset(
        n
        for n in phase.plan.margins
        if not (is_whole(operands[n]) and is_internal(root_of(operands[n]), launches))
    )
    if not unpadded:
        return phase
    return Phase(
        launch, plan_of(phase.plan.kernel, constants=constant_positions(launch), unpadded=unpadded)
    )


def _transfer(
    task: ShimTask, address: ArgumentPart, argument: SSAValue, number: int, numbers: SequenceNumbers
) -> TransferOp:
    size, source = spec_of(argument).element.size, task.stretch.source
    per_word, (*outer, run) = WORD_BYTES // size, task.stretch.pattern
    pattern = (*(Dim(n, step * per_word) for n, step in outer), Dim(run.size * per_word, 1))
    word = task.stretch.start + (source.offset if isinstance(source, SizedSource) else 0)
    start, offset = address.start // size + word * per_word, None
    if not is_static(start):
        start, offset = 0, numbers.value(start)
    length = None if task.length is None else numbers.value(task.length * per_word)
    fifo = fifo_name(task.stream)
    return TransferOp(argument, start, pattern, fifo, number, offset=offset, length=length)


def _add_transfers(
    phase: Phase,
    number: int,
    buffers: ChainBuffers,
    arguments: Mapping[SSAValue, SSAValue],
    numbers: SequenceNumbers,
) -> None:
    """The first has the launch's whole location, from which a report takes the phase's layers."""
    location = phase.launch.location
    for loop, tasks in groupby([*phase.first_tasks, *phase.plan.tasks], lambda task: task.loop):
        with numbers.repeating(loop.trips) if loop else nullcontext():
            for task in tasks:
                address = buffers.address_of(task, phase.launch)
                transfer = _transfer(task, address, arguments[address.buffer], number, numbers)
                transfer.phase, transfer.location = number, location
                location = leading_location(location)
                numbers.block.add_op(transfer)


def _workload(kernels: Sequence[func.FuncOp]) -> dict[str, Attribute]:
    """What a report says of these launches together."""
    distinct = dict.fromkeys(kernels)
    operators = (name for x in distinct for name in (get_text(x, OPERATORS) or "").split())
    instructions = (name for x in distinct for name in instructions_in(x))
    return {
        OPERATORS: StringAttr(" ".join(dict.fromkeys(operators) if kernels[1:] else operators)),
        INSTRUCTIONS: StringAttr(" ".join(dict.fromkeys(instructions))),
        OPERATIONS: to_attribute(sum(map(operations_of, kernels))),
    }


def _sequence(
    name: str, chain: Sequence[Phase], buffers: ChainBuffers, design: OverlayDesign, first: int
) -> SequenceOp:
    is_imagined = (launch := chain[0].launch).parent_op() is None
    operands = buffers.arguments(launch.operands if is_imagined else ())
    block = Block(arg_types=[operand.type for operand in operands])
    arguments = dict[SSAValue, SSAValue](zip(operands, block.args, strict=True))
    for number, (operand, argument) in enumerate(arguments.items()):
        argument.name_hint = "workspace" if operand.name_hint == "workspace" else f"arg{number}"
    design.start(first, first + len(chain), numbers := SequenceNumbers(block))
    for number, phase in enumerate(chain):
        _add_transfers(phase, number, buffers, arguments, numbers)
    sequence, kernels = SequenceOp(StringAttr(name), Region(block)), [x.plan.kernel for x in chain]
    sequence.attributes.update(
        (x, y) for x, y in kernels[0].attributes.items() if x in (TIER, DEVICE)
    )
    sequence.attributes.update(_workload(kernels))
    if numbers.names:
        sequence.sizes = list(map(Size.named, numbers.names))
    describe_phases(sequence, kernels)
    inherit_location(sequence, leading_location(kernels[0].location))
    return sequence


def _erase_unused(buffer: SSAValue) -> None:
    while isinstance(op := buffer.owner, _Declaration) and op.parent and not buffer.uses:
        buffer = op.source if isinstance(op, ViewOp) else buffer
        Rewriter.erase_op(op)


def _relaunch(chain: Sequence[Phase], buffers: ChainBuffers, callee: SymbolRefAttr) -> None:
    launches = [phase.launch for phase in chain]
    joined = LaunchOp(callee, buffers.reads, buffers.writes, launches[0].stream)
    joined.attributes, joined.location = launches[0].attributes, joint_location(launches)
    insert_before(launches[-1], *buffers.ops, joined, *buffers.afterwards)
    operands = [operand for launch in launches for operand in launch.operands]
    for launch in launches:
        Rewriter.erase_op(launch)
    for operand in operands:
        _erase_unused(operand)


def _imagined_launch(kernel: func.FuncOp) -> LaunchOp:
    """For a kernel that nothing launches, whose sequence then starts with the same arguments."""
    block = Block(arg_types=kernel.function_type.inputs)
    reads = [x for x, own in zip(block.args, kernel.args, strict=True) if not is_written(own)]
    if list(block.args[: len(reads)]) != reads:
        raise refusal(kernel, "its results must be its last arguments")
    block.add_op(launch := LaunchOp(kernel.sym_name.data, reads, block.args[len(reads) :]))
    launch.location = kernel.location
    return launch


def lower_to_overlays(
    module: ModuleOp, kernels: Sequence[func.FuncOp], added: Sequence[RewritePattern]
) -> None:
    """Replace these kernels by a design for each overlay, and their launches by its sequences."""
    npu, by_name = target_npu(module), {SymbolRefAttr(x.sym_name): x for x in kernels}
    launches = [op for op in ops_in(module, LaunchOp) if op.callee in by_name]
    launched = {launch.callee for launch in launches}
    launches += (_imagined_launch(x) for name, x in by_name.items() if name not in launched)
    plan_of = functools.cache(functools.partial(PhasePlan, npu=npu))
    sharing = defaultdict[Hashable, list[Phase]](list)
    for launch in launches:
        _align(launch)
        phase = Phase(launch, plan_of(by_name[launch.callee], constants=constant_positions(launch)))
        sharing[_configuration(phase)].append(phase)
    by_first = {phases[0].launch: phases for phases in sharing.values()}
    for first in each_rewrite("design", by_first):
        with as_one_rewrite():
            _add_design(module, by_first[first], plan_of, added)
    launched = {launch.callee for launch in ops_in(module, LaunchOp)}
    for name in (name for name in by_name if name not in launched):
        Rewriter.erase_op(by_name[name])


def _add_design(
    module: ModuleOp, phases: Sequence[Phase], plan_of: _Planning, added: Sequence[RewritePattern]
) -> None:
    npu = target_npu(module)
    design = OverlayDesign([phase.plan for phase in phases], npu)
    design.device.sym_name = device = StringAttr(fresh_name("array", symbol_names(module)))
    module.body.block.add_op(design.device)
    for function in design.functions if added else ():
        convert(function, added)
    first, names = 0, set[str]()
    for chain in _chains(phases, npu):
        stem = "chain" if chain[1:] else chain[0].plan.kernel.sym_name.data
        names.add(name := fresh_name(stem, names))
        launches = {phase.launch for phase in chain}
        chain = [_within_bounds(phase, launches, plan_of) for phase in chain]
        chain[0] = replace(chain[0], first_tasks=design.answers(first, first + len(chain)))
        buffers = ChainBuffers(chain, max(phase.plan.columns for phase in phases))
        design.device.block.add_op(_sequence(name, chain, buffers, design, first))
        _relaunch(chain, buffers, SymbolRefAttr(device, [name]))
        first += len(chain)
