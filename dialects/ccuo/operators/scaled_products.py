"""Matrix products of floats that are stored as codes and scales."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.sizes import larger, require_at_most, require_equal
from ....support.tensors.elements import F32, FP8, I32, U8, Array, Shape, TensorSpec
from ...tile.dsl import Accumulator, grid, loop
from ..bases import Summing
from ..composite import Composite
from ..contract import Anchor, Arrays, Draw, Fusion, Sample, Sink, Source, Specs
from ..graph import Tensor, matmul
from ..ops import operator
from ..requirements import require_divisible, require_element, require_same
from .linear import Matmul
from .packing import unpacked
from .quantization import REALS, block_counts, draw_scales, repeated


class ScaledProduct(Summing):
    """Shares the error bound of a dot product whose factors are first scaled."""

    _ROUNDINGS = 3  # Of each term, before it is added.

    @abstractmethod
    def factors(self, operands: Arrays) -> tuple[Array, Array]:
        """The two matrices, given floats as float64."""

    def reference(self, operands: Arrays) -> Array:
        a, b = self.factors(operands)
        return a @ b

    def operations(self, operands: Specs) -> int:
        return 2 * self.results(operands)[0].count * operands[0].shape[-1]

    def terms(self, shapes: Sequence[Shape]) -> int:
        return shapes[0][-1] + self._ROUNDINGS

    def magnitudes(self, operands: Arrays) -> Array:
        a, b = map(np.abs, self.factors(operands))
        return a @ b


@operator
class WeightOnlyMatmul(ScaledProduct, Anchor, Composite):
    """x [M, K] times the transpose of packed weights [N, K], giving [M, N] in x's type.

    Each row of `codes` [N, K * bits / 8] holds K codes of 2, 4 or 8 `bits`, as `pack_bits` gives
    them. A weight is (code - zero) * scale, where `scales` and `zeros` are [N, groups], and each
    group is as many consecutive codes, in whole bytes. Scales have x's type, and zeros that or ui8.
    Sums are in f32, in any order.
    """

    name = "weight_only_matmul"
    operands = ("x", "codes", "scales", "zeros")
    elements = REALS
    typed_operand = 0
    fusion = Fusion.CONTRACTION
    bits: int

    def infer(self, operands: Specs) -> TensorSpec:
        x, codes, scales, zeros = operands
        if self.bits not in (2, 4, 8):
            raise TegulaError(f"takes codes of 2, 4 or 8 bits, but not {self.bits}")
        if not x.rank == codes.rank == scales.rank == 2:
            raise TegulaError(f"needs matrices, but has {x}, {codes} and {scales}")
        require_element("codes", codes, [U8])
        require_element("scales", scales, [x.element])
        require_element("zeros", zeros, [U8, x.element])
        require_same("shape for scales and zeros", [list(scales.shape), list(zeros.shape)])
        (m, k), (n, width), (rows, groups) = x.shape, codes.shape, scales.shape
        refusal = f"needs {k} codes of {self.bits} bits in a row, but has {codes}"
        require_equal(k * self.bits, width * U8.bits, refusal)
        refusal = f"cannot divide each row of {codes} among the scales {scales}"
        if rows != n:
            raise TegulaError(refusal)
        require_at_most(1, groups, refusal, unless_empty=[width])
        require_divisible(width, larger(groups, 1), refusal)
        return x.reshaped((m, n))

    def factors(self, operands: Arrays) -> tuple[Array, Array]:
        x, packed, scales, zeros = operands
        codes = unpacked(packed, self.bits, x.shape[1]).astype(np.float64)
        group = x.shape[1] // max(scales.shape[1], 1)
        return x, ((codes - zeros.repeat(group, 1)) * scales.repeat(group, 1)).T

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x, codes, scales, zeros), (y,) = operands, results
        groups, planes = scales.spec.shape[1], U8.bits // self.bits
        size = codes.spec.shape[1] // larger(groups, 1)
        exact = F32 if zeros.spec.element.is_float else I32
        for i, j in grid("ij", y.spec.shape):
            accumulator = Accumulator("total", "add", F32)
            for g in loop("g", groups):
                partial = Accumulator("partial", "add", F32)
                for k in loop("k", size):
                    byte, zero = codes[j, g * size + k].to(I32), zeros[j, g].to(exact)
                    for plane in range(planes):
                        code = byte >> plane * self.bits & (1 << self.bits) - 1
                        factor = x[i, (g * size + k) * planes + plane].to(F32)
                        partial.update(factor * (code.to(exact) - zero).to(F32))
                accumulator.update(partial.value * scales[j, g].to(F32))
            y[i, j] = accumulator.value.to(y.spec.element)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        """The sum takes the codes by their place in a byte, so whole vectors can be unpacked."""
        x, codes, scales, zeros = operands
        (m, k), (n, groups), planes = x.shape, scales.shape, U8.bits // self.bits
        group = codes.shape[1] // larger(groups, 1)
        shifts = np.arange(0, U8.bits, self.bits).reshape(planes, 1, 1, 1)
        # As [planes, groups, bytes, N]. A weight is transposed at compile time, still packed.
        codes = codes.transpose((1, 0)).reshape((groups, group, n)).cast(I32)
        scales, zeros = (
            each.transpose((1, 0)).reshape((groups, 1, n)).cast(F32) for each in (scales, zeros)
        )
        weights = ((codes >> shifts & (1 << self.bits) - 1).cast(F32) - zeros) * scales
        rows = x.reshape((m, k // planes, planes)).transpose((0, 2, 1)).reshape((m, k))
        return matmul(rows.cast(F32), weights.reshape((k, n)), x.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        codes = Draw(U8, draw.rng)
        for bits, m, k, n, groups in ((4, 1, 128, 5, 2), (2, 17, 36, 19, 3), (8, 2, 0, 3, 0)):
            scales = draw_scales(draw, (n, groups), draw.element)
            zeros = codes((n, groups)) >> 8 - bits if bits == 4 else draw((n, groups))
            yield cls(bits), [draw((m, k)), codes((n, k * bits // 8)), scales, zeros]
        yield cls(8), [draw.special((5, 2)), codes((3, 2)), draw((3, 2)), codes((3, 2))]


@operator
class Fp8BlockwiseMatmul(ScaledProduct, Composite):
    """The product, in f32, of 8-bit floats a [M, K] and b [K, N] that are scaled block by block.

    `block` is [m, k, n]. `a_scales` has one f32 for each m by k elements of a, and `b_scales` one
    for each k by n of b, as `fp8_block_quantize` gives them. Sums are in f32, in any order.
    """

    name = "fp8_blockwise_matmul"
    operands = ("a", "b", "a_scales", "b_scales")
    elements = FP8
    typed_operand = 0
    block: tuple[int, ...] = (1, 128, 128)

    def infer(self, operands: Specs) -> TensorSpec:
        a, b, a_scales, b_scales = operands
        require_element("b", b, FP8)
        if len(self.block) != 3 or not a.rank == b.rank == 2:
            has = f"{a}, {b} and {list(self.block)}"
            raise TegulaError(f"needs two matrices and a block [m, k, n], but has {has}")
        for x, scales, block in ((a, a_scales, self.block[:2]), (b, b_scales, self.block[1:])):
            if scales != (expected := TensorSpec(block_counts(x, block), F32)):
                raise TegulaError(f"needs scales of {expected} for {x}, but has {scales}")
        return Matmul().infer([a.retyped(F32), b.retyped(F32)])

    def factors(self, operands: Arrays) -> tuple[Array, Array]:
        a, b, a_scales, b_scales = operands
        return (
            a * repeated(a_scales, a.shape, self.block[:2]),
            b * repeated(b_scales, b.shape, self.block[1:]),
        )

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        a, b, a_scales, b_scales = operands
        a = a.op("dequantize", a_scales, 0, block=self.block[:2])
        return a @ b.op("dequantize", b_scales, 0, block=self.block[1:])

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for block, m, k, n in (((1, 16, 8), 5, 37, 19), ((2, 1, 3), 7, 2, 9), ((1, 8, 8), 2, 0, 3)):
            a, b = (draw.special(shape) if k == 2 else draw(shape) for shape in ((m, k), (k, n)))
            counts = (
                block_counts(TensorSpec.of(x), y) for x, y in ((a, block[:2]), (b, block[1:]))
            )
            yield cls(block), [a, b, *(draw_scales(draw, each) for each in counts)]
