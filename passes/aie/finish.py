"""What is left to do before a design can run, at whatever stage it is."""

from ...dialects.aie.array import DeviceOp
from ...dialects.aie.sequence import SequenceOp
from ...dialects.aie.symbols import Symbols
from .allocate_bds import allocate_bds
from .legalize_dma import legalize
from .lower_fifos import lower_fifos
from .place_tiles import place_tiles
from .unroll_sequence import unroll_sequence


def finish_design(device: DeviceOp) -> None:
    place_tiles(device)
    symbols = Symbols(device)
    for sequence in (op for op in device.block.ops if isinstance(op, SequenceOp)):
        unroll_sequence(sequence, {})
        legalize(sequence)
        allocate_bds(sequence, symbols, overlap=True)
    lower_fifos(device)
