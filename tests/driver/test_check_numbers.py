"""The inputs and the bounds of `--check-each` show small faults, and raise no false alarm."""

import numpy as np
import pytest
from harness import graph_module, model_of
from wrong_rules import V, W, once

import tegula
from tegula.passes import (
    op,
    rule,
    value,
)


def rounding_with(factors, offsets=0):
    """A declared rounding of a matmul to bf16, with a fault in its result."""

    def wrong(a, b):
        return a.cast("bf16").op("matmul", b.cast("bf16")).cast("f32") * factors + offsets

    marked = rule(op("matmul", value("a", element="f32"), "b"))(wrong)
    marked.lowers_precision = "bf16"
    return marked


ROW, COLUMN = np.arange(32)[:, None] == 3, np.arange(32) == 5


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((1.03,), r"scaled by \+3.0% overall"),
        ((1 - 0.03 * ROW,), r"scaled by -\d.\d% at \[3, :\]"),
        ((1 + 0.03 * COLUMN,), r"scaled by \+\d.\d% at \[:, 5\]"),
        ((1, 0.15 * COLUMN), r"at \[(:|\d+), 5\]"),
        ((1 + 1.0 * (ROW & COLUMN),), r"at \[3, 5\]"),
    ],
)
def test_a_rounding_excuses_neither_a_bias_nor_an_outlier(fault, message):
    with pytest.raises(tegula.TegulaError, match=f"(?s)changes the numbers.*{message}"):
        tegula.apply(graph_module(lambda x: x @ W, V), rounding_with(*fault), check_each=True)


def test_a_bias_is_found_in_a_pass_after_the_rounding():
    later = once(op("tanh", "a", name="b"), lambda a, b: ((a * 2).op("sigmoid") * 2 - 1) * 1.03)
    passes = tegula.pipeline("lower-precision").insert(later, after="lower-precision")
    module = graph_module(lambda x: (x @ (W / 32)).op("tanh"), V)
    with pytest.raises(tegula.TegulaError, match="the pass 'wrong' changes the numbers"):
        tegula.apply(module, passes, check_each=True)


@pytest.mark.parametrize("precision", ["bf16", "int8", "int4"])
def test_steps_and_gates_after_a_rounding_raise_no_false_alarm(precision):
    def write(x):
        y = x @ (W / 6)
        return (y > 0).where(x, 5), y.op("argmax", axis=1), x / y, x * ((x * x) @ V[:, :1])

    tegula.apply(graph_module(write, V), f"lower-precision{{to={precision}}}", check_each=True)


def becoming(write, *inputs):
    def replace(module):
        module.body.block.first_op.detach()
        module.body.block.add_op(graph_module(write, *inputs).body.block.first_op.clone())

    return replace


def softmax_from_zero(x):
    peak = x.reduce("max", [1]).op("relu").reshape((32, 1))
    powers = (x - peak).op("exp")
    return powers / powers.reduce("add", [1]).reshape((32, 1))


@pytest.mark.parametrize(
    ("right", "wrong", "inputs"),
    [
        (lambda x: x.reduce("max", [1]), lambda x: x.reduce("max", [1]).op("relu"), "negative inputs"),
        (lambda x: x.reduce("min", [1]), lambda x: x.reduce("min", [1]).op("minimum", 0), "constant inputs"),
        (lambda x: x.op("softmax", axis=1), softmax_from_zero, "inputs far below zero"),
        (lambda x: x.op("round"), lambda x: (x + 0.5).op("floor"), "inputs on a boundary"),
        (lambda x: x >= 0.3, lambda x: x > 0.3, "inputs on a boundary"),
    ],
)  # fmt: skip
def test_seeded_inputs_show_what_chance_never_draws(right, wrong, inputs):
    with pytest.raises(tegula.TegulaError, match=f"on {inputs}"):
        tegula.apply(graph_module(right, V), becoming(wrong, V), check_each=True)


