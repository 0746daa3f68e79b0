"""Operators that pick elements out."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from ....support.elements import I32, I64, STORABLE, Array, TensorSpec
from ....support.errors import TegulaError
from ...tile.dsl import points
from ...tile.memory import out_of_range
from ..contract import Anchor, Arrays, Composite, Draw, Sample, Sink, Source, Specs, require_axis
from ..graph import Tensor
from ..ops import operator
from .shape import Slice, with_axis


@operator
class Gather(Anchor):
    """Replaces `axis` of x by the slices that the indices name.

    A negative index counts from the end. One that is out of range is an error at run time.
    """

    name = "gather"
    operands = ("x", "indices")
    elements = STORABLE
    typed_operand = 0
    axis: int

    def infer(self, operands: Specs) -> TensorSpec:
        x, indices = operands
        require_axis(self.axis, x)
        if indices.element not in (I32, I64):
            raise TegulaError(f"needs indices of i32 or i64, but has {indices.element}")
        return x.reshaped((*x.shape[: self.axis], *indices.shape, *x.shape[self.axis + 1 :]))

    def reference(self, operands: Arrays) -> Array:
        x, indices = operands
        extent = x.shape[self.axis]
        if (outside := (indices < -extent) | (indices >= extent)).any():
            raise TegulaError(out_of_range(int(indices[outside].flat[0]), extent))
        return np.take(x, indices, self.axis)

    def operations(self, operands: Specs) -> int:
        return 0

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x, indices), axis = operands, self.axis
        for outer in points(x.spec.shape[:axis], "d"):
            for position in points(indices.spec.shape, "i"):
                chosen = indices[position].index_into(x.spec.shape[axis])
                for inner in points(x.spec.shape[axis + 1 :], "j"):
                    results[0][*outer, *position, *inner] = x[*outer, chosen, *inner]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(0), [draw((7, 19)), draw.rng.integers(-7, 7, (2, 3))]
        yield cls(1), [draw((3, 7)), draw.rng.integers(-7, 7, 19, np.int32)]
        yield cls(1), [draw((2, 3, 4)), np.array(-1)]


@operator
class Split(Composite):
    """Cuts x along `axis` into parts of the given `sizes`."""

    name = "split"
    axis: int
    sizes: tuple[int, ...]

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        (x,) = operands
        require_axis(self.axis, x)
        if sum(self.sizes) != x.shape[self.axis] or min(self.sizes, default=-1) < 0:
            raise TegulaError(f"cannot cut axis {self.axis} of {x} into {list(self.sizes)}")
        return tuple(x.reshaped(with_axis(x.shape, self.axis, size)) for size in self.sizes)

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        return tuple(np.split(operands[0], list(accumulate(self.sizes[:-1])), self.axis))

    def operations(self, operands: Specs) -> int:
        return 0

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        (x,) = operands
        zeros, ones = (0,) * x.spec.rank, (1,) * x.spec.rank
        parts = zip(self.infer([x.spec]), accumulate(self.sizes, initial=0), strict=False)
        return tuple(
            x.apply(Slice(part.shape, with_axis(zeros, self.axis, start), ones))
            for part, start in parts
        )

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1, (2, 0, 17)), [draw((3, 19))]
