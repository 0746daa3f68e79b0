"""What a core does for a kernel, as plain data: loops, calls, and the handing over of objects.

Each step says for each kernel that takes it what its numbers are, so kernels can share steps.
An expression's variables are `AXES` for the core's place, and a depth for a loop's index.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects import func
from xdsl.ir import SSAValue

from ....support.ir.ir_types import spec_of
from ....support.maths.affine import Affine, Var
from ....support.sizes import typical
from ..dataflow import AXES
from ..outlining import Library
from .copies import OverlayChannel, declaration, time_loops
from .core_functions import Argument, BufferSlice, clearer, mover
from .plan import PhasePlan
from .statements import Compute, CoreStatement, Message, Repeat

OWN = "own"

Expressions: TypeAlias = Mapping[int, Sequence[Affine]]
"""By the number of the kernel."""

CoreMemoryName: TypeAlias = OverlayChannel | str
"""`OWN`, or the channel whose object the core holds."""


@dataclass(frozen=True)
class FifoStep:
    channel: OverlayChannel
    acquires: bool


@dataclass(frozen=True)
class CallStep:
    """An argument that has a memory is a view, and its expression the offset in bytes."""

    callee: func.FuncOp
    memories: tuple[CoreMemoryName | None, ...]
    arguments: Expressions
    conditions: Expressions


@dataclass(frozen=True)
class LoopStep:
    label: str
    trips: Mapping[int, int]
    conditions: Expressions
    body: Sequence[CoreStep]


CoreStep: TypeAlias = FifoStep | CallStep | LoopStep


def draining(kernel: int, objects: int) -> list[CoreStep]:
    """A column without work must still take what its rows get."""
    body = [FifoStep(OverlayChannel.ROW, acquires) for acquires in (True, False)]
    return [LoopStep("drain", {kernel: objects}, {kernel: ()}, body)] if objects else []


def answering(kernel: int, size: int, library: Library) -> list[CoreStep]:
    """To give one object of zeros."""
    channel, clear = OverlayChannel.RESULT, library.shared(clearer(size))
    call = CallStep(clear, (channel,), {kernel: [Affine()]}, {kernel: ()})
    return [FifoStep(channel, acquires=True), call, FifoStep(channel, acquires=False)]


def calls_in(steps: Sequence[CoreStep], kernel: int) -> Counter[func.FuncOp]:
    """At most, and at the typical sizes."""
    calls = Counter[func.FuncOp]()
    for step in steps:
        if isinstance(step, CallStep):
            calls[step.callee] += 1
        elif isinstance(step, LoopStep):
            trips = typical(step.trips[kernel])
            calls.update({callee: trips * n for callee, n in calls_in(step.body, kernel).items()})
    return calls


class StepWriter:
    def __init__(self, plan: PhasePlan, kernel: int, own_bytes: int, library: Library) -> None:
        self._plan, self._kernel, self._own_bytes, self._library = plan, kernel, own_bytes, library
        self._keys: dict[Hashable, Hashable] = {plan.view.bound[x].index: x for x in AXES}
        self._places: dict[SSAValue, tuple[CoreMemoryName, Affine]] = {
            buffer: (OWN, Affine.of(offset)) for buffer, offset in plan.memory.offsets.items()
        }
        self.steps = list(self._body(plan.view.statements, 0))

    def _body(self, body: Sequence[CoreStatement], depth: int) -> Iterator[CoreStep]:
        held = self._plan.memory.held
        for statement in body:
            bounded = [message for message, other in held.items() if other is statement]
            for message in bounded:
                if message.channel is OverlayChannel.RESULT:
                    yield from self._hold(message)
            match statement:
                case Repeat(loop):
                    self._keys[loop.index] = depth
                    trips, conditions = {self._kernel: loop.trips}, self._own(statement.conditions)
                    inner = list(self._body(statement.body, depth + 1))
                    yield LoopStep(loop.label.data, trips, conditions, inner)
                case Compute():
                    places = list(map(self._place, statement.arguments))
                    yield self._call(statement.function, places, statement.masks)
                case Message() if statement not in held:
                    yield self._move(statement, depth)
                case Message(channel=OverlayChannel.RESULT):
                    yield FifoStep(statement.channel, acquires=False)
                case Message():
                    yield from self._hold(statement)
            for message in bounded:
                if message.channel is not OverlayChannel.RESULT:
                    yield FifoStep(message.channel, acquires=False)

    def _starts(self, message: Message) -> Iterator[Affine]:
        """Where this core's box of each copy is in the message."""
        start, row = Affine(), self._plan.view.coordinate("rows")
        for copy in message.copies:
            yield start + row * copy.box_bytes if copy.boxes > 1 else start
            start += copy.stream_bytes

    def _hold(self, message: Message) -> Iterator[CoreStep]:
        yield FifoStep(message.channel, acquires=True)
        for copy, start in zip(message.copies, self._starts(message), strict=True):
            self._places[copy.buffer] = message.channel, start
        first = message.copies[0]
        is_short = spec_of(first.buffer).nbytes < message.object_bytes
        has_junk = message.masks or first.conditions or is_short
        if message.channel is OverlayChannel.RESULT and has_junk:
            yield self._clear(message)

    def _clear(self, message: Message) -> CallStep:
        return self._call(clearer(message.object_bytes), [(message.channel, Affine())], ())

    def _move(self, message: Message, depth: int) -> LoopStep:
        size, inwards = message.object_bytes, message.channel is not OverlayChannel.RESULT
        function, self._keys[message] = mover(size, self._own_bytes, inwards=inwards), depth
        done = Affine.of(Var(message, None)) * size if message.objects > 1 else Affine()
        body: list[CoreStep] = [FifoStep(message.channel, acquires=True)]
        if message.masks and not inwards:
            body.append(self._clear(message))
        for copy, start in zip(message.copies, self._starts(message), strict=True):
            skipped, (_, offset) = done - start, self._places[copy.buffer]
            # Junk does no harm in a buffer that is new in each iteration.
            is_new = time_loops(declaration(copy.buffer)) == time_loops(copy.nest)
            conditions = [] if inwards and is_new else [*message.masks]
            if message.objects > 1 and copy.box_bytes < message.size:
                conditions += [-skipped - size, skipped - copy.box_bytes]
            numbers = ((None, x) for x in (skipped, Affine.of(copy.box_bytes), offset))
            places = [(message.channel, Affine()), (OWN, Affine()), *numbers]
            body.append(self._call(function, places, conditions))
        body.append(FifoStep(message.channel, acquires=False))
        return LoopStep("object", {self._kernel: message.objects}, self._own(()), body)

    def _place(self, argument: Argument) -> tuple[CoreMemoryName | None, Affine]:
        if isinstance(argument, Affine):
            return None, argument
        buffer, start = argument if isinstance(argument, BufferSlice) else (argument, Affine())
        memory, offset = self._places[buffer]
        return memory, offset + start

    def _own(self, expressions: Sequence[Affine]) -> Expressions:
        renamed = (x.renamed(lambda var: Var(self._keys[var.key], None)) for x in expressions)
        return {self._kernel: list(renamed)}

    def _call(
        self,
        function: func.FuncOp,
        places: Sequence[tuple[CoreMemoryName | None, Affine]],
        conditions: Sequence[Affine],
    ) -> CallStep:
        memories, arguments = tuple(x for x, _ in places), self._own([x for _, x in places])
        return CallStep(self._library.shared(function), memories, arguments, self._own(conditions))
