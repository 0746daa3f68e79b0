"""Common runs of operators, each of which decomposes into one fusion.

Weights have a row for each output, as those of `linear` do.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.sizes import require_at_most
from ....support.tensors.elements import Array, TensorSpec
from ..bases import Chain
from ..composite import Composite
from ..contract import Arrays, Contract, Draw, Sample, Specs
from ..graph import Tensor, times_transposed
from ..named_axes import extents
from ..ops import contract_named, operator
from ..regions import fused
from ..requirements import require_divisible, require_same
from .channel_norms import Batchnorm
from .convolution import Conv
from .norms import Layernorm, Rmsnorm
from .positions import Rope
from .rearranging import Split

_ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "hard_swish")


def _activation(name: str) -> Contract:
    if name not in _ACTIVATIONS:
        raise TegulaError(f"knows the activations {', '.join(_ACTIVATIONS)}, but not '{name}'")
    return contract_named(name)()


def _activated(name: str, x: Array) -> Array:
    return np.asarray(contract_named(name)().reference([x]))


class Fused(Chain, Composite):
    rounds_between_steps = True

    @abstractmethod
    def steps(self, operands: Sequence[Tensor]) -> Tensor | tuple[Tensor, ...]: ...

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return fused(operands, self.steps)


class Normalizing(Fused):
    epsilon: float
    rms: bool

    def normalized_array(self, x: Array, scale: Array, shift: Array) -> Array:
        if self.rms:
            return Rmsnorm(x.ndim - 1, self.epsilon).reference([x, scale]) + shift
        return Layernorm(x.ndim - 1, self.epsilon).reference([x, scale, shift])

    def normalized(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        if self.rms:
            return x.graph.apply(Rmsnorm(x.spec.rank - 1, self.epsilon), x, scale) + shift
        return x.graph.apply(Layernorm(x.spec.rank - 1, self.epsilon), x, scale, shift)


@operator
class FusedLinearNorm(Normalizing):
    """linear(norm(x), weights, bias), with x [..., width] and the weights [outputs, width].

    The norm is `layernorm` over the last axis, with its scale and shift, or with `rms` it is
    `rmsnorm` plus the shift.
    """

    name = "fused_linear_norm"
    operands = ("x", "scale", "shift", "weights", "bias")
    epsilon: float = 1e-5
    rms: bool = False

    def infer(self, operands: Specs) -> TensorSpec:
        extents(self, operands, "... width", "width", "width", "outputs width", "outputs")
        return operands[0].reshaped(operands[0].shape[:-1] + operands[4].shape)

    def reference(self, operands: Arrays) -> Array:
        return self.normalized_array(*operands[:3]) @ operands[3].T + operands[4]

    def operations(self, operands: Specs) -> int:
        return operands[0].count * (7 + 2 * operands[4].count)

    def steps(self, operands: Sequence[Tensor]) -> Tensor:
        x, scale, shift, weights, bias = operands
        return (times_transposed(self.normalized(x, scale, shift), weights) + bias.widened()).cast(
            x.element
        )

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        x, *others = map(draw, [(2, 3, 19), (19,), (19,), (5, 19), (5,)])
        x[0, :2, 0] = np.nan, np.inf
        yield cls(), [x, *others]
        yield cls(1e-3, rms=True), [x[1], *others]
        yield cls(), [x[:0], *others]


@operator
class FusedAddNorm(Normalizing):
    """The norm of x + residual over the last axis, as in `fused_linear_norm`, and that sum."""

    name = "fused_add_norm"
    operands = ("x", "residual", "scale", "shift")
    epsilon: float = 1e-5
    rms: bool = False

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        require_same("type for x and the residual", operands[:2])
        extents(self, operands, "... width", "... width", "width", "width")
        return operands[0], operands[0]

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        x, residual, scale, shift = operands
        return self.normalized_array(x + residual, scale, shift), x + residual

    def operations(self, operands: Specs) -> int:
        return 8 * operands[0].count

    def steps(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        x, residual, scale, shift = operands
        return self.normalized(total := x + residual, scale, shift), total

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        x, residual, *others = map(draw, [(2, 3, 19), (2, 3, 19), (19,), (19,)])
        x[0, :2, 0] = np.nan, np.inf
        yield cls(), [x, residual, *others]
        yield cls(1e-3, rms=True), [x[0], residual[0], *others]
        yield cls(), [x[:0], residual[:0], *others]


@operator
class FusedLinearAct(Fused):
    """activation(linear(x, weights, bias)), with x [..., width] and the weights [outputs, width].

    The `activation` is relu, gelu, gelu_tanh, silu, sigmoid, tanh or hard_swish.
    """

    name = "fused_linear_act"
    operands = ("x", "weights", "bias")
    rounds_between_steps = False
    activation: str

    def infer(self, operands: Specs) -> TensorSpec:
        _activation(self.activation)
        extents(self, operands, "... width", "outputs width", "outputs")
        return operands[0].reshaped(operands[0].shape[:-1] + operands[2].shape)

    def reference(self, operands: Arrays) -> Array:
        return _activated(self.activation, operands[0] @ operands[1].T + operands[2])

    def operations(self, operands: Specs) -> int:
        return 2 * operands[0].count * operands[2].count + 2 * self.infer(operands).count

    def steps(self, operands: Sequence[Tensor]) -> Tensor:
        x, weights, bias = operands
        return (
            (times_transposed(x, weights) + bias.widened())
            .apply(_activation(self.activation))
            .cast(x.element)
        )

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        x, weights, bias = map(draw, [(2, 3, 5), (19, 5), (19,)])
        x[0, :2, 0] = np.nan, np.inf
        yield cls("relu"), [x, weights, bias]
        yield cls("gelu"), [x[1, 0], weights, bias]
        yield cls("silu"), [x[1, :, :0], weights[:, :0], bias]


@operator
class FusedGatedMlp(Fused):
    """(activation(x gate^T) * (x up^T)) down^T, with an activation of `fused_linear_act`.

    x is [..., width], `gate` and `up` are [hidden, width], and `down` is [outputs, hidden].
    """

    name = "fused_gated_mlp"
    operands = ("x", "gate", "up", "down")
    activation: str = "silu"

    def infer(self, operands: Specs) -> TensorSpec:
        _activation(self.activation)
        extents(self, operands, "... width", "hidden width", "hidden width", "outputs hidden")
        return operands[0].reshaped(operands[0].shape[:-1] + operands[3].shape[:1])

    def reference(self, operands: Arrays) -> Array:
        x, gate, up, down = operands
        return (_activated(self.activation, x @ gate.T) * (x @ up.T)) @ down.T

    def operations(self, operands: Specs) -> int:
        return 2 * math.prod(operands[0].shape[:-1]) * sum(each.count for each in operands[1:])

    def steps(self, operands: Sequence[Tensor]) -> Tensor:
        x, gate, up, down = operands
        hidden = times_transposed(x, gate).apply(_activation(self.activation)) * times_transposed(
            x, up
        )
        return times_transposed(hidden.cast(x.element), down).cast(x.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        x, *weights = map(draw, [(3, 5), (19, 5), (19, 5), (4, 19)])
        x[0, 0] = np.nan
        yield cls(), [x, *weights]
        yield cls("gelu_tanh"), [x[1], *weights]
        yield cls(), [x[:0], *weights]


@operator
class FusedQkvRope(Fused):
    """The queries, keys and values of linear(x, weights, bias), with `rope` on the first two.

    x is [batch, tokens, width]. The rows of the weights are those of the query heads, then the
    key heads and then the value heads, all equally wide. Each result is [batch, its heads, tokens,
    the width of a head].
    """

    name = "fused_qkv_rope"
    operands = ("x", "weights", "bias", "cos", "sin")
    heads: int
    key_heads: int
    interleaved: bool = False

    @property
    def _counts(self) -> tuple[int, ...]:
        return self.heads, self.key_heads, self.key_heads

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        tables = ["batch? tokens pairs"] * 2
        n = extents(self, operands, "batch tokens width", "outputs width", "outputs", *tables)
        refusal = f"cannot divide {n['outputs']} outputs among {list(self._counts)} heads"
        require_at_most(1, min(self._counts), refusal)
        require_divisible(n["outputs"], sum(self._counts), refusal)
        rest = n["tokens"], n["outputs"] // sum(self._counts)
        q, k, v = (operands[0].reshaped((n["batch"], count, *rest)) for count in self._counts)
        return Rope().infer([q, *operands[3:]]), k, v

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        x, weights, bias, cos, sin = operands
        heads = np.stack(np.split(x @ weights.T + bias, self.heads + 2 * self.key_heads, 2), 1)
        q, k, v = np.split(heads, [self.heads, self.heads + self.key_heads], 1)
        return *(Rope(self.interleaved).reference([each, cos, sin]) for each in (q, k)), v

    def operations(self, operands: Specs) -> int:
        rotated = (Rope().operations([each, *operands[3:]]) for each in self.infer(operands)[:2])
        return 2 * operands[0].count * operands[2].count + sum(rotated)

    def steps(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        (x, weights, bias, cos, sin), graph = operands, operands[0].graph
        projected = (times_transposed(x, weights) + bias.widened()).cast(x.element)
        count = sum(self._counts)
        heads = projected.reshape((*x.shape[:2], count, bias.shape[0] // count))
        heads = heads.transpose((0, 2, 1, 3))
        q, k, v = graph.apply_all(Split(1, self._counts), [heads])
        return *(graph.apply(Rope(self.interleaved), each, cos, sin) for each in (q, k)), v

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        x, weights, bias, *tables = map(draw, [(2, 3, 5), (28, 5), (28,), (1, 3, 3), (1, 3, 3)])
        x[0, 0, 0] = np.nan
        yield cls(2, 1), [x, weights, bias, *tables]
        yield cls(2, 1, interleaved=True), [x[1:], weights, bias, *tables]
        yield cls(2, 1), [x[:0], weights, bias, *tables]


@operator
class FusedConvNormAct(Fused):
    """activation(batchnorm(conv(x, w)) + residual), with an activation of `fused_linear_act`.

    The residual has the result's type, or is a scalar, such as 0.
    """

    name = "fused_conv_norm_act"
    operands = ("x", "w", "scale", "bias", "mean", "variance", "residual")
    rounds_between_steps = False
    activation: str = "relu"
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()
    groups: int = 1
    epsilon: float = 1e-5

    @property
    def _conv(self) -> Conv:
        return Conv(self.strides, self.dilations, self.pads, self.groups)

    def infer(self, operands: Specs) -> TensorSpec:
        _activation(self.activation)
        y = self._conv.infer(operands[:2]).retyped(operands[0].element)
        Batchnorm(self.epsilon).results([y, *operands[2:6]])
        if operands[6] not in (y, y.reshaped(())):
            raise TegulaError(f"needs a residual of {y}, or a scalar, but has {operands[6]}")
        return y

    def reference(self, operands: Arrays) -> Array:
        conv = Conv(self.strides, self.dilations, self.pads, self.groups)
        y = Batchnorm(self.epsilon).reference([conv.reference(operands[:2]), *operands[2:6]])
        return _activated(self.activation, y + operands[6])

    def operations(self, operands: Specs) -> int:
        return self._conv.operations(operands[:2]) + 4 * self.infer(operands).count

    def steps(self, operands: Sequence[Tensor]) -> Tensor:
        (x, w), (*statistics, residual) = operands[:2], map(Tensor.widened, operands[2:])
        y = x.graph.apply(Batchnorm(self.epsilon), x.graph.apply(self._conv, x, w), *statistics)
        return (y + residual).apply(_activation(self.activation)).cast(x.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        x, w, *norm = map(draw, [(1, 2, 4, 5), (3, 2, 3, 3), *[(3,)] * 4])
        x[0, 0, 0, 0], norm[3] = np.nan, abs(norm[3])
        yield cls(pads=(1, 1, 1, 1)), [x, w, *norm, draw((1, 3, 4, 5))]
        grouped = cls("silu", (1, 2), (2, 1), groups=3, epsilon=0.1)
        yield grouped, [draw((1, 6, 5, 5)), w, *norm, draw(())]
        yield cls(), [x[:0], w, *norm, draw(())]
