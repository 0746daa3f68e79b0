"""What a runtime sequence remembers of the kernels that it runs, for reports."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, LocationAttr, StringAttr
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from ...support.ir.locations import error_at, joint_location
from ...support.ir.rewriting import ops_in
from ..task.ops import OPERATORS
from ..task.workload import HOST_SECONDS, INSTRUCTIONS, OPERATIONS, instructions_in
from .sequence import Command, SequenceOp

PHASES = "npu.phases"  # Of a sequence: a dictionary for each number that its commands have.
_NAME = "kernel"


@dataclass(frozen=True)
class PhaseEntry:
    """The launch of one kernel within a sequence."""

    name: str
    location: LocationAttr
    """That of its commands."""
    attributes: Mapping[str, Attribute]
    """Those of the kernel that say what it computes."""


def describe_phases(sequence: SequenceOp, kernels: Iterable[func.FuncOp]) -> None:
    """Record each phase's kernel, which still has its body."""

    @functools.cache
    def entry(kernel: func.FuncOp) -> dict[str, Attribute]:
        keys = OPERATORS, OPERATIONS, HOST_SECONDS
        kept = {key: value for key, value in kernel.attributes.items() if key in keys}
        instructions = StringAttr(" ".join(instructions_in(kernel)))
        return {_NAME: kernel.sym_name, **kept, INSTRUCTIONS: instructions}

    sequence.attributes[PHASES] = ArrayAttr(DictionaryAttr(entry(kernel)) for kernel in kernels)


def phases_of(sequence: Operation) -> list[PhaseEntry]:
    """Empty if the sequence describes none."""
    entries = sequence.attributes.get(PHASES, ArrayAttr[Attribute](()))
    malformed = f"'{PHASES}' must be a list of dictionaries, each with a kernel"
    if not isa(entries, ArrayAttr[DictionaryAttr]):
        raise error_at(sequence, malformed)
    phases, commands = list[PhaseEntry](), defaultdict[int | None, list[Command]](list)
    for command in ops_in(sequence, Command) if entries else ():
        commands[command.phase].append(command)
    for number, entry in enumerate(entries):
        if not isinstance(name := entry.data.get(_NAME), StringAttr):
            raise error_at(sequence, malformed)
        phases.append(PhaseEntry(name.data, joint_location(commands[number]), entry.data))
    return phases
