"""A graph with ops of a user's dialect, wherever a graph of operators may be."""

import json

import numpy as np
import pytest
from harness import parse, run, tegula_command, tegula_opt
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.traits import Pure

import tegula
from tegula import kernel
from tegula.driver.context import new_context
from tegula.passes import apply_patterns, op, register, rule

ROWS = 'tensor<?x32xf32, "n">'
GRAPH = f"""func.func @main(%x: {ROWS}) -> {ROWS} {{
  %s = toy.square %x : {ROWS}
  %w = ccuo.constant dense<{(np.arange(1024).reshape(32, 32) % 7 / 8).tolist()}> : tensor<32x32xf32>
  %p = ccuo.matmul %s, %w : ({ROWS}, tensor<32x32xf32>) -> {ROWS}
  %y = ccuo.neg %p : {ROWS}
  return %y : {ROWS}
}}"""
X = np.random.default_rng(0).integers(-3, 4, (5, 32)).astype(np.float32)
Y = -(X * X) @ (np.arange(1024, dtype=np.float32).reshape(32, 32) % 7 / 8)


class Unary(IRDLOperation):
    x = operand_def()
    y = result_def()
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser):
        x = parser.parse_unresolved_operand()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return cls.create(operands=[parser.resolve_operand(x, type)], result_types=[type])

    def print(self, printer):
        printer.print_string(" ")
        printer.print_ssa_value(self.x)
        printer.print_string(f" : {self.y.type}")


@irdl_op_definition
class SquareOp(Unary):
    name = "toy.square"


@irdl_op_definition
class PowerOp(Unary):
    name = "toy.power"


@rule(SquareOp)
def lower_square(op, x):
    return x * x


@rule(SquareOp)
def square_to_power(op):
    return PowerOp.create(operands=[op.x], result_types=[op.y.type])


@rule(PowerOp)
def lower_power(op, x):
    return x * x


@rule(SquareOp)
def square_to_kernel(op, rewriter):
    kernel.replace_with_kernel(op, kernel.trace(lambda x: x * x, op.x), rewriter)


@rule(SquareOp)
def drop_square(op, x):
    return x


@rule(op("neg", "x"))
def drop_neg(x):
    return x


def by_a_function(module):
    apply_patterns(module, [lower_square])


def in_two_steps():
    register(lower_power, before="simplify")
    register(square_to_power, before="recognize")


WAYS = {
    "its own conversion": lambda: register(lower_square, into="lower-custom-ops"),
    "ccuo-to-tile": lambda: register(lower_square, into="ccuo-to-tile"),
    "a kernel": lambda: register(square_to_kernel, into="ccuo-to-tile"),
    "a rule": lambda: register(lower_square, before="recognize"),
    "a late function": lambda: register(by_a_function, before="fuse"),
    "two steps": in_two_steps,
}
each_way = pytest.mark.parametrize("way", WAYS)


@pytest.fixture(autouse=True)
def toy(tmp_path, monkeypatch):
    register(Dialect("toy", [SquareOp, PowerOp]))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toy.mlir").write_text(GRAPH)
    np.save("x.npy", X)


@each_way
@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_it_runs_and_is_saved(way, target):
    WAYS[way]()
    (model := tegula.compile("toy.mlir", target=target)).save("toy.tgm")
    np.testing.assert_array_equal(run(model, X)[0], Y)
    np.testing.assert_array_equal(run(tegula.load("toy.tgm"), X)[0], Y)
    done = tegula_command("run", "toy.tgm", "--input", "x=x.npy", "--check")
    assert "matches reference" in done.out, done.err


@each_way
def test_it_is_checked_padded_and_calibrated(way):
    WAYS[way]()
    done = tegula_command("run", "toy.mlir", "--input", "x=x.npy", "--check", "--check-each")
    assert (done.status, "matches reference" in done.out) == (0, True), done.err
    padded = tegula.compile("toy.mlir", dims={"n": 8}, pad={"x": 0})
    np.testing.assert_array_equal(run(padded, X)[0], Y)
    precision = tegula.Precision("int8", overrides={"matmul": "int8"}, samples=[{"x": X}])
    (error,) = tegula.compile("toy.mlir", precision=precision).report.accuracy.outputs
    assert 0 < error.error < 0.02


