"""Linear algebra."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.ir.records import rarely_set
from ....support.maths.shapes import size_mismatch
from ....support.tensors import bfp16
from ....support.tensors.elements import BF16, I8, I32, NUMBERS, U8, Array, Element, TensorSpec
from ...tile.dsl import Accumulator, grid, loop, points
from ..contract import Anchor, Arrays, Draw, Fusion, Sample, Sink, Source, Specs
from ..ops import operator
from ..requirements import require_same
from ..tolerance import ROUNDED, is_biased, summation_bound, working_type


def accumulator_for(element: Element) -> Element:
    """Floats accumulate in at least f32, and integers in at least i32."""
    return I32 if element.is_integer and element.bits < 32 else working_type(element)


def require_bf16_factors(factor: TensorSpec) -> None:
    """For an operator whose `bfp16` is set."""
    if factor.element != BF16:
        raise TegulaError(f"rounds only factors of bf16 to bfp16, but has {factor}")


@operator
class Matmul(Anchor):
    """The matrix product of [..., M, K] and [..., K, N], with equal leading axes.

    Products are formed and added, in any order, in the result's type: f32 for 16-bit floats, i32
    for integers of 8 and 16 bits, and otherwise the operands' type. Integers wrap. The operands
    have one type, except that bytes may differ in their sign.

    With `bfp16`, factors of bf16 may first be rounded to that format, as the reference does: eight
    neighbours along K share an exponent, and each keeps 8 bits with its sign.
    """

    name = "matmul"
    operands = ("a", "b")
    elements = NUMBERS
    fusion = Fusion.CONTRACTION
    tolerance = ROUNDED
    floors = {I8: 0.85}  # noqa: RUF012 (a ClassVar of the base class)
    bfp16: bool = rarely_set(False)

    def infer(self, operands: Specs) -> TensorSpec:
        a, b = operands
        if {a.element, b.element} != {I8, U8}:
            require_same("element type", [a.element, b.element])
        if self.bfp16:
            require_bf16_factors(a)
        if min(a.rank, b.rank) < 2 or a.shape[:-2] != b.shape[:-2]:
            message = f"needs matrices with equal leading axes, but has {a} and {b}"
            raise size_mismatch(message, a.shape[:-2], b.shape[:-2])
        if a.shape[-1] != b.shape[-2]:
            sizes = f"{a} has {a.shape[-1]} columns and {b} has {b.shape[-2]} rows"
            message = f"needs as many columns in a as rows in b, but {sizes}"
            raise size_mismatch(message, a.shape[-1:], b.shape[-2:-1])
        return TensorSpec((*a.shape[:-1], b.shape[-1]), accumulator_for(a.element))

    def reference(self, operands: Arrays) -> Array:
        a, b = operands
        if a.dtype.kind == "f":
            return bfp16.matrix_product(a, b) if self.bfp16 else a @ b
        if a.dtype.itemsize == 1 and a.size:  # Sums of so few are exact even in float32.
            terms = 1024 if a.dtype == b.dtype == np.int8 else 256
            parts = (slice(start, start + terms) for start in range(0, a.shape[-1], terms))
            pairs = ((a[..., k].astype(np.float32), b[..., k, :].astype(np.float32)) for k in parts)
            return functools.reduce(np.add, ((x @ y).astype(np.int32) for x, y in pairs))
        if a.shape[-1] << 16 * a.dtype.itemsize < 2**53:  # Exact in float64, which BLAS speeds up.
            return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64)
        return a.astype(np.int64) @ b.astype(np.int64)

    def operations(self, operands: Specs) -> int:
        return 2 * operands[0].count * operands[1].shape[-1]

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        element = Element.of(expected.dtype)
        if not element.is_float:
            return np.zeros(expected.shape)
        with np.errstate(all="ignore"):
            a, b = (np.abs(operand.astype(np.float64)) for operand in operands)
            bound = summation_bound(a @ b, a.shape[-1], element) + self.tolerance.bound(expected)
        return bound + bfp16.rounding_bound(np.matmul, (a, -1), (b, -2)) if self.bfp16 else bound

    def violation(self, operands: Arrays, results: Arrays) -> str | None:
        if (found := super().violation(operands, results)) or results[0].dtype.kind != "f":
            return found
        (expected,) = self.evaluate(operands)
        biased = is_biased(results[0], expected, self.error_bound(operands, expected))
        return "the errors lean one way, as biased rounding makes them" if biased else None

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (a, b), (c,) = operands, results
        element = c.spec.element
        for batch in points(c.spec.shape[:-2], "b"):
            for i, j in grid("ij", c.spec.shape[-2:]):
                accumulator = Accumulator("total", "add", element)
                for k in loop("k", a.spec.shape[-1]):
                    accumulator.update(a[*batch, i, k].to(element) * b[*batch, k, j].to(element))
                c[*batch, i, j] = accumulator.value

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for batch, m, k, n in (((), 13, 70, 37), ((2, 5), 7, 9, 20), ((), 3, 0, 2), ((), 1, 5, 1)):
            yield cls(), [draw((*batch, m, k)), draw((*batch, k, n))]
        yield cls(), [draw.special((9, 2)), draw.special((2, 19))]
        if draw.element == BF16:
            yield cls(bfp16=True), [draw((2, 5, 21)), draw((2, 21, 9))]
        if draw.element in (I8, U8):
            other = Draw(U8 if draw.element == I8 else I8, draw.rng)
            yield cls(), [other.special((13, 70)), draw.special((70, 37))]
