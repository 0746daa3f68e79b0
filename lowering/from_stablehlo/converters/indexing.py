"""Gathers, scatters and slices from data.

An operator refuses an index that is out of range. Here a read clamps its start, and a scatter drops
its whole window, as in XLA.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Region

from ....dialects.ccuo.folding import known_scalar
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.arithmetic import Add
from ....dialects.ccuo.regions import repeat
from ....dialects.ccuo.size_folding import known_sizes
from ....dialects.stablehlo import GatherDimensions, ScatterDimensions
from ....passes.graph.editing import operands_of
from ....support.errors import TegulaError
from ....support.ir.ir_types import spec_of
from ....support.maths.shapes import inverse_permutation, with_axis
from ....support.sizes import at_most, larger, require_at_most, require_equal, smaller
from ....support.tensors.elements import BOOL, I64, U64, Shape
from ..node import HloNode, Tensors, are_equal, converts, other_axes, require_axes, require_same
from .reductions import by_body, combiner_of
from .shapes import between, cut, iota, is_one, padded, sliced, transposed


def _as_index(x: Tensor) -> Tensor:
    if not x.element.is_integer:
        raise TegulaError(f"indices must be integers, but are {x.element}")
    return (x.op("minimum", I64.limits[1]) if x.element == U64 else x).cast(I64)


def _clamped(start: Tensor, last: int) -> Tensor:
    return _as_index(start).op("maximum", 0).op("minimum", last)


def _require_fit(sizes: Sequence[int], x: Tensor) -> None:
    problem = f"a slice of {list(sizes)} does not fit into {x.spec}"
    if len(sizes) != x.spec.rank:
        raise TegulaError(problem)
    for size, extent in zip(sizes, x.shape, strict=True):
        require_at_most(0, size, problem)
        require_at_most(size, extent, problem)


def _partial_axes(x: Tensor, sizes: Sequence[int], starts: Tensors) -> list[int]:
    _require_fit(sizes, x)
    if len(starts) != x.spec.rank or any(start.shape for start in starts):
        raise TegulaError(f"it needs a scalar start for each axis of {x.spec}")
    return [axis for axis, size in enumerate(sizes) if not at_most(x.shape[axis], size)]


def _window(x: Tensor, axis: int, start: Tensor, size: int) -> Tensor:
    last = x.shape[axis] - size
    if known := known_sizes(start.value):
        return cut(x, axis, smaller(larger(known[0], 0), last), size)
    return x.op("dynamic_slice", _clamped(start, last), axis=axis, size=size)


def _windows(x: Tensor, starts: Tensors, sizes: Sequence[int]) -> Tensor:
    for axis in _partial_axes(x, sizes, starts):
        x = _window(x, axis, starts[axis], sizes[axis])
    return x


@converts("dynamic_slice")
def dynamic_slice(node: HloNode, x: Tensor, *starts: Tensor) -> Tensor:
    return _windows(x, starts, node.get("slice_sizes"))


@converts("real_dynamic_slice")
def real_dynamic_slice(node: HloNode, x: Tensor, *bounds: Tensor) -> Tensor:
    """JAX's `dynamic_slice` of symbolic sizes is one from data, up to that plus known lengths."""
    starts, limits, steps = bounds
    terms = operands_of(limits) if isinstance(limits.contract, Add) else []
    lengths = starts in terms and known_sizes(terms[terms[0] == starts].value, may_guard=True)
    if not lengths or known_sizes(steps.value) != [1] * x.spec.rank:
        return between(x, *map(node.sizes, bounds))
    firsts = [cut(starts, 0, axis, 1).reshape(()) for axis in range(len(lengths))]
    return _windows(x, firsts, lengths)


@converts("dynamic_update_slice")
def dynamic_update_slice(node: HloNode, x: Tensor, update: Tensor, *starts: Tensor) -> Tensor:
    def updated(x: Tensor, axes: Sequence[int]) -> Tensor:
        if not axes:
            return update
        start, size = starts[axis := axes[0]], update.shape[axis]
        slab = updated(_window(x, axis, start, size), axes[1:]) if axes[1:] else update
        return x.op("dynamic_update_slice", slab, _clamped(start, x.shape[axis] - size), axis=axis)

    return updated(x, _partial_axes(x, update.shape, starts))


