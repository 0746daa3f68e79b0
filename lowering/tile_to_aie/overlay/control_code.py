"""Writes the control code with which a core runs one kernel.

Each number in it is a value of its own, so that kernels which differ only in their numbers have
the same code. It names the channels, and not one core's FIFOs.
"""

from collections.abc import Generator, Hashable, Sequence
from contextlib import contextmanager
from typing import TypeVar

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import IndexType, MemRefType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.hints import isa

from ....dialects.aie.attributes import FifoPort, SubviewType
from ....dialects.aie.fifo_uses import AcquireOp, ReleaseOp, SubviewAccessOp
from ....dialects.program.npu_overlay import Overlay
from ....dialects.tile.ops import CallOp
from ....support.ir.ir_types import memref_type, spec_of
from ....support.ir.labels import label_of
from ....support.ir.locations import leading_location
from ....support.maths.affine import Affine, Atom, FloorDivision, Var
from ....support.sizes import is_static
from ..outlining import Library
from .copies import OverlayChannel
from .core_functions import Argument, BufferSlice, bytes_spec, clearer, mover
from .plan import PhasePlan
from .statements import Compute, CoreStatement, Message, Repeat, object_bytes

_OpT = TypeVar("_OpT", bound=Operation)


class ControlCode:
    """The arguments of `block` are the core's own memory, its column, its row and the `numbers`."""

    def __init__(self, overlay: Overlay, own_bytes: int, library: Library) -> None:
        self._overlay, self._own_bytes, self._library = overlay, own_bytes, library
        self.block = Block(arg_types=[memref_type(bytes_spec(own_bytes)), IndexType(), IndexType()])
        self.numbers: list[int] = []
        self._point, self._values = self.block, dict[Hashable, SSAValue]()

    def structure(self) -> Hashable:
        """Equal for code that differs only in those of its numbers that are static."""
        blocks = (x for op in self.block.walk() for region in op.regions for x in region.blocks)
        values: list[SSAValue] = [x for block in (self.block, *blocks) for x in block.args]
        values += (result for op in self.block.walk() for result in op.results)
        number = {value: position for position, value in enumerate(values)}
        sizes = tuple(None if is_static(x) else x for x in self.numbers)
        return sizes, *(
            (op.name, *op.properties.items(), *op.result_types, *map(number.get, op.operands))
            for op in self.block.walk()
        )

    @property
    def sizes(self) -> list[int]:
        """Those of its numbers that are symbolic."""
        return [number for number in self.numbers if not is_static(number)]

    def drain(self, objects: int) -> None:
        """A column without work must still take what its rows get."""
        with self._repeating(objects):
            self._acquire(OverlayChannel.ROW)
            self._release(OverlayChannel.ROW)

    def run(self, plan: PhasePlan) -> None:
        own, column, row = self.block.args
        bound = plan.view.bound
        self._values[bound["columns"].index], self._values[bound["rows"].index] = column, row
        for buffer, offset in plan.memory.offsets.items():
            self._view(buffer, own, Affine.of(offset))
        self._body(plan.view.statements, plan)

    def _body(self, body: Sequence[CoreStatement], plan: PhasePlan) -> None:
        held = plan.memory.held
        for statement in body:
            bounding = [message for message, other in held.items() if other is statement]
            for message in bounding:
                if message.channel is OverlayChannel.RESULT:
                    self._hold(message, plan)
            match statement:
                case Repeat():
                    with self._repeating(statement.loop.trips) as index:
                        index.name_hint = statement.loop.label.data
                        self._values[statement.loop.index] = index
                        with self._only_if(statement.conditions):
                            self._body(statement.body, plan)
                case Compute():
                    with self._only_if(statement.masks):
                        self._call(statement.function, statement.arguments)
                case Message() if statement not in held:
                    self._move(statement, plan)
                case Message(channel=OverlayChannel.RESULT):
                    self._release(statement.channel)
                case Message():
                    self._hold(statement, plan)
            for message in bounding:
                if message.channel is not OverlayChannel.RESULT:
                    self._release(message.channel)

    @staticmethod
    def _starts(message: Message, plan: PhasePlan) -> list[Affine]:
        """Where this core's box of each copy is in the message."""
        starts, start = list[Affine](), 0
        for copy in message.copies:
            rows = plan.view.coordinate("rows")
            if copy.boxes == 1:
                rows = Affine()
            elif message.masks:
                rows %= copy.boxes  # An idle core's view must lie in the object too.
            starts.append(rows * copy.box_bytes + start)
            start += copy.stream_bytes
        return starts

    def _hold(self, message: Message, plan: PhasePlan) -> None:
        held = self._acquire(message.channel)
        is_partial = (
            message.masks or spec_of(message.copies[0].buffer).nbytes < message.object_bytes
        )
        if message.channel is OverlayChannel.RESULT and is_partial:
            self._call(clearer(message.object_bytes), [held])
        for copy, start in zip(message.copies, self._starts(message, plan), strict=True):
            self._view(copy.buffer, held, start)

    def _move(self, message: Message, plan: PhasePlan) -> None:
        size, inwards = message.object_bytes, message.channel is not OverlayChannel.RESULT
        function = mover(size, self._own_bytes, inwards=inwards)
        with self._repeating(message.objects) as index:
            self._values[message], held = index, self._acquire(message.channel)
            if message.masks and not inwards:
                self._call(clearer(size), [held])
            for copy, start in zip(message.copies, self._starts(message, plan), strict=True):
                first = start - Affine.of(Var(message, None)) * size
                end, shift = first + copy.box_bytes, plan.memory.offsets[copy.buffer] - first
                is_part = copy.box_bytes < message.size and message.objects > 1
                with self._only_if([*message.masks, *([first - size, -end] if is_part else ())]):
                    self._call(function, [held, self.block.args[0], first, end, shift])
            self._release(message.channel)

    def _add(self, op: _OpT) -> _OpT:
        self._point.add_op(op)
        return op

    def _number(self, number: int) -> SSAValue:
        self.numbers.append(number)
        return self.block.insert_arg(IndexType(), len(self.block.args))

    def _atom(self, atom: Atom) -> SSAValue:
        if isinstance(atom, Var):
            return self._values[atom.key]
        dividend, divisor = self._index(atom.operand), self._number(atom.divisor)
        quotient = self._add(arith.FloorDivSIOp(dividend, divisor)).result
        if isinstance(atom, FloorDivision):
            return quotient
        return self._add(arith.SubiOp(dividend, self._add(arith.MuliOp(quotient, divisor)))).result

    def _index(self, expression: Affine) -> SSAValue:
        terms = [
            self._atom(x)
            if c == 1
            else self._add(arith.MuliOp(self._atom(x), self._number(c))).result
            for x, c in expression.terms.items()
        ]
        if expression.constant != 0 or not terms:
            terms.append(self._number(expression.constant))
        total, *others = terms
        for term in others:
            total = self._add(arith.AddiOp(total, term)).result
        return total

    @contextmanager
    def _inside(self, block: Block) -> Generator[None]:
        outer, self._point = self._point, block
        yield
        block.add_op(scf.YieldOp())
        self._point = outer

    @contextmanager
    def _repeating(self, trips: int) -> Generator[SSAValue]:
        body = Block(arg_types=[IndexType()])
        start, stop, step = map(self._number, (0, trips, 1))
        self._add(scf.ForOp(start, stop, step, [], body))
        with self._inside(body):
            yield body.args[0]

    @contextmanager
    def _only_if(self, conditions: Sequence[Affine]) -> Generator[None]:
        if not conditions:
            yield
            return
        holds, *others = (
            self._add(
                arith.CmpiOp(self._index(x - x.constant), self._number(-x.constant), "slt")
            ).result
            for x in conditions
        )
        for other in others:
            holds = self._add(arith.AndIOp(holds, other)).result
        self._add(scf.IfOp(holds, [], Region(body := Block())))
        with self._inside(body):
            yield

    def _view(self, buffer: SSAValue, memory: SSAValue, start: Affine) -> None:
        view = self._add(
            memref.ViewOp(memory, self._index(start), [], memref_type(spec_of(buffer)))
        )
        view.result.name_hint, self._values[buffer] = label_of(buffer), view.result

    def _call(self, function: func.FuncOp, arguments: Sequence[Argument]) -> None:
        typed = list(map(self._as, arguments, function.function_type.inputs))
        call = self._add(CallOp(self._library.name_for(function.clone()), typed))
        call.location = leading_location(function.location)

    def _as(self, argument: Argument, type: Attribute) -> SSAValue:
        """A function may take a buffer as bytes."""
        if isinstance(argument, Affine):
            return self._index(argument)
        buffer, start = argument if isinstance(argument, BufferSlice) else (argument, None)
        if (value := self._values.get(buffer, buffer)).type == type and start is None:
            return value
        view = value.owner
        assert isinstance(view, memref.ViewOp) and isa(type, MemRefType)
        shift = view.byte_shift
        if start is not None:
            shift = self._add(arith.AddiOp(shift, self._index(start))).result
        return self._add(memref.ViewOp(view.source, shift, [], type)).result

    def _acquire(self, channel: OverlayChannel) -> SSAValue:
        type = memref_type(bytes_spec(object_bytes(self._overlay, channel)))
        acquire = self._add(AcquireOp(channel.value, _port(channel), 1, [SubviewType(type)]))
        held = self._add(SubviewAccessOp(acquire.held[0], 0, type)).result
        held.name_hint = channel.value
        return held

    def _release(self, channel: OverlayChannel) -> None:
        self._add(ReleaseOp(channel.value, _port(channel), 1))


def _port(channel: OverlayChannel) -> FifoPort:
    return FifoPort.PRODUCE if channel is OverlayChannel.RESULT else FifoPort.CONSUME
