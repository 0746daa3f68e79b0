"""Giving loops and buffers the labels by which a schedule addresses them.

A schedule of ours finds its loops by their structure, and relabels them if they are called
otherwise. So what they happen to be called never decides how a kernel runs.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import SSAValue

from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp
from ...support.errors import TegulaError
from ...support.ir.labels import label_of, name_hint, set_label
from ...support.ir.rewriting import ops_in
from .body import Body
from .editing import refusal
from .primitive import Primitive
from .schedule import Kernel


def _labelled(function: func.FuncOp) -> list[SSAValue]:
    """Its arguments, and then its loops' indices and its buffers in the order of the text."""
    ops = (op for op in function.walk() if isinstance(op, ForOp | BufferOp))
    return [*function.args, *(op.index if isinstance(op, ForOp) else op.result for op in ops)]


@dataclass(frozen=True)
class Relabel(Primitive):
    """Give new labels by position: first come the arguments, then loops and buffers as printed."""

    name = "loop-relabel"
    positions: tuple[int, ...]
    labels: tuple[str, ...]

    def rewrite(self, kernel: Body) -> None:
        if len(self.positions) != len(self.labels):
            raise TegulaError("cannot relabel: give one label for each position")
        values = _labelled(kernel.function)
        for position, label in zip(self.positions, self.labels, strict=True):
            if position not in range(len(values)):
                has = f"the kernel has {len(values)} arguments, loops and buffers"
                raise TegulaError(f"cannot relabel position {position}: {has}")
            if name_hint(label) != label:
                raise TegulaError(f"cannot relabel as {label!r}: use letters, digits, _ and .")
            set_label(values[position], label)
        for loop in ops_in(kernel.function, ForOp):
            if any(outer.label == loop.label for outer in loops_around(loop)):
                raise refusal(loop, "relabel as", "a loop around it has that label")


def with_labels(
    kernel: Kernel, wanted: Mapping[SSAValue, str], new_buffers: Collection[str] = ()
) -> Kernel:
    """The kernel in which just these buffers and loop indices have these labels.

    Any other that has one of them gets a label of its own. So does a buffer without a label, and
    one that has a label of the `new_buffers` that the schedule will make.
    """
    loops = [label for value, label in wanted.items() if not _is_buffer(value)]
    buffers = {*new_buffers, *(label for value, label in wanted.items() if _is_buffer(value))}

    def is_in_the_way(value: SSAValue) -> bool:
        if (label := label_of(value)) is None:
            return isinstance(value.owner, BufferOp)
        if _is_buffer(value):
            return label in buffers
        return any(label == own or label.startswith(f"{own}.") for own in loops)  # Or its tiles.

    changes: dict[int, str] = {}
    for position, value in enumerate(_labelled(kernel.function)):
        if value not in wanted and is_in_the_way(value):
            changes[position] = f"other{position}"
        elif value in wanted and wanted[value] != label_of(value):
            changes[position] = wanted[value]
    return kernel.apply(Relabel(tuple(changes), tuple(changes.values()))) if changes else kernel


def _is_buffer(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType)
