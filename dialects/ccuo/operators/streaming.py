"""Operators over tokens that carry a state of fixed size from one call to the next."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.sizes import larger
from ....support.tensors.elements import FLOATS, Array, Element, TensorSpec
from ...tile.dsl import Buffer, Index, grid, loop, points
from ..bases import Chain
from ..composite import Composite
from ..contract import Anchor, Arrays, Draw, Sample, Sink, Source, Specs, widened
from ..graph import Tensor
from ..named_axes import extents, require_multiple
from ..ops import operator
from ..requirements import require_counts
from ..tolerance import ROUNDED, summation_bound, working_type
from .rearranging import sliced
from .shape import Concat


@operator
class CausalConv1d(Composite):
    """A convolution of each channel with its own filter, which sees no later token, and its state.

    x is [batch, channels, tokens], the weights are [channels, taps] and the bias [channels]. The
    state holds the (taps - 1) * `dilation` tokens before x, oldest first, and the new state the
    last so many of both. So a sequence gives the same whole as in pieces.
    """

    name = "causal_conv1d"
    operands = ("x", "weights", "bias", "state")
    elements = FLOATS
    tolerance = ROUNDED
    dilation: int = 1

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        patterns = "batch channels tokens", "channels taps", "channels", "batch channels history"
        sizes = extents(self, operands, *patterns)
        taps = sizes["taps"]
        refusal = f"needs taps and a dilation from 1, but has {taps} and {self.dilation}"
        require_counts((taps - 1, self.dilation - 1), refusal)
        if sizes["history"] != (history := (taps - 1) * self.dilation):
            raise TegulaError(f"needs a state of {history} tokens, but has {operands[3]}")
        return operands[0], operands[3]

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        x, weights, bias, state = operands
        whole, tokens = np.concatenate([state, x], 2), x.shape[2]
        seen = whole[..., np.arange(tokens)[:, None] + np.arange(weights.shape[1]) * self.dilation]
        return (seen * weights[:, None]).sum(3) + bias[:, None], whole[..., tokens:]

    def operations(self, operands: Specs) -> int:
        return 2 * operands[0].count * operands[1].shape[1]

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        if expected.shape != operands[0].shape:
            return np.zeros(expected.shape)
        with np.errstate(all="ignore"):
            sizes, _ = self.reference([np.abs(x.astype(np.float64)) for x in operands])
        spread = summation_bound(sizes, operands[1].shape[1] + 1, Element.of(expected.dtype))
        return spread + self.tolerance.bound(expected)

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        x, weights, bias, state = operands
        whole, (_, channels, tokens) = x.graph.apply(Concat(2), state, x), x.shape
        if not x.spec.count:
            return x, state
        filters = weights.reshape((channels, 1, weights.shape[1]))
        # Without tokens no window would fit, so one of zeros stands in.
        spare = (0, larger(1 - tokens, 0))
        pads = spare if any(spare) else ()
        y = whole.op("depthwise_conv", filters, dilations=(self.dilation,), pads=pads)
        y = sliced(y, 2, 0, tokens)
        y = (y + bias.widened().reshape((channels, 1))).cast(x.element)
        return y, sliced(whole, 2, tokens, state.shape[2])

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for tokens, taps, dilation in ((19, 4, 1), (1, 3, 2), (0, 2, 1), (5, 1, 1)):
            x, state = draw.special((2, 3, tokens)), draw((2, 3, (taps - 1) * dilation))
            yield cls(dilation), [x, draw((3, taps)), draw((3,)), state]


@operator
class LinearAttention(Chain, Anchor):
    """Attention through a matrix S, [width, value_width], that each key head updates at each token.

        S = exp(decay) S                  on each row
        S = S + k (rate (v - k S))        an outer product; without `delta`, k (rate v)
        y = `scale` q S                   for each head that shares the key head

    q, k and v are [batch, their heads, tokens, their width]. The decay is like k, or has a width of
    1, and the rate is [batch, key_heads, tokens]. The state, of any float type, is S before the
    first token. The results are y and the last S, and with `keeps_states` S after each token:
    [batch, key_heads, tokens, width, value_width]. Between tokens S is kept in at least f32.
    """

    name = "linear_attention"
    operands = ("q", "k", "v", "decay", "rate", "state")
    scale: float
    delta: bool = False
    keeps_states: bool = False

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        rows, (q, k, v, _, _, state) = "batch key_heads tokens", operands
        patterns = (
            "batch heads tokens width",
            f"{rows} width",
            f"{rows} value_width",
            f"{rows} width?",
        )
        sizes = extents(self, operands, *patterns, rows, "batch key_heads width value_width:any")
        require_multiple(sizes, "heads", "key_heads")
        if state.element not in FLOATS:
            raise TegulaError(f"needs a state of floats, but has {state}")
        y, states = q.reshaped((*q.shape[:3], v.shape[3])), state.reshaped((*k.shape, v.shape[3]))
        return (y, state, states) if self.keeps_states else (y, state)

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        q, k, v, decay, rate, state = operands
        y = np.zeros((*q.shape[:3], v.shape[3]))
        states = np.zeros((*k.shape, v.shape[3])) if self.keeps_states else None
        for t in range(q.shape[2]):
            state = np.exp(decay[:, :, t, :, None]) * state
            novel = v[:, :, t, None] - (k[:, :, t, None] @ state if self.delta else 0)
            state = state + k[:, :, t, :, None] * (rate[:, :, t, None, None] * novel)
            shared = np.repeat(state, q.shape[1] // k.shape[1], 1)
            y[:, :, t] = self.scale * (q[:, :, t, None] @ shared)[:, :, 0]
            if states is not None:
                states[:, :, t] = state
        return (y, state) if states is None else (y, state, states)

    def operations(self, operands: Specs) -> int:
        q, k, v = operands[:3]
        return (2 * q.count + (5 if self.delta else 3) * k.count) * v.shape[3]

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (q, k, *_, start), (y, last, *states) = operands, results
        group, shape = q.spec.shape[1] // k.spec.shape[1], start.spec.shape[2:]
        element = working_type(q.spec.element)
        for b, h in grid("bh", k.spec.shape[:2]):
            state = Buffer.local("state", TensorSpec(shape, element))
            for at in points(shape):
                state[at] = start[b, h, *at].to(element)
            for t in loop("t", k.spec.shape[2]):
                self._update(state, operands, (b, h, t))
                for g in loop("g", group):
                    read = _times(q, (b, h * group + g, t), state)
                    for e in loop("e", shape[1]):
                        y[b, h * group + g, t, e] = (read[e] * self.scale).to(y.spec.element)
                for sink in states:
                    for at in points(shape):
                        sink[b, h, t, *at] = state[at].to(sink.spec.element)
            for at in points(shape):
                last[b, h, *at] = state[at].to(last.spec.element)

    def _update(self, state: Buffer, operands: Sequence[Source], token: Index) -> None:
        (_, k, v, decay, rate, _), (rows, columns) = operands, state.shape
        factors = _vector("factors", state, decay.spec.shape[3])
        novel = _vector("novel", state, columns)
        for d in loop("d", factors.shape[0]):
            factors[d] = widened(decay[*token, d]).math("exp")
        for d, e in grid("de", state.shape):
            state.update((d, e), "mul", factors[d if factors.shape[0] == rows else 0])
        known = _times(k, token, state) if self.delta else None
        for e in loop("e", columns):
            value = widened(v[*token, e])
            novel[e] = (value - known[e] if known else value) * widened(rate[token])
        for d, e in grid("de", state.shape):
            state.update((d, e), "add", widened(k[*token, d]) * novel[e])

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        wide = Draw(working_type(draw.element), draw.rng)
        for tokens, width, delta in ((3, 5, True), (4, 1, False), (0, 1, True)):
            q, k, v = draw((2, 2, tokens, 5)), draw((2, 1, tokens, 5)), draw((2, 1, tokens, 9))
            gates = -abs(draw((2, 1, tokens, width))), draw((2, 1, tokens))
            v[0, :, 2:, 0] = np.nan
            yield cls(0.01, delta, keeps_states=delta), [q, k, v, *gates, wide((2, 1, 5, 9))]


def _vector(name: str, like: Buffer, count: int) -> Buffer:
    return Buffer.local(name, like.spec.reshaped((count,)))


def _times(rows: Source, at: Index, matrix: Buffer) -> Buffer:
    """The product of one of the rows with a matrix."""
    product = _vector("product", matrix, matrix.shape[1])
    for e in loop("e", matrix.shape[1]):
        product[e] = 0
    for d, e in grid("de", matrix.shape):
        product.update(e, "add", widened(rows[*at, d]) * matrix[d, e])
    return product
