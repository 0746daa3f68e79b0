"""Builds the `aie.device` of an overlay: its channels, and cores with the kernels' programs."""

import functools
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr
from xdsl.ir import Operation, SSAValue

from ....dialects.aie.array import CoreOp, DeviceOp, TileOp
from ....dialects.aie.fifo import Endpoint, FifoOp, LinkOp
from ....dialects.aie.resources import BufferOp, LockOp
from ....dialects.aie.sequence import RtpWriteOp, SetLockOp
from ....dialects.program.npu_overlay import INPUT_DEPTH, JOIN_DEPTH
from ....passes.aie.costs.program_size import START_UP, function_size
from ....support.devices.npu import FIRST_COMPUTE_ROW, Npu, Position
from ....support.ir.ir_types import memref_type, tensor_type
from ....support.ir.locations import inherit_location, leading_location
from ....support.tensors.elements import Array, TensorSpec
from ..dataflow import ALIGNMENT, refusal
from ..outlining import Library
from .column_programs import FIRST_SIZE, ColumnPrograms
from .control_code import ControlCode
from .copies import OverlayChannel
from .core_functions import bytes_spec
from .plan import PhasePlan
from .sequence_numbers import SequenceNumbers
from .shim_tasks import ShimStream

_COUNTER_BYTES = 256  # Of L1, for a core's place in each FIFO, and the alignment of its tables.


def fifo_name(stream: ShimStream) -> str:
    return f"{stream.channel.value}{stream.number}"


def _table(tile: SSAValue, numbers: Array) -> BufferOp:
    spec = TensorSpec.of(numbers)
    initial = DenseIntOrFPElementsAttr.new([tensor_type(spec), BytesAttr(numbers.tobytes())])
    return BufferOp(tile, memref_type(spec), initial)


class OverlayPrograms:
    """What the cores hold for these launches, which all have the same overlay."""

    def __init__(self, launches: Sequence[PhasePlan], npu: Npu) -> None:
        self.overlay, self.library = launches[0].overlay, Library()
        self.own_bytes = max(ALIGNMENT, *(plan.memory.own_bytes for plan in launches))
        code = functools.cache(self._code)
        shared = functools.cache(ColumnPrograms)
        self.columns = [
            shared(tuple(code(plan, column < plan.columns) for plan in launches))
            for column in range(max(plan.columns for plan in launches))
        ]
        self._first, self._npu = launches[0].kernel, npu

    def _code(self, plan: PhasePlan, is_working: bool) -> ControlCode:
        code = ControlCode(self.overlay, self.own_bytes, self.library)
        if is_working:
            code.run(plan)
        elif objects := plan.objects(OverlayChannel.ROW):
            code.drain(objects)
        return code

    def program_bytes(self) -> int:
        """An estimate, for the cores that have the most."""
        functions = (function_size(x, self._npu) for x in self.library.functions.values())
        control = (x.control_size(self._npu) for x in set(self.columns))
        return (sum(functions, START_UP) + max(control, key=lambda size: size.bytes)).bytes

    def require_room(self) -> None:
        """Refuses programs and tables that a core cannot hold."""
        if (needs := self.program_bytes()) > (has := self._npu.program_bytes):
            needed = f"the programs of its overlay take an estimated {needs} bytes"
            raise refusal(self._first, f"{needed}, but a core has {has}")
        tables = max(x.order.nbytes + x.parameters.nbytes for x in self.columns) + _COUNTER_BYTES
        if tables > (has := self.overlay.free_bytes(self._npu) - self.own_bytes):
            raise refusal(self._first, f"its overlay's tables need {tables} bytes, but have {has}")


