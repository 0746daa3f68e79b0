"""An instruction's meaning: a kernel of one perfect nest with one store."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith, func
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ....support.errors import TegulaError, unknown
from ....support.ir.ir_types import is_buffer, memref_type, spec_of
from ....support.ir.rewriting import ops_in
from ....support.maths.affine import Affine
from ....support.tensors.elements import Array, Shape
from ..copies import perfect_nest
from ..indexed import variable
from ..loops import ForOp
from ..memory import AccessOp, StoreOp
from ..ops import CheckedIndexOp


class WindowLayout(NamedTuple):
    """The shape of a window of a buffer, and the stride of each of its axes in elements."""

    shape: Shape
    strides: Shape

    @staticmethod
    def dense(shape: Shape) -> "WindowLayout":
        return WindowLayout(
            shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        )

    @property
    def is_dense(self) -> bool:
        return self == WindowLayout.dense(self.shape)

    @property
    def is_dealt_out(self) -> bool:
        """Whether it is of a fragment in a launch, where each thread has a buffer of its own."""
        return self.strides[:1] == (0,)

    @property
    def own_part(self) -> "WindowLayout":
        """What one thread sees of it."""
        return WindowLayout(self.shape[1:], self.strides[1:]) if self.is_dealt_out else self

    @property
    def span(self) -> int:
        """The elements from its first to its last."""
        return 1 + sum((extent - 1) * stride for extent, stride in zip(*self, strict=True))

    def positions(self) -> Array:
        """Those of its elements, in row-major order and counted from the first."""
        strides = np.array(self.strides, np.int64)
        return strides @ np.indices(self.shape).reshape(len(self.shape), math.prod(self.shape))


class Meaning:
    """The loops in `open_loops` may have any extent. The kernel's own are then an example."""

    def __init__(self, kernel: func.FuncOp, open_loops: Iterable[str]) -> None:
        self.kernel, self.loops = kernel, _nest_of(kernel)
        (self.store,) = ops_in(kernel, StoreOp)
        self.elements = [spec_of(argument).element for argument in kernel.args]
        self.accesses: list[list[AccessOp]] = [
            [access for access in ops_in(kernel, AccessOp) if access.buffer is argument]
            for argument in kernel.args
        ]
        """For each operand."""
        self.output = next(x.index for x in kernel.args if x is self.store.buffer)
        self._open_axes = dict(map(self._open_axis, open_loops))
        own = {loop.index: variable(loop.index) for loop in self.loops}
        for argument, accesses in zip(kernel.args, self.accesses, strict=True):
            axes = zip(*(access.expressions for access in accesses), strict=True)
            starts = [min(index.minimum() for index in axis) for axis in axes]
            shape = spec_of(argument).shape
            if not accesses or any(starts) or self.shape(argument.index, own) != shape:
                raise TegulaError(f"must reach both ends of its argument {argument.index}")

    def _open_axis(self, label: str) -> tuple[ForOp, tuple[int, int]]:
        """The loop, and an operand and an axis whose extent is the loop's."""
        loops = {loop.label.data: loop for loop in self.loops}
        if label not in loops:
            raise TegulaError(f"has an {unknown('loop', label, loops).message}")
        for operand, accesses in enumerate(self.accesses):
            for axis in range(spec_of(self.kernel.args[operand]).rank if accesses else 0):
                if self.loop_along(operand, axis) is loops[label]:
                    return loops[label], (operand, axis)
        raise TegulaError(f"needs an axis that the open loop '{label}' alone indexes")

    def is_open(self, loop: ForOp) -> bool:
        return loop in self._open_axes

    def loop_along(self, operand: int, axis: int) -> ForOp | None:
        """The loop that is the whole index of this axis, if there is one."""
        indices = {access.expressions[axis] for access in self.accesses[operand]}
        return next((loop for loop in self.loops if indices == {variable(loop.index)}), None)

    def stepping_loop(self, operand: int, axis: int) -> tuple[ForOp, int] | None:
        """A loop that goes evenly along this axis and along no other, and the length of a step."""
        for loop in self.loops:
            steps, *others = {
                tuple(index.stride(loop.index) for index in access.expressions)
                for access in self.accesses[operand]
            }
            if not others and (step := steps[axis]) and steps.count(0) == len(steps) - 1:
                return loop, step
        return None

    def shape(self, operand: int, indices: Mapping[SSAValue, Affine]) -> Shape:
        """Of an operand, if its loops are replaced by these variables."""
        axes = zip(*(access.expressions for access in self.accesses[operand]), strict=True)
        return tuple(
            1 + int(max(index.substitute(indices).maximum() for index in axis)) for axis in axes
        )

    def sized(self, shapes: Sequence[Shape]) -> func.FuncOp:
        """The kernel for operands of these shapes."""
        if list(map(len, shapes)) != [spec_of(argument).rank for argument in self.kernel.args]:
            raise self._misfit(shapes)
        kernel = self.kernel.clone()
        indices = dict[SSAValue, Affine]()
        for own, copy in zip(self.loops, ops_in(kernel, ForOp), strict=True):
            if self.is_open(own):
                operand, axis = self._open_axes[own]
                copy.trips = shapes[operand][axis]
            indices[own.index] = variable(copy.index)
        for argument, shape in zip(list(kernel.args), shapes, strict=True):
            if self.shape(argument.index, indices) != shape:
                raise self._misfit(shapes)
            resized = memref_type(spec_of(argument).reshaped(shape))
            Rewriter.replace_value_with_new_type(argument, resized)
        kernel.update_function_type()
        return kernel

    def _misfit(self, shapes: Sequence[Shape]) -> TegulaError:
        own = [list(spec_of(argument).shape) for argument in self.kernel.args]
        return TegulaError(f"has windows of {list(map(list, shapes))}, but needs some like {own}")


def _nest_of(kernel: func.FuncOp) -> list[ForOp]:
    ops = [op for op in kernel.body.ops if not isinstance(op, arith.ConstantOp | func.ReturnOp)]
    loops = perfect_nest(ops[0]) if len(ops) == 1 and isinstance(ops[0], ForOp) else []
    if not loops or loops != ops_in(kernel, ForOp) or len(ops_in(kernel, StoreOp)) != 1:
        raise TegulaError("must be one perfect nest of loops with one store")
    if not all(map(is_buffer, kernel.args)) or ops_in(kernel, CheckedIndexOp):
        raise TegulaError("may take only buffers, and index them only by its loops")
    own = {loop.index for loop in loops}
    for access in ops_in(kernel, AccessOp):
        if access.mask or access.buffer not in kernel.args or not own.issuperset(access.indices):
            raise TegulaError("may touch only its arguments, by its loops and without a mask")
    if any(loop.conditions or not loop.trips for loop in loops):
        raise TegulaError("may have no loop that is empty or has a condition")
    return loops
