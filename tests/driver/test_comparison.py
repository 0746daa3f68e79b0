"""One large value does not excuse the others, and rounding is still no fault."""

import json

import numpy as np
import pytest
from harness import graph_module, tegula_command

import tegula
from tegula.driver.checking.comparison import compare
from tegula.driver.text import write_text
from tegula.passes import op, rule
from tegula.support.tensors.elements import BF16

NORMAL = np.random.default_rng(0).standard_normal((24, 40)).astype("f4")
COLUMNS = np.arange(40)
LOWEST = np.finfo("f4").min

# In each, the element at [0, 0] is among the smallest.
UNEVEN = {
    "one huge value": np.where(NORMAL.max() == NORMAL, 1e6, NORMAL),
    "half masked": np.where(COLUMNS < 20, NORMAL, -1e9),
    "nearly all masked": np.where(COLUMNS < 1, NORMAL, LOWEST),
    "masks that are added": NORMAL + np.where(COLUMNS < 3, 0, -1e4),
    "two kinds of mask": np.where(COLUMNS < 3, NORMAL, np.where(COLUMNS < 20, -1e9, LOWEST)),
    "rows": NORMAL * np.logspace(-8, 4, 24)[:, None],
    "columns": NORMAL * np.logspace(-8, 4, 40),
    "rows and columns": NORMAL * np.logspace(-4, 2, 24)[:, None] * np.logspace(-4, 2, 40),
    "one small row": NORMAL[:2, :3] * [[1e-6], [1]],
    "a pair": np.array([[2, -1e9]]),
}


@pytest.mark.parametrize("expected", UNEVEN.values(), ids=UNEVEN)
def test_a_small_element_is_judged_at_its_own_scale(expected):
    expected = expected.astype("f4")
    actual = np.nextafter(expected, np.float32(0))
    assert compare(actual, expected).problem is None
    actual[0, 0] *= 1.1
    assert "at [0, 0]" in compare(actual, expected).problem
    actual[0, 0] *= -5
    assert "at [0, 0]" in compare(actual, expected, BF16).problem


def test_zeros_beside_masks_are_judged():
    assert compare(np.float32([0.01, 0, -1e9]), np.float32([0, 0, -1e9])).problem


@pytest.mark.parametrize("shape", [(1, 500), (500, 2), (3, 3), (64, 64)])
@pytest.mark.parametrize("scale", [1e-9, 1, 300])
def test_the_rounding_of_sums_passes(shape, scale):
    rng = np.random.default_rng(1)
    a, b = rng.standard_normal((shape[0], 256), "f4"), rng.standard_normal((256, shape[1]), "f4")
    a *= np.logspace(-3, 0, len(a), dtype="f4")[:, None] * scale
    exact = (a.astype("f8") @ b).astype("f4")
    assert compare(a @ b, exact).problem is None
    assert compare(np.maximum(a @ b, 0), np.maximum(exact, 0)).problem is None


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`tegula run` on a graph, with a file for each named array."""
    monkeypatch.chdir(tmp_path)

    def run(module, *options, out0=None, **inputs):
        (tmp_path / "m.mlir").write_text(write_text(module, tmp_path / "m.mlir"))
        for name, array in inputs.items():
            np.save(name, array)
            options += "--input", f"{name}={name}.npy"
        if out0 is not None:
            np.save("y", out0)
            options += "--expect", "out0=y.npy"
        return tegula_command("run", "m.mlir", *options)

    return run


def test_an_output_that_is_mostly_cancellation_passes_but_its_faults_do_not(run):
    a = NORMAL[:, :24]
    b = np.linalg.inv(a)
    module, exact = graph_module(lambda a, b: a @ b, a, b), a.astype("f8") @ b
    assert run(module, "--check", arg0=a, arg1=b, out0=exact).status == 0
    exact[3, 4] += 1e-3
    assert "at [3, 4]" in run(module, arg0=a, arg1=b, out0=exact).err


@pytest.mark.parametrize("precision", ["bf16", "int8", "int4"])
def test_lowered_precision_passes_on_rows_of_many_scales(run, precision):
    x = np.random.default_rng(1).standard_normal((500, 40)) * np.logspace(-3, 0, 500)[:, None]
    module = graph_module(lambda x: x @ NORMAL[:2].T, x := x.astype("f4"))
    assert run(module, "--check", "--precision", precision, arg0=x).status == 0


def test_a_mask_of_ones_and_zeros_excuses_nothing(run):
    mask = np.broadcast_to(COLUMNS < 4, NORMAL.shape).astype("f4")
    module = graph_module(lambda x, m: x + (m - 1) * 1e9, NORMAL, mask)
    right = NORMAL + (mask - 1) * np.float32(1e9)
    assert run(module, arg0=NORMAL, arg1=mask, out0=right).status == 0
    assert run(module, arg0=NORMAL, arg1=mask, out0=right + 0.01).status == 1


def test_masks_excuse_no_wrong_rewrite():
    mask = np.where(COLUMNS < 4, 0, -1e9)
    module = graph_module(lambda x: x.op("tanh") + mask, NORMAL)
    with pytest.raises(tegula.TegulaError, match="changes the numbers"):
        tegula.apply(module, rule(op("tanh", "x"))(lambda x: x.op("erf")), check_each=True)


def test_inputs_are_made_up_only_if_none_is_given_or_on_request(run):
    module = graph_module(lambda x, y: x + y, NORMAL, NORMAL)
    refused = run(module, "--target=reference", arg0=NORMAL)
    assert (refused.status, refused.out) == (1, "")
    assert "some inputs are given, but not 'arg1'" in refused.err
    asked = run(module, "--target=reference", "--random-inputs", "--json", arg0=NORMAL)
    assert json.loads(asked.out)["random_inputs"] == ["arg1"]
    assert "random, from seed 0: arg0, arg1" in run(module, "--target=reference").out
    tegula.compile(module, target="reference").save("m.tgm")
    assert "but not 'arg1'" in tegula_command("run", "m.tgm", "--input", "arg0=arg0.npy").err


def test_the_simulator_makes_up_no_forgotten_input(tmp_path):
    gemm = "gemm", 64, 32, 64, "--target", "npu1", "--tile", "16,16,16", "--emit", "aie"
    (design := tmp_path / "d.mlir").write_text(tegula_command(*gemm).out)
    np.save(a := tmp_path / "a.npy", np.ones((64, 32), "i1"))
    assert "but not 'arg1'\n" in tegula_command("sim", design, f"--input=arg0={a}").err
    asked = tegula_command("sim", design, f"--input=arg0={a}", "--random-inputs")
    assert "random, from seed 0: arg1\n" in asked.out
