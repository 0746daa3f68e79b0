"""Losses, with which a model's predictions are scored."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from ....support.errors import TegulaError, out_of_range
from ....support.maths.shapes import size_mismatch
from ....support.tensors.elements import FLOATS, I32, I64, Array, Element, TensorSpec, convert
from ..composite import Composite
from ..contract import Arrays, Contract, Draw, Sample, Specs
from ..graph import Tensor
from ..ops import operator
from ..requirements import require_known, require_operand
from ..tolerance import ROUNDED, summation_bound, working_type
from .softmax import LogSoftmax

_REDUCTIONS = ("none", "sum", "mean")


class Loss(Composite):
    operands = ("x", "targets", "weights")
    elements = FLOATS
    tolerance = ROUNDED
    reduction: str
    ignore_index: int

    def infer(self, operands: Specs) -> TensorSpec:
        x, targets, weights = operands
        require_known(self.reduction, _REDUCTIONS)
        if x.rank < 2:
            raise TegulaError(f"needs a batch and classes, but has {x}")
        shape = x.shape[:1] + x.shape[2:]
        if targets.shape != shape or targets.element not in (I32, I64):
            message = f"needs {list(shape)} targets of i32 or i64, but has {targets}"
            raise size_mismatch(message, targets.shape, shape)
        require_operand("weights", weights, x.reshaped(x.shape[1:2]))
        return x.reshaped(shape if self.reduction == "none" else ())

    def index_limits(self, operands: Specs) -> Mapping[int, int]:
        return {1: operands[0].shape[1]}

    def _scored(self, logarithms: Array, targets: Array, weights: Array) -> Array:
        counts, classes = targets != self.ignore_index, len(weights)
        if (outside := counts & ((targets < -classes) | (targets >= classes))).any():
            raise TegulaError(out_of_range(int(targets[outside].flat[0]), classes))
        chosen, losses = targets[counts], np.zeros(targets.shape)
        picked = np.moveaxis(logarithms, 1, -1)[counts][np.arange(len(chosen)), chosen]
        losses[counts] = -picked * weights[chosen]
        if self.reduction == "none":
            return losses
        return np.asarray(losses.sum() / (weights[chosen].sum() if self.reduction == "mean" else 1))

    def _bound(self, logarithms: Array, slack: Array, operands: Arrays, expected: Array) -> Array:
        """Given the logarithms, and how far each may be off."""
        targets, weights = operands[1], np.abs(operands[2].astype(np.float64))
        terms = 1 if self.reduction == "none" else 2 * targets.size
        slack = slack + summation_bound(np.abs(logarithms), terms, Element.of(expected.dtype))
        with np.errstate(all="ignore"):
            return self.tolerance.bound(expected) + self._scored(-slack, targets, weights)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        make = cast(Callable[..., Contract], cls)
        targets, weights = draw.rng.integers(0, 3, (2, 19)), np.abs(draw((3,)))
        yield make("none", 1), [draw.special((2, 3, 19)), targets, weights]
        yield make("mean"), [draw((3, 3)), np.array([2, -100, 0], np.int32), weights]
        yield make("sum"), [draw((0, 3)), targets[0, :0], weights]


@operator
class NllLoss(Loss):
    """-x[n, t, ...] weights[t] for each target t, where x holds logarithms of probabilities.

    A target of `ignore_index` has a loss and a weight of 0. Any other counts from the end if it is
    negative, and is an error at run time if it is out of range. The `reduction` is none, sum, or
    mean, which divides the sum by that of the targets' weights.
    """

    name = "nll_loss"
    reduction: str = "mean"
    ignore_index: int = -100

    def reference(self, operands: Arrays) -> Array:
        return self._scored(*operands)

    def operations(self, operands: Specs) -> int:
        return 3 * operands[1].count

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        return self._bound(operands[0].astype(np.float64), np.zeros(()), operands, expected)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, targets, weights = operands
        counts = targets.cast(I64).compare("ne", self.ignore_index)
        classes = counts.where(targets, 0)
        picked = x.op("gather_elements", classes.reshape(x.shape_keeping([1])), axis=1)
        factors = counts.where(weights.op("gather", classes, axis=0).widened(), 0)
        loss = counts.where(-picked.reshape(targets.shape).widened() * factors, 0)
        if self.reduction != "none":
            loss = loss.reduce("add", range(targets.spec.rank))
        if self.reduction == "mean":
            loss /= factors.reduce("add", range(targets.spec.rank))
        return loss.cast(x.element)


@operator
class CrossEntropy(Loss):
    """The `nll_loss` of the `log_softmax` of x along axis 1, which is kept in at least f32."""

    name = "cross_entropy"
    reduction: str = "mean"
    ignore_index: int = -100

    def reference(self, operands: Arrays) -> Array:
        x, targets, weights = operands
        return self._scored(LogSoftmax(1).reference([x]), targets, weights)

    def operations(self, operands: Specs) -> int:
        return 5 * operands[0].count + 3 * operands[1].count

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        x = convert(operands[0], working_type(Element.of(expected.dtype)))
        (logarithms,) = LogSoftmax(1).evaluate([x])
        slack = LogSoftmax.tolerance.bound(logarithms)
        return self._bound(logarithms.astype(np.float64), slack, operands, expected)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, targets, weights = operands
        loss = NllLoss(self.reduction, self.ignore_index)
        logarithms = x.widened().apply(LogSoftmax(1))
        return x.graph.apply(loss, logarithms, targets, weights.widened()).cast(x.element)
