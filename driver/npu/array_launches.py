"""What linking needs to know of a program's dispatches."""

import dataclasses
from collections.abc import Collection, Mapping

from xdsl.dialects import func
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from ...backends.runtime.report import ArrayLaunch, Launch
from ...dialects.aie.phases import PhaseEntry, phases_of
from ...dialects.program.state_attributes import fed_inputs
from ...dialects.task import ops as task
from ...dialects.task.control import IfOp, WhileOp
from ...dialects.task.exchanges import Accessing
from ...dialects.task.workload import HOST_SECONDS, INSTRUCTIONS, OPERATIONS
from ...support.ir.locations import describe, nodes_at
from ...support.ir.size_attributes import SizeAttr, size_in


def array_launches(sequence: Operation, whole: Launch) -> tuple[ArrayLaunch, ...]:
    """One for each kernel of a dispatch. `whole` describes the launch of the sequence."""
    alone = ArrayLaunch(**vars(whole), host_estimate=_host_estimate(sequence.attributes))
    phases = phases_of(sequence)
    return tuple(_phase_launch(alone, *pair) for pair in enumerate(phases)) or (alone,)


def _phase_launch(whole: ArrayLaunch, number: int, phase: PhaseEntry) -> ArrayLaunch:
    def words(key: str) -> tuple[str, ...]:
        text = phase.attributes.get(key)
        return tuple(text.data.split()) if isinstance(text, StringAttr) else ()

    count = phase.attributes.get(OPERATIONS)
    return dataclasses.replace(
        whole,
        kernel=phase.name,
        operators=words(task.OPERATORS),
        origin=describe(phase.location) or whole.origin,
        instructions=words(INSTRUCTIONS),
        nodes=nodes_at(phase.location),
        operations=size_in(count) if isa(count, IntegerAttr | SizeAttr) else 0,
        phase=number,
        host_estimate=_host_estimate(phase.attributes),
    )


def _host_estimate(attributes: Mapping[str, Attribute]) -> float | None:
    seconds = attributes.get(HOST_SECONDS)
    return seconds.value.data if isa(seconds, FloatAttr) else None


def readers_of_results(entry: func.FuncOp, sequences: Collection[Operation]) -> set[Operation]:
    """The tasks that may read what the array has computed, or what the host has made of that.

    A state may hold such data from an earlier run.
    """
    tasks = [op for op in entry.body.walk() if isinstance(op, Accessing | IfOp | WhileOp)]
    dispatches = [x for x in tasks if isinstance(x, task.LaunchOp) and x.resolve() in sequences]
    computed = {task.root_of(buffer) for op in dispatches for buffer in op.writes}
    computed.update(entry.args[position] for position in fed_inputs(entry).values())
    readers, known = set[Operation](), -1
    while len(readers) > known:  # A loop carries data back to earlier tasks.
        known = len(readers)
        for op in tasks:
            reads = op.reads if isinstance(op, Accessing) else op.operands
            if not computed.isdisjoint(map(task.root_of, reads)):
                readers.add(op)
                computed.update(map(task.root_of, op.writes if isinstance(op, Accessing) else ()))
    return readers
