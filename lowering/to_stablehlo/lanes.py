"""A kernel's values for many iterations at once, and its loads and stores of those."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from xdsl.ir import BlockArgument

from ...dialects.stablehlo import GatherDimensions, ScatterDimensions
from ...dialects.tile.scalars import identity
from ...support.sizes import is_static, smaller
from ...support.tensors.elements import Shape
from .builder import HloBuilder, HloValue, concatenate


class LoopAxis(NamedTuple):
    """A loop whose iterations run at once."""

    depth: int
    extent: int


Axes: TypeAlias = tuple[LoopAxis, ...]


def shape_of(axes: Iterable[LoopAxis]) -> Shape:
    return tuple(axis.extent for axis in axes)


@dataclass(frozen=True)
class Lanes:
    """A scalar of a kernel, as a tensor with an axis for each loop in which it may vary."""

    value: HloValue
    axes: Axes = ()

    def spread(self, axes: Axes, builder: HloBuilder) -> HloValue:
        """With these axes, which include its own, in any order."""
        places = [axes.index(axis) for axis in self.axes]
        order = sorted(range(len(places)), key=places.__getitem__)
        return self.value.within(builder).transpose(order).broadcast(shape_of(axes), sorted(places))


def axes_of(parts: Iterable[Lanes]) -> Axes:
    """Those that any of them has, in an order that spares the largest a transposition."""
    largest_first = sorted(parts, key=lambda part: -len(part.axes))
    return tuple(dict.fromkeys(axis for part in largest_first for axis in part.axes))


Subscript: TypeAlias = LoopAxis | Lanes
"""For one axis of a buffer: a loop that runs along all of it, or else any index."""


class _Access:
    """Subscripts in StableHLO's terms: a window of whole axes, at each of a batch of indices."""

    def __init__(
        self, builder: HloBuilder, subscripts: Sequence[Subscript], varying: Axes = ()
    ) -> None:
        """No loop that an index depends on is part of the window, nor is one of `varying`."""
        taken = {*varying, *axes_of(x for x in subscripts if isinstance(x, Lanes))}
        loops = [x for x in subscripts if isinstance(x, LoopAxis)]
        self._builder = builder
        self.window: Axes = tuple(x for x in loops if x not in taken and loops.count(x) == 1)
        self.indices = {
            dimension: x if isinstance(x, Lanes) else Lanes(builder.iota((x.extent,), 0), (x,))
            for dimension, x in enumerate(subscripts)
            if x not in self.window
        }

    def axes(self, batch: Axes) -> Axes:
        """Those of what is moved. The batch stands in the place of the first index."""
        first = min(self.indices)
        return self.window[:first] + batch + self.window[first:]

    def index_vectors(self, batch: Axes) -> tuple[HloValue, int]:
        """With the axis that has the vectors. A single index needs no such axis."""
        parts = [index.spread(batch, self._builder) for index in self.indices.values()]
        if len(parts) > 1:
            parts = [x.broadcast((*x.shape, 1), range(len(batch))) for x in parts]
        return concatenate(parts, len(batch)) if parts[1:] else parts[0], len(batch)


def load(buffer: HloValue, subscripts: Sequence[Subscript]) -> Lanes:
    """An index that is out of range is clamped."""
    builder = buffer.builder
    if not buffer.spec.count:  # Only iterations that do not run can get here.
        return Lanes(builder.scalar(0, buffer.element))
    if buffer.fill is not None:
        return Lanes(builder.constant(buffer.fill))
    access = _Access(builder, subscripts)
    if not access.indices:
        return Lanes(buffer, access.window)
    if builder.for_iree:
        symbolic = tuple(axis for axis in access.window if not is_static(axis.extent))
        access = _Access(builder, subscripts, symbolic)
    batch, indexed = axes_of(access.indices.values()), tuple(access.indices)
    axes, (vectors, vector_axis) = access.axes(batch), access.index_vectors(batch)
    numbers = GatherDimensions(
        offset_dims=tuple(map(axes.index, access.window)),
        collapsed_slice_dims=indexed,
        start_index_map=indexed,
        index_vector_dim=vector_axis,
    )
    # An axis that turns out to be empty has no slice of 1.
    sizes = [
        extent if n not in indexed else 1 if builder.for_iree else smaller(extent, 1)
        for n, extent in enumerate(buffer.shape)
    ]
    result = shape_of(axes), buffer.element, vectors
    if is_static(*sizes):
        made = buffer.op("gather", *result, dimension_numbers=numbers, slice_sizes=sizes)
    else:
        made = buffer.op(
            "dynamic_gather", *result, builder.vector(sizes), dimension_numbers=numbers
        )
    return Lanes(made, axes)


