"""New tensors, copies and conversions. Layouts in memory mean nothing to a graph."""

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import Iota
from ....support.tensors.elements import F64, I64
from ..call import Call, TensorOrNumber, converts


@converts("clone", "alias", "detach", "lift_fresh_copy", "_to_copy", "prims::convert_element_type")
def same(call: Call, x: Tensor, *_: object) -> Tensor:
    return x


@converts("copy", "fill.Scalar", "fill.Tensor", "full", "full_like")
def filled(call: Call, like: object, value: TensorOrNumber, *_: object) -> Tensor:
    return call.filled(value, call.shape)


@converts("scalar_tensor")
def scalar(call: Call, value: float, *_: object) -> Tensor:
    return call.typed(value)


@converts("empty.memory_format", "empty_strided", "empty_permuted", "empty_like")
def empty(call: Call, *_: object) -> Tensor:
    return call.filled(0, call.shape)


@converts("arange.start_step")
def arange(call: Call, start: float, end: float, step: float, *_: object) -> Tensor:
    wide = F64 if call.element.is_float else I64
    positions = call.graph.apply(Iota(call.shape)).cast(wide)
    return positions * call.typed(step, wide) + call.typed(start, wide)


@converts("view.dtype")
def bitcast(call: Call, x: Tensor, *_: object) -> Tensor:
    return x.op("bitcast", element=call.element)
