import json
import re

import numpy as np
import pytest
from harness import ROOT, tegula_command, tegula_opt

from tegula import TegulaError
from tegula.dialects.program.signature import Port
from tegula.support.tensors.elements import BF16, F32
from tegula.tools.arrays import read_array, write_arrays

GEMM = (
    "gemm",
    512,
    512,
    512,
    "--target",
    "npu2",
    "--types",
    "i8,i32",
    "--tile",
    "64,64,64",
    "--k-mt",
    256,
)


def test_gemm_is_bit_exact_and_timing_only_agrees():
    full, timed = (
        json.loads(tegula_command(*GEMM, "--json", *more).out) for more in ([], ["--timing-only"])
    )
    assert [(check["passed"], check["max_error"]) for check in full["checks"]] == [(True, 0)]
    assert timed == full | {"checks": []}
    assert full["dram_bytes"] == 512**3 // 512 + 512**3 // 256 + 4 * 512**2
    assert full["l2_bytes"] == 2 * (256 * 4 * 64 + 64 * 8 * 64) + 4 * 8 * 64 * 64 * 4
    assert full["simulated_tops"] == pytest.approx(2 * 512**3 / full["simulated_seconds"] / 1e12)


def test_gemm_pads_odd_sizes_and_checks_bf16():
    result = tegula_command(
        "gemm", 33, 70, 5, "--target", "npu1", "--types", "bf16,f32", "--tile", "16,8,8"
    )
    assert result.status == 0
    assert "padded to 64x72x32" in result.out
    assert "C matches reference" in result.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ["--tile", "128,128,128"],
            "needs 131072 bytes (1 x 65536 + 2 x 16384 + 2 x 16384), but has 64512",
        ),
        (["--tile", "60,64,64"], "the tile 60x64x64 is not a multiple of 8x8x8"),
        (["--k-mt", "100"], "k_mt is 100, which is not a multiple of the tile's k of 64"),
        (["--types", "f32,f32"], "npu2 multiplies matrices of i8 and bf16, but not of f32"),
        (["--types", "i8,f32"], "a product of i8 is one of i8, i16, i32, but not f32"),
        (["--types", "bfp16,f32", "--target", "npu1"], "npu1 has no bfp16"),
        (["--k-mt", "4096", "--b-layout", "col"], "bytes, but a MemTile has 524288"),
        (["--batch", "200000"], "their product with the batch at most 2^44"),
    ],
)
def test_gemm_refuses_with_the_figures(options, message):
    result = tegula_command(*GEMM, *options)
    assert (result.status, result.out) == (1, "")
    assert message in result.err


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    """Runs the emitted design, after an edit, on inputs that `tegula gemm` has never seen."""
    folder, text = tmp_path_factory.mktemp("design"), tegula_command(*GEMM, "--emit", "aie").out
    a, b = np.random.default_rng(7).integers(-128, 128, (2, 512, 512), np.int8)
    np.save(folder / "a.npy", a)
    (folder / "b.bin").write_bytes(b.tobytes())
    np.save(folder / "c.npy", (a.astype(float) @ b.astype(float)).astype(np.int32))
    files = (
        f"--input=arg0={folder}/a.npy",
        f"--input=arg1={folder}/b.bin",
        f"--expect=arg2={folder}/c.npy",
    )

    def simulate(pattern=None, replacement=""):
        edited = re.sub(pattern, replacement, text, count=1) if pattern else text
        assert not pattern or edited != text
        (folder / "design.mlir").write_text(edited)
        return tegula_command("sim", folder / "design.mlir", *files)

    return simulate


@pytest.mark.full
def test_the_emitted_design_is_bit_exact_on_other_inputs(simulate):
    result = simulate()
    assert (result.status, result.err) == (0, "")
    assert "bit-exact" in result.out


@pytest.mark.full
@pytest.mark.parametrize(
    "edit",
    [
        (r"\[0, 0, 512, 1\]", "[0, 0, 256, 1]"),
        ("<size = 8, stride = 64>", "<size = 8, stride = 56>"),
    ],
    ids=["in the shim", "in a MemTile"],
)
def test_editing_a_stride_changes_the_numbers(simulate, edit):
    result = simulate(*edit)
    assert result.status == 1
    assert "'arg2' differs from" in result.err


@pytest.mark.parametrize("port", [pytest.param("Consume", marks=pytest.mark.full), "Produce"])
def test_deleting_a_release_ends_in_a_deadlock_report(port, tmp_path):
    """The design has few cores, since the search for a cure runs it many times."""
    text = tegula_command("gemm", 64, 2048, 64, "--target", "npu1", "--emit", "aie").out
    release = rf"aie\.objectfifo\.release @\S+\({port}, 1\)"
    (tmp_path / "design.mlir").write_text(re.sub(release, "", text, count=1))
    result = tegula_command("sim", tmp_path / "design.mlir")
    assert result.status == 3
    assert re.match(r".*design\.mlir:\d+:\d+: error: deadlock at cycle \d+", result.err)
    assert re.search(
        r"lock 'arg\d\.l1\.\S+' of tile \(0, 2\), which is at 0, and which nothing releases",
        result.err,
    )


