"""Makes one product of those that multiply the same rows by weights, for an NPU's array.

A core sees only its own columns of the result. So columns that meet afterwards are put close
together: those of a gate beside those that it gates. The two halves of a head are so already.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects.ccuo.contract import Contract, Pointwise
from ....dialects.ccuo.evaluate import evaluate_constant
from ....dialects.ccuo.folding import constant_source, known_scalar
from ....dialects.ccuo.graph import Graph, Tensor
from ....dialects.ccuo.operators.arithmetic import Add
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
from ....support.tensors.elements import F32, Array, convert
from ..editing import graph_before, operands_of

FIRST_WEIGHT: dict[type[Contract], int] = {Matmul: 1, WeightOnlyMatmul: 1, Int8BlockwiseMatmul: 2}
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


def _elementwise_after(value: SSAValue) -> set[Operation]:
    """The pointwise operators that it reaches through such, and through reshapes."""

    def following(x: SSAValue) -> Iterator[OperatorOp]:
        users = (op for op in _users(x) if isinstance(op, OperatorOp))
        return (op for op in users if issubclass(op.CONTRACT, Pointwise | Reshape))

    reached = post_order(following(value), lambda op: following(op.results[0]))
    return {op for op in reached if issubclass(op.CONTRACT, Pointwise)}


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
        after = [_elementwise_after(_with_bias(op)[0]) for op in family]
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
    columns = map(list[Array], zip(*family.values(), strict=True))
    arrays = [np.concatenate(parts) if len(parts) > 1 else parts[0] for parts in columns]
    whole = result = _product_of(list(family), arrays, graph)
    widths = [len(each[0]) for each in family.values()]
    ends, biases = zip(*map(_with_bias, family), strict=True)
    if any(bias is not None for bias in biases):
        pairs = zip(biases, widths, strict=True)
        parts = [convert(np.full(n, -0.0), whole.element) if x is None else x for x, n in pairs]
        result += graph.constant(np.concatenate(parts))
    ropes = [_rope_after(end, whole.shape[0]) for end in ends]
    if tables := _shared_tables(ropes, family, widths):
        is_rotated = np.repeat([rope is not None for rope in ropes], widths)
        cos, sin = map(graph.tensor, tables)
        result = _rotated(result, cos, sin, is_rotated)
    for end, rope, start, width in zip(ends, ropes, accumulate([0, *widths]), widths, strict=False):
        part = sliced(result, 1, start, width).reshape(spec_of(end).shape)
        end.replace_all_uses_with(part.value)
        if rope and tables:
            rope.results[0].replace_all_uses_with(rope.operands[0])
    return JoinedProduct(_maker(whole), _made_from(whole, [result]))


def _sole_user(x: SSAValue) -> OperatorOp | None:
    user, *others = _users(x) or [None]
    if others or not isinstance(user, OperatorOp):
        return None
    return user if user.parent is x.owner.parent else None


def _with_bias(product: OperatorOp) -> tuple[SSAValue, Array | None]:
    """Its result after the constant vector that is added to each row, if any, and that vector."""
    x, columns = product.results[0], spec_of(product.results[0]).shape[1:]
    while (user := _sole_user(x)) and user.CONTRACT is Reshape:
        x = user.results[0]
    if user and user.CONTRACT is Add and spec_of(x).shape[-1:] == columns:
        for bias in (each.array for each in map(constant_source, user.operands) if each):
            if bias.shape[-1:] == (bias.size,) == columns:
                return user.results[0], bias.reshape(columns)
    return product.results[0], None


def _shared_tables(
    ropes: Sequence[OperatorOp | None], family: Collection[OperatorOp], widths: Sequence[int]
) -> tuple[SSAValue, SSAValue] | None:
    """Cosines and sines, if all of the ropes have the same, and all the products whole heads."""
    tables = {(rope.operands[1], rope.operands[2]) for rope in ropes if rope}
    if len(tables) != 1:
        return None
    ((cos, sin),) = tables
    is_apart = all(set(origins(table)[0]).isdisjoint(family) for table in (cos, sin))
    is_whole = all(width % (2 * spec_of(cos).shape[2]) == 0 for width in widths)
    return (cos, sin) if is_apart and is_whole else None


def _rope_after(x: SSAValue, rows: int) -> OperatorOp | None:
    """One that alone reads x, and rotates the two halves of each head of a row."""
    views = list[Contract]()
    while (user := _sole_user(x)) and user.CONTRACT in (Reshape, Transpose):
        views.append(user.contract)
        x = user.results[0]
    if not user or user.contract != Rope() or user.operands[0] is not x:
        return None
    (batch, heads, tokens, width), pairs = spec_of(x).shape, user.operand_specs[1].shape[2]
    by_heads = [Reshape((batch, tokens, heads, width)), Transpose((0, 2, 1, 3))]
    is_reshaped = 1 in (heads, tokens) and all(isinstance(view, Reshape) for view in views)
    is_whole = batch * tokens == rows and width == 2 * pairs and pairs % _RUN == 0
    is_exact = spec_of(x).element == F32  # Otherwise rope rounds only its result.
    return user if (views == by_heads or is_reshaped) and is_whole and is_exact else None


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
