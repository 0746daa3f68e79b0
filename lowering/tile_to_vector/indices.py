"""Index expressions as `arith`, with common subexpressions shared and loop invariants hoisted."""

import functools
from collections.abc import Iterable, Iterator
from typing import cast

from xdsl.ir import Block, Operation, SSAValue

from ...dialects.tile.indexing import value_of
from ...dialects.tile.loops import ForOp
from ...dialects.vector.values import INDEX, SCALAR, value_type
from ...passes.vector.builder import Expr, OpBuilder
from ...support.ir.ir_types import spec_of
from ...support.maths.affine import Affine, Atom, FloorDivision, FloorMod, Var
from ...support.sizes import Size, is_static
from ...support.sizes.size import magnitude
from ...support.tensors.elements import I32

LANE = "lane"  # The key of the variable that counts a vector's lanes.


def lane(lanes: int) -> Affine:
    return Affine.of(Var(LANE, lanes)) if lanes else Affine()


def lanes_of(expression: Affine) -> int:
    """`SCALAR` if it is the same in all lanes."""
    return max(map(_lanes_of, expression.variables()), default=SCALAR)


def _lanes_of(var: Var) -> int:
    return cast(int, var.extent) if var.key is LANE else value_type(value_of(var)).lanes


def uniform_part(expression: Affine) -> Affine:
    terms = {x: c for x, c in expression.terms.items() if not lanes_of(Affine.of(x))}
    return Affine(terms, expression.constant)


