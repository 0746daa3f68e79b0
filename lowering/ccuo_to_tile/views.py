"""Finds the operators that need no kernel, since their results' bytes are in place already."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from ...dialects.ccuo.bindings import is_bound_after
from ...dialects.ccuo.contract import View
from ...dialects.ccuo.operators.shape import Broadcast, Concat, Reshape, Slice, Transpose
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...passes.graph.views import source_index
from ...support.ir.ir_types import spec_of
from ...support.maths.row_major import any_index, linearize
from ...support.sizes import at_most

_SELECTING = (Reshape, Slice, Transpose, Broadcast)


def _is_chain(op: Operation, steps: Sequence[Operation]) -> bool:
    """Whether `steps` take the only operand of `op`, one after another, to its only result."""
    if not isinstance(op, FusionOp):
        return isinstance(op, OperatorOp) and not op.annotations
    given = [(x,) for x in op.block.args] + [tuple(step.results) for step in steps]
    return not op.attributes and given == [tuple(step.operands) for step in op.block.ops]


def view_offset(op: Operation) -> int | None:
    """Where the result starts in the operand, in bytes, if it is one stretch of that."""
    if isinstance(op, OperatorOp) and op.CONTRACT is Reshape:
        return 0
    steps = list(op.block.ops)[:-1] if isinstance(op, FusionOp) else [op]
    views = [x for x in steps if isinstance(x, OperatorOp) and x.CONTRACT in _SELECTING]
    if len(views) != len(steps) or not _is_chain(op, steps):
        return None
    source, result = spec_of(op.operands[0]), spec_of(op.results[0])
    if not result.count or _leaves_its_block(op.results[0]):  # It would be copied after all.
        return None
    index = any_index(result.shape)
    for view in reversed(views):
        if any(i.is_too_long for i in index):
            return None
        index = source_index(cast(View, view.contract), spec_of(view.operands[0]), index)
    shift = linearize(index, source.shape) - linearize(any_index(result.shape), result.shape)
    start = shift.constant  # That of an empty slice may lie outside its operand.
    is_within = at_most(0, start) and at_most(start + result.count, source.count)
    return start * source.element.size if is_within and not shift.terms else None


def _leaves_its_block(value: SSAValue) -> bool:
    return any(use.operation.has_trait(IsTerminator) for use in value.uses)


class Home(NamedTuple):
    """The concatenation that a tensor is made as a part of, and its offset there in bytes."""

    whole: SSAValue
    offset: int


def homes_in(ops: Iterable[Operation]) -> dict[SSAValue, Home]:
    """A tensor that is in several concatenations is made in the first, and the others copy."""
    homes: dict[SSAValue, Home] = {}
    for op in ops:
        parts = _parts_of(op)
        if not any(part in homes for part in parts):
            homes.update((part, Home(op.results[0], offset)) for part, offset in parts.items())
    return homes


def _parts_of(op: Operation) -> dict[SSAValue, int]:
    """For a concatenation whose operands can be written straight into it, their byte offsets."""
    if not isinstance(op, OperatorOp) or not isinstance(contract := op.contract, Concat):
        return {}
    if op.annotations or math.prod(spec_of(op.results[0]).shape[: contract.axis]) != 1:
        return {}
    offsets, end = dict[SSAValue, int](), 0
    for part in op.operands:
        maker = part.owner
        is_computed = isinstance(maker, OperatorOp | FusionOp) and view_offset(maker) is None
        if not is_computed or maker.parent is not op.parent:
            return {}
        if is_bound_after(cast(Operation, maker), spec_of(op.results[0]).shape):
            return {}
        if part in offsets or _leaves_its_block(part):
            return {}
        offsets[part], end = end, end + spec_of(part).nbytes
    return offsets
