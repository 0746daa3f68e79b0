"""Between floats and the codes that stand for them: value = (code - zero) * scale."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.ir.records import rarely_set
from ....support.maths.shapes import ceil_div, interleaved, size_mismatch
from ....support.sizes import upper_bound
from ....support.tensors.elements import (
    BF16,
    F8E8M0FNU,
    F16,
    F32,
    I8,
    I16,
    I32,
    NARROW,
    U8,
    U16,
    Array,
    Element,
    Shape,
    TensorSpec,
    convert,
)
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..folding import known_array
from ..graph import Tensor
from ..ops import operator
from ..references.numbers import finite_range
from ..requirements import require_element, require_per_axis, require_same
from ..tolerance import Tolerance
from .casts import Cast
from .shape import Slice

REALS = (F32, F16, BF16)
CODES = (U8, I8, U16, I16, *(element for element in NARROW if element != F8E8M0FNU))


def block_counts(x: TensorSpec, block: Shape) -> Shape:
    require_per_axis(x, block=block)
    if min(block, default=1) < 1:
        raise TegulaError(f"needs blocks of at least one element, but has {list(block)}")
    return tuple(ceil_div(extent, size) for extent, size in zip(x.shape, block, strict=True))


def require_parameters(x: TensorSpec, block: Shape, **parameters: TensorSpec) -> None:
    """Each must be a scalar, or on each axis have one element, or one for each block."""
    counts = block_counts(x, block) if block else x.shape
    for name, spec in parameters.items():
        pairs = zip(spec.shape, counts, strict=False)
        needed = tuple(1 if own == 1 else count for own, count in pairs)
        if spec.rank not in (0, x.rank) or spec.shape != needed:
            wanted = f"a scalar, or {list(counts)} with any of those extents 1"
            message = f"needs '{name}' for {x} to be {wanted}, but it is {spec}"
            raise size_mismatch(message, spec.shape, needed, may_broadcast=True)


def repeated(parameter: Array, shape: Shape, block: Shape) -> Array:
    """With each block's value repeated for its elements, so that it broadcasts to `shape`."""
    for axis, size in enumerate(block[: parameter.ndim]):
        if parameter.shape[axis] > 1:
            parameter = parameter.take(np.arange(shape[axis]) // size, axis)
    return parameter


def spread(parameter: Tensor, shape: Shape, block: Shape) -> Tensor:
    """Like `repeated`, as views."""
    counts = parameter.shape
    sizes = [
        size if upper_bound(count) > 1 else 1 for size, count in zip(block, counts, strict=False)
    ]
    if math.prod(sizes) == 1:
        return parameter
    apart = parameter.reshape(interleaved(counts, [1] * len(counts)))
    whole = apart.broadcast(interleaved(counts, sizes))
    whole = whole.reshape(count * size for count, size in zip(counts, sizes, strict=True))
    kept = tuple(n if own != 1 else 1 for own, n in zip(whole.shape, shape, strict=False))
    return whole if kept == whole.shape else whole.apply(Slice.leading(kept))


def is_zero(x: Tensor) -> bool:
    """Whether it is known at compile time to hold only zeros."""
    return known_array(x.value) is not None and not x.stored.astype(np.float32).any()


def draw_scales(draw: Draw, shape: Shape, element: Element = F32) -> Array:
    return convert(np.asarray(draw.rng.uniform(0.01, 0.5, shape)), element)


# The block, the shape of x, and that of its scale: for a tensor, an axis, and ragged blocks.
_GRANULARITIES = (((), (3, 19), ()), ((), (2, 3, 5), (1, 3, 1)), ((2, 8), (5, 19), (3, 3)))


@operator
class Quantize(Composite):
    """x / scale + zero, in the type of `zero`. The division and the sum are in f32.

    For integers the quotient is first rounded to nearest even, the sum saturates, and NaN gives 0.
    For floats the sum is rounded as `cast` does with this `saturate`.

    `scale` and `zero` are scalars, or have x's rank, with one element on an axis or one for each
    of x's. If `block` gives a size for each axis, an element serves so many of x's in a row, and
    the last one serves what is left.
    """

    name = "quantize"
    operands = ("x", "scale", "zero")
    elements = CODES
    block: tuple[int, ...] = rarely_set(())
    saturate: bool = rarely_set(True)

    def infer(self, operands: Specs) -> TensorSpec:
        x, scale, zero = operands
        require_element("x", x, REALS)
        require_element("scale", scale, REALS)
        require_parameters(x, self.block, scale=scale, zero=zero)
        return x.retyped(zero.element)

    def reference(self, operands: Arrays) -> Array:
        element = Element.of(operands[2].dtype)
        x, *parameters = (operand.astype(np.float32) for operand in operands)
        scale, zero = (repeated(each, x.shape, self.block) for each in parameters)
        codes = (x / scale if element.is_float else np.rint(x / scale)) + zero
        return codes.clip(*finite_range(element)) if self.saturate else codes

    def operations(self, operands: Specs) -> int:
        return 2 * operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, element = operands[0].cast(F32), operands[2].element
        scale, zero = (spread(each, x.shape, self.block).cast(F32) for each in operands[1:])
        if element.is_float:
            return (x / scale + zero).apply(Cast(element, self.saturate))
        return ((x / scale).op("round") + zero).cast(element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for (block, shape, counts), real in zip(_GRANULARITIES, REALS, strict=True):
            x = Draw(real, draw.rng).special(shape)
            yield cls(block, saturate=not block), [x, draw_scales(draw, counts, real), draw(counts)]
        ties = np.arange(-9, 10, dtype=np.float32)
        yield cls(), [ties, np.array(2, np.float32), np.ones((), draw.element.dtype)]
        yield cls(), [np.zeros((0, 2), np.float32), draw_scales(draw, ()), draw(())]


@operator
class Dequantize(Composite):
    """(x - zero) * scale, in the type of `scale`.

    x and `zero` have one type. Integers are subtracted in i32, which wraps, and the rest is done
    in f32. The shapes of `scale` and `zero`, and `block`, are as for `quantize`.
    """

    name = "dequantize"
    operands = ("x", "scale", "zero")
    elements = (*CODES, I32)
    tolerance = Tolerance(relative=3)
    block: tuple[int, ...] = rarely_set(())

    def infer(self, operands: Specs) -> TensorSpec:
        x, scale, zero = operands
        require_same("element type for x and zero", [x.element, zero.element])
        require_element("scale", scale, REALS)
        require_parameters(x, self.block, scale=scale, zero=zero)
        return x.retyped(scale.element)

    def reference(self, operands: Arrays) -> Array:
        x, *parameters = operands
        scale, zero = (repeated(each, x.shape, self.block) for each in parameters)
        exact = np.float64 if Element.of(x.dtype).is_float else np.int32
        return (x.astype(exact) - zero.astype(exact)) * scale

    def operations(self, operands: Specs) -> int:
        return 2 * operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, exact = operands[0], F32 if operands[0].element.is_float else I32
        scale, zero = (spread(each, x.shape, self.block) for each in operands[1:])
        steps = x if is_zero(operands[2]) else x.cast(exact) - zero.cast(exact)
        return (steps.cast(F32) * scale.cast(F32)).cast(scale.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for (block, shape, counts), real in zip(_GRANULARITIES, REALS, strict=True):
            yield cls(block), [draw.special(shape), draw_scales(draw, counts, real), draw(counts)]
        yield cls(), [draw((0, 2)), draw_scales(draw, ()), draw(())]


@operator
class Requantize(Composite):
    """Changes integer codes to those of another scale: (x - zero) * multiplier + new_zero.

    The multiplier, of f32, is the old scale over the new one. The difference is taken in i32, and
    the product in f32 and then rounded to nearest even. The result has the type of `new_zero`, and
    saturates. Shapes are as for `quantize` without blocks.
    """

    name = "requantize"
    operands = ("x", "multiplier", "zero", "new_zero")
    elements = (U8, I8, U16, I16)

    def infer(self, operands: Specs) -> TensorSpec:
        x, multiplier, zero, new_zero = operands
        require_element("x", x, [element for element in Dequantize.elements if element.is_integer])
        require_same("element type for x and zero", [x.element, zero.element])
        require_element("multiplier", multiplier, [F32])
        require_parameters(x, (), multiplier=multiplier, zero=zero, new_zero=new_zero)
        return x.retyped(new_zero.element)

    def reference(self, operands: Arrays) -> Array:
        x, multiplier, zero, new_zero = operands
        steps = (x.astype(np.int32) - zero.astype(np.int32)).astype(np.float32)
        return np.rint(steps * multiplier).astype(np.float64) + new_zero

    def operations(self, operands: Specs) -> int:
        return 3 * operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, multiplier, zero, new_zero = operands
        steps = x.op("dequantize", multiplier, zero).op("round")
        return (steps + new_zero.cast(F32)).cast(new_zero.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        sums = draw.rng.integers(-999, 999, (3, 19), np.int32)
        yield cls(), [sums, draw_scales(draw, (1, 19)), np.array(7, np.int32), draw(())]
        yield cls(), [draw.special((37,)), np.array(1.5, np.float32), draw(()), draw(())]
        yield cls(), [draw((0,)), draw_scales(draw, ()), draw(()), draw(())]