class OverlayDesign:
    def __init__(self, launches: Sequence[PhasePlan], npu: Npu) -> None:
        self._npu, self._programs = npu, OverlayPrograms(launches, npu)
        self._programs.require_room()
        self._tiles: dict[Position, TileOp] = {}
        self._starts: list[tuple[str, SSAValue, ColumnPrograms]] = []
        self.functions = list(self._programs.library.functions.values())
        columns, rows = range(len(self._programs.columns)), range(npu.compute_rows)
        used = {message.channel for plan in launches for message in plan.messages}
        ops: list[Operation] = [*self.functions]
        if OverlayChannel.ROW in used:
            ops += (self._row_fifo(row) for row in rows)
        if OverlayChannel.COLUMN in used:
            ops += (self._column_fifo(column) for column in columns)
        ops += (op for column in columns for op in self._result_fifos(column))
        ops += (op for column in columns for row in rows for op in self._core(column, row))
        self.device = DeviceOp(npu.name)
        self.device.change(npu.changes)
        self.device.block.add_ops([*(self._tiles[x] for x in sorted(self._tiles)), *ops])
        inherit_location(self.device, leading_location(launches[0].kernel.location))

    def start(self, first: int, end: int, numbers: SequenceNumbers) -> None:
        """Add the commands that have the cores run these of the launches."""
        for span, lock, programs in self._starts:
            numbers.block.add_ops([RtpWriteOp(span, 0, first), RtpWriteOp(span, 1, end)])
            needed = {size for code in set(programs.launches[first:end]) for size in code.sizes}
            for slot, size in enumerate(programs.sizes, FIRST_SIZE):
                if size in needed:
                    (write := RtpWriteOp(span, slot, 0)).give("value", numbers.word(size))
                    numbers.block.add_op(write)
            numbers.block.add_op(SetLockOp(lock, 1))

    def _tile(self, column: int, row: int) -> SSAValue:
        position = Position(column, row)
        return self._tiles.setdefault(position, TileOp(position)).result

    def _broadcast(
        self, stream: ShimStream, shim: int, cores: Sequence[tuple[int, int]], size: int
    ) -> FifoOp:
        tiles = [self._tile(shim, 0), *(self._tile(x, FIRST_COMPUTE_ROW + y) for x, y in cores)]
        ends = [Endpoint(tile, INPUT_DEPTH) for tile in tiles]
        return FifoOp(fifo_name(stream), ends, memref_type(bytes_spec(size)))

    def _row_fifo(self, row: int) -> FifoOp:
        """The rows' streams are spread over the ShimTiles."""
        shim = row * self._npu.columns // self._npu.compute_rows
        cores = [(column, row) for column in range(len(self._programs.columns))]
        stream, size = ShimStream(OverlayChannel.ROW, row), self._programs.overlay.row_bytes
        return self._broadcast(stream, shim, cores, size)

    def _column_fifo(self, column: int) -> FifoOp:
        cores = [(column, row) for row in range(self._npu.compute_rows)]
        stream, size = (
            ShimStream(OverlayChannel.COLUMN, column),
            self._programs.overlay.column_bytes,
        )
        return self._broadcast(stream, column, cores, size)

    def _result_fifos(self, column: int) -> list[Operation]:
        overlay, rows = self._programs.overlay, range(self._npu.compute_rows)
        name, size = fifo_name(ShimStream(OverlayChannel.RESULT, column)), overlay.result_bytes
        shim, memory = (Endpoint(self._tile(column, row), JOIN_DEPTH) for row in (0, 1))
        parts = [
            FifoOp(
                f"{name}.r{row}",
                [
                    Endpoint(self._tile(column, FIRST_COMPUTE_ROW + row), overlay.result_depth),
                    memory,
                ],
                memref_type(bytes_spec(size)),
            )
            for row in rows
        ]
        joined = FifoOp(name, [memory, shim], memref_type(bytes_spec(len(rows) * size)))
        link = LinkOp([x.sym_name.data for x in parts], [name], [row * size for row in rows])
        return [*parts, joined, link]

    def _core(self, column: int, row: int) -> list[Operation]:
        tile, programs = self._tile(column, FIRST_COMPUTE_ROW + row), self._programs.columns[column]
        memories = {
            "start": LockOp(tile, 0),
            "span": _table(tile, np.zeros(FIRST_SIZE + len(programs.sizes), np.int32)),
            "order": _table(tile, programs.order),
            "parameters": _table(tile, programs.parameters),
            "own": BufferOp(tile, memref_type(bytes_spec(self._programs.own_bytes))),
        }
        label = f"c{column}r{row}"
        values = {name: op.named(f"{name}.{label}").result for name, op in memories.items()}
        self._starts.append((f"span.{label}", values["start"], programs))
        streams = zip(OverlayChannel, (row, column, column), strict=True)
        fifos = {channel.value: fifo_name(ShimStream(channel, n)) for channel, n in streams}
        fifos[OverlayChannel.RESULT.value] += f".r{row}"
        return [*memories.values(), CoreOp(tile, programs.core_body(values, (column, row), fifos))]
