"""Operators, and forms of them, that neither ONNX's cases nor the contracts' samples reach."""

import numpy as np
import pytest
from harness import graph_module, run

import tegula
from tegula import TegulaError

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape, np.float32)


def reference(name, *arrays, **attributes):
    return tegula.contracts()[name](**attributes).evaluate(arrays)[0]


def compiled(name, arrays, target, **attributes):
    module = graph_module(lambda x, *others: x.op(name, *others, **attributes), *arrays)
    return tegula.compile(module, target=target)


@pytest.mark.full
def test_references_agree_with_pytorch():
    import torch

    linear, t = torch.nn.functional.linear, torch.from_numpy
    x, weight, bias, down, up = floats(6, 4), floats(3, 4), floats(3), floats(2, 4), floats(3, 2)
    ids, experts, image = np.array([2, 0, 2]), floats(3, 4, 5), floats(1, 2, 4, 6)
    groups = t(x).split([1, 0, 5])
    pairs = [
        (reference("flip", x, axes=(1,)), t(x).flip(1)),
        (reference("roll", x, shifts=(-7, 1)), t(x).roll((-7, 1), (0, 1))),
        (reference("repeat_interleave", x, axis=1, repeats=3), t(x).repeat_interleave(3, 1)),
        (reference("embedding", x, ids), torch.embedding(t(x), t(ids))),
        (reference("dynamic_slice", x, np.array(-5), axis=0, size=3), t(x).narrow(0, -5, 3)),
        (
            reference("space_to_depth", image, block=2, mode="CRD"),
            torch.pixel_unshuffle(t(image), 2),
        ),
        (
            reference("lora_linear", x, weight, bias, down, up, scale=0.5),
            linear(t(x), t(weight), t(bias)) + 0.5 * linear(linear(t(x), t(down)), t(up)),
        ),
        (
            reference("grouped_matmul", x, experts, np.array([1, 0, 5])),
            torch.cat([rows @ t(each) for rows, each in zip(groups, experts, strict=True)]),
        ),
    ]
    for number, (ours, theirs) in enumerate(pairs):
        np.testing.assert_allclose(
            ours, theirs.numpy(), 1e-5, 1e-5, err_msg=str(number), strict=True
        )


def test_blocked_layouts_put_an_element_where_their_definitions_say():
    x = floats(17, 5, 2, 3)

    def stored(layout):
        return reference("trans_data", x, source="ND", target=layout, block=4)

    assert stored("NC1HWC0").shape == (17, 2, 2, 3, 4)
    assert stored("NC1HWC0")[16, 1, 0, 2].tolist() == [x[16, 4, 0, 2], 0, 0, 0]
    assert stored("FRACTAL_Z").shape == (12, 2, 16, 4)
    assert stored("FRACTAL_Z")[6 + 3 + 2, 1, 0, 0] == x[16, 4, 1, 2]
    assert stored("FRACTAL_NZ").shape == (17, 5, 1, 1, 16, 4)
    assert stored("FRACTAL_NZ")[3, 4, 0, 0, 1, 2] == x[3, 4, 1, 2]


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize(
    ("name", "arrays", "attributes"),
    [
        ("scatter", [floats(3), np.array([-4]), floats(1)], {"axis": 0}),
        ("dynamic_slice", [floats(5), np.array(-2)], {"axis": 0, "size": 3}),
        ("embedding", [floats(3, 2), np.array([3])], {}),
        ("indexed_matmul", [floats(1, 1, 2), floats(3, 2, 2), np.array([3])], {}),
        pytest.param("grouped_matmul", [floats(3, 2), floats(2, 2, 2), np.array([2, 2])], {}, marks=pytest.mark.full),
    ],
)  # fmt: skip
def test_an_index_out_of_range_is_an_error(name, arrays, attributes, target):
    with pytest.raises(TegulaError, match="is out of range"):
        run(compiled(name, arrays, target, **attributes), *arrays)


def test_grouped_products_get_the_gemm_schedule():
    arrays = floats(40, 16), floats(4, 16, 32), np.array([0, 33, 1, 5])
    model = compiled("grouped_matmul", arrays, "cpu")
    assert tegula.contracts()["grouped_matmul"]().violation(arrays, run(model, *arrays)) is None
    assert [x.tier for x in model.report.launches if "indexed_matmul" in x.operators] == [3]


@pytest.mark.parametrize("length", [263, 2 * 257, 3**7, 2**16])
def test_long_and_prime_transforms_decompose_into_little(length):
    x, contract = RNG.standard_normal((1, length, 2)), tegula.contracts()["dft"](1, length, True)
    tegula.apply(module := graph_module(lambda x: x.apply(contract), x), "decompose")
    assert contract.violation([x], run(tegula.compile(module, target="reference"), x)) is None
    assert (
        max(np.prod(r.type.get_shape()) for op in module.walk() for r in op.results) <= 32 * length
    )
