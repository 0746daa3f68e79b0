"""Operators that read a sequence by ids, a start or lengths that are known only at run time."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import size_mismatch, with_axis
from ....support.sizes import lower_bound, require_at_most
from ....support.tensors.elements import FLOATS, STORABLE, Array, TensorSpec
from ..composite import Composite
from ..contract import Arrays, DataMovement, Draw, Sample, Specs
from ..graph import Tensor
from ..ops import operator
from ..requirements import require_axis, require_counts, require_indices
from ..tolerance import Tolerance
from .creation import indices_along
from .indexing import (
    Gather,
    checked,
    checked_lengths,
    element_positions,
    resolved,
    resolved_lengths,
)
from .rearranging import as_rows


@operator
class Embedding(Composite):
    """The row of the table for each id, times `scale`.

    A negative id stands for padding, and gives zeros. One past the table is an error at run time.
    """

    name = "embedding"
    operands = ("table", "ids")
    elements = FLOATS
    typed_operand = 0
    tolerance = Tolerance(relative=3)
    scale: float = 1.0

    def infer(self, operands: Specs) -> TensorSpec:
        table, ids = operands
        require_indices(ids, "ids")
        refusal = f"needs a table of one or more rows, but has {table}"
        if table.rank != 2:
            raise TegulaError(refusal)
        require_at_most(1, table.shape[0], refusal)
        return table.reshaped((*ids.shape, table.shape[1]))

    def reference(self, operands: Arrays) -> Array:
        table, ids = operands
        rows = np.zeros((*ids.shape, table.shape[1]))
        rows[ids >= 0] = table[checked(ids[ids >= 0], len(table))] * self.scale
        return rows

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {1: operands[0].shape[0]}

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        table, ids = operands
        rows = table.graph.apply(Gather(0), table, ids.op("maximum", 0))
        scaled = (rows.widened() * self.scale).cast(rows.element)
        is_token = ids.reshape((*ids.shape, 1)) >= 0
        return is_token.where(scaled, 0)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1.7), [draw.special((7, 19)), draw.rng.integers(-2, 7, (2, 5))]
        yield cls(), [draw((7, 3)), np.zeros(0, np.int32)]


@operator
class DynamicSlice(DataMovement, Composite):
    """`size` consecutive slices of x along `axis`, from a start that is known only at run time.

    A negative start counts from the end. Slices that run past the end are an error at run time.
    """

    name = "dynamic_slice"
    operands = ("x", "start")
    elements = STORABLE
    typed_operand = 0
    axis: int
    size: int

    def infer(self, operands: Specs) -> TensorSpec:
        x, start = operands
        require_axis(self.axis, x)
        require_indices(start, "a start")
        if start.rank:
            raise TegulaError(f"needs a scalar as its start, but has {start}")
        refusal = f"cannot take {self.size} slices from axis {self.axis} of {x}"
        require_counts((self.size, x.shape[self.axis] - self.size), refusal)
        return x.reshaped(with_axis(x.shape, self.axis, self.size))

    def reference(self, operands: Arrays) -> Array:
        (x, start), extent = operands, operands[0].shape[self.axis]
        return np.take(x, checked(checked(start, extent) + np.arange(self.size), extent), self.axis)

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {1: operands[0].shape[self.axis] - self.size + 1}

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, start = operands
        if lower_bound(self.size) < 1:  # A slice of nothing may start anywhere.
            start = start.broadcast((self.size,))
        taken = resolved(start, x.shape[self.axis]) + indices_along(x.graph, (self.size,))
        return x.graph.apply(Gather(self.axis), x, taken)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(0, 3), [draw.special((7, 19)), np.array(4)]
        yield cls(1, 17), [draw((2, 23)), np.array(-20, np.int32)]
        yield cls(0, 0), [draw((2,)), np.array(2)]


@operator
class ReverseSequence(DataMovement, Composite):
    """Reverses the first `lengths[b]` steps of each sequence b, and leaves the others in place.

    `time_axis` is 0 or 1, and the other of the two is the batch. A length that is negative or above
    the number of steps is an error at run time.
    """

    name = "reverse_sequence"
    operands = ("x", "lengths")
    typed_operand = 0
    time_axis: int = 0

    def infer(self, operands: Specs) -> TensorSpec:
        x, lengths = operands
        require_indices(lengths, "lengths")
        if self.time_axis not in (0, 1) or x.rank < 2:
            raise TegulaError(f"needs time on axis 0 or 1 of two, but has {self.time_axis} and {x}")
        if lengths.shape != (batch := x.shape[1 - self.time_axis],):
            message = f"needs {batch} lengths for {x}, but has {lengths}"
            raise size_mismatch(message, lengths.shape, [batch])
        return x

    def reference(self, operands: Arrays) -> Array:
        sequences = operands[0].swapaxes(1, self.time_axis).copy()
        lengths = checked_lengths(operands[1], sequences.shape[1])
        for sequence, length in zip(sequences, lengths, strict=True):
            sequence[:length] = sequence[:length][::-1]
        return sequences.swapaxes(1, self.time_axis)

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {1: operands[0].shape[self.time_axis] + 1}

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x, lengths), axis = operands, self.time_axis
        shape = x.shape[:2]
        lengths = resolved_lengths(lengths, shape[axis]).reshape(with_axis(shape, axis, 1))
        step = indices_along(x.graph, shape, axis)
        sources = (step < lengths).where(lengths - 1 - step, step)
        return x.graph.apply(Gather(0), as_rows(x, 2), element_positions(shape, sources, axis))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((5, 3, 7)), np.array([5, 0, 2])]
        yield cls(1), [draw((2, 19)), np.array([1, 18], np.int32)]
        yield cls(), [draw((0, 1)), np.array([0])]
