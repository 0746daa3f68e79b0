"""Operators that write elements at indices that are known only at run time."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import size_mismatch, with_axis
from ....support.sizes import Size, at_most, lower_bound, require_at_most
from ....support.tensors.elements import (
    BOOL,
    I64,
    ORDINARY,
    STORABLE,
    Array,
    Element,
    Shape,
    TensorSpec,
)
from ...tile.dsl import Buffer, points
from ...tile.scalars import COMBINERS
from ..composite import Composite
from ..contract import Arrays, Contract, DataMovement, Draw, Revisiting, Sample, Source, Specs
from ..graph import Tensor
from ..ops import operator
from ..references.numbers import COMBINING
from ..requirements import require_axis, require_indices
from ..tolerance import ROUNDED, roundoff, working_type
from .creation import counting, indices_along
from .indexing import (
    Gather,
    addressed_axes,
    checked,
    element_index,
    element_positions,
    require_elementwise_indices,
    resolved,
    tuple_index,
    tuple_positions,
)
from .rearranging import as_rows, sliced

_ON_BOOLEANS = {"add": "max", "mul": "min"}


class Scattering(Contract):
    """Shares the rules of the operators that differ only in how indices name places."""

    operands = ("x", "indices", "updates")
    elements = STORABLE
    tolerance = ROUNDED
    combiner: str

    @abstractmethod
    def updates_shape(self, x: TensorSpec, indices: TensorSpec) -> Shape: ...

    @abstractmethod
    def places(self, shape: Shape, indices: Array) -> tuple[Any, ...]:
        """A NumPy index into `x[None]` that takes an element for each update."""

    def infer(self, operands: Specs) -> TensorSpec:
        x, indices, updates = operands
        if self.combiner != "set" and self.combiner not in COMBINERS:
            raise TegulaError(f"knows set, {', '.join(COMBINERS)}, but not '{self.combiner}'")
        if self.combiner != "set" and x.element not in ORDINARY:
            raise TegulaError(f"can only set elements of {x.element}, not {self.combiner} them")
        if updates != (expected := x.reshaped(self.updates_shape(x, indices))):
            message = f"needs updates of {expected} for {x} and {indices}, but has {updates}"
            raise size_mismatch(message, updates.shape, expected.shape)
        return x

    def reference(self, operands: Arrays) -> Array:
        x, indices, updates = operands
        positions = np.arange(x.size).reshape(1, *x.shape)[self.places(x.shape, indices)].ravel()
        result = x.flatten()
        if self.combiner == "set":
            written, last = np.unique(positions[::-1], return_index=True)
            result[written] = updates.ravel()[::-1][last]
        else:
            COMBINING[self.combiner].at(result, positions, updates.ravel())
        return result.reshape(x.shape)

    def operations(self, operands: Specs) -> int:
        return 0 if self.combiner == "set" else operands[2].count

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        (x, indices, updates), element = operands, Element.of(expected.dtype)
        if self.combiner not in ("add", "mul") or not element.is_float or not x.size:
            return np.zeros(expected.shape)
        with np.errstate(all="ignore"):
            x, updates = (np.abs(each.astype(np.float64)) for each in (x, updates))
            magnitudes = np.nan_to_num(self.reference([x, indices, updates]), posinf=0)
        places = np.arange(x.size).reshape(1, *x.shape)[self.places(x.shape, indices)]
        terms = np.bincount(places.ravel(), minlength=x.size).reshape(x.shape)
        return self.tolerance.bound(expected) + magnitudes * terms * roundoff(working_type(element))


def _combiners(draw: Draw) -> tuple[str, ...]:
    return ("set", *COMBINERS) if draw.element in ORDINARY else ("set",)


@operator
class Scatter(Scattering, Revisiting):
    """x, with the slices along `axis` that the indices name combined with the updates.

    The updates have the shape that `gather` would give. `combiner` is set, add, mul, max or min;
    on booleans, add is or and mul is and. Where indices repeat, the updates apply in row-major
    order, so the last one set stays; 16-bit floats accumulate in f32. A negative index counts from
    the end. One that is out of range is an error at run time.
    """

    name = "scatter"
    axis: int
    combiner: str = "set"

    def updates_shape(self, x: TensorSpec, indices: TensorSpec) -> Shape:
        return Gather(self.axis).infer([x, indices]).shape

    def places(self, shape: Shape, indices: Array) -> tuple[Any, ...]:
        return *[slice(None)] * (1 + self.axis), checked(indices, shape[self.axis])

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {1: operands[0].shape[self.axis]}

    def fill(self, operands: Sequence[Source], results: Sequence[Buffer]) -> None:
        (x, indices, updates), (result,), axis = operands, results, self.axis
        shape, element = x.spec.shape, x.spec.element
        combiner = None if self.combiner == "set" else self.combiner
        if combiner and element == BOOL:
            combiner = _ON_BOOLEANS.get(combiner, combiner)
        wide = working_type(element) if combiner else element
        accumulators = result if wide == element else Buffer.local("totals", x.spec.retyped(wide))
        for index in points(shape):
            accumulators[index] = x[index].to(wide)
        for outer in points(shape[:axis]):
            for position in points(indices.spec.shape, "i"):
                chosen = indices[position].index_into(shape[axis])
                for inner in points(shape[axis + 1 :], "j"):
                    update = updates[*outer, *position, *inner].to(wide)
                    accumulators.update((*outer, chosen, *inner), combiner, update)
        for index in points(shape) if accumulators is not result else ():
            result[index] = accumulators[index].to(element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for combiner in _combiners(draw):
            values = draw if combiner in ("add", "mul") else draw.special
            yield cls(0, combiner), [values((4, 19)), draw.rng.integers(-4, 4, 5), values((5, 19))]
        for combiner in _combiners(draw)[:2]:
            indices = draw.rng.integers(-7, 7, (2, 19), np.int32)
            yield cls(1, combiner), [draw((2, 7)), indices, draw((2, 2, 19))]
        yield cls(0), [draw((3,)), np.zeros(0, np.int64), draw((0,))]


@operator
class ScatterElements(Scattering, Composite):
    """x, with each update combined into the element that `gather_elements` would read for it.

    Combiners, repeated indices and indices out of range are as for `scatter`.
    """

    name = "scatter_elements"
    axis: int
    combiner: str = "set"

    def updates_shape(self, x: TensorSpec, indices: TensorSpec) -> Shape:
        require_elementwise_indices(x, indices, self.axis)
        return indices.shape

    def places(self, shape: Shape, indices: Array) -> tuple[Any, ...]:
        return 0, *element_index(shape, indices, self.axis)

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {1: operands[0].shape[self.axis]}

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, indices, updates = operands
        flat, positions = as_rows(x, x.spec.rank), element_positions(x.shape, indices, self.axis)
        return x.graph.apply(Scatter(0, self.combiner), flat, positions, updates).reshape(x.shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for axis, combiner in enumerate(_combiners(draw)[:2]):
            indices = draw.rng.integers(-3, 3, (2, 19))
            yield cls(axis, combiner), [draw((3, 21)), indices, draw((2, 19))]
        yield cls(0), [draw((3, 2)), np.zeros((0, 2), np.int32), draw((0, 2))]


@operator
class ScatterNd(Scattering, Composite):
    """x, with the updates combined into the slices that `gather_nd` would read for them.

    Combiners, repeated indices and indices out of range are as for `scatter`.
    """

    name = "scatter_nd"
    combiner: str = "set"

    def updates_shape(self, x: TensorSpec, indices: TensorSpec) -> Shape:
        return indices.shape[:-1] + x.shape[addressed_axes(x, indices) :]

    def places(self, shape: Shape, indices: Array) -> tuple[Any, ...]:
        return tuple_index(shape, indices)

    def index_limits(self, operands: Specs) -> dict[int, int]:
        x, indices, _ = operands
        return {1: min(x.shape[: indices.shape[-1]], default=0)}

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, indices, updates = operands
        rows, positions = as_rows(x, int(indices.shape[-1])), tuple_positions(x.shape, indices)
        return x.graph.apply(Scatter(0, self.combiner), rows, positions, updates).reshape(x.shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        indices = draw.rng.integers(-2, 2, (7, 2))
        yield cls(), [draw((2, 3, 19)), indices, draw.special((7, 19))]
        yield cls(_combiners(draw)[-1]), [draw((2, 3)), indices, draw((7,))]
        yield cls(), [draw((3,)), np.zeros((2, 0), np.int32), draw((2, 3))]


@operator
class DynamicUpdateSlice(DataMovement, Composite):
    """x, with the update written over it along `axis`, from a start that is known at run time.

    The start is a scalar, or has one element for each slice along axis 0. If it is negative it
    counts from the end. An update that runs past the end is an error at run time, unless
    `circular` is set: then any start is valid, and the update comes round to the beginning.
    """

    name = "dynamic_update_slice"
    operands = ("x", "update", "start")
    elements = STORABLE
    typed_operand = 0
    axis: int
    circular: bool = False

    def infer(self, operands: Specs) -> TensorSpec:
        x, update, start = operands
        require_axis(self.axis, x)
        require_indices(start, "a start")
        if start.rank and (start.shape != x.shape[:1] or not self.axis):
            rule = "a scalar start, or one for each slice along axis 0 if that is not its own"
            raise TegulaError(f"needs {rule}, but has {start} for {x}")
        size = update.shape[self.axis] if update.rank == x.rank else 0
        rule = f"an update like {x} that is at most as long on axis {self.axis}"
        refusal = f"needs {rule}, but has {update}"
        if update != (expected := x.reshaped(with_axis(x.shape, self.axis, size))):
            raise size_mismatch(refusal, update.shape, expected.shape)
        require_at_most(size, x.shape[self.axis], refusal)
        return x

    def reference(self, operands: Arrays) -> Array:
        (x, update, start), axis = operands, self.axis
        result, extent = x.copy(), x.shape[axis]
        steps = np.arange(int(update.shape[axis]), dtype=np.int64)
        for batch in np.ndindex(start.shape) if update.size else ():
            first = int(start[batch]) % extent if self.circular else checked(start[batch], extent)
            places = (first + steps) % extent if self.circular else checked(first + steps, extent)
            result[batch][*[slice(None)] * (axis - len(batch)), places] = update[batch]
        return result

    def index_limits(self, operands: Specs) -> dict[int, int]:
        x, update, _ = operands
        return {2: x.shape[self.axis] - update.shape[self.axis] + 1}

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x, update, start), axis = operands, self.axis
        if not update.spec.count:
            return x
        extent, shape = x.shape[axis], update.shape[: axis + 1]
        size = None if start.spec.rank else x.graph.bound_size(start)
        if isinstance(size, Size) and at_most(0, size) and at_most(size + shape[axis], extent):
            # As views, the indices become part of the scatter's kernel.
            positions = sliced(counting(x, extent), 0, size, shape[axis])
            return x.graph.apply(Scatter(axis), x, positions, update)
        start = start.reshape((start.spec.count, *[1] * axis))
        if lower_bound(shape[axis]) < 1:  # An update of nothing may start anywhere.
            start = start.broadcast(with_axis(start.shape, axis, shape[axis]))
        steps = indices_along(x.graph, shape, axis)
        if self.circular:
            positions = (start.cast(I64) % extent + steps) % extent
        else:
            positions = resolved(resolved(start, extent) + steps, extent)
        lines = as_rows(x, axis).shape[0]
        firsts = indices_along(x.graph, (lines,)).reshape((*shape[:-1], 1)) * extent
        scattered = x.graph.apply(Scatter(0), as_rows(x, axis + 1), firsts + positions, update)
        return scattered.reshape(x.shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(0), [draw((7, 19)), draw.special((3, 19)), np.array(-3)]
        yield cls(2), [draw((2, 2, 9)), draw((2, 2, 4)), np.array([5, 0], np.int32)]
        yield cls(1, circular=True), [draw((3, 5, 2)), draw((3, 3, 2)), np.array([4, 11, -7])]
        yield cls(0), [draw((3,)), draw((0,)), np.array(3)]
