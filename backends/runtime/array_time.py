"""What the simulated time of an NPU went to, layer by layer, with the host's time beside it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .report import Timing


@dataclass(frozen=True)
class ArrayTime:
    """The simulated seconds of one dispatch, in parts that add up.

    `compute` is the busiest core's, and `dram` the time that it then waits for data to come or go.
    `assumed` names the kinds of its work whose cycles no measurement backs.
    """

    compute: float
    dram: float
    dispatch: float
    assumed: tuple[str, ...]


@dataclass(frozen=True)
class Layer:
    """The launches that stem from one node or line. Only `host_seconds` is measured.

    That includes what the host does to feed the array: conversions, padding, im2col and copies.
    """

    name: str
    operations: int
    array_operations: int
    dispatches: int
    loads: int
    compute_seconds: float
    dram_seconds: float
    dispatch_seconds: float
    configure_seconds: float
    host_seconds: float
    assumed: tuple[str, ...]

    @staticmethod
    def of(name: str, timings: Sequence[Timing]) -> Layer:
        parts = [timing.array for timing in timings if timing.array]
        return Layer(
            name,
            sum(x.launch.operations * x.turns for x in timings),
            sum(x.launch.operations * x.turns for x in timings if x.array),
            len(parts),
            sum(x.configure_seconds > 0 for x in timings),
            sum(x.compute for x in parts),
            sum(x.dram for x in parts),
            sum(x.dispatch for x in parts),
            sum(x.configure_seconds for x in timings),
            sum(x.seconds for x in timings if not x.simulated),
            tuple(dict.fromkeys(kind for x in parts for kind in x.assumed)),
        )


def layers_of(timings: Sequence[Timing]) -> list[Layer]:
    """In the order of their first launches."""
    by_node: dict[str, list[Timing]] = {}
    for timing in timings:
        by_node.setdefault((*timing.launch.nodes, timing.launch.kernel)[0], []).append(timing)
    return [Layer.of(name, own) for name, own in by_node.items()]
