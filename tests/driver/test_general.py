"""One program for all sizes, and what happens where that cannot be."""

import json
import logging
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from harness import BASELINE, model_of, parse, run, tegula_command, tegula_opt

import tegula
from tegula.dialects.program.module import entry_point
from tegula.support.errors import TegulaError
from tegula.support.ir.ir_types import spec_of
from tegula.support.ir.locations import blaming

SCALING = """(float[b, n, 4] x, float[n, 4] s) => (float[b, n, 4] y, float[b, m, 4] z) {
    y = Mul(x, s)  z = Concat<axis=1>(y, x) }"""
NEGATION = "(float[n] x) => (float[n] y) { y = Neg(x) }"
EXPRESSIONS = """
!a = tensor<?xf32, "2 * n + 1">
!b = tensor<?xf32, "n + m">
func.func @main(%a: !a, %b: !b) -> tensor<?xf32, "m + 3 * n + 1"> {
  %y = ccuo.concat %a, %b {axis = 0} : (!a, !b) -> tensor<?xf32, "m + 3 * n + 1">
  return %y : tensor<?xf32, "m + 3 * n + 1">
}"""


def assert_scales(model, b, n):
    x, s = np.float32(np.arange(b * n * 4)).reshape(b, n, 4), np.full((n, 4), 2, np.float32)
    y, z = run(model, x, s)
    np.testing.assert_array_equal(y, 2 * x, strict=True)
    np.testing.assert_array_equal(z, np.concatenate([y, x], 1), strict=True)


def assert_negates(model, n):
    assert run(model, np.ones(n, np.float32))[0].tolist() == [-1] * n


def asking(question, later=lambda module: None):
    """A model whose first pass asks about the size of its node's operand."""

    def ask(module):
        node = entry_point(module).body.block.first_op
        with blaming(node):
            question(spec_of(node.operands[0]).shape[0])

    passes = tegula.pipeline([ask, later, tegula.pipeline("reference")])
    return tegula.compile(model_of(NEGATION), passes=passes)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    tegula.compile(model_of(SCALING)).save(path := tmp_path_factory.mktemp("general") / "m.tgm")
    return path


def test_one_file_takes_any_size(saved):
    model = tegula.load(saved)
    assert [port.shape for port in model.outputs] == [("b", "n", 4), ("b", "2 * n", 4)]
    assert (model.report.dims, model.report.typical) == ({}, {"b": 2, "n": 128})
    for b, n in ((1, 1), (0, 3), (3, 0), (5, 37), (1, 700)):
        assert_scales(model, b, n)
    with pytest.raises(TegulaError, match=r"input 's' has shape \[2, 4\], but must be \[3, 4\]"):
        run(model, np.zeros((1, 3, 4)), np.zeros((2, 4)))


def test_a_new_process_runs_it_without_the_compiler(saved):
    script = """import sys, tegula
print(tegula.load("m.tgm").run({"x": [[[1.] * 4] * 3], "s": [[2.] * 4] * 3})["z"].sum())
assert not {"xdsl", "onnx"} & sys.modules.keys()"""
    assert float(subprocess.check_output([sys.executable, "-c", script], cwd=saved.parent)) == 36


def test_only_a_general_file_has_the_new_format(saved, tmp_path):
    tegula.compile(model_of(NEGATION), target="reference", dims={"n": 2}).save(tmp_path / "m.tgm")
    manifests = (zipfile.ZipFile(x).read("manifest.json") for x in (tmp_path / "m.tgm", saved))
    assert [json.loads(text)["format_version"] for text in manifests] == [1, 2]


@pytest.mark.parametrize(
    "options", [{"target": "reference"}, {"cpu": "x86-64" if BASELINE == "arm64" else "apple-m1"}]
)
def test_a_file_that_loads_from_its_ir_stays_general(options, tmp_path):
    tegula.compile(model_of(NEGATION), typical={"n": 9}, **options).save(tmp_path / "m.tgm")
    model = tegula.load(tmp_path / "m.tgm")
    assert (model.report.dims, model.report.typical) == ({}, {"n": 9})
    for n in (0, 21):
        assert_negates(model, n)


def test_buckets_may_leave_a_dimension_open(tmp_path):
    options = {"target": "reference", "dims": {"b": [1, 3]}}
    tegula.compile(model_of(SCALING), **options).save(tmp_path / "m.tgm")
    model = tegula.load(tmp_path / "m.tgm")
    for b, n in ((1, 5), (3, 2)):
        assert_scales(model, b, n)
    with pytest.raises(TegulaError, match="compiled for b=1 or b=3"):
        assert_scales(model, 2, 2)


