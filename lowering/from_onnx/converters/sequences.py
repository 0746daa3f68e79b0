"""Converters for sequences whose length is known when compiling. They leave no trace in the IR.

A length that follows from sizes takes a guard, so there is a program for each length.
"""

import onnx

from ....dialects.ccuo.folding import known_scalar
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.indexing import Gather
from ....dialects.ccuo.operators.rearranging import Split, stacked
from ....dialects.ccuo.operators.shape import Concat
from ....dialects.ccuo.requirements import require_written_out
from ....dialects.ccuo.size_folding import known_sizes
from ....support.errors import TegulaError
from ....support.maths.shapes import ceil_div, normalized_axis
from ....support.sizes import require_at_most
from ....support.tensors.elements import I64
from ..node import Node, converts
from ..protos import element_of_code
from ..runtime_values import NeedsUnrolling
from ..values import TensorSequence


def known_for_sequence(node: Node, x: Tensor, subject: str) -> int:
    """The one integer in x, which decides what a sequence holds. It may be a size."""
    if x.spec.count != 1 or x.element.is_float:
        raise TegulaError(f"{subject} must be one integer, but is {x.spec}")
    if sizes := known_sizes(x.value, may_guard=True):
        return sizes[0]
    if not node.scope.runtime_values.is_bindable(x):
        return int(node.measured(x).item())
    if node.graph.open_blocks:
        raise NeedsUnrolling(subject)
    raise TegulaError(f"a sequence must be known when compiling, but {subject} depends on data")


def _position(node: Node, number: int, length: int, *, may_be_end: bool = False) -> int:
    """Counted from the front."""
    position = int(known_for_sequence(node, node[number], "the position"))
    if not -length <= position < (length + 1 if may_be_end else length):
        raise TegulaError(f"a sequence of {length} has no position {position}")
    return position + length if position < 0 else position


@converts("SequenceEmpty")
def sequence_empty(node: Node) -> TensorSequence:
    return TensorSequence([], element_of_code(node.attribute("dtype", onnx.TensorProto.FLOAT)))


@converts("SequenceConstruct")
def sequence_construct(node: Node) -> TensorSequence:
    return TensorSequence(node.all_inputs, node[0].element)


@converts("SequenceInsert")
def sequence_insert(node: Node) -> TensorSequence:
    tensors, element = node.sequence(0).tensors, node.sequence(0).element
    at = _position(node, 2, len(tensors), may_be_end=True) if node.optional(2) else len(tensors)
    return TensorSequence([*tensors[:at], node[1], *tensors[at:]], element)


@converts("SequenceErase")
def sequence_erase(node: Node) -> TensorSequence:
    tensors = _occupied(node)
    at = _position(node, 1, len(tensors)) if node.optional(1) else len(tensors) - 1
    return TensorSequence([*tensors[:at], *tensors[at + 1 :]], tensors[0].element)


def _occupied(node: Node) -> list[Tensor]:
    if not (tensors := node.sequence(0).tensors):
        raise TegulaError("the sequence is empty")
    return list(tensors)


@converts("SequenceAt")
def sequence_at(node: Node) -> Tensor:
    tensors, position = _occupied(node), node.scalar(1)
    if known_scalar(position.value) is None and len({x.shape for x in tensors}) == 1:
        return node.graph.apply(Gather(0), stacked(tensors), position)
    return tensors[_position(node, 1, len(tensors))]


@converts("SequenceLength")
def sequence_length(node: Node) -> Tensor:
    return node.graph.scalar(len(node.sequence(0).tensors), I64)


@converts("ConcatFromSequence")
def concat_from_sequence(node: Node) -> Tensor:
    tensors, axis = _occupied(node), node.attribute("axis")
    if node.flag("new_axis"):
        return stacked(tensors, normalized_axis(axis, tensors[0].spec.rank + 1))
    return node.graph.apply(Concat(normalized_axis(axis, tensors[0].spec.rank)), *tensors)


@converts("SplitToSequence")
def split_to_sequence(node: Node) -> TensorSequence:
    """Parts of 1 obey `keepdims` even with a `split`. PyTorch's `unbind` relies on that."""
    x, axis, split, keeps = node[0], node.axis(0), node.optional(1), node.flag("keepdims", True)
    if split and node.ranked(1, 0, 1).spec.rank:
        sizes, keeps = node.sizes_in(1), True
    else:
        chunk = known_for_sequence(node, split, "the size of the parts") if split else 1
        sizes, keeps = _chunks(x.shape[axis], chunk), keeps or chunk != 1
    parts = node.graph.apply_all(Split(axis, tuple(sizes)), [x]) if sizes else ()
    if not keeps:
        parts = [part.reshape(x.shape[:axis] + x.shape[axis + 1 :]) for part in parts]
    return TensorSequence(parts, x.element)


def _chunks(extent: int, chunk: int) -> list[int]:
    """The last may be smaller."""
    require_at_most(1, chunk, "the size of the parts must be at least 1")
    require_written_out("parts", count := int(ceil_div(extent, chunk)))
    last = chunk if extent % chunk == 0 else extent - (count - 1) * chunk
    return [*[chunk] * (count - 1), last] if count else []


@converts("SequenceMap")
def sequence_map(node: Node) -> list[TensorSequence]:
    body, length = node.attribute("body"), len(node.sequence(0).tensors)
    values = map(node.value, range(len(node.inputs)))
    columns = [x.tensors if isinstance(x, TensorSequence) else [x] * length for x in values]
    if len(set(lengths := list(map(len, columns)))) > 1:
        raise TegulaError(f"its sequences have the different lengths {lengths}")
    if not length:
        codes = (x.type.tensor_type.elem_type or onnx.TensorProto.FLOAT for x in body.output)
        return [TensorSequence([], element_of_code(code)) for code in codes]
    arguments = enumerate(zip(*columns, strict=True))
    rows = [node.inline(body, own, node.graph.scalar(n, I64)) for n, own in arguments]
    return [TensorSequence(made, made[0].element) for made in zip(*rows, strict=True)]
