"""Recognises rotary embeddings as exporters spell them."""

import numpy as np

from ...dialects.ccuo.contract import Elementwise
from ...dialects.ccuo.folding import constant_source
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.indexing import Gather
from ...dialects.ccuo.operators.positions import Rope
from ...dialects.ccuo.operators.shape import Broadcast, Concat, Reshape, Slice
from ...support.maths.shapes import common_shape, with_axis
from ...support.maths.walks import post_order
from .editing import operands_of
from .matching import op
from .rules import Decline, rule
from .views import unbroadcast


def _half_of(x: Tensor, half: Tensor) -> int | None:
    """Which half of x's last axis this is."""
    rank, cut = x.spec.rank, half.contract
    if not isinstance(cut, Slice) or operands_of(half) != [x] or set(cut.steps) != {1}:
        return None
    pairs = x.shape[-1] // 2
    is_half = x.shape == with_axis(half.shape, rank - 1, 2 * pairs) and half.shape[-1] == pairs
    return {0: 0, pairs: 1}.get(cut.starts[-1]) if is_half and pairs else None


def _rows_of(table: Tensor) -> list[Tensor]:
    """The operands whose rows decide its own, so that it has equal halves if they all have."""
    contract, operands = table.contract, operands_of(table)
    if table.shape[-1:] in ((), (1,)):
        return []
    if isinstance(contract, Elementwise | Broadcast):
        return operands
    keeps_rows = isinstance(contract, Reshape) or (
        isinstance(contract, Slice) and contract.steps[-1] == 1
    )
    keeps_rows |= isinstance(contract, Gather) and contract.axis < operands[0].spec.rank - 1
    return operands[:1] if keeps_rows and operands[0].shape[-1:] == table.shape[-1:] else []


def _has_equal_halves(table: Tensor) -> bool:
    if table.shape[-1:] in ((), (1,)):
        return True
    if constant_source(table.value):
        first, second = np.split(table.stored, 2, -1)
        return first.tobytes() == second.tobytes()
    parts = operands_of(table)
    return table.contract == Concat(table.spec.rank - 1) and parts == parts[:1] * 2


def _require_halves(x: Tensor, first: Tensor, second: Tensor) -> None:
    if x.spec.rank != 4 or (_half_of(x, first), _half_of(x, second)) != (0, 1):
        raise Decline("it does not turn the two halves of the last of four axes")
    if x.element not in Rope.elements or not x.spec.count:
        raise Decline(f"it turns {x.spec}, which holds no floats")


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The tables have the shape of a half."""
    for order in (0, 1, 2, 3), (0, 2, 1, 3):
        tables = [unbroadcast(table).transpose(order) for table in (cos, sin)]
        if all(table.shape[1] == 1 for table in tables):
            (batch,) = common_shape([table.shape[:1] for table in tables])
            shape = batch, x.shape[order[2]], x.shape[3] // 2
            tables = [t.reshape((t.shape[0], *t.shape[2:])).broadcast(shape) for t in tables]
            return x.graph.apply(Rope(), x.transpose(order), *tables).transpose(order)
    raise Decline("its tables differ from head to head")


def _first_half(table: Tensor) -> Tensor:
    stored, shape = unbroadcast(table), with_axis(table.shape, 3, table.shape[3] // 2)
    half = stored.shape if stored.shape[3] == 1 else with_axis(stored.shape, 3, shape[3])
    return stored.apply(Slice.leading(half)).broadcast(shape)


_TURNED = op("concat", op("neg", "second"), "first", axis=3)


@rule(op("add", op("mul", "x", "cos"), op("mul", _TURNED, "sin")))
def rope(x: Tensor, first: Tensor, second: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """x cos + (-second half, first half) sin."""
    _require_halves(x, first, second)
    tables = post_order([cos, sin], _rows_of)
    if not all(_rows_of(table) or _has_equal_halves(table) for table in tables):
        raise Decline("its tables are not known to be the same for both halves")
    return _rotated(x, _first_half(cos), _first_half(sin))


@rule(
    op(
        "concat",
        op("sub", op("mul", op("slice", "x", name="first"), "cos"), op("mul", "second", "sin")),
        op("add", op("mul", "second", "cos"), op("mul", "first", "sin")),
        axis=3,
    )
)
def rope_by_halves(x: Tensor, first: Tensor, second: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    _require_halves(x, first, second)
    return _rotated(x, cos, sin)
