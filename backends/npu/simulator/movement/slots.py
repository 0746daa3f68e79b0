"""Who has which of a tile's BDs. DMA programs keep theirs, and tasks borrow the rest."""

from collections.abc import Sequence
from typing import TypeAlias

from xdsl.ir import Operation

from .....dialects.aie.allocation import static_bd_ids
from .....dialects.aie.array import DeviceOp
from .....dialects.aie.bd import DmaBdOp
from .....dialects.aie.chains import BdChain
from .....dialects.aie.flows import ChannelId
from .....support.devices.npu import Position
from ..engine.events import fault
from ..engine.hazards import located
from .repeat_advice import repeat_advice

BdSlot: TypeAlias = tuple[Position, int]


class Slots:
    def __init__(self, device: DeviceOp, chains: Sequence[BdChain]) -> None:
        """`chains` are those of the DMA programs."""
        self._npu, self._ids = device.npu, static_bd_ids(device)
        links = ((chain.channel.tile, link.bd) for chain in chains for link in chain.links)
        self._lasting = {(tile, self._ids[bd]): bd for tile, bd in links}
        self._borrowed: dict[BdSlot, tuple[DmaBdOp, BdChain]] = {}

    def id_of(self, bd: DmaBdOp) -> int:
        return self._ids[bd]

    def require_free(self, slot: BdSlot, op: Operation, *, or_borrowed: bool = False) -> None:
        if slot in self._lasting:
            owner, until = self._lasting[slot], "for good"
        elif slot in self._borrowed and not or_borrowed:
            owner, until = self._borrowed[slot][0], "until its task is awaited or freed"
        else:
            return
        note = located(owner, f"the other one, which has it {until}")
        raise fault(op, f"BD {slot[1]} of {slot[0]} has two owners", [note])

    def _lowest_free(self, bd: DmaBdOp, channel: ChannelId) -> int:
        tile, ids = channel.tile, self._npu.bd_ids(channel.tile, channel.number)
        for number in ids:
            if (tile, number) not in self._lasting and (tile, number) not in self._borrowed:
                return number
        live = [self._borrowed[tile, n][1] for n in ids if (tile, n) in self._borrowed]
        message = f"all {len(ids)} BDs that {channel} can use are taken"
        notes = repeat_advice(live, self._npu) if live else []
        raise fault(bd, f"{message}; await or free earlier tasks first", notes)

    def borrow(self, chain: BdChain) -> None:
        for bd in (link.bd for link in chain.links):
            own = bd.bd_id
            number = self._lowest_free(bd, chain.channel) if own is None else own.value.data
            self.require_free(slot := (chain.channel.tile, number), bd)
            self._borrowed[slot], self._ids[bd] = (bd, chain), number

    def give_back(self, chain: BdChain) -> None:
        self._borrowed = {slot: x for slot, x in self._borrowed.items() if x[1] is not chain}
