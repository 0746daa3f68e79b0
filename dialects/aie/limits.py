"""Checks a design against what its device has. An error is placed at the op that asks too much."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from ...support.devices.npu import WORD_BYTES, Position
from ...support.errors import TegulaError
from ...support.ir_types import spec_of
from ...support.locations import naming
from ...support.rewriting import ancestors
from . import patterns
from .array import (
    BufferOp,
    CoreOp,
    DeviceOp,
    FlowOp,
    LockOp,
    MemOp,
    MemTileDmaOp,
    Resource,
    TileOp,
    TileProgram,
    UseLockOp,
    can_reach,
    lock_of,
    position_of,
)
from .attributes import Direction
from .dma import Chain, ChannelId, DmaBdOp, ShimAllocationOp, chains_of, ends_of
from .fifo import AcquireOp, FifoOp, FifoUse, LinkOp
from .routing import routes_of
from .sequence import MemcpyOp, RtpWriteOp, SetLockOp, TransferOp, WaitOp
from .symbols import Symbols

_LISTED_BUFFERS = 8


def check_design(device: DeviceOp) -> None:
    checker = _Checker(device)
    for op in device.body.walk():
        with naming(op):
            checker.check(op)
    checker.check_memories()
    routes_of(device)


def _within(what: str, value: int, low: int, high: int, owner: str) -> None:
    if not low <= value <= high:
        raise TegulaError(f"has {what} {value}, but {owner} allows {low} to {high}")


class _Checker:
    def __init__(self, device: DeviceOp) -> None:
        self._npu = device.npu
        self._symbols = Symbols(device)
        self._buffers = defaultdict[Position, list[BufferOp]](list)
        self._locks = Counter[Position]()
        self._bds = defaultdict[tuple[Position, int], set[DmaBdOp]](set)
        self._queued = Counter[ChannelId]()
        self._taken: set[object] = set()

    def check(self, op: Operation) -> None:
        match op:
            case TileOp():
                tile = position_of(op.result)
                _within("column", tile.column, 0, self._npu.columns - 1, self._npu.name)
                _within("row", tile.row, 0, self._npu.rows - 1, self._npu.name)
                self._take(f"{tile}", "is declared twice")
            case BufferOp():
                self._buffers[op.position].append(op)
            case LockOp():
                self._lock(op)
            case UseLockOp() | SetLockOp():
                self._lock_value(op.value.value.data)
            case FlowOp():
                source, dest = map(self._channel, ends_of(op))
                self._take(f"{dest}", f"already receives a flow, so it cannot take {source} too")
            case ShimAllocationOp():
                self._channel(op.channel)
            case TileProgram():
                self._program(op)
            case FifoOp():
                self._fifo(op)
            case LinkOp():
                for symbol in (*op.inputs, *op.outputs):
                    self._symbols.find(symbol, FifoOp)
            case FifoUse():
                self._fifo_use(op)
            case MemcpyOp():
                self._memcpy(op)
            case TransferOp():
                self._symbols.shim_end(op.channel)
            case WaitOp():
                self._symbols.shim_end(op.symbol)
            case RtpWriteOp():
                words = spec_of(self._symbols.find(op.buffer, BufferOp).result).nbytes // WORD_BYTES
                _within("index", op.index.value.data, 0, words - 1, str(op.buffer))
            case _:
                pass

    def _take(self, thing: str, otherwise: str) -> None:
        if thing in self._taken:
            raise TegulaError(f"is refused: {thing} {otherwise}")
        self._taken.add(thing)

    def _lock_value(self, value: int) -> None:
        _within("the value", value, 0, self._npu.max_lock_value, "a lock")

    def _lock(self, lock: LockOp) -> None:
        limits = self._npu.limits(lock.position)
        self._locks[lock.position] += 1
        if (count := self._locks[lock.position]) > limits.locks:
            raise TegulaError(f"is lock {count} of {lock.position}, which has {limits.locks}")
        if lock.id is not None:
            _within("the id", lock.id.value.data, 0, limits.locks - 1, f"a {limits.title}")
            self._take(f"lock {lock.id.value.data} of {lock.position}", "is declared twice")
        self._lock_value(lock.initial)

    def _channel(self, channel: ChannelId) -> ChannelId:
        limits = self._npu.limits(channel.tile)
        _within("channel", channel.number, 0, limits.channels - 1, f"a {limits.title}")
        return channel

    def _program(self, program: TileProgram) -> None:
        tile, needed = (
            program.position,
            "memory" if isinstance(program, MemTileDmaOp) else "compute",
        )
        if tile.kind != needed:
            has = self._npu.limits(tile).title
            raise TegulaError(f"needs a {self._npu.tiles[needed].title}, but {tile} is a {has}")
        if isinstance(program, MemOp | MemTileDmaOp):
            for chain in chains_of(program):
                with naming(chain.start):
                    self._chain(chain)
            return
        self._take(f"the core of {tile}", "already has a program")
        for user, resource in _resources_used_in(program):
            if not can_reach(tile, resource.position):
                with naming(user):
                    reach = "its own tile and the CompTiles north, south and west of it"
                    raise TegulaError(f"uses {resource.title}, but {tile} reaches only {reach}")

    def _chain(self, chain: Chain) -> None:
        channel, limits = self._channel(chain.channel), self._npu.limits(chain.channel.tile)
        _within("a repeat count of", chain.runs - 1, 0, self._npu.max_repeat - 1, "a task")
        self._queued[channel] += 1
        if self._queued[channel] > self._npu.queue_depth + 1:
            queue = f"runs one task and queues {self._npu.queue_depth}"
            raise TegulaError(f"is task {self._queued[channel]} of {channel}, which {queue}")
        bank, size = channel.number % limits.bd_banks, limits.bds // limits.bd_banks
        used = self._bds[channel.tile, bank]
        used.update(link.bd for link in chain.links)
        if len(used) > size:
            sharers = f"{('even', 'odd')[bank]} channels of " * (limits.bd_banks > 1)
            raise TegulaError(f"brings {sharers}{channel.tile} to {len(used)} BDs, of {size}")
        for link in chain.links:
            for use in filter(None, (link.acquire, link.release)):
                with naming(use):
                    self._reachable(channel, lock_of(use.lock))
            with naming(link.bd):
                self._bd(link.bd, channel)
                if isa(number := link.bd.attributes.get("bd_id"), IntegerAttr):
                    first = bank * size
                    _within("the id", number.value.data, first, first + size - 1, str(channel))

    def _reachable(self, channel: ChannelId, resource: Resource) -> None:
        own, other = channel.tile, resource.position
        beside = other.row == own.row and abs(other.column - own.column) == 1
        if other != own and not (
            beside and channel.number < self._npu.limits(own).neighbour_channels
        ):
            raise TegulaError(f"uses {resource.title}, which {channel} cannot reach")

    def _bd(self, bd: DmaBdOp, channel: ChannelId) -> None:
        assert isinstance(bd.buffer.owner, BufferOp)
        self._reachable(channel, bd.buffer.owner)
        self._access(bd.buffer, bd.offset.value.data, bd.pattern, channel.tile)
        if not bd.padding:
            return
        limits, element = self._npu.limits(channel.tile), spec_of(bd.buffer).element
        if channel.direction != Direction.MM2S or not limits.max_padding:
            raise TegulaError("has padding, which only a MemTile adds, and only when it sends")
        if len(bd.padding) != len(bd.pattern):
            raise TegulaError(
                f"has {len(bd.pattern)} dimensions, but padding for {len(bd.padding)}"
            )
        allowed = [*limits.max_padding, *[0] * len(bd.padding)]
        total = 1
        for depth, (dim, pads) in enumerate(zip(bd.pattern[::-1], bd.padding[::-1], strict=True)):
            total *= dim.size + sum(pads)
            for pad in pads:
                steps = pad if depth else patterns.words("padding", pad, element.size)
                _within("a padding of", steps, 0, allowed[depth], f"dimension {depth}")
        if total != bd.len.value.data:
            raise TegulaError(f"has a length of {bd.len.value.data}, but pads to {total} elements")

    def _access(
        self, buffer: SSAValue, start: int, pattern: patterns.Pattern, tile: Position
    ) -> None:
        spec = spec_of(buffer)
        patterns.words("an offset", start, spec.element.size)
        patterns.check(pattern, spec.element.size, self._npu.limits(tile))
        end = start + patterns.reach(pattern)
        if start < 0 or end > spec.count:
            raise TegulaError(f"reaches elements {start} to {end - 1} of a buffer of {spec.count}")

    def _memcpy(self, memcpy: MemcpyOp) -> None:
        shim, _ = self._symbols.shim_end(memcpy.metadata)
        limits, (start, (outer, *inner)) = self._npu.limits(shim), memcpy.access
        _within("the id", memcpy.id.value.data, 0, limits.bds - 1, f"a {limits.title}")
        if outer.stride and outer.size > 1:
            _within("an iteration of", outer.size, 1, self._npu.max_iteration, "a BD")
            step = patterns.words("a stride", outer.stride, spec_of(memcpy.buffer).element.size)
            _within("a step, in words, of", step, 1, limits.max_step_words, f"a {limits.title}")
        _within("a repeat of", outer.size, 1, self._npu.max_repeat, "a task")
        for run in {0, outer.size - 1}:
            self._access(memcpy.buffer, start + run * outer.stride, tuple(inner), shim)

    def _fifo(self, fifo: FifoOp) -> None:
        if options := [name for name in fifo.attributes if "." not in name]:
            raise TegulaError(f"has the option '{options[0]}', which is not supported")
        for end in fifo.endpoints:
            if end.pattern and end.position.kind == "shim":
                raise TegulaError("has dimensions on a ShimTile; the runtime sequence gives those")
            if end.pattern:
                size = spec_of(fifo.type.object).element.size
                patterns.check(end.pattern, size, self._npu.limits(end.position))

    def _fifo_use(self, use: FifoUse) -> None:
        fifo = self._symbols.find(use.fifo, FifoOp)
        core = next(op for op in ancestors(use) if isinstance(op, CoreOp))
        end = fifo.endpoints[fifo.end_at(core.position, use.port.data)]
        if use.count > end.depth:
            raise TegulaError(
                f"asks for {use.count} objects, but {use.fifo} holds {end.depth} here"
            )
        if isinstance(use, AcquireOp) and use.subview.type.object != fifo.type.object:
            raise TegulaError(f"gives {use.subview.type.object}, not {fifo.type.object}")

    def check_memories(self) -> None:
        for tile, buffers in self._buffers.items():
            limits = self._npu.limits(tile)
            sizes = {b: -(-spec_of(b.result).nbytes // WORD_BYTES) * WORD_BYTES for b in buffers}
            available = limits.usable_bytes
            if sum(sizes.values()) > available:
                largest = sorted(buffers, key=lambda buffer: -sizes[buffer])[:_LISTED_BUFFERS]
                needs = f"{sum(sizes.values())} bytes, but a {limits.title} has {available}"
                notes = [f"{sizes[buffer]:>7} bytes: {buffer.title}" for buffer in largest]
                with naming(largest[0]):
                    raise TegulaError(f"does not fit: {tile} needs {needs}", notes=notes)


def _resources_used_in(core: TileProgram) -> Iterator[tuple[Operation, Resource]]:
    for op in core.body.walk():
        owners = (operand.owner for operand in op.operands)
        yield from ((op, owner) for owner in owners if isinstance(owner, Resource))
