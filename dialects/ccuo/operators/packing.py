"""Codes of a few bits, packed into words.

Along the axis, each row is one stream of bits: the low bits of its first code are the low bits of
its first word, and a code may continue in the next word.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import ceil_div, with_axis
from ....support.sizes import require_at_most, require_equal, upper_bound
from ....support.tensors.elements import I64, U8, U32, Array, Element, TensorSpec
from ...tile.dsl import Index, Scalar, constant
from ..contract import Arrays, Draw, Fusion, Inlinable, Sample, Source, Specs
from ..ops import operator
from ..requirements import require_axis

_WORDS = (U8, U32)


def _word_count(codes: int, bits: int, word: Element) -> int:
    if not 1 <= bits <= U8.bits:
        raise TegulaError(f"needs from 1 to 8 bits for a code, but has {bits}")
    if word not in _WORDS:
        raise TegulaError(f"packs into ui8 or ui32, but not {word}")
    return ceil_div(codes * bits, word.bits)


def unpacked(words: Array, bits: int, count: int) -> Array:
    """The first `count` codes along the last axis."""
    stream = np.unpackbits(np.ascontiguousarray(words).view(np.uint8), -1, bitorder="little")
    digits = stream[..., : count * bits].reshape(*words.shape[:-1], count, bits)
    return np.packbits(digits, -1, bitorder="little")[..., 0]


@operator
class PackBits(Inlinable):
    """Packs the low `bits` of each code along `axis` into words of the result's type, ui8 or ui32.

    Low bits come first, and a code may continue in the next word. Each row starts a new word, and
    what is left of its last one is 0.
    """

    name = "pack_bits"
    elements = (U8,)
    fusion = Fusion.VIEW
    bits: int
    axis: int
    element: Element = U8

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        require_axis(self.axis, x)
        words = _word_count(x.shape[self.axis], self.bits, self.element)
        return TensorSpec(with_axis(x.shape, self.axis, words), self.element)

    def reference(self, operands: Arrays) -> Array:
        codes = np.moveaxis(operands[0], self.axis, -1)
        digits = np.unpackbits(codes[..., None], -1, self.bits, "little")
        stream = digits.reshape(*codes.shape[:-1], -1)
        spare = [(0, 0)] * (codes.ndim - 1) + [(0, -stream.shape[-1] % self.element.bits)]
        data = np.packbits(np.pad(stream, spare), -1, bitorder="little")
        return np.moveaxis(np.ascontiguousarray(data).view(self.element.dtype), -1, self.axis)

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        (x,), axis, bits, width = operands, self.axis, self.bits, self.element.bits
        count, start = x.spec.shape[axis], index[axis] * width
        # The most codes that have bits in one word. They are gathered above the first one's start.
        reach = width // bits + (2 if width % bits else 0)
        window = constant(0, I64)
        for step in range(int(min(reach, upper_bound(count)))):
            at = start // bits + step
            code = x[*index[:axis], at % count, *index[axis + 1 :]].to(I64) & (1 << bits) - 1
            window |= (Scalar.of_index(at) < count).select(code, 0) << step * bits
        return (window >> Scalar.of_index(start % bits)).to(self.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(4, 1), [draw((3, 37))]
        yield cls(3, 0), [draw((11, 5))]
        yield cls(7, 1, U32), [draw((2, 19))]
        yield cls(2, 1), [draw((2, 0))]


@operator
class UnpackBits(Inlinable):
    """The `count` codes that `pack_bits` put in each row along `axis`, as ui8.

    The rows must have just as many words as those need.
    """

    name = "unpack_bits"
    elements = _WORDS
    fusion = Fusion.VIEW
    bits: int
    axis: int
    count: int

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        require_axis(self.axis, x)
        words = _word_count(self.count, self.bits, x.element)
        codes = f"{self.count} codes of {self.bits} bits"
        refusal = f"needs {words} words for {codes}, but has axis {self.axis} of {x}"
        require_at_most(0, self.count, refusal)
        require_equal(words, x.shape[self.axis], refusal)
        return TensorSpec(with_axis(x.shape, self.axis, self.count), U8)

    def reference(self, operands: Arrays) -> Array:
        words = np.moveaxis(operands[0], self.axis, -1)
        return np.moveaxis(unpacked(words, self.bits, self.count), -1, self.axis)

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        (x,), axis, bits = operands, self.axis, self.bits
        width, first = x.spec.element.bits, index[axis] * bits
        shift = Scalar.of_index(first % width).to(U32)
        code = x[*index[:axis], first // width, *index[axis + 1 :]].to(U32) >> shift
        if width % bits:  # If its last bit is in the same word, this adds only bits that are cut.
            last = x[*index[:axis], (first + bits - 1) // width, *index[axis + 1 :]]
            code |= last.to(U32) << width - shift
        return (code & (1 << bits) - 1).to(U8)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for bits, axis, shape in ((4, 1, (3, 71)), (3, 0, (23, 5)), (7, 0, (19,)), (2, 1, (2, 0))):
            words = with_axis(shape, axis, _word_count(shape[axis], bits, draw.element))
            yield cls(bits, axis, shape[axis]), [draw(words)]
