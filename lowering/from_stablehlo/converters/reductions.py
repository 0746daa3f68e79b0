"""`reduce` and `map`. A body that an operator stands for becomes that, and any other a tree."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from xdsl.ir import Block, Region

from ....dialects.ccuo.folding import known_array, known_scalar
from ....dialects.ccuo.graph import Graph, Tensor
from ....dialects.ccuo.operators.casts import Cast
from ....dialects.ccuo.operators.creation import Iota
from ....dialects.ccuo.operators.shape import Concat
from ....dialects.ccuo.regions import repeat
from ....dialects.stablehlo import StablehloOp
from ....dialects.tile.scalars import identity
from ....passes.graph.editing import operands_of
from ....support.errors import TegulaError
from ....support.ir.ir_types import spec_of
from ....support.sizes import at_most, is_static
from ....support.tensors.elements import BOOL, U8, convert
from ..node import HloNode, Tensors, conformed, converts, other_axes
from .elementwise import apply, computable
from .shapes import cut, is_one

Combine: TypeAlias = Callable[[Tensors, Tensors], Tensors]

_COMBINERS = {"add": "add", "multiply": "mul", "maximum": "max", "minimum": "min"}
_ON_BOOLEANS = {"or": "max", "add": "max", "maximum": "max"} | {
    "and": "min",
    "multiply": "min",
    "minimum": "min",
}
_OPERATORS = {"add": "add", "mul": "mul", "max": "maximum", "min": "minimum"}


def combiner_of(body: Region) -> str | None:
    """add, mul, max or min, if the body is just that of its two arguments."""
    first, *others = body.block.ops
    if len(others) != 1 or set(first.operands) != set(body.block.args) or len(first.operands) != 2:
        return None
    if tuple(others[0].operands) != first.results:
        return None
    names = _ON_BOOLEANS if spec_of(first.results[0]).element == BOOL else _COMBINERS
    return names.get(first.name.removeprefix("stablehlo."))


def is_identity(init: Tensor, combiner: str) -> bool:
    return known_scalar(init.value) == identity(combiner, init.element)


def combined(x: Tensor, init: Tensor, combiner: str, reduce: Callable[[Tensor], Tensor]) -> Tensor:
    """`reduce` is an operator with that combiner, which takes neither booleans nor `init`."""
    result = reduce(x.cast(U8) if x.element == BOOL else computable(x)).cast(x.element)
    return result if is_identity(init, combiner) else apply(_OPERATORS[combiner], init, result)


def inputs_and_inits(operands: Tensors, body: Region) -> tuple[Tensors, Tensors]:
    """In the body's types, which may be wider."""
    count, odd = divmod(len(operands), 2)
    if odd or len(body.block.args) != len(operands) or any(x.shape for x in operands[count:]):
        raise TegulaError("it needs a scalar initial value and two body arguments for each input")
    cast = [x.cast(spec_of(arg).element) for x, arg in zip(operands, body.block.args, strict=True)]
    return [conformed(x, cast[0].shape, "the inputs") for x in cast[:count]], cast[count:]


