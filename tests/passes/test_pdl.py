import re
import shutil
import subprocess

import numpy as np
import pytest
from harness import ROOT, parse, run, tegula_command, tegula_opt

import tegula
from tegula.passes import register
from tegula.support.corrections.printer import to_text

MANUAL = re.search(r"```mlir\n(.*?)```", (ROOT / "docs/pdl.md").read_text(), re.DOTALL)[1]
MLIR_OPT = shutil.which("mlir-opt-19") or shutil.which("mlir-opt")
V, T = "!pdl.value", "!pdl.type"


def pattern(match, rewrite, name="p"):
    head = f"pdl.pattern @{name} : benefit(1) {{\n%t = pdl.type\n%x = pdl.operand"
    return f"{head}\n{match}\npdl.rewrite %root {{\n{rewrite}\n}}\n}}\n"


def unary(name, rewrite, attributes="", before=""):
    root = f'%root = pdl.operation "{name}"(%x : {V}) {attributes} -> (%t : {T})'
    return pattern(f"{before}\n{root}", rewrite)


def graph(*lines, type="tensor<2x4xf32>", result=None):
    body, result = "\n".join(lines), result or type
    return f"func.func @main(%a: {type}, %b: {type}) -> {result} {{\n{body}\nfunc.return %r : {result}\n}}\n"


def rewritten(patterns, text):
    return to_text(tegula.apply(parse(text), tegula.read_patterns(patterns)))


EXP = graph("%r = ccuo.exp %a : tensor<2x4xf32>")
NEGATE_TWICE = pattern(
    f"""%inner = pdl.operation "ccuo.neg"(%x : {V}) -> (%t : {T})
    %y = pdl.result 0 of %inner
    %root = pdl.operation "ccuo.neg"(%y : {V}) -> (%t : {T})""",
    f"pdl.replace %root with (%x : {V})",
    "negate_twice",
)
NEGATIONS = graph(
    "%n = ccuo.neg %a : tensor<2x4xf32>",
    "%m = ccuo.neg %n : tensor<2x4xf32>",
    "%r = ccuo.sub %m, %b : tensor<2x4xf32>",
)
LOW_HALF = pattern(
    f"""%y = pdl.operand
    %both = pdl.operation "arith.mului_extended"(%x, %y : {V}, {V}) -> (%t, %t : {T}, {T})
    %low = pdl.result 0 of %both
    %root = pdl.operation "arith.addi"(%low, %x : {V}, {V}) -> (%t : {T})""",
    f"""%product = pdl.operation "arith.muli"(%x, %y : {V}, {V})
    %p = pdl.result 0 of %product
    %new = pdl.operation "arith.addi"(%p, %x : {V}, {V})
    pdl.replace %root with %new""",
)
SIBLING = pattern(
    f"""%other = pdl.operation "ccuo.abs"(%x : {V}) -> (%t : {T})
    %y = pdl.result 0 of %other
    %root = pdl.operation "ccuo.exp"(%x : {V}) -> (%t : {T})""",
    f"pdl.replace %root with (%y : {V})",
)
SWAP_ALL = """pdl.pattern : benefit(1) {
  %inputs = pdl.operands
  %types = pdl.types
  %root = pdl.operation "arith.mului_extended"(%inputs : !pdl.range<value>) -> (%types : !pdl.range<type>)
  pdl.rewrite %root {
    %new = pdl.operation "arith.mulsi_extended"(%inputs : !pdl.range<value>) -> (%types : !pdl.range<type>)
    %results = pdl.results of %new
    pdl.replace %root with (%results : !pdl.range<value>)
  }
}"""
COMPARE = pattern(
    f"""%y = pdl.operand
    %root = pdl.operation "arith.minsi"(%x, %y : {V}, {V}) -> (%t : {T})""",
    f"""%less = pdl.attribute = 2 : i64
    %compare = pdl.operation "arith.cmpi"(%x, %y : {V}, {V}) {{"predicate" = %less}}
    %c = pdl.result 0 of %compare
    %new = pdl.operation "arith.select"(%c, %x, %y : {V}, {V}, {V})
    pdl.replace %root with %new""",
)
KEEP_X = f"pdl.replace %root with (%x : {V})"


