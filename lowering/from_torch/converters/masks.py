"""Selections whose sizes depend on data."""

import math

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import indices_along
from ....dialects.ccuo.operators.selection import Compact
from ....support.maths.shapes import common_shape
from ....support.sizes import larger
from ....support.tensors.elements import BOOL
from ..call import Call, converts
from .shaping import joined, sliced


def _flat_positions(call: Call, mask: Tensor) -> Tensor:
    flat = mask.cast(BOOL).reshape((mask.spec.count,))
    packed, count = call.graph.apply_all(Compact(), [indices_along(call.graph, flat.shape), flat])
    return sliced(packed, 0, 0, call.graph.bind_size(count, call.node.name))


def coordinates(call: Call, mask: Tensor) -> list[Tensor]:
    """Of the elements that are not 0, as a vector for each axis."""
    flat, extents = _flat_positions(call, mask), [larger(extent, 1) for extent in mask.shape]
    return [flat / math.prod(extents[n + 1 :]) % extent for n, extent in enumerate(extents)]


@converts("nonzero")
def nonzero(call: Call, x: Tensor) -> Tensor:
    vectors = coordinates(call, x.reshape(x.shape or (1,)))
    columns = joined([vector.reshape((*vector.shape, 1)) for vector in vectors], 1)
    return sliced(columns, 1, 0, x.spec.rank)


@converts("masked_select")
def masked_select(call: Call, x: Tensor, mask: Tensor) -> Tensor:
    shape = common_shape([x.shape, mask.shape])
    flat = x.broadcast(shape).reshape((math.prod(shape),))
    return flat.op("gather", _flat_positions(call, mask.broadcast(shape)), axis=0)
