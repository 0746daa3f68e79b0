"""Transposed convolutions by phases, convolutions of few filters, and their changes of layout."""

import numpy as np
import pytest
from harness import graph_module, run

import tegula
from tegula.dialects.ccuo.contract import Draw
from tegula.dialects.ccuo.operators.conv_transpose import ConvTranspose
from tegula.dialects.ccuo.operators.convolution import Conv
from tegula.driver.text import to_text
from tegula.support.sizes import Size
from tegula.support.tensors.elements import BF16, F32, I8, TensorSpec


def module_for(contract, x, w):
    return graph_module(lambda x: x.graph.apply(contract, x, x.graph.constant(w)), x)


def operands(shape, filters, element=F32):
    """A NaN and an infinity would show a tap that is padded with zeros."""
    draw = Draw(element, np.random.default_rng(0))
    x, w = draw(shape), draw(filters)
    if element.is_float:
        x.flat[[0, x.size // 2]] = np.nan, np.inf
    return x, w


def kernels_of(model):
    return [launch.kernel for launch in model.report.launches]


def random_case(rng):
    rank, groups = rng.integers(1, 4), int(rng.choice([1, 1, 2]))

    def each(low, high, count=rank):
        return tuple(rng.integers(low, high + 1, count).tolist())

    contract = ConvTranspose(each(1, 4), each(1, 2), each(-2, 2, 2 * rank), groups)
    shape = 2, groups * int(rng.integers(1, 3)), *(int(n) for n in rng.choice([1, 5, 6], rank))
    return contract, *operands(shape, (shape[1], int(rng.choice([1, 16])), *each(1, 4)))


@pytest.mark.parametrize("count", [30, pytest.param(600, marks=pytest.mark.full)])
def test_any_decomposition_meets_the_contract(count):
    rng, by_phases = np.random.default_rng(0), 0
    for _ in range(count):
        contract, x, w = random_case(rng)
        try:
            module = module_for(contract, x, w)
        except tegula.TegulaError:  # More is cut off than there is.
            continue
        tegula.apply(module, "decompose{keep=conv}")
        by_phases += "split_channels" in to_text(module)
        tegula.apply(module, "assign-layouts")
        results = run(tegula.compile(module, target="reference"), x)
        assert contract.violation([x, w], results) is None, contract
    assert by_phases > count / 3


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


# Each with the number of kernels that it takes.
LAYERS = {
    "U-Net": (ConvTranspose((2, 2)), (1, 5, 6, 7), (5, 16, 2, 2), 1),
    "DCGAN": (ConvTranspose((2, 2), (), (1, 1, 1, 1)), (2, 8, 4, 5), (8, 16, 4, 4), 1),
    "HiFi-GAN": (ConvTranspose((8,), (), (4, 4)), (1, 16, 13), (16, 8, 16), 1),
    "one pixel": (ConvTranspose(), (2, 20, 1, 1), (20, 8, 4, 4), 1),
    "few filters": (ConvTranspose((2, 2), (), (1, 1, 1, 1)), (1, 8, 6, 7), (8, 3, 4, 4), 2),
    "few filters apart": (ConvTranspose((2, 2)), (1, 8, 6, 7), (8, 3, 2, 2), 1),
    "uneven phases": (ConvTranspose((2,), (), (1, 0)), (1, 16, 9), (16, 16, 3), 4),
    "depthwise": (ConvTranspose((2,), (), (1, 1), 16), (1, 16, 9), (16, 1, 4), 4),
}


@pytest.mark.parametrize("element", [F32, full(I8), full(BF16)])
@pytest.mark.parametrize("name", [x if x == "DCGAN" else full(x) for x in LAYERS])
def test_native_code_meets_the_contract(name, element):
    contract, shape, filters, launches = LAYERS[name]
    x, w = operands(shape, filters, element)
    model = tegula.compile(module_for(contract, x, w))
    assert contract.violation([x, w], run(model, x)) is None
    assert len(kernels_of(model)) <= launches
    assert any("fold" in kernel for kernel in kernels_of(model)) == (name == "few filters")


@pytest.mark.parametrize(
    "name", ["HiFi-GAN", *map(full, ["DCGAN", "uneven phases", "few filters"])]
)
def test_one_program_takes_every_size(name):
    contract, shape, filters, _ = LAYERS[name]
    sizes = [Size.named(f"n{axis}") for axis in range(len(shape))]
    w = operands(shape, filters)[1]
    model = tegula.compile(
        module_for(contract, TensorSpec((sizes[0], shape[1], *sizes[2:]), F32), w)
    )
    for batch, length in (1, 1), (2, 2), (1, 19):
        x = operands((batch, shape[1], *range(length, length + len(shape) - 2)), filters)[0]
        assert contract.violation([x, w], run(model, x)) is None


def test_an_infinite_weight_never_meets_the_padding():
    contract, shape, filters, _ = LAYERS["HiFi-GAN"]
    x, w = np.ones(shape, np.float32), np.ones(filters, np.float32)
    w[0, 0, 0] = np.inf
    (y,) = run(tegula.compile(module_for(contract, x, w)), x)
    assert contract.violation([x, w], [y]) is None


@pytest.mark.parametrize(
    ("conv", "shape", "filters", "element"),
    [
        (Conv(pads=(3, 3)), (2, 19, 23), (1, 19, 7), F32),
        full(Conv((2, 1), (1, 2), (1, 0, 1, 2)), (1, 16, 7, 9), (3, 16, 3, 2), F32),
        full(Conv(pads=(1, 1, 1, 1)), (1, 32, 5, 6), (2, 32, 3, 3), BF16),
    ],
)
def test_few_filters_sum_along_the_channels(conv, shape, filters, element):
    x, w = operands(shape, filters, element)
    last = x.ndim - 1

    def channels_last(x):
        y = x.graph.apply(conv, x.transpose((0, last, *range(1, last))), x.graph.constant(w))
        return y.transpose((0, *range(2, last + 1), 1))

    stored = np.ascontiguousarray(np.moveaxis(x, 1, -1))
    model = tegula.compile(graph_module(channels_last, stored))
    assert conv.violation([x, w], [np.moveaxis(run(model, stored)[0], -1, 1)]) is None
    assert any("reduce" in kernel for kernel in kernels_of(model))


def test_large_changes_of_layout_are_copies_unless_they_are_undone():
    contract, (x, w) = ConvTranspose((2,)), operands((1, 33, 1001), (33, 17, 2))
    model = tegula.compile(module_for(contract, x, w))
    assert contract.violation([x, w], run(model, x)) is None
    assert sum("transposed_copy" in kernel for kernel in kernels_of(model)) == 2

    def tokens(x):
        y = x.graph.apply(contract, x + 1, x.graph.constant(w))
        return y.reshape((17, 2002)).transpose((1, 0))

    tegula.apply(module := graph_module(tokens, x), tegula.pipeline("cpu").stop(before="fuse"))
    assert "transposed_copy" not in to_text(module)


@pytest.mark.parametrize("element", [F32, I8])
def test_rows_that_end_within_a_strip_need_no_bounds_checks(element):
    """Intervals cannot prove these, and a check in the microkernel costs more than its products."""
    x, w = operands((1, 128, 33, 31), (64, 128, 2, 1), element)
    module = module_for(Conv(pads=(0, 1, 0, 0)), x, w)
    tegula.apply(module, tegula.pipeline("cpu{cpu=cascadelake}").stop(after="check-bounds"))
    assert "tile.check " not in to_text(module)
