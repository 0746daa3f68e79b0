"""Products of bytes and narrow weights, both with a scale for each group of the sum's terms."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.sizes import larger, require_at_most, require_equal
from ....support.tensors.elements import F32, I8, I32, U8, Array, Shape, TensorSpec
from ...tile.dsl import Accumulator, Buffer, Scalar, grid, loop
from ..bases import Summing
from ..contract import Anchor, Arrays, Draw, Fusion, Sample, Sink, Source, Specs
from ..graph import Tensor
from ..named_axes import extents
from ..ops import operator
from ..requirements import require_divisible, require_element
from .dynamic_quantization import DynamicQuantize
from .quantization import REALS, draw_scales

WORD_BYTES = 4
MAX_GROUP = 256  # Terms whose sum is exact in f32 too, whatever the codes.
GROUP_STEP = 8  # The codes of 4 bits in a word.
_NIBBLE_BITS, _NIBBLE = 4, 0xF
_PATTERNS = "m k", "m groups:any", "n bytes:any", "n groups:any", "n groups:any"


def suits_bytes(group_size: int) -> bool:
    return group_size % GROUP_STEP == 0 and group_size <= MAX_GROUP


def in_words(codes: Array, bits: int) -> Array:
    """Codes [N, K] of ui8, as `int8_blockwise_matmul` takes them."""
    if bits == U8.bits:
        return codes
    words = np.ascontiguousarray(codes).view(np.uint32)
    return (words[:, ::2] | words[:, 1::2] << _NIBBLE_BITS).view(np.uint8)


def nibble_products(low: Scalar, high: Scalar, byte: Scalar) -> Scalar:
    """In i32: the sum of two factors, each times one half of the byte."""
    return low.to(I32) * (byte & _NIBBLE).to(I32) + high.to(I32) * (byte >> _NIBBLE_BITS).to(I32)


@operator
class Int8BlockwiseMatmul(Summing, Anchor):
    """Bytes a [M, K] times the transpose of packed weights [N, K], giving [M, N] in f32.

    K is divided into equal groups of at most 256, which fill whole words of 4 bytes in `codes`
    [N, K * bits / 8]. With 4 `bits`, a word has 8 codes: the first four in the lower halves of its
    bytes. A group's sum of a * (code - zero) is exact. It is multiplied by its element of `scales`
    and then by that of `a_scales` [M, groups], and the groups are added in f32, in any order.
    `scales` and `zeros` are [N, groups]; the zeros are ui8.
    """

    name = "int8_blockwise_matmul"
    operands = ("a", "a_scales", "codes", "scales", "zeros")
    elements = REALS
    typed_operand = 3
    fusion = Fusion.CONTRACTION
    bits: int

    def infer(self, operands: Specs) -> TensorSpec:
        if self.bits not in (4, 8):
            raise TegulaError(f"takes codes of 4 or 8 bits, but not {self.bits}")
        allowed = [I8], [F32], [U8], REALS, [U8]
        for name, spec, elements in zip(self.operands, operands, allowed, strict=True):
            require_element(name, spec, elements)
        sizes, codes = extents(self, operands, *_PATTERNS), operands[2]
        k, groups, width = sizes["k"], sizes["groups"], sizes["bytes"]
        refusal = f"needs {k} codes of {self.bits} bits in a row, but has {codes}"
        require_equal(k * self.bits, width * U8.bits, refusal)
        refusal = f"cannot divide each row of {codes} into {groups} groups of whole words"
        require_divisible(width, larger(groups, 1) * WORD_BYTES, refusal)
        refusal = f"a group may have {MAX_GROUP} terms, but there are {groups} for {k}"
        require_at_most(k, groups * MAX_GROUP, refusal)
        return TensorSpec((sizes["m"], sizes["n"]), F32)

    def _terms(self, operands: Arrays) -> Iterator[Array]:
        """What each group adds to the result."""
        a, a_scales, packed, scales, zeros = (x.astype(np.float64) for x in operands)
        codes = packed.reshape(len(packed), packed.shape[1] // 4, 4)
        if self.bits == 4:
            codes = np.concatenate([codes % 16, codes // 16], 2)
        codes, size = codes.reshape(len(codes), a.shape[1]), a.shape[1] // max(scales.shape[1], 1)
        for g in range(scales.shape[1]):
            group = slice(g * size, (g + 1) * size)
            sums = a[:, group] @ (codes[:, group].T - zeros[:, g])
            yield sums * scales[:, g] * a_scales[:, g, None]

    def reference(self, operands: Arrays) -> Array:
        return sum(self._terms(operands), np.zeros((len(operands[0]), len(operands[2]))))

    def magnitudes(self, operands: Arrays) -> Array:
        nothing = np.zeros((len(operands[0]), len(operands[2])))
        return sum(map(np.abs, self._terms(operands)), nothing)

    def terms(self, shapes: Sequence[Shape]) -> int:
        return shapes[1][1] + 2

    def operations(self, operands: Specs) -> int:
        return 2 * self.infer(operands).count * operands[0].shape[1]

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        """The codes are multiplied as they are, and a zero point costs only a group's sum of a."""
        (a, a_scales, codes, scales, zeros), (y,) = operands, results
        groups, planes = scales.spec.shape[1], U8.bits // self.bits
        width = codes.spec.shape[1] // larger(groups, 1)
        negated = Buffer.local("negated", a_scales.spec.retyped(I32))
        for row, g in grid(("row", "group"), negated.shape):
            total = Accumulator("sum", "add", I32)
            for term in loop("term", width * planes):
                total.update(a[row, g * width * planes + term].to(I32))
            negated[row, g] = -total.value
        for i, j in grid("ij", y.spec.shape):
            total = Accumulator("total", "add", F32)
            for g in loop("g", groups):
                partial = Accumulator("partial", "add", I32)
                partial.value = zeros[j, g].to(I32) * negated[i, g]
                for word, k in grid(("word", "k"), (width // WORD_BYTES, WORD_BYTES)):
                    start = g * width + word * WORD_BYTES
                    byte, first = codes[j, start + k], a[i, start * planes + k]
                    if planes == 1:
                        partial.update(first.to(I32) * byte.to(I32))
                    else:
                        second = a[i, start * planes + WORD_BYTES + k]
                        partial.update(nibble_products(first, second, byte))
                total.update(partial.value.to(F32) * scales[j, g].to(F32) * a_scales[i, g])
            y[i, j] = total.value

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        a, codes, floats = (Draw(element, draw.rng) for element in (I8, U8, F32))
        for bits, m, k, n, groups in ((4, 1, 96, 5, 3), (8, 7, 24, 19, 2), (8, 2, 0, 3, 0)):
            rows = a.special((m, k)), draw_scales(draw, (m, groups), F32)
            scales, zeros = draw_scales(draw, (n, groups), draw.element), codes((n, groups))
            yield cls(bits), [*rows, codes.special((n, k * bits // 8)), scales, zeros >> 8 - bits]
        spoilt = floats((3, 2))
        spoilt[0, 1], spoilt[1, 0] = np.nan, np.inf
        yield cls(4), [a((3, 16)), spoilt, codes((2, 8)), draw((2, 2)), codes((2, 2))]


def bytes_times(x: Tensor, bits: int, codes: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    """`int8_blockwise_matmul` of floats, which are first rounded to bytes in the same groups."""
    groups = x.shape[0], scales.shape[1]
    quantizer = DynamicQuantize((2,), symmetric=True, covering=True)
    a, a_scales, _ = x.graph.apply_all(quantizer, [x.reshape((*groups, x.shape[1] // groups[1]))])
    rows = a.reshape(x.shape), a_scales.reshape(groups)
    return x.graph.apply(Int8BlockwiseMatmul(bits), *rows, codes, scales, zeros)
