"""The state of a run, and the step from ops to the closures that carry them out."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from xdsl.ir import Operation, SSAValue

from ....support.ir.ir_types import is_buffer
from ....support.ir.locations import blaming, error_at
from ....support.ir.rewriting import ancestors
from ....support.tensors.elements import Array
from ...vector.grids import LAUNCH
from .batches import Batch
from .buffers import DenseBuffer

Action: TypeAlias = Callable[[Batch], None]
"""Carries out an op for all the iterations of a batch."""

Entry: TypeAlias = "Callable[[Any, Machine], Action | None]"
"""Is called once for an op. It gives None if there is nothing to do."""


class Machine:
    """A value is an array with an axis for each loop of the batch, and then one for its lanes.

    Axes along which it is the same may be of length 1, and leading ones may be missing.
    """

    def __init__(self, entries: Mapping[str, Entry], *, sequential: bool) -> None:
        self._entries = entries
        self.sequential = sequential
        self.values: dict[SSAValue, Array] = {}
        self.buffers: dict[SSAValue, DenseBuffer] = {}

    def compile(self, ops: Iterable[Operation]) -> Action:
        actions = [action for action in map(self._action, ops) if action]

        def run(batch: Batch) -> None:
            for action in actions:
                action(batch)

        return run

    def _action(self, op: Operation) -> Action | None:
        if op.name not in self._entries:
            raise error_at(op, f"'{op.name}' is not supported in a kernel")
        with blaming(op):
            action = self._entries[op.name](op, self)
        is_access = not op.regions and any(map(is_buffer, op.operands))
        is_watched = is_access and any(outer.name == LAUNCH for outer in ancestors(op))
        return _located(op, action) if action and is_watched else action

    def computing(self, op: Operation, function: Callable[..., Array]) -> Action:
        """The action of an op whose one result is a function of its operands."""
        values, operands, result = self.values, tuple(op.operands), op.results[0]

        def compute(batch: Batch) -> None:
            values[result] = function(*[values[operand] for operand in operands])

        return compute


def _located(op: Operation, action: Action) -> Action:
    """The detector of races does not know which op it was called for."""

    def run(batch: Batch) -> None:
        with blaming(op):
            action(batch)

    return run


def nothing(op: Operation, machine: Machine) -> None:
    """The entry of a hint, and of a terminator, whose operands its parent reads."""
