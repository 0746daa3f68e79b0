"""Moves buffers out of a MemTile that is too full, into the one to its east or west."""

from collections import Counter
from collections.abc import Sequence

from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie.array import DeviceOp, MemTileDmaOp, TileOp, position_of
from ...dialects.aie.chains import chains_of
from ...dialects.aie.resources import BufferOp
from ...support.devices.npu import Position
from ...support.ir.ir_types import spec_of


def spill(device: DeviceOp, candidates: Sequence[BufferOp]) -> None:
    """Only some channels reach a neighbour. What cannot be moved is left for the verifier."""
    npu, ops = device.npu, list(device.block.ops)
    limits, used = npu.tiles["memory"], Counter[Position]()
    for buffer in (op for op in ops if isinstance(op, BufferOp)):
        used[buffer.position] += spec_of(buffer.result).nbytes
    own = [buffer for buffer in candidates if buffer.position.kind == "memory"]
    if all(used[buffer.position] <= limits.usable_bytes for buffer in own):
        return
    chains = (chain for op in ops if isinstance(op, MemTileDmaOp) for chain in chains_of(op))
    local = (chain for chain in chains if chain.channel.number >= limits.neighbour_channels)
    pinned = {link.bd.buffer for chain in local for link in chain.links}
    tiles = {position_of(op.result): op for op in ops if isinstance(op, TileOp)}
    for buffer in sorted(own, key=lambda buffer: -spec_of(buffer.result).nbytes):
        home, size = buffer.position, spec_of(buffer.result).nbytes
        beside = (home._replace(column=home.column + step) for step in (1, -1))
        free = [
            x
            for x in beside
            if 0 <= x.column < npu.columns and used[x] + size <= limits.usable_bytes
        ]
        if used[home] <= limits.usable_bytes or buffer.result in pinned or not free:
            continue
        if free[0] not in tiles:
            tiles[free[0]] = TileOp(free[0])
            Rewriter.insert_op(tiles[free[0]], InsertPoint.at_start(device.block))
        buffer.operands[0] = tiles[free[0]].result
        used.update({home: -size, free[0]: size})
