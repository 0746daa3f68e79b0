"""What is wrong with a module although one run of it may give the right numbers."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import filterfalse

from xdsl.dialects.builtin import ModuleOp

from ...backends.npu.simulator.settings import Settings
from ...dialects.aie.array import DeviceOp
from ...dialects.aie.reconfiguration import DesignLoad
from ...dialects.aie.sequence import SequenceOp
from ...dialects.program.module import functions
from ...dialects.tile.dependence import carried
from ...dialects.tile.levels import is_mapped
from ...dialects.tile.loops import ForOp
from ...dialects.tile.races import carried_despite_masks
from ...passes.loop import marking
from ...support.corrections.printer import to_text
from ...support.errors import TegulaError
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from ..npu.designs import Design
from ..npu.diagnosis import OUTPUT_UNWRITTEN

HazardMessages = dict[Hashable, str]
"""A message for each, under a key that lasts as the module is rewritten."""


def unsafe_marks(module: ModuleOp) -> HazardMessages:
    """The marks that the schedule primitives would refuse, since the loop carries a dependence.

    Those of a mapped kernel are beyond proof, but the interpreter finds the races of its GPU IR.
    """
    found: HazardMessages = {}
    for function in filterfalse(is_mapped, functions(module)):
        for loop in ops_in(function, ForOp):
            for mark, obstacle in marking.unsafe_marks(loop):
                if mark == loop.binding and not any(carried_despite_masks(loop)):
                    continue  # Such loops are what `lower-barriers` leaves.
                message = f"the loop '{loop.label.data}' cannot run on {mark}: {obstacle}"
                found[function.sym_name.data, loop.label.data, mark] = str(error_at(loop, message))
    return found


def has_doubtful_marks(module: ModuleOp) -> bool:
    """Whether a mark is unsafe, or is safe only if a proof about a dependence is right."""
    vector_loops = (loop for loop in ops_in(module, ForOp) if loop.lanes > 1)
    dependences = (dependence for loop in vector_loops for dependence in carried(loop))
    return bool(unsafe_marks(module)) or not all(each.is_reduction for each in dependences)


class SimulatorHazards:
    """Finds what `tegula sim` warns of. A design that has not changed is not simulated again."""

    def __init__(self) -> None:
        self._known: dict[str, HazardMessages] = {}

    def of(self, module: ModuleOp) -> HazardMessages:
        found: HazardMessages = {}
        for position, device in enumerate(ops_in(module, DeviceOp)):
            if (text := to_text(device)) not in self._known:
                self._known[text] = dict(_simulated(module, position))
            found |= {(position, key): message for key, message in self._known[text].items()}
        return found


def _simulated(module: ModuleOp, position: int) -> Iterator[tuple[Hashable, str]]:
    """The key is a kind and a count of it, since lowering moves a hazard to other ops.

    A sequence may write only a part of a buffer, as of its workspace.
    """
    others = ops_in(module, DeviceOp)
    device = others.pop(position)
    needed = [device, *others] if ops_in(device, DesignLoad) else [device]
    for number in range(len(ops_in(device, SequenceOp))):
        alone = ModuleOp([each.clone() for each in needed], dict(module.attributes))
        with suppress(TegulaError):  # The runs that compare numbers report what is fatal.
            design = Design(ops_in(alone, SequenceOp)[number])
            kinds: list[str] = []
            for hazard in design.run({}, Settings(checks=True)).warnings:
                kinds.append(hazard.kind)
                if not hazard.is_harmless and hazard.kind != OUTPUT_UNWRITTEN:
                    yield (number, hazard.kind, kinds.count(hazard.kind)), str(hazard)
