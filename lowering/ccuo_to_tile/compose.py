"""Composes the kernels of a group of operators into one.

Pointwise operators and views are functions from an index to a value. Those before a nest's anchor
are inlined into its loads, and those after it into its final store. If a pad is among those, the
store goes to its interior, and further loops fill its border. A masked pad is inlined as a view is,
and its operand is in memory. A nest without an anchor gets a loop
over its result. Nests hand their results on in buffers of the kernel's own, and all but the main
one put their operator's name before those of their loops and buffers.
"""

import functools
import itertools
from collections.abc import Mapping, Sequence

from xdsl.ir import Block, Operation, SSAValue

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.contract import Anchor, Fusion, Inlinable, Sink, Source
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.tile import dsl
from ...passes.graph.grouping import anchors_of, is_anchor
from ...passes.graph.nests import Nest, Nesting, frame_of, masked_pad
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import blaming, error_at
from ...support.maths.affine import Affine
from ...support.maths.row_major import any_index


def _epilogue(anchor: OperatorOp, ops: Sequence[Operation]) -> set[SSAValue] | None:
    """The values that follow from `anchor`, if each element needs just one of the anchor's.

    It is None too if views scatter the elements so that the index of their store grows too long.
    """
    # For each value, the result and the views that it comes by. Operands must agree on those.
    paths: dict[SSAValue, tuple[object, ...]] = {result: (result,) for result in anchor.results}
    indices: dict[SSAValue, dsl.Index] = {x: any_index(spec_of(x).shape) for x in anchor.results}
    for op in ops:
        if taken := {paths[operand] for operand in op.operands if operand in paths}:
            kind, pad = op.CONTRACT.fusion if isinstance(op, OperatorOp) else None, frame_of(op)
            if len(taken) > 1 or not (pad or kind in (Fusion.POINTWISE, Fusion.RELAYOUT)):
                return None
            paths[op.results[0]] = taken.pop() + (() if kind == Fusion.POINTWISE else (op,))
            source = next(operand for operand in op.operands if operand in paths)
            index = indices[source]
            if kind == Fusion.RELAYOUT and spec_of(source).count:
                if any(i.is_too_long for i in index):
                    return None
                index = _inlinable(op).result_index(spec_of(source), index)
            indices[op.results[0]] = pad.interior(index) if pad else index
    return set(paths)


def _inlinable(op: object) -> Inlinable:
    assert isinstance(op, OperatorOp)
    contract = op.contract
    assert isinstance(contract, Inlinable)
    return contract


def compose(
    ops: Sequence[Operation],
    inputs: Mapping[SSAValue, dsl.Buffer],
    outputs: Sequence[tuple[SSAValue, dsl.Buffer]],
) -> None:
    """Trace a kernel that computes `outputs` from `inputs` by `ops`."""
    for op in ops:
        if isinstance(op, OperatorOp) and not issubclass(op.CONTRACT, Anchor | Inlinable):
            raise error_at(op, f"'{op.name}' has no kernel of its own; run 'decompose' first")
    stored, own, names = dict(inputs), dict(outputs), set[str]()
    nests, main = _nests(ops, list(own)), anchors_of(ops)[-1:]
    for members, results in nests:
        anchor = next((op for op in members if is_anchor(op)), members[-1])
        assert isinstance(anchor, OperatorOp)
        # xDSL takes a suffix such as _1 for its own, and drops it.
        numbered = (f"{anchor.CONTRACT.name}{number or ''}" for number in itertools.count())
        names.add(name := next(each for each in numbered if each not in names))
        is_main = [anchor] == main or len(nests) == 1
        with dsl.origin(anchor.location), blaming(anchor):
            buffers = [
                own.get(x) or dsl.Buffer.local(f"{name}.{n}" if n else name, spec_of(x))
                for n, x in enumerate(results)
            ]
            with dsl.prefixed("" if is_main else f"{name}."):
                _trace(members, anchor, stored, list(zip(results, buffers, strict=True)))
        stored.update(zip(results, buffers, strict=True))
    rest = [(value, buffer) for value, buffer in outputs if stored.get(value) is not buffer]
    _Composition(ops, stored, rest).fill(rest)


def _nests(
    ops: Sequence[Operation], results: Sequence[SSAValue]
) -> list[tuple[list[Operation], list[SSAValue]]]:
    """The ops and the results of each, producers first."""
    if len(ops) == 1 and is_anchor(ops[0]):
        return [(list(ops), list(results))]
    nests = Nesting(ops, escaping=results).nests
    makers = {result: nest for nest in nests for result in nest.results}
    needs = {nest: [makers[x] for x in nest.inputs if x in makers] for nest in nests}
    ordered: list[Nest] = []
    while needs:
        ordered.append(nest := next(x for x in needs if needs.keys().isdisjoint(needs[x])))
        del needs[nest]
    return [([op for op in ops if op in nest.ops], nest.results) for nest in ordered]


