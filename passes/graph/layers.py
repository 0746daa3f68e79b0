"""Finds a model's layers: the operators whose weights hold most of its bytes and its work."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp, NameLoc
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.contract import Elementwise
from ...dialects.ccuo.evaluate import evaluate_constant
from ...dialects.ccuo.operators.convolution import Conv
from ...dialects.ccuo.operators.indexing import Gather
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.operators.quantization import REALS, Dequantize
from ...dialects.ccuo.operators.shape import Broadcast
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import DIVISIBLE, FusionOp
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import blaming, describe
from ...support.ir.rewriting import origins
from ...support.ir.size_attributes import size_names
from ...support.ir.watching import explain
from ...support.sizes import is_static
from ...support.tensors.elements import Array
from .decompose import Decompose, decomposition_of
from .editing import graph_before
from .grouping import dissolve

LAYER_KINDS = (Matmul.name, Conv.name, Gather.name)
LEAST_TABLE = 1 << 20  # Elements. A smaller table is not worth any error.


@dataclass(frozen=True)
class WeightedLayer:
    """`kinds` are the operator's name, and those of the composites that it was a part of."""

    op: OperatorOp
    kinds: tuple[str, ...]
    weight_position: int

    @property
    def name(self) -> str:
        return node_name(self.op)

    @property
    def names(self) -> tuple[str, ...]:
        """Those by which an override can name it."""
        return (*self.kinds, self.name)

    @property
    def weight_count(self) -> int:
        """The elements that are stored."""
        return spec_of(_stored(self.op, self.op.operands[self.weight_position])).count

    @property
    def weight(self) -> Array:
        """A matrix that is broadcast over a batch is given just once."""
        operand = self.op.operands[self.weight_position]
        array = evaluate_constant(_stored(self.op, operand))
        assert array is not None
        array = np.broadcast_to(array, [x if is_static(x) else 1 for x in spec_of(operand).shape])
        batch = array.strides[:-2] if self.op.CONTRACT is Matmul else ()
        return array[tuple(slice(None if stride else 1) for stride in batch)]


def _stored(op: OperatorOp, weight: SSAValue) -> SSAValue:
    """The weight, or the matrices that it repeats over a batch of symbolic size."""
    owner, is_batched = weight.owner, op.CONTRACT is Matmul
    if not (is_batched and isinstance(owner, OperatorOp) and owner.CONTRACT is Broadcast):
        return weight
    return owner.operands[0] if is_static(*spec_of(weight).shape[-2:]) else weight


def _varies_by_call(op: OperatorOp, weight: SSAValue) -> bool:
    ops, _ = origins(_stored(op, weight))
    return any(map(size_names, ops))


def node_name(op: Operation) -> str:
    """That of the model's node, or else the location in the text."""
    location = op.location
    return location.desc.data if isinstance(location, NameLoc) else describe(location) or op.name


def exposed_layers(module: ModuleOp) -> list[WeightedLayer]:
    """Composites that may hide a layer are expanded, which changes no result."""
    finder = _Finder()
    return [layer for op in outside_fusions(module) for layer in finder.layers(op, ())]


def outside_fusions(*roots: Operation) -> list[Operation]:
    """The roots and all that they hold, in order."""
    ops = (op for root in roots for op in root.walk())
    return [op for op in ops if not isinstance(op.parent_op(), FusionOp)]


class Weights:
    """The floats that depend only on constants. Is shown each op after those that it uses."""

    def __init__(self, ops: Iterable[Operation] = ()) -> None:
        self._values: set[SSAValue] = set()
        for op in ops:
            self.include(op)

    def __contains__(self, value: SSAValue) -> bool:
        return value in self._values

    def include(self, op: Operation) -> bool:
        """Whether it is a constant, or an operator on weights."""
        known = [operand in self._values for operand in op.operands]
        if isinstance(op, ConstantOp) or (isinstance(op, OperatorOp) and known and all(known)):
            self._values.update(x for x in op.results if spec_of(x).element.is_float)
            return True
        return False


class _Finder:
    """Is shown each op after those that it uses."""

    def __init__(self) -> None:
        self._weights = Weights()

    def layers(self, op: Operation, outer: tuple[str, ...]) -> Iterator[WeightedLayer]:
        if self._weights.include(op):
            return
        if isinstance(op, OperatorOp) and op.CONTRACT.name in LAYER_KINDS:
            yield from self._as_layer(op, outer, [x in self._weights for x in op.operands])
        elif self._may_hide_layers(op):
            kinds = (*outer, op.CONTRACT.name) if isinstance(op, OperatorOp) else outer
            for part in expanded(op):
                yield from self.layers(part, kinds)

    def _as_layer(
        self, op: OperatorOp, outer: tuple[str, ...], known: list[bool]
    ) -> Iterator[WeightedLayer]:
        specs, kinds = op.operand_specs, (op.CONTRACT.name, *outer)
        if specs[0].element not in REALS or not all(spec.count for spec in specs):
            return
        if op.CONTRACT is Gather:
            is_table = known[0] and not _varies_by_call(op, op.operands[0])
            if is_table and not outer and specs[0].rank > 1 and specs[0].count >= LEAST_TABLE:
                yield WeightedLayer(op, kinds, 0)
        elif obstacle := _obstacle(op, known):
            explain(op, f"this {op.CONTRACT.name} keeps its precision: {obstacle}")
        else:
            yield WeightedLayer(op, kinds, int(known[1]))

    def _may_hide_layers(self, op: Operation) -> bool:
        if not any(x in self._weights and spec_of(x).rank > 1 for x in op.operands):
            return False
        if isinstance(op, OperatorOp):
            if op.CONTRACT is Dequantize:  # Its parts could fold to a weight, to be rounded again.
                return False
            return Decompose().lowers(op) and not issubclass(op.CONTRACT, Elementwise)
        return isinstance(op, FusionOp) and DIVISIBLE in op.attributes


def _obstacle(op: OperatorOp, known: list[bool]) -> str | None:
    contract, (a, b) = op.contract, op.operand_specs
    if isinstance(contract, Conv):
        if not known[1]:
            return "its filters are not a weight"
        if contract.groups > 1 and b.shape[1] == 1:
            return "it is depthwise, which is sensitive and has few weights"
    elif not any(known):
        return "neither operand is a weight"
    if _varies_by_call(op, op.operands[int(known[1])]):
        return "its weight depends on the sizes of a call"
    # Such as positions times frequencies, whose angles need every bit.
    terms = math.prod(b.shape[1:]) if isinstance(contract, Conv) else a.shape[-1]
    return "it sums nothing, so nothing averages its errors out" if terms == 1 else None


def expanded(op: Operation) -> list[Operation]:
    """Replace a composite or a fusion by its parts, and return those."""
    block, previous, following = op.parent, op.prev_op, op.next_op
    assert block is not None
    if isinstance(op, FusionOp):
        dissolve(op)
    else:
        assert isinstance(op, OperatorOp)
        with blaming(op):
            results = decomposition_of(op, graph_before(op))
        Rewriter.replace_op(op, [], results)
    parts, part = list[Operation](), previous.next_op if previous else block.first_op
    while part is not None and part is not following:
        parts.append(part)
        part = part.next_op
    return outside_fusions(*parts)
