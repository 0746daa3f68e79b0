"""The addresses and ids that mlir-aie's passes give to a design's buffers, locks and BDs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue

from ...support.devices.npu import Position
from ...support.ir.locations import error_at
from .array import DeviceOp, MemOp, MemTileDmaOp, TileOp, TileProgram, core_on
from .bd import DmaBdOp
from .chains import chains_of
from .memory_map import lay_out
from .resources import BufferOp, LockOp, Resource

OpT = TypeVar("OpT", bound=Operation)
ResourceT = TypeVar("ResourceT", bound=Resource)


def _by_tile(device: DeviceOp, kind: type[ResourceT]) -> dict[Position, list[ResourceT]]:
    found = defaultdict[Position, list[ResourceT]](list)
    for top in device.block.ops:
        for op in top.walk() if isinstance(top, TileProgram) else [top]:
            if isinstance(op, kind):
                found[op.position].append(op)
    return found


def stack_on(tile: SSAValue, default: int) -> int:
    """The bytes that a tile's stack takes. A tile without a program has none."""
    if (core := core_on(tile)) is None:
        return 0
    return default if core.stack_bytes is None else core.stack_bytes


def buffer_addresses(
    device: DeviceOp, tile: Position | None = None, scheme: str | None = None
) -> dict[BufferOp, int]:
    """In bytes, within each buffer's own tile. Refuses buffers that do not fit.

    It is for one `tile`, or for all. `scheme` is for those without an `allocation_scheme`.
    """
    addresses, npu = dict[BufferOp, int](), device.npu
    for position, buffers in _by_tile(device, BufferOp).items():
        if tile in (None, position):
            declared, limits = buffers[0].tile.owner, npu.limits(position)
            assert isinstance(declared, TileOp)
            stack = stack_on(declared.result, limits.stack_bytes)
            addresses |= lay_out(buffers, limits, stack, declared.scheme or scheme)
    return addresses


def _numbered(
    wishes: Mapping[OpT, tuple[IntegerAttr | None, range]], what: str, tile: Position
) -> dict[OpT, int]:
    """Each op has its own id, or else gets the lowest of its range that is free."""
    owners = dict[int, OpT]()
    for op, (given, _) in wishes.items():
        if given is not None and owners.setdefault(given.value.data, op) is not op:
            twice = f"{what} {given.value.data} of {tile} is declared twice"
            raise error_at(op, f"'{op.name}' is refused: {twice}")
    for op, (given, ids) in wishes.items():
        if given is None:
            if (free := next((id for id in ids if id not in owners), None)) is None:
                taken = f"{what}s {ids.start} to {ids.stop - 1} of {tile} are taken"
                raise error_at(op, f"'{op.name}' gets no id: {taken}")
            owners[free] = op
    return {op: id for id, op in owners.items()}


def lock_ids(device: DeviceOp) -> dict[LockOp, int]:
    """Within each lock's own tile."""
    found = dict[LockOp, int]()
    for tile, locks in _by_tile(device, LockOp).items():
        ids = range(device.npu.limits(tile).locks)
        found |= _numbered({lock: (lock.id, ids) for lock in locks}, "lock", tile)
    return found


def _bd_channels(program: TileProgram) -> Iterable[tuple[DmaBdOp, int]]:
    """Its BDs in the order of the text, each with the number of its channel."""
    numbers = {x.bd: chain.channel.number for chain in chains_of(program) for x in chain.links}
    return ((op, numbers[op]) for op in program.walk() if isinstance(op, DmaBdOp) and op in numbers)


def static_bd_ids(device: DeviceOp) -> dict[DmaBdOp, int]:
    """Of the BDs in the tiles' DMA programs. Those of tasks get theirs as the sequence runs."""
    npu, channels = device.npu, defaultdict[Position, dict[DmaBdOp, int]](dict)
    for program in device.block.ops:
        if isinstance(program, MemOp | MemTileDmaOp):
            channels[program.position].update(_bd_channels(program))
    found = dict[DmaBdOp, int]()
    for tile, numbers in channels.items():
        wishes = {bd: (bd.bd_id, npu.bd_ids(tile, number)) for bd, number in numbers.items()}
        found |= _numbered(wishes, "BD", tile)
    return found
