"""Lowers a design until the simulator can run it."""

from collections.abc import Mapping

from xdsl.rewriter import Rewriter

from ...backends.npu.simulator.hazards import Hazards
from ...dialects.aie.array import DeviceOp, device_of
from ...dialects.aie.limits import check_design
from ...dialects.aie.sequence import SequenceOp
from ...passes.aie.finish import finish_design
from ...passes.aie.place_tiles import place_tiles
from ...passes.aie.unroll_sequence import unroll_sequence
from ...support.corrections.verifier import verify
from ...support.ir.rewriting import ops_in
from ..registry import added_patterns
from .diagnosis import check_text


def prepare(
    sequence: SequenceOp, numbers: Mapping[int, int], hazards: Hazards, *, is_ours: bool
) -> DeviceOp | None:
    """Take the sequence's device over. Unless it `is_ours`, give a copy that still has FIFOs."""
    device, written = device_of(sequence), None
    for other in ops_in(device, SequenceOp):
        if other is not sequence:
            Rewriter.erase_op(other)
    if not is_ours:
        place_tiles(device)
        check_text(device, hazards)
        unroll_sequence(sequence, numbers)
        check_design(device)
        written = device.clone()
    finish_design(device, added_patterns())
    (check_design if is_ours else verify)(device)
    return written
