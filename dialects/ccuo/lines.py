"""What operators share that treat each line along one axis by itself."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from ...support.affine import Affine
from ...support.elements import Shape, TensorSpec
from ..tile.dsl import Index, points
from .contract import Contract, Specs, require_axis

Line: TypeAlias = Callable[[Affine], Index]
"""From a position along the axis to an index into the tensor."""


class AlongAxis(Contract):
    axis: int

    def infer(self, operands: Specs) -> TensorSpec | tuple[TensorSpec, ...]:
        require_axis(self.axis, operands[0])
        return operands[0]

    def lines(self, shape: Shape) -> Iterator[Line]:
        """Loops over all the other axes."""
        for others in points(shape[: self.axis] + shape[self.axis + 1 :]):
            before, after = others[: self.axis], others[self.axis :]
            yield lambda k, before=before, after=after: (*before, k, *after)
