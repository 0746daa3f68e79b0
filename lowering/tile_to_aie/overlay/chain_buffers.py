"""The arguments of a runtime sequence that runs several launches.

Buffers that only those launches use share one workspace, and constants are packed. Any other
operands that overlap become one argument, so that the sequence sees which transfers meet.
"""

import functools
from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects.aie import addressing
from ....dialects.ccuo.constants import constant_attribute
from ....dialects.task.ops import AllocOp, ConstantOp, CopyOp, LaunchOp, ViewOp, extent_of, root_of
from ....passes.task.arena_packing import pack_buffers
from ....support.devices.npu import WORD_BYTES
from ....support.ir.ir_types import memref_type, spec_of
from ....support.maths.shapes import round_up
from ....support.maths.stream_ordering import HOST
from ....support.sizes import exact_quotient, larger, smaller
from ....support.tensors.arrays import raw_bytes
from ....support.tensors.elements import I32, Array, TensorSpec
from ..dataflow import ALIGNMENT
from .address_streams import JUNK
from .copies import OverlayChannel
from .core_functions import bytes_spec
from .packed_constants import PackedMessage
from .plan import PhasePlan
from .shim_tasks import ShimTask
from .sized_addresses import SizedSource


@dataclass(frozen=True, eq=False)
class Phase:
    launch: LaunchOp
    plan: PhasePlan
    first_tasks: Sequence[ShimTask] = ()
    """Those that come before the plan's."""


class ArgumentPart(NamedTuple):
    buffer: SSAValue
    start: int
    """In bytes."""


def constant_positions(launch: LaunchOp) -> frozenset[int]:
    reads = enumerate(launch.reads)
    return frozenset(n for n, x in reads if isinstance(root_of(x).owner, ConstantOp))


def _array_of(buffer: SSAValue) -> Array:
    extent, constant = extent_of(buffer), root_of(buffer).owner
    assert isinstance(constant, ConstantOp)
    return raw_bytes(constant.array)[extent.start : extent.stop].view(spec_of(buffer).element.dtype)


def _users(buffer: SSAValue) -> Iterator[Operation]:
    for op in (use.operation for use in buffer.uses):
        if isinstance(op, ViewOp):
            yield from _users(op.result)
        else:
            yield op


def _junk_bytes(phases: Sequence[Phase], *, of_results: bool) -> int:
    tasks = [task for plan in {x.plan for x in phases} for task in plan.tasks]
    tasks += (task for phase in phases for task in phase.first_tasks)
    own = (x.stretch for x in tasks if (x.stream.channel is OverlayChannel.RESULT) == of_results)
    words = (x.start + addressing.reach(x.pattern) for x in own if x.source == JUNK)
    return round_up(max(words, default=0) * WORD_BYTES, ALIGNMENT)


def _margins(phases: Sequence[Phase]) -> dict[SSAValue, tuple[int, int]]:
    """The bytes before and after each buffer from which junk is read."""
    margins = defaultdict[SSAValue, tuple[int, int]](lambda: (0, 0))
    for phase in phases:
        for position, own in phase.plan.margins.items():
            root = root_of(phase.launch.operands[position])
            before, after = map(max, margins[root], own)
            margins[root] = round_up(before, ALIGNMENT), after
    return margins