@dataclass(frozen=True)
class _Addressing:
    """The slices of a tensor that a gather or a scatter names, as rows of a view of it.

    The view has the `indexed` axes joined into one, and then the others. A slice has a row for
    each of its elements along the indexed axes.
    """

    shape: Shape
    sizes: Sequence[int]
    starts: dict[int, Tensor]
    """For each indexed axis, of the shape `batch`."""
    batch: Shape
    window_axes: Sequence[int]
    """Where the axes of a slice are in the result or the updates, beside those of `batch`."""
    kept: Sequence[int]
    """The axes of a slice that are not collapsed."""

    @staticmethod
    def of(
        x: Tensor,
        indices: Tensor,
        sizes: Sequence[int],
        numbers: GatherDimensions | ScatterDimensions,
    ) -> "_Addressing":
        window_axes, collapsed, batching, index_batching, mapped, vector = numbers
        require_axes([vector], indices.spec.rank + 1, "the dimensions of the indices")
        indices = indices.reshape((*indices.shape, 1)) if vector == indices.spec.rank else indices
        require_equal(indices.shape[vector], len(mapped), f"each index needs {len(mapped)} parts")
        require_axes(mapped + batching, x.spec.rank, "the indexed dimensions")
        require_axes((*index_batching, vector), indices.spec.rank, "the dimensions of the indices")
        batches = tuple(x.shape[axis] for axis in batching)
        require_same(batches, tuple(indices.shape[axis] for axis in index_batching), "the batches")
        batch = indices.shape[:vector] + indices.shape[vector + 1 :]
        kept = other_axes(collapsed + batching, x.spec.rank, "the collapsed dimensions")
        require_axes(window_axes, len(batch) + len(kept), "the dimensions of a window")
        if len(window_axes) != len(kept) or list(window_axes) != sorted(window_axes):
            raise TegulaError(f"a window needs {len(kept)} dimensions, in ascending order")
        starts = {axis: cut(indices, vector, n, 1).reshape(batch) for n, axis in enumerate(mapped)}
        for axis, source in zip(batching, index_batching, strict=True):
            starts[axis] = iota(x.graph, batch, source - (source > vector))
        for axis, size in enumerate(sizes):
            if axis not in starts and not at_most(x.shape[axis], size):
                starts[axis] = x.graph.scalar(0, I64).broadcast(batch)
        starts = {axis: _as_index(starts[axis]) for axis in sorted(starts)}
        return _Addressing(x.shape, sizes, starts, batch, window_axes, kept)

    @property
    def _whole(self) -> list[int]:
        return [axis for axis in range(len(self.shape)) if axis not in self.starts]

    @property
    def _row_shape(self) -> Shape:
        return tuple(self.shape[axis] for axis in self._whole)

    def as_rows(self, x: Tensor) -> Tensor:
        count = math.prod(self.shape[axis] for axis in self.starts)
        return transposed(x, [*self.starts, *self._whole]).reshape((count, *self._row_shape))

    def from_rows(self, rows: Tensor) -> Tensor:
        order = [*self.starts, *self._whole]
        return transposed(rows.reshape(self.shape[n] for n in order), inverse_permutation(order))

    def _spread(self, x: Tensor) -> Tensor:
        """From the shape `batch`, to that and the kept indexed axes of a slice."""
        sizes = tuple(self.sizes[axis] for axis in self.starts if axis in self.kept)
        return x.reshape(self.batch + (1,) * len(sizes)).broadcast(self.batch + sizes)

    def rows(self, like: Tensor) -> Tensor:
        """The row of each element of each slice, with the starts clamped."""
        graph, rows = like.graph, None
        for axis, start in self.starts.items():
            index = self._spread(_clamped(start, self.shape[axis] - self.sizes[axis]))
            if axis in self.kept and not is_one(self.sizes[axis]):
                position = len(self.batch) + sum(n in self.kept for n in self.starts if n < axis)
                index = index + iota(graph, index.shape, position)
            rows = index if rows is None else rows * self.shape[axis] + index
        return graph.scalar(0, I64).broadcast(self.batch) if rows is None else rows

    def are_inside(self, like: Tensor) -> Tensor:
        """For each of `rows`, whether its slice needed no clamping."""
        inside = like.graph.scalar(True, BOOL).broadcast(self.batch)
        for axis, start in self.starts.items():
            inside = inside & (start >= 0) & (start <= self.shape[axis] - self.sizes[axis])
        return self._spread(inside)

    @property
    def order(self) -> list[int]:
        """The axes of the result or the updates, as `rows` and then a row have them."""
        places = dict(zip(self.kept, self.window_axes, strict=True))
        outer = other_axes(self.window_axes, len(self.batch) + len(self.kept))
        return outer + [places[n] for n in (*self.starts, *self._whole) if n in places]

    @property
    def slices_shape(self) -> Shape:
        """That of the result or the updates, in this `order`."""
        return self.batch + tuple(
            self.sizes[n] for n in (*self.starts, *self._whole) if n in self.kept
        )