@dataclass(frozen=True)
class LaneStore:
    """What all iterations of some loops write. Without a combiner, no two write one element."""

    stored: Lanes
    loops: Axes
    combiner: str | None = None
    mask: Lanes | None = None

    def into(self, buffer: HloValue, subscripts: Sequence[Subscript]) -> HloValue:
        """The buffer afterwards. An index that is out of range is dropped."""
        if not buffer.spec.count:
            return buffer
        access = _Access(buffer.builder, subscripts)
        if not access.indices and (self.combiner or len(access.window) == len(self.loops)):
            return self._everywhere(buffer, access.window)
        if not subscripts:  # A scatter needs an axis to index.
            return self.into(buffer.reshape((1,)), [Lanes(buffer.builder.scalar(0))]).reshape(())
        indexed = () if access.indices else access.window[:1]
        varying = indexed + (self.mask.axes if self.mask else ())
        return self._scattered_in_bounds(buffer, subscripts, varying)

    def _everywhere(self, buffer: HloValue, window: Axes) -> HloValue:
        builder = buffer.builder
        axes = tuple(dict.fromkeys(self.stored.axes + self.loops)) if self.combiner else window
        new = self.stored.spread(axes, builder).bitcast(buffer.element)
        if not self.combiner:
            return self.mask.spread(axes, builder).select(new, buffer) if self.mask else new
        neutral = identity(self.combiner, buffer.element)
        if self.mask:
            new = self.mask.spread(axes, builder).select(new, neutral)
        reduced = [n for n, axis in enumerate(axes) if axis not in window]
        kept = tuple(axis for axis in axes if axis in window)
        new = Lanes(new.reduce(self.combiner, reduced), kept).spread(window, builder)
        return new if reduced and buffer.fill == neutral else buffer.combine(self.combiner, new)

    def _scattered_in_bounds(
        self, buffer: HloValue, subscripts: Sequence[Subscript], varying: Axes
    ) -> HloValue:
        """IREE needs the indexed axes first, and checks no bounds: a spare row takes the rest."""
        window = _Access(buffer.builder, subscripts, varying).window
        order = sorted(range(len(subscripts)), key=lambda n: subscripts[n] in window)
        if not isinstance(buffer.ssa, BlockArgument):  # It would overwrite what was reshaped.
            buffer = buffer.seeming_to_use(buffer.like(buffer.fill == 0))
        moved, none = buffer.transpose(order), (0,) * len(order)
        padded = moved.pad(0, none, (1, *none[1:])) if self.mask else moved
        padded = self._scattered(padded, [subscripts[n] for n in order], varying)
        return padded.slice(moved.shape).transpose(list(map(order.index, sorted(order))))

    def _scattered(
        self, buffer: HloValue, subscripts: Sequence[Subscript], varying: Axes
    ) -> HloValue:
        builder = buffer.builder
        access = _Access(builder, subscripts, varying)
        indexed = tuple(access.indices)
        batch = tuple(axis for axis in self.loops if axis not in access.window)
        if self.mask:
            runs = self.mask.spread(batch, builder)
            nowhere = dict.fromkeys(indexed, 0) | {0: buffer.shape[0] - 1}
            for n, instead in nowhere.items():
                index = access.indices[n].spread(batch, builder)
                access.indices[n] = Lanes(runs.select(index, instead), batch)
        axes, (vectors, vector_axis) = access.axes(batch), access.index_vectors(batch)
        numbers = ScatterDimensions(
            update_window_dims=tuple(map(axes.index, access.window)),
            inserted_window_dims=indexed,
            scatter_dims_to_operand_dims=indexed,
            index_vector_dim=vector_axis,
        )
        updates = self.stored.spread(axes, builder).bitcast(buffer.element)
        return buffer.op(
            "scatter",
            buffer.shape,
            buffer.element,
            vectors,
            updates,
            regions=[builder.reducer(self.combiner, buffer.element)],
            scatter_dimension_numbers=numbers,
        )
