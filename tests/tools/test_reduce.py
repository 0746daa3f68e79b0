import json
import re
import shlex

import numpy as np
import onnx
import pytest
from harness import graph_module, tegula_command, tegula_opt, transformer_block

WRONG = """
from xdsl.dialects import arith
from tegula.passes import *

@rule(op("div", op("sub", "a", "b"), "c"))
def distribute(a, b, c):
    return a / c + b / c

@rule(op("softmax", op("mul", "x", scalar("s"))))
def careless(x, s):
    return x.op("softmax", axis=x.shape[7])

@rule(op("abs", "x"))
def rare(x):
    return x.compare("eq", 1235).where(0, x.op("maximum", -x))

class Flip(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, arith.MaximumfOp | arith.DivfOp):
            rewriter.replace(op, arith.MulfOp(*op.operands))
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(transformer_block(), "block.onnx")
    (tmp_path / "wrong.py").write_text(WRONG)
    return tmp_path


def reduced(files, model, *arguments):
    """The result, and the outcome of running the test that was written."""
    result = tegula_command(
        "reduce", model, *arguments, "--load", "wrong.py", "-o", "o t/t.mlir", "--json"
    )
    assert result.status == 0, result.err
    command = re.match(r"// RUN: tegula-opt (.*)", (files / "o t" / "t.mlir").read_text())[1]
    return json.loads(result.out), tegula_opt(
        *shlex.split(command.replace("%s", "o t/t.mlir").replace("%S", "o t"))
    )


@pytest.mark.full
@pytest.mark.parametrize(
    ("passes", "most", "message"),
    [
        ("decompose{all=true},distribute,fuse", 2, "the pass 'distribute' changes the numbers"),
        ("simplify,careless", 4, "raised IndexError"),
        ("decompose,fuse,ccuo-to-tile,flip", 12, "the pass 'flip' changes the numbers"),
    ],
)
def test_a_failure_shrinks_to_a_test_that_shows_it(files, passes, most, message):
    facts, rerun = reduced(files, "block.onnx", "--dim", "tokens=2", "-p", passes)
    assert facts["ops_after"] <= most < facts["ops_before"]
    assert rerun.status == 1
    assert message in rerun.err


def test_the_users_inputs_follow_the_module_into_the_test(files):
    module = graph_module(lambda x, y: ((x + 1).op("abs") * y).op("tanh"), "4xf32", "4xf32")
    (files / "m.mlir").write_text(str(module))
    np.save("x.npy", np.float32([0, 1234, 2, 3]))
    assert tegula_opt("m.mlir", "--load", "wrong.py", "-p", "rare", "--check-each").status == 0
    facts, rerun = reduced(files, "m.mlir", "-p", "rare", "--input", "arg0=x.npy")
    assert facts["ops_after"] == 1
    assert "on the given inputs, output 'out0' has 0 where 1235 is expected" in rerun.err
    own = "m.mlir", "--load=wrong.py", "--insert-before=recognize=rare", "--input=arg0=x.npy"
    for command in (["run", "--random-inputs"], ["compile", "-o", "m.tgm"]):
        assert "on the given inputs" in tegula_command(*command, *own, "--check-each").err


def test_a_pipeline_that_works_has_nothing_to_reduce(files):
    result = tegula_command("reduce", "block.onnx", "--dim", "tokens=2", "-p", "decompose")
    assert (result.status, result.out) == (1, "")
    assert "there is nothing to reduce" in result.err


@pytest.mark.full
def test_a_wrong_rewrite_on_minilm(files, minilm):
    dims = "--dim", "batch_size=1", "--dim", "sequence_length=8"
    facts, rerun = reduced(files, minilm, *dims, "-p", "simplify,distribute,cpu")
    assert facts["ops_after"] <= 10
    assert "the pass 'distribute' changes the numbers" in rerun.err
