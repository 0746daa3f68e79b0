"""Conditions that must hold at run time."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.sizes import lower_bound, smaller
from ....support.tensors.elements import BOOL, STORABLE, Array, TensorSpec
from ...tile.dsl import points
from ..contract import Anchor, Arrays, DataMovement, Draw, Sample, Sink, Source, Specs
from ..ops import operator


@operator
class Check(DataMovement, Anchor):
    """x itself. If any element of the condition is false, the run fails with `message`.

    The condition may have any shape. Whatever needs an element of the result waits for the whole
    check, so it is lost only along with all its users. If x is empty, nothing is checked.
    """

    name = "check"
    operands = ("x", "condition")
    elements = STORABLE
    typed_operand = 0
    message: str = "a check failed"

    def infer(self, operands: Specs) -> TensorSpec:
        x, condition = operands
        if condition.element != BOOL:
            raise TegulaError(f"needs a condition of {BOOL}, but has {condition}")
        return x

    def reference(self, operands: Arrays) -> Array:
        x, condition = operands
        if not condition.all():
            raise TegulaError(self.message)
        return x

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        x, condition = operands
        # An x that is empty only in some calls leaves an extent of 0 here in those.
        shape = condition.spec.shape
        repeats = () if lower_bound(x.spec.count) else (smaller(x.spec.count, 1),)
        for index in points((*shape, *repeats), "c"):
            (~condition[index[: len(shape)]]).index_into(1, self.message)
        for index in points(x.spec.shape):
            results[0][index] = x[index]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((3, 19)), np.array(True)]
        yield cls("all are true"), [draw(()), np.ones((2, 19), bool)]
        yield cls(), [draw((2,)), np.ones(0, bool)]
