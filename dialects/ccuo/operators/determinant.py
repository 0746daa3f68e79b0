"""The determinant."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.tensors.elements import F64, FLOATS, I64, Array, TensorSpec
from ...tile.dsl import Accumulator, Buffer, Scalar, constant, grid, loop, points
from ..contract import Anchor, Arrays, Draw, Sample, Sink, Source, Specs
from ..ops import operator
from ..tolerance import ROUNDED, roundoff


@operator
class Det(Anchor):
    """The determinant of each square matrix in the last two axes, by elimination in f64.

    That of an empty matrix is 1. It is NaN if any element is NaN or infinite.
    """

    name = "det"
    elements = FLOATS
    tolerance = ROUNDED

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        if x.rank < 2 or x.shape[-1] != x.shape[-2]:
            raise TegulaError(f"needs square matrices, but has {x}")
        return x.reshaped(x.shape[:-2])

    def reference(self, operands: Arrays) -> Array:
        is_finite = np.isfinite(operands[0])
        determinants = np.linalg.det(np.where(is_finite, operands[0], 0))
        return np.where(is_finite.all((-2, -1)), determinants, np.nan)

    def operations(self, operands: Specs) -> int:
        return 2 * operands[0].count * operands[0].shape[-1] // 3

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        """Elimination is exact for a matrix that differs by about n roundoffs of the norm.

        A change moves the determinant by at most n times its norm, times the product of all
        singular values but the least.
        """
        x = np.nan_to_num(operands[0].astype(np.float64), posinf=0, neginf=0)
        singular, n = np.linalg.svd(x, compute_uv=False), x.shape[-1]
        with np.errstate(all="ignore"):
            sensitivity = singular[..., :1].prod(-1) * singular[..., :-1].prod(-1)
        return self.tolerance.bound(expected) + 4 * n**2 * roundoff(F64) * sensitivity

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        """From the last row and column to the first, so that what remains starts at 0."""
        (x,), (result,) = operands, results
        n = x.spec.shape[-1]
        for batch in points(result.spec.shape, "b"):
            rest = Buffer.local("rest", TensorSpec((n, n), F64))
            pivot_row = Buffer.local("pivot_row", TensorSpec((n,), F64))
            product, poison = Accumulator("product", "mul", F64), Accumulator("poison", "add", F64)
            for i, j in grid("ij", (n, n)):
                rest[i, j] = value = x[*batch, i, j].to(F64)
                poison.update(value * 0)
            for k in loop("k", n):
                last = n - 1 - k
                peak, found = Accumulator("peak", "max", F64), Accumulator("found", "max", I64)
                for i in loop("i", n, below=last + 1):
                    peak.update(abs(rest[i, last]))
                greatest = peak.value
                for i in loop("i", n, below=last + 1):
                    found.update((abs(rest[i, last]) < greatest).select(0, Scalar.of_index(i)))
                chosen = found.value.index_into(n)
                for j in loop("j", n, below=last + 1):
                    pivot_row[j] = rest[chosen, j]
                for j in loop("j", n, below=last + 1):
                    rest[chosen, j] = rest[last, j]
                pivot = pivot_row[last]
                product.update((found.value == Scalar.of_index(last)).select(pivot, -pivot))
                divisor = (pivot == 0).select(constant(1, F64), pivot)
                for i in loop("i", n, below=last):
                    factor = rest[i, last] / divisor
                    for j in loop("j", n, below=last):
                        rest[i, j] -= factor * pivot_row[j]
            result[batch] = (product.value + poison.value).to(x.spec.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw((2, 11, 11)) / draw.element.dtype.type(4)]
        yield cls(), [draw.special((19, 2, 2))]
        yield cls(), [draw((2, 0, 0))]
