"""The entry of `tile.instruction`, which runs the meaning on copies of the windows."""

import numpy as np

from ....support.ir.locations import error_at
from ....support.tensors.elements import Array
from ..instructions.meaning import WindowLayout
from ..instructions.op import InstructionOp
from .batches import Batch
from .buffers import DenseBuffer
from .machine import Action, Entry, Machine


class _Subgroups:
    """The threads of a launch, which are the batch's last axis, in runs that issue `op` as one."""

    def __init__(self, op: InstructionOp, threads: Batch) -> None:
        self._threads, self._size = threads, op.instruction.threads
        if not threads.races or threads.shape[-1] % self._size:
            raise error_at(op, f"this needs a launch of whole subgroups of {self._size} threads")
        self._shape = (*threads.shape[:-1], threads.shape[-1] // self._size)
        arrived = self._split(np.ones(1, np.bool_) if threads.mask is None else threads.mask)
        if (arrived.any(-2) != arrived.all(-2)).any():
            raise error_at(op, "only some of a subgroup's threads reach this instruction")
        self.batch = Batch(self._shape, None if threads.mask is None else arrived[..., 0, :])

    def touching(self, layout: WindowLayout) -> Batch:
        """The first thread stands for its subgroup in what they share, so that they do not race."""
        is_first = Batch().axis(0, self._threads.shape[-1]) % self._size == 0
        firsts = None if layout.is_dealt_out else self._threads.where(is_first)
        return firsts or self._threads

    def _split(self, values: Array) -> Array:
        whole = np.broadcast_to(values, (*self._threads.shape, values.shape[-1]))
        return whole.reshape(*self._shape, self._size, -1)

    def gathered(self, values: Array, layout: WindowLayout) -> Array:
        split = self._split(values)
        return split.reshape(*self._shape, -1) if layout.is_dealt_out else split[..., 0, :]

    def scattered(self, values: Array, layout: WindowLayout) -> Array:
        if layout.is_dealt_out:
            return values.reshape(*self._threads.shape, -1)
        return values.repeat(self._size, axis=-2)


def _instruction(op: InstructionOp, machine: Machine) -> Action | None:
    instruction, arguments = op.instruction, op.arguments
    if instruction.meaning is None:
        return None
    kernel = instruction.nest.sized([argument.layout.shape for argument in arguments])
    meaning, output = machine.compile(kernel.body.block.ops), instruction.nest.output
    layouts = op.layouts
    positions = [layout.own_part.positions() for layout in layouts]

    def window(number: int, batch: Batch) -> tuple[DenseBuffer, Array]:
        buffer, first = machine.buffers[arguments[number].buffer], arguments[number].offset
        return buffer, batch.checked(op, machine.values[first] + positions[number], buffer.count)

    def load(number: int, batch: Batch) -> Array:
        buffer, offsets = window(number, batch)
        return buffer.load(offsets, batch)

    def store(values: Array, batch: Batch) -> None:
        buffer, offsets = window(output, batch)
        buffer.store(offsets, values, batch)

    def computed(operands: list[Array], batch: Batch) -> Array:
        copies = [DenseBuffer.private(parameter, batch) for parameter in kernel.args]
        machine.buffers.update(zip(kernel.args, copies, strict=True))
        for copy, values in zip(copies, operands, strict=True):
            copy.store(np.arange(copy.count), values, batch)
        meaning(batch)
        return copies[output].load(np.arange(copies[output].count), batch)

    def run(batch: Batch) -> None:
        store(computed([load(number, batch) for number in range(len(layouts))], batch), batch)

    def run_together(batch: Batch) -> None:
        subgroups = _Subgroups(op, batch)
        operands = [
            subgroups.gathered(load(number, subgroups.touching(layout)), layout)
            for number, layout in enumerate(layouts)
        ]
        result, layout = computed(operands, subgroups.batch), layouts[output]
        store(subgroups.scattered(result, layout), subgroups.touching(layout))

    return run_together if any(layout.is_dealt_out for layout in layouts) else run


ENTRIES: dict[str, Entry] = {InstructionOp.name: _instruction}
