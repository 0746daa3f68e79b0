"""Runs kernels with NumPy: `tile` ops, vector IR, and any mixture of the two.

It ignores every mark on a loop but a binding that a barrier names, so it says what a schedule and
a lowering must keep.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ....support.ir.ir_types import spec_of
from ....support.tensors.elements import Array
from . import accesses, control, instructions, tile_ops, values
from .batches import Batch
from .buffers import DenseBuffer
from .machine import Entry, Machine

_ENTRIES: dict[str, Entry] = {
    **values.ENTRIES,
    **tile_ops.ENTRIES,
    **instructions.ENTRIES,
    **control.ENTRIES,
    **accesses.ENTRIES,
}


def interpret_ops(
    ops: Iterable[Operation], arrays: Mapping[SSAValue, Array], *, sequential: bool = False
) -> None:
    """Run `ops`, with an array for each buffer that they do not define."""
    machine = Machine(_ENTRIES, sequential=sequential)
    dense = {value: np.asarray(array, order="C") for value, array in arrays.items()}
    for value, array in dense.items():
        # A lowered kernel may take as plain bytes what its caller knows as `ui8` or FP8.
        machine.buffers[value] = DenseBuffer.of(value, array.view(spec_of(value).element.dtype))
    with np.errstate(all="ignore"):
        machine.compile(ops)(Batch())
    for value, array in arrays.items():
        if not array.flags.c_contiguous and array.flags.writeable:
            array[...] = dense[value]


def interpret(kernel: func.FuncOp, arrays: Sequence[Array], *, sequential: bool = False) -> None:
    """Run `kernel`, which writes its results into some of `arrays`.

    With `sequential` it takes one iteration at a time, which is slow and gives the same results.
    """
    arguments = dict[SSAValue, Array](zip(kernel.args, arrays, strict=True))
    interpret_ops(kernel.body.block.ops, arguments, sequential=sequential)