class Indices:
    """Serves one kernel, whose ops must be converted in program order."""

    def __init__(self, builder: OpBuilder) -> None:
        self._builder = builder
        self.bound: dict[SSAValue, Affine] = {}
        """What an index of the `tile` ops now stands for."""
        self._known: dict[tuple[str, SSAValue, SSAValue], Expr] = {}
        self._flat: dict[SSAValue, SSAValue] = {}

    def bind(self, index: SSAValue, value: SSAValue, extent: int | None) -> None:
        self.bound[index] = Affine.of(Var(value, extent))

    def resolve(self, expression: Affine) -> Affine:
        """In terms of the new values and of the lane."""
        is_bound = any(var.key in self.bound for var in expression.variables())
        return expression.substitute(self.bound) if is_bound else expression

    def compute(self, resolved: Affine) -> Expr:
        of_lane = {x: c for x, c in resolved.terms.items() if _is_of_lane(x, c)}
        terms = [(self._atom(x), c) for x, c in resolved.terms.items() if x not in of_lane]
        if len(terms) > 1:  # So that the first partial sums leave the inner loops.
            blocks = [block for block, _ in self._around()]
            terms.sort(key=lambda term: (term[0].lanes, -blocks.index(_block_of(term[0].value))))
        parts = [x if c == 1 else self._op("muli", x, self._like(x, c)) for x, c in terms]
        fixed = Affine(of_lane, resolved.constant)
        if isinstance(fixed.constant, Size):
            parts.insert(0, self._builder.constant(fixed.constant, INDEX))
            fixed = Affine(of_lane)
        if lanes := lanes_of(fixed):
            numbers = [fixed.evaluate(lambda _, n=n: n) for n in range(lanes)]
            parts.append(self._builder.vector(numbers, INDEX))
        elif fixed.constant or not parts:
            parts.append(self._builder.constant(fixed.constant, INDEX))
        return functools.reduce(functools.partial(self._op, "addi"), parts)

    def is_negative(self, resolved: Affine) -> Expr:
        """As a comparison with a constant, which is how a condition is written."""
        if all(magnitude(coefficient) < 0 for coefficient in resolved.terms.values()):
            return self.compute(-Affine(resolved.terms)).compare("sgt", resolved.constant)
        return self.compute(Affine(resolved.terms)).compare("slt", -resolved.constant)

    def are_negative(self, resolved: Iterable[Affine]) -> Expr:
        return functools.reduce(Expr.__and__, map(self.is_negative, resolved))

    def tightest(self, name: str, fixed: Expr, bounds: Iterable[Affine]) -> Expr:
        """`name` is `minsi` or `maxsi`."""
        return functools.reduce(lambda a, b: b.op(name, a), map(self.compute, bounds), fixed)

    def flat(self, buffer: SSAValue) -> SSAValue:
        """A view of the buffer with one axis."""
        spec = spec_of(buffer)
        if spec.rank == 1:
            return buffer
        if buffer not in self._flat or not self._is_visible(self._flat[buffer]):
            with self._builder.at(*self._outermost([buffer])):
                self._flat[buffer] = self._builder.flat_view(buffer, spec.count)
        return self._flat[buffer]

    def _atom(self, atom: Atom) -> Expr:
        if isinstance(atom, Var):
            is_lane = atom.key is LANE
            return self.compute(Affine.of(atom)) if is_lane else self._builder.of(value_of(atom))
        dividend = self.compute(atom.operand)
        divisor = self._like(dividend, atom.divisor)
        if isinstance(atom.divisor, Size):  # The division may be hoisted out of an empty loop.
            divisor = self._op("maxsi", divisor, divisor.like(1))
        if atom.operand.minimum() >= 0:
            name = "divui" if isinstance(atom, FloorDivision) else "remui"
            is_narrow = is_static(atom.divisor) and atom.operand.maximum() <= I32.limits[1]
            if dividend.lanes and is_narrow and atom.divisor <= I32.limits[1]:
                return self._in_i32(name, dividend, atom.divisor)
            return self._op(name, dividend, divisor)
        quotient = self._op("floordivsi", dividend, divisor)
        if isinstance(atom, FloorMod):
            return self._op("subi", dividend, self._op("muli", quotient, divisor))
        return quotient

    def _like(self, x: Expr, number: int) -> Expr:
        """A size stays a scalar, so that it is broadcast outside the loops if it can be."""
        return self._builder.constant(number, INDEX, x.lanes if is_static(number) else SCALAR)

    def _in_i32(self, name: str, dividend: Expr, divisor: int) -> Expr:
        """CPUs divide a vector of 32 bits by a constant, but take one of 64 bits apart."""
        with self._builder.at(*self._outermost([dividend.value])):
            return dividend.cast("index_cast", I32).op(name, divisor).cast("index_cast", INDEX)

    def _op(self, name: str, a: Expr, b: Expr) -> Expr:
        known = self._known.get(key := (name, a.value, b.value))
        if known is None or not self._is_visible(known.value):
            with self._builder.at(*self._outermost([a.value, b.value])):
                self._known[key] = a.op(name, b)
        return self._known[key]

    def _around(self) -> Iterator[tuple[Block, Operation | None]]:
        """The insertion point, and then the points before the ops around it."""
        block, before = self._builder.block, self._builder.before
        yield block, before
        while (before := block.parent_op()) and (block := before.parent):
            yield block, before

    def _is_visible(self, value: SSAValue) -> bool:
        defining = _block_of(value)
        return any(block is defining for block, _ in self._around())

    def _outermost(self, operands: Iterable[SSAValue]) -> tuple[Block, Operation | None]:
        """Before the outermost loop in which these do not change."""
        defining, chosen = set(map(_block_of, operands)), next(self._around())
        for block, before in self._around():
            if block is not chosen[0] and _is_outermost_axis(before):
                chosen = block, before
            if block in defining:
                break
        return chosen


def _is_of_lane(atom: Atom, coefficient: int) -> bool:
    """Whether the term is a constant vector."""
    term = Affine({atom: coefficient})
    return all(var.key is LANE for var in term.variables()) and is_static(*term.numbers())


def _block_of(value: SSAValue) -> Block:
    owner = value.owner
    return owner if isinstance(owner, Block) else cast(Block, owner.parent)


def _is_outermost_axis(loop: Operation | None) -> bool:
    """Whether it is a loop that ops may stand before. A nest of bound loops is one grid."""
    if not isinstance(loop, ForOp):
        return loop is not None and loop.name in ("scf.for", "scf.parallel")
    outer = loop.parent_op()
    return not (loop.bind and isinstance(outer, ForOp) and outer.bind and outer.only_loop is loop)
