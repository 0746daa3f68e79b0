"""The entry of `tile.instruction`, which runs the meaning on copies of the windows."""

import numpy as np

from ..instructions.op import InstructionOp
from .batches import Batch
from .buffers import DenseBuffer
from .machine import Action, Entry, Machine


def _instruction(op: InstructionOp, machine: Machine) -> Action | None:
    instruction, arguments = op.instruction, op.arguments
    if instruction.meaning is None:
        return None
    kernel = instruction.nest.sized([argument.layout.shape for argument in arguments])
    meaning, output = machine.compile(kernel.body.block.ops), instruction.nest.output
    positions = [argument.layout.positions() for argument in arguments]
    in_order = [np.arange(len(each)) for each in positions]

    def run(batch: Batch) -> None:
        buffers = [machine.buffers[argument.buffer] for argument in arguments]
        offsets = [
            batch.checked(op, machine.values[argument.offset] + own, buffer.count)
            for argument, own, buffer in zip(arguments, positions, buffers, strict=True)
        ]
        copies = [DenseBuffer.private(parameter, batch) for parameter in kernel.args]
        machine.buffers.update(zip(kernel.args, copies, strict=True))
        for buffer, own, copy, lanes in zip(buffers, offsets, copies, in_order, strict=True):
            copy.store(lanes, buffer.load(own, batch), batch)
        meaning(batch)
        buffers[output].store(offsets[output], copies[output].load(in_order[output], batch), batch)

    return run


ENTRIES: dict[str, Entry] = {InstructionOp.name: _instruction}
