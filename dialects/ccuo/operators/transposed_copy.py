"""A transposition that is carried out where it stands."""

from collections.abc import Iterator, Sequence

from ....support.tensors.elements import STORABLE, Array, TensorSpec
from ...tile.dsl import points
from ..contract import Anchor, Arrays, DataMovement, Draw, Sample, Sink, Source, Specs
from ..ops import operator
from .shape import Transpose


@operator
class TransposedCopy(DataMovement, Anchor):
    """Like `transpose`, but a loop nest of its own, and not a view in a neighbour's accesses."""

    name = "transposed_copy"
    elements = STORABLE
    permutation: tuple[int, ...]

    def infer(self, operands: Specs) -> TensorSpec:
        return Transpose(self.permutation).infer(operands)

    def reference(self, operands: Arrays) -> Array:
        return operands[0].transpose(self.permutation)

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        for index in points(results[0].spec.shape):
            results[0][index] = Transpose(self.permutation).element_at(operands, index)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((2, 0, 1)), [draw((3, 17, 19))]
        yield cls((1, 0)), [draw((0, 5))]
