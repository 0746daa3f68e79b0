"""The schedules for rows and windows, and the generic one, on a device and under Oclgrind."""

import numpy as np
import pytest
from gpu_harness import oclgrind_reports
from harness import graph_module, run
from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.dialects.builtin import DictionaryAttr

import tegula
from tegula.dialects.ccuo.ops import OperatorOp, contract_named
from tegula.passes.loop.schedule_catalog import PARAMETERS
from tegula.support.ir.records import to_attribute
from tegula.support.ir.rewriting import ops_in

pytestmark = pytest.mark.full

EXAMPLES = 3
ROWS = {
    "softmax": lambda x, scale: x.op("softmax", axis=1),
    "log_softmax": lambda x, scale: x.op("log_softmax", axis=1),
    "layernorm": lambda x, scale: x.op("layernorm", scale, scale, axis=1),
    "argmax": lambda x, scale: x.op("argmax", axis=1),
    "rmsnorm": lambda x, scale: x.op("rmsnorm", scale, axis=1),
}
GENERIC = {
    "all, in two launches": (lambda x: x.op("reduce", combiner="add", axes=(0, 1)), (9, 2100)),
    "columns": (lambda x: x.op("reduce_mean", axes=(0,)), (300, 7)),
    "transposition": (lambda x: x.transpose((1, 0)) + 1, (19, 37)),
    "scan": (lambda x: x.op("cumsum", axis=1), (37, 11)),
    "top-k": (lambda x: x.graph.apply_all(contract_named("topk")(axis=1, k=3), [x]), (2, 100)),
}


def case_of(write, *shapes):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
    return graph_module(write, *arrays), arrays


@st.composite
def rows(draw):
    length = draw(st.integers(8, 160)) * 4 + draw(st.sampled_from([0, 0, 1, 2]))
    write, count = ROWS[draw(st.sampled_from(list(ROWS)))], draw(st.integers(1, 5))
    module, arrays = case_of(write, (count, length), (length,))
    choices = {"threads": [0, 24, 32, 64, 256], "lanes": [0, 1, 2, 4]}
    parameters = {name: to_attribute(draw(st.sampled_from(x))) for name, x in choices.items()}
    ops_in(module, OperatorOp)[-1].attributes[PARAMETERS] = DictionaryAttr(parameters)
    return module, arrays


@st.composite
def windows(draw):
    """A depthwise convolution with its channels last, which a pooling may follow."""
    channels, height, width = draw(st.sampled_from([8, 12, 20])), *draw(st.tuples(*[st.integers(4, 11)] * 2))  # fmt: skip
    window = {"strides": (draw(st.integers(1, 2)),) * 2, "pads": (draw(st.integers(0, 1)),) * 4}
    is_pooling = draw(st.booleans())

    def write(x, w):
        y = x.transpose((0, 3, 1, 2)).op("conv", w, groups=channels, **window)
        y = y.op("max_pool", kernel_shape=(3, 3), pads=(1,) * 4) if is_pooling else y
        return y.transpose((0, 2, 3, 1))

    return case_of(write, (2, height, width, channels), (channels, 1, 3, 3))


def check(cases, tier):
    for module, arrays in cases:
        model = tegula.compile(module.clone(), target="gpu", device="generic")
        assert max(x.tier for x in model.report.launches if x.device == "gpu") == tier, str(module)
        expected = run(tegula.compile(module.clone(), target="reference"), *arrays)
        for ours, theirs in zip(run(model, *arrays), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    assert oclgrind_reports(cases) == [""] * len(cases)


@pytest.mark.parametrize("kind", [rows, windows])
def test_drawn_sizes_and_parameters_are_right_and_have_no_race(kind):
    cases = []

    @settings(max_examples=EXAMPLES)
    @given(kind())
    def draw(case):
        cases.append(case)

    draw()
    check(cases, tier=3)


def test_the_generic_schedule_is_right_and_has_no_race():
    check([case_of(*each) for each in GENERIC.values()], tier=2)
