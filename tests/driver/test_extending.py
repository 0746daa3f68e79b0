"""Users' passes, operators and dialects, and their insertion points in a compile."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, graph_module, parse, run, tegula_command, tegula_opt

import tegula
from tegula.passes import Pointwise, op, operator, register, rule

BIN = Path(sys.executable).parent
GRAPH = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %two = ccuo.constant dense<2.0> : tensor<4xf32>
  %e = ccuo.exp %x : tensor<4xf32>
  %y = ccuo.pow %e, %two : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""

# Nothing in this file knows of Tegula.
PLAIN_XDSL = '''
from dataclasses import dataclass
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker, RewritePattern

@irdl_op_definition
class PingOp(IRDLOperation):
    name = "toy.ping"

@irdl_op_definition
class PongOp(IRDLOperation):
    name = "toy.pong"

Toy = Dialect("toy", [PingOp, PongOp])

class PingToPong(RewritePattern):
    """Answers."""
    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, PingOp):
            rewriter.replace(op, PongOp())

class PongToPing(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, PongOp):
            rewriter.replace(op, PingOp())

@dataclass(frozen=True)
class Rally(ModulePass):
    """Plays."""
    name = "rally"
    returns: bool = False

    def apply(self, ctx, module):
        patterns = [PingToPong()] + [PongToPing()] * self.returns
        PatternRewriteWalker(GreedyRewritePatternApplier(patterns)).rewrite_module(module)
'''


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "g.mlir": GRAPH,
        "toy.py": PLAIN_XDSL,
        "toy.mlir": '\n"toy.ping"() : () -> ()',
    }.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize("passes", ["rally", "ping-to-pong"])
def test_a_plain_xdsl_file_loads_and_its_rewrites_keep_their_origin(files, passes):
    result = tegula_opt(
        "toy.mlir", "--load", "toy.py", "-p", passes, "--print-debuginfo", "--statistics"
    )
    assert '"toy.pong"() : () -> () loc("toy.mlir":2:1)' in result.out
    assert result.err.split("\n")[1].split()[:3] == [passes, "PingToPong", "1"]


def test_loaded_passes_are_listed_with_their_options(files):
    assert "ping-to-pong        Answers.\n" in tegula_opt("--load", "toy.py", "--list-passes").out
    assert "  returns: bool = false" in tegula_opt("--load", "toy.py", "--help-pass", "rally").out


def test_patterns_that_undo_each_other_are_named(files):
    result = tegula_opt("toy.mlir", "--load", "toy.py", "-p", "rally{returns=true}")
    assert result.status == 1
    assert result.err.startswith("toy.mlir:2:1: error: rewriting does not end")
    assert "'PingToPong' and 'PongToPing' undo each other" in result.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(:\n", "bad.py:1:7: error: "),
        ("\nimport missing_thing\n", "bad.py:2: error: loading bad.py raised ModuleNotFoundError"),
        ("from tegula.passes import op\nop('addd')", "bad.py:2: error: unknown operator 'addd'; did you mean 'add'?"),
        ("from tegula.passes import register\nregister(lambda m: 0, name='fuse')", "that name is Tegula's own"),
        ("from tegula.passes import register\nregister(lambda m: 0, name='a', after='fus')", "'a' has no insertion point: unknown pass 'fus'; did you mean 'fuse'?"),
    ],
)  # fmt: skip
def test_a_bad_extension_gets_one_message(files, text, message):
    (files / "bad.py").write_text(text)
    result = tegula_command("run", "g.mlir", "--load", "bad.py")
    assert (result.status, result.err.count("error:")) == (1, 1)
    assert message in result.err


def test_an_installed_package_is_found_by_its_entry_point(files):
    metadata = files / "toy-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[tegula.plugins]\ntoy = toy\n")
    command = [BIN / "tegula-opt", "toy.mlir", "-p", "rally"]
    assert b"toy.pong" in subprocess.check_output(
        command, env=os.environ | {"PYTHONPATH": str(files)}
    )


def test_stock_xdsl_opt_has_our_dialects_and_passes(files):
    output = subprocess.check_output(
        [BIN / "xdsl-opt", "g.mlir", "-p", "simplify,fuse,ccuo-to-tile,cpu-schedule"]
    )
    assert b"task.launch @exp_mul" in output
    assert b"vector" in output


def test_the_example_passes_lit_outside_the_checkout(tmp_path):
    shutil.copytree(ROOT / "examples" / "own_pass", tmp_path / "my copy")
    assert len((tmp_path / "my copy" / "reciprocal.py").read_text().splitlines()) <= 30
    done = subprocess.run(
        [BIN / "lit", "-v", "."], cwd=tmp_path / "my copy", capture_output=True, text=True
    )
    assert "Passed: 1" in done.stdout, done.stdout + done.stderr


@pytest.mark.full
def test_the_example_instruction_passes_lit_outside_the_checkout(tmp_path):
    folder = shutil.copytree(ROOT / "examples" / "own_instruction", tmp_path / "my copy")
    done = subprocess.run([BIN / "lit", "-v", "."], cwd=folder, capture_output=True, text=True)
    assert "Passed: 1" in done.stdout, done.stdout + done.stderr


def operators(*arguments):
    return [
        launch["operators"]
        for launch in json.loads(tegula_command("run", "g.mlir", "--json", *arguments).out)[
            "launches"
        ]
    ]


def test_a_run_can_skip_insert_stop_and_resume(files):
    assert operators() == [["exp", "mul"]]
    assert operators("--skip", "simplify,fuse") == [["exp"], ["pow"]]
    assert operators("--insert-before", "simplify=fuse") == [["exp", "pow"]]
    (files / "g.mlir").write_text(
        tegula_command("run", "g.mlir", "--skip", "simplify", "--stop-after", "ccuo-to-tile").out
    )
    assert operators() == [["exp", "pow"]]
    assert (
        "the pipeline has no pass 'fuze'; did you mean 'fuse'?"
        in tegula_command("run", "g.mlir", "--skip", "fuze").err
    )


def test_the_same_from_python():
    halves = (
        tegula.pipeline("cpu").stop(before="fuse"),
        tegula.pipeline("cpu").start(before="fuse").skip("fuse"),
    )
    module = parse(GRAPH)
    tegula.apply(module, halves[0])
    model = tegula.compile(module, passes=halves[1])
    assert [launch.operators for launch in model.report.launches] == [("exp",), ("mul",)]
    np.testing.assert_allclose(run(model, [0, 1, 2, 3])[0], np.exp([0, 2, 4, 6]), rtol=1e-6)
    with pytest.raises(tegula.TegulaError, match="leaves a graph, which 'cpu' cannot run"):
        tegula.compile(parse(GRAPH), passes=halves[0])


def test_registered_passes_run_at_their_insertion_points_in_order():
    for name in "ab":
        register(lambda module: None, name=f"{name}1", before="fuse")
        register(lambda module: None, name=f"{name}2", after="fuse")
    register(lambda module: None, name="npu-only", after="npu-pad")
    assert ",a1,b1,fuse,a2,b2," in str(tegula.pipeline("cpu"))
    assert ["npu-only" in str(tegula.pipeline(target)) for target in ("cpu", "npu2")] == [
        False,
        True,
    ]


def test_a_lowering_names_what_it_leaves_behind():
    module = parse("%c = ccuo.constant dense<1.0> : tensor<f32>\n%e = ccuo.exp %c : tensor<f32>")
    with pytest.raises(
        tegula.TegulaError,
        match=r"test\.mlir:1:1: error: 'ccuo-to-tile' has left behind 1 'ccuo.constant', 1 'ccuo.exp'",
    ):
        tegula.apply(module, "ccuo-to-tile")


def test_a_use_before_its_definition_names_the_pass():
    def shuffle(module):
        first = next(each for each in module.walk() if each.name == "ccuo.exp")
        block = first.parent
        block.insert_op_before(block.detach_op(first), block.last_op)

    with pytest.raises(
        tegula.TegulaError,
        match=r"(?s)'ccuo.pow' uses operand 0 where it is not defined.*after the pass 'shuffle'",
    ):
        tegula.apply(parse(GRAPH), tegula.pipeline("cpu").insert(shuffle, before="simplify"))


def test_a_rule_that_matches_its_own_result_is_named():
    swap = rule(op("add", "a", "b"))(lambda a, b: b + a)
    with pytest.raises(tegula.TegulaError, match="keeps matching its own result"):
        tegula.apply(graph_module(lambda x, y: x + y, "f32", "f32"), swap)


def test_printing_shows_only_what_each_pass_changed(files):
    err = tegula_opt(
        "g.mlir", "-p", "simplify,dce", "--print-ir-after-all", "--print-ir-before", "dce"
    ).err
    changed = [
        line[0] + line.split()[3] for line in err.split("\n") if line[:1] in "+-" and "=" in line
    ]
    assert changed == ["-ccuo.constant", "-ccuo.pow", "+ccuo.mul"]
    assert "// IR before 'dce'\nbuiltin.module" in err
    assert err.endswith("// IR after 'dce': unchanged\n")


def unary(reference, scalar):
    members = {
        "name": "mine",
        "reference": lambda _, xs: reference(*xs),
        "scalar": lambda _, xs: scalar(*xs),
    }
    operator(type("Mine", (Pointwise,), members))
    return graph_module(lambda x: x.op("mine"), "64xf32")


def test_the_kernel_languages_operators():
    module = unary(
        lambda x: np.where(((x > 0) & (x <= 1)) | (x == 0), 1, -abs(x)),
        lambda x: (((x > 0) & (x <= 1)) | (x == 0)).select(1, -abs(x)),
    )
    assert run(tegula.compile(module, check_each=True), np.arange(64) - 2)[0][:5].tolist() == [
        -2,
        -1,
        1,
        1,
        -2,
    ]


@pytest.mark.parametrize(
    ("scalar", "message"),
    [
        (lambda x: x + 1 if x == 0 else x, r"use \.select"),
        (lambda x: x.math("lgamma"), "there are: absf, sqrt"),
    ],
)
def test_a_kernel_that_cannot_be_traced_is_refused(scalar, message):
    with pytest.raises(tegula.TegulaError, match=message):
        tegula.compile(unary(np.tanh, scalar))


def test_an_exception_in_a_users_operator_shows_their_line(files):
    unary(lambda x: np.tanhh(x), lambda x: x)
    (files / "g.mlir").write_text(GRAPH.replace("ccuo.exp", "ccuo.mine"))
    result = tegula_command("run", "g.mlir", "--check")
    assert (result.status, "Traceback" in result.err) == (1, False)
    assert "np.tanhh(x)" in result.err


def test_a_users_dialect_may_be_called_gpu(files):
    Path("mine.py").write_text(PLAIN_XDSL.replace('"toy', '"gpu'))
    Path("mine.mlir").write_text('"gpu.ping"() : () -> ()')
    assert "gpu.pong" in tegula_opt("mine.mlir", "--load", "mine.py", "-p", "rally").out
