"""Runs kernels with NumPy. It ignores every mark on a loop, so it says what a schedule must keep.

A loop whose iterations are independent runs as one more axis of every value inside it.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ...support.errors import out_of_range
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import error_at
from ...support.ir.records import get_text
from ...support.maths.affine import Affine
from ...support.tensors.arrays import empty, poisoned
from ...support.tensors.elements import Array, Shape
from .dependence import is_parallel
from .indexed import IndexedOp
from .indexing import value_of
from .loops import ForOp
from .memory import AccessOp, BufferOp, LoadOp, StoreOp
from .ops import ApplyOp, CheckedIndexOp
from .scalars import COMBINERS, evaluator

_MAX_LANES = 1 << 20  # Iterations in flight at once; bounds the memory of temporaries.


@dataclass(frozen=True)
class _Lanes:
    """The iterations that run at once. Each further loop adds a leading axis."""

    shape: Shape = ()
    indices: tuple[Array, ...] = ()
    mask: Array | None = None


@dataclass(frozen=True)
class _Memory:
    """A buffer, with a private copy for each iteration that was running when it was made."""

    array: Array
    owner: tuple[Array, ...] = ()


class Interpreter:
    """Runs `tile` ops. With `sequential` it takes one iteration at a time, without analysis."""

    def __init__(self, buffers: Mapping[SSAValue, Array], *, sequential: bool = False) -> None:
        self._sequential = sequential
        self._memory = {value: _Memory(array) for value, array in buffers.items()}
        self._values: dict[SSAValue, Array] = {}
        self._expressions: dict[IndexedOp, tuple[Affine, ...]] = {}
        self._evaluators: dict[Operation, Callable[..., Array]] = {}
        self._parallel: dict[ForOp, bool] = {}

    def run(self, ops: Iterable[Operation]) -> None:
        with np.errstate(all="ignore"):
            self._run(ops, _Lanes())

    def _run(self, ops: Iterable[Operation], lanes: _Lanes) -> None:
        for op in ops:
            match op:
                case ForOp():
                    self._loop(op, lanes)
                case BufferOp():
                    spec = spec_of(op.result)
                    array = poisoned(empty(spec.reshaped(lanes.shape + spec.shape)))
                    self._memory[op.result] = _Memory(array, lanes.indices)
                case LoadOp():
                    self._values[op.result] = self._load(op, self._masked(op, lanes))
                case StoreOp():
                    self._store(op, self._masked(op, lanes))
                case ApplyOp():
                    self._values[op.result] = self._evaluate(op)[0]
                case CheckedIndexOp():
                    index, extent = self._values[op.value].astype(np.int64), op.extent.value.data
                    index = _checked(op, index, 0 if op.nonnegative else -extent, extent, lanes)
                    self._values[op.result] = np.where(index < 0, index + extent, index)
                case func.ReturnOp():
                    return
                case _:
                    if op not in self._evaluators:
                        self._evaluators[op] = evaluator(op)
                    operands = [self._values[operand] for operand in op.operands]
                    self._values[op.results[0]] = self._evaluators[op](*operands)

    def _evaluate(self, op: IndexedOp) -> list[Array]:
        if op not in self._expressions:
            self._expressions[op] = op.expressions
        return [
            np.asarray(expression.evaluate(lambda var: self._values[value_of(var)]))
            for expression in self._expressions[op]
        ]

    def _loop(self, loop: ForOp, lanes: _Lanes) -> None:
        if loop not in self._parallel:
            self._parallel[loop] = not self._sequential and is_parallel(loop)
        if self._parallel[loop] and 0 < math.prod(lanes.shape) * loop.trips <= _MAX_LANES:
            index = np.arange(loop.trips).reshape(-1, *[1] * len(lanes.shape))
            wider = _Lanes((loop.trips, *lanes.shape), (index, *lanes.indices), lanes.mask)
            self._iteration(loop, index, wider)
            return
        for step in range(loop.trips):
            self._iteration(loop, np.array(step), lanes)

    def _iteration(self, loop: ForOp, index: Array, lanes: _Lanes) -> None:
        self._values[loop.index] = index
        for condition in self._evaluate(loop):
            mask = condition < 0 if lanes.mask is None else (condition < 0) & lanes.mask
            if not mask.any():
                return
            lanes = replace(lanes, mask=None if mask.all() else mask)
        self._run(loop.block.ops, lanes)

    def _masked(self, op: AccessOp, lanes: _Lanes) -> _Lanes:
        if op.mask is None:
            return lanes
        own = self._values[op.mask]
        return replace(lanes, mask=own if lanes.mask is None else own & lanes.mask)

    def _index(self, op: AccessOp, lanes: _Lanes) -> tuple[Array, ...]:
        memory = self._memory[op.buffer]
        axes = zip(self._evaluate(op), memory.array.shape[len(memory.owner) :], strict=True)
        return (*memory.owner, *(_checked(op, index, 0, extent, lanes) for index, extent in axes))

    def _load(self, op: LoadOp, lanes: _Lanes) -> Array:
        zero = np.zeros((), spec_of(op.buffer).element.signless.dtype)
        if lanes.mask is not None and not lanes.mask.any():
            return zero
        loaded = np.array(self._memory[op.buffer].array[self._index(op, lanes)]).view(zero.dtype)
        return np.where(self._values[op.mask], loaded, zero) if op.mask else loaded

    def _store(self, op: StoreOp, lanes: _Lanes) -> None:
        if lanes.mask is not None and not lanes.mask.any():
            return
        array = self._memory[op.buffer].array
        parts: Sequence[Any] = [self._values[op.value].view(array.dtype), *self._index(op, lanes)]
        if lanes.mask is not None:
            mask, *parts = np.broadcast_arrays(lanes.mask, *parts)
            parts = [part[mask] for part in parts]
        value, *index = np.broadcast_arrays(*parts)
        where = tuple(index) if index else ...
        value = value if index else value.reshape(())
        array[where] = COMBINERS[op.combiner](array[where], value) if op.combiner else value


def _checked(op: Operation, index: Array, low: int, extent: int, lanes: _Lanes) -> Array:
    """`index`, made harmless in the lanes that are masked off."""
    outside = (index < low) | (index >= extent)
    if lanes.mask is not None and outside.any():
        index, outside = np.where(lanes.mask, index, 0), outside & lanes.mask
    if outside.any():
        own = get_text(op, "message")
        raise error_at(op, own or out_of_range(int(index[outside].flat[0]), extent))
    return index


def interpret(kernel: func.FuncOp, arrays: Sequence[Array], *, sequential: bool = False) -> None:
    """Run `kernel`, which writes its results into some of `arrays`."""
    buffers = dict[SSAValue, Array](zip(kernel.args, arrays, strict=True))
    Interpreter(buffers, sequential=sequential).run(kernel.body.block.ops)
