"""What a chain of views does as a whole, found by sending one symbolic index through it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

from ...dialects.ccuo.contract import View
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.shape import Slice
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.tile.dsl import Index, Scalar, Subscript, as_index
from ...support.maths.affine import Affine, Var, any_index, linearize
from ...support.tensors.elements import TensorSpec
from .editing import operands_of

_MOST_VIEWS = 16  # To look through, so that asking about each of a chain takes linear time.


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
    for run in (n for n in range(extent, 1, -1) if extent % n == 0):
        index[axis] = Affine.of(Var("run", extent // run)) * run + Affine.of(Var("within", run))
        *_, (_, position) = _sources(x, tuple(index))
        if not position.uses("within"):
            return run
    return 1


def is_constant_along(x: Tensor, axis: int) -> bool:
    *_, (_, position) = _sources(x, any_index(x.shape))
    return not position.uses(axis)


def every(x: Tensor, steps: Sequence[int]) -> Tensor:
    """The first of each so many elements, on each axis."""
    shape = tuple(extent and extent // step for extent, step in zip(x.shape, steps, strict=True))
    return x if shape == x.shape else x.apply(Slice(shape, (0,) * len(shape), tuple(steps)))


def unbroadcast(x: Tensor) -> Tensor:
    """With an extent of 1 on each axis along which views only repeat it."""
    *_, (_, position) = _sources(x, any_index(x.shape))
    least = every(x, [1 if position.uses(axis) else n or 1 for axis, n in enumerate(x.shape)])
    return shortened(least) or least


def _order(x: Tensor, source: Tensor, position: Affine) -> list[int] | None:
    """The axes of x that are longer than 1, in the order in which they make up all of `source`."""
    axes = [atom.key for atom in position.terms if isinstance(atom, Var)]
    order = cast(list[int], axes)
    index = any_index(x.shape)
    dense = linearize([index[axis] for axis in order], [x.shape[axis] for axis in order])
    is_whole = source.spec.count == x.spec.count and len(order) == sum(n > 1 for n in x.shape)
    return order if is_whole and position == dense else None


def shortened(x: Tensor) -> Tensor | None:
    """The same by fewer views, if it is a reshape or a transposition of what they began with."""
    chain = list(_sources(x, any_index(x.shape)))
    long = [axis for axis, extent in enumerate(x.shape) if extent > 1]
    for views, (source, position) in reversed(list(enumerate(chain))[1:]):
        if (order := _order(x, source, position)) is None:
            continue
        if order == long and views > (source.shape != x.shape):
            return source.reshape(x.shape)
        # The source's own shape serves if it has as many axes, and the same long ones.
        is_direct = source.spec.rank == x.spec.rank
        is_direct &= [n for n in source.shape if n > 1] == [x.shape[axis] for axis in order]
        if order != long and views > (1 if is_direct else 2):
            units = iter(axis for axis, extent in enumerate(x.shape) if extent == 1)
            longs = iter(order)
            axes = [next(longs if n > 1 else units) for n in (source if is_direct else x).shape]
            stored = source.reshape(x.shape[axis] for axis in axes)
            return stored.transpose(map(axes.index, range(len(axes))))
    return None
