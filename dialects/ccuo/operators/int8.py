"""Exact products of bytes with zero points.

(a - p)(b - q) = ab - p (b - q) - q a, so the heavy part is still a product of bytes, and the zero
points cost only the sums of each operand by itself.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import common_shape
from ....support.tensors.elements import I8, I32, U8, Array, Shape, TensorSpec
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..folding import MAX_EXPANDED, known_array
from ..graph import Tensor, matmul
from ..ops import operator
from ..requirements import require_element
from ..tables import TableMaker, as_tensor
from .borders import Pad
from .convolution import Conv
from .linear import Matmul
from .quantization import is_zero, spread
from .reductions import Reduce, keeping_axes

BYTES = (U8, I8)
MAX_EXACT_TERMS = 2**31 // 255**2  # The longest sum that fits i32, whatever the zero points.


def _sums(codes: Tensor, axis: int) -> Tensor:
    """In i32, with the axis kept. Those of a weight are known, though its cast is never folded."""
    if (known := known_array(codes.value)) is not None and known.size <= max(
        codes.stored.size, MAX_EXPANDED
    ):
        return codes.graph.constant(known.sum(axis, np.int32, keepdims=True))
    return keeping_axes(Reduce("add", (axis,)), codes.cast(I32))


def _factor(zero: Tensor, shape: Shape) -> Tensor:
    """In i32. One from data is broadcast now, so that its whole term joins the final store."""
    return (
        zero.cast(I32) if known_array(zero.value) is not None else zero.cast(I32).broadcast(shape)
    )


@operator
class Int8Matmul(Composite):
    """(a - a_zero) @ (b - b_zero) for bytes [..., M, K] and [..., K, N], exactly, in i32.

    Leading axes broadcast as in NumPy. A zero point has its matrix's type, and broadcasts to
    [..., M, 1] or [..., 1, N]. Sums wrap, which takes a K above 33,025.
    """

    name = "int8_matmul"
    operands = ("a", "b", "a_zero", "b_zero")
    elements = BYTES

    def infer(self, operands: Specs) -> TensorSpec:
        a, b, a_zero, b_zero = operands
        require_element("a", a, BYTES)
        matrices = Matmul().infer([x.reshaped(x.shape[-2:]) for x in (a, b)])
        rows, columns = (*a.shape[:-1], 1), (*b.shape[:-2], 1, b.shape[-1])
        for zero, whole in ((a_zero, a.reshaped(rows)), (b_zero, b.reshaped(columns))):
            pairs = zip(reversed(zero.shape), reversed(whole.shape), strict=False)
            fits = zero.rank <= whole.rank and all(own in (1, full) for own, full in pairs)
            if not fits or zero.element != whole.element:
                raise TegulaError(f"needs a zero point that broadcasts to {whole}, but has {zero}")
        return matrices.reshaped(common_shape([a.shape[:-2], b.shape[:-2]]) + matrices.shape)

    def reference(self, operands: Arrays) -> Array:
        a, b, a_zero, b_zero = (operand.astype(np.float64) for operand in operands)
        return ((a - a_zero) @ (b - b_zero)).astype(np.int64)

    def operations(self, operands: Specs) -> int:
        return 2 * self.infer(operands).count * operands[0].shape[-1]

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        a, b, a_zero, b_zero = operands
        shape, corrections = self.infer([x.spec for x in operands]).shape, list[Tensor]()
        if not is_zero(a_zero):
            totals = _sums(b, b.spec.rank - 2) - b_zero.cast(I32) * a.shape[-1]
            corrections.append(_factor(a_zero, shape) * totals)
        if not is_zero(b_zero):
            corrections.append(_factor(b_zero, shape) * _sums(a, a.spec.rank - 1))
        return functools.reduce(Tensor.__sub__, corrections, matmul(a, b, I32))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        a = Draw(U8, draw.rng)
        yield cls(), [a.special((2, 5, 37)), draw.special((37, 19)), a(()), draw((19,))]
        yield cls(), [draw((3, 5)), draw((2, 5, 3)), draw((3, 1)), draw((2, 1, 3))]
        yield cls(), [draw((3, 0)), draw((0, 2)), draw(()), draw(())]


@operator
class Int8Conv(Composite):
    """`conv` of x - x_zero and w - w_zero for bytes, exactly, in i32.

    The padding stands for `x_zero`, so it adds nothing. That has x's type, and is the same for all
    terms of a sum. It is a scalar, or has x's rank, and on each axis one element or else one for
    each image, each group, and each position where windows are single elements without stride or
    padding. `w_zero` has w's type, and is a scalar or has an element for each filter.
    """

    name = "int8_conv"
    operands = ("x", "w", "x_zero", "w_zero")
    elements = BYTES
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()
    groups: int = 1

    @classmethod
    def like(cls, conv: Conv) -> Self:
        return cls(conv.strides, conv.dilations, conv.pads, conv.groups)

    @property
    def conv(self) -> Conv:
        return Conv(self.strides, self.dilations, self.pads, self.groups)

    def infer(self, operands: Specs) -> TensorSpec:
        x, w, x_zero, w_zero = operands
        require_element("x", x, BYTES)
        result, each = self.conv.infer([x, w]), w.reshaped(w.shape[:1])
        finest = x.reshaped(self.zero_shape(x.shape, w.shape))
        pairs = zip(x_zero.shape, finest.shape, strict=False)
        fits = x_zero.rank in (0, x.rank) and all(own in (1, most) for own, most in pairs)
        if not fits or x_zero.element != x.element or w_zero not in (w.reshaped(()), each):
            wanted = f"{x.element} or {finest} with any extents 1, and of {w.element} or {each}"
            raise TegulaError(f"needs zero points of {wanted}, but has {x_zero} and {w_zero}")
        return result

    def zero_shape(self, x: Shape, w: Shape) -> Shape:
        """That of the `x_zero` with the most elements."""
        sweeps = self.conv.window(x, w).sweeps
        apart = (s.taps == s.stride == 1 and s.padded == s.extent for s in sweeps)
        return x[0], self.groups, *(n if own else 1 for n, own in zip(x[2:], apart, strict=True))

    def by_channel(self, of_groups: Tensor, shape: Shape) -> Tensor:
        """What has the shape of an `x_zero`, so that it broadcasts to that of x or the result."""
        return spread(of_groups, shape, (1, shape[1] // self.groups, *(1,) * (len(shape) - 2)))

    def reference(self, operands: Arrays) -> Array:
        x, w, x_zero, w_zero = (operand.astype(np.float64) for operand in operands)
        if x_zero.ndim:
            x_zero = x_zero.repeat(x.shape[1] // x_zero.shape[1], 1)
        conv = Conv(self.strides, self.dilations, self.pads, self.groups)
        return conv.reference([x - x_zero, (w.T - w_zero).T]).astype(np.int64)

    def operations(self, operands: Specs) -> int:
        return self.conv.operations(operands[:2])

    def _padded(self, x: Tensor, zero: Tensor) -> Tensor:
        rank, known = x.spec.rank - 2, known_array(zero.value)
        border = Pad((0, 0, *self.pads[:rank]), (0, 0, *self.pads[rank:]))
        if known is not None and known.size == 1:
            return x.apply(replace(border, value=float(known.item())))
        fill = self.by_channel(zero, x.shape)
        return (x ^ fill).apply(border) ^ fill  # That restores x, and fills its border.

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x, w, x_zero, w_zero), conv = operands, self.conv
        shape, rank = conv.infer([x.spec, w.spec]).shape, x.spec.rank - 2
        filters, terms, corrections = w.shape[0], math.prod(w.shape[1:]), list[Tensor]()
        by_filter = filters, *(1,) * rank
        q = w_zero.reshape(by_filter if w_zero.spec.rank else ())
        if not is_zero(x_zero):
            if any(self.pads):
                x, conv = self._padded(x, x_zero), replace(conv, pads=())
            totals = _sums(w.reshape((filters, terms)), 1).reshape(by_filter) - q.cast(I32) * terms
            corrections.append(_factor(self.by_channel(x_zero, shape), shape) * totals)
        if not is_zero(w_zero):
            ones = TableMaker.over(x.graph, terms).ones((self.groups, *w.shape[1:]), I8)
            windows = x.graph.apply(conv, x, as_tensor(x.graph, ones))
            block = (1, filters // self.groups, *(1,) * rank)
            corrections.append(_factor(q, shape) * spread(windows, shape, block))
        return functools.reduce(Tensor.__sub__, corrections, x.graph.apply(conv, x, w))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        x, grouped = Draw(U8, draw.rng), cls((2, 1), (1, 2), (1, 0, 2, 1), 2)
        yield grouped, [x.special((2, 4, 5, 7)), draw.special((6, 2, 3, 2)), x(()), draw((6,))]
        by_rows = cls(pads=(0, 1, 0, 1), groups=2)
        yield by_rows, [x((2, 4, 3, 5)), draw((6, 2, 1, 3)), x((2, 2, 3, 1)), draw(())]
        yield cls(), [draw((1, 0, 3)), draw((2, 0, 2)), draw(()), draw(())]
