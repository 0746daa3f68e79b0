"""Dot products and convolutions."""

import math
from collections.abc import Sequence

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.conv_transpose import ConvTranspose
from ....dialects.ccuo.operators.convolution import Conv
from ....dialects.ccuo.operators.linear import Matmul
from ....dialects.stablehlo import ConvDimensions, DotDimensions
from ....support.errors import TegulaError
from ....support.maths.shapes import inverse_permutation
from ....support.sizes import at_most, is_static, larger, require_equal
from ....support.tensors.elements import BF16, BOOL, F16, F32, I8, I32, Element
from ..node import HloNode, converts, other_axes, require_same
from .elementwise import computable
from .shapes import flipped, padded, transposed


def _factors(a: Tensor, b: Tensor, result: Element) -> tuple[Tensor, Tensor]:
    """In one type, whose products are added up in at least the result's."""
    a, b = (x.cast(I32) if x.element == BOOL else computable(x) for x in (a, b))
    elements = {a.element, b.element}
    is_float = {each.is_float for each in (*elements, result)}
    are_bytes = elements <= {I8, Element.named("ui8")}
    is_wide_enough = len(is_float) == 1 and result.bits <= max(a.element.bits, F32.bits)
    if (len(elements) == 1 or are_bytes) and is_wide_enough:
        return a, b
    if elements == {F16, BF16}:
        elements = {F32}
    common = max([result, *elements], key=lambda each: (each.is_float, each.bits))
    return a.cast(common), b.cast(common)


def _product(a: Tensor, b: Tensor, axes: DotDimensions, result: Element) -> Tensor:
    """A product is taken the other way round if it then needs fewer transposes.

    JAX writes the values of attention first, and their weights second.
    """
    a_batch, b_batch, a_summed, b_summed = axes
    a_free = other_axes(a_batch + a_summed, a.spec.rank, "the dimensions of the left operand")
    b_free = other_axes(b_batch + b_summed, b.spec.rank, "the dimensions of the right operand")
    batch, summed, rows = ([a.shape[n] for n in part] for part in (a_batch, a_summed, a_free))
    require_same((*batch,), tuple(b.shape[n] for n in b_batch), "the batching dimensions")
    require_same((*summed,), tuple(b.shape[n] for n in b_summed), "the contracting dimensions")
    columns, shape = [b.shape[n] for n in b_free], [*batch, *rows]
    if b.spec.rank - 1 in b_summed and b_free and a.spec.rank - 1 in a_free:
        turned = _product(b, a, DotDimensions(b_batch, a_batch, b_summed, a_summed), result)
        first, end = len(batch) + len(columns), turned.spec.rank
        return transposed(
            turned, [*range(len(batch)), *range(first, end), *range(len(batch), first)]
        )
    a = transposed(a, [*a_batch, *a_free, *a_summed])
    b = transposed(b, [*b_batch, *b_summed, *b_free])
    a = a.reshape((*batch, math.prod(rows), math.prod(summed)))
    b = b.reshape((*batch, math.prod(summed), math.prod(columns)))
    return a.graph.apply(Matmul(), *_factors(a, b, result)).cast(result).reshape(shape + columns)


@converts("dot_general", "dot")
def dot(node: HloNode, a: Tensor, b: Tensor) -> Tensor:
    """`precision` and `algorithm` allow less than the types have, which is not made use of."""
    plain = DotDimensions((), (), (a.spec.rank - 1,), (0,))
    return _product(a, b, node.get("dot_dimension_numbers", plain), node.element)


