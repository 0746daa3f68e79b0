"""Rules for the operators that take indices."""

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.indexing import addressed_axes
from ....dialects.ccuo.operators.rearranging import sliced
from ....dialects.ccuo.operators.shape import Pad
from ....support.errors import TegulaError
from ....support.maths.shapes import with_axis
from ....support.tensors.elements import BOOL
from ..node import Node, Outputs
from .bounded import at_run_time, bounded, checked_indices, extents_of, masked, require_static
from .extents import Extents, alike, grows, mismatch, replaced, upper_bounds
from .rules import ANY, follows, on_buffers, shaped_like, with_extents


def _for_reading(indices: Tensor, extents: Extents) -> Tensor:
    return masked(
        checked_indices(indices, extents) if any(map(grows, extents)) else indices, ANY, 0
    )


@follows("Gather", growing=ANY)
def gather(node: Node) -> Outputs:
    x, indices, axis = node[0], node[1], node.axis(0)
    outputs = on_buffers(node, x, _for_reading(indices, extents_of(x)[axis : axis + 1]))
    return with_extents(outputs, replaced(extents_of(x), axis, *extents_of(indices)))


@follows("GatherElements", growing=ANY)
def gather_elements(node: Node) -> Outputs:
    x, indices, axis = node[0], node[1], node.axis(0)
    pairs = zip(*(replaced(extents_of(each), axis) for each in (x, indices)), strict=False)
    if any(max(upper_bounds([own - limit])) > 0 for limit, own in pairs):
        raise mismatch(f"fit but for axis {axis}", extents_of(x), extents_of(indices))
    outputs = on_buffers(node, x, _for_reading(indices, extents_of(x)[axis : axis + 1]))
    return shaped_like(indices, outputs)


def _addressed(x: Tensor, indices: Tensor, batch: int = 0) -> int:
    require_static(indices, [indices.spec.rank - 1], "take tuples along")
    if not alike(extents_of(x)[:batch], extents_of(indices)[:batch]):
        raise mismatch(f"share {batch} axes", extents_of(x), extents_of(indices))
    return addressed_axes(x.spec, indices.spec, batch)


@follows("GatherND", growing=ANY)
def gather_nd(node: Node) -> Outputs:
    x, indices, batch = node[0], node[1], node.attribute("batch_dims", 0)
    end = _addressed(x, indices, batch)
    outputs = on_buffers(node, x, _for_reading(indices, extents_of(x)[batch:end]))
    return with_extents(outputs, extents_of(indices)[:-1] + extents_of(x)[end:])


@follows("ScatterND", growing=ANY)
def scatter_nd(node: Node) -> Outputs:
    """The updates that lie past the extents go to one more slice, which is then dropped."""
    x, indices, updates = node[0], node[1], node[2]
    if not (end := _addressed(x, indices)):
        raise TegulaError("its tuples of indices are empty")
    if not alike(wanted := extents_of(indices)[:-1] + extents_of(x)[end:], extents_of(updates)):
        raise mismatch("agree", wanted, extents_of(updates))
    everywhere = node.graph.scalar(True, BOOL).broadcast(indices.shape)
    is_real = masked(bounded(everywhere, extents_of(indices)), ANY, False)
    spare, none = at_run_time(x, x.shape[0], *[0] * (end - 1)), (0,) * x.spec.rank
    places = is_real.where(checked_indices(indices, extents_of(x)[:end]), spare)
    outputs = on_buffers(node, x.apply(Pad(none, with_axis(none, 0, 1))), places)
    return shaped_like(x, [y and sliced(y, 0, 0, x.shape[0]) for y in outputs])
