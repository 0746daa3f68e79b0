"""Gives each launch on a device its operands in that device's memory.

A buffer that only one device uses lives there. Any other lives on the host, and a device works on
a mirror of it, which serves for as long as nothing writes the original.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.program.module import DEVICE, updated_inputs
from ...dialects.program.state_attributes import fed_inputs, with_entries
from ...dialects.task.exchanges import Accessing, ExchangeOp
from ...dialects.task.ops import (
    AllocOp,
    ConstantOp,
    CopyOp,
    LaunchOp,
    ViewOp,
    device_of,
    extent_of,
    root_of,
)
from ...support.ir.ir_types import spec_of
from ...support.maths.stream_ordering import HOST, ByteRange


def needed_on(op: Operation) -> list[str]:
    """The device that needs each operand."""
    if isinstance(op, ExchangeOp):
        return op.names * (len(op.operands) // len(op.names))
    return [op.stream if isinstance(op, LaunchOp) else HOST] * len(op.operands)


def assign_homes(function: func.FuncOp) -> None:
    """For simulated devices, whose copies and loops are the host's work.

    A state that is returned in its argument's memory stays with the one device that uses it.
    """
    kept = dict(updated_inputs(function).items() & fed_inputs(function).items())
    users = defaultdict[SSAValue, set[str]](set)
    for op in (op for op in function.walk() if not isinstance(op, ViewOp)):
        for position, device in enumerate(needed_on(op)):
            if not (isinstance(op, func.ReturnOp) and position in kept):
                users[root_of(op.operands[position])].add(device)
    homes = {root: devices.pop() if len(devices) == 1 else HOST for root, devices in users.items()}
    for root, home in homes.items():
        if isinstance(root.owner, AllocOp):
            root.owner.device = home
    place_arguments(function, {n: homes.get(function.args[n], HOST) for n in kept.values()})


def place_arguments(function: func.FuncOp, homes: Mapping[int, str]) -> None:
    """`homes` has the devices in whose memories they are, by their positions."""
    marks: dict[int, dict[str, Attribute]]
    marks = {n: {DEVICE: StringAttr(home)} for n, home in homes.items() if home != HOST}
    if marks:
        function.arg_attrs = with_entries(function.arg_attrs, len(function.args), marks)


def add_transfers(function: func.FuncOp) -> None:
    """Each launch must be on its device's stream already, and each buffer in its home."""
    _Mirrors(function.body.block).run()


def _written_in(op: Operation) -> Iterator[ByteRange[SSAValue]]:
    for inner in op.walk():
        if isinstance(inner, Accessing):
            yield from map(extent_of, inner.writes)


class _Mirrors:
    def __init__(self, block: Block) -> None:
        self._block = block
        self._valid = defaultdict[SSAValue, dict[tuple[ByteRange[SSAValue], str], SSAValue]](dict)
        self._written = defaultdict[SSAValue, list[ByteRange[SSAValue]]](list)

    def run(self) -> None:
        for op in list(self._block.ops):
            written = list(_written_in(op))
            for region in op.regions:
                _Mirrors(region.block).run()
            made = self._redirect(op) if isinstance(op, LaunchOp | ExchangeOp) else {}
            for extent in written:
                self._written[extent.memory].append(extent)
                valid = self._valid[extent.memory]
                for stale in [key for key in valid if key[0].overlaps(extent)]:
                    del valid[stale]
            for extent, mirror in made.items():
                self._valid[extent.memory][extent, device_of(mirror)] = mirror

    def _redirect(self, task: LaunchOp | ExchangeOp) -> dict[ByteRange[SSAValue], SSAValue]:
        """Returns the mirrors that it writes."""
        made: dict[ByteRange[SSAValue], SSAValue] = {}
        for position, device in enumerate(needed_on(task)):
            buffer, is_written = task.operands[position], position >= len(task.reads)
            if device in (HOST, device_of(buffer)) or isinstance(root_of(buffer).owner, ConstantOp):
                continue
            task.operands[position] = mirror = self._mirror(buffer, task, device, is_written)
            if is_written:
                made[extent_of(buffer)] = mirror
                insert_for(task, CopyOp(mirror, buffer, f"{device}.out"), InsertPoint.after(task))
        return made

    def _mirror(self, buffer: SSAValue, task: Operation, device: str, is_written: bool) -> SSAValue:
        extent, spec, point = extent_of(buffer), spec_of(buffer), InsertPoint.before(task)
        valid, key = self._valid[extent.memory], (extent, device)
        if key not in valid:
            insert_for(task, alloc := AllocOp(spec), point)
            alloc.device, valid[key] = device, alloc.result
            if not is_written or self._may_hold_values(extent):  # A kernel need not write all.
                insert_for(task, CopyOp(buffer, alloc.result, f"{device}.in"), point)
        if valid[key].type == buffer.type:
            return valid[key]
        insert_for(task, view := ViewOp(valid[key], spec), point)
        return view.result

    def _may_hold_values(self, extent: ByteRange[SSAValue]) -> bool:
        owner = extent.memory.owner
        is_new = isinstance(owner, AllocOp) and owner.parent is self._block
        return not is_new or any(map(extent.overlaps, self._written[extent.memory]))


def insert_for(origin: Operation, op: Operation, point: InsertPoint) -> None:
    """With the location of `origin`."""
    op.location = origin.location
    Rewriter.insert_op(op, point)
