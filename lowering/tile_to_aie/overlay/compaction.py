"""Closes the gaps that a tail on an inner axis leaves in a box of results.

Junk between the rows would take two tasks for each. So the core moves the valid parts together,
and the junk follows them in one piece.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block

from ....dialects.tile.indexed import variable
from ....dialects.tile.loops import ForOp
from ....dialects.tile.memory import LoadOp, StoreOp
from ....support.ir.ir_types import memref_type
from ....support.maths.affine import Affine
from ....support.maths.row_major import linearize
from .core_functions import bytes_spec, function_of, over_bytes, separated


@dataclass(frozen=True)
class InnerTail:
    """Of a box of `rows` times `row_bytes`, `condition` leaves `valid_bytes` in each row."""

    condition: Affine
    rows: int
    row_bytes: int
    valid_bytes: Affine

    @property
    def is_partial(self) -> list[Affine]:
        """The conditions under which a row has both valid bytes and junk."""
        return [-self.valid_bytes, self.valid_bytes - self.row_bytes]

    def compactor(self) -> func.FuncOp:
        body = Block(arg_types=[memref_type(bytes_spec(self.rows * self.row_bytes)), IndexType()])
        box, valid = body.args
        box.name_hint, valid.name_hint = "box", "valid"
        rows, run = ForOp("row", self.rows), over_bytes(self.row_bytes)
        start, byte = arith.MuliOp(rows.index, valid), variable(run.index)
        run.conditions = [byte - variable(valid)]
        value = LoadOp(box, [variable(rows.index) * self.row_bytes + byte])
        run.block.add_ops([value, StoreOp(value.result, box, [variable(start.result) + byte])])
        rows.block.add_ops([start, run])
        body.add_op(rows)
        return function_of("compact", body)


def inner_tail(
    axes: Sequence[ForOp], conditions: Sequence[Affine], element_bytes: int
) -> InnerTail | None:
    """The innermost that limits neighbouring axes of the box, other than its first."""
    extents, keys = [loop.trips for loop in axes], [loop.index for loop in axes]
    tails: list[InnerTail] = []
    for condition in conditions:
        ones = {var.key: 0 for var in condition.variables() if var.extent == 1}
        outer, inner = separated(condition.substitute(ones), lambda var: var.key not in keys)
        limited = [axis for axis, key in enumerate(keys) if inner.uses(key)]
        if not limited or limited[0] == 0:
            continue
        first, end = limited[0], limited[-1] + 1
        if inner == linearize(list(map(variable, keys[first:end])), extents[first:end]):
            unit, row = (math.prod(extents[axis:]) * element_bytes for axis in (end, first))
            tails.append(InnerTail(condition, math.prod(extents[:first]), row, -outer * unit))
    return min(tails, key=lambda tail: tail.row_bytes, default=None)
