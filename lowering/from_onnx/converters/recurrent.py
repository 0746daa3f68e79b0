"""RNN, GRU and LSTM: one GEMM for the inputs of all steps, and then a loop over a cell."""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import zeros
from ....dialects.ccuo.operators.indexing import resolved_lengths
from ....dialects.ccuo.operators.rearranging import Split, sliced, stacked
from ....dialects.ccuo.operators.recurrent import ACTIVATIONS, Cell, GruCell, LstmCell, RnnCell
from ....dialects.ccuo.regions import Tensors, repeat
from ....support.errors import TegulaError, unknown
from ....support.maths.shapes import require_shape
from ....support.tensors.elements import Shape
from ..node import Node, Outputs, converts

_BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
_KINDS: dict[str, tuple[type[Cell], tuple[bytes, ...]]] = {
    "RNN": (RnnCell, (b"Tanh",)),
    "GRU": (GruCell, (b"Sigmoid", b"Tanh")),
    "LSTM": (LstmCell, (b"Sigmoid", b"Tanh", b"Tanh")),
}
_Rounding: TypeAlias = Callable[[Tensor], Tensor] | None
_SPELLINGS = {name.replace("_", ""): name for name in ACTIVATIONS}


def _activations(node: Node, usual: tuple[bytes, ...]) -> Iterator[str]:
    """Each takes the next alpha, and the next beta, only if it has one."""
    numbers = [iter(node.attribute(f"activation_{name}", [])) for name in ("alpha", "beta")]
    for given in node.attribute("activations", usual):
        if (spelling := given.decode(errors="replace").lower()) not in _SPELLINGS:
            raise unknown("activation", spelling, _SPELLINGS)
        name = _SPELLINGS[spelling]
        own = ", ".join(map(str, map(next, numbers, ACTIVATIONS[name].defaults)))
        yield f"{name}({own})" if own else name


def _cells(node: Node, op_type: str, directions: int) -> Iterator[Cell]:
    kind, usual = _KINDS[op_type]
    names, clip = list(_activations(node, usual * directions)), node.attribute("clip", math.inf)
    if len(names) < (needed := len(usual) * directions):
        raise TegulaError(f"it needs {needed} activations, but has {len(names)}")
    for own in (names[first:] for first in range(0, needed, len(usual))):
        if kind is LstmCell:
            yield LstmCell(own[0], own[1], own[2], clip, node.flag("input_forget"))
        elif kind is GruCell:
            yield GruCell(own[0], own[1], clip, node.flag("linear_before_reset"))
        else:
            yield RnnCell(own[0], clip)


class _Layer:
    """A node's inputs with time first, checked and widened. Those that it lacks are zeros."""

    def __init__(self, node: Node, directions: int) -> None:
        self._node, self._directions = node, directions
        self.is_batch_first = node.flag("layout")
        if (node[0].spec.rank, node[2].spec.rank) != (3, 3):
            raise TegulaError(f"X and R need three axes, but are {node[0].spec} and {node[2].spec}")
        self._x = self._swapped(node[0]).widened()
        self._size: int = node.attribute("hidden_size", node[2].shape[2])
        self._steps, self._batch, _ = self._x.shape
        lengths = node.optional(4)
        self._lengths = lengths and resolved_lengths(lengths, self._steps).reshape((self._batch, 1))

    def _swapped(self, x: Tensor) -> Tensor:
        return x.transpose((1, 0, 2)) if self.is_batch_first else x

    def _input(
        self, position: int, direction: int, shape: Shape, *, is_state: bool = False
    ) -> Tensor:
        if (given := self._node.optional(position)) is None:
            return zeros(self._x, shape)
        expected = (self._directions, *shape)
        if is_state and self.is_batch_first:
            expected = (shape[0], self._directions, shape[1])
        refusal = f"input {position} must be of {list(expected)}, but is {given.spec}"
        require_shape(given.shape, expected, refusal)
        return (
            sliced(self._swapped(given) if is_state else given, 0, direction, 1)
            .reshape(shape)
            .widened()
        )

    def run(self, cell: Cell, direction: int, rounded: _Rounding, *, is_backwards: bool) -> Tensors:
        """The hidden state at every step, and then the last states."""
        graph, size, rows = self._node.graph, self._size, cell.GATES * self._size
        weights = self._input(1, direction, (rows, self._x.shape[2]))
        recurrence = self._input(2, direction, (rows, size))
        biases = self._input(3, direction, (2 * rows,))
        bias, recurrent_bias = graph.apply_all(Split(0, (rows, rows)), [biases])
        own = [self._input(7, direction, (3 * size,))] if isinstance(cell, LstmCell) else []
        if isinstance(cell, GruCell):  # The reset gate may scale the last of the recurrent biases.
            own = [sliced(recurrent_bias, 0, 2 * size, size)]
            recurrent_bias = sliced(recurrent_bias, 0, 0, 2 * size).op(
                "pad", before=[0], after=[size]
            )
        inputs = self._x.op("linear", weights, bias + recurrent_bias)
        positions = (5, 6) if isinstance(cell, LstmCell) else (5,)
        state = [self._input(n, direction, (self._batch, size), is_state=True) for n in positions]

        def advance(iteration: Tensor, old: Tensors) -> Tensors:
            step = self._steps - 1 - iteration if is_backwards else iteration
            seen = [rounded(old[0]), *old[1:]] if rounded else old
            new = graph.apply_all(
                cell, [inputs.op("gather", step, axis=0), recurrence, *seen, *own]
            )
            if self._lengths is None:
                return [*new, new[0]]
            is_live = step < self._lengths
            return [*map(is_live.where, new, old), is_live.where(new[0], 0)]

        *last, history = repeat(graph, self._steps, state, advance)
        if self._lengths:  # As in ONNX Runtime, a sequence of no steps ends in zeros.
            last = [(self._lengths > 0).where(part, 0) for part in last]
        return [history.op("flip", axes=[0]) if is_backwards else history, *last]


@converts(*_KINDS)
def recurrent(node: Node) -> Outputs:
    return recurrent_layer(node, node.proto.op_type)


def recurrent_layer(node: Node, op_type: str, rounded: _Rounding = None) -> Outputs:
    """Each cell gets the hidden state `rounded`, if that is given."""
    direction = node.choice("direction", _BACKWARDS, "forward")
    ways = _BACKWARDS[direction]
    layer = _Layer(node, len(ways))
    cells = enumerate(_cells(node, op_type, len(ways)))
    runs = [layer.run(cell, n, rounded, is_backwards=ways[n]) for n, cell in cells]
    history, *last = (  # The directions go before the batch.
        stacked(parts, parts[0].spec.rank - 2).cast(node[0].element)
        for parts in zip(*runs, strict=True)
    )
    if layer.is_batch_first:
        history, last = history.transpose((2, 0, 1, 3)), [x.transpose((1, 0, 2)) for x in last]
    return [history, *last][: len(node.proto.output)]
