"""What the inputs of a call must be like for padding to leave its results as they are."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ...dialects.program.signature import Port
from ...support.tensors.elements import Array

Occupancy: TypeAlias = Literal["all", "first", "some", "none"]
"""Which elements of each row along the padded dimension must differ from the padding value."""


@dataclass(frozen=True)
class Precondition:
    """On one input, while `dimension` is padded. A row that a mask hides wholly breaks one.

    Elements other than the padding value lie from `low` to `high`, where None is no bound. A `high`
    that `is_relative` counts from the dimension's true size, as for an index or a length.
    """

    dimension: str
    input: str
    low: float | None = None
    high: float | None = None
    is_relative: bool = False
    occupancy: Occupancy = "none"

    def __str__(self) -> str:
        return f"input {self.input!r} must {', and '.join(self._demands())}"

    def _demands(self) -> Iterator[str]:
        if self.low is not None:
            yield f"be at least {self.low:g}"
        if self.high is not None and self.is_relative:
            yield f"be {'below' if self.high else 'at most'} {self.dimension}"
        elif self.high is not None:
            yield f"be at most {self.high:g}"
        match self.occupancy:
            case "all":
                yield "not have the padding value"
            case "first":
                yield "have no row that starts with the padding value"
            case "some":
                yield "have no row that is only the padding value"
            case "none":
                pass

    @property
    def is_trivial(self) -> bool:
        return self == Precondition(self.dimension, self.input)

    def bounds(self, dims: Mapping[str, int]) -> tuple[float, float]:
        origin = dims[self.dimension] if self.is_relative else 0
        low = -math.inf if self.low is None else self.low
        return low, math.inf if self.high is None else origin + self.high

    def holds(
        self, port: Port, array: Array, dims: Mapping[str, int], filler: Array | None
    ) -> bool:
        """`filler` is the input's padding value, if it has one."""
        is_padded = filler is not None and self.dimension in port.shape
        is_real = array != filler if is_padded else np.ones(array.shape, np.bool_)
        if self.low is not None or self.high is not None:
            (low, high), numbers = self.bounds(dims), array[is_real].astype(np.float64)
            if ((numbers < low) | (numbers > high)).any():
                return False
        if self.occupancy == "none" or not array.size:
            return True
        rows = np.moveaxis(is_real, row_axis(port, self.dimension), -1)
        if self.occupancy == "some":
            return bool(rows.any(-1).all())
        return bool((rows if self.occupancy == "all" else rows[..., 0]).all())


def row_axis(port: Port, dimension: str) -> int:
    """The last with this dimension, as a mask over queries and keys has it for the keys."""
    return max(axis for axis, dim in enumerate(port.shape) if dim == dimension)
