"""Layers that are a matrix product and a little more."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import size_mismatch
from ....support.tensors.elements import FLOATS, Array, Shape, TensorSpec
from ..bases import Summing
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..graph import Tensor, times_transposed
from ..ops import operator
from ..requirements import require_operand, require_same
from .linear import Matmul


def _projected(x: TensorSpec, weight: TensorSpec) -> TensorSpec:
    if weight.rank != 2 or x.shape[-1:] != weight.shape[1:]:
        raise TegulaError(
            f"needs a weight whose rows are as long as those of {x}, but has {weight}"
        )
    require_same("element type", [x.element, weight.element])
    return x.reshaped((*x.shape[:-1], weight.shape[0]))


@operator
class Gemm(Summing, Composite):
    """alpha * a @ b + beta * c for matrices, of which a and b may be stored transposed.

    If beta is 0, c has no effect, even where it is NaN.
    """

    name = "gemm"
    operands = ("a", "b", "c")
    elements = FLOATS
    typed_operand = 0
    alpha: float = 1.0
    beta: float = 1.0
    transpose_a: bool = False
    transpose_b: bool = False

    def infer(self, operands: Specs) -> TensorSpec:
        a, b, c = operands
        if (a.rank, b.rank) != (2, 2):
            raise TegulaError(f"needs two matrices, but has {a} and {b}")
        a = a.reshaped(a.shape[::-1]) if self.transpose_a else a
        b = b.reshaped(b.shape[::-1]) if self.transpose_b else b
        if c != (result := Matmul().infer([a, b]).retyped(a.element)):
            raise size_mismatch(f"needs a c of {result}, but has {c}", c.shape, result.shape)
        return result

    def _product(self, a: Array, b: Array) -> Array:
        return (a.T if self.transpose_a else a) @ (b.T if self.transpose_b else b)

    def reference(self, operands: Arrays) -> Array:
        a, b, c = operands
        return self.alpha * self._product(a, b) + (self.beta * c if self.beta else 0)

    def magnitudes(self, operands: Arrays) -> Array:
        a, b, c = map(np.abs, operands)
        return abs(self.alpha) * self._product(a, b) + (abs(self.beta) * c if self.beta else 0)

    def terms(self, shapes: Sequence[Shape]) -> int:
        return shapes[0][0 if self.transpose_a else 1] + 3

    def operations(self, operands: Specs) -> int:
        return 2 * operands[2].count * (operands[0].shape[0 if self.transpose_a else 1] + 1)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        a, b, c = operands
        a = a.transpose((1, 0)) if self.transpose_a else a
        b = b.transpose((1, 0)) if self.transpose_b else b
        total = a.graph.apply(Matmul(), a, b)
        total = total if self.alpha == 1 else total * self.alpha
        if self.beta:
            total += c.widened() if self.beta == 1 else c.widened() * self.beta
        return total.cast(c.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(-0.3, 1.7, transpose_b=True), [draw((5, 9)), draw((19, 9)), draw((5, 19))]
        yield cls(beta=0.0, transpose_a=True), [draw((2, 3)), draw((2, 4)), draw.special((3, 4))]
        yield cls(), [draw((2, 0)), draw((0, 3)), draw.special((2, 3))]


@operator
class Linear(Summing, Composite):
    """x of [..., K] times the transposed weight of [N, K], plus the bias of [N]."""

    name = "linear"
    operands = ("x", "weight", "bias")
    elements = FLOATS
    typed_operand = 0

    def infer(self, operands: Specs) -> TensorSpec:
        x, weight, bias = operands
        result = _projected(x, weight)
        require_operand("a bias", bias, x.reshaped(weight.shape[:1]))
        return result

    def reference(self, operands: Arrays) -> Array:
        x, weight, bias = operands
        return x @ weight.T + bias

    def terms(self, shapes: Sequence[Shape]) -> int:
        return shapes[0][-1] + 1

    def operations(self, operands: Specs) -> int:
        return self.infer(operands).count * (2 * operands[0].shape[-1] + 1)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, weight, bias = operands
        return (times_transposed(x, weight) + bias.widened()).cast(x.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw((2, 3, 9)), draw((19, 9)), draw.special((19,))]
        yield cls(), [draw((0,)), draw((2, 0)), draw((2,))]


@operator
class LoraLinear(Summing, Composite):
    """`linear` with a low-rank adapter: its weight is in effect weight + scale * up @ down.

    `down` is of [R, K] and `up` of [N, R]. Their product is never formed: x goes through one and
    then the other, and is not rounded to 16 bits between them.
    """

    name = "lora_linear"
    operands = ("x", "weight", "bias", "down", "up")
    elements = FLOATS
    typed_operand = 0
    scale: float = 1.0

    def infer(self, operands: Specs) -> TensorSpec:
        x, weight, _, down, up = operands
        result = Linear().infer(operands[:3])
        if _projected(_projected(x, down), up) != result:
            raise TegulaError(f"needs as many rows in up as in {weight}, but has {up}")
        return result

    def reference(self, operands: Arrays) -> Array:
        x, weight, bias, down, up = operands
        return x @ (weight + self.scale * up @ down).T + bias

    def magnitudes(self, operands: Arrays) -> Array:
        return LoraLinear(abs(self.scale)).reference(list(map(np.abs, operands)))

    def terms(self, shapes: Sequence[Shape]) -> int:
        return sum(shapes[3]) + 4

    def operations(self, operands: Specs) -> int:
        x, weight, _, down, up = operands
        rows = x.reshaped(x.shape[:-1]).count
        return rows * (2 * (weight.count + down.count + up.count + up.shape[0]) + down.shape[0])

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, weight, bias, down, up = operands
        adaptation = times_transposed(times_transposed(x, down) * self.scale, up.widened())
        return (times_transposed(x, weight) + bias.widened() + adaptation).cast(x.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield (
            cls(-0.5),
            [draw((3, 9)), draw((7, 9)), draw.special((7,)), draw((2, 9)), draw((7, 2))],
        )
        yield cls(), [draw((0, 2)), draw((3, 2)), draw((3,)), draw((1, 2)), draw((3, 1))]
