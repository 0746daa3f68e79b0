"""Reading and writing at indices."""

from collections.abc import Sequence
from dataclasses import dataclass

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.tables import TableMaker, as_tensor
from ....support.errors import TegulaError
from ....support.maths.shapes import common_shape, inverse_permutation, with_axis
from ....support.sizes import require_equal
from ....support.tensors.elements import BOOL, I64, U8, Shape
from ..call import Call, TensorOrNumber, along, checked, converts
from .masks import coordinates
from .shaping import from_front, joined, moved, sliced, span_of

_COMBINERS = {"sum": "add", "mean": "add", "prod": "mul", "amax": "max", "amin": "min"}


def _from_start(index: Tensor) -> Tensor:
    """Only subscripts count from the end. Other indices must not be negative."""
    return checked(index, index >= 0, "an index is negative").cast(I64)


@converts("embedding")
def embedding(call: Call, table: Tensor, ids: Tensor, *_: object) -> Tensor:
    return table.op("gather", _from_start(ids), axis=0)


@converts("index_select")
def index_select(call: Call, x: Tensor, dim: int, index: Tensor) -> Tensor:
    x, axis = along(x, dim)
    return x.op("gather", _from_start(index), axis=axis)


def _cropped(x: Tensor, shape: Shape) -> Tensor:
    for axis, extent in enumerate(shape):
        x = sliced(x, axis, 0, extent)
    return x


@converts("gather")
def gather(call: Call, x: Tensor, dim: int, index: Tensor, *_: object) -> Tensor:
    if not index.spec.count:  # It may then have any rank and type.
        return call.filled(0, call.shape)
    (x, axis), (index, _axis) = along(x, dim), along(index, dim)
    x = _cropped(x, with_axis(index.shape, axis, x.shape[axis]))
    return x.op("gather_elements", _from_start(index), axis=axis)


def _scattered(
    call: Call, x: Tensor, dim: int, index: Tensor, source: TensorOrNumber, how: str
) -> Tensor:
    if not index.spec.count:
        return x
    (x, axis), (index, _) = along(x, dim), along(index, dim)
    if isinstance(source, Tensor):
        updates = _cropped(along(source, dim)[0], index.shape)
    else:
        updates = call.filled(source, index.shape)
    return x.op("scatter_elements", index, updates, axis=axis, combiner=how)


@converts("scatter.src", "scatter.value", "scatter_add")
def scatter(call: Call, x: Tensor, dim: int, index: Tensor, source: TensorOrNumber) -> Tensor:
    how = "add" if call.name == "scatter_add" else "set"
    return _scattered(call, x, dim, _from_start(index), source, how)


@converts("scatter_reduce.two")
def scatter_reduce(
    call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor, how: str, include_self: bool
) -> Tensor:
    combiner, (least, greatest) = _COMBINERS[how], x.element.limits
    index = _from_start(index)
    if not include_self:
        identity = {"add": 0, "mul": 1, "max": least, "min": greatest}[combiner]
        x = _scattered(call, x, dim, index, identity, "set")
    y = _scattered(call, x, dim, index, source, combiner)
    if how != "mean":
        return y
    counts = _scattered(call, call.filled(include_self, x.shape), dim, index, 1, "add")
    return y.op("div" if y.element.is_float else "floor_div", counts.op("maximum", 1))


@converts("index_fill.int_Scalar", "index_fill.int_Tensor")
def index_fill(call: Call, x: Tensor, dim: int, index: Tensor, value: TensorOrNumber) -> Tensor:
    (x, axis), index = along(x, dim), index.reshape((index.spec.count,))
    values = call.filled(value, with_axis(x.shape, axis, index.spec.count))
    return x.op("scatter", index, values, axis=axis)


