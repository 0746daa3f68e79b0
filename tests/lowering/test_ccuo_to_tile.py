"""Users' patterns in `ccuo-to-tile`, written with public names only."""

import re
import subprocess
import sys

import numpy as np
import pytest
from harness import ROOT, assert_round_trips, graph_module, parse, run
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def

import tegula
from tegula import kernel
from tegula.passes import Graph, RewritePattern, op, register, rule

X = np.random.default_rng(0).standard_normal((4, 8), np.float32)
TOY = """func.func @main(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %a = "toy.softsign"(%x) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %b = ccuo.tanh %a : tensor<4x8xf32>
  %c = ccuo.add %b, %x : tensor<4x8xf32>
  %d = "toy.softsign"(%c) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %d : tensor<4x8xf32>
}
"""


@irdl_op_definition
class SoftsignOp(IRDLOperation):
    name = "toy.softsign"
    x = operand_def()
    y = result_def()


@pytest.fixture
def toy():
    register(Dialect("toy", [SoftsignOp]))
    return parse(TOY)


def softsign(x):
    return x / (1 + abs(x))


class ToKernel(RewritePattern):
    def __init__(self, name, make):
        self.op_names, self._make = [name], make

    def match_and_rewrite(self, op, rewriter):
        kernel.replace_with_kernel(op, self._make(*op.operands), rewriter)


def lower_into(name, function):
    register(ToKernel(name, lambda *x: kernel.trace(function, *x)), into="ccuo-to-tile")


def operators_of(model):
    return [" ".join(launch.operators) for launch in model.report.launches]


def test_the_manuals_patterns_lower_an_op_to_a_kernel_and_override_an_operator(toy):
    manual = (ROOT / "docs/passes.md").read_text()
    exec(re.search(r"## Conversions.*?```python\n(.*?)```", manual, re.DOTALL)[1], {})
    model = tegula.compile(toy)
    np.testing.assert_allclose(run(model, X)[0], softsign(np.tanh(softsign(X)) + X), atol=1e-6)
    first, _, last = model.report.launches
    assert first.kernel == last.kernel == "softsign"
    assert "sigmoid" in operators_of(model)[1]
    assert "tanh" not in operators_of(model)[1]


def test_an_op_is_lowered_to_operators_that_need_decomposing(toy):
    class ToGelu(RewritePattern):
        def match_and_rewrite(self, op, rewriter):
            if isinstance(op, SoftsignOp):
                rewriter.replace(op, [], [Graph(rewriter.insert).tensor(op.x).op("gelu").value])

    register(ToGelu, into="ccuo-to-tile")
    spelled = graph_module(lambda x: (x.op("gelu").op("tanh") + x).op("gelu"), X)
    expected = run(tegula.compile(spelled, target="reference"), X)
    model = tegula.compile(toy)
    np.testing.assert_allclose(run(model, X), expected, atol=1e-6)
    assert operators_of(model) == ["mul mul erf add mul tanh add mul mul erf add mul"]


def test_a_scheduled_kernel_takes_the_place_of_a_fused_operator():
    def negate(x):
        out = kernel.buffer("out", x.shape, "f32")
        for i in kernel.loop("i", 4):
            for j in kernel.loop("j", 8):
                out[i, j] = -x[i, j]
        return out

    register(
        ToKernel("ccuo.neg", lambda x: kernel.trace(negate, x).vectorize("j")), into="ccuo-to-tile"
    )
    module = graph_module(lambda x: (-(x.op("exp") + x)).op("abs").op("sqrt"), X)
    model = tegula.compile(module, check_each=True)
    np.testing.assert_allclose(run(model, X)[0], np.sqrt(abs(np.exp(X) + X)), rtol=1e-5)
    assert operators_of(model) == ["exp add", "neg", "abs sqrt"]
    assert [launch.tier for launch in model.report.launches] == [2, 3, 2]


