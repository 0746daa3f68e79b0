"""One step of a recurrent network.

A cell's `input` has been through its `linear` already, so that all steps can share one GEMM.
"""

import math
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ....support.errors import TegulaError
from ....support.tensors.elements import FLOATS, Array, Element, TensorSpec
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..graph import Tensor, times_transposed
from ..ops import operator
from ..references.activations import activated
from ..tolerance import ROUNDED, summation_bound
from .rearranging import sliced

_ACTIVATION_ROUNDINGS = 32  # Of the functions and products that follow a gate's sum.


@dataclass(frozen=True)
class Activation:
    """`defaults` are those of alpha and beta, if it has them."""

    defaults: tuple[float, ...] = ()
    is_bounded: bool = False


ACTIVATIONS = {
    "sigmoid": Activation(is_bounded=True),
    "tanh": Activation(is_bounded=True),
    "relu": Activation(),
    "affine": Activation((1.0, 0.0)),
    "leaky_relu": Activation((0.01,)),
    "thresholded_relu": Activation((1.0,)),
    "scaled_tanh": Activation((1.0, 1.0)),
    "hard_sigmoid": Activation((0.2, 0.5)),
    "elu": Activation((1.0,)),
    "softsign": Activation(is_bounded=True),
    "softplus": Activation(),
}


def _parsed(text: str) -> tuple[str, tuple[float, ...]]:
    """From `tanh` or `hard_sigmoid(0.2, 0.5)`."""
    match = re.fullmatch(r"(\w+)(?:\((.+)\))?", text)
    if not match or match[1] not in ACTIVATIONS:
        raise TegulaError(f"knows the activations {', '.join(ACTIVATIONS)}, but not '{text}'")
    defaults = ACTIVATIONS[match[1]].defaults
    try:
        numbers = tuple(map(float, match[2].split(","))) if match[2] else defaults
    except ValueError:
        numbers = None
    if numbers is None or len(numbers) != len(defaults):
        raise TegulaError(f"needs {len(defaults)} numbers for {match[1]}, but has '{text}'")
    return match[1], numbers


def _applied(text: str, x: Tensor, clip: float = math.inf) -> Tensor:
    x = x if clip == math.inf else x.op("clamp", -clip, clip)
    match _parsed(text):
        case "affine", (alpha, beta):
            return x * alpha + beta
        case "scaled_tanh", (alpha, beta):
            return (x * beta).op("tanh") * alpha
        case name, numbers:
            return x.op(name, **dict(zip(("alpha", "beta"), numbers, strict=False)))


def _recurring(hidden: Tensor, weights: Tensor) -> Tensor:
    return times_transposed(hidden, weights.cast(hidden.element))