@converts("convolution", "dynamic_conv")
def convolution(node: HloNode, x: Tensor, w: Tensor, padding: Tensor | None = None) -> Tensor:
    orders: ConvDimensions = node.get("dimension_numbers")
    if any(len(order) != x.spec.rank for order in orders) or w.spec.rank != x.spec.rank:
        raise TegulaError(f"the dimensions {orders} do not fit {x.spec} and {w.spec}")
    rank = x.spec.rank - 2
    x, w = _factors(x.transpose(orders.input), w.transpose(orders.kernel), node.element)
    w = flipped(
        w, [2 + n for n, flag in enumerate(node.per_axis("window_reversal", rank, 0)) if flag]
    )
    groups, batches = node.get("feature_group_count"), node.get("batch_group_count")
    if min(groups, batches) != 1:
        raise TegulaError(
            f"one count of groups must be 1, and none less, but they are {groups} and {batches}"
        )
    if batches > 1:  # Each part of the batch becomes a group of channels.
        count, channels, *image = x.shape
        require_equal(count % batches, 0, f"a batch of {count} has no {batches} equal groups")
        x = x.reshape((batches, count // batches, channels, *image)).transpose(
            (1, 0, *range(2, rank + 3))
        )
        x, groups = x.reshape((count // batches, batches * channels, *image)), batches
    require_equal(x.shape[1], groups * w.shape[1], f"the filters {w.spec} do not fit {x.spec}")
    if padding:
        widths = node.sizes(padding.reshape((padding.spec.count,)))
    else:
        widths = [n for pair in node.per_axis("padding", rank, (0, 0)) for n in pair]
    steps = [
        tuple(node.per_axis(x, rank, 1)) for x in ("window_strides", "lhs_dilation", "rhs_dilation")
    ]
    if len(widths) != 2 * rank or any(step < 1 for each in steps for step in each):
        raise TegulaError("it needs two widths of padding for each axis, and steps of at least 1")
    if rank:
        y = _convolved(x, w, groups, widths[::2], widths[1::2], *steps)
    else:
        y = x.graph.apply(Conv(groups=groups), x.reshape((*x.shape, 1)), w.reshape((*w.shape, 1)))
        y = y.reshape(y.shape[:2])
    return y.cast(node.element).transpose(inverse_permutation(orders.output))


def _convolved(
    x: Tensor,
    w: Tensor,
    groups: int,
    low: Sequence[int],
    high: Sequence[int],
    strides: tuple[int, ...],
    spreads: tuple[int, ...],
    dilations: tuple[int, ...],
) -> Tensor:
    """In the layout of `ccuo.conv`. The input's elements are `spreads` apart."""
    graph, (filters, channels, *kernel) = x.graph, w.shape
    reaches = [(taps - 1) * step for taps, step in zip(kernel, dilations, strict=True)]
    is_plain = is_static(*low, *high, *kernel) and x.spec.count != 0
    if max(spreads) > 1 and max(strides) == 1 and is_plain:  # No zeros between are multiplied.
        require_equal(filters % groups, 0, f"{filters} filters have no {groups} equal groups")
        w = flipped(w, range(2, w.spec.rank)).reshape(
            (groups, filters // groups, channels, *kernel)
        )
        w = w.transpose((0, 2, 1, *range(3, w.spec.rank)))
        w = w.reshape((groups * channels, filters // groups, *kernel))
        cuts = tuple(
            reach - width
            for side in (low, high)
            for reach, width in zip(reaches, side, strict=True)
        )
        return graph.apply(ConvTranspose(spreads, dilations, cuts, groups), x, w)
    if max(spreads) > 1 or not all(
        at_most(0, width) and is_static(width) for width in (*low, *high)
    ):
        x = padded(x, 0, [0, 0, *low], [0, 0, *high], [0, 0, *(step - 1 for step in spreads)])
        low = high = [0] * len(kernel)
    sides = zip(x.shape[2:], low, high, reaches, strides, strict=True)
    positions = [larger((n + a + b - reach - 1) // step + 1, 0) for n, a, b, reach, step in sides]
    if any(at_most(count, 0) for count in positions):
        return graph.scalar(0, x.element).broadcast((x.shape[0], filters, *positions))
    return graph.apply(Conv(strides, dilations, (*low, *high), groups), x, w)
