"""How evenly a kernel's threaded loops would divide its work among any number of cores.

Work is counted in vector instructions, tails and versions included. Caches, memory and the cost of
waking a thread are left out, so this is the most that a partition allows.
"""

import heapq
import itertools
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.loops import ForOp, loops_around
from ...support.devices.cpu import Cpu
from ...support.maths.shapes import ceil_div
from ...support.tensors.elements import Array
from .code_size import instructions_in


@dataclass(frozen=True)
class Balance:
    """`work` is one thread's instructions, and `span` those on the critical path of several."""

    work: float = 0
    span: float = 0

    def __add__(self, other: "Balance") -> "Balance":
        return Balance(self.work + other.work, self.span + other.span)

    @property
    def speedup(self) -> float:
        return self.work / self.span if self.span else 1


def balance_of(kernel: func.FuncOp, cpu: Cpu, threads: int) -> Balance:
    """For a kernel of static sizes."""
    work, span = (
        sum(float(_cost(op, cpu, count).sum()) for op in kernel.body.ops if isinstance(op, ForOp))
        for count in (1, threads)
    )
    return Balance(work, span)


def _indices(loop: ForOp) -> Array:
    """Its iterations, along the axis of its depth. The outermost loop has the last axis."""
    return np.arange(loop.trips).reshape(-1, *[1] * len(loops_around(loop)))


def _runs(loop: ForOp) -> Array:
    """Whether an iteration passes the conditions, by their indices. Those on data all hold."""
    indices: dict[Hashable, ForOp] = {each.index: each for each in (*loops_around(loop), loop)}

    passes = np.ones((1,) * len(indices), bool)
    for condition in loop.conditions:
        if all(variable.key in indices for variable in condition.variables()):
            passes = passes & (condition.evaluate(lambda x: _indices(indices[x.key])) < 0)
    return passes


def _body_cost(loop: ForOp, cpu: Cpu, threads: int) -> Array:
    if loop.instruction:
        return _runs(loop) * instructions_in(loop, cpu) / max(loop.trips, 1)
    steps = ceil_div(loop.trips, loop.lanes) / max(loop.trips, 1)
    return _runs(loop) * steps * sum(_cost(op, cpu, threads, loop.lanes) for op in loop.block.ops)


def _cost(op: Operation, cpu: Cpu, threads: int, lanes: int = 1) -> Array:
    """The span of one run of `op`, by the indices of the loops around it."""
    if not isinstance(op, ForOp):
        return np.asarray(float(instructions_in(op, cpu, lanes)))
    grid = list(itertools.takewhile(lambda loop: loop.binding == "threads", perfect_nest(op)))
    if threads == 1 or not grid:
        each = _body_cost(op, cpu, threads)
        return each[0] * op.trips if len(each) == 1 else each.sum(0)
    items = _body_cost(grid[-1], cpu, 1)
    for loop in grid[:-1]:
        items = items * _runs(loop)
    extents, outer = [loop.trips for loop in reversed(grid)], items.shape[len(grid) :]
    items = np.broadcast_to(items, (*extents, *outer)).reshape(-1, *outer, order="F")
    return np.apply_along_axis(_makespan, 0, items, threads)


def _makespan(items: Array, threads: int) -> float:
    """When the last thread ends, if whoever is idle takes the next item, as stealing arranges."""
    ends = [0.0] * threads
    for item in items.tolist():
        heapq.heapreplace(ends, ends[0] + item)
    return max(ends)