def test_a_profile_counts_the_work_at_the_sizes_of_its_call(saved):
    model = tegula.load(saved)
    timings = model.profile({"x": np.zeros((3, 5, 4)), "s": np.zeros((5, 4))}).timings
    assert sum(timing.launch.operations for timing in timings) == 3 * 5 * 4
    assert sum(launch.operations for launch in model.report.launches) == 2 * 128 * 4
    assert all(0 < timing.launch.bytes <= 5 * 240 for timing in timings)


def test_names_are_solved_from_expressions():
    model = tegula.compile(parse(EXPRESSIONS), target="reference")
    assert [port.shape for port in model.inputs] == [("2 * n + 1",), ("m + n",)]
    assert run(model, np.ones(5), np.ones(2))[0].shape == (7,)
    with pytest.raises(TegulaError, match=r"'a' has shape \[4\], but must be \[2 \* n \+ 1\]"):
        run(model, np.ones(4), np.ones(2))
    with pytest.raises(TegulaError, match=r"'b' has shape \[1\], but must be \[m \+ n\]"):
        run(model, np.ones(5), np.ones(1))
    assert tegula.compile(parse(EXPRESSIONS), target="reference", dims={"n": 1}).inputs[
        0
    ].shape == (3,)


def test_names_that_no_shape_tells_are_refused():
    type = 'tensor<?xf32, "n + m">'
    module = parse(f"func.func @main(%x: {type}) -> {type} {{ return %x : {type} }}")
    with pytest.raises(TegulaError, match="the inputs' shapes do not tell the size 'm'"):
        tegula.compile(module)


def test_saving_warns_of_every_guard(caplog, tmp_path):
    asking(lambda n: n < 10**6 and n > 4).save(tmp_path / "m.tgm")
    assert "takes only sizes with n <= 999999 and n >= 5" in caplog.text


def test_saving_does_not_warn_of_a_limit_of_many_millions(caplog, tmp_path):
    model = asking(lambda n: 2 * ((n + 7) // 8) <= 2**24 and n**3 <= 2**24 and n < 10**8)
    model.save(tmp_path / "m.tgm")
    assert caplog.messages[-1].endswith("takes only sizes with n * n * n <= 16777216")
    assert "2 * ((n + 7) // 8) <= 16777216" in str(tegula.load(tmp_path / "m.tgm").report.guards)


def test_a_guard_that_fails_gives_another_program(caplog, tmp_path):
    caplog.set_level(logging.INFO, "tegula")
    model = asking(lambda n: n > 4)
    (guard,) = model.report.guards
    assert guard.that == "n >= 5" and "make_y" in guard.origin
    model.save(tmp_path / "m.tgm")
    assert "'make_y': a saved program takes only sizes with n >= 5" in caplog.text
    with pytest.raises(TegulaError, match=r"'make_y'.*only for sizes with n >= 5, but n is 3"):
        assert_negates(tegula.load(tmp_path / "m.tgm"), 3)
    caplog.clear()
    for n in (9, 3, 500, 0, 4):
        assert_negates(model, n)
    assert [(x.dims, x.typical) for x in model.reports] == [({}, {"n": 128}), ({}, {"n": 3})]
    assert len(caplog.messages) == 1 and "'make_y'" in caplog.text
    model.save(tmp_path / "m.tgm")
    for n in (2, 6):
        assert_negates(tegula.load(tmp_path / "m.tgm"), n)


def test_a_pinned_name_is_static_on_demand(caplog, tmp_path):
    lowered = []
    model = asking(int, lambda module: lowered.append(module))
    assert not model.reports and not lowered
    assert "'make_y': each new size of n is compiled for" in caplog.text
    for n in (3, 5, 3):
        assert_negates(model, n)
    assert [report.dims for report in model.reports] == [{"n": 5}, {"n": 3}]
    assert "'make_y'" in model.report.why_static[0] and len(caplog.messages) == 1
    with pytest.raises(TegulaError, match=r"(?s)'make_y'.*cannot be saved.*needs it as a number"):
        model.save(tmp_path / "m.tgm")


def test_a_model_that_cannot_be_general_is_static_on_demand(caplog):
    def refuse(n):
        if not isinstance(n, int) or n == 7:
            raise TegulaError("this takes no such size")

    model = asking(refuse)
    with pytest.raises(TegulaError, match="takes no such size"):
        assert_negates(model, 7)
    assert "each new size" not in caplog.text
    for n in (2, 3):
        assert_negates(model, n)
    assert [report.dims for report in model.reports] == [{"n": 2}, {"n": 3}]
    assert caplog.text.count("'make_y': each new size is compiled for: this takes no such") == 1


def test_a_model_that_refuses_the_typical_sizes_takes_those_of_its_first_call(tmp_path):
    def refuse(n):
        if n > 50:
            raise TegulaError("this is too long")

    model = asking(refuse)
    for n in (20, 3):
        assert_negates(model, n)
    assert [(x.dims, x.typical) for x in model.reports] == [({}, {"n": 20})]
    model.save(tmp_path / "m.tgm")


@pytest.mark.parametrize(
    ("typical", "message"),
    [({"m": 3}, "unknown dimension 'm'"), ({"n": -1}, "size of 0 or more"), (3, "typical must")],
)
def test_wrong_typical_sizes_are_refused(typical, message):
    with pytest.raises(TegulaError, match=message):
        tegula.compile(model_of(NEGATION), typical=typical)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("(float[n] x) => (int64[1, k] y) { y = NonZero(x) }", []),
        (
            "(float[n] x, float[past] old) => (float[k] new, float[1] y) "
            "{ new = Concat<axis=0>(old, x)  y = ReduceSum(new) }",
            ["--state", "new=old"],
        ),
    ],
)
def test_the_commands_list_only_the_names_of_a_callers_inputs(text, options, tmp_path):
    source, file = tmp_path / "m.onnx", tmp_path / "m.tgm"
    source.write_bytes(model_of(text).SerializeToString())
    for command in (["compile", source, "-o", file, *options], ["run", file], ["inspect", file]):
        assert re.findall(r"any (\S+) \(typically", tegula_command(*command).out) == ["n"]


