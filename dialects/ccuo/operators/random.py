"""Random numbers, as pure functions of a seed and a position."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.row_major import linearize
from ....support.tensors.elements import (
    BOOL,
    F32,
    FLOATS,
    I64,
    U32,
    U64,
    Array,
    Element,
    Shape,
    TensorSpec,
)
from ...tile.dsl import Scalar, grid
from ..composite import Composite
from ..contract import Anchor, Arrays, Draw, Sample, Sink, Source, Specs
from ..graph import Tensor
from ..ops import operator
from ..references.numbers import significand_bits
from ..references.threefry import bits_of, kept_by_dropout, uniform
from ..requirements import require_counts
from ..tolerance import Tolerance, roundoff, working_type

STREAM = TensorSpec((2,), I64)

# Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3", 2011.
_ROTATIONS, _PARITY, _ROUNDS = (13, 15, 26, 6, 17, 29, 16, 24), 0x1BD11BDA, 20
_DROPOUT_BITS = 24  # Those of a uniform f32.


def _threefry(stream: Source, position: Scalar) -> tuple[Scalar, Scalar]:
    """The low and the high word at a position of the stream."""

    def words(value: Scalar) -> tuple[Scalar, Scalar]:
        return value.to(U32), value.binary("arith.shrui", 32).to(U32)

    keys, (low, high) = words(stream[0]), words(stream[1] + position)
    keys = (*keys, keys[0] ^ keys[1] ^ _PARITY)
    low, high = low + keys[0], high + keys[1]
    for group in range(1, _ROUNDS // 4 + 1):
        for distance in _ROTATIONS[:4] if group % 2 else _ROTATIONS[4:]:
            low += high
            high = high.binary("arith.shli", distance) | high.binary("arith.shrui", 32 - distance)
            high ^= low
        low, high = low + keys[group % 3], high + (keys[(group + 1) % 3] + group)
    return low, high


def _least_kept(ratio: float) -> int:
    return math.ceil(ratio * 2**_DROPOUT_BITS)


def is_kept(stream: Source, position: Scalar, ratio: float) -> Scalar:
    """One element of dropout's mask, in a kernel."""
    _, high = _threefry(stream, position)
    return high.binary("arith.shrui", 32 - _DROPOUT_BITS) >= _least_kept(ratio)


def require_stream(stream: TensorSpec) -> None:
    if stream != STREAM:
        raise TegulaError(f"needs a seed and an offset as a stream of {STREAM}, but has {stream}")


def require_ratio(ratio: float) -> None:
    if not 0 <= ratio < 1:
        raise TegulaError(f"needs to drop a fraction from 0 to below 1, but has {ratio}")


def _drawn(stream: TensorSpec, shape: Shape, element: Element) -> TensorSpec:
    require_stream(stream)
    require_counts(shape, lambda: f"cannot make a tensor of the shape {list(shape)}")
    return TensorSpec(shape, element)


@operator
class RandomBits(Anchor):
    """64 random bits for each element, from a stream that is a seed and an offset.

    Element n, in row-major order, is Threefry-2x32 with 20 rounds, whose key is the seed and whose
    counter is offset + n, which wraps. In all three, word 0 is the low half. So a tensor that is
    drawn in parts, each at its own offset, equals one that is drawn whole.
    """

    name = "random_bits"
    operands = ("stream",)
    elements = (I64,)
    shape: Shape

    def infer(self, operands: Specs) -> TensorSpec:
        return _drawn(operands[0], self.shape, U64)

    def reference(self, operands: Arrays) -> Array:
        return bits_of(operands[0], self.shape)

    def operations(self, operands: Specs) -> int:
        return (3 * _ROUNDS + 2 * (_ROUNDS // 4 + 1)) * math.prod(self.shape)

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        for index in grid([f"i{axis}" for axis in range(len(self.shape))], self.shape):
            position = Scalar.of_index(linearize(index, self.shape))
            low, high = (word.to(U64) for word in _threefry(operands[0], position))
            results[0][index] = high.binary("arith.shli", 32) | low

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((3, 7)), [np.array([-5, 2**32 - 9])]
        yield cls(()), [draw((2,))]
        yield cls((0, 2)), [draw((2,))]


@operator
class RandomUniform(Composite):
    """Floats from 0 to below 1, evenly spaced and equally likely.

    Each is the fraction that the highest bits of `random_bits` spell, as many as the type's
    significand holds: 24 for f32.
    """

    name = "random_uniform"
    operands = ("stream",)
    elements = (I64,)
    shape: Shape
    element: Element

    @property
    def _digits(self) -> int:
        return round(-math.log2(roundoff(self.element)))

    def infer(self, operands: Specs) -> TensorSpec:
        if self.element not in FLOATS:
            raise TegulaError(f"makes {', '.join(map(str, FLOATS))}, but not {self.element}")
        return _drawn(operands[0], self.shape, self.element)

    def reference(self, operands: Arrays) -> Array:
        return uniform(operands[0], self.shape, significand_bits(self.element))

    def operations(self, operands: Specs) -> int:
        return RandomBits(self.shape).operations(operands)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        steps = operands[0].apply(RandomBits(self.shape)) >> 64 - self._digits
        signed = steps.cast("i32" if self._digits < 32 else I64)  # Which CPUs convert faster.
        return (signed.cast(working_type(self.element)) * 2.0**-self._digits).cast(self.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for element in FLOATS:
            yield cls((5,), element), [draw((2,))]
        yield cls((0,), F32), [draw((2,))]


@operator
class Dropout(Composite):
    """x / (1 - ratio) where an element is kept and 0 elsewhere, and the mask of those kept.

    An element is kept if `random_uniform`, in f32 and from the same stream, is at least `ratio`
    there. With a ratio of 0, as at inference, x is unchanged.
    """

    name = "dropout"
    operands = ("x", "stream")
    elements = FLOATS
    typed_operand = 0
    tolerance = Tolerance(relative=3)
    ratio: float

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        require_ratio(self.ratio)
        return operands[0], _drawn(operands[1], operands[0].shape, BOOL)

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        x, stream = operands
        kept = kept_by_dropout(stream, x.shape, self.ratio)
        return np.where(kept, x / (1 - self.ratio), 0), kept

    def operations(self, operands: Specs) -> int:
        return RandomBits(operands[0].shape).operations(operands) + operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        x, stream = operands
        if not self.ratio:
            return x, x.graph.scalar(True, BOOL).broadcast(x.shape)
        least = _least_kept(self.ratio) / 2**_DROPOUT_BITS
        kept = stream.apply(RandomUniform(x.shape, F32)) >= least
        scaled = (x.widened() / (1 - self.ratio)).cast(x.element)
        return kept.where(scaled, 0), kept

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(0.3), [draw.special((3, 19)), np.array([7, 100])]
        yield cls(0.0), [draw((5,)), np.array([7, 0])]
        yield cls(0.5), [draw((0, 2)), np.array([7, 0])]
