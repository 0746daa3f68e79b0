"""A scalar of a loop nest, for all iterations at once: a tensor whose axes are loops."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, cast

from ....dialects.ccuo.graph import Tensor
from ....support.maths.affine import Affine

Axes: TypeAlias = Sequence[Affine]
"""For each axis, what indexes it: one loop, or a sliding window such as `2 * oh + kh`."""


class NoOperator(Exception):
    """Why a kernel is not a graph of operators."""


def extent_of(axis: Affine) -> int:
    return 1 + sum((cast(int, var.extent) - 1) * axis.terms[var] for var in axis.variables())


def count(axes: Iterable[Affine]) -> int:
    return math.prod(map(extent_of, axes))


@dataclass(frozen=True)
class Term:
    tensor: Tensor
    axes: Axes
    is_outer: bool = False
    """Whether it is larger than all that it is computed from, as an outer product is."""

    def over(self, axes: Axes) -> Tensor:
        """With these axes, in this order. It is repeated along those that it lacks."""
        if not set(self.axes) <= set(axes):
            raise NoOperator("it unfolds a sliding window, or keeps only a loop's last value")
        order = [self.axes.index(axis) for axis in axes if axis in self.axes]
        shape = [extent_of(axis) if axis in self.axes else 1 for axis in axes]
        first = next((n for n, axis in enumerate(axes) if axis in self.axes), len(axes))
        aligned = self.tensor.transpose(order).reshape(shape[first:])
        return aligned.broadcast(tuple(map(extent_of, axes)))

    def grouped(self, *groups: Axes) -> Tensor:
        """With one axis for each group."""
        return self.over([axis for group in groups for axis in group]).reshape(map(count, groups))

    def changed(self, function: Callable[[Tensor], Tensor]) -> "Term":
        return replace(self, tensor=function(self.tensor))


def term_of(tensor: Tensor, axes: Axes) -> Term:
    """The inverse of `Term.grouped`."""
    return Term(tensor.reshape(map(extent_of, axes)), axes)


def pointwise(function: Callable[..., Tensor], operands: Sequence[Term], loops: Axes) -> Term:
    """The result is laid out as its largest operand is, or else in the order of `loops`."""
    largest = max(operands, key=lambda operand: len(operand.axes))
    every = dict.fromkeys(axis for operand in operands for axis in operand.axes)
    axes, is_outer = largest.axes, len(every) > len(largest.axes)
    if is_outer:
        axes = [axis for axis in dict.fromkeys([*loops, *every]) if axis in every]
    result = function(*(operand.over(axes) for operand in operands))
    return Term(result, axes, is_outer or any(operand.is_outer for operand in operands))
