"""Loop and Scan.

Each becomes a region. Where shapes differ between iterations, ranks depend on values computed
within, or the state has a sequence, the iterations that a run takes are written out instead.
"""

import contextlib
from collections.abc import Sequence

import numpy as np

from ....dialects.ccuo.folding import known_scalar
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import zeros
from ....dialects.ccuo.operators.indexing import Gather
from ....dialects.ccuo.operators.rearranging import sliced, stacked
from ....dialects.ccuo.operators.shape import Concat, Slice
from ....dialects.ccuo.regions import (
    ShapeChange,
    Tensors,
    as_condition,
    repeat,
    repeat_while,
)
from ....dialects.ccuo.requirements import require_written_out
from ....dialects.ccuo.size_arithmetic import greatest
from ....support.errors import TegulaError
from ....support.maths.shapes import normalized_axis, with_axis
from ....support.sizes import require_equal
from ....support.sizes.guards import tentatively
from ....support.tensors.elements import BOOL, I64
from ..node import Node, Outputs, converts
from ..protos import element_of_code
from ..runtime_values import NeedsUnrolling
from ..values import TensorSequence, UnexpectedSequence, Value, as_tensor
from .sequences import known_for_sequence

MAX_UNROLLED_ITERATIONS = 1024
MAX_UNROLLED_NODES = 1 << 15


def _check_unrolled(node: Node, nodes_before: int) -> None:
    if node.scope.converted_nodes - nodes_before > MAX_UNROLLED_NODES:
        raise TegulaError(f"a loop whose shapes change may unroll to {MAX_UNROLLED_NODES} nodes")


def _tensors(values: Sequence[Value]) -> Tensors:
    return [as_tensor(value, "what a loop stacks") for value in values]


class _Loop:
    def __init__(self, node: Node) -> None:
        self._node, self._graph, self._body = node, node.graph, node.attribute("body")
        self._limit = (node.optional(0) or node.graph.scalar(I64.limits[1], I64)).reshape(())
        self._go = node.optional(1) or node.graph.scalar(True, BOOL)
        self._state = [node.value(position) for position in range(2, len(node.inputs))]
        self._has_sequence = any(isinstance(x, TensorSequence) for x in self._state)
        self._stops_early = node.optional(1) is not None and known_scalar(self._go.value) != 1

    def _may_run(self, iteration: Tensor, go: Tensor) -> Tensor:
        return as_condition(go).op(
            "select", iteration.op("compare", self._limit, relation="lt"), False
        )

    def _iteration(
        self, iteration: Tensor, go: Tensor, state: Sequence[Value]
    ) -> tuple[Tensor, Sequence[Value]]:
        """Whether to go on, and the next state with the rows."""
        go = go.reshape(self._go.shape)
        site = self._node.site.during(iteration)
        again, *outputs = self._node.scope.inline(self._body, [iteration, go, *state], site)
        return (as_tensor(again, "the condition") if self._node.optional(1) else go), outputs

    def _region(self, rows: int | None) -> Tensors:
        """The number of iterations, the state and, with a capacity, the stacks."""

        def body(parts: Tensors) -> Tensors:
            _, iteration, *state = parts
            go, outputs = self._iteration(iteration, self._graph.scalar(True, BOOL), state)
            self._stops_early |= known_scalar(go.value) != 1
            kept = _tensors(outputs[: len(state)] if rows is None else outputs)
            return [self._may_run(following := iteration + 1, go), following, *kept]

        zero = self._graph.scalar(0, I64)
        start = [self._may_run(zero, self._go), zero, *_tensors(self._state)]
        return repeat_while(start, body, rows or 0)[1:]

    def as_region(self) -> Tensors:
        """Stacks have a row for each iteration, so a first run may have to count those."""
        iterations, *state = self._region(None)
        if len(self._body.output) == len(state) + 1:
            return state
        if self._stops_early:
            return self._region(self._node.data.extent(iterations))[1:]
        (limit,) = self._node.entries(0)
        rows = self._node.data.clamped(limit) if isinstance(limit, Tensor) else greatest(limit, 0)
        return self._region(rows)[1:]

    def _known_limit(self) -> float:
        if not self._node.optional(0):
            return np.inf
        if self._has_sequence:
            return int(known_for_sequence(self._node, self._limit, "the number of iterations"))
        return self._node.known(0).item()

    def _goes_on(self, go: Tensor) -> bool:
        if self._has_sequence:
            return bool(int(known_for_sequence(self._node, go, "the condition")))
        return self._node.measured(go).item()

    def unrolled(self) -> Outputs:
        go, state, rows = self._go, self._state, list[Tensors]()
        limit, before = self._known_limit(), self._node.scope.converted_nodes
        while len(rows) < limit and self._goes_on(go):
            if len(rows) == MAX_UNROLLED_ITERATIONS:
                raise TegulaError(
                    f"a loop whose shapes change may have {len(rows)} iterations at most"
                )
            _check_unrolled(self._node, before)
            iteration, true = self._graph.scalar(len(rows), I64), self._graph.scalar(True, BOOL)
            go, outputs = self._iteration(iteration, true, state)
            state = outputs[: len(state)]
            rows.append(_tensors(outputs[len(state) :]))
        if rows:
            return [*state, *map(stacked, zip(*rows, strict=True))]
        types = (info.type.tensor_type for info in self._body.output[len(state) + 1 :])
        return [
            *state,
            *(
                self._graph.scalar(0, element_of_code(type.elem_type)).broadcast(
                    (0, *(dim.dim_value for dim in type.shape.dim))
                )
                for type in types
            ),
        ]


