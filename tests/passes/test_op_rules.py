import numpy as np
import pytest
from harness import parse, run, tegula_opt
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, StringAttr, f32, f64

import tegula
from tegula.dialects import ccuo, task
from tegula.passes import Decline, op, rule
from tegula.support.corrections.printer import to_text

SCALARS = """func.func @f(%a: f32, %b: f32) -> f32 {
%c = arith.subf %a, %b : f32
%d = arith.mulf %c, %b : f32
return %d : f32 }"""
GRAPH = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
%y = ccuo.tanh %x : tensor<4xf32>
return %y : tensor<4xf32> }"""


def rewritten(text, pattern, **options):
    tegula.apply(module := parse(text), pattern, **options)
    return module


def names(module):
    return [each.name for each in module.walk()][2:-1]


def negated(subtraction):
    return arith.NegfOp(subtraction.rhs)


@pytest.mark.parametrize(
    "replacement",
    [
        lambda op: arith.AddfOp(op.lhs, negated(op)),
        lambda op: arith.AddfOp(op.lhs, negated(op)).result,
        lambda op: [minus := negated(op), arith.AddfOp(op.lhs, minus)],
        lambda op: [minus := negated(op), arith.AddfOp(op.lhs, minus).result],
        lambda op, lhs, rhs: arith.AddfOp(lhs, arith.NegfOp(rhs)),
        lambda op, rewriter: arith.AddfOp(op.lhs, rewriter.insert(negated(op))),
        lambda op, rewriter: rewriter.replace(op, [m := negated(op), arith.AddfOp(op.lhs, m)]),
    ],
)
@pytest.mark.parametrize("kind", [arith.SubfOp, "arith.subf"])
def test_a_rule_returns_ops_or_values(kind, replacement):
    module = rewritten(SCALARS, rule(kind)(replacement))
    assert names(module) == ["arith.negf", "arith.addf", "arith.mulf"]
    assert all("test.mlir" in str(each.location) for each in list(module.walk())[2:])


def test_a_rule_takes_several_kinds_or_a_base_class():
    for kinds in [(arith.SubfOp, "arith.mulf"), (arith.FloatingPointLikeBinaryOperation,)]:
        assert names(rewritten(SCALARS, rule(*kinds)(lambda op, lhs: lhs))) == []


def test_a_rule_that_edits_in_place_returns_the_op():
    @rule(arith.MulfOp)
    def label(op):
        if "label" in op.attributes:
            return None
        op.attributes["label"] = StringAttr("seen")
        return op

    assert 'label = "seen"' in to_text(rewritten(SCALARS, label))


def test_an_empty_list_erases_an_op_without_results():
    program = """func.func @f() -> memref<4xf32> {
    %a = task.alloc : memref<4xf32>
    %b = task.constant dense<1.0> : memref<4xf32>
    task.copy %b to %a : memref<4xf32> -> memref<4xf32>
    task.copy %a to %a : memref<4xf32> -> memref<4xf32>
    return %a : memref<4xf32> }"""
    idle = rule(task.CopyOp)(lambda copy: [] if copy.source is copy.destination else None)
    assert names(rewritten(program, idle)).count("task.copy") == 1


def test_a_declined_op_is_explained_and_nothing_is_left(capsys):
    @rule(ccuo.OperatorOp)
    def hesitate(op, graph):
        graph.tensor(op.operands[0]).op("exp") + 1
        raise Decline("it is too early")

    assert names(rewritten(GRAPH, hesitate, explain=True)) == ["ccuo.tanh"]
    assert (
        "'hesitate' does not apply to this 'ccuo.tanh': it is too early" in capsys.readouterr().err
    )


def test_tensors_replace_an_op():
    @rule("ccuo.tanh")
    def by_sigmoid(op, graph):
        x = graph.tensor(op.operands[0])
        x.op("sqrt")
        return 2 * (2 * x).op("sigmoid") - 1

    module, x = rewritten(GRAPH, by_sigmoid), np.linspace(-2, 2, 4, dtype=np.float32)
    assert not {"ccuo.tanh", "ccuo.sqrt"} & set(names(module))
    np.testing.assert_allclose(
        run(tegula.compile(module, target="reference"), x)[0], np.tanh(x), 1e-6
    )


TOY = """
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, var_operand_def
from tegula.passes import rule

@irdl_op_definition
class SumOp(IRDLOperation):
    name = "ruled.sum"
    first, others, result = operand_def(), var_operand_def(), result_def()

Ruled = Dialect("ruled", [SumOp])

@rule(SumOp)
def lower_ruled_sum(op, first, others):
    return sum(others, first)
"""


def test_a_loaded_rule_lowers_an_op_of_the_users(tmp_path):
    (tmp_path / "ruled.py").write_text(TOY)
    t = "tensor<4xf32>"
    call = f'"ruled.sum"(%x, %x, %x) : ({t}, {t}, {t}) -> {t}'
    (tmp_path / "a.mlir").write_text(GRAPH.replace(f"ccuo.tanh %x : {t}", call))
    done = tegula_opt(tmp_path / "a.mlir", "--load", tmp_path / "ruled.py", "-p", "lower-ruled-sum")
    assert done.out.count("ccuo.add") == 2, done.err


def test_a_rule_works_in_a_conversion():
    lowering = next(each for each in tegula.pipeline("cpu") if each.name == "ccuo-to-tile")
    halve = rule("ccuo.tanh")(lambda op, graph: graph.tensor(op.operands[0]) / 2)
    module, x = rewritten(GRAPH, [lowering.extended([halve])]), np.arange(4, dtype=np.float32)
    np.testing.assert_array_equal(run(tegula.compile(module), x)[0], x / 2)


def declines_late(op, rewriter):
    rewriter.insert(negated(op))
    raise Decline("too late")


def on_subf(function):
    return lambda: rule(arith.SubfOp)(function)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: rule(int), "op classes or names such as .*, but not <class 'int'>"),
        (lambda: rule(op("exp"), op("neg")), "or one graph pattern"),
        (lambda: rule("tile.fro")(print), "unknown op 'tile.fro'; did you mean 'tile.for'"),
        (lambda: rule("aiex.wait")(print), "unknown op 'aiex.wait'"),
        (lambda: rule("arith.subf", "arith.mul")(print), "unknown op 'arith.mul'; did you mean"),
        (on_subf(lambda: None), "must take the op as its first parameter"),
        (on_subf(lambda op, lsh: None), "no operand of 'arith.subf'; did you mean 'lhs'"),
        (lambda: rule("arith.subf")(lambda op, z: None), "mlir:2:1: .*it may take: lhs, rhs, rewriter, graph"),
        (on_subf(lambda op: True), "(?s)must return ops, values or tensors, not bool.*return the op itself"),
        (on_subf(lambda op: []), "replaces the 1 results of 'arith.subf' by 0 values"),
        (on_subf(lambda op: arith.ConstantOp(FloatAttr(1, f64))), "a value of f32 by one of f64"),
        (on_subf(lambda op: arith.NegfOp(op.result)), "uses the value that it replaces"),
        (on_subf(lambda op: [arith.ConstantOp(FloatAttr(1, f32)), op]), "returns the op among others"),
        (on_subf(lambda op: op), "keeps matching its own result"),
        (on_subf(declines_late), "declines after it has changed the IR"),
        (on_subf(lambda op, rewriter: rewriter.replace(op, [], [op.lhs]) or op), "has erased the op"),
    ],
)  # fmt: skip
def test_a_mistake_gets_one_message(mistake, message):
    with pytest.raises(tegula.TegulaError, match=message):
        rewritten(SCALARS, mistake())
