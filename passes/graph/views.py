"""What a chain of views does as a whole, found by sending one symbolic index through it."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

from ...dialects.ccuo.contract import View
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.shape import Slice
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.tile.dsl import Index, Scalar, Subscript, as_index
from ...support.maths.affine import Affine, Var
from ...support.maths.row_major import any_index, linearize
from ...support.sizes import at_most
from ...support.sizes.size import static_factor
from ...support.tensors.elements import Shape, TensorSpec
from .editing import operands_of

_MOST_VIEWS = 16  # To look through, so that asking about each of a chain takes linear time.
_INDICES_KEPT = 4096  # A model's layers repeat the same views.


def is_view(x: Tensor) -> bool:
    op = x.value.owner
    return isinstance(op, OperatorOp) and issubclass(op.CONTRACT, View) and len(op.operands) == 1


@dataclass
class _Probe:
    """An operand that only notes where it is read."""

    spec: TensorSpec
    reads: list[Index] = field(default_factory=list[Index])

    def __getitem__(self, subscript: Subscript) -> Scalar:
        self.reads.append(as_index(subscript))
        return cast(Scalar, None)


@functools.lru_cache(_INDICES_KEPT)
def source_index(view: View, operand: TensorSpec, index: Index) -> Index:
    """Where the element at `index` of a view is in its operand."""
    view.element_at([probe := _Probe(operand)], index)
    (source,) = probe.reads
    return source


def _sources(x: Tensor, index: Index) -> Iterator[tuple[Tensor, Affine]]:
    """x and the nearest tensors that it is a view of, with the element's position in each."""
    yield x, linearize(index, x.shape)
    for _ in range(_MOST_VIEWS):
        if not is_view(x) or not x.spec.count or any(i.is_too_long for i in index):
            return
        view, (x,) = cast(View, x.contract), operands_of(x)
        index = source_index(view, x.spec, index)
        yield x, linearize(index, x.shape)


def repeats(x: Tensor, axis: int) -> int:
    """The length of the runs along `axis` in which views repeat one element."""
    index, extent = list(any_index(x.shape)), x.shape[axis]
    factor = static_factor(extent)
    for run in (n for n in range(factor, 1, -1) if factor % n == 0):
        index[axis] = Affine.of(Var("run", extent // run)) * run + Affine.of(Var("within", run))
        *_, (_, position) = _sources(x, tuple(index))
        if not position.uses("within"):
            return run
    return 1


def every(x: Tensor, steps: Sequence[int]) -> Tensor:
    """The first of each so many elements, on each axis."""
    shape = tuple(extent and extent // step for extent, step in zip(x.shape, steps, strict=True))
    return x if shape == x.shape else x.apply(Slice(shape, (0,) * len(shape), tuple(steps)))


def unbroadcast(x: Tensor) -> Tensor:
    """With an extent of 1 on each axis along which views only repeat it.

    An axis that may be empty has no first element, so it stays unless those views can be left out.
    """
    *_, (_, position) = _sources(x, any_index(x.shape))
    least = tuple(1 if n and not position.uses(axis) else n for axis, n in enumerate(x.shape))
    if direct := _from_source(x, least):
        return direct
    pairs = zip(x.shape, least, strict=True)
    return every(x, [n if kept == 1 and at_most(1, n) else 1 for n, kept in pairs])


def shortened(x: Tensor) -> Tensor | None:
    """The same by fewer views, if it is a reshape or a transposition of what they began with."""
    return _from_source(x, x.shape)


def _order(shape: Shape, source: Tensor, position: Affine) -> list[int] | None:
    """The axes that are not of extent 1, in the order in which they make up all of `source`."""
    axes = [atom.key for atom in position.terms if isinstance(atom, Var)]
    order = cast(list[int], axes)
    index = any_index(shape)
    dense = linearize([index[axis] for axis in order], [shape[axis] for axis in order])
    is_whole = source.spec.count == math.prod(shape) and len(order) == sum(n != 1 for n in shape)
    return order if is_whole and position == dense else None


def _from_source(x: Tensor, shape: Shape) -> Tensor | None:
    """The first `shape` elements of x, by fewer views than x and a slice of it take."""
    chain = list(enumerate(_sources(x, any_index(shape)), start=int(shape != x.shape)))
    long = [axis for axis, extent in enumerate(shape) if extent != 1]
    for views, (source, position) in reversed(chain):
        if not views or (order := _order(shape, source, position)) is None:
            continue
        if order == long and views > (source.shape != shape):
            return source.reshape(shape)
        # The source's own shape serves if it has as many axes, and the same long ones.
        is_direct = source.spec.rank == len(shape)
        is_direct &= [n for n in source.shape if n != 1] == [shape[axis] for axis in order]
        if order != long and views > (1 if is_direct else 2):
            units = iter(axis for axis, extent in enumerate(shape) if extent == 1)
            longs = iter(order)
            axes = [
                next(units if n == 1 else longs) for n in (source.shape if is_direct else shape)
            ]
            stored = source.reshape(shape[axis] for axis in axes)
            return stored.transpose(map(axes.index, range(len(axes))))
    return None
