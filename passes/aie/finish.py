"""What is left to do before a design can run, at whatever stage it is."""

from collections.abc import Mapping, Sequence

from xdsl.pattern_rewriter import RewritePattern

from ...dialects.aie.array import DeviceOp
from ...dialects.aie.sequence import SequenceOp
from ...dialects.aie.symbols import Symbols
from ...dialects.aie.transfer import TransferOp
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import as_one_rewrite
from .allocate_bds import allocate_bds
from .legalize_dma import LegalizeDma
from .lower_fifos import LowerObjectFifos
from .place_tiles import place_tiles
from .unroll_sequence import unroll_sequence


def finish_design(device: DeviceOp, added: Mapping[str, Sequence[RewritePattern]]) -> None:
    """`added` has users' patterns, by the name of their conversion."""
    legalize = LegalizeDma().extended(added.get(LegalizeDma.name, ()))
    lower_fifos = LowerObjectFifos().extended(added.get(LowerObjectFifos.name, ()))
    place_tiles(device)
    symbols = Symbols(device)
    with as_one_rewrite():
        for sequence in (op for op in device.block.ops if isinstance(op, SequenceOp)):
            if not sequence.sizes:
                unroll_sequence(sequence, {})
            if ops_in(sequence, TransferOp):
                legalize.convert(sequence)
                allocate_bds(sequence, symbols, overlap=True)
        lower_fifos.convert(device)
