"""Checks a design against what its device has. An error is located at the op that asks too much."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from xdsl.dialects import func
from xdsl.ir import Operation
from xdsl.traits import OpTrait

from ...support.devices.npu import WORD_BYTES, Position, TileKind
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import naming
from ...support.ir.rewriting import ancestors
from . import toolchain
from .allocation import buffer_addresses, lock_ids, static_bd_ids
from .array import (
    AnyTile,
    CoreOp,
    DeviceOp,
    LogicalTileOp,
    MemOp,
    MemTileDmaOp,
    TileOp,
    TileProgram,
    can_reach,
    position_of,
    tile_kind,
)
from .bd import DmaBdOp
from .bd_limits import check_bd, check_memcpy, check_pad_value, within
from .chains import BdChain, chain_of_task, chains_of
from .core_ports import cascade_sides
from .dma import ShimAllocationOp, Start
from .fifo import FifoOp, LinkOp
from .fifo_limits import check_fifo, check_fifo_use
from .fifo_uses import FifoUse
from .flows import CONTROL, CORE, DMA, TRACE, ChannelId, FlowOp, PacketPort
from .resources import BufferOp, LockOp, Resource, UseLockOp, lock_of
from .routing import routes_of
from .sequence import MemcpyOp, RtpWriteOp, SetLockOp, WaitOp
from .symbols import Symbols
from .tasks import AwaitTaskOp, Configure, FreeTaskOp, SyncOp
from .transfer import TransferOp
from .unmodelled import check_attributes
from .windows import viewed_argument

_NO_TOKEN = "the task needs {issue_token = true}"

# The stream ports besides the DMA's, by kind of tile. Source: mlir-aie's AIETargetModel.
_PORTS: dict[str, dict[TileKind, int]] = {
    CORE: {"compute": 1},
    CONTROL: {"compute": 1, "memory": 1, "shim": 1},
    TRACE: {"compute": 2, "memory": 1, "shim": 1},
}


def check_design(device: DeviceOp) -> None:
    """One whose tiles are not all placed yet has its limits checked once they are."""
    is_placed = not any(isinstance(op, LogicalTileOp) for op in device.block.ops)
    checker = _Checker(device)
    for op in device.walk():
        with naming(op):
            check_attributes(op)
            if is_placed or isinstance(op, AnyTile):
                checker.check(op)
    if is_placed:
        checker.check_allocation(device)
        cascade_sides(device)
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
        self._chains = list[BdChain]()
        self._is_for_toolchain = not toolchain.is_derived(device)

    def check(self, op: Operation) -> None:
        match op:
            case TileOp():
                self._tile(position_of(op.result))
            case LogicalTileOp():
                self._open_tile(op)
            case func.FuncOp():
                toolchain.check_linking(op)
            case LockOp():
                self._lock(op)
            case UseLockOp() | SetLockOp():
                self._lock_value(op.value.value.data)
                if isinstance(op, UseLockOp) and op.is_skipped and not _is_lasting(op):
                    raise TegulaError("has 'acq_en', which only a tile's DMA program honours")
            case FlowOp():
                source, dest = map(self._channel, op.channels)
                self._take(f"{dest}", f"already receives a flow, so it cannot take {source} too")
            case PacketPort() if op.bundle.data in (DMA, *_PORTS):
                self._channel(op.channel)
            case Configure():
                self._chain(chain := chain_of_task(op, self._symbols.channel_of(op)))
                if not chain.links:
                    raise TegulaError("needs a BD")
                _require_all_run(op, [chain])
                _check_successors(chain, {x.bd: x.bd.number for x in chain.links})
            case FreeTaskOp() if self._is_for_toolchain:
                toolchain.check_free(op)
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

    def _open_tile(self, tile: LogicalTileOp) -> None:
        (column, row), kind = tile.wishes, tile_kind(tile.result)
        wish = self._tile(Position(column or 0, row or 0))
        if row is not None and wish.kind != kind:
            has = f"row {row} has the {self._npu.limits(wish).title}s"
            raise TegulaError(f"is a {self._npu.tiles[kind].title}, but {has}")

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
        if channel.bundle == DMA:
            within("channel", channel.number, 0, limits.channels - 1, f"a {limits.title}")
        elif count := _PORTS[channel.bundle].get(channel.tile.kind):
            within(f"{channel.bundle} port", channel.number, 0, count - 1, f"a {limits.title}")
        else:
            raise TegulaError(f"uses a {channel.bundle} port, which a {limits.title} lacks")
        return channel

    def _program(self, program: TileProgram) -> None:
        tile = program.position
        needed = "memory" if isinstance(program, MemTileDmaOp) else "compute"
        if tile.kind != needed:
            has = self._npu.limits(tile).title
            raise TegulaError(f"needs a {self._npu.tiles[needed].title}, but {tile} is a {has}")
        if isinstance(program, MemOp | MemTileDmaOp):
            for chain in (chains := chains_of(program)):
                with naming(chain.start):
                    self._static_chain(chain)
            _require_all_run(program, chains)
            self._chains += chains
            return
        self._take(f"the core of {tile}", "already has a program")
        if isinstance(program, CoreOp) and program.stack_bytes is not None:
            most = self._npu.limits(tile).memory_bytes - 1
            within("a stack of", program.stack_bytes, 0, most, "its tile's memory")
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
        for op in (op for link in chain.links for op in link.ops if op.dynamic):
            with naming(op):
                raise TegulaError("needs constants for its numbers in a tile's DMA program")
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
        if self._is_for_toolchain:
            toolchain.check_chain(chain, self._npu)

    def _reachable(self, channel: ChannelId, resource: Resource) -> None:
        own, other = channel.tile, resource.position
        beside = other.row == own.row and abs(other.column - own.column) == 1
        if other != own and not (
            beside and channel.number < self._npu.limits(own).neighbour_channels
        ):
            raise TegulaError(f"uses {resource.title}, which {channel} cannot reach")

    def _memcpy(self, memcpy: MemcpyOp) -> None:
        shim, _ = self._symbols.shim_end(memcpy.metadata)
        check_memcpy(memcpy, shim, self._npu)
        if self._is_for_toolchain:
            toolchain.check_memcpy(memcpy, shim, self._npu)

    def check_allocation(self, device: DeviceOp) -> None:
        """Once all ops are checked."""
        lock_ids(device)
        addresses, ids = buffer_addresses(device), static_bd_ids(device)
        for chain in self._chains:
            _check_successors(chain, ids)
        for buffer, address in addresses.items():
            bds = (use.operation for use in buffer.result.uses)
            if address % WORD_BYTES and any(isinstance(op, DmaBdOp) for op in bds):
                with naming(buffer):
                    raise TegulaError(f"is at {address:#x}, but a DMA needs the start of a word")


def _is_lasting(op: Operation) -> bool:
    return any(isinstance(parent, MemOp | MemTileDmaOp) for parent in ancestors(op))


def _require_all_run(owner: Operation, chains: Sequence[BdChain]) -> None:
    """In a DMA program or a task, an op that is in none of its chains would be dropped."""
    run = {op for chain in chains for link in chain.links for op in link.ops}
    run_blocks, starts = {op.parent for op in run}, {chain.start for chain in chains}
    for op in owner.walk():
        is_lost = isinstance(op, DmaBdOp | UseLockOp) and op.parent not in run_blocks
        if is_lost or (isinstance(op, Start) and op not in starts):
            with naming(op):
                raise TegulaError("is never run: no chain of BDs leads to it")


def _check_successors(chain: BdChain, ids: Mapping[DmaBdOp, int | None]) -> None:
    for bd, following in chain.successors():
        if bd.next_bd_id is not None:
            named = bd.next_bd_id.value.data
            if following is None or ids[following] != named:
                with naming(bd):
                    raise TegulaError(
                        f"has the 'next_bd_id' {named}, which is not the BD that follows it",
                        notes=["a jump to a BD of another chain is not modelled"],
                    )


def _resources_used_in(core: TileProgram) -> Iterator[tuple[Operation, Resource]]:
    for op in core.body.walk():
        owners = (operand.owner for operand in op.operands)
        yield from ((op, owner) for owner in owners if isinstance(owner, Resource))
