"""Makes one product of those that multiply the same rows by weights, for an NPU's array.

A core sees only its own columns of the result. So columns that meet afterwards are put close
together: those of a gate beside those that it gates. The two halves of a head are so already.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects.ccuo.contract import Pointwise
from ....dialects.ccuo.evaluate import evaluate_constant
from ....dialects.ccuo.folding import known_scalar
from ....dialects.ccuo.graph import Graph, Tensor
from ....dialects.ccuo.operators.blockwise_int8 import Int8BlockwiseMatmul
from ....dialects.ccuo.operators.casts import Cast
from ....dialects.ccuo.operators.linear import Matmul
from ....dialects.ccuo.operators.positions import Rope
from ....dialects.ccuo.operators.rearranging import sliced
from ....dialects.ccuo.operators.scaled_products import WeightOnlyMatmul
from ....dialects.ccuo.operators.shape import Reshape, Slice, Transpose
from ....dialects.ccuo.ops import OperatorOp
from ....support.ir.ir_types import spec_of
from ....support.ir.rewriting import origins
from ....support.maths.walks import post_order
from ....support.tensors.elements import Array
from ..editing import graph_before, operands_of

FIRST_WEIGHT = {Matmul: 1, WeightOnlyMatmul: 1, Int8BlockwiseMatmul: 2}
"""For each kind of product, how many operands describe the rows. The others are the weight."""

_RUN = 16  # Columns of one product that stay together: a vector of f32.


class JoinedProduct(NamedTuple):
    """The operators of `sequel` read several of the product's columns for each of their own."""

    op: OperatorOp
    sequel: Sequence[Operation] = ()


def rows_of(product: OperatorOp) -> Sequence[SSAValue]:
    return product.operands[: FIRST_WEIGHT[product.CONTRACT]]


def _weights_of(product: OperatorOp, graph: Graph) -> list[Tensor]:
    return list(map(graph.tensor, product.operands[len(rows_of(product)) :]))


def _narrow(x: Tensor) -> Tensor:
    """What it is a wider form of, which is what a core should read."""
    source = operands_of(x)[0] if isinstance(x.contract, Cast) else x
    return source if source.element.size < x.element.size else x


def _stored(product: OperatorOp) -> list[Array] | None:
    """The operands of its weight, if they are known, with the result's columns as rows."""
    weights = _weights_of(product, graph_before(product))
    arrays = [x for each in weights if (x := evaluate_constant(_narrow(each).value)) is not None]
    if len(arrays) < len(weights):
        return None
    return [x.T for x in arrays] if product.CONTRACT is Matmul else arrays


def _users(value: SSAValue) -> list[Operation]:
    return list(dict.fromkeys(use.operation for use in value.uses))


def _elementwise_after(product: OperatorOp) -> set[Operation]:
    """The pointwise operators that its result reaches through such, and through reshapes."""

    def following(op: OperatorOp) -> Iterator[OperatorOp]:
        users = (x for x in _users(op.results[0]) if isinstance(x, OperatorOp))
        return (x for x in users if issubclass(x.CONTRACT, Pointwise | Reshape))

    return {op for op in post_order([product], following) if issubclass(op.CONTRACT, Pointwise)}


def joined_products(products: Sequence[OperatorOp]) -> Iterator[JoinedProduct]:
    """Their weights become plain constants, where they are known. Replaced ops are left unused."""
    families: dict[object, dict[OperatorOp, list[Array]]] = {}
    for op in products:
        if (arrays := _stored(op)) is None:
            yield JoinedProduct(op)
            continue
        kinds = tuple((x.dtype, x.shape[1:]) for x in arrays)
        key = op.parent, op.contract, tuple(rows_of(op)), kinds, frozenset(op.annotations.items())
        families.setdefault(key, {})[op] = arrays
    for family in families.values():
        after = [_elementwise_after(op) for op in family]
        widths = {len(arrays[0]) for arrays in family.values()}
        meet = len(family) == 2 and after[0] & after[1]
        if meet and len(widths) == 1 and min(widths) % _RUN == 0:
            yield _interleaved(family)
        elif any(after):  # Merged, they would lose their epilogues.
            yield from (_side_by_side({op: arrays}) for op, arrays in family.items())
        else:
            yield _side_by_side(family)


def _product_of(family: Sequence[OperatorOp], arrays: Sequence[Array], graph: Graph) -> Tensor:
    first, operands = family[0], list[Tensor]()
    for array, *olds in zip(arrays, *(_weights_of(x, graph) for x in family), strict=True):
        array = array.T if first.CONTRACT is Matmul else array
        array.flags.writeable = False
        numbers = {known_scalar(old.value) for old in olds}
        is_uniform = len(numbers) == 1 and None not in numbers
        stored = graph.constant(array[:1, :1] if is_uniform else array)
        operands.append(stored.broadcast(array.shape).cast(olds[0].element))
    result = graph.apply(first.contract, *map(graph.tensor, rows_of(first)), *operands)
    _maker(result).attributes.update(first.annotations)
    return result


