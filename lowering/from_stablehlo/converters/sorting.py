"""`sort` and `top_k`. A comparator must compare keys, one after another, as JAX's do."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Block, Operation, OpResult, SSAValue

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.sorting import Topk
from ....dialects.stablehlo import StablehloOp
from ....support.errors import TegulaError
from ....support.ir.rewriting import signature_of
from ....support.maths.shapes import normalized_axis
from ....support.tensors.elements import I32
from ..node import HloNode, Tensors, converts, require_same
from .elementwise import comparable


class _Key(NamedTuple):
    value: SSAValue
    """For the comparator's first element."""
    is_descending: bool
    compare_type: str | None


class _Comparator:
    """Its arguments come in pairs: of each input, the first element and then the second."""

    def __init__(self, body: Block) -> None:
        self._body = body
        self._are_alike = functools.cache(self._compute_alike)

    def _compute_alike(self, a: SSAValue, b: SSAValue, sides: tuple[int, int]) -> bool:
        """Whether a is to the element `sides[0]` what b is to the element `sides[1]`."""
        arguments = self._body.args
        if a in arguments or b in arguments:
            pairs = zip(arguments[sides[0] :: 2], arguments[sides[1] :: 2], strict=True)
            return any(a is first and b is second for first, second in pairs)
        if not all(isinstance(x, OpResult) and x.op.parent is self._body for x in (a, b)):
            return a is b
        assert isinstance(a, OpResult) and isinstance(b, OpResult)
        operands = zip(a.op.operands, b.op.operands, strict=True)
        is_same_op = signature_of(a.op) == signature_of(b.op)
        return is_same_op and all(self._are_alike(x, y, sides) for x, y in operands)

    def _compared(self, value: SSAValue, directions: Sequence[str]) -> _Key | None:
        op = value.owner
        if not isinstance(op, StablehloOp) or op.get("comparison_direction") not in directions:
            return None
        is_greater = op.get("comparison_direction") == "GT"
        for (a, b), is_turned in (op.operands, False), (op.operands[::-1], True):
            if self._are_alike(a, b, (0, 1)):
                return _Key(a, is_greater != is_turned, op.get("compare_type"))
        return None

    def keys(self, result: SSAValue) -> list[_Key] | None:
        """Of `a < b`, `a < b or (a == b and REST)`, or `REST if a == b else a < b`."""
        if key := self._compared(result, ("LT", "GT")):
            return [key]
        ways = [
            (tie, rest, first)
            for first, other in _either_way(result, "stablehlo.or")
            for tie, rest in _either_way(other, "stablehlo.and")
        ]
        for tie, rest, first in [*ways, *_either_way(result, "stablehlo.select")[:1]]:
            key, tied = self._compared(first, ("LT", "GT")), self._compared(tie, ("EQ",))
            is_tie = key and tied and key.compare_type == tied.compare_type
            if key and tied and is_tie and self._are_alike(key.value, tied.value, (0, 0)):
                later = self.keys(rest)
                return later and [key, *later]
        return None


def _either_way(value: SSAValue, name: str) -> list[Sequence[SSAValue]]:
    op = value.owner
    return [op.operands, op.operands[::-1]] if isinstance(op, Operation) and op.name == name else []


@converts("sort")
def sort(node: HloNode, *inputs: Tensor) -> Tensors:
    """A stable sort by each key, from the last to the first."""
    body, end = node.op.regions[0], node.op.regions[0].block.last_op
    axis = normalized_axis(node.get("dimension", -1), inputs[0].spec.rank)
    for x in inputs:
        require_same(inputs[0].shape, x.shape, "the inputs")
    values = node.mapped_values(body, [x for x in inputs for _ in range(2)])
    keys = end and len(end.operands) == 1 and _Comparator(body.block).keys(end.operands[0])
    if not keys:
        rule = "compare keys of its two elements with LT or GT, and go on to the next only on EQ"
        raise TegulaError(f"its comparator must {rule}")
    order: Tensor | None = None

    def ordered(x: Tensor) -> Tensor:
        return x if order is None else x.op("gather_elements", order, axis=axis)

    for key in reversed(keys):
        line = values.get(key.value) or node.graph.tensor(key.value)
        line = ordered(comparable(line, key.compare_type).broadcast(inputs[0].shape))
        step = line.op("argsort", axis=axis, descending=key.is_descending)
        order = step if order is None else order.op("gather_elements", step, axis=axis)
    return list(map(ordered, inputs))


@converts("chlo.top_k", "@stablehlo.dynamic_top_k")
def top_k(node: HloNode, *operands: Tensor) -> Tensors:
    if len(operands) != 1 + (node.get("k") is None):
        raise TegulaError("it needs a tensor and a count")
    x, *count = operands
    axis = normalized_axis(-1, x.spec.rank)
    k = node.sizes(count[0].reshape((1,)))[0] if count else node.get("k")
    _, positions = node.graph.apply_all(Topk(axis, k), [comparable(x, "TOTALORDER")])
    return [x.op("gather_elements", positions, axis=axis), positions.cast(I32)]
