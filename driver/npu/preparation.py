"""Lowers the designs that a runtime sequence needs, until the simulator can run them."""

import re
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import Rewriter

from ...backends.npu.simulator.engine.hazards import Hazards
from ...dialects.aie.array import DeviceOp, device_of
from ...dialects.aie.fifo import FifoOp
from ...dialects.aie.limits import check_design
from ...dialects.aie.reconfiguration import DesignLoad, name_of, windows_of
from ...dialects.aie.sequence import SequenceOp
from ...passes.aie.finish import finish_design
from ...passes.aie.lower_scratchpad import lower_scratchpad
from ...passes.aie.place_tiles import place_tiles
from ...passes.aie.unroll_runs import copy_callees, unroll_runs
from ...support.corrections.verifier import verify
from ...support.errors import TegulaError
from ...support.ir.locations import source_location
from ...support.ir.rewriting import ops_in
from ..registry import added_patterns
from .diagnosis import check_text
from .scratchpad import Scratchpad


class WrittenDesigns:
    """Copies of a sequence's designs that still have their FIFOs, to try changes on."""

    def __init__(self, sequence: SequenceOp, designs: Sequence[DeviceOp]) -> None:
        self._copies = {design: design.clone() for design in designs}
        self._own, self._name = device_of(sequence), name_of(sequence)

    def copy_of(self, design: DeviceOp) -> DeviceOp:
        return self._copies[design]

    def sequence_with(self, design: DeviceOp, changed: DeviceOp) -> SequenceOp:
        """A copy of the sequence, in a module that has `changed` in the place of `design`."""
        copies = {x: changed if x is design else copy.clone() for x, copy in self._copies.items()}
        ModuleOp(list(copies.values()))
        return next(x for x in ops_in(copies[self._own], SequenceOp) if name_of(x) == self._name)


def prepare(
    sequence: SequenceOp,
    numbers: Mapping[int, int],
    parameters: Mapping[str, object],
    hazards: Hazards,
    *,
    is_ours: bool,
) -> WrittenDesigns | None:
    """Take over the sequence's design and those that it loads. If it `is_ours`, keep no copies.

    `numbers` has its integer arguments by position, and `parameters` the scratchpad's by name.
    """
    designs, written = _keep_only(sequence), None
    if not is_ours:
        for design in designs:
            place_tiles(design)
            check_text(design, hazards)
        unroll_runs(sequence, numbers)
        windows_of(sequence)
        scratchpad = Scratchpad(sequence)
        for design in designs:
            lower_scratchpad(design, lambda position: scratchpad.word(parameters, position))
            check_design(design)
        written = WrittenDesigns(sequence, designs)
    for design in designs:
        with _explaining_fifos(design):
            finish_design(design, added_patterns())
            (check_design if is_ours else verify)(design)
    return written


@contextmanager
def _explaining_fifos(design: DeviceOp) -> Generator[None]:
    """An error at a FIFO's line may name an op that its author never wrote."""
    names = {source_location(fifo): fifo.sym_name.data for fifo in ops_in(design, FifoOp)}
    try:
        yield
    except TegulaError as error:
        if (
            error.place
            and error.place in names
            and re.match(r"'aie\.(?!objectfifo)", error.message)
        ):
            note = f"that op is among those that FIFO @{names[error.place]} is lowered to"
            error.notes = (*error.notes, note)
        raise


def _keep_only(sequence: SequenceOp) -> list[DeviceOp]:
    """The designs that it may load, now with no sequences but those that it runs."""
    sequences, own = copy_callees(sequence), device_of(sequence)
    loaded = (load.design for each in sequences for load in ops_in(each, DesignLoad))
    designs, kept = list(dict.fromkeys([own, *loaded])), set(sequences)
    for design in designs:
        design.change(own.npu.changes)
        for other in ops_in(design, SequenceOp):
            if other not in kept:
                Rewriter.erase_op(other)
    return designs