@pytest.mark.parametrize("way", ["its own conversion", "a kernel"])
def test_its_work_goes_to_the_npu(way):
    WAYS[way]()
    options = "--dim", "n=64", "--target", "npu2", "--force-npu", "--check", "--json"
    done = tegula_command("run", "toy.mlir", *options)
    assert done.status == 0, done.err
    launches = json.loads(done.out)["launches"]
    assert {x["device"] for x in launches if {"mul", "toy.square"} & {*x["operators"]}} == {"npu2"}


@pytest.mark.parametrize(
    "registering",
    [
        lambda: register([lower_square, drop_neg], into="ccuo-to-tile"),
        lambda: register([lower_square, drop_neg], before="recognize"),
        lambda: [register(lambda m: apply_patterns(m, [drop_neg]), name="a", before="recognize"), WAYS["a rule"]()],
        lambda: [register(drop_square, before="convert-inputs"), WAYS["ccuo-to-tile"]()],
    ],
)  # fmt: skip
def test_the_reference_runs_nothing_but_the_lowering(registering):
    registering()
    np.testing.assert_array_equal(run(tegula.compile("toy.mlir", target="reference"), X)[0], Y)
    done = tegula_command("run", "toy.mlir", "--input", "x=x.npy", "--check")
    assert "differs from reference" in done.out + done.err


def test_a_dead_op_needs_no_lowering():
    WAYS["its own conversion"]()
    module = parse(GRAPH.replace("  %w =", f"  %dead = toy.power %x : {ROWS}\n  %w ="))
    np.testing.assert_array_equal(run(tegula.compile(module, target="reference"), X)[0], Y)


def test_an_op_that_nothing_lowers_is_refused_by_the_compile():
    with pytest.raises(tegula.TegulaError, match=r"(?s)toy.mlir:2:3.*'toy.square'.*lower-custom"):
        tegula.compile("toy.mlir", target="reference", dims={"n": 5})


def test_a_rewrite_within_the_dialect_is_checked_through_the_lowering():
    WAYS["its own conversion"]()
    with pytest.raises(tegula.TegulaError, match=r"toy.mlir:2:3.*'drop-square' changes the num"):
        tegula.apply(tegula.read("toy.mlir"), drop_square, check_each=True)


@pytest.mark.parametrize(("way", "name"), [("ccuo-to-tile", "lower-custom-ops"), ("a rule", "lower-square")])  # fmt: skip
def test_the_lowering_itself_is_said_to_be_unchecked(way, name):
    WAYS[way]()
    done = tegula_opt("toy.mlir", "-p", "cpu", "--stop-after", "fuse", "--check-each")
    assert done.err.splitlines() == [
        f"toy.mlir:2:3: remark: the pass '{name}' is not checked: "
        "'toy.square' has no reference but its lowering, which this is part of"
    ]


def test_a_stage_that_cannot_run_is_not_blamed(capsys):
    WAYS["its own conversion"]()
    tegula.apply(tegula.read("toy.mlir"), [[square_to_power], [lower_power]], check_each=True)
    assert "'square-to-power' is not checked: 'toy.power' cannot run" in capsys.readouterr().err
    drop_power = rule(PowerOp)(lambda op, x: x)
    with pytest.raises(tegula.TegulaError, match="the fault may be in 'square-to-power'"):
        tegula.apply(tegula.read("toy.mlir"), [[square_to_power], [drop_power]], check_each=True)


@pytest.mark.parametrize("inputs", [[], ["--input", "x=x.npy"]])
def test_a_fault_is_reduced_to_the_custom_op(inputs):
    WAYS["its own conversion"]()
    register(drop_square)
    done = tegula_command("reduce", "toy.mlir", "-p", "drop-square", "--json", *inputs)
    found = json.loads(done.out)
    assert (found["ops_after"], "toy.square" in found["test"]) == (1, True)


def test_a_fault_that_needs_the_given_inputs_is_reduced():
    WAYS["its own conversion"]()
    register(rule(op("neg", "x"))(lambda x: (x * 1e30) * -1e-30), name="detour")
    np.save("x.npy", X * 1e6)
    done = tegula_command("reduce", "toy.mlir", "-p", "detour", "--input", "x=x.npy", "--json")
    found = json.loads(done.out)
    assert (found["ops_after"], "--input" in found["test"]) == (1, True)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_rule_may_write_stablehlo(target):
    multiply = new_context().get_op("stablehlo.multiply")

    @rule(SquareOp)
    def to_stablehlo(op):
        return multiply.create(operands=[op.x, op.x], result_types=[op.y.type])

    register(to_stablehlo, into="lower-custom-ops")
    np.testing.assert_array_equal(run(tegula.compile("toy.mlir", target=target), X)[0], Y)