def making(name, attributes="", before=""):
    new = f'%new = pdl.operation "{name}"(%x : {V}) {attributes}'
    return f"{before}\n{new}\npdl.replace %root with %new"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "patterns.mlir").write_text(NEGATE_TWICE + MANUAL + SWAP_ALL)
    (tmp_path / "g.mlir").write_text(NEGATIONS)
    return tmp_path


def test_each_pattern_of_a_loaded_file_is_a_pass(files):
    outcome = tegula_opt("g.mlir", "--load", "patterns.mlir", "--negate-twice", "--statistics")
    assert "ccuo.sub %a, %b" in outcome.out
    assert re.search(r"negate-twice +negate_twice +1 ", outcome.err)
    listed = tegula_opt("--load", "patterns.mlir", "--list-passes").out
    assert re.search(r"exp-product +The PDL pattern at patterns.mlir:", listed)
    assert "patterns-3 " in listed
    assert "ccuo.neg" not in tegula_opt("g.mlir", "--apply-pdl=pdl-file=patterns.mlir").out


def test_a_module_with_patterns_compiles_once_they_are_applied(files):
    (files / "both.mlir").write_text(NEGATE_TWICE + NEGATIONS)
    edit = "--insert-after", "set-target=apply-pdl"
    assert tegula_command("run", "both.mlir", *edit, "--check-each").status == 0
    assert "pdl.pattern" in tegula_opt("both.mlir", "--apply-pdl=keep=true").out


def test_registered_patterns_run_in_a_compile():
    wrong = unary("ccuo.exp", making("ccuo.abs"))
    register(tegula.read_patterns(wrong), name="mine", before="fuse")
    a = np.arange(-4, 4, dtype=np.float32).reshape(2, 4)
    np.testing.assert_array_equal(run(tegula.compile(parse(EXP)), a, a)[0], abs(a))


def test_check_each_passes_the_manuals_pattern_and_blames_a_wrong_one():
    lines = [f"%{y} = ccuo.exp %{x} : tensor<2x4xf32>" for x, y in ("ax", "by")]
    text = graph(*lines, "%r = ccuo.mul %x, %y : tensor<2x4xf32>")
    right = tegula.apply(parse(text), tegula.read_patterns(MANUAL), check_each=True)
    assert "ccuo.add %a, %b" in to_text(right)
    wrong = tegula.read_patterns(MANUAL.replace("ccuo.add", "ccuo.sub"))
    with pytest.raises(tegula.TegulaError, match="rewrite 1 of 1: 'exp_product' on this"):
        tegula.apply(parse(text), wrong, check_each=True)


@pytest.mark.parametrize(("half", "fires"), [("low", True), ("high", False)])
def test_only_the_result_that_is_named_matches(half, fires):
    lines = "%low, %high = arith.mului_extended %a, %b : i32", f"%r = arith.addi %{half}, %a : i32"
    assert ("arith.muli " in rewritten(LOW_HALF, graph(*lines, type="i32"))) == fires


def test_ranges_stand_for_all_operands_and_results():
    text = graph("%low, %r = arith.mului_extended %a, %b : i32", type="i32")
    assert "%low, %r = arith.mulsi_extended %a, %b" in rewritten(SWAP_ALL, text)


def test_an_op_beside_the_root_must_be_there():
    assert "ccuo.exp" in rewritten(SIBLING, EXP)
    lines = [f"%{y} = ccuo.{name} : tensor<2x4xf32>" for y, name in (("s", "abs %a"), ("e", "exp %a"), ("r", "add %s, %e"))]  # fmt: skip
    assert "ccuo.add %s, %s" in rewritten(SIBLING, graph(*lines))


@pytest.mark.parametrize(("axis", "fires"), [("1 : i32", True), ("1", True), ("0", False)])
def test_an_operators_numbers_match_whatever_their_type(axis, fires):
    own = unary("ccuo.softmax", KEEP_X, '{"axis" = %axis}', f"%axis = pdl.attribute = {axis}")
    text = graph("%r = ccuo.softmax %a {axis = 1} : tensor<2x4xf32>")
    assert ("ccuo.softmax" not in rewritten(own, text)) == fires


@pytest.mark.parametrize(("alpha", "fires"), [("1.0", True), ("2.0", False)])
def test_an_attribute_that_the_text_leaves_out_has_its_default(alpha, fires):
    own = unary("ccuo.elu", KEEP_X, '{"alpha" = %v}', f"%v = pdl.attribute = {alpha}")
    assert ("ccuo.elu" not in rewritten(own, graph("%r = ccuo.elu %a : tensor<2x4xf32>"))) == fires