def _trace(
    ops: Sequence[Operation],
    anchor: OperatorOp,
    inputs: Mapping[SSAValue, dsl.Buffer],
    outputs: Sequence[tuple[SSAValue, dsl.Buffer]],
) -> None:
    stored, own, contract = dict(inputs), dict(outputs), anchor.contract
    # A view that another nest stores is still inlined here if it is among these ops.
    for result in (result for op in ops for result in op.results):
        stored.pop(result, None)
    composition, streamed = _Composition(ops, stored, outputs), None
    if isinstance(contract, Anchor) and is_anchor(anchor):
        streamed = _epilogue(anchor, ops) if contract.fusion != Fusion.REVISITING else None
        sinks: Sequence[Sink] = [_Result(composition, result) for result in anchor.results]
        if not streamed:
            kept = [
                own.get(x) or dsl.Buffer.local(contract.name, spec_of(x)) for x in anchor.results
            ]
            stored.update(zip(anchor.results, sinks := kept, strict=True))
        contract.kernel(composition.sources(anchor), sinks)
    for op in (op for op in ops if op is not anchor):
        if pad := frame_of(op):
            (x,), (padded,) = op.operands, op.results
            with dsl.origin(op.location):
                if streamed:
                    for index in pad.border(spec_of(x)):
                        composition.write(padded, index, pad.fill(spec_of(x)))
                else:
                    stored[padded] = own.get(padded) or dsl.Buffer.local("whole", spec_of(padded))
                    pad.kernel(composition.sources(op), [stored[padded]])
    done = {*(streamed or ()), *stored}
    composition.fill([(value, buffer) for value, buffer in outputs if value not in done])


class _Composition:
    def __init__(
        self,
        ops: Sequence[Operation],
        inputs: Mapping[SSAValue, dsl.Buffer],
        outputs: Sequence[tuple[SSAValue, dsl.Buffer]],
    ) -> None:
        self._ops, self._inputs, self._outputs = ops, inputs, outputs
        self._computed: dict[tuple[Block, SSAValue, dsl.Index], dsl.Scalar] = {}
        self._variables: dict[tuple[Block, Affine, int], Affine] = {}

    def sources(self, op: Operation) -> list[Source]:
        return [_Operand(self, operand) for operand in op.operands]

    def fill(self, outputs: Sequence[tuple[SSAValue, dsl.Buffer]]) -> None:
        for value, buffer in outputs:
            for index in dsl.points(buffer.shape):
                buffer[index] = self.read(value, index)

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
        with dsl.origin(op.location):
            if op.CONTRACT.fusion != Fusion.POINTWISE:
                index = tuple(map(self._short, index, spec_of(value).shape))
            if pad := masked_pad(op):
                (x,) = op.operands
                return pad.masked_element(spec_of(x), index, functools.partial(self.read_masked, x))
            return _inlinable(op).element_at(self.sources(op), index)

    def read_masked(self, value: SSAValue, index: dsl.Index, mask: dsl.Scalar | None) -> dsl.Scalar:
        """It is 0 where the mask fails. Only casts and transpositions lead to it from a buffer."""
        if mask is None:
            return self.read(value, index)
        if value in self._inputs:
            return self._inputs[value].masked_load(index, mask)
        op = value.owner
        assert isinstance(op, OperatorOp)
        with dsl.origin(op.location):
            return _inlinable(op).element_at([_MaskedOperand(self, op.operands[0], mask)], index)

    def _short(self, index: Affine, extent: int) -> Affine:
        """A long expression is computed once, into a variable on which further views build."""
        if not index.is_too_long:
            return index
        if (key := (dsl.current_block(), index, extent)) not in self._variables:
            self._variables[key] = dsl.Scalar.of_index(index).index_into(extent)
        return self._variables[key]

    def write(self, result: SSAValue, index: dsl.Index, scalar: dsl.Scalar) -> None:
        """Take one element of the anchor's result through the operators after it, to memory."""
        known = {result: (index, scalar)}
        for op in self._ops:
            arrived = [operand for operand in op.operands if operand in known]
            if not arrived:
                continue
            if pad := frame_of(op):
                known[op.results[0]] = pad.interior(known[arrived[0]][0]), known[arrived[0]][1]
                continue
            contract = _inlinable(op)
            at = contract.result_index(spec_of(arrived[0]), known[arrived[0]][0])
            sources = [_Operand(self, x, known[x][1] if x in known else None) for x in op.operands]
            with dsl.origin(op.location):
                known[op.results[0]] = at, contract.element_at(sources, at)
        for value, buffer in self._outputs:
            if value in known:
                buffer[known[value][0]] = known[value][1]


class _MaskedOperand:
    def __init__(self, composition: _Composition, value: SSAValue, mask: dsl.Scalar) -> None:
        self._composition, self._value, self._mask = composition, value, mask
        self.spec = spec_of(value)

    def __getitem__(self, subscript: dsl.Subscript) -> dsl.Scalar:
        return self._composition.read_masked(self._value, dsl.as_index(subscript), self._mask)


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
