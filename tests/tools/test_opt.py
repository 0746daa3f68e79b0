import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import graph_module, parse, tegula_opt
from xdsl.ir import Dialect

import tegula
from tegula.dialects.vector.ops import op_class
from tegula.driver.context import new_context
from tegula.driver.text import write_text
from tegula.passes import register

MLIR_OPT = shutil.which("mlir-opt-19") or shutil.which("mlir-opt")
SUMS = """func.func @f(%a: i32) -> i32 {
  %x = arith.addi %a, %a : i32
  %y = arith.addi %a, %a : i32
  %r = arith.muli %x, %y : i32
  func.return %r : i32
}
"""
MINE = """
from dataclasses import dataclass
from pathlib import Path
from xdsl.dialects.builtin import i32, i64
from tegula.passes import ModulePass, register

Path("loaded").touch()

def retype(module, type):
    next(op for op in module.walk() if op.name == "arith.muli").results[0]._type = type

@dataclass(frozen=True)
class Boom(ModulePass):
    name = "boom"
    why: str = "no reason"

    def apply(self, ctx, op):
        raise ValueError(self.why)

register(lambda module: retype(module, i64), name="spoil")
register(lambda module: retype(module, i32), name="mend")
register(lambda module: None, name="explain")
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("f.mlir").write_text(SUMS)
    Path("mine.py").write_text(MINE)


def opt(*arguments):
    return tegula_opt("f.mlir", *arguments, "--load", "mine.py")


def headings(*arguments):
    return re.findall(r"(?m)^// IR (.*)", opt(*arguments).err)


@pytest.mark.parametrize(
    ("arguments", "passes"),
    [
        (["--dce", "-p", "cse,licm", "-mend", "--passes=dce"], "dce cse licm mend dce"),
        (["-plan-memory", "-order-exchanges", "-pcse", "-p=dce"], "plan-memory order-exchanges cse dce"),
        (["-pass-pipeline=builtin.module(func.func(cse), any(dce))", "--cse=lowered=false"], "cse dce cse"),
        (["--explain", "-explain", "--xdsl-cse", "-p", "explain"], "xdsl-cse explain"),
    ],
)  # fmt: skip
def test_flags_and_lists_of_passes_run_in_order(arguments, passes):
    expected = [f"before '{name}'" for name in passes.split()]
    assert headings(*arguments, "-mlir-print-ir-before-all") == expected


def test_an_attached_value_is_no_pass():
    assert opt("-oout", "-cse").status == 0
    assert Path("out").read_text().count("arith.addi") == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--canonicalise"], 2, "did you mean '--canonicalize'?"),
        (["--list-pass"], 2, "did you mean '--list-passes'?"),
        (["--cse=lowerd=true"], 1, "did you mean 'lowered'?"),
        (["-p", "builtin.module(aie.device(cse))"], 1, "cannot be nested on 'aie.device'"),
        (["--local-reproducer"], 2, "needs --reproducer"),
        (["--run-reproducer", "--cse"], 2, "give no others"),
        (["--run-reproducer"], 1, "f.mlir: error: this is not a reproducer"),
        (["--boom", "--reproducer=f.mlir"], 1, "would write over the model"),
        (["--boom", "--reproducer=mine.py"], 1, "would write over mine.py"),
        (["--boom", "--reproducer=r", "-o", "r"], 1, "name the same file"),
        (["--apply-pdl=pdl-file=f.mlir", "-o", "f.mlir"], 1, "would write over f.mlir"),
        (["--boom", "--reproducer=no/r.mlir"], 1, "there is no reproducer: no/r.mlir"),
        (["--transform-interpreter"], 1, "fails: the module could not find"),
        (["--apply-pdl-interp"], 1, "the pass 'apply-pdl-interp' raised AssertionError"),
    ],
)
def test_refusals(arguments, status, message):
    outcome = opt(*arguments)
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err
    assert (Path("f.mlir").read_text(), Path("mine.py").read_text()) == (SUMS, MINE)


def test_printing_after_a_change_or_a_failure():
    passes = "--dce", "--cse", "--cse"
    for others in ([], ["--mlir-print-ir-after-all"], ["--mlir-print-ir-after=cse"]):
        assert headings(*passes, "--mlir-print-ir-after-change", *others) == ["after 'cse'"]
    assert headings(*passes, "--mlir-print-ir-after-change", "--mlir-print-ir-after=dce") == []
    assert headings(*passes, "--mlir-print-ir-after-failure") == []
    assert headings(*passes, "--boom", "--mlir-print-ir-after-failure") == ["after 'boom' failed"]
    assert "(i32, i32) -> i64" in opt("--spoil", "--mlir-print-ir-after-failure").err


def test_without_verifying_one_pass_may_mend_what_another_spoils():
    assert "after the pass 'spoil'" in opt("--spoil", "--mend", "--verify-each").err
    assert opt("--spoil", "--mend", "--verify-each=false").out == opt().out
    assert "(i32, i32) -> i64" in opt("--spoil", "-verify-each=0").out


@pytest.mark.parametrize("failing", ["--spoil", r'--boom=why="a \"b\" \\ } c"'])
@pytest.mark.parametrize(
    ("local", "sums"), [([], 2), (["--mlir-pass-pipeline-local-reproducer"], 1)]
)
def test_a_reproducer_fails_as_its_original_did(failing, local, sums):
    flags = "--mlir-pass-pipeline-crash-reproducer=r.mlir", "--mlir-print-debuginfo"
    original = opt("--cse", failing, "--dce", *flags, *local)
    text = Path("r.mlir").read_text()
    assert (text.count("arith.addi"), "(cse," in text) == (sums, not local)
    again = tegula_opt(*text.partition("\n")[0].split("tegula-opt ")[1].split())
    assert (again.status, again.err + "  the reproducer is r.mlir\n") == (1, original.err)
    assert tegula_opt("r.mlir").status == 0


def test_no_reproducer_without_a_failure():
    assert opt("--cse", "--reproducer=r.mlir").status == 0
    assert not Path("r.mlir").exists()


def test_a_reproducer_has_its_weights():
    module = graph_module(lambda x: x + np.arange(32, dtype=np.float32), "32xf32")
    Path("f.mlir").write_text(write_text(module, Path("f.mlir")))
    Path("bug").mkdir()
    opt("--boom", "--reproducer=bug/r.mlir")
    assert len(list(Path("bug/tegula-weights").iterdir())) == 1


def test_a_reproducer_runs_no_code_by_itself():
    opt("--boom", "--reproducer=r.mlir")
    Path("loaded").unlink()
    script = "import sys, tegula.tools.opt as opt; sys.exit(opt.main())"
    command = [sys.executable, "-c", script, "r.mlir", "--run-reproducer"]
    refusal = subprocess.run(command, capture_output=True, text=True).stderr
    assert "unknown pass 'boom'" in refusal and "give again any --load" in refusal
    assert not Path("loaded").exists()
    text = Path("r.mlir").read_text()
    for name, why in (("xdsl-transform-interpreter", "may not run"), ("mlir-opt", "unknown pass")):
        Path("r.mlir").write_text(re.sub(r"\(boom.*\)", f"({name})", text))
        assert why in tegula_opt("r.mlir", "--run-reproducer").err


@pytest.mark.full
@pytest.mark.skipif(MLIR_OPT is None, reason="needs mlir-opt")
def test_reproducers_go_to_mlir_opt_and_come_from_it():
    opt("--cse", "--boom", "--reproducer=r.mlir")
    Path("r.mlir").write_text(re.sub(r",boom.*\)", ")", Path("r.mlir").read_text()))
    theirs = subprocess.check_output([MLIR_OPT, "r.mlir", "--run-reproducer"], text=True)
    assert theirs.count("arith.addi") == 1
    subprocess.check_output([MLIR_OPT, "f.mlir", "--cse", "--mlir-generate-reproducer=m.mlir"])
    assert tegula_opt("m.mlir", "--run-reproducer").out.count("arith.addi") == 1


def test_a_users_name_displaces_xdsls():
    ran = []
    register(lambda module: ran.append(module), name="licm")
    passes = tegula.pipeline("licm,xdsl-licm")
    assert str(passes) == "licm,xdsl-licm"
    tegula.apply(parse(SUMS), passes)
    assert len(ran) == 1
    assert re.search(r"xdsl-cse,\s.*xdsl-licm", tegula_opt("--list-passes").out, re.DOTALL)
    assert "out of loops" in tegula_opt("--help-pass", "xdsl-licm").out
    register(mine := Dialect("tosa", [], []))
    assert new_context().get_dialect("tosa") is mine


def test_dialects_are_listed():
    heading, names = tegula_opt("--show-dialects").out.strip().split(": ")
    assert heading == "Available Dialects"
    assert {"ccuo", "tile", "pdl", "linalg", "llvm"} <= set(names.split(","))


LOOP = """func.func @main(%a: memref<8xf32>, %b: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %s = memref.load %a[%c0] : memref<8xf32>
  scf.for %i = %c0 to %c8 step %c1 {
    %square = arith.mulf %s, %s : f32
    memref.store %square, %b[%i] : memref<8xf32>
  }
  func.return
}"""


def test_an_op_that_xdsl_makes_is_of_tegulas_class():
    module = tegula.apply(parse(LOOP), "convert-scf-to-cf")
    assert [type(op) for op in module.walk() if op.name == "arith.cmpi"] == [op_class("arith.cmpi")]


def test_xdsls_passes_keep_the_numbers_of_vector_ir():
    module = graph_module(lambda a, b: (a @ b).op("softmax", axis=1), "9x13xf32", "13x21xf32")
    before = str(tegula.apply(module, "cpu"))
    assert str(tegula.apply(module, "licm", check_each=True)) != before


def test_a_file_that_another_has_imported_does_not_run_again(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("counted_runs.py").write_text("with open('runs', 'a') as file:\n    file.write('x')")
    Path("importer.py").write_text("import counted_runs")
    assert opt("--load", "importer.py", "--load", "counted_runs.py").status == 0
    assert Path("runs").read_text() == "x"


NEST = "func.func @f(%a: memref<8xf32>) {\n  affine.for %i = 0 to 8 {}\n  return\n}"
KERNEL = "func.func @f(%a: memref<8xf32>) {\n  tile.for %i to 8 {}\n  return\n}"
UNKNOWN = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = "toy.twice"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}"""
PATTERN = (
    'pdl.pattern : benefit(1) {\n%op = pdl.operation "toy.x"\npdl.rewrite %op { pdl.erase %op }\n}'
)


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (KERNEL, ["--loop-unroll=loop=i factor=x"], "needs 'factor' to be an integer or None, but it is x"),
        (KERNEL, ["--loop-tile=loops=i sizes=2,b"], "needs 'sizes' to be a list .* but it is 2,b"),
        (KERNEL, ["--loop-pipeline=loop=i stages=1"], r"the stages are \[1\], but its statements are none"),
        (KERNEL + 'tile.schedule "f" { tile.step mine() }', ["--apply-schedules"], "load its file"),
        (NEST, ["--loop-licm"], "after 'convert-inputs'"),
        (UNKNOWN, ["--allow-unregistered-dialect", "-pcpu"], "behind 1 'toy.twice'\n.*load the dialect"),
        (PATTERN, ["--apply-pdl"], "if 'toy' is a dialect of yours, load its file first"),
        ("ML\xefR\x0dMLIR19", [], "this is MLIR bytecode"),
    ],
)  # fmt: skip
def test_an_error_says_what_to_do(text, arguments, message):
    Path("f.mlir").write_text(text, "latin-1")
    outcome = opt(*arguments)
    assert outcome.status == 1 and re.search(message, outcome.err)


def test_flags_that_ask_for_what_always_happens():
    assert opt("--mlir-disable-threading", "-mlir-print-ir-module-scope").out == opt().out != ""


def test_a_python_value_in_the_place_of_an_attribute_is_named():
    def unroll(module):
        next(op for op in module.walk() if op.name == "tile.for").unroll = 4

    with pytest.raises(tegula.TegulaError, match="has 4 for 'unroll', but needs an attribute"):
        tegula.apply(parse(KERNEL), unroll)
