"""Computes symbolic sizes in a runtime sequence, from its integer arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from contextlib import contextmanager

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerAttr, i32, i64
from xdsl.ir import Block, Operation, SSAValue

from ....support.sizes import Size
from ....support.sizes.polynomial import Factor, Polynomial
from ....support.sizes.size import polynomial_of

_ITERATION_NAME = "#iteration"
ITERATION = Size.named(_ITERATION_NAME)
"""Stands for the index of the sequence's loop that a transfer is in."""

_FUNCTIONS = {"//": arith.FloorDivSIOp, "min": arith.MinSIOp, "max": arith.MaxSIOp}


class SequenceNumbers:
    """Adds to `block`, which takes an argument for each of the `names` that turn out to be needed.

    Each value is computed once, and outside the loop if it can be.
    """

    def __init__(self, block: Block) -> None:
        self._top = self.block = block
        """`block` is where the next command goes."""
        self.names: dict[str, SSAValue] = {}
        self._known: dict[object, SSAValue] = {}

    def value(self, size: int) -> SSAValue:
        """As an i64."""
        return self._polynomial(polynomial_of(size))

    def word(self, size: int) -> SSAValue:
        """As an i32."""
        return self._once(arith.TruncIOp, self.value(size), i32)

    @contextmanager
    def repeating(self, trips: int) -> Generator[None]:
        start, stop, step = map(self.value, (0, trips, 1))
        self.block = Block(arg_types=[i64])
        yield
        self.block.add_op(scf.YieldOp())
        self._top.add_op(scf.ForOp(start, stop, step, [], self.block))
        self.block = self._top

    def _once(self, make: Callable[..., Operation], *arguments: object) -> SSAValue:
        if (key := (make, *arguments)) not in self._known:
            op = make(*arguments)
            owners = (x.owner for x in op.operands)
            is_inside = any(self.block in (x, x.parent) for x in owners)
            (self.block if is_inside else self._top).add_op(op)
            self._known[key] = op.results[0]
        return self._known[key]

    def _constant(self, number: int) -> SSAValue:
        return self._once(arith.ConstantOp, IntegerAttr(number, i64))

    def _factor(self, factor: Factor) -> SSAValue:
        if factor.kind != "name":
            a, b = factor.operands
            if factor.kind == "//" and not b.is_constant:  # A size of 0 divides as 1 does.
                b = Polynomial.applying("max", b, Polynomial.of(1))
            return self._once(_FUNCTIONS[factor.kind], *map(self._polynomial, (a, b)))
        if factor.name == _ITERATION_NAME:
            return self.block.args[0]
        if factor.name not in self.names:
            self.names[factor.name] = self._top.insert_arg(i64, len(self._top.args))
        return self.names[factor.name]

    def _polynomial(self, polynomial: Polynomial) -> SSAValue:
        def has_iteration(term: tuple[tuple[Factor, ...], int]) -> bool:
            return _ITERATION_NAME in Polynomial(dict([term])).names

        terms: list[SSAValue] = []
        for monomial, coefficient in sorted(polynomial.terms.items(), key=has_iteration):
            factors = [self._constant(coefficient)] if coefficient != 1 or not monomial else []
            factors += map(self._factor, monomial)
            terms.append(functools.reduce(functools.partial(self._once, arith.MuliOp), factors))
        add = functools.partial(self._once, arith.AddiOp)
        return functools.reduce(add, terms) if terms else self._constant(0)
