"""Builds the `aie.device` of an overlay: its channels, and cores with the kernels' programs."""

from collections.abc import Sequence

from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr
from xdsl.ir import Operation, SSAValue
from xdsl.transforms.common_subexpression_elimination import cse

from ....dialects.aie.addressing import Dim, as_task
from ....dialects.aie.array import CoreOp, DeviceOp, TileOp
from ....dialects.aie.fifo import Endpoint, FifoOp, LinkOp
from ....dialects.aie.resources import BufferOp, LockOp
from ....dialects.aie.sequence import RtpWriteOp, SetLockOp
from ....dialects.program.npu_overlay import INPUT_DEPTH, JOIN_DEPTH
from ....support.devices.npu import FIRST_COMPUTE_ROW, WORD_BYTES, Npu, Position
from ....support.ir.ir_types import memref_type, tensor_type
from ....support.ir.locations import inherit_location, leading_location
from ....support.tensors.elements import Array, TensorSpec
from .address_streams import JUNK, StreamPiece
from .copies import OverlayChannel
from .core_functions import bytes_spec
from .core_tables import FIRST_SIZE, IS_IDLE, OverlayPrograms
from .plan import PhasePlan
from .sequence_numbers import SequenceNumbers
from .shim_tasks import ShimStream, ShimTask
from .statements import object_bytes


def fifo_name(stream: ShimStream) -> str:
    return f"{stream.channel.value}{stream.number}"


def _table(tile: SSAValue, numbers: Array) -> BufferOp:
    spec = TensorSpec.of(numbers)
    initial = DenseIntOrFPElementsAttr.new([tensor_type(spec), BytesAttr(numbers.tobytes())])
    return BufferOp(tile, memref_type(spec), initial)


class OverlayDesign:
    def __init__(self, launches: Sequence[PhasePlan], npu: Npu) -> None:
        self._npu, self._programs = npu, OverlayPrograms(launches, npu)
        self._programs.require_room()
        self._launches = launches
        self._tiles: dict[Position, TileOp] = {}
        self._starts: list[tuple[str, SSAValue, int]] = []
        self.functions = list(self._programs.library.functions.values())
        columns, rows = range(self._programs.columns), range(npu.compute_rows)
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

    def answers(self, first: int, end: int) -> list[ShimTask]:
        """The tasks that take one object from each column that has no work in these launches."""
        words = self._npu.compute_rows * self._programs.overlay.result_bytes // WORD_BYTES
        stretch = StreamPiece(JUNK, 0, as_task([Dim(words, 1)], WORD_BYTES, self._npu))
        idle = range(self._working(first, end), self._programs.columns)
        return [ShimTask(ShimStream(OverlayChannel.RESULT, column), stretch) for column in idle]

    def _working(self, first: int, end: int) -> int:
        return max(plan.columns for plan in self._launches[first:end])

    def start(self, first: int, end: int, numbers: SequenceNumbers) -> None:
        """Add the commands that have the cores run these of the launches."""
        working = self._working(first, end)
        for span, lock, column in self._starts:
            numbers.block.add_ops([RtpWriteOp(span, 0, first), RtpWriteOp(span, 1, end)])
            if column >= self._programs.busy_columns:
                numbers.block.add_op(RtpWriteOp(span, IS_IDLE, int(column >= working)))
            needed = self._programs.sizes_in(column, first, end)
            for slot, size in enumerate(self._programs.sizes, FIRST_SIZE):
                if size in needed:
                    (write := RtpWriteOp(span, slot, 0)).give("value", numbers.word(size))
                    numbers.block.add_op(write)
            numbers.block.add_op(SetLockOp(lock, 1))

    def _tile(self, column: int, row: int) -> SSAValue:
        position = Position(column, row)
        return self._tiles.setdefault(position, TileOp(position)).result

    def _broadcast(self, stream: ShimStream, shim: int, cores: Sequence[tuple[int, int]]) -> FifoOp:
        size = object_bytes(self._programs.overlay, stream.channel)
        tiles = [self._tile(shim, 0), *(self._tile(x, FIRST_COMPUTE_ROW + y) for x, y in cores)]
        ends = [Endpoint(tile, INPUT_DEPTH) for tile in tiles]
        return FifoOp(fifo_name(stream), ends, memref_type(bytes_spec(size)))

    def _row_fifo(self, row: int) -> FifoOp:
        """The rows' streams are spread over the ShimTiles."""
        shim = row * self._npu.columns // self._npu.compute_rows
        cores = [(column, row) for column in range(self._programs.columns)]
        return self._broadcast(ShimStream(OverlayChannel.ROW, row), shim, cores)

    def _column_fifo(self, column: int) -> FifoOp:
        cores = [(column, row) for row in range(self._npu.compute_rows)]
        return self._broadcast(ShimStream(OverlayChannel.COLUMN, column), column, cores)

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
        tile, programs = self._tile(column, FIRST_COMPUTE_ROW + row), self._programs
        memories = {
            "start": LockOp(tile, 0),
            **{name: _table(tile, x) for name, x in programs.tables(column, row).items()},
            "own": BufferOp(tile, memref_type(bytes_spec(programs.own_bytes))),
        }
        label = f"c{column}r{row}"
        values = {name: op.named(f"{name}.{label}").result for name, op in memories.items()}
        self._starts.append((f"span.{label}", values["start"], column))
        streams = zip(OverlayChannel, (row, column, column), strict=True)
        fifos = {channel.value: fifo_name(ShimStream(channel, n)) for channel, n in streams}
        fifos[OverlayChannel.RESULT.value] += f".r{row}"
        core = CoreOp(tile, programs.core_body(values, column, row, fifos))
        cse(core.body)  # Numbers that differ among the cores may be equal in this one.
        return [*memories.values(), core]