def reduced_last(inputs: Tensors, inits: Tensors | None, combine: Combine) -> Tensors:
    """Along the last axis. Without `inits`, that may not be empty.

    Neighbours are combined in pairs, level by level, so the body need not be commutative.
    """
    *shape, length = inputs[0].shape
    graph, axis = inputs[0].graph, len(shape)

    def parts(tensors: Tensors, start: int, count: int, step: int = 1) -> Tensors:
        return [cut(x, axis, start, count, step) for x in tensors]

    def step(position: Tensor, totals: Tensors) -> Tensors:
        return combine(totals, [x.op("gather", position, axis=axis) for x in inputs])

    if inits and (not is_static(length) or length == 0):
        totals = [x.broadcast(tuple(shape)) for x in inits]
        return totals if at_most(length, 0) else repeat(graph, length, totals, step)
    while (length := int(inputs[0].shape[-1])) > 1:
        pairs = combine(parts(inputs, 0, length // 2, 2), parts(inputs, 1, length // 2, 2))
        if length % 2:
            rest = parts(inputs, length - 1, 1)
            pairs = [graph.apply(Concat(axis), *each) for each in zip(pairs, rest, strict=True)]
        inputs = pairs
    totals = [x.reshape(shape) for x in inputs]
    return combine(inits, totals) if inits else totals


def by_body(node: HloNode, body: Region) -> Combine:
    def combine(firsts: Tensors, seconds: Tensors) -> Tensors:
        results = node.map(body, [*firsts, *seconds])
        if [x.element for x in results] != [x.element for x in firsts]:
            raise TegulaError("its body must return the types of the first half of its arguments")
        return results

    return combine


@converts("reduce")
def reduce(node: HloNode, *operands: Tensor) -> Tensors:
    body, axes = node.op.regions[0], sorted(map(int, node.get("dimensions")))
    inputs, inits = inputs_and_inits(operands, body)
    shape = inputs[0].shape
    kept = other_axes(axes, len(shape))
    if combiner := combiner_of(body):
        return [_by_combiner(inputs[0], inits[0], combiner, axes)]
    if results := _extreme_and_position(node, inputs, inits, axes):
        return results
    flat = *(shape[axis] for axis in kept), math.prod(shape[axis] for axis in axes)
    lines = [x.transpose([*kept, *axes]).reshape(flat) for x in inputs]
    return reduced_last(lines, inits, by_body(node, body))


def _by_combiner(x: Tensor, init: Tensor, combiner: str, axes: Sequence[int]) -> Tensor:
    def reduce(x: Tensor) -> Tensor:
        return x.reduce(combiner, axes)

    return combined(x, init, combiner, reduce)


def _extreme_and_position(
    node: HloNode, inputs: Tensors, inits: Tensors, axes: Sequence[int]
) -> Tensors | None:
    """If the op is an argmax or an argmin, which is how JAX writes those."""
    if len(inputs) != 2 or len(axes) != 1 or not _only_chooses(node.op.regions[0].block):
        return None
    (x, positions), (axis,) = inputs, axes
    is_ordinary = at_most(1, x.shape[axis]) and not x.element.is_narrow
    if not (is_ordinary and _counts_along(positions, axis) and known_scalar(inits[1].value) == 0):
        return None
    for combiner in ("max", "min"):
        if is_identity(inits[0], combiner) and _chooses_first_extreme(node, inputs, combiner):
            extreme = _by_combiner(x, inits[0], combiner, axes)
            return [extreme, x.op(f"arg{combiner}", axis=axis).cast(positions.element)]
    return None


def _counts_along(positions: Tensor, axis: int) -> bool:
    """Whether it is the `iota` of that axis."""
    from_the_end = positions.spec.rank - axis
    is_wide = positions.element.is_integer and positions.element.bits >= 32
    line = positions
    if line.contract and line.contract.name == "broadcast":
        (line,) = operands_of(line)
    if not is_wide or line.spec.rank != from_the_end or not all(map(is_one, line.shape[1:])):
        return False
    if (array := known_array(line.value)) is not None:
        return np.array_equal(array.ravel(), np.arange(positions.shape[axis]))
    while (line.contract and line.contract.name == "reshape") or (
        line.contract == Cast(positions.element)
    ):
        (line,) = operands_of(line)
    return line.contract == Iota((positions.shape[axis],))


def _only_chooses(body: Block) -> bool:
    """Whether all that matters to it is how its two values compare, and its two positions."""
    for op in body.ops:
        if not isinstance(op, StablehloOp):
            return False
        if op.name == "stablehlo.compare":
            kinds = {body.args.index(x) % 2 if x in body.args else None for x in op.operands}
            if kinds not in ({0}, {1}) or op.get("compare_type") == "TOTALORDER":
                return False
        elif op.name.removeprefix("stablehlo.") not in ("select", "and", "or", "not", "return") or (
            op.name != "stablehlo.select" and op.results and spec_of(op.results[0]).element != BOOL
        ):
            return False
    return all(x.owner.parent is body or x in body.args for op in body.ops for x in op.operands)


def _chooses_first_extreme(node: HloNode, inputs: Tensors, combiner: str) -> bool:
    """Tries the body on each way in which two values can compare. Operators on constants fold."""
    element, index = (x.element for x in inputs)
    pairs = np.array(list(itertools.product([0, 1, math.nan][: 2 + element.is_float], repeat=2)))
    winners = (np.argmax if combiner == "max" else np.argmin)(pairs, axis=1)
    graph = Graph((scratch := Block()).add_op)
    a, b = (graph.constant(convert(column, element)) for column in pairs.T)
    arguments = [a, graph.scalar(0, index), b, graph.scalar(1, index)]
    chosen = [
        known_array(x.value) for x in HloNode(node.op, graph).map(node.op.regions[0], arguments)
    ]
    scratch.drop_all_references()
    expected = pairs[np.arange(len(pairs)), winners], winners
    return all(
        x is not None and np.array_equal(x.astype(float), wanted, equal_nan=True)
        for x, wanted in zip(chosen, expected, strict=True)
    )


@converts("map")
def convert_map(node: HloNode, *inputs: Tensor) -> Tensors:
    return node.map(
        node.op.regions[0], [conformed(x, inputs[0].shape, "the inputs") for x in inputs]
    )