def _gates(x: Tensor, size: int) -> list[Tensor]:
    last = x.spec.rank - 1
    return [sliced(x.widened(), last, gate * size, size) for gate in range(x.shape[-1] // size)]


class Cell(Composite):
    """Its operands are the input, the weights, the hidden state and then its own."""

    elements = FLOATS
    tolerance = ROUNDED
    GATES: ClassVar[int]
    clip: float

    @abstractmethod
    def _activations(self) -> tuple[str, ...]: ...

    def _check(self, operands: Specs, *own: tuple[int, ...]) -> TensorSpec:
        """`own` are the shapes of the operands after the first three."""
        for activation in self._activations():
            _parsed(activation)
        if not self.clip >= 0:
            raise TegulaError(f"cannot clip at {self.clip}")
        if (hidden := operands[2]).rank != 2:
            raise TegulaError(f"needs a hidden state of [batch, size], but has {hidden}")
        batch, size = hidden.shape
        shapes = (batch, self.GATES * size), (self.GATES * size, size), hidden.shape, *own
        for name, operand, shape in zip(self.operands, operands, shapes, strict=True):
            if operand != (expected := hidden.reshaped(shape)):
                raise TegulaError(f"needs '{name}' of {expected} for {hidden}, but has {operand}")
        return hidden

    def operations(self, operands: Specs) -> int:
        return operands[0].count * (2 * operands[2].shape[1] + 4)

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        """A gate's sum errs as a dot product does, and the state multiplies that error.

        The usual activations are within 1, and so are their slopes. Each of the others may
        multiply the error by as much as the sum.
        """
        input, weights, hidden, *own = (
            np.nan_to_num(np.abs(operand.astype(np.float64)), posinf=0) for operand in operands
        )
        gain = 1 + max(each.max(initial=0) for each in (hidden, *own))
        sums = (input + hidden @ weights.T).max(1, keepdims=True, initial=0) + gain
        for name, numbers in map(_parsed, self._activations()):
            if not ACTIVATIONS[name].is_bounded:
                gain = gain * sums * math.prod(max(abs(number), 1) for number in numbers)
        terms = hidden.shape[1] + _ACTIVATION_ROUNDINGS
        spread = summation_bound(sums * gain, terms, Element.of(expected.dtype))
        return self.tolerance.bound(expected) + spread


@operator
class RnnCell(Cell):
    """The next hidden state of [B, H]: activation(input + hidden @ weights.T).

    The input has been projected already, and holds the biases. An activation's argument is first
    clamped to `clip` either side of 0. The activations are sigmoid, tanh, relu, softsign,
    softplus, leaky_relu(alpha), thresholded_relu(alpha), elu(alpha), hard_sigmoid(alpha, beta),
    affine(alpha, beta), which is alpha x + beta, and scaled_tanh(alpha, beta), which is
    alpha tanh(beta x).
    """

    name = "rnn_cell"
    operands = ("input", "weights", "hidden")
    GATES = 1
    activation: str = "tanh"
    clip: float = math.inf

    def _activations(self) -> tuple[str, ...]:
        return (self.activation,)

    def infer(self, operands: Specs) -> TensorSpec:
        return self._check(operands)

    def reference(self, operands: Arrays) -> Array:
        input, weights, hidden = operands
        return activated(self.activation, input + hidden @ weights.T, self.clip)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        input, weights, hidden = operands
        total = _recurring(hidden, weights) + input.widened()
        return _applied(self.activation, total, self.clip).cast(hidden.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((3, 7)), draw((7, 7)), draw((3, 7))]
        yield cls("leaky_relu(0.3)", 4.0), [draw((1, 5)), draw((5, 5)), draw((1, 5))]
        yield cls(), [draw((0, 2)), draw((2, 2)), draw((0, 2))]
        for name in ACTIVATIONS:
            yield cls(name), [draw((11, 1)), draw((1, 1)), draw((11, 1))]


@operator
class GruCell(Cell):
    """The next hidden state of a gated recurrent unit, of [B, H].

    The input of [B, 3H] and the weights of [3H, H] hold the gates z, r and n in this order. With
    z = gate(input_z + hidden @ weights_z.T), and r likewise, it is (1 - z) n + z hidden. There
    n = candidate(input_n + (r hidden) @ weights_n.T + bias), or, with `linear_before_reset`,
    candidate(input_n + r (hidden @ weights_n.T + bias)). The rest is as for `rnn_cell`.
    """

    name = "gru_cell"
    operands = ("input", "weights", "hidden", "bias")
    GATES = 3
    gate: str = "sigmoid"
    candidate: str = "tanh"
    clip: float = math.inf
    linear_before_reset: bool = False

    def _activations(self) -> tuple[str, ...]:
        return self.gate, self.candidate

    def infer(self, operands: Specs) -> TensorSpec:
        return self._check(operands, operands[2].shape[1:])

    def reference(self, operands: Arrays) -> Array:
        input, weights, hidden, bias = operands
        (xz, xr, xn), (wz, wr, wn) = np.split(input, 3, 1), np.split(weights, 3)
        z = activated(self.gate, xz + hidden @ wz.T, self.clip)
        r = activated(self.gate, xr + hidden @ wr.T, self.clip)
        past = (
            r * (hidden @ wn.T + bias) if self.linear_before_reset else (r * hidden) @ wn.T + bias
        )
        return (1 - z) * activated(self.candidate, xn + past, self.clip) + z * hidden

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        input, weights, hidden, bias = operands
        size, before = hidden.shape[1], self.linear_before_reset
        xz, xr, xn = _gates(input, size)
        hz, hr, *hn = _gates(_recurring(hidden, sliced(weights, 0, 0, (2 + before) * size)), size)
        z, r = (_applied(self.gate, total, self.clip) for total in (xz + hz, xr + hr))
        if before:
            past = r * (hn[0] + bias.widened())
        else:
            past = (
                _recurring(r * hidden.widened(), sliced(weights, 0, 2 * size, size))
                + bias.widened()
            )
        n = _applied(self.candidate, xn + past, self.clip)
        return ((1 - z) * n + z * hidden.widened()).cast(hidden.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw((3, 15)), draw((15, 5)), draw((3, 5)), draw((5,))]
        special = [draw.special((2, 9)), draw((9, 3)), draw((2, 3)), draw((3,))]
        yield cls("hard_sigmoid", "softsign", 3.0, linear_before_reset=True), special
        yield cls(), [draw((0, 3)), draw((3, 1)), draw((0, 1)), draw((1,))]


@operator
class LstmCell(Cell):
    """The next hidden state and cell state of a long short-term memory, both of [B, H].

    The input of [B, 4H] and the weights of [4H, H] hold the gates i, o, f and g in this order, and
    the peepholes of [3H] the first three. With s = input + hidden @ weights.T,
    i = gate(s_i + peepholes_i cell), and f likewise or, if `coupled`, 1 - i. The next cell state
    is c = f cell + i candidate(s_g), and the next hidden one gate(s_o + peepholes_o c) output(c).
    `clip` does not apply to `output`. The rest is as for `rnn_cell`.
    """

    name = "lstm_cell"
    operands = ("input", "weights", "hidden", "cell", "peepholes")
    GATES = 4
    gate: str = "sigmoid"
    candidate: str = "tanh"
    output: str = "tanh"
    clip: float = math.inf
    coupled: bool = False

    def _activations(self) -> tuple[str, ...]:
        return self.gate, self.candidate, self.output

    def infer(self, operands: Specs) -> tuple[TensorSpec, TensorSpec]:
        shape = operands[2].shape
        state = self._check(operands, shape, tuple(3 * size for size in shape[1:]))
        return state, state

    def reference(self, operands: Arrays) -> tuple[Array, Array]:
        input, weights, hidden, cell, peepholes = operands
        (si, so, sf, sg) = np.split(input + hidden @ weights.T, 4, 1)
        (pi, po, pf) = np.split(peepholes, 3)
        i = activated(self.gate, si + pi * cell, self.clip)
        f = 1 - i if self.coupled else activated(self.gate, sf + pf * cell, self.clip)
        cell = f * cell + i * activated(self.candidate, sg, self.clip)
        o = activated(self.gate, so + po * cell, self.clip)
        return o * activated(self.output, cell), cell

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        input, weights, hidden, cell, peepholes = operands
        size, cell = hidden.shape[1], cell.widened()
        si, so, sf, sg = _gates(_recurring(hidden, weights) + input.widened(), size)
        pi, po, pf = _gates(peepholes, size)
        i = _applied(self.gate, si + pi * cell, self.clip)
        f = 1 - i if self.coupled else _applied(self.gate, sf + pf * cell, self.clip)
        cell = f * cell + i * _applied(self.candidate, sg, self.clip)
        shown = _applied(self.gate, so + po * cell, self.clip) * _applied(self.output, cell)
        return shown.cast(hidden.element), cell.cast(hidden.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((3, 20)), draw((20, 5)), draw((3, 5)), draw((3, 5)), draw((15,))]
        plain = [draw((1, 8)), draw((8, 2)), draw((1, 2)), draw((1, 2)), draw((6,))]
        yield cls("hard_sigmoid", "softsign", "scaled_tanh(1.5, 0.5)", 2.0, coupled=True), plain
        yield cls(), [draw((0, 4)), draw((4, 1)), draw((0, 1)), draw((0, 1)), draw((3,))]
