"""Runs kernels with NumPy: `tile` ops, vector IR, and any mixture of the two.

It ignores every mark on a loop but a binding that a barrier names, so it says what a schedule and
a lowering must keep.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ....support.ir.assumptions import specialized
from ....support.ir.ir_types import is_buffer, spec_of
from ....support.ir.locations import error_at
from ....support.tensors.arrays import sizes_in
from ....support.tensors.elements import Array
from ...vector.arguments import declared_spec, given_arguments, size_arguments, sizes_used
from . import accesses, control, instructions, launches, tile_ops, values
from .batches import Batch
from .buffers import DenseBuffer
from .machine import Entry, Machine

_ENTRIES: dict[str, Entry] = {
    **values.ENTRIES,
    **tile_ops.ENTRIES,
    **instructions.ENTRIES,
    **control.ENTRIES,
    **accesses.ENTRIES,
    **launches.ENTRIES,
}


def interpret_ops(
    ops: Iterable[Operation], arrays: Mapping[SSAValue, Array], *, sequential: bool = False
) -> None:
    """Run `ops`, with an array for each buffer and each size that they do not define."""
    machine = Machine(_ENTRIES, sequential=sequential)
    dense = {value: np.asarray(array, order="C") for value, array in arrays.items()}
    for value, array in dense.items():
        if not is_buffer(value):
            machine.values[value] = array.reshape(1)
            continue
        # A lowered kernel may take as plain bytes what its caller knows as `ui8` or FP8.
        machine.buffers[value] = DenseBuffer.of(value, array.view(spec_of(value).element.dtype))
    with np.errstate(all="ignore"):
        machine.compile(ops)(Batch())
    for value, array in arrays.items():
        if not array.flags.c_contiguous and array.flags.writeable:
            array[...] = dense[value]


def interpret(
    kernel: func.FuncOp,
    arrays: Sequence[Array],
    sizes: Mapping[str, int] | None = None,
    *,
    sequential: bool = False,
) -> None:
    """Run `kernel`, which writes its results into some of `arrays`.

    `sizes` has the values of names that do not follow from the arrays' shapes.
    With `sequential` it takes one iteration at a time, which is slow and gives the same results.
    """
    values = sizes_in(map(declared_spec, given_arguments(kernel)), arrays) | dict(sizes or {})
    names = sizes_used(kernel)
    if missing := [name for name in names if name not in values]:
        raise error_at(kernel, f"no argument gives the size '{missing[0]}'")
    kernel = specialized(kernel, values) if names else kernel
    own = (np.array(values[name], np.int64) for name in size_arguments(kernel))
    arguments = dict[SSAValue, Array](zip(kernel.args, [*arrays, *own], strict=True))
    interpret_ops(kernel.body.block.ops, arguments, sequential=sequential)
