"""Exchanges among ranks. Axis 0 of each operand and result says which rank holds it.

All ranks run in one process, and a graph orders its collectives for all of them alike.
"""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import ceil_div
from ....support.sizes import require_at_most
from ....support.tensors.elements import NUMBERS, Array, TensorSpec
from ...tile.dsl import points
from ..composite import Composite
from ..contract import Anchor, Arrays, DataMovement, Draw, Sample, Sink, Source, Specs
from ..graph import Tensor
from ..ops import operator
from ..requirements import require_written_out
from ..tolerance import working_type
from .borders import Pad
from .rearranging import sliced


def _ranks(x: TensorSpec, axes: int = 1) -> int:
    refusal = f"needs [{'ranks, ' * axes}...] with at least one rank, but has {x}"
    if x.rank < axes or len(set(x.shape[:axes])) > 1:
        raise TegulaError(refusal)
    require_at_most(1, x.shape[0], refusal)
    return x.shape[0]


def _sum_in_order(x: Array) -> Array:
    return functools.reduce(np.add, x.astype(working_type(TensorSpec.of(x).element).dtype))


@operator
class AllToAll(DataMovement, Anchor):
    """Each rank sends one part to each: x[s, d] is what s sends to d, and it arrives as y[d, s].

    So a rank holds what it receives in the order of the sources.
    """

    name = "all_to_all"

    def infer(self, operands: Specs) -> TensorSpec:
        _ranks(operands[0], 2)
        return operands[0]

    def reference(self, operands: Arrays) -> Array:
        return operands[0].swapaxes(0, 1)

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        for destination, source, *rest in points(operands[0].spec.shape):
            results[0][destination, source, *rest] = operands[0][source, destination, *rest]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape in ((3, 3, 19), (2, 2), (2, 2, 0)):
            yield cls(), [draw.special(shape)]


@operator
class AllGather(DataMovement, Composite):
    """Each rank receives every rank's tensor, in the order of the sources: y[d, s] is x[s]."""

    name = "all_gather"

    def infer(self, operands: Specs) -> TensorSpec:
        return operands[0].reshaped((_ranks(operands[0]), *operands[0].shape))

    def reference(self, operands: Arrays) -> Array:
        return np.stack([operands[0]] * len(operands[0]))

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,), (ranks, *shape) = operands, operands[0].shape
        copies = x.reshape((ranks, 1, *shape)).broadcast((ranks, ranks, *shape))
        return copies.apply(AllToAll()) if ranks != 1 else copies

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape in ((3, 19), (1,), (2, 0)):
            yield cls(), [draw.special(shape)]


@operator
class ReduceScatter(Composite):
    """Each rank receives the sum of one part of all ranks: y[d] is x[0, d] + x[1, d] + ...

    The parts are added from left to right, so the result is the same to the last bit on any back
    end. 16-bit floats are added in f32 and rounded once. Integers wrap.
    """

    name = "reduce_scatter"
    static_axes = (("x", "the ranks"),)
    elements = NUMBERS

    def infer(self, operands: Specs) -> TensorSpec:
        _ranks(operands[0], 2)
        return operands[0].reshaped(operands[0].shape[1:])

    def reference(self, operands: Arrays) -> Array:
        return _sum_in_order(operands[0])

    def operations(self, operands: Specs) -> int:
        return (operands[0].shape[0] - 1) * math.prod(operands[0].shape[1:])

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,) = operands
        require_written_out("ranks", x.shape[0])
        received = x.apply(AllToAll())
        parts = (sliced(received, 1, source, 1).widened() for source in range(x.shape[0]))
        return functools.reduce(Tensor.__add__, parts).cast(x.element).reshape(x.shape[1:])

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw((5, 5, 19))]
        yield cls(), [draw.special((2, 2, 9))]
        yield cls(), [draw((2, 2, 0))]


@operator
class AllReduce(Composite):
    """Each rank receives the sum of all ranks' tensors, added in order as by `reduce_scatter`."""

    name = "all_reduce"
    static_axes = (("x", "the ranks"),)
    elements = NUMBERS

    def infer(self, operands: Specs) -> TensorSpec:
        _ranks(operands[0])
        return operands[0]

    def reference(self, operands: Arrays) -> Array:
        return np.broadcast_to(_sum_in_order(operands[0]), operands[0].shape)

    def operations(self, operands: Specs) -> int:
        return ReduceScatter().operations(operands)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,) = operands
        ranks, count = x.shape[0], math.prod(x.shape[1:])
        whole = x.reshape((ranks, count)).apply(Pad((0, 0), (0, -count % ranks)))
        shares = whole.reshape((ranks, ranks, ceil_div(count, ranks))).apply(ReduceScatter())
        return sliced(shares.apply(AllGather()).reshape(whole.shape), 1, 0, count).reshape(x.shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw((3, 2, 19))]
        yield cls(), [draw.special((2,))]
        yield cls(), [draw((2, 0))]