@pytest.mark.parametrize("is_traced_before", [False, True])
def test_a_kernel_takes_the_sizes_of_a_symbolic_graph(is_traced_before):
    def centred(x):
        return x - x.max(0)

    known = kernel.trace(centred, "[rows]x?xf32")
    make = (lambda x: known) if is_traced_before else (lambda x: kernel.trace(centred, x))
    register(ToKernel("ccuo.neg", make), into="ccuo-to-tile")
    type = 'tensor<?x8xf32, "2 * n">'
    body = f"%y = ccuo.neg %x : {type}\nreturn %y : {type}"
    module = parse(f"func.func @main(%x: {type}) -> {type} {{ {body} }}")
    tegula.apply(module, "ccuo-to-tile")
    assert '"2 * n >= 1", message = "no elements have a max"' in str(module)
    kernel.read(str(module))(X, out := np.empty_like(X))
    np.testing.assert_array_equal(out, centred(X))


def test_a_pattern_that_declines_changes_nothing():
    def lowered():
        module = graph_module(lambda x: (x @ x.transpose((1, 0)) + 1).op("softmax", axis=1), X)
        tegula.apply(module, "decompose,fuse,ccuo-to-tile")
        return str(module)

    plain = lowered()
    register(rule(op("add", "x", "y"))(lambda x: None), into="ccuo-to-tile")
    assert lowered() == plain


def test_check_each_blames_the_one_wrong_rewrite():
    @rule(op("sub", "x", "y"))
    def by_adding(x, y):
        return x + y if x.contract.name == "tanh" else x + -y

    register(by_adding, into="ccuo-to-tile")
    module = graph_module(lambda x: ((x.op("abs") - x).op("tanh") - x).op("neg") - x, X)
    with pytest.raises(tegula.TegulaError, match=r"'ccuo-to-tile' .* 2 of 3: 'by_adding'"):
        tegula.apply(module, "fuse,ccuo-to-tile", check_each=True)


def test_a_call_of_a_kernel_is_printed_read_and_run_as_a_graph(toy):
    tegula.apply(toy, ToKernel("toy.softsign", lambda x: kernel.trace(softsign, x)))
    assert_round_trips(toy)
    expected = softsign(np.tanh(softsign(X)) + X)
    np.testing.assert_allclose(run(tegula.compile(toy, target="reference"), X)[0], expected, 1e-5)
    tegula.apply(toy, "fuse,ccuo-to-tile", check_each=True)


def doubled_in_place(x):
    x[...] = x * 2
    return x + 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.sum(axis=0), r"needs a kernel of \(memref<4x8xf32>, memref<4x8xf32>\)"),
        (doubled_in_place, "cannot let @doubled_in_place write to operand 0"),
    ],
)
def test_a_kernel_that_does_not_fit_is_refused_at_the_op(toy, function, message):
    lower_into("toy.softsign", function)
    with pytest.raises(tegula.TegulaError, match=f"2:3: error: 'toy.softsign' {message}"):
        tegula.apply(toy, "ccuo-to-tile")


@pytest.mark.full
def test_a_saved_model_runs_on_random_inputs_without_the_users_dialect(toy, tmp_path):
    lower_into("toy.softsign", softsign)
    tegula.compile(toy).save(path := tmp_path / "toy.tgm")
    command = [sys.executable, "-c", "from tegula.tools.cli import main; exit(main())", "run", path]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_op_names_may_be_one_name(toy):
    pattern = ToKernel("", lambda x: kernel.trace(softsign, x))
    pattern.op_names = "toy.softsign"
    register(pattern, into="ccuo-to-tile")
    tegula.apply(toy, "ccuo-to-tile")
    assert "task.launch @softsign" in str(toy)


def test_an_op_of_an_unknown_dialect_is_said_to_need_its_file():
    with pytest.raises(tegula.TegulaError, match="'toy' is a dialect of yours, load its file"):
        parse(TOY)
