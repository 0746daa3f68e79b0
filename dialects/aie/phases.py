"""What a runtime sequence remembers of the kernels that it runs, for reports."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, LocationAttr, StringAttr
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from ...support.ir.locations import error_at
from ..task.ops import OPERATORS
from ..task.workload import HOST_SECONDS, INSTRUCTIONS, OPERATIONS, instructions_in
from .sequence import SequenceOp

PHASES = "npu.phases"  # Of a sequence: a dictionary for each number that its commands have.
_NAME, _LOCATION = "kernel", "location"


@dataclass(frozen=True)
class PhaseEntry:
    """The launch of one kernel within a sequence."""

    name: str
    location: LocationAttr
    attributes: Mapping[str, Attribute]
    """Those of the kernel that say what it computes."""


def describe_phases(
    sequence: SequenceOp, launches: Iterable[tuple[func.FuncOp, Operation]]
) -> None:
    """Record each phase's kernel, which still has its body, and the op that launched it."""

    @functools.cache
    def entry(kernel: func.FuncOp) -> dict[str, Attribute]:
        keys = OPERATORS, OPERATIONS, HOST_SECONDS
        kept = {key: value for key, value in kernel.attributes.items() if key in keys}
        instructions = StringAttr(" ".join(instructions_in(kernel)))
        return {_NAME: kernel.sym_name, **kept, INSTRUCTIONS: instructions}

    sequence.attributes[PHASES] = ArrayAttr(
        DictionaryAttr(entry(kernel) | {_LOCATION: launch.location}) for kernel, launch in launches
    )


def phases_of(sequence: Operation) -> list[PhaseEntry]:
    """Empty if the sequence describes none."""
    entries = sequence.attributes.get(PHASES, ArrayAttr[Attribute](()))
    malformed = f"'{PHASES}' must be a list of dictionaries, each with a kernel and a location"
    if not isa(entries, ArrayAttr[DictionaryAttr]):
        raise error_at(sequence, malformed)
    phases = list[PhaseEntry]()
    for entry in entries:
        name, location = entry.data.get(_NAME), entry.data.get(_LOCATION)
        if not (isinstance(name, StringAttr) and isa(location, LocationAttr)):
            raise error_at(sequence, malformed)
        phases.append(PhaseEntry(name.data, location, entry.data))
    return phases