@converts("gather", "dynamic_gather")
def gather(node: HloNode, x: Tensor, indices: Tensor, sizes: Tensor | None = None) -> Tensor:
    numbers: GatherDimensions = node.get("dimension_numbers")
    extents = node.sizes(sizes) if sizes else node.get("slice_sizes")
    _require_fit(extents, x)
    for (
        axis
    ) in numbers.collapsed_slice_dims:  # One that may be empty has a slice of min(extent, 1).
        if 0 <= axis < x.spec.rank and are_equal([extents[axis]], [smaller(x.shape[axis], 1)]):
            extents = with_axis(extents, axis, 1)
    at = _Addressing.of(x, indices, extents, numbers)
    if any(at_most(extent, 0) for extent in at.slices_shape):
        slices = node.graph.scalar(0, x.element).broadcast(at.slices_shape)
    else:
        for axis in other_axes(at.kept, x.spec.rank):
            require_equal(extents[axis], 1, "a collapsed dimension needs a slice of 1")
        slices = at.as_rows(x).op("gather", at.rows(x), axis=0).reshape(at.slices_shape)
    return transposed(slices, inverse_permutation(at.order))


@converts("scatter")
def scatter(node: HloNode, *operands: Tensor) -> Tensors:
    count, (body,) = len(operands) // 2, node.op.regions
    if len(operands) % 2 == 0 or len(body.block.args) != 2 * count:
        raise TegulaError("it needs updates, and two arguments of its body, for each input")
    numbers: ScatterDimensions = node.get("scatter_dimension_numbers")
    elements = [spec_of(argument).element for argument in body.block.args]
    inputs = [x.cast(to) for x, to in zip(operands[:count], elements, strict=False)]
    updates = [x.cast(to) for x, to in zip(operands[count + 1 :], elements, strict=False)]
    x, indices = inputs[0], operands[count]
    require_axes(numbers.update_window_dims, updates[0].spec.rank, "the dimensions of a window")
    extents = (updates[0].shape[axis] for axis in numbers.update_window_dims)
    collapsed = numbers.inserted_window_dims + numbers.input_batching_dims
    sizes = [1 if axis in collapsed else next(extents, 1) for axis in range(x.spec.rank)]
    at = _Addressing.of(x, indices, sizes, numbers)
    for each, update in zip(inputs, updates, strict=True):
        require_same(x.shape, each.shape, "the inputs")
        wanted = tuple(at.slices_shape[n] for n in inverse_permutation(at.order))
        require_same(update.shape, wanted, "the updates and the windows that the indices name")
    if any(at_most(extent, 0) for extent in (*x.shape, *at.slices_shape)):
        return inputs
    for axis in at.kept:
        require_at_most(sizes[axis], x.shape[axis], f"the windows do not fit into {x.spec}")
    tables, rows = [at.as_rows(each) for each in inputs], at.rows(x)
    flat = (rows.spec.count,)
    updates = [transposed(u, at.order).reshape(flat + tables[0].shape[1:]) for u in updates]
    results = scattered(
        node, body, tables, rows.reshape(flat), at.are_inside(x).reshape(flat), updates
    )
    return [at.from_rows(result) for result in results]


def scattered(
    node: HloNode, body: Region, tables: Tensors, rows: Tensor, is_kept: Tensor, updates: Tensors
) -> Tensors:
    """Combine each update into the row that it names, by a scalar body, unless it is not kept."""
    count, *row = tables[0].shape
    if not known_scalar(is_kept.value):  # A spare row takes what is dropped.
        rows = is_kept.where(rows, count)
        tables = [padded(x, 0, [0] * x.spec.rank, [1, *[0] * len(row)]) for x in tables]

    def write(tables: Tensors, rows: Tensor, updates: Tensors, combiner: str = "set") -> Tensors:
        pairs = zip(tables, updates, strict=True)
        return [x.op("scatter", rows, update, axis=0, combiner=combiner) for x, update in pairs]

    def combine(tables: Tensors, rows: Tensor, updates: Tensors) -> Tensors:
        old = [x.op("gather", rows, axis=0) for x in tables]
        return write(tables, rows, by_body(node, body)(old, updates))

    def combine_one(n: Tensor, tables: Tensors) -> Tensors:
        at, *own = (x.op("gather", n.reshape((1,)), axis=0) for x in (rows, *updates))
        return combine(tables, at, own)

    end, combiner = body.block.last_op, combiner_of(body)
    if end and tuple(end.operands) == body.block.args[len(tables) :]:
        tables = write(tables, rows, updates)
    elif combiner and not tables[0].element.is_narrow:
        tables = write(tables, rows, updates, combiner)
    elif node.get("unique_indices"):
        tables = combine(tables, rows, updates)
    elif not at_most(rows.shape[0], 0):
        tables = repeat(node.graph, rows.shape[0], tables, combine_one)
    return [sliced(x, [0] * x.spec.rank, [count, *row]) for x in tables]
