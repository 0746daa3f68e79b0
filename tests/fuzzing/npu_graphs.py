"""Small transformers and convolutional networks on the simulated NPUs, against `reference`.

Each must verify, end, have no hazard under the strict checks, give the numbers that `reference`
gives in the same precision, and run on the array.
"""

import argparse
import math
from dataclasses import dataclass

import hypothesis
import numpy as np
from harness import graph_module, run
from hypothesis import strategies as st

import tegula
from tegula.dialects.ccuo.graph import matmul
from tegula.dialects.ccuo.operators.attention import Attention
from tegula.dialects.ccuo.operators.shape import Concat
from tegula.dialects.program.module import TARGET
from tegula.dialects.program.npu_overlay import OVERLAY, Overlay
from tegula.support.ir.records import set_record

# Of the largest result. Both sides round the weights alike, but not all activations.
TOLERANCES = {"bf16": 0.02, "bfp16": 0.05, "int8": 0.03, "int4": 0.03}
MOVES = {"cast", "reshape", "transpose", "pad", "slice", "concat"}
PRODUCTS = "matmul", "attention"


class Weights:
    def __init__(self, graph):
        self._graph, self._rng = graph, np.random.default_rng(1)

    def normal(self, *shape, scale=1.0):
        return self._graph.constant(self._rng.standard_normal(shape, np.float32) * scale)

    def linear(self, x, width, bias):
        y = matmul(x, self.normal(x.shape[-1], width, scale=x.shape[-1] ** -0.5))
        return y + self.normal(width, scale=0.3) if bias else y


@dataclass(frozen=True)
class Norm:
    kind: str

    def __call__(self, x, weights):
        operands = [weights.normal(x.shape[-1]) for _ in range(1 + (self.kind == "layernorm"))]
        return x.op(self.kind, *operands, axis=2)


@dataclass(frozen=True)
class Projection:
    width: int
    bias: bool

    def __call__(self, x, weights):
        return weights.linear(x, self.width, self.bias)


@dataclass(frozen=True)
class FeedForward:
    hidden: int
    activation: str
    gated: bool
    bias: bool

    def __call__(self, x, weights):
        hidden = weights.linear(x, self.hidden, self.bias).op(self.activation)
        if self.gated:
            hidden = hidden * weights.linear(x, self.hidden, self.bias)
        return x + weights.linear(hidden, x.shape[-1], self.bias)


