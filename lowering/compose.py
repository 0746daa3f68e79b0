"""Composes the kernels of a group of operators into one.

Pointwise operators and views are functions from an index to a value. Those before the group's
anchor are inlined into its loads, and those after it into its final store. A group without an
anchor gets a loop over its result. A group that a user has made may have several anchors, or need
many elements of one at a time; such results are kept in buffers of the kernel's own.
"""

from collections.abc import Mapping, Sequence

from xdsl.ir import Block, Operation, SSAValue

from ..dialects.ccuo.constants import ConstantOp
from ..dialects.ccuo.contract import Anchor, Fusion, Inlinable, Sink, Source
from ..dialects.ccuo.ops import OperatorOp
from ..dialects.tile import dsl
from ..support.ir_types import spec_of
from ..support.locations import blaming, error_at


def anchors_of(ops: Sequence[Operation]) -> list[OperatorOp]:
    operators = [op for op in ops if isinstance(op, OperatorOp)]
    for op in operators:
        if not issubclass(op.CONTRACT, Anchor | Inlinable):
            raise error_at(op, f"'{op.name}' has no kernel of its own; run 'decompose' first")
    return [op for op in operators if issubclass(op.CONTRACT, Anchor)]


def _epilogue(anchor: OperatorOp, ops: Sequence[Operation]) -> set[SSAValue] | None:
    """The values that follow from `anchor`, if each element needs just one of the anchor's."""
    # For each value, the result and the views that it comes by. Operands must agree on those.
    paths: dict[SSAValue, tuple[object, ...]] = {result: (result,) for result in anchor.results}
    for op in ops:
        if taken := {paths[operand] for operand in op.operands if operand in paths}:
            kind = op.CONTRACT.fusion if isinstance(op, OperatorOp) else None
            if len(taken) > 1 or kind not in (Fusion.POINTWISE, Fusion.RELAYOUT):
                return None
            paths[op.results[0]] = taken.pop() + ((op,) if kind == Fusion.RELAYOUT else ())
    return set(paths)


def compose(
    ops: Sequence[Operation],
    inputs: Mapping[SSAValue, dsl.Buffer],
    outputs: Sequence[tuple[SSAValue, dsl.Buffer]],
) -> None:
    """Trace a kernel that computes `outputs` from `inputs` by `ops`."""
    stored, anchors = dict(inputs), anchors_of(ops)
    composition = _Composition(ops, stored, outputs)
    can_stream = anchors and anchors[-1].CONTRACT.fusion != Fusion.REVISITING
    streamed, own = _epilogue(anchors[-1], ops) if can_stream else None, dict(outputs)
    for anchor in anchors:
        contract = anchor.contract
        assert isinstance(contract, Anchor)
        with dsl.origin(anchor.location), blaming(anchor):
            if streamed and anchor is anchors[-1]:
                sinks: Sequence[Sink] = [_Result(composition, result) for result in anchor.results]
            else:
                stored.update(
                    (r, own.get(r) or dsl.Buffer.local(contract.name, spec_of(r)))
                    for r in anchor.results
                )
                sinks = [stored[result] for result in anchor.results]
            contract.kernel(composition.sources(anchor), sinks)
    for value, buffer in outputs:
        if value not in (streamed or ()) and stored.get(value) is not buffer:
            for index in dsl.points(buffer.shape):
                buffer[index] = composition.read(value, index)


class _Composition:
    def __init__(
        self,
        ops: Sequence[Operation],
        inputs: Mapping[SSAValue, dsl.Buffer],
        outputs: Sequence[tuple[SSAValue, dsl.Buffer]],
    ) -> None:
        self._ops, self._inputs, self._outputs = ops, inputs, outputs
        self._computed: dict[tuple[Block, SSAValue, dsl.Index], dsl.Scalar] = {}

    def sources(self, op: Operation) -> list[Source]:
        return [_Operand(self, operand) for operand in op.operands]

    def read(self, value: SSAValue, index: dsl.Index) -> dsl.Scalar:
        key = dsl.current_block(), value, index
        if key not in self._computed:
            self._computed[key] = self._compute(value, index)
        return self._computed[key]

    def _compute(self, value: SSAValue, index: dsl.Index) -> dsl.Scalar:
        if value in self._inputs:
            return self._inputs[value][index]
        op = value.owner
        if isinstance(op, ConstantOp):
            return dsl.constant(op.array.reshape(()), spec_of(value).element)
        assert isinstance(op, OperatorOp)
        contract = op.contract
        assert isinstance(contract, Inlinable)
        with dsl.origin(op.location):
            return contract.element_at(self.sources(op), index)

    def write(self, result: SSAValue, index: dsl.Index, scalar: dsl.Scalar) -> None:
        """Take one element of the anchor's result through the operators after it, to memory."""
        known = {result: (index, scalar)}
        for op in self._ops:
            arrived = [operand for operand in op.operands if operand in known]
            if not arrived:
                continue
            assert isinstance(op, OperatorOp)
            contract = op.contract
            assert isinstance(contract, Inlinable)
            at = contract.result_index(spec_of(arrived[0]), known[arrived[0]][0])
            sources = [_Operand(self, x, known[x][1] if x in known else None) for x in op.operands]
            with dsl.origin(op.location):
                known[op.results[0]] = at, contract.element_at(sources, at)
        for value, buffer in self._outputs:
            if value in known:
                buffer[known[value][0]] = known[value][1]


class _Operand:
    def __init__(
        self, composition: _Composition, value: SSAValue, at_hand: dsl.Scalar | None = None
    ) -> None:
        self._composition, self._value, self._at_hand = composition, value, at_hand
        self.spec = spec_of(value)

    def __getitem__(self, subscript: dsl.Subscript) -> dsl.Scalar:
        if self._at_hand is not None:
            return self._at_hand
        return self._composition.read(self._value, dsl.as_index(subscript))


class _Result:
    def __init__(self, composition: _Composition, value: SSAValue) -> None:
        self._composition, self._value = composition, value
        self.spec = spec_of(value)

    def __setitem__(self, subscript: dsl.Subscript, scalar: dsl.Scalar) -> None:
        self._composition.write(self._value, dsl.as_index(subscript), scalar)
