"""Loads across rows, which an unrolled loop along them lets us transpose in registers.

for i to 4 unroll                 four elements of each row are loaded at once,
  for j vector: x[j, i]           and shuffled into the vectors of all four turns
"""

from xdsl.ir import Operation

from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import LoadOp, StoreOp
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from .builder import Value
from .formats import from_memory, memory_type
from .frame import LANE, NEAR_BYTES, Frame

PIECE = 4  # Elements of a row. With 4 bytes each, they fill the part of a register that unpacks.


class TransposedLoads:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._columns: dict[tuple[LoadOp, object], list[Value]] = {}

    def load(self, load: LoadOp) -> Value | None:
        """None for a load that is not of this kind."""
        frame, across = self._frame, load.parent_op()
        along = across.parent_op() if across else None
        if frame.lanes % PIECE or frame.mask or not self._is_block(load, across, along):
            return None
        assert isinstance(across, ForOp) and isinstance(along, ForOp)
        turn, key = frame.indices[along.index].constant, (load, frame.indices[across.index])
        if turn == 0:
            position = frame.resolve(load.position)
            scalar = memory_type(spec_of(load.buffer).element)
            starts = (position.substitute({LANE: lane}) for lane in range(frame.lanes))
            rows = [frame.builder.load(frame.address(load, at), scalar, PIECE) for at in starts]
            self._columns[key] = _transposed(rows)
        return from_memory(self._columns[key][turn], spec_of(load.buffer).element)

    def _is_block(self, load: LoadOp, across: object, along: object) -> bool:
        if not (isinstance(across, ForOp) and isinstance(along, ForOp) and along.unroll):
            return False
        unit, lanes = self._frame.unit, self._frame.lanes
        position, unproved = unit.analysis(load)
        step = (position.stride(across.index) or 0) * spec_of(load.buffer).element.size
        return (
            along.trips == PIECE <= along.unroll.value.data
            and lanes.bit_count() == along.lanes == 1
            and across.trips <= across.lanes  # So all turns are one straight run of code.
            and not (along.bind or across.bind)
            and step > NEAR_BYTES
            and position.stride(along.index) == 1
            and not (unproved or load.mask or unit.expressions(along) or unit.expressions(across))
            and not any(
                isinstance(x.owner, Operation) and along.is_ancestor(x.owner) for x in load.indices
            )
            and not any(store.buffer is load.buffer for store in ops_in(along, StoreOp))
        )


def _transposed(rows: list[Value]) -> list[Value]:
    """Every fourth row side by side, and then two rounds of interleaving within the pieces."""
    quarters = [rows[first::PIECE] for first in range(PIECE)]
    while len(quarters[0]) > 1:
        both = range(2 * quarters[0][0].lanes)
        quarters = [
            [a.joined(b, both) for a, b in zip(x[::2], x[1::2], strict=True)] for x in quarters
        ]
    (a,), (b,), (c,), (d,) = quarters

    def mixed(x: Value, y: Value, own: tuple[int, int], order: tuple[int, ...]) -> Value:
        sources = *own, *(lane + x.lanes for lane in own)
        return x.joined(y, [p + sources[n] for p in range(0, x.lanes, PIECE) for n in order])

    halves = (0, 1), (2, 3)
    pairs = [[mixed(x, y, half, (0, 2, 1, 3)) for x, y in ((a, b), (c, d))] for half in halves]
    return [mixed(x, y, half, (0, 1, 2, 3)) for x, y in pairs for half in halves]