@converts("Loop")
def loop(node: Node) -> Outputs:
    with contextlib.suppress(NeedsUnrolling, ShapeChange, UnexpectedSequence), tentatively():
        return _Loop(node).as_region()
    return _Loop(node).unrolled()


@converts("Scan")
def scan(node: Node) -> Tensors:
    if node.opset >= 9:
        return _scan(node, node.all_inputs, node.attribute("scan_input_directions", []))
    # Opset 8 has a leading axis of sequences, each of its own length.
    inputs = [node[position] for position in range(1, len(node.inputs))]
    count, directions = node.attribute("num_scan_inputs"), node.attribute("directions", [])
    batch, longest = inputs[-1].shape[:2]
    require_written_out("sequences", batch)
    results: list[Tensors] = []
    for row, length in enumerate(node.integers("", 0, [longest] * batch)):
        own = [x.graph.apply(Gather(0), x, x.graph.scalar(row, I64)) for x in inputs]
        own[-count:] = (x.apply(Slice.leading(with_axis(x.shape, 0, length))) for x in own[-count:])
        made, kept = list(_scan(node, own, directions)), len(own) - count
        results.append([*made[:kept], *(_lengthened(x, longest) for x in made[kept:])])
    return [stacked(rows) for rows in zip(*results, strict=True)]


def _lengthened(stack: Tensor, rows: int) -> Tensor:
    rest = with_axis(stack.shape, 0, rows - stack.shape[0])
    return stack.graph.apply(Concat(0), stack, zeros(stack, rest))


def _scan(node: Node, inputs: Tensors, backwards: Sequence[int]) -> Tensors:
    count: int = node.attribute("num_scan_inputs")
    graph = node.attribute("body")
    if not 0 < count <= len(inputs):
        raise TegulaError(f"it has {len(inputs)} inputs, so it cannot scan {count}")
    state, sequences = inputs[:-count], inputs[-count:]
    named = zip(node.attribute("scan_input_axes", [0] * count), sequences, strict=True)
    axes = [normalized_axis(axis, x.spec.rank) for axis, x in named]
    iterations, *others = (x.shape[axis] for x, axis in zip(sequences, axes, strict=True))
    refusal = f"its sequences have the different lengths {[iterations, *others]}"
    for length in others:
        require_equal(length, iterations, refusal)

    def body(iteration: Tensor, own: Tensors) -> Tensors:
        ways = zip(sequences, axes, backwards or [0] * count, strict=True)
        items = [
            x.graph.apply(Gather(axis), x, -1 - iteration if back else iteration)
            for x, axis, back in ways
        ]
        return node.inline(graph, [*own, *items], iteration)

    try:
        with tentatively():
            results = repeat(node.graph, iterations, state, body)
    except NeedsUnrolling:
        rows, before = list[Tensors](), node.scope.converted_nodes
        for iteration in range(iterations):
            _check_unrolled(node, before)
            rows.append(
                body(node.graph.scalar(iteration, I64), (rows[-1] if rows else state)[: len(state)])
            )
        results = [
            *rows[-1][: len(state)],
            *list(map(stacked, zip(*rows, strict=True)))[len(state) :],
        ]
    stacks = results[len(state) :]
    places = node.attribute("scan_output_axes", [0] * len(stacks))
    ways = zip(
        stacks, places, node.attribute("scan_output_directions", [0] * len(stacks)), strict=True
    )
    return [*results[: len(state)], *(_placed(*way) for way in ways)]


def _placed(stack: Tensor, axis: int, is_reversed: int) -> Tensor:
    rank = stack.spec.rank
    if is_reversed:
        stack = sliced(stack, 0, stack.shape[0] - 1, stack.shape[0], step=-1)
    order = list(range(1, rank))
    order.insert(normalized_axis(axis, rank), 0)
    return stack.transpose(order)
