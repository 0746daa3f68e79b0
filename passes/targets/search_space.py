"""The parameters of a back end's own schedule that `tegula tune` tries."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...support.tensors.elements import TensorSpec


@dataclass(frozen=True)
class SearchSpace:
    """The first value of each parameter is its default. A schedule may refuse any other point."""

    schedule: str
    """The name by which its results are kept."""
    operators: Collection[str]
    """Those whose kernels it schedules."""
    values: Mapping[str, Sequence[int | str | bool]]
    takes: Callable[[Sequence[TensorSpec]], bool] = lambda _: True
    """Whether it is the schedule for operands of these types, at their typical sizes."""
    fills: Callable[[Sequence[TensorSpec]], Mapping[int, int]] = lambda _: {}
    """For operands that decide how much work there is, by position: the value to time them at."""
    attribute: str = "tile.parameters"
    """Of the operator, and then of its kernel: where the schedule finds the chosen values."""