def test_a_pass_that_changes_only_a_type_is_checked_too():
    module = graph_module(lambda x: x.cast("i32").cast("f32"), V)
    with pytest.raises(tegula.TegulaError, match="changes the numbers"):
        tegula.apply(module, becoming(lambda x: x.cast("i8").cast("f32"), V), check_each=True)


def through_bytes(x):
    scale, zero = (x.graph.constant(each) for each in (np.float32(0.003), np.int8(0)))
    return x.op("quantize", scale, zero).op("dequantize", scale, zero)


@pytest.mark.parametrize(
    ("rounded", "unrounded"),
    [
        (lambda x: x.cast("f16").cast("f32"), lambda x: x),
        (lambda x: x.cast("bf16").cast("f32"), lambda x: x.cast("f16").cast("f32")),
        (through_bytes, lambda x: x.compare("eq", x).where(x, 0)),
    ],
)
def test_a_rounding_may_tip_by_chance_but_not_be_dropped(rounded, unrounded):
    def right():
        return graph_module(lambda x: rounded((x @ W).op("tanh") / 3) @ V, V)

    tipped = becoming(lambda x: rounded((x @ W).op("tanh") * (1 / 3)) @ V, V)
    tegula.apply(right(), [tipped, "cpu"], check_each=True)
    dropped = becoming(lambda x: unrounded((x @ W).op("tanh") / 3) @ V, V)
    with pytest.raises(tegula.TegulaError, match="most of output 'out0' moves"):
        tegula.apply(right(), dropped, check_each=True)


def test_a_code_may_tip_by_chance_but_not_as_a_rule():
    def codes():
        def write(x):
            scale, zero = (x.graph.constant(each) for each in (np.float32(2**-13), np.int16(0)))
            return (x / 3).op("quantize", scale, zero)

        return graph_module(write, "100x100xf32")

    divided = op("div", "a", "b")
    tegula.apply(codes(), rule(divided)(lambda a: a * (1 / 3)), check_each=True)
    with pytest.raises(tegula.TegulaError, match="changes the numbers"):
        tegula.apply(codes(), rule(divided)(lambda a: a * 0.3333), check_each=True)


def test_a_loop_that_would_never_end_on_zeros_is_still_checked():
    text = """(float[4] x) => (float[4] y) <bool go = {1}, float most = {1e6}> {
      y = Loop("", go, x) <body = b (int64 n, bool c, float[4] v) => (bool d, float[4] w) {
        w = Add(v, v)  a = Abs(w)  peak = ReduceMax<keepdims = 0>(a)  d = Less(peak, most)
      }>
    }"""
    tegula.apply(tegula.read(model_of(text)), "simplify,decompose,fuse", check_each=True)


def test_a_loop_is_not_asked_to_count_to_a_large_integer():
    text = """(float[4] x, int64 trips) => (float[4] y) {
      y = Loop(trips, "", x) <body = b (int64 n, bool c, float[4] v) => (bool d, float[4] w) {
        w = Softsign(v)  d = Identity(c)
      }>
    }"""
    tegula.apply(tegula.read(model_of(text)), "decompose,fuse", check_each=True)


def test_the_users_inputs_show_what_no_seeded_ones_do():
    def module():
        return graph_module(lambda x: x + 1, "4xi16")

    wrong = once(op("add", "a", "b"), lambda a, b: a.compare("eq", 1234).where(a, a - -b))
    tegula.apply(module(), wrong, check_each=True)
    with pytest.raises(tegula.TegulaError, match="on the given inputs, output 'out0' has 1234"):
        tegula.apply(module(), wrong, check_each={"arg0": [1, 2, 1234, 4]})
    for given, message in [({"x": [1]}, "there is no input 'x'"), ({"arg0": [1]}, r"be \[4\]")]:
        with pytest.raises(tegula.TegulaError, match=message):
            tegula.apply(module(), wrong, check_each=given)