@converts("slice_scatter")
def slice_scatter(
    call: Call, x: Tensor, source: Tensor, dim: int, start: int | None, end: int | None, step: int
) -> Tensor:
    (x, axis), source = along(x, dim), call.typed(source)
    extent = x.shape[axis]
    first, count = span_of(extent, start, end, step, source.shape[axis])
    if not count:
        return x
    if step != 1:
        positions = TableMaker.over(call.graph, first, count, step).counting(count) * step + first
        return x.op("scatter", as_tensor(call.graph, positions), source, axis=axis)
    require_equal(count, source.shape[axis], f"cannot write {source.spec} to {count} slices")
    before, after = (
        sliced(x, axis, 0, first),
        sliced(x, axis, first + count, extent - first - count),
    )
    return joined([before, source, after], axis)


@converts("select_scatter")
def select_scatter(call: Call, x: Tensor, source: Tensor, dim: int, index: int) -> Tensor:
    (x, axis), start = along(x, dim), from_front(index, x.shape[dim])
    source = source.reshape(with_axis(x.shape, axis, 1))
    return slice_scatter(call, x, source, axis, start, start + 1, 1)


@dataclass(frozen=True)
class _Subscript:
    """NumPy's advanced indexing: index tensors of one shape, for some of the axes."""

    axes: list[int]
    indices: list[Tensor]

    @staticmethod
    def of(given: Sequence[Tensor | None]) -> "_Subscript":
        indices = [index for index in given if index]
        if any(index.element in (BOOL, U8) for index in indices):
            raise TegulaError("a mask selects a number of elements that depends on data")
        shape = common_shape([index.shape for index in indices])
        axes = [axis for axis, index in enumerate(given) if index]
        return _Subscript(axes, [index.cast(I64).broadcast(shape) for index in indices])

    @property
    def rank(self) -> int:
        return self.indices[0].spec.rank

    @property
    def position(self) -> int:
        """Of the indices' axes in the selection: in place, unless the indexed axes are apart."""
        return self.axes[0] if self.axes[-1] - self.axes[0] < len(self.axes) else 0

    def tuples(self) -> Tensor:
        return joined([index.reshape((*index.shape, 1)) for index in self.indices], self.rank)


@converts("index.Tensor", "_unsafe_index.Tensor")
def index(call: Call, x: Tensor, given: Sequence[Tensor | None]) -> Tensor:
    vectors: list[Tensor | None] = []
    for each in given:
        vectors += coordinates(call, each) if each and each.element in (BOOL, U8) else [each]
    at = _Subscript.of(vectors)
    if len(at.axes) == 1:
        return x.op("gather", at.indices[0], axis=at.axes[0])
    return moved(moved(x, at.axes, 0).op("gather_nd", at.tuples()), range(at.rank), at.position)


@converts("index_put", "_unsafe_index_put")
def index_put(
    call: Call, x: Tensor, given: Sequence[Tensor | None], values: Tensor, accumulate: bool
) -> Tensor:
    values, (*skipped, mask) = call.typed(values), given
    if mask and mask.element == BOOL and not any(skipped) and values.spec.count == 1:
        mask = mask.reshape(mask.shape + (1,) * (x.spec.rank - len(skipped) - mask.spec.rank))
        return mask.where(x + values.reshape(()) if accumulate else values.reshape(()), x)
    at = _Subscript.of(given)
    front = moved(x, at.axes, 0)
    rest = front.shape[len(at.axes) :]
    shape = (*rest[: at.position], *at.indices[0].shape, *rest[at.position :])
    values = values.reshape(values.shape[max(values.spec.rank - len(shape), 0) :]).broadcast(shape)
    combiner = "add" if accumulate else "set"
    if len(at.axes) == 1:
        return x.op("scatter", at.indices[0], values, axis=at.axes[0], combiner=combiner)
    updates = moved(values, range(at.position, at.position + at.rank), 0)
    order = [*at.axes, *(axis for axis in range(x.spec.rank) if axis not in at.axes)]
    y = front.op("scatter_nd", at.tuples(), updates, combiner=combiner)
    return y.transpose(inverse_permutation(order))
