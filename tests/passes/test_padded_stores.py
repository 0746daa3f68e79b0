"""A pad with a constant costs no copy: the kernel before it writes its interior and its border."""

import numpy as np
import pytest
from harness import graph_module, run

import tegula
from tegula.support.sizes import Size
from tegula.support.tensors.elements import U8, TensorSpec

RNG = np.random.default_rng(0)


def whole_numbers(*shape, dtype=np.float32):
    """Their sums are exact in any order."""
    return RNG.integers(0, 5, shape).astype(dtype)


def assert_is_one_launch(write, specs, *calls):
    module = graph_module(write, *specs)
    model, reference = tegula.compile(module), tegula.compile(module, target="reference")
    for arrays in calls:
        for actual, expected in zip(run(model, *arrays), run(reference, *arrays), strict=True):
            np.testing.assert_array_equal(actual, expected)
    assert len(model.report.launches) == 1
    tegula.apply(module, tegula.pipeline("cpu").stop(after="ccuo-to-tile"))
    assert not any(op.name == "tile.buffer" and op.result.type.shape for op in module.walk())


def test_operators_after_a_pad_reach_its_border_and_other_users_keep_the_value():
    def write(a, b, shift):
        x = (a @ b).op("relu").reshape((3, 5, 19))
        return x, x.op("pad", before=(0, 1, 2), after=(2, 0, 1), value=7.0) * shift

    arrays = whole_numbers(15, 6), whole_numbers(6, 19), whole_numbers(5, 6, 22)
    assert_is_one_launch(write, arrays, arrays)


def test_a_reduction_of_any_size_writes_into_a_pad():
    def write(x):
        peaks = x.op("reduce", combiner="max", axes=(1,))
        return peaks.op("pad", before=(1, 1), after=(0, 3), value=255.0)

    shapes = (4, 3, 37), (0, 3, 2), (2, 3, 0)
    calls = ([whole_numbers(*shape, dtype=np.uint8)] for shape in shapes)
    assert_is_one_launch(write, [TensorSpec((Size.named("m"), 3, Size.named("n")), U8)], *calls)


@pytest.mark.parametrize("options", [{"mode": "edge"}, {"after": (0, -1)}])
def test_a_pad_that_reads_its_operand_or_cuts_it_keeps_its_own_loops(options):
    sides = {"before": (1, 2), "after": (0, 1), **options}
    module = graph_module(lambda a: (a @ a).op("pad", **sides), a := whole_numbers(5, 5))
    expected = run(tegula.compile(module, target="reference"), a)
    np.testing.assert_array_equal(run(tegula.compile(module), a), expected)