@pytest.mark.parametrize("type", ["i32", "vector<4xi32>"])
def test_result_types_are_inferred_in_arith(type):
    result = rewritten(COMPARE, graph(f"%r = arith.minsi %a, %b : {type}", type=type))
    assert f"arith.cmpi slt, %a, %b : {type}" in result
    assert "arith.select %0, %a, %b" in result


def test_a_reshape_has_the_type_of_what_it_replaces_also_with_named_sizes():
    line = "%r = ccuo.transpose %a {permutation = [1, 0]} : (tensor<1x?xf32>) -> tensor<?x1xf32>"
    text = graph(line, type="tensor<1x?xf32>", result="tensor<?x1xf32>")
    module = tegula.apply(
        parse(text), tegula.read_patterns(unary("ccuo.transpose", making("ccuo.reshape")))
    )
    assert "ccuo.reshape" in to_text(module)
    a = np.arange(5, dtype=np.float32)[None]
    np.testing.assert_array_equal(run(tegula.compile(module, target="reference"), a, a)[0], a.T)


OF_ROOT = f'%y = pdl.result 0 of %root\n%new = pdl.operation "ccuo.abs"(%y : {V})\npdl.replace %root with %new'
RESHAPED = f'%view = pdl.operation "ccuo.reshape"(%x : {V})\n{KEEP_X}'
SWAPPING = making("ccuo.transpose", '{"permutation" = %p}', "%p = pdl.attribute = [1, 0]")


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (unary("ccuo.expp", KEEP_X), "unknown operation 'ccuo.expp'; did you mean 'ccuo.exp"),
        (unary("ccuo.softmax", KEEP_X, '{"axes" = %v}', "%v = pdl.attribute"), "did you mean 'axis'"),
        (unary("ccuo.exp", KEEP_X, before=f'pdl.apply_native_constraint "f"(%x : {V})'), "native code"),
        (unary("ccuo.exp", making("ccuo.abs", '{"my.note" = %v}'), before="%v = pdl.attribute"), "not connected"),
        (unary("ccuo.exp", "pdl.erase %root"), "cannot be erased, since its results are used"),
        (unary("ccuo.exp", OF_ROOT), "is replaced by what uses its result"),
        (unary("ccuo.exp", f"{KEEP_X}\n{KEEP_X}"), "removed twice"),
        (unary("ccuo.exp", RESHAPED), "'ccuo.reshape' has result types that cannot be inferred"),
        (unary("ccuo.exp", SWAPPING), "gives tensor<2x4xf32>, is replaced by tensor<4x2xf32>"),
        (unary("ccuo.exp", making("ccuo.add")), "'ccuo.add' .* 2 operands"),
        (unary("ccuo.exp", making("ccuo.transpose")), "needs the attribute 'permutation'"),
        (unary("ccuo.exp", making("tile.load")), "'tile.load' is invalid"),
        (unary("ccuo.exp", making("ccuo.exp")), "keeps matching its own result"),
        (EXP, "there is no 'pdl.pattern' here"),
    ],
)  # fmt: skip
def test_a_pattern_that_cannot_be_applied_is_refused(own, message):
    with pytest.raises(tegula.TegulaError, match=message) as caught:
        rewritten(own, EXP)
    assert caught.value.place


@pytest.mark.full
@pytest.mark.skipif(MLIR_OPT is None, reason="needs mlir-opt")
def test_mlir_takes_these_patterns_and_tegula_what_it_prints():
    lit = (ROOT / "tests/filecheck/passes/apply-pdl.mlir").read_text()
    from_lit = re.findall(r"(?ms)^( *)(pdl\.pattern.*?^\1\})", lit)
    assert len(from_lit) == 4
    command = [
        MLIR_OPT,
        "-allow-unregistered-dialect",
    ]
    for text in (
        MANUAL,
        NEGATE_TWICE,
        LOW_HALF,
        SIBLING,
        SWAP_ALL,
        COMPARE,
        *(x for _, x in from_lit),
    ):
        for form in ([], ["--mlir-print-op-generic"]):
            printed = subprocess.check_output([*command, *form], input=text, text=True)
            assert len(tegula.read_patterns(printed)) == 1