@dataclass(frozen=True)
class SelfAttention:
    key_heads: int
    group: int
    head_width: int
    mask: str
    rope: bool

    def __call__(self, x, weights):
        batch, tokens, width = x.shape

        def heads(count):
            y = weights.linear(x, count * self.head_width, bias=False)
            return y.reshape((batch, tokens, count, self.head_width)).transpose((0, 2, 1, 3))

        q, k, v = heads(self.key_heads * self.group), heads(self.key_heads), heads(self.key_heads)
        if self.rope:
            angles = np.outer(np.arange(tokens), 0.5 ** np.arange(self.head_width // 2))[None]
            tables = [x.graph.constant(f(angles).astype(np.float32)) for f in (np.cos, np.sin)]
            q, k = q.op("rope", *tables), k.op("rope", *tables)
        hidden = np.arange(tokens).reshape(1, 1, 1, tokens) % 3 == 2
        masks = {
            "padding": np.where(hidden, np.finfo(np.float32).min, np.float32(0)),
            "booleans": ~hidden | np.eye(tokens, dtype=bool),
        }
        mask = [x.graph.constant(masks[self.mask])] if self.mask in masks else []
        contract = Attention(self.head_width**-0.5, causal=self.mask == "causal")
        mixed = x.graph.apply(contract, *contract.completed(q, k, v, *mask))
        merged = mixed.transpose((0, 2, 1, 3)).reshape((batch, tokens, q.shape[1] * q.shape[3]))
        return x + weights.linear(merged, width, bias=True)


@dataclass(frozen=True)
class Convolution:
    filters: int
    kernel: int
    stride: int
    padded: bool
    activation: str | None

    def __call__(self, x, weights):
        size = self.kernel if self.padded else min(self.kernel, *x.shape[2:])
        shape, pad = (self.filters, x.shape[1], size, size), size // 2 * self.padded
        filters = weights.normal(*shape, scale=math.prod(shape[1:]) ** -0.5)
        y = x.op("conv", filters, strides=(self.stride,) * 2, pads=(pad,) * 4)
        y = y + weights.normal(self.filters, 1, 1, scale=0.3)
        return y.op(self.activation) if self.activation else y


@dataclass(frozen=True)
class Residual:
    narrow: int
    kernel: int

    def __call__(self, x, weights):
        y = Convolution(self.narrow, self.kernel, 1, True, "relu")(x, weights)
        return (x + Convolution(x.shape[1], 1, 1, False, None)(y, weights)).op("relu")


@dataclass(frozen=True)
class Depthwise:
    stride: int

    def __call__(self, x, weights):
        filters = weights.normal(channels := x.shape[1], 1, 3, 3, scale=1 / 3)
        return x.op("conv", filters, strides=(self.stride,) * 2, pads=(1,) * 4, groups=channels)


@dataclass(frozen=True)
class Pooling:
    kind: str
    kernel: int
    stride: int

    def __call__(self, x, weights):
        pads = (self.kernel // 2,) * 4
        return x.op(
            self.kind, kernel_shape=(self.kernel,) * 2, strides=(self.stride,) * 2, pads=pads
        )


@dataclass(frozen=True)
class Branches:
    filters: int

    def __call__(self, x, weights):
        parts = (Convolution(self.filters, n, 1, True, "relu")(x, weights) for n in (1, 3))
        return x.graph.apply(Concat(1), *parts)


@dataclass(frozen=True)
class Classifier:
    classes: int

    def __call__(self, x, weights):
        return weights.linear(x.op("global_avg_pool").reshape(x.shape[:2]), self.classes, True)


@dataclass(frozen=True)
class Network:
    shape: tuple
    layers: tuple
    target: str
    precision: str
    overlay: Overlay | None = None

    def module(self):
        def write(x):
            weights = Weights(x.graph)
            for layer in self.layers:
                x = layer(x, weights)
            return x

        return graph_module(write, "x".join([*map(str, self.shape), "f32"]))


def widths(most):
    return st.integers(1, most // 8).map(lambda n: 8 * n) | st.integers(2, most)


def transformer_layers():
    sampled, flag = st.sampled_from, st.booleans()
    head_widths = sampled([8, 16, 24, 32, 64, 6, 10])
    masks = sampled(["none", "causal", "padding", "booleans"])
    return st.one_of(
        st.builds(Projection, widths(136), flag),
        st.builds(Norm, sampled(["layernorm", "rmsnorm"])),
        st.builds(FeedForward, widths(160), sampled(["relu", "gelu", "silu"]), flag, flag),
        st.builds(SelfAttention, st.integers(1, 3), st.integers(1, 3), head_widths, masks, flag),
    )  # fmt: skip


def image_layers():
    sampled, strides, channels = st.sampled_from, st.integers(1, 2), widths(48)
    activations = sampled([None, "relu", "silu"])
    return st.one_of(
        st.builds(Convolution, channels, sampled([1, 3, 5]), strides, st.booleans(), activations),
        st.builds(Residual, channels, sampled([1, 3])),
        st.builds(Pooling, sampled(["max_pool", "avg_pool"]), st.integers(2, 3), strides),
        st.builds(Depthwise, strides),
        st.builds(Branches, channels),
    )


overlays = st.builds(
    Overlay,
    st.sampled_from([1024, 2048, 4096, 4608]),
    st.sampled_from([2048, 4096, 6144, 8192]),
    st.sampled_from([256, 512, 1024, 1536, 4096]),
    st.integers(1, 2),
)


def _network(draw, shape, layers):
    target = draw(st.sampled_from(["npu1", "npu2"]))
    precisions = [name for name in TOLERANCES if name != "bfp16" or target == "npu2"]
    precision, overlay = draw(st.sampled_from(precisions)), draw(st.none() | overlays)
    return Network(shape, tuple(layers), target, precision, overlay)


@st.composite
def transformers(draw, most_layers=3):
    tokens = draw(st.integers(1, 4) | st.integers(5, 70))
    shape = draw(st.sampled_from([1, 1, 2])), tokens, draw(widths(136))
    layers = draw(st.lists(transformer_layers(), min_size=1, max_size=most_layers))
    return _network(draw, shape, layers)


@st.composite
def convolutions(draw, most_layers=3):
    channels, sides = st.just(3) | widths(32), st.integers(3, 20)
    shape = draw(st.sampled_from([1, 1, 2])), draw(channels), draw(sides), draw(sides)
    layers = draw(st.lists(image_layers(), min_size=1, max_size=most_layers))
    layers += draw(st.lists(st.builds(Classifier, widths(40)), max_size=1))
    return _network(draw, shape, layers)


def host_kernels(profile):
    """Those that do more than to move or convert data, as the ends of a dispatch may."""
    on_host = (each.launch for each in profile.timings if not each.simulated)
    return [launch.kernel for launch in on_host if not set(launch.operators) <= MOVES]


def rounded(network):
    """The graph with its weights as the target rounds them, which is not as all targets do."""
    passes = tegula.pipeline(f"{network.target}{{precision={network.precision}}}")
    tegula.apply(module := network.module(), passes.stop(after="lower-precision"))
    del module.attributes[TARGET]
    return module


def check(network):
    x, module = np.random.default_rng(0).standard_normal(network.shape, "f4"), network.module()
    if network.overlay:
        set_record(module, OVERLAY, network.overlay)
    options = {"target": network.target, "precision": network.precision, "force_npu": True}
    model = tegula.compile(module, **options)
    profile = model.profile({model.inputs[0].name: x}, strict=True)

    (actual,) = profile.outputs.values()
    (expected,) = run(tegula.compile(rounded(network), target="reference"), x)
    bound = TOLERANCES[network.precision] * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, 0, bound, equal_nan=False)
    loads = sum(timing.configure_seconds > 0 for timing in profile.timings)
    assert loads, "nothing ran on the array"
    if network.overlay:  # Otherwise the GEMM design may be faster, which takes only products.
        assert (host_kernels(profile), profile.dispatches) == ([], loads)
    else:
        assert not any(word in name for name in host_kernels(profile) for word in PRODUCTS)


STRATEGIES = {"transformers": transformers, "convolutions": convolutions}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=STRATEGIES)
    parser.add_argument("--examples", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    checks = hypothesis.given(STRATEGIES[options.kind]())(check)
    settings = hypothesis.settings(
        max_examples=options.examples,
        deadline=None,
        database=None,
        suppress_health_check=[hypothesis.HealthCheck.too_slow],
    )
    hypothesis.seed(options.seed)(settings(checks))()
    print(f"{options.kind}: {options.examples} examples passed")


if __name__ == "__main__":
    main()
