"""Follows a runtime sequence's loops, branches and arithmetic, as the host does for a dispatch."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Operation, Region, SSAValue

from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of
from ...support.ir.locations import error_at, naming
from ...support.maths.shapes import ceil_div
from ..tile.scalars import evaluator
from .numbers import Entry, constant_of

MAX_STEPS = 1 << 20


def _least_steps(op: Operation) -> int:
    """Those within a loop whose bounds are constants, so that a long one is refused at once."""
    if not isinstance(op, scf.ForOp):
        return 0
    start, stop, step = map(constant_of, (op.lb, op.ub, op.step))
    if start is None or stop is None or step is None or step < 1:
        return 0
    iterations = max(ceil_div(stop - start, step), 0)
    return iterations * sum(1 + _least_steps(inner) for inner in op.body.ops)


def _integer_type(value: SSAValue) -> IntegerType | IndexType:
    if not isinstance(type := value.type, IntegerType | IndexType):
        raise TegulaError(f"a runtime sequence computes with integers, not with {type}")
    return type  # pyright: ignore[reportUnknownVariableType]


def _function_of(op: Operation) -> Callable[..., int]:
    _integer_type(op.results[0])
    function, dtypes = evaluator(op), [element_of(x.type).dtype for x in op.operands]

    def result(*numbers: int) -> int:
        pairs = zip(numbers, dtypes, strict=True)
        with np.errstate(all="ignore"):
            return int(function(*(np.array(number).astype(dtype) for number, dtype in pairs)))

    return result


class SequenceWalk:
    """`values` has what each value stands for at the moment: a number, or else another value."""

    def __init__(self) -> None:
        self.values: dict[SSAValue, Entry] = {}
        self._function_of = functools.cache(_function_of)
        self._steps = 0

    def give(self, argument: SSAValue, number: Any) -> None:
        """It wraps around if the argument's type is too narrow."""
        wrapped = IntegerAttr(int(number), _integer_type(argument), truncate_bits=True)
        self.values[argument] = wrapped.value.data

    def number(self, entry: Entry) -> int:
        if isinstance(entry, int):
            return entry
        if (number := constant_of(self.values.get(entry, entry))) is None:
            raise TegulaError(f"needs an integer, but has a value of {entry.type}")
        return number

    def compute(self, op: Operation) -> None:
        self.values[op.results[0]] = self._function_of(op)(*map(self.number, op.operands))

    def bind(self, targets: Sequence[SSAValue], sources: Sequence[SSAValue]) -> None:
        self.values.update(zip(targets, [self.values.get(x, x) for x in sources], strict=True))

    def commands(self, ops: Iterable[Operation]) -> Iterator[Operation]:
        """All other ops, as often as they run. Their operands are current until the next one."""
        for op in ops:
            self._steps += 1
            if self._steps + _least_steps(op) > MAX_STEPS:
                raise error_at(op, f"a runtime sequence may take {MAX_STEPS} steps")
            if isinstance(op, scf.ForOp):
                yield from self._loop(op)
            elif isinstance(op, scf.IfOp):
                with naming(op):
                    taken = op.true_region if self.number(op.cond) else op.false_region
                yield from self._region(taken, op.results) if taken.blocks else ()
            elif op.dialect_name() == "arith":
                with naming(op):
                    self.compute(op)
            elif not isinstance(op, scf.YieldOp):
                yield op

    def _region(self, region: Region, results: Sequence[SSAValue]) -> Iterator[Operation]:
        yield from self.commands(region.ops)
        if isinstance(end := region.block.last_op, scf.YieldOp):
            self.bind(results, end.operands)

    def _loop(self, loop: scf.ForOp) -> Iterator[Operation]:
        index, *carried = loop.body.block.args
        with naming(loop):
            start, stop, step = map(self.number, (loop.lb, loop.ub, loop.step))
            if step < 1:
                raise TegulaError(f"has a step of {step}")
        self.bind(carried, loop.iter_args)
        for number in range(start, stop, step):
            self.values[index] = number
            yield from self._region(loop.body, carried)
        self.bind(loop.results, carried)
