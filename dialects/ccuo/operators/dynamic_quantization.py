"""Quantisation with scales that are found from the data."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.ir.records import rarely_set
from ....support.maths.affine import Affine
from ....support.maths.shapes import interleaved
from ....support.sizes import typical, upper_bound
from ....support.tensors.elements import (
    F8E4M3FN,
    F8E5M2,
    F32,
    FP8,
    I8,
    I32,
    U8,
    U32,
    Array,
    Element,
    Shape,
    TensorSpec,
    convert,
)
from ...tile.dsl import Accumulator, Buffer, Index, Scalar, constant, points
from ..composite import Composite
from ..contract import Anchor, Arrays, Draw, Fusion, Sample, Sink, Source, Specs
from ..graph import Tensor
from ..ops import operator
from ..references.numbers import finite_range
from ..requirements import require_element
from .borders import Pad
from .casts import finite_limits
from .quantization import REALS, block_counts, repeated
from .reductions import Reduce, keeping_axes

_TOP_BIT = 0x80
_LEAST_F32 = 2.0**-149
_SIGN = 1 << 31
_ROUNDER = 1.5 * 2**23  # In a sum with this, the last bit is worth 1.
_BOOST = 2.0**64  # Makes a tiny scale large enough to have a finite reciprocal.
_LONG_LINE, _LEAST_PART = 1 << 15, 256  # Elements that are worth threads, and a range of their own.


class _Range:
    """How far some floats reach above and below 0.

    Floats of one sign are ordered as their bits are, with NaN last. The greatest bits as signed
    integers are a positive float's, and as unsigned ones a negative float's, if there is any.
    """

    def __init__(self) -> None:
        self._high, self._low = Accumulator("high", "max", I32), Accumulator("low", "max", U32)

    def include(self, x: Scalar) -> None:
        self._high.update(bits := x.bitcast(I32))
        self._low.update(bits.to(U32))

    @property
    def height(self) -> Scalar:
        return self._high.value.combine("max", 0).bitcast(F32)

    @property
    def depth(self) -> Scalar:
        return (self._low.value.combine("max", _SIGN) ^ _SIGN).bitcast(F32)


def _range_of(read: Callable[[Index], Scalar], line: Shape, prefix: str = "k") -> _Range:
    found = _Range()
    for along in points(line, prefix):
        found.include(read(along))
    return found


def _range_in_parts(read: Callable[[Index], Scalar], line: Shape) -> _Range:
    """Threads can share a long line, since each of its parts has a range of its own."""
    sizes = [typical(math.prod(line[axis:])) for axis in range(len(line))]
    split = sum(size >= _LEAST_PART for size in sizes[1:])
    if not split or sizes[0] < _LONG_LINE:
        return _range_of(read, line)
    ends = Buffer.local("ends", TensorSpec((*line[:split], 2), F32))
    for part in points(line[:split], "p"):
        own = _range_of(lambda along, part=part: read((*part, *along)), line[split:])
        ends[*part, 0], ends[*part, 1] = own.height, -own.depth
    return _range_of(ends.__getitem__, ends.shape, "e")


@operator
class DynamicQuantize(Anchor, Composite):
    """Gives codes for x, and the `scale` and `zero` with which `quantize` makes them.

    There is one of each for all the elements along `axes`, which are kept with an extent of 1. The
    codes are ui8, and span the range of those elements and 0. If `signed`, they and `zero` are 128
    less, as i8. If `symmetric`, they are i8, `zero` is 0, and the greatest magnitude is 127 steps.
    A scale that would be 0 is 1. All is done in f32.

    The scale is the range over 255, as in ONNX, which may overflow or round to too little. If
    `covering`, it is the sum of each side over 255 and of the least positive f32, and does neither.
    A symmetric scale that is covering has that least f32 added too.

    With `reciprocal`, which needs `covering`, no element is divided. Its code is `zero` plus its
    product with 1 / scale, rounded to nearest even, and the greatest for NaN. A scale below 2^-64
    and its elements are first multiplied by 2^64.
    """

    name = "dynamic_quantize"
    fusion = Fusion.REDUCTION
    elements = REALS
    axes: tuple[int, ...]
    symmetric: bool = False
    signed: bool = rarely_set(False)
    covering: bool = rarely_set(False)
    reciprocal: bool = rarely_set(False)

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        (x,), code = operands, I8 if self.symmetric or self.signed else U8
        Reduce("max", self.axes).infer(operands)
        if self.reciprocal and not self.covering:
            raise TegulaError("takes a reciprocal only of a covering scale")
        kept = tuple(1 if axis in self.axes else extent for axis, extent in enumerate(x.shape))
        return x.retyped(code), TensorSpec(kept, F32), TensorSpec(kept, code)

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        x = operands[0].astype(np.float32)
        low, high = (f(x, self.axes, keepdims=True, initial=0) for f in (np.min, np.max))
        scale: Array = np.maximum(high, -low) / 127 if self.symmetric else (high - low) / 255
        if self.covering:
            least = np.finfo(np.float32).smallest_subnormal
            steps = scale if self.symmetric else high / 255 - low / 255
            scale = np.where(high == low, scale, steps + least)
        scale = np.where(scale == 0, np.float32(1), scale)
        boost = np.where(scale < 2.0**-64, np.float32(2.0**64), np.float32(1))
        steps = x * boost * (1 / (scale * boost))
        if self.symmetric:
            codes = np.fmin(np.rint(steps), 127) if self.reciprocal else np.rint(x / scale)
            return codes, scale, np.zeros(scale.shape, np.int8)
        zero = convert(np.asarray(np.rint(-low / scale)), U8)
        codes = convert(np.asarray(np.rint(x / scale) + zero), U8)
        if self.reciprocal:
            zero = convert(np.asarray(np.rint(-low * boost * (1 / (scale * boost)))), U8)
            codes = np.fmin(np.rint(steps.astype(np.float64) + zero), 255).astype(np.uint8)
        shift = np.int16(128 if self.signed else 0)
        return codes - shift, scale, zero - shift

    def operations(self, operands: Specs) -> int:
        return 4 * operands[0].count

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,), (codes, scales, zeros) = operands, results
        extents = x.spec.shape
        line = tuple(extents[axis] for axis in self.axes)
        for kept in points(tuple(n for axis, n in enumerate(extents) if axis not in self.axes)):

            def at(along: Sequence[Affine | int], kept: Index = kept) -> list[Affine | int]:
                index = list[Affine | int](kept)
                for axis, coordinate in zip(self.axes, along, strict=True):
                    index.insert(axis, coordinate)
                return index

            found = _range_in_parts(lambda along, at=at: x[at(along)].to(F32), line)
            scale = self._scale(found.height, depth := found.depth)
            in_steps = self._measure(scale)
            zero = constant(0, F32)
            if not self.symmetric:
                zero = in_steps(depth).math("roundeven").to(U8).to(F32)
            scales[at([0] * len(line))], zeros[at([0] * len(line))] = scale, self._code(zero)
            for along in points(line, "q"):
                codes[at(along)] = self._nearest_code(in_steps(x[at(along)].to(F32)), zero)

    def _scale(self, height: Scalar, depth: Scalar) -> Scalar:
        if self.covering:
            if self.symmetric:
                steps = height.combine("max", depth) / 127
            else:
                steps = height / 255 + depth / 255
            return (height + depth == 0).select(1, steps + _LEAST_F32)
        scale = height.combine("max", depth) / 127 if self.symmetric else (height + depth) / 255
        return (scale == 0).select(1, scale)

    def _measure(self, scale: Scalar) -> Callable[[Scalar], Scalar]:
        """From a number to how many steps of `scale` it is."""
        if not self.reciprocal:
            return lambda x: x / scale
        boost = (scale < 1 / _BOOST).select(constant(_BOOST, F32), 1)
        inverse = 1 / (scale * boost)
        return lambda x: x * boost * inverse

    def _nearest_code(self, steps: Scalar, zero: Scalar) -> Scalar:
        if not self.reciprocal:
            return self._code(steps.math("roundeven") + zero)
        element = I8 if self.signed or self.symmetric else U8
        first = _ROUNDER + element.limits[0]
        rounded = steps + (_ROUNDER if self.symmetric else zero + first)
        last = first + 255  # A covering scale leaves none below the first.
        return (rounded < last).select(rounded, last).bitcast(I32).to(element)

    def _code(self, steps: Scalar) -> Scalar:
        if self.symmetric:
            return steps.to(I8)
        return (steps.to(U8) ^ _TOP_BIT).to(I8) if self.signed else steps.to(U8)

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        x = operands[0].cast(F32)

        def greatest(values: Tensor) -> Tensor:
            return keeping_axes(Reduce("max", self.axes), values).op("maximum", 0)

        if self.symmetric:
            peak = greatest(abs(x))
            scale = _never_zero(peak / 127)
            if self.covering:
                scale = peak.compare("eq", 0).where(1, peak / 127 + _LEAST_F32)
            zero = x.graph.scalar(0, I8).broadcast(scale.shape)
            if self.reciprocal:
                steps = _in_steps(x, scale) + _ROUNDER - _ROUNDER
                return (steps < 127).where(steps, 127).cast(I8), scale, zero
            return x.op("quantize", scale, zero), scale, zero
        height, depth = greatest(x), greatest(-x)
        span = height + depth
        if self.covering:
            scale = span.compare("eq", 0).where(1, height / 255 + depth / 255 + _LEAST_F32)
        else:
            scale = _never_zero(span / 255)
        if self.reciprocal:
            codes, zero = _by_reciprocal(x, scale, depth)
        else:
            zero = (depth / scale).op("round").cast(U8)
            codes = x.op("quantize", scale, zero)
        if self.signed:
            codes, zero = ((each ^ _TOP_BIT).cast(I8) for each in (codes, zero))
        return codes, scale, zero

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((0, 1)), [draw((3, 37))]
        yield cls((1,)), [draw.special((19, 2))]
        yield cls((1,), symmetric=True), [draw.special((19, 3))]
        yield cls((0, 2), signed=True), [draw((2, 3, 19))]
        yield cls((0,)), [draw((0, 2))]
        least, largest = finite_limits(draw.element)
        edges = np.array([[least / 2, largest], [0, 0], [-1e-43, 4e-43], [1, np.nan], [-1, 3]])
        yield cls((1,), covering=True), [convert(edges, draw.element)]
        yield cls((1,), symmetric=True, covering=True), [convert(edges, draw.element)]
        yield cls((1,), covering=True, reciprocal=True), [convert(edges, draw.element)]
        yield cls((1,), True, covering=True, reciprocal=True), [convert(edges, draw.element)]
        yield cls((1,), signed=True, covering=True, reciprocal=True), [draw.special((19, 5))]
        yield cls((0, 1), covering=True, reciprocal=True), [draw((_LONG_LINE // 300 + 1, 300))]


def _in_steps(x: Tensor, scale: Tensor) -> Tensor:
    boost = (scale < 1 / _BOOST).where(x.graph.scalar(_BOOST, F32), 1)
    return x * boost * (1 / (scale * boost))


def _by_reciprocal(x: Tensor, scale: Tensor, depth: Tensor) -> tuple[Tensor, Tensor]:
    """The codes and the zero point."""
    zero = _in_steps(depth, scale).op("round").cast(U8)
    steps = _in_steps(x, scale) + (zero.cast(F32) + _ROUNDER) - _ROUNDER
    return (steps < 255).where(steps, 255).cast(U8), zero


def _never_zero(scale: Tensor) -> Tensor:
    return scale.compare("eq", 0).where(1, scale)


@operator
class Fp8BlockQuantize(Composite):
    """Gives x as 8-bit floats, and for each `block` of it the scale to multiply those by.

    The scale, of f32, makes the block's greatest magnitude the type's largest number; if it would
    be 0, it is 1. The last block on an axis may be short. The codes are those of `quantize`.
    """

    name = "fp8_block_quantize"
    elements = REALS
    block: tuple[int, ...]
    element: Element = F8E4M3FN

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        (x,) = operands
        require_element("result", codes := x.retyped(self.element), FP8)
        return codes, TensorSpec(block_counts(x, self.block), F32)

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        x, (least, largest) = operands[0].astype(np.float32), finite_range(self.element)
        peaks = np.abs(x)
        for axis, size in enumerate(self.block):
            peaks = np.maximum.reduceat(peaks, range(0, x.shape[axis], size), axis)
        scale = np.where(peaks / largest == 0, np.float32(1), peaks / largest)
        return (x / repeated(scale, x.shape, self.block)).clip(least, largest), scale

    def operations(self, operands: Specs) -> int:
        return 3 * operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        x, rank = operands[0].cast(F32), len(self.block)
        block = tuple(int(min(n)) for n in zip(self.block, map(upper_bound, x.shape), strict=True))
        short = tuple(-extent % size for extent, size in zip(x.shape, block, strict=True))
        sizes = abs(x).apply(Pad((0,) * rank, short)) if any(short) else abs(x)
        blocks = sizes.reshape(interleaved(block_counts(x.spec, block), block))
        peaks = blocks.apply(Reduce("max", tuple(range(1, 2 * rank, 2))))
        scale = _never_zero(peaks / finite_limits(self.element)[1])
        return x.op("quantize", scale, x.graph.scalar(0, self.element), block=block), scale

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((1, 16)), [draw((3, 48))]
        yield cls((2, 3), F8E5M2), [draw.special((5, 19))]
        yield cls((1, 128)), [draw((0, 19))]