@pytest.fixture
def square(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (
        tmp_path / "square.mlir"
    ).write_text("""func.func @main(%x: tensor<2x3xbf16>) -> tensor<2x3xbf16> {
      %y = ccuo.mul %x, %x : tensor<2x3xbf16>
      return %y : tensor<2x3xbf16>
    }""")
    x = np.arange(6).reshape(2, 3).astype(BF16.dtype)
    np.save("x.npy", x)
    np.save("y.npy", np.arange(6.0).reshape(2, 3) ** 2)
    return "run", "square.mlir", "--input", "x=x.npy"


@pytest.mark.parametrize("file", ["out.npy", "out.npz", "out.safetensors", "out.bin"])
def test_run_reads_back_each_format_that_it_writes(square, file):
    assert (
        tegula_command(*square, "--output", file, "--expect", "out0=y.npy", "--check").status == 0
    )
    assert "bit-exact" in tegula_command(*square, "--expect", f"out0={file}").out


def test_run_fails_on_a_wrong_expectation(square):
    result = tegula_command(*square, "--expect", "out0=x.npy", "--json")
    assert result.status == 1
    assert json.loads(result.out)["checks"][0]["passed"] is False
    assert "25 where 5 is expected at [1, 2]" in result.err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (
            ["--input", "x=wide.npy"],
            1,
            "wide.npy: error: input 'x' has shape [2, 4], but must be [2, 3]\n",
        ),
        (["--input", "y=x.npy"], 1, "error: unknown input 'y'; there are: x\n"),
        (
            ["--input", "x=none.npy"],
            1,
            "none.npy: error: cannot read the file: No such file or directory\n",
        ),
        (["--input", "x=square.mlir"], 1, "but x: bf16[2, 3] has 12\n"),
        (["--input", "x"], 2, "'x' needs a name, '=' and a value\n"),
    ],
)
def test_run_refuses_bad_arrays(square, arguments, status, message):
    np.save("wide.npy", np.zeros((2, 4)))
    result = tegula_command("run", "square.mlir", *arguments)
    assert result.status == status
    assert result.err.endswith(message)


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("cse,fusee", "<pipeline>:1:5: error: unknown pass 'fusee'; did you mean 'fuse'?\n"),
        (
            "set-target{traget=cpu}",
            "<pipeline>:1:1: error: 'set-target' has no option 'traget'; did you mean 'target'?\n",
        ),
        (
            "set-target{target=3}",
            "<pipeline>:1:1: error: 'set-target' needs 'target' to be a string",
        ),
        ("fuse{", "<pipeline>:1:6: error: "),
        ("npu-place", "error: this needs one of the targets npu1, npu2, but the module names none"),
    ],
)
def test_a_bad_pipeline_gets_one_message(square, pipeline, message):
    result = tegula_opt("square.mlir", "-p", pipeline)
    assert (result.status, result.out, result.err.count("error:")) == (1, "", 1)
    assert message in result.err


def test_a_failed_run_leaves_the_output_file_alone(square, tmp_path):
    (tmp_path / "kept.mlir").write_text("old")
    assert tegula_opt("square.mlir", "-p", "npu-place", "-o", "kept.mlir").status == 1
    assert (tmp_path / "kept.mlir").read_text() == "old"


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.safetensors"])
def test_no_damaged_byte_of_an_array_file_gives_a_traceback(name, tmp_path):
    path, port = tmp_path / name, Port("x", (2,), F32)
    write_arrays(path, {"x": np.ones(2, np.float32)})
    whole, refused = path.read_bytes(), 0
    for position, byte in enumerate(whole):
        path.write_bytes(whole[:position] + bytes([byte ^ 0x49]) + whole[position + 1 :])
        try:
            read_array(path, port)
        except TegulaError:
            refused += 1
    assert refused > 20


NEGATED_TWICE = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = ccuo.neg %x : tensor<4xf32>
  %b = ccuo.neg %a : tensor<4xf32>
  return %b : tensor<4xf32>
}"""


@pytest.fixture
def negated_twice(tmp_path):
    (path := tmp_path / "g.mlir").write_text(NEGATED_TWICE)
    return path


@pytest.mark.parametrize(
    ("options", "negations"),
    [
        ([], 0),
        (["--skip", "simplify.drop_neutral_factor"], 2),
        (["--skip", "simplify.merge_casts"], 0),
        (["--skip", "simplify,simplify.merge_casts", "--print-ir-after", "simplify"], 2),
        (["--skip", "simplify.merge_casts", "--stop-before", "simplify"], 2),
    ],
)
def test_skip_switches_off_one_rule(negated_twice, options, negations):
    result = tegula_opt(negated_twice, "-p", "simplify", *options)
    assert (result.status, result.out.count("ccuo.neg")) == (0, negations)


def test_choosing_a_cpu_keeps_the_target_that_the_module_names(negated_twice):
    negated_twice.write_text(tegula_opt(negated_twice, "--target", "npu1").out)
    assert 'tegula.target = "npu1"' in tegula_opt(negated_twice, "--cpu", "x86-64").out


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["run", "FILE", "--dim", "n=1", "--dim", "n=2"], 1, "--dim gives 'n' twice"),
        (["run", "FILE", "-o", "nowhere/y.npy"], 1, "its directory does not exist"),
        (["run", "FILE", "--prof"], 2, "unrecognized arguments: --prof"),
        (["compile", "FILE", "-o", "m.tgm", "--stop-after", "fuse"], 2, "unrecognized arguments"),
        (["gemm", 8, 8, 8, "--emit", "aie", "--export", "out"], 2, "not allowed with"),
    ],
)
def test_options_that_would_be_lost_are_refused(negated_twice, arguments, status, message):
    result = tegula_command(*(negated_twice if each == "FILE" else each for each in arguments))
    assert result.status == status
    assert message in result.err


def test_the_manual_has_every_flag():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    commands = re.search(r"\{(.*?)\}", tegula_command("--help").out)[1].split(",")
    helps = [tegula_opt("--help").out, *(tegula_command(name, "--help").out for name in commands)]
    flags = set(re.findall(r"(?m)^  (?:-\w(?: \S+)?, )?(--[\w-]+)", "".join(helps)))
    assert len(flags) > 80
    assert sorted(flags - set(re.findall(r"--[\w-]+", manual))) == []
