"""Layouts change no numbers, and cost the fewest conversions."""

import itertools
import random

import numpy as np
import pytest
from harness import graph_module, run

import tegula
from tegula.driver.checking.comparison import compare
from tegula.passes.graph.min_cut import least_cut

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def conv(x, filters=8, kernel=(3, 3), groups=1, **steps):
    weight = normal(filters, x.shape[1] // groups, *kernel) / 4
    return x.op("conv", weight, groups=groups, **steps)


def conversions(module):
    return sum(op.name == "ccuo.trans_data" for op in module.walk())


# The layout that each needs, if any, and what it does to 1x8x3x3 images.
STEPS = [
    ("last", lambda a, b: conv(a, kernel=(1, 1))),
    ("plain", lambda a, b: a.op("softmax", axis=1)),
    (None, lambda a, b: a + b),
    (None, lambda a, b: a * normal(8, 1, 1) - b),
    (None, lambda a, b: a.op("reduce_window", combiner="max", kernel_shape=(1, 1))),
]


def fewest_conversions(steps, outputs):
    """Value 0 is the input, and step n makes value n + 1."""
    free = [n for n, (need, *_) in enumerate(steps) if need is None]

    def count(choice):
        sides = [need or choice[free.index(n)] for n, (need, *_) in enumerate(steps)]
        wanted = [{side} for side in ("plain", *sides)]
        for side, (_, _, operands) in zip(sides, steps, strict=True):
            for value in operands:
                wanted[value].add(side)
        return sum(
            len(sides | ({"plain"} if n in outputs else set())) - 1
            for n, sides in enumerate(wanted)
        )

    return min(map(count, itertools.product(("plain", "last"), repeat=len(free))))


def test_conversions_are_as_few_as_brute_force_finds():
    rng, seen = random.Random(0), set()
    for _ in range(60):
        steps = []
        for count in range(1, rng.randint(4, 11)):
            need, step = rng.choice(STEPS)
            a, b = (rng.randrange(max(count - 4, 0), count) for _ in "ab")
            steps.append((need, step, (a, b) if step in (STEPS[2][1], STEPS[3][1]) else (a, a)))
        used = {value for *_, operands in steps for value in operands}
        outputs = [n for n in range(1, len(steps) + 1) if n not in used or rng.random() < 0.1]

        def write(*values, steps=steps, outputs=outputs):
            for _, step, (a, b) in steps:
                values += (step(values[a], values[b]),)
            return [values[n] for n in outputs]

        tegula.apply(module := graph_module(write, "1x8x3x3xf32"), "assign-layouts")
        assert conversions(module) == fewest_conversions(steps, outputs)
        seen.add(conversions(module))
    assert len(seen) > 4


def test_a_cut_weighs_groups_and_not_their_edges():
    groups = [("iabc", 3), ("ao", 2), ("bo", 2), ("cz", 1)]
    assert least_cut(groups, "i", "o") == {"i"}
    assert least_cut([("iabc", 5), *groups[1:]], "i", "o") == set("iabcz")


def network(x):
    """Every operator that has another form, between two that ask for it."""
    x = conv(x, 16, strides=(2, 1), dilations=(1, 2), pads=(1, 2, 0, 2)) + normal(16, 1, 1)
    x = x.op("relu").op(
        "max_pool", kernel_shape=(3, 2), strides=(1, 2), pads=(1, 0, 1, 1), ceil_mode=True
    )
    x = conv(x, 16, groups=16, pads=(1, 1, 1, 1)) * x.op("global_avg_pool").op("sigmoid")
    x = x.graph.apply(tegula.contracts()["concat"](1), x, conv(x, 16, (1, 1), groups=2))
    x = x.op("pad", before=(0, 0, 1, 0), after=(0, 0, 0, 2), mode="edge")
    x = x.op("gather", x.graph.constant(np.array([0, 0, 3, 2])), axis=2)
    x = x.op("slice", shape=(2, 32, 3, 3), starts=(0, 0, 1, 0), steps=(1, 1, 1, 2))
    return conv(
        x.op("avg_pool", kernel_shape=(2, 2), pads=(0, 0, 1, 1)), 12, (1, 1), strides=(2, 2)
    )


@pytest.mark.parametrize("layout", ["NHWC", "NC1HWC0 block=8"])
def test_a_network_keeps_its_numbers_with_two_conversions(layout):
    module = graph_module(network, x := normal(2, 3, 9, 11))
    (expected,) = run(tegula.compile(module, target="reference"), x)
    tegula.apply(module, f"decompose{{keep=conv}},assign-layouts{{layout={layout}}}")
    assert conversions(module) == 2
    assert compare(run(tegula.compile(module), x)[0], expected).problem is None


@pytest.mark.parametrize(
    ("shape", "kernel", "element"),
    [
        ((2, 9, 40), (5,), "f32"),
        ((1, 4, 3, 4, 5), (2, 3, 2), "bf16"),
        ((1, 16, 5, 7), (3, 3), "i8"),
    ],
)
def test_a_convolution_is_one_launch_with_its_padding_and_what_follows(shape, kernel, element):
    def write(x):
        weight = x.graph.constant(RNG.integers(-3, 4, (17, shape[1], *kernel))).cast(element)
        y = x.cast(element).op("conv", weight, pads=(1,) * 2 * len(kernel))
        return (y + 1).op("relu")

    module = graph_module(write, x := RNG.integers(-9, 9, shape).astype(np.float32))
    (launch,) = (model := tegula.compile(module)).report.launches
    assert (launch.operators[-4:], launch.tier) == (("pad", "matmul", "add", "maximum"), 3)
    assert np.array_equal(run(model, x)[0], run(tegula.compile(module, target="reference"), x)[0])


@pytest.mark.parametrize(("filters", "option"), [(4, "layout=NHWC"), (8, "layout=ND")])
def test_nothing_is_converted_unless_a_convolution_asks(filters, option):
    module = graph_module(lambda x: conv(x, filters), "1x8x5x5xf32")
    tegula.apply(module, f"assign-layouts{{{option}}}")
    assert not conversions(module)
