"""Draws convolutions and poolings, between other layers as in a network."""

from dataclasses import dataclass

import numpy as np
from harness import graph_module, run
from hypothesis import strategies as st

import tegula
from tegula.dialects.ccuo.operators.convolution import Conv
from tegula.dialects.ccuo.operators.pooling import ReduceWindow
from tegula.support.sizes import Size, evaluated
from tegula.support.tensors.elements import Element, TensorSpec


@dataclass
class Layer:
    """Its input and its result have their channels last. Operands are small integers."""

    image: tuple
    channels: int
    filters: int
    """Of each group."""
    kernel: tuple
    groups: int = 1
    stride: int = 1
    dilation: int = 1
    pads: tuple = (1, 1)
    """Before and after each axis."""
    batch: int = 1
    element: str = "f32"
    pools: bool = False
    """Whether a maximum of 3x3 follows."""
    sizes: tuple = ({},)

    @property
    def spec(self):
        shape = self.batch, *self.image, self.groups * self.channels
        return TensorSpec(shape, Element.named(self.element))

    def module(self):
        rank, shape = len(self.image), (self.groups * self.filters, self.channels, *self.kernel)
        weights = np.random.default_rng(1).integers(-2, 3, shape).astype(self.spec.element.dtype)
        pads = (self.pads[0],) * rank + (self.pads[1],) * rank
        conv = Conv((self.stride,) * rank, (self.dilation,) * rank, pads, self.groups)

        def write(x):
            x = (x + 1).transpose((0, rank + 1, *range(1, rank + 1)))
            y = x.graph.apply(conv, x, x.graph.constant(weights)) - 3
            if self.pools:
                y = y.apply(ReduceWindow("max", (3,) * rank, pads=(1,) * 2 * rank))
            return y.transpose((0, *range(2, rank + 2), 1))

        return graph_module(write, self.spec)

    def operands(self, sizes):
        shape = [evaluated(extent, sizes) for extent in self.spec.shape]
        return [np.random.default_rng(0).integers(-3, 3, shape).astype(self.spec.element.dtype)]

    def check(self, model):
        reference = tegula.compile(self.module(), target="reference")
        for sizes in self.sizes:
            operands = self.operands(sizes)
            np.testing.assert_array_equal(*run(model, *operands), *run(reference, *operands))


H, W, B = map(Size.named, "hwb")
LAYERS = {
    "dense": Layer((6, 5), 8, 12, (3, 3), pools=True),
    "a first layer": Layer((11, 9), 3, 16, (5, 5), stride=2, pads=(2, 1), element="f16"),
    "wide groups": Layer((19,), 4, 10, (3,), groups=2, dilation=2, batch=2, element="i8"),
    "depthwise": Layer((7, 8), 1, 1, (3, 3), groups=20, stride=2),
    "small groups": Layer((5, 6), 2, 4, (3, 3), groups=3, batch=2),
    "any image": Layer(
        (H, W),
        *(4, 12, (3, 3)),
        batch=B,
        pools=True,
        sizes=({"b": 2, "h": 5, "w": 3}, {"b": 1, "h": 1, "w": 1}),
    ),
}


@st.composite
def layers(draw):
    rank = draw(st.sampled_from([2, 1, 2]))
    groups, channels, filters = draw(
        st.tuples(st.just(1), st.sampled_from([8, 3, 4, 20]), st.integers(9, 40))
        | st.tuples(st.integers(8, 40), st.just(1), st.sampled_from([1, 1, 2]))
        | st.tuples(st.integers(2, 5), st.sampled_from([2, 4]), st.sampled_from([4, 8, 12]))
    )
    image = tuple(draw(st.integers(5, 12)) + 12 * (rank == 1) for _ in range(rank))
    layer = Layer(
        *(image, channels, filters, tuple(draw(st.sampled_from([3, 1, 2])) for _ in image), groups),
        stride=draw(st.integers(1, 2)),
        dilation=draw(st.integers(1, 2)),
        pads=draw(st.sampled_from([(1, 1), (0, 0), (0, 2), (3, 0)])),
        batch=draw(st.integers(1, 3)),
        element=draw(st.sampled_from(["f32", "f32", "bf16", "f64", "i8"])),
        pools=draw(st.booleans()),
    )
    if draw(st.integers(0, 3)) == 3:
        layer.batch, layer.image = B, (H, *image[1:])
        layer.sizes = {"b": 2, "h": image[0]}, {"b": 1, "h": 5}
    return layer