def test_the_commands(tmp_path):
    source, file = tmp_path / "m.onnx", tmp_path / "m.tgm"
    source.write_bytes(model_of(NEGATION).SerializeToString())
    made = tegula_command("compile", source, "-o", file, "--typical", "n=9")
    assert "any n (typically 9)" in made.out
    for model, options, n in (
        (file, [], 9),
        (file, ["--dim", "n=3"], 3),
        (source, ["--typical", "n=5"], 5),
    ):
        facts = json.loads(tegula_command("run", model, "--check", "--json", *options).out)
        assert (facts["dims"], facts["outputs"]) == ({}, {"y": f"{n}xf32"})
        assert facts["checks"][0]["passed"] and facts["launches"][0]["operations"] == n
    assert "y: f32[n]" in tegula_command("inspect", file, "--details").out
    assert json.loads(tegula_command("inspect", file, "--json").out)["format_version"] == 2
    assert tegula_opt(source, "-o", tmp_path / "m.mlir").status == 0
    assert "tensor<6xf32>" in tegula_opt(tmp_path / "m.mlir", "--dim", "n=6").out


def test_what_a_contract_asks_of_ir_is_asked_again_for_other_sizes(tmp_path):
    x, z, y = "tensor<8xf32>", 'tensor<?xf32, "n">', "tensor<2xf32>"
    (path := tmp_path / "m.mlir").write_text(f"""func.func @main(%x: {x}, %z: {z}) -> {y} {{
      %y = ccuo.slice %x {{starts = [3], steps = [#ccuo.size<"min(n, 4) - 2">]}} : ({x}) -> {y}
      return %y : {y}
    }}""")
    model = tegula.compile(path, target="reference")
    for n in 4, 1:
        inputs = {"x": np.arange(8, dtype=np.float32), "z": np.zeros(n, np.float32)}
        assert model.run(inputs)["out0"].tolist() == [3, 1 + n]


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_check_is_skipped_just_when_its_tensor_is_empty(target):
    x = 'tensor<?xf32, "n">'
    module = parse(f"""func.func @main(%x: {x}, %holds: tensor<2xi1>) -> {x} {{
      %y = ccuo.check %x, %holds : ({x}, tensor<2xi1>) -> {x}
      return %y : {x}
    }}""")
    model, holds = tegula.compile(module, target=target), np.array([True, False])
    assert run(model, np.zeros(0, np.float32), holds)[0].shape == (0,)
    with pytest.raises(TegulaError, match="a check failed"):
        run(model, np.zeros(1, np.float32), holds)