class ChainBuffers:
    """`ops` go before the launch with `reads` and `writes`, and others `afterwards`."""

    def __init__(self, phases: Sequence[Phase], columns: int) -> None:
        self.ops, self.reads, self.writes = list[Operation](), list[SSAValue](), list[SSAValue]()
        self.afterwards: list[Operation] = []
        self._addresses: dict[Hashable, ArgumentPart] = {}
        by_root = defaultdict[SSAValue, list[SSAValue]](list)
        lives: dict[SSAValue, tuple[int, int]] = {}
        for number, phase in enumerate(phases):
            for position in phase.plan.streamed:
                by_root[root := root_of(operand := phase.launch.operands[position])].append(operand)
                lives[root] = lives.get(root, (number,))[0], number + 1
            for packed in phase.plan.packed.values():
                self._pack(packed, phase.launch)
        launches = {phase.launch for phase in phases}
        internal = [root for root in by_root if is_internal(root, launches)]
        margins = _margins(phases)
        written = {operand for launch in launches for operand in launch.writes}
        for root in (root for root in by_root if root not in internal):
            self._pass(by_root[root], written)
        if filler := _junk_bytes(phases, of_results=False):
            self._addresses[JUNK] = self._constant(np.zeros(filler // WORD_BYTES, np.int32))
        sizes = [round_up(spec_of(x).nbytes + sum(margins[x]), ALIGNMENT) for x in internal]
        offsets = pack_buffers((*lives[x], size) for x, size in zip(internal, sizes, strict=True))
        end = max(map(sum, zip(offsets, sizes, strict=True)), default=0)
        trash = _junk_bytes(phases, of_results=True)
        if not (size := end + columns * trash):
            return
        self.ops.append(workspace := AllocOp(TensorSpec((size // WORD_BYTES,), I32)))
        self.writes.append(workspace.result)
        workspace.result.name_hint = "workspace"
        for column in range(columns):
            self._addresses[JUNK, column] = ArgumentPart(workspace.result, end + column * trash)
        for root, offset in zip(internal, offsets, strict=True):
            for x in by_root[root]:
                self._addresses[x] = ArgumentPart(
                    workspace.result, offset + margins[root][0] + extent_of(x).start
                )

    def address_of(self, task: ShimTask, launch: LaunchOp) -> ArgumentPart:
        """That of the first word of the task's source."""
        match source := task.stretch.source:
            case PackedMessage():
                return self._addresses[_key(source, launch)]
            case int(position) | SizedSource(position=position):
                return self._addresses[launch.operands[position]]
            case _ if task.stream.channel is OverlayChannel.RESULT:
                return self._addresses[JUNK, task.stream.number]
            case _:
                return self._addresses[JUNK]

    def arguments(self, first: Sequence[SSAValue] = ()) -> list[SSAValue]:
        """The `reads` and `writes`, but before them what stands for each of these operands."""
        leading = (self._addresses[x].buffer if x in self._addresses else x for x in first)
        return list(dict.fromkeys([*leading, *self.reads, *self.writes]))

    def _constant(self, words: Array) -> ArgumentPart:
        self.ops.append(
            op := ConstantOp(constant_attribute(words), memref_type(TensorSpec.of(words)))
        )
        self.reads.append(op.result)
        return ArgumentPart(op.result, 0)

    def _pack(self, packed: PackedMessage, launch: LaunchOp) -> None:
        if (key := _key(packed, launch)) not in self._addresses:
            arrays = {n: _array_of(launch.operands[n]) for n in packed.positions}
            self._addresses[key] = self._constant(packed.packed(arrays))

    def _pass(self, operands: Sequence[SSAValue], written: set[SSAValue]) -> None:
        """They have one root. Each group of them that overlap becomes an argument."""
        groups: list[list[SSAValue]] = []
        for operand in dict.fromkeys(operands):
            meeting = [
                x for x in groups if any(extent_of(operand).overlaps(extent_of(y)) for y in x)
            ]
            groups = [x for x in groups if x not in meeting]
            groups.append([*(x for group in meeting for x in group), operand])
        for group in groups:
            whole, is_written = self._covering(group), not written.isdisjoint(group)
            argument = self._in_whole_words(whole, is_written)
            (self.writes if is_written else self.reads).append(argument)
            for operand in group:
                start = extent_of(operand).start - extent_of(whole).start
                self._addresses[operand] = ArgumentPart(argument, start)

    def _in_whole_words(self, buffer: SSAValue, is_written: bool) -> SSAValue:
        """The host copies one that ends within a word."""
        spec = spec_of(buffer)
        if exact_quotient(spec.nbytes, WORD_BYTES) is not None:
            return buffer
        padded = AllocOp(bytes_spec(round_up(spec.nbytes, WORD_BYTES)))
        own = ViewOp(padded.result, spec)
        self.ops += [padded, own, CopyOp(buffer, own.result)]
        if is_written:
            self.afterwards.append(CopyOp(own.result, buffer))
        return padded.result

    def _covering(self, group: Sequence[SSAValue]) -> SSAValue:
        if len(group) == 1:
            return group[0]
        extents = list(map(extent_of, group))
        start, stop = (
            functools.reduce(smaller, (x.start for x in extents)),
            functools.reduce(larger, (x.stop for x in extents)),
        )
        for operand, extent in zip(group, extents, strict=True):
            if (extent.start, extent.stop) == (start, stop):
                return operand
        self.ops.append(view := ViewOp(root_of(group[0]), bytes_spec(stop - start), start))
        return view.result


def _key(packed: PackedMessage, launch: LaunchOp) -> Hashable:
    return packed, *(launch.operands[n] for n in packed.positions)


def is_internal(root: SSAValue, launches: Container[Operation]) -> bool:
    """One from outside a loop's body could carry something to the next iteration."""
    alloc = root.owner
    if not (isinstance(alloc, AllocOp) and alloc.device == HOST and spec_of(root).is_static):
        return False
    return all(op in launches and op.parent is alloc.parent for op in _users(root))