def _maker(x: Tensor) -> OperatorOp:
    assert isinstance(x.value.owner, OperatorOp)
    return x.value.owner


def _made_from(source: Tensor, results: Sequence[Tensor]) -> list[Operation]:
    """The new ops between them."""

    def makers(x: Tensor) -> list[Tensor]:
        return [] if x == source else operands_of(x)

    between = {source}
    for x in post_order(results, makers):
        between |= {x} if between.intersection(makers(x)) else set()
    return [_maker(x) for x in between - {source}]


def _interleaved(family: dict[OperatorOp, list[Array]]) -> JoinedProduct:
    graph, arrays = graph_before(next(iter(family))), list[Array]()
    for parts in zip(*family.values(), strict=True):
        runs = [part.reshape(-1, _RUN, part.shape[1]) for part in parts]
        arrays.append(np.stack(runs, 1).reshape(-1, parts[0].shape[1]))
    whole = _product_of(list(family), arrays, graph)
    rows, columns = whole.shape
    pairs = whole.reshape((rows, -1, 2, _RUN))
    halves = [sliced(pairs, 2, n, 1).reshape((rows, columns // 2)) for n in range(2)]
    for op, half in zip(family, halves, strict=True):
        op.results[0].replace_all_uses_with(half.value)
    return JoinedProduct(_maker(whole), _made_from(whole, halves))


def _side_by_side(family: dict[OperatorOp, list[Array]]) -> JoinedProduct:
    graph = graph_before(next(iter(family)))
    columns = zip(*family.values(), strict=True)
    arrays = [np.concatenate(parts) if len(parts) > 1 else parts[0] for parts in columns]
    whole = result = _product_of(list(family), arrays, graph)
    widths = [spec_of(op.results[0]).shape[1] for op in family]
    ropes = [_rope_after(op) for op in family]
    tables = {tuple(rope.operands[1:]) for rope in ropes if rope}
    if len(tables) == 1:
        cos, sin = map(graph.tensor, tables.pop())
        is_apart = all(family.keys().isdisjoint(origins(x.value)[0]) for x in (cos, sin))
        if is_apart and all(width % (2 * cos.shape[2]) == 0 for width in widths):
            result = _rotated(whole, cos, sin, np.repeat([x is not None for x in ropes], widths))
    start = 0
    for op, rope, width in zip(family, ropes, widths, strict=True):
        part = sliced(result, 1, start, width) if len(family) > 1 else result
        op.results[0].replace_all_uses_with(part.value)
        if rope and result != whole:
            rope.results[0].replace_all_uses_with(rope.operands[0])
        start += width
    return JoinedProduct(_maker(whole), _made_from(whole, [result]))


def _rope_after(product: OperatorOp) -> OperatorOp | None:
    """One that alone reads the result, and rotates the two halves of each head of a row."""
    (rows, _), x, views = spec_of(product.results[0]).shape, product.results[0], list[object]()
    while len(users := _users(x)) == 1 and isinstance(user := users[0], OperatorOp):
        if not isinstance(contract := user.contract, Reshape | Transpose):
            break
        views.append(contract)
        x = user.results[0]
    else:
        return None
    if contract != Rope() or user.operands[0] is not x or user.parent is not product.parent:
        return None
    (batch, heads, tokens, width), table = (spec.shape for spec in user.operand_specs[:2])
    by_heads = [Reshape((batch, tokens, heads, width)), Transpose((0, 2, 1, 3))]
    is_by_heads = views == by_heads or (
        1 in (heads, tokens) and views == [Reshape(spec_of(x).shape)]
    )
    is_whole = batch * tokens == rows and width == 2 * table[2] and table[2] % _RUN == 0
    return user if is_by_heads and is_whole and spec_of(x).element.bits >= 32 else None


def _rotated(y: Tensor, cos: Tensor, sin: Tensor, is_rotated: Array) -> Tensor:
    """Rope of some of the columns, as pointwise operators."""
    (rows, columns), (tables, tokens, pairs) = y.shape, cos.shape
    shape = rows // tokens, tokens, columns // (2 * pairs), 2, pairs
    x = y.reshape(shape)
    partner = x.apply(Slice(shape, (0, 0, 0, 1, 0), (1, 1, 1, -1, 1)))
    signs = np.where(is_rotated.reshape(shape[2:]), [[-1], [1]], 0).astype(np.float32)
    sign = y.graph.constant(signs).cast(y.element)
    cos, sin = (table.reshape((tables, tokens, 1, 1, pairs)) for table in (cos, sin))
    return sign.compare("eq", 0).where(x, x * cos + partner * sin * sign).reshape(y.shape)
