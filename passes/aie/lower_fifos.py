"""The conversion of object FIFOs: links, then the FIFOs themselves, then the cores' uses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern
from xdsl.rewriter import InsertPoint

from ...dialects.aie.array import CoreOp, DeviceOp, LogicalTileOp, TileOp
from ...dialects.aie.fifo import AllocateOp, FifoOp, LinkOp
from ...support.corrections.patterns import convert
from ...support.ir.locations import error_at
from ...support.ir.rewriting import move, ops_in
from .conversion import DesignConversion, convert_ahead, is_foreign
from .core_fifos import LowerAcquire, LowerRelease, Ports
from .fifo_patterns import Allocation, LowerAllocate, LowerLink, LowerSharedFifo, LowerStreamedFifo


def _decides_allocation(op: Operation) -> bool:
    """An op of a user's may stand for acquires, on which the depths of FIFOs depend."""
    return isinstance(op, FifoOp | LinkOp | AllocateOp) or is_foreign(op)


@dataclass(frozen=True)
class LowerObjectFifos(DesignConversion):
    """Replace object FIFOs by buffers, locks, flows and chains of buffer descriptors."""

    name = "lower-objectfifos"

    def roots(self, module: ModuleOp) -> Iterable[Operation]:
        return ops_in(module, DeviceOp)

    def patterns(self, root: Operation) -> Sequence[RewritePattern]:
        assert isinstance(root, DeviceOp)
        allocation = Allocation(root)
        ports = Ports(allocation.pool_for)
        return [
            LowerLink(allocation),
            LowerSharedFifo(allocation),
            LowerStreamedFifo(allocation),
            LowerAllocate(),
            LowerAcquire(ports),
            LowerRelease(ports),
        ]

    def convert(self, root: Operation) -> bool:
        assert isinstance(root, DeviceOp)
        changed = convert_ahead(root, self.added, _decides_allocation)
        ops = list(root.block.ops)
        if not any(isinstance(op, FifoOp) for op in ops):
            return changed
        if unplaced := [op for op in ops if isinstance(op, LogicalTileOp)]:
            raise error_at(
                unplaced[0], f"'{self.name}' needs 'place-tiles' to place this tile first"
            )
        first = next(op for op in ops if not isinstance(op, TileOp))
        move([op for op in ops if isinstance(op, TileOp)], InsertPoint.before(first))
        patterns = self.patterns(root)
        for op in [
            op for kind in (LinkOp, FifoOp, AllocateOp) for op in ops if isinstance(op, kind)
        ]:
            convert(op, patterns)
        for core in (op for op in ops if isinstance(op, CoreOp)):
            convert(core, [*self.added, *patterns])
        return True

    def lowers(self, op: Operation) -> bool:
        return op.name.startswith("aie.objectfifo")

    def how_to_lower(self, op: Operation) -> str:
        """An acquire stays for as long as another op than an access uses its subview."""
        users = (use.operation for result in op.results for use in result.uses)
        return super().how_to_lower(next(filter(is_foreign, users), op))
