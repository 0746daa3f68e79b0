"""Writes LLVM instructions as text, which is 25 times faster than llvmlite's builder.

A value has `lanes`; where scalars and vectors meet, the scalars are repeated.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from ...support.devices.cpu import Cpu

_SUFFIXES = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64", "ptr": "p0"}
_FLOATS = ("float", "double")


def vector_type(scalar: str, lanes: int) -> str:
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


@dataclass(frozen=True)
class Value:
    builder: Builder = field(compare=False, repr=False)
    text: str
    scalar: str
    lanes: int = 1

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def type(self) -> str:
        return vector_type(self.scalar, self.lanes)

    @property
    def is_float(self) -> bool:
        return self.scalar in _FLOATS

    @property
    def is_literal(self) -> bool:
        return not self.text.startswith("%")

    @property
    def suffix(self) -> str:
        """This type in the name of an overloaded intrinsic."""
        scalar = _SUFFIXES.get(self.scalar, self.scalar)
        return f"v{self.lanes}{scalar}" if self.lanes > 1 else scalar

    def like(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else self.builder.literal(other, self.scalar)

    def widened(self, lanes: int) -> Value:
        if lanes == self.lanes:
            return self
        if self.is_literal:
            return Value(self.builder, f"splat ({self})", self.scalar, lanes)
        emit, type = self.builder.emit, vector_type(self.scalar, lanes)
        first = emit(f"insertelement {type} poison, {self}, i32 0", self.scalar, lanes)
        mask = f"<{lanes} x i32> zeroinitializer"
        return emit(f"shufflevector {first}, {type} poison, {mask}", self.scalar, lanes)

    def op(self, instruction: str, other: Value | float, result: str | None = None) -> Value:
        a, b = same_lanes(self, self.like(other))
        return self.builder.emit(f"{instruction} {a}, {b.text}", result or a.scalar, a.lanes)

    def compare(self, predicate: str, other: Value | float) -> Value:
        return self.op(f"{'f' if self.is_float else 'i'}cmp {predicate}", other, "i1")

    def select(self, if_true: Value, if_false: Value | float) -> Value:
        condition, a, b = same_lanes(self, if_true, if_true.like(if_false))
        return self.builder.emit(f"select {condition}, {a}, {b}", a.scalar, a.lanes)

    def cast(self, instruction: str, to: str) -> Value:
        if to == self.scalar:
            return self
        text = f"{instruction} {self} to {vector_type(to, self.lanes)}"
        return self.builder.emit(text, to, self.lanes)

    def viewed(self, scalar: str, lanes: int) -> Value:
        """The same bits as other lanes."""
        return self.builder.emit(f"bitcast {self} to {vector_type(scalar, lanes)}", scalar, lanes)

    def shuffled(self, sources: Iterable[int]) -> Value:
        """These lanes, in this order. Those past the last mean nothing."""
        lanes, emit = [min(source, self.lanes) for source in sources], self.builder.emit
        if lanes == list(range(self.lanes)):
            return self
        if self.lanes == 1:
            return self.widened(len(lanes))
        if len(lanes) == 1:
            return emit(f"extractelement {self}, i32 {lanes[0]}", self.scalar)
        return self.joined(Value(self.builder, "zeroinitializer", self.scalar, self.lanes), lanes)

    def joined(self, other: Value, sources: Sequence[int]) -> Value:
        """These lanes of both vectors, of which those of `other` come second."""
        mask = f"<{len(sources)} x i32> <{', '.join(f'i32 {lane}' for lane in sources)}>"
        return self.builder.emit(
            f"shufflevector {self}, {other}, {mask}", self.scalar, len(sources)
        )

    def inserted(self, scalar: Value, lane: Value | int) -> Value:
        """With `scalar` in that lane."""
        if self.lanes == 1:
            return scalar
        position = lane if isinstance(lane, Value) else f"i32 {lane}"
        text = f"insertelement {self}, {scalar}, {position}"
        return self.builder.emit(text, self.scalar, self.lanes)

    def overlaid(self, other: Value, places: Sequence[int]) -> Value:
        """With the lanes of `other` in these places."""
        lanes = {place: lane for lane, place in enumerate(places)}
        spread = other.shuffled(lanes.get(place, place) for place in range(self.lanes))
        is_other = self.builder.vector([place in lanes for place in range(self.lanes)], "i1")
        return spread if len(lanes) == self.lanes else is_other.select(spread, self)

    def intrinsic(self, name: str, *others: Value | float) -> Value:
        """An intrinsic whose operands and result all have one type."""
        operands = same_lanes(self, *map(self.like, others))
        first = operands[0]
        return self.builder.call(f"llvm.{name}.{first.suffix}", operands, first.scalar, first.lanes)

    def reduced(self, name: str, *start: Value, in_order: bool = False) -> Value:
        """The lanes combined by `llvm.vector.reduce.NAME`."""
        if self.lanes == 1:
            return self
        callee = f"llvm.vector.reduce.{name}.{self.suffix}"
        flags = "reassoc " if self.is_float and not in_order else ""
        return self.builder.call(callee, [*start, self], self.scalar, flags=flags)

    def __add__(self, other: Value | float) -> Value:
        if other == 0 and not self.is_float:
            return self
        return self.op("fadd" if self.is_float else "add", other)

    def __mul__(self, other: Value | float) -> Value:
        return self if other == 1 else self.op("fmul" if self.is_float else "mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Value | float) -> Value:
        return self.op("fsub" if self.is_float else "sub", other)

    def __floordiv__(self, divisor: int) -> Value:
        if divisor.bit_count() == 1:
            return self.op("ashr", divisor.bit_length() - 1)
        sign = self.op("ashr", 63)  # For negative x, x // d = ~(~x // d).
        return self.op("xor", sign).op("udiv", divisor).op("xor", sign)

    def __mod__(self, divisor: int) -> Value:
        return self - self // divisor * divisor


def same_lanes(*values: Value) -> list[Value]:
    lanes = max(value.lanes for value in values)
    return [value.widened(lanes) for value in values]


class _OpenLoop(NamedTuple):
    values_before: int
    line: int
    invariants: dict[Hashable, Value]
    """Those that stand just before it."""


class Builder:
    """The body of one function that returns an i64. `declarations` is shared by a module."""

    def __init__(self, declarations: dict[str, str], cpu: Cpu) -> None:
        self.cpu = cpu
        self.declarations = declarations
        self._allocas: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._loops: list[_OpenLoop] = []
        self._ages: dict[Value, int] = {}  # Of an invariant: the number of its newest operand.

    def _name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def emit(self, instruction: str, scalar: str, lanes: int = 1) -> Value:
        name = f"%{self._name()}"
        self.do(f"{name} = {instruction}")
        return Value(self, name, scalar, lanes)

    def literal(self, number: float, scalar: str) -> Value:
        if scalar not in _FLOATS:
            return Value(self, str(int(number)), scalar)
        if scalar == "float":  # LLVM spells a float as the double of the same value.
            (number,) = struct.unpack("f", struct.pack("f", number))
        return Value(self, f"0x{struct.pack('>d', number).hex().upper()}", scalar)

    def vector(self, numbers: Sequence[float], scalar: str) -> Value:
        lanes = [self.literal(number, scalar) for number in numbers]
        text = f"<{', '.join(map(str, lanes))}>"
        return Value(self, text, scalar, len(lanes)) if len(lanes) > 1 else lanes[0]

    def call(
        self, callee: str, operands: Sequence[Value], scalar: str, lanes: int = 1, flags: str = ""
    ) -> Value:
        result, types = vector_type(scalar, lanes), ", ".join(x.type for x in operands)
        self.declarations.setdefault(callee, f"declare {result} @{callee}({types})")
        text = f"call {flags}{result} @{callee}({', '.join(map(str, operands))})"
        if scalar == "void":
            self.do(text)
            return Value(self, "", scalar)
        return self.emit(text, scalar, lanes)

    def stack(self, type: str) -> Value:
        name = f"%{self._name()}"
        self._allocas.append(f"  {name} = alloca {type}, align 64")
        return Value(self, name, "ptr")

    def offset(self, base: Value, scalar: str, position: Value) -> Value:
        return self.emit(f"getelementptr {scalar}, {base}, {position}", "ptr", position.lanes)

    def slot(self, table: Value, position: int) -> Value:
        """The address of one 64-bit slot of a table."""
        return self.offset(table, "i64", self.literal(position, "i64"))

    def load(self, address: Value, scalar: str, lanes: int = 1) -> Value:
        return self.emit(f"load {vector_type(scalar, lanes)}, {address}, align 1", scalar, lanes)

    def store(self, value: Value, address: Value) -> None:
        self.do(f"store {value}, {address}, align 1")

    @contextmanager
    def when(self, condition: Value) -> Generator[None]:
        """Runs what is written within it only if `condition` holds."""
        then, after = self._name(), self._name()
        self.do(f"br {condition}, label %{then}, label %{after}")
        self._lines.append(f"{then}:")
        yield
        self.do(f"br label %{after}")
        self._lines.append(f"{after}:")

    def branches(self, condition: Value) -> Iterator[bool]:
        """Yields True while the code for when `condition` holds is written, and then False."""
        then, otherwise, after = self._name(), self._name(), self._name()
        self.do(f"br {condition}, label %{then}, label %{otherwise}")
        for label in (then, otherwise):
            self._lines.append(f"{label}:")
            yield label == then
            self.do(f"br label %{after}")
        self._lines.append(f"{after}:")

    def return_if(self, condition: Value, status: Callable[[], Value]) -> None:
        with self.when(condition):
            self.do(f"ret {status()}")
            self._lines.append(f"{self._name()}:")

    @contextmanager
    def loop(self, begin: Value, end: Value) -> Generator[Value]:
        """A loop over `range(begin, end)`, which must not be empty."""
        entry, body, latch, after, following = (self._name() for _ in range(5))
        self._loops.append(_OpenLoop(self._count, len(self._lines) + 1, {}))
        self._lines += [f"  br label %{entry}", f"{entry}:", f"  br label %{body}", f"{body}:"]
        index = self.emit(f"phi i64 [{begin.text}, %{entry}], [%{following}, %{latch}]", "i64")
        yield index
        self._loops.pop()
        self._lines += [
            f"  br label %{latch}",
            f"{latch}:",
            f"  %{following} = add nuw nsw {index}, 1",
        ]
        more = Value(self, f"%{following}", "i64").compare("slt", end)
        self._lines += [f"  br {more}, label %{body}, label %{after}", f"{after}:"]

    @contextmanager
    def counting(self, count: Value) -> Generator[Value]:
        """A loop over `range(count)`, which may be empty unless `count` is a literal."""
        guard = nullcontext() if count.is_literal else self.when(count.compare("sgt", 0))
        with guard, self.loop(count.like(0), count) as index:
            yield index

    @contextmanager
    def hoisted(self, operands: Iterable[Value]) -> Generator[None]:
        """What is written within it goes before the open loops that began after `operands`."""
        loop, start = self._first_loop_after(self._age(operands)), len(self._lines)
        yield
        if loop:
            self._lines[loop.line] += "".join(f"\n{x}" for x in self._lines[start:])
            del self._lines[start:]

    def invariant(
        self, key: Hashable, operands: Sequence[Value], make: Callable[[], Value]
    ) -> Value:
        """Hoists what `make` writes, once for each `key`, so that unrolled copies share it."""
        if (loop := self._first_loop_after(age := self._age(operands))) is None:
            return make()
        if key not in loop.invariants:
            with self.hoisted(operands):
                loop.invariants[key] = make()
            self._ages[loop.invariants[key]] = age
        return loop.invariants[key]

    def is_invariant(self, value: Value) -> bool:
        return value in self._ages

    def can_hoist(self, values: Iterable[Value]) -> bool:
        return self._first_loop_after(self._age(values)) is not None

    def _age(self, values: Iterable[Value]) -> int:
        named = (value for value in values if value.text[2:].isdigit())
        return max((self._ages.get(value, int(value.text[2:])) for value in named), default=0)

    def _first_loop_after(self, age: int) -> _OpenLoop | None:
        return next((loop for loop in self._loops if loop.values_before >= age), None)

    def define(self, header: str) -> str:
        body = "\n".join([*self._allocas, *self._lines, "  ret i64 0"])
        return f"define {header} #0 {{\n{body}\n}}\n"
