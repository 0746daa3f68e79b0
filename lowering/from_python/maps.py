"""Where the elements of a view are in the array that it is a view of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ...dialects.tile.dsl import Index
from ...support.maths.affine import Affine, Var
from ...support.maths.row_major import delinearize, linearize
from ...support.tensors.elements import Shape
from .trace_state import state


@dataclass(frozen=True)
class IndexMap:
    """Expressions in loops' indices, and in a variable for each axis of the view, by its number."""

    shape: Shape
    source: Index
    bounds: tuple[tuple[Affine, int], ...] = ()
    """Indices that are not proved to be within the extent of the axis that they were given for."""

    @staticmethod
    def identity(shape: Sequence[int]) -> IndexMap:
        return IndexMap(tuple(shape), tuple(Affine.of(Var(*axis)) for axis in enumerate(shape)))

    def viewed(self, shape: Sequence[int], source: Callable[[Index], Index]) -> IndexMap:
        """The map of a further view, whose element at an index is this one's at `source(index)`."""
        index = source(IndexMap.identity(shape).source)
        inner = self._at(index)
        bounds = dict.fromkeys((*zip(index, self.shape, strict=True), *inner.bounds))
        unproved = tuple((i, extent) for i, extent in bounds if not i.is_within(extent))
        return IndexMap(tuple(shape), inner.source, unproved if all(shape) else ())

    def checked(self, index: Index, buffer: Shape | None = None) -> Index:
        """The source of an element. A load or a store checks the axes of its `buffer` by itself."""
        element = self._at(index)
        left = list(zip(element.source, buffer, strict=True)) if buffer else []
        for bound in element.bounds:
            if bound not in left:
                state().check(*bound)
        return element.source

    def strides(self, buffer: Shape) -> list[int]:
        """In elements, for a map into a buffer of this shape, which has even steps."""
        position = linearize(self.source, buffer)

        def one_step(axis: int | None) -> int:
            return position.evaluate(lambda var: int(var.key == axis))

        return [one_step(axis) - one_step(None) for axis in range(len(self.shape))]

    def shortened(self, buffer: Shape) -> IndexMap:
        """The same, from its strides alone if the expressions have grown long."""
        if not any(i.is_too_long for i in self.source):
            return self
        position = linearize(self._at((Affine(),) * len(self.shape)).source, buffer)
        for i, stride in zip(self.identity(self.shape).source, self.strides(buffer), strict=True):
            position += i * stride
        return replace(self, source=delinearize(position, buffer))

    def _at(self, index: Index) -> IndexMap:
        values = dict(enumerate(index))
        source = tuple(i.substitute(values) for i in self.source)
        return IndexMap((), source, tuple((i.substitute(values), n) for i, n in self.bounds))
