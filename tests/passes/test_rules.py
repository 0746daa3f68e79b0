import numpy as np
import pytest
from harness import graph_module, parse, run

import tegula
from tegula.passes import Decline, constant, either, op, rule, scalar, value

X = np.random.default_rng(0).standard_normal((4, 4), np.float32)


def matches(pattern, write, capsys, types=("4x4xf32", "4x4xf32")):
    """The captures of each match, and the reasons for the near misses."""
    seen = []

    def probe(match):
        seen.append(match.root.contract.name)

    tegula.apply(graph_module(write, *types), rule(pattern)(probe), explain=True)
    return set(seen), capsys.readouterr().err


@pytest.mark.parametrize(
    ("pattern", "write", "miss"),
    [
        (op("add", op("exp", "x"), "y"), lambda a, b: b + a.op("exp"), None),
        (op("sub", op("exp", "x"), "y"), lambda a, b: b - a.op("exp"), "operand 0 of the 'sub' is an argument, not a 'ccuo.exp'"),
        (op("mul", "x", "x"), lambda a, b: a * a, None),
        (op("mul", "x", "x"), lambda a, b: a * b, "operand 1 of the 'mul' is not the same value as the other 'x'"),
        (op("mul", "x", 0.1), lambda a, b: 0.1 * a, None),
        (op("div", "x", 0.1), lambda a, b: a / 0.11, "operand 1 of the 'div' is the constant 0.11, not 0.1"),
        (op("div", "x", scalar("s")), lambda a, b: a / X, "operand 1 of the 'div' is a constant, not a single number"),
        (op("div", "x", constant("w")), lambda a, b: a / X[0], None),
        (op("exp", op("sqrt", one_use=True)), lambda a, b: a.op("sqrt").op("exp"), None),
        (op("exp", op("sqrt", one_use=True)), lambda a, b: ((r := a.op("sqrt")).op("exp"), r), "operand 0 of the 'exp' has 2 users, not one"),
        (op("exp", value("x", element="f16")), lambda a, b: a.op("exp"), "operand 0 of the 'exp' has elements of f32, not f16"),
        (op("exp", value("x", rank=3)), lambda a, b: a.op("exp"), "operand 0 of the 'exp' has rank 2, not 3"),
        (op("transpose", "x", permutation=[1, 0]), lambda a, b: a.transpose((1, 0)), None),
        (op("softmax", "x", axis=0), lambda a, b: a.op("softmax", axis=1), "the result has axis = 1, not 0"),
        (op("exp", either(op("sqrt"), op("erf"))), lambda a, b: a.op("erf").op("exp"), None),
    ],
)  # fmt: skip
def test_a_pattern_matches_or_says_why_not(pattern, write, miss, capsys):
    found, remarks = matches(pattern, write, capsys)
    assert bool(found) == (miss is None)
    assert remarks.endswith(f": {miss}\n") if miss else not remarks


def test_a_distant_miss_gets_no_remark(capsys):
    deep = op("add", op("exp", op("sqrt", op("erf", "x"))), "y")
    assert matches(deep, lambda a, b: a + b, capsys) == (set(), "")


def test_a_declined_match_leaves_nothing_and_the_other_order_is_tried(capsys):
    @rule(op("add", "a", "b"))
    def picky(a, b):
        written = a.op("sqrt")
        if a.contract is None:
            raise Decline("a is an argument")
        return written

    module = graph_module(lambda x, y: (x + y, x + y.op("exp")), X, X)
    tegula.apply(module, picky, explain=True)
    assert [each.name for each in module.walk()][2:-1] == ["ccuo.add", "ccuo.exp", "ccuo.sqrt"]
    assert (
        capsys.readouterr().err
        == "remark: 'picky' does not apply to this 'ccuo.add': a is an argument\n"
    )


def test_a_rule_reads_and_makes_weights():
    @rule(op("mul", op("matmul", "x", constant("w"), one_use=True), scalar("s")))
    def fold_scale(x, w, s):
        return x @ (w.array * s.number)

    weight = np.random.default_rng(1).standard_normal((4, 9), np.float32)
    module = graph_module(lambda x: (x @ weight) * 3, X)
    tegula.apply(module, fold_scale, check_each=True)
    assert [each.name for each in module.walk()][2:-1] == ["ccuo.constant", "ccuo.matmul"]
    assert np.array_equal(next(each for each in module.walk() if each.results).array, weight * 3)


def test_matched_operators_can_be_fused_without_a_new_operator():
    @rule(op("matmul", op("softmax", op("mul", op("matmul", "q", "k"), scalar("s"))), "v"))
    def attention(match):
        return match.fuse()

    module = graph_module(lambda q, k, v: ((q @ k) * 0.5).op("softmax", axis=1) @ v, X, X, X)
    model = tegula.compile(
        module, passes=tegula.pipeline("cpu").insert(attention, before="recognize"), check_each=True
    )
    (launch,) = model.report.launches
    assert launch.operators == ("matmul", "mul", "softmax", "matmul")
    (expected,) = run(tegula.compile(module, target="reference"), X, X, X)
    np.testing.assert_allclose(run(model, X, X, X)[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: op("matmull"), "unknown operator 'matmull'; did you mean 'matmul'"),
        (lambda: op("softmax", "x", axes=1), "did you mean 'axis'"),
        (lambda: op("add", "x"), "'add' takes 2 operands, but the pattern has 1"),
        (lambda: rule(op("exp", "input"))(lambda inptu: None), "did you mean 'input'"),
        (lambda: rule(op("exp", "x"))(lambda x: x.cast("f16")), r"t.mlir:2:1: .*replaces a value of 2xf32 by one of 2xf16"),
        (lambda: rule(op("exp", "x"))(lambda x: x.array), r"t.mlir:2:1: .*not a constant"),
        (lambda: rule(op("exp"))(lambda match: match.root * 2), "uses the value that it replaces"),
        (lambda: rule(op("exp", "x"))(lambda x: x.cast("i32") * 0.5), "a tensor of i32 cannot take 0.5"),
        (lambda: rule(lambda x: x), "a rule needs a pattern"),
        (lambda: rule(op("exp", "x"))(lambda x: op("neg", x)), "to apply an operator, write x.op"),
        (lambda: rule(op("exp", "x"))(lambda x: x.cast(np.float16)), "by one of 2xf16"),
        (lambda: rule(op("exp", "x"))(lambda x: 3), "must return a tensor, not int"),
        (lambda: rule(op("exp", "x"))(lambda x: x.shap), r"(?s)on this 'ccuo.exp', raised AttributeError.*test_rules.py:\d+: .*x.shap"),
    ],
)  # fmt: skip
def test_a_mistake_in_a_rule_gets_one_message(mistake, message):
    module = parse(
        "func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {\n%y = ccuo.exp %x : tensor<2xf32>\nreturn %y : tensor<2xf32>}"
    )
    with pytest.raises(tegula.TegulaError, match=message):
        tegula.apply(module, mistake())


def test_a_number_matches_a_literal_of_any_size():
    module = parse("""
        func.func @main(%x: tensor<16x64xf32>) -> tensor<16x64xf32> {
          %two = ccuo.constant dense<2.0> : tensor<16x64xf32>
          %y = ccuo.pow %x, %two : tensor<16x64xf32>
          return %y : tensor<16x64xf32>
        }""")
    tegula.apply(module, rule(op("pow", "x", 2))(lambda x: x * x))
    assert "ccuo.mul %x, %x" in str(module)
