"""The array that a design describes, in the state that loading the design leaves it in."""

from typing import Any

from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from ....dialects.aie.allocation import buffer_addresses
from ....dialects.aie.array import CoreOp, DeviceOp, EndOp, TileOp, TileProgram
from ....dialects.aie.attributes import LockAction, PacketAttr
from ....dialects.aie.bd import DmaBdOp
from ....dialects.aie.chains import BdChain, ChainLink, chains_of
from ....dialects.aie.core_ports import CascadeFlowOp, ConfigureCascadeOp
from ....dialects.aie.dma import ShimAllocationOp
from ....dialects.aie.flows import (
    ChannelId,
    FlowOp,
    PacketFlowOp,
)
from ....dialects.aie.foreign import TraceOp
from ....dialects.aie.resources import BufferOp, LockOp, Resource
from ....dialects.aie.sequence import MemcpyOp, SequenceOp
from ....support.ir.ir_types import spec_of
from ....support.ir.locations import error_at
from ....support.ir.rewriting import ops_in
from .compute.cores import Core
from .compute.functions import Functions
from .compute.scalars import constant_of
from .engine.access import Access
from .engine.events import Engine
from .engine.locks import Lock
from .engine.memory import MemRefView
from .movement.descriptors import Descriptor, LockUse, Packet
from .movement.dma import Channel, DmaTask
from .movement.dram import Dram
from .movement.slots import Slots
from .movement.wiring import Wiring

_MODELLED = (
    TileOp | Resource | FlowOp | PacketFlowOp | TileProgram | EndOp | ShimAllocationOp | TraceOp
    | SequenceOp | func.FuncOp | arith.ConstantOp | memref.GlobalOp
    | CascadeFlowOp | ConfigureCascadeOp
)  # fmt: skip


class NpuMachine:
    """`values` has what the design's own values stand for: numbers, `MemRefView`s and `Lock`s."""

    def __init__(self, device: DeviceOp, engine: Engine, functions: Functions) -> None:
        self.device, self.npu, self.engine = device, device.npu, engine
        self.dram = Dram(engine, self.npu.timing)
        self.values: dict[SSAValue, Any] = {}
        for op in device.block.ops:
            if not isinstance(op, _MODELLED):
                raise error_at(op, f"the simulator does not model '{op.name}' here")
        for op in device.walk():
            self._declare(op)
        if engine.settings.sources:
            for buffer, address in buffer_addresses(device).items():
                self.values[buffer.result].memory.tile_address = address
        self.wiring = Wiring(device, engine, self.dram)
        programs = ops_in(device, TileProgram)
        chains = [x for op in programs if not isinstance(op, CoreOp) for x in chains_of(op)]
        self.slots = Slots(device, chains)
        self.cores = [
            Core(op, engine, self.values, functions, self.wiring) for op in ops_in(device, CoreOp)
        ]
        for chain in chains:
            task = DmaTask(chain.start, self.descriptors(chain), chain.loops_to, chain.runs)
            self.channel(chain.channel).push(task)

    def _declare(self, op: Operation) -> None:
        if isinstance(op, BufferOp):
            initial = op.initial_value
            content = initial.data.data if isa(initial, DenseIntOrFPElementsAttr) else None
            self.values[op.result] = MemRefView.allocated(op.title, spec_of(op.result), content)
        elif isinstance(op, LockOp):
            self.values[op.result] = Lock(op, self.npu.max_lock_value, self.engine)
        elif isinstance(op, arith.ConstantOp) and op.parent is self.device.block:
            self.values[op.result] = constant_of(op)
        elif isinstance(op, DmaBdOp | MemcpyOp) and op.offset_parameter:
            needs = "a ShimTile's BD, in a sequence that is simulated with the parameter's value"
            raise error_at(op, f"an offset_parameter needs {needs}")

    @property
    def locks(self) -> list[Lock]:
        return [value for value in self.values.values() if isinstance(value, Lock)]

    def channel(self, id: ChannelId) -> Channel:
        return self.wiring.channel(id)

    def descriptors(self, chain: BdChain, packet: PacketAttr | None = None) -> list[Descriptor]:
        """`packet` is for the BDs that have none of their own."""
        return [self._descriptor(link, chain, packet) for link in chain.links]

    def _descriptor(self, link: ChainLink, chain: BdChain, packet: PacketAttr | None) -> Descriptor:
        id, bd, view = chain.channel, link.bd, self.values[link.bd.buffer]
        if waiting := [op for op in (link.acquire, bd, link.release) if op and op.dynamic]:
            raise error_at(waiting[0], "a tile's DMA program needs constants for its numbers")
        acquire, release = (
            LockUse(self.values[use.lock], use, use.amount, use.action.data == LockAction.EQUAL)
            if use
            else None
            for use in (link.acquire, link.release)
        )
        if release:
            release.lock.releasers.append(self.channel(id))
        access = Access.of(view, bd.offset.value.data, bd.pattern, bd.padding, chain.pad_value)
        header = Packet.of(bd.packet or packet, id)
        descriptor = Descriptor(bd, self.slots.id_of(bd), access, acquire, release, header)
        descriptor.iterate(view, *bd.iteration_fields)
        return descriptor
