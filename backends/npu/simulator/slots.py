"""Who has which of a tile's BDs. DMA programs keep theirs, and tasks borrow the rest."""

from collections.abc import Sequence
from typing import TypeAlias

from xdsl.ir import Operation

from ....dialects.aie.bd import DmaBdOp
from ....dialects.aie.chains import BdChain
from ....dialects.aie.flows import ChannelId
from ....support.devices.npu import Npu, Position
from .events import fault
from .hazards import located

BdSlot: TypeAlias = tuple[Position, int]


class Slots:
    def __init__(self, npu: Npu, chains: Sequence[BdChain]) -> None:
        """`chains` are those of the DMA programs. BDs that name their id are served first."""
        self._npu, self._lasting, self._borrowed = (
            npu,
            dict[BdSlot, DmaBdOp](),
            dict[BdSlot, DmaBdOp](),
        )
        self._ids: dict[DmaBdOp, int] = {}
        links = [(link.bd, chain.channel) for chain in chains for link in chain.links]
        for bd, channel in sorted(links, key=lambda link: link[0].bd_id is None):
            self._assign(bd, channel, self._lasting)

    def id_of(self, bd: DmaBdOp) -> int:
        return self._ids[bd]

    def require_free(self, slot: BdSlot, op: Operation, *, or_borrowed: bool = False) -> None:
        owner = self._lasting.get(slot) or (None if or_borrowed else self._borrowed.get(slot))
        if owner is not None:
            until = "for good" if slot in self._lasting else "until its task is awaited or freed"
            note = located(owner, f"the other one, which has it {until}")
            raise fault(op, f"BD {slot[1]} of {slot[0]} has two owners", [note])

    def _assign(self, bd: DmaBdOp, channel: ChannelId, owners: dict[BdSlot, DmaBdOp]) -> None:
        tile, ids = channel.tile, self._npu.bd_ids(channel.tile, channel.number)
        if owners.get((tile, self._ids.get(bd, -1))) is bd:  # Two chains may share a BD.
            return
        free = (
            n for n in ids if (tile, n) not in self._lasting and (tile, n) not in self._borrowed
        )
        number = next(free, None) if bd.bd_id is None else bd.bd_id.value.data
        if number is None:
            advice = "await or free earlier tasks first"
            raise fault(bd, f"all {len(ids)} BDs that {channel} can use are taken; {advice}")
        self.require_free((tile, number), bd)
        owners[tile, number], self._ids[bd] = bd, number

    def borrow(self, chain: BdChain) -> None:
        for link in chain.links:
            self._assign(link.bd, chain.channel, self._borrowed)

    def give_back(self, chain: BdChain) -> None:
        own = {link.bd for link in chain.links}
        self._borrowed = {slot: bd for slot, bd in self._borrowed.items() if bd not in own}
