"""What each core does for a kernel: loops and FIFO operations around calls to its compute.

A program is plain data, and has no problem size in it, so that equal ones are easy to tell.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeAlias

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import LocationAttr, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp
from ...support.corrections.printer import to_text
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import free_values
from ...support.tensors.elements import TensorSpec
from .dataflow import AXES, Dataflow, Hop, level_of, refusal
from .multiplexing import Guest


@dataclass(frozen=True)
class Held:
    """The object that the core holds of the route with this number."""

    route: int


@dataclass(frozen=True)
class Own:
    """A part of the core's own memory, which all its programs share."""

    offset: int
    spec: TensorSpec


@dataclass(frozen=True)
class Turn:
    """The index of a loop of the program."""

    loop: str


@dataclass(frozen=True)
class Coordinate:
    """The core's column or row. Cores beyond the kernel's `extent` repeat the work of others."""

    axis: str
    extent: int


@dataclass(frozen=True)
class Parameter:
    """A number that the runtime sequence sends."""

    slot: int


Value: TypeAlias = Held | Own | Turn | Coordinate


@dataclass(frozen=True)
class Loop:
    name: str
    trips: int | Parameter
    body: Program


@dataclass(frozen=True)
class Acquire:
    route: int


@dataclass(frozen=True)
class Release:
    route: int


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Value, ...]
    location: LocationAttr = field(compare=False)


Statement: TypeAlias = Loop | Acquire | Release | Call
Program: TypeAlias = tuple[Statement, ...]


def parameters_of(program: Program) -> Iterator[Parameter]:
    for loop in (statement for statement in program if isinstance(statement, Loop)):
        yield from [loop.trips] if isinstance(loop.trips, Parameter) else ()
        yield from parameters_of(loop.body)


class Library:
    """The functions that a configuration's cores call, each once."""

    def __init__(self) -> None:
        self.functions: dict[str, func.FuncOp] = {}

    def name_for(self, function: func.FuncOp) -> str:
        if (text := to_text(function)) not in self.functions:
            function.sym_name = StringAttr(f"{function.sym_name.data}{len(self.functions)}")
            function.sym_visibility = StringAttr("private")
            self.functions[text] = function
        return self.functions[text].sym_name.data


def _outlined(ops: list[Operation]) -> tuple[func.FuncOp, list[SSAValue]]:
    """A function of these statements, and what to pass it."""
    needed = free_values(ops)
    constants = [value.owner for value in needed if isinstance(value.owner, arith.ConstantOp)]
    arguments = [value for value in needed if value.owner not in constants]
    if any(isinstance(v.owner, Operation) and not isinstance(v.owner, BufferOp) for v in arguments):
        raise refusal(ops[0], "a scalar is computed before a transfer and used after it")
    function = func.FuncOp("compute", ([value.type for value in arguments], []))
    inside = dict[SSAValue, SSAValue](zip(arguments, function.args, strict=True))
    for outer, inner in inside.items():
        inner.name_hint = outer.name_hint
    function.body.block.add_ops([*(op.clone(inside) for op in (*constants, *ops)), func.ReturnOp()])
    inherit_location(function, ops[0].location)
    return function, arguments


class _Writer:
    def __init__(self, flow: Dataflow, guests: Sequence[Guest], library: Library) -> None:
        self._flow, self._library, self._sized = flow, library, flow.sized_loops
        self._guests = {guest.route.hops[0]: guest for guest in guests}
        self._numbers = {route.hops[-1]: number for number, route in enumerate(flow.routes)}
        self._values: dict[SSAValue, Value] = {
            **{hop.near.buffer: Held(number) for hop, number in self._numbers.items()},
            **{buffer: Own(offset, spec_of(buffer)) for buffer, offset in flow.offsets.items()},
            **{loop.index: Turn(loop.label.data) for loop in flow.control},
            **{loop.index: Coordinate(axis, loop.trips) for axis, loop in flow.bound.items()},
        }

    def _is_compute(self, op: Operation) -> bool:
        is_declaration = isinstance(op, BufferOp | arith.ConstantOp | func.ReturnOp)
        return not (is_declaration or op in self._flow.control or op in self._flow.hops)

    def statements(self, block: Block) -> Iterator[Statement]:
        """An arriving object is held to the end of its block; a leaving one, from its first use."""
        own = [(hop, n) for hop, n in self._numbers.items() if hop.buffer.parent is block]
        leaving = {hop.near.buffer: number for hop, number in own if not hop.inwards}
        for is_compute, run in groupby(block.ops, self._is_compute):
            for ops in [list(run)] if is_compute else ([op] for op in run):
                for buffer in free_values(ops) if leaving else ():
                    if buffer in leaving:
                        yield Acquire(leaving.pop(buffer))
                yield from self._stretch(ops) if is_compute else self._other(ops[0])
        yield from (Release(n) for hop, n in self._numbers.items() if self._ends(hop, block))

    @staticmethod
    def _ends(hop: Hop, block: Block) -> bool:
        return hop.inwards and hop.op.parent is block

    def _stretch(self, ops: list[Operation]) -> Iterator[Statement]:
        """Consecutive statements that touch no lock become a function."""
        function, arguments = _outlined(ops)
        values = tuple(self._values[value] for value in arguments)
        yield Call(self._library.name_for(function), values, ops[0].location)

    def _other(self, op: Operation) -> Iterator[Statement]:
        if not isinstance(op, ForOp):
            return
        if (hop := self._flow.hops.get(op)) in self._guests:
            yield self._carry(self._guests[hop])
        elif hop and level_of(hop.near.buffer) == "l1":
            yield (Acquire if hop.inwards else Release)(self._numbers[hop])
        elif op.binding in AXES:
            yield from self.statements(op.block)
        elif not hop:
            trips = Parameter(self._sized.index(op)) if op in self._sized else op.trips
            yield Loop(op.label.data, trips, tuple(self.statements(op.block)))

    def _carry(self, guest: Guest) -> Loop:
        hop, number = guest.route.hops[0], guest.carrier.number
        own = Own(self._flow.offsets[hop.near.buffer], guest.as_carried)
        cores = (self._values[loop.index] for loop in guest.shared)
        arguments = Held(number), own, Turn("guest.load"), Turn("guest.step"), *cores
        call = Call(self._library.name_for(guest.copier()), arguments, hop.op.location)
        steps = Loop("guest.step", guest.carrier.objects, (Acquire(number), call, Release(number)))
        return Loop("guest.load", guest.loads, (steps,))


def program_of(flow: Dataflow, guests: Sequence[Guest], library: Library) -> Program:
    return tuple(_Writer(flow, guests, library).statements(flow.kernel.body.block))
