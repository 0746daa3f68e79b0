"""Builds upstream ops with Python's operators. Where they meet vectors, scalars are broadcast."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from xdsl.dialects import arith, builtin, func, memref
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue

from ...dialects.vector.arguments import size_argument
from ...dialects.vector.types import type_beside
from ...dialects.vector.values import (
    INDEX,
    SCALAR,
    UNROLL,
    ValueType,
    constant_attribute,
    constant_lanes,
    ir_type,
    is_same_constant,
    value_type,
)
from ...support.errors import TegulaError
from ...support.ir.ir_types import UNNAMED, spec_of
from ...support.ir.records import to_attribute
from ...support.sizes import Size
from ...support.sizes.polynomial import Functions
from ...support.tensors.elements import BOOL, Element, convert
from . import names
from .names import CONTRACT, NONE, Properties, as_element, bits_of


@dataclass(slots=True, eq=False)
class Expr:
    """A scalar or a vector, with `+ - * / & | ^ <<` and `abs`. `/` and `abs` are for floats.

    `lanes` is 0 for a scalar, which is broadcast where it meets a vector. A Python number that
    meets one becomes a constant of its type.
    """

    builder: OpBuilder
    value: SSAValue
    element: Element
    lanes: int

    def __bool__(self) -> NoReturn:
        raise TegulaError("an Expr has no value until the kernel runs; use 'select' or 'branch'")

    @property
    def uniform(self) -> float | None:
        """The number in all lanes, if it is such a constant."""
        numbers = constant_lanes(self.value)
        return numbers[0] if numbers and len(set(map(repr, numbers))) == 1 else None

    @property
    def attributes(self) -> dict[str, Attribute]:
        """The attributes of the op that gives it."""
        assert isinstance(self.value, OpResult)
        return self.value.op.attributes

    def like(self, other: Expr | float) -> Expr:
        """A number as a constant of this type. An `Expr` stays as it is."""
        if isinstance(other, Expr):
            return other
        return self.builder.constant(other, self.element, self.lanes)

    def broadcast(self, lanes: int) -> Expr:
        """A scalar in this many lanes."""
        if lanes == self.lanes:
            return self
        if (number := self.uniform) is not None:
            return self.builder.constant(number, self.element, lanes)
        return self.builder.make("vector.broadcast", [self], self.element, lanes)

    def op(self, name: str, *others: Expr | float, properties: Properties = NONE) -> Expr:
        """An op whose operands and result all have one type. Without a dialect, it is `arith`'s."""
        operands = same_lanes(self, *map(self.like, others))
        name = name if "." in name else f"arith.{name}"
        return self.builder.make(name, operands, self.element, operands[0].lanes, properties)

    def fma(self, factor: Expr | float, addend: Expr | float) -> Expr:
        """`self * factor + addend`, in one rounding where the machine has that."""
        a, b, c = same_lanes(self, self.like(factor), self.like(addend))
        if a.lanes:
            return a.op("vector.fma", b, c)
        return a.op("math.fma", b, c, properties=CONTRACT)

    def compare(self, predicate: str, other: Expr | float) -> Expr:
        """An `i1` for each lane. `predicate` is upstream's, such as `olt` or `sge`."""
        a, b = same_lanes(self, self.like(other))
        name = "arith.cmpf" if a.element.is_float else "arith.cmpi"
        properties = names.comparison(predicate, a.element.is_float)
        return self.builder.make(name, [a, b], BOOL, a.lanes, properties)

    def select(self, if_true: Expr | float, if_false: Expr | float) -> Expr:
        """Choose by this condition. A number takes the type of the other side."""
        typed = if_true if isinstance(if_true, Expr) else if_false
        if not isinstance(typed, Expr):
            raise TegulaError("'select' needs an Expr on at least one side")
        operands = same_lanes(self, typed.like(if_true), typed.like(if_false))
        return self.builder.make("arith.select", operands, typed.element, operands[0].lanes)

    def cast(self, name: str, to: Element | str) -> Expr:
        """By the `arith` op of this name, such as `sitofp` or `trunci`."""
        to = as_element(to)
        if to == self.element:
            return self
        return self.builder.make(f"arith.{name}", [self], to, self.lanes)

    def reinterpreted(self, to: Element | str) -> Expr:
        """The same bytes as another type. `arith` takes no unsigned type, and no other width."""
        to = as_element(to)
        if to == self.element:
            return self
        if to.bits == self.element.bits and "unsigned" not in (to.kind, self.element.kind):
            return self.cast("bitcast", to)
        return self.builder.make("builtin.unrealized_conversion_cast", [self], to, self.lanes)

    def shuffled(self, sources: Iterable[int], other: Expr | None = None) -> Expr:
        """These lanes, in this order. Those of `other` are numbered after this vector's."""
        lanes = list(sources)
        if lanes == list(range(self.lanes)):
            return self
        mask = {"mask": builtin.DenseArrayBase.from_list(builtin.i64, lanes)}
        operands = [self, self if other is None else other]
        return self.builder.make("vector.shuffle", operands, self.element, len(lanes), mask)

    def overlaid(self, other: Expr, positions: Sequence[int]) -> Expr:
        """With the lanes of `other` at these positions."""
        if list(positions) == list(range(self.lanes)):
            return other
        theirs = {position: self.lanes + lane for lane, position in enumerate(positions)}
        return self.shuffled((theirs.get(lane, lane) for lane in range(self.lanes)), other)

    def lane(self, number: int) -> Expr:
        """One lane of a vector, as a scalar."""
        position = {"static_position": builtin.DenseArrayBase.from_list(builtin.i64, [number])}
        return self.builder.make("vector.extract", [self], self.element, SCALAR, position)

    def reduced(self, kind: str, accumulator: Expr | None = None) -> Expr:
        """The lanes combined in any order. `kind` is upstream's, such as `add` or `maxsi`."""
        if not self.lanes and accumulator is None:
            return self
        properties = names.reduction(kind, self.element.is_float)
        operands = [self] if accumulator is None else [self, accumulator]
        return self.builder.make("vector.reduction", operands, self.element, SCALAR, properties)

    def _arithmetic(self, stem: str, other: Expr | float) -> Expr:
        return self.op(f"{stem}f" if self.element.is_float else f"{stem}i", other)

    def __add__(self, other: Expr | float) -> Expr:
        return self._arithmetic("add", other)

    def __neg__(self) -> Expr:
        return self.op("negf") if self.element.is_float else 0 - self

    def __sub__(self, other: Expr | float) -> Expr:
        return self._arithmetic("sub", other)

    def __rsub__(self, other: float) -> Expr:
        return self.like(other) - self

    def __mul__(self, other: Expr | float) -> Expr:
        return self._arithmetic("mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Expr | float) -> Expr:
        return self.op("divf", other)

    def __rtruediv__(self, other: float) -> Expr:
        return self.like(other) / self

    def __abs__(self) -> Expr:
        return self.op("math.absf")

    def __and__(self, other: Expr | int) -> Expr:
        return self.op("andi", other)

    def __or__(self, other: Expr | int) -> Expr:
        return self.op("ori", other)

    def __xor__(self, other: Expr | int) -> Expr:
        return self.op("xori", other)

    def __lshift__(self, other: Expr | int) -> Expr:
        return self.op("shli", other)


def same_lanes(*operands: Expr) -> list[Expr]:
    lanes = max(operand.lanes for operand in operands)
    return [operand.broadcast(lanes) for operand in operands]


RegionBody = Callable[..., Sequence[Expr] | None]
"""Builds the ops of a region, and returns what it yields."""


class OpBuilder:
    """Inserts ops of vector IR into one kernel. Constants and sizes are made once, at its start."""

    def __init__(
        self, kernel: func.FuncOp, listener: Callable[[Operation], object] | None = None
    ) -> None:
        """Ops go to the kernel's start until it is moved. `listener` is told of each."""
        self.kernel, self._entry, self._listener = kernel, kernel.body.blocks[0], listener
        self._sizes: dict[Size, Expr] = {}
        # By the id of the attribute, which the entry keeps alive.
        self._constants: dict[int, tuple[SSAValue, Attribute]] = {}
        self._after_constants: Operation | None = None
        self.block, self.before, self.location = self._entry, self._entry.first_op, kernel.location

    def move_to(self, op: Operation) -> None:
        """Further ops go before `op`, and have its location."""
        assert op.parent
        self.block, self.before, self.location = op.parent, op, op.location

    @contextmanager
    def at(self, block: Block, before: Operation | None = None) -> Generator[None]:
        """Within it, ops go before an op of `block`, or else to its end."""
        outer = self.block, self.before
        self.block, self.before = block, before
        yield
        self.block, self.before = outer

    def insert(self, op: Operation) -> Operation:
        """Insert an op that is made by its class, and give it the current location."""
        op.location = self.location
        if self.before is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.before)
        if self._listener:
            self._listener(op)
        return op

    def create(
        self,
        name: str,
        operands: Iterable[Expr | SSAValue],
        types: Sequence[Attribute] = (),
        properties: Properties = NONE,
        regions: Sequence[Region] = (),
    ) -> Operation:
        """Insert the op of this name, with these types as its results'."""
        values = [x.value if isinstance(x, Expr) else x for x in operands]
        op = names.op_named(name).create(
            operands=values,
            result_types=types,
            properties=properties,
            regions=regions,
            location=self.location,
        )
        return self.insert(op)

    def make(
        self,
        name: str,
        operands: Iterable[Expr | SSAValue],
        element: Element,
        lanes: int,
        properties: Properties = NONE,
    ) -> Expr:
        """The result of the op of this name, which has one."""
        op = self.create(name, operands, [ir_type(element, lanes)], properties)
        return Expr(self, op.results[0], element, lanes)

    def like(
        self, op: Operation, operands: Iterable[Expr | SSAValue], element: Element, lanes: int
    ) -> Expr:
        """The result of an op like `op`, but on other types."""
        result = self.make(op.name, operands, element, lanes, op.properties)
        result.attributes.update(op.attributes)
        return result

    def of(self, value: SSAValue) -> Expr:
        """A scalar or a vector of the IR as an `Expr`."""
        return Expr(self, value, *value_type(value))

    def constant(self, number: float, element: Element | str, lanes: int = SCALAR) -> Expr:
        """A number or a `Size`, in all lanes."""
        element = as_element(element)
        if isinstance(number, Size):
            return self._size(number).cast("index_cast", element).broadcast(lanes)
        if element.is_float and element.bits < 32:  # Not every tool reads such constants.
            code = convert(np.array(number), element).view(bits_of(element).dtype)
            return self.constant(int(code), bits_of(element), lanes).reinterpreted(element)
        return self._constant([number], ValueType(element, lanes))

    def vector(self, numbers: Sequence[float], element: Element | str) -> Expr:
        """A constant with one of these numbers in each lane."""
        return self._constant(numbers, ValueType(as_element(element), len(numbers)))

    def _constant(self, numbers: Sequence[float], type: ValueType) -> Expr:
        attribute = constant_attribute(numbers, type)
        if id(attribute) not in self._constants:
            self._constants[id(attribute)] = self._at_start(attribute, type), attribute
        return Expr(self, self._constants[id(attribute)][0], *type)

    def _size(self, size: Size) -> Expr:
        def divisor(x: Expr | int) -> Expr | int:
            return x.op("maxsi", 1) if isinstance(x, Expr) else x

        functions: Functions = {
            "//": lambda a, b: self._index(a).op("floordivsi", divisor(b)),
            "min": lambda a, b: self._index(a).op("minsi", b),
            "max": lambda a, b: self._index(a).op("maxsi", b),
        }
        if size not in self._sizes:
            ops = self._entry.ops
            first = next(op for op in ops if op is self.before or op.name != "arith.constant")
            with self.at(self._entry, first):
                self._sizes[size] = size.polynomial.evaluate(
                    lambda name: self.of(size_argument(self.kernel, name)), functions
                )
        return self._sizes[size]

    def load(self, buffer: SSAValue, indices: Sequence[Expr | int], lanes: int = SCALAR) -> Expr:
        """One element, or a vector of those that follow along the last axis."""
        name = "vector.load" if lanes else "memref.load"
        return self.make(name, [buffer, *map(self._index, indices)], spec_of(buffer).element, lanes)

    def store(self, value: Expr, buffer: SSAValue, indices: Sequence[Expr | int]) -> None:
        """A scalar, or a vector along the last axis."""
        name = "vector.store" if value.lanes else "memref.store"
        self.create(name, [value, buffer, *map(self._index, indices)])

    def _index(self, x: Expr | int) -> Expr:
        return x if isinstance(x, Expr) else self.constant(x, INDEX)

    def flat_view(self, buffer: SSAValue, count: Expr | int) -> SSAValue:
        """A view of a buffer with one axis, of `count` elements."""
        count = self.constant(count, INDEX) if isinstance(count, Size) else count
        extent, size = (UNNAMED, count.value) if isinstance(count, Expr) else (count, count)
        type = type_beside(buffer, spec_of(buffer).reshaped([extent]))
        view = memref.ReinterpretCastOp.from_dynamic(buffer, [0], [size], [1], type)
        return self.insert(view).results[0]

    def _at_start(self, attribute: Attribute, type: ValueType) -> SSAValue:
        for op in self._entry.ops:
            if not isinstance(op, arith.ConstantOp) or op is self.before:
                break
            if is_same_constant(op.properties["value"], attribute):
                return op.result
        else:
            op = None
        with self.at(self._entry, op):
            value = self.make("arith.constant", [], *type, {"value": attribute}).value
        if type == (INDEX, SCALAR):
            value.name_hint = f"c{self.of(value).uniform}".replace("-", "_minus")
        return value

    def branch(
        self,
        condition: Expr,
        then: RegionBody,
        otherwise: RegionBody | None = None,
        like: Sequence[Expr] = (),
    ) -> list[Expr]:
        """An `scf.if`, and its results, which have the types of `like`.

        `then` and `otherwise` build their ops and return what they yield. Without `otherwise`, the
        other side yields `like`.
        """
        regions = [Region(Block()), Region(Block()) if otherwise or like else Region()]
        op = self.create("scf.if", [condition], [x.value.type for x in like], regions=regions)
        self._fill(regions[0].block, then)
        if regions[1].blocks:
            self._fill(regions[1].block, otherwise or (lambda: like))
        return list(map(self.of, op.results))

    def loop(
        self, bounds: Sequence[Expr], unroll: int, region: Region, initial: Sequence[Expr] = ()
    ) -> Operation:
        """An `scf.for` in steps of 1, around a region that the caller completes.

        :meta private:
        """
        operands = [*bounds, self.constant(1, INDEX), *initial]
        op = self.create("scf.for", operands, [x.value.type for x in initial], regions=[region])
        if unroll > 1:
            op.attributes[UNROLL] = to_attribute(unroll)
        return op

    def repeat(
        self, start: Expr | int, stop: Expr | int, body: RegionBody, initial: Sequence[Expr] = ()
    ) -> list[Expr]:
        """An `scf.for` in steps of 1, and its results.

        `body` takes the index and the `iter_args`, which start as `initial`, and returns the next.
        """
        block = Block(arg_types=[ir_type(INDEX), *(x.value.type for x in initial)])
        op = self.loop([self._index(start), self._index(stop)], 1, Region(block), initial)
        self._fill(block, lambda: body(*map(self.of, block.args)))
        return list(map(self.of, op.results))

    def _fill(self, block: Block, body: RegionBody) -> None:
        with self.at(block):
            self.create("scf.yield", body() or ())
