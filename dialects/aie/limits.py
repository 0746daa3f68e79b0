"""Checks a design against what its device has. An error is located at the op that asks too much."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from xdsl.ir import Operation
from xdsl.traits import OpTrait

from ...support.devices.npu import WORD_BYTES, Position
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import naming
from .allocation import buffer_addresses, lock_ids, static_bd_ids
from .array import (
    CoreOp,
    DeviceOp,
    LogicalTileOp,
    MemOp,
    MemTileDmaOp,
    TileOp,
    TileProgram,
    can_reach,
    position_of,
)
from .bd import DmaBdOp
from .bd_limits import check_access, check_bd, check_pad_value, within
from .chains import BdChain, chain_of_task, chains_of
from .dma import ShimAllocationOp
from .fifo import FifoOp, LinkOp
from .fifo_limits import check_fifo, check_fifo_use
from .fifo_uses import FifoUse
from .flows import DMA, ChannelId, FlowOp, PacketPort
from .resources import BufferOp, LockOp, Resource, UseLockOp, lock_of
from .routing import routes_of
from .sequence import MemcpyOp, RtpWriteOp, SetLockOp, TransferOp, WaitOp
from .symbols import Symbols
from .tasks import AwaitTaskOp, Configure, SyncOp
from .windows import viewed_argument

_NO_TOKEN = "the task needs {issue_token = true}"


def check_design(device: DeviceOp) -> None:
    """One whose tiles are not all placed yet is checked once they are."""
    if any(isinstance(op, LogicalTileOp) for op in device.block.ops):
        return
    checker = _Checker(device)
    for op in device.body.walk():
        with naming(op):
            checker.check(op)
    for allocate in (buffer_addresses, lock_ids, static_bd_ids):
        allocate(device)
    routes_of(device)


class WithinLimits(OpTrait):
    """Makes `check_design` part of the verification of an `aie.device`."""

    def verify(self, op: Operation) -> None:
        assert isinstance(op, DeviceOp)
        check_design(op)


class _Checker:
    def __init__(self, device: DeviceOp) -> None:
        self._npu = device.npu
        self._symbols = Symbols(device)
        self._locks = Counter[Position]()
        self._bds = defaultdict[tuple[Position, int], set[DmaBdOp]](set)
        self._queued = Counter[ChannelId]()
        self._taken: set[object] = set()

    def check(self, op: Operation) -> None:
        match op:
            case TileOp():
                self._take(f"{self._tile(position_of(op.result))}", "is declared twice")
            case LockOp():
                self._lock(op)
            case UseLockOp() | SetLockOp():
                self._lock_value(op.value.value.data)
            case FlowOp():
                source, dest = map(self._channel, op.channels)
                self._take(f"{dest}", f"already receives a flow, so it cannot take {source} too")
            case PacketPort() if op.bundle.data == DMA:
                self._channel(op.channel)
            case Configure():
                self._chain(chain_of_task(op, self._symbols.channel_of(op)))
            case AwaitTaskOp() if isinstance(task := op.task.owner, Configure):
                if not task.issue_token:
                    raise TegulaError("waits for a token that is never issued", notes=[_NO_TOKEN])
            case SyncOp() if not op.dynamic:
                for channel in op.channels:
                    self._channel(channel)
            case ShimAllocationOp():
                self._channel(op.channel)
            case TileProgram():
                self._program(op)
            case FifoOp():
                check_fifo(op, self._npu)
            case LinkOp():
                for symbol in (*op.inputs, *op.outputs):
                    self._symbols.find(symbol, FifoOp)
            case FifoUse():
                check_fifo_use(op, self._symbols)
            case MemcpyOp():
                self._memcpy(op)
            case TransferOp():
                self._symbols.shim_end(op.channel)
            case WaitOp():
                self._symbols.shim_end(op.symbol)
            case RtpWriteOp():
                words = spec_of(self._symbols.find(op.buffer, BufferOp).result).nbytes // WORD_BYTES
                within("index", op.index.value.data, 0, words - 1, str(op.buffer))
            case _:
                pass

    def _tile(self, tile: Position) -> Position:
        within("column", tile.column, 0, self._npu.columns - 1, self._npu.name)
        within("row", tile.row, 0, self._npu.rows - 1, self._npu.name)
        return tile

    def _take(self, thing: str, otherwise: str) -> None:
        if thing in self._taken:
            raise TegulaError(f"is refused: {thing} {otherwise}")
        self._taken.add(thing)

    def _lock_value(self, value: int) -> None:
        within("the value", value, 0, self._npu.max_lock_value, "a lock")

    def _lock(self, lock: LockOp) -> None:
        limits = self._npu.limits(lock.position)
        self._locks[lock.position] += 1
        if (count := self._locks[lock.position]) > limits.locks:
            raise TegulaError(f"is lock {count} of {lock.position}, which has {limits.locks}")
        if lock.id is not None:
            within("the id", lock.id.value.data, 0, limits.locks - 1, f"a {limits.title}")
        self._lock_value(lock.initial)

    def _channel(self, channel: ChannelId) -> ChannelId:
        limits = self._npu.limits(self._tile(channel.tile))
        within("channel", channel.number, 0, limits.channels - 1, f"a {limits.title}")
        return channel

    def _program(self, program: TileProgram) -> None:
        tile = program.position
        needed = "memory" if isinstance(program, MemTileDmaOp) else "compute"
        if tile.kind != needed:
            has = self._npu.limits(tile).title
            raise TegulaError(f"needs a {self._npu.tiles[needed].title}, but {tile} is a {has}")
        if isinstance(program, MemOp | MemTileDmaOp):
            for chain in chains_of(program):
                with naming(chain.start):
                    self._static_chain(chain)
            return
        self._take(f"the core of {tile}", "already has a program")
        if isinstance(program, CoreOp) and program.stack_bytes is not None:
            limits = self._npu.limits(tile)
            within(
                "a stack of", program.stack_bytes, 0, limits.memory_bytes - 1, f"a {limits.title}"
            )
        for user, resource in _resources_used_in(program):
            if not can_reach(tile, resource.position):
                with naming(user):
                    reach = "its own tile and the CompTiles north, south and west of it"
                    raise TegulaError(f"uses {resource.title}, but {tile} reaches only {reach}")

    def _static_chain(self, chain: BdChain) -> None:
        channel = self._channel(chain.channel)
        if chain.pad_value:
            check_pad_value(channel, self._npu)
        self._queued[channel] += 1
        if self._queued[channel] > self._npu.queue_depth + 1:
            queue = f"runs one task and queues {self._npu.queue_depth}"
            raise TegulaError(f"is task {self._queued[channel]} of {channel}, which {queue}")
        ids = self._npu.bd_ids(channel.tile, channel.number)
        used = self._bds[channel.tile, ids.start]
        used.update(link.bd for link in chain.links)
        if len(used) > len(ids):
            owner = str(channel.tile)
            if self._npu.limits(channel.tile).bd_banks > 1:
                owner = f"{'odd' if channel.number % 2 else 'even'} channels of {owner}"
            raise TegulaError(f"brings {owner} to {len(used)} BDs, of {len(ids)}")
        self._chain(chain)

    def _chain(self, chain: BdChain) -> None:
        channel = self._channel(chain.channel)
        within("a repeat count of", chain.runs - 1, 0, self._npu.max_repeat - 1, "a task")
        ids = self._npu.bd_ids(channel.tile, channel.number)
        for link in chain.links:
            for use in filter(None, (link.acquire, link.release)):
                with naming(use):
                    self._reachable(channel, lock_of(use.lock))
            with naming(bd := link.bd):
                if isinstance(bd.buffer.owner, BufferOp):
                    self._reachable(channel, bd.buffer.owner)
                elif channel.tile.kind != "shim" or viewed_argument(bd.buffer) is None:
                    raise TegulaError("needs a buffer of its tile, or on a ShimTile an argument")
                if bd.bd_id is not None:
                    within("the id", bd.bd_id.value.data, ids.start, ids.stop - 1, str(channel))
                if not bd.dynamic:
                    check_bd(bd, channel, self._npu)

    def _reachable(self, channel: ChannelId, resource: Resource) -> None:
        own, other = channel.tile, resource.position
        beside = other.row == own.row and abs(other.column - own.column) == 1
        if other != own and not (
            beside and channel.number < self._npu.limits(own).neighbour_channels
        ):
            raise TegulaError(f"uses {resource.title}, which {channel} cannot reach")

    def _memcpy(self, memcpy: MemcpyOp) -> None:
        shim, _ = self._symbols.shim_end(memcpy.metadata)
        limits = self._npu.limits(shim)
        within("the id", memcpy.id.value.data, 0, limits.bds - 1, f"a {limits.title}")
        if memcpy.is_constant:
            start, (outer, *inner) = memcpy.access
            check_access(memcpy.buffer, start, outer, tuple(inner), shim, self._npu)


def _resources_used_in(core: TileProgram) -> Iterator[tuple[Operation, Resource]]:
    for op in core.body.walk():
        owners = (operand.owner for operand in op.operands)
        yield from ((op, owner) for owner in owners if isinstance(owner, Resource))
