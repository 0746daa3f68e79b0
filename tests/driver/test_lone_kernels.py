"""A kernel or a design that nothing launches, as a source to run."""

import json

import numpy as np
import pytest
from harness import parse, tegula_command

import tegula
from tegula import kernel
from tegula.dialects.program.module import entry_point
from tegula.dialects.tile.overwriting import is_overwritten

SUMS = """func.func @sums(%sums: memref<8xf32>, %a: memref<8x20xf32>, %total: memref<8xf32>, %some: memref<9xf32>) {
  %zero = arith.constant 0.0 : f32
  tile.for %i to 8 bind threads {
    tile.store %zero, %sums[%i] : memref<8xf32>
    tile.for %k to 20 {
      %x = tile.load %a[%i, %k] : memref<8x20xf32>
      tile.store add %x, %sums[%i] : memref<8xf32>
      tile.store add %x, %total[%i] : memref<8xf32>
      tile.store %x, %some[%i] : memref<9xf32>
    }
  }
  return
}"""
SCALE = """func.func @main(%s: f32, %a: memref<?xf32, "n">, %b: memref<?xf32, "n">) {
  tile.for %i to "n" {
    %x = tile.load %a[%i] : memref<?xf32, "n">
    %y = arith.mulf %x, %s : f32
    tile.store %y, %b[%i] : memref<?xf32, "n">
  }
  return
}"""
A = np.arange(160, dtype=np.float32).reshape(8, 20)


def names(ports):
    return [port.name for port in ports]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sums.mlir").write_text(SUMS)
    (tmp_path / "scale.mlir").write_text(SCALE)
    return tmp_path


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_what_it_reads_is_an_input_and_what_it_writes_an_output(target):
    model, total = tegula.compile(parse(SUMS), target=target), np.ones(8, np.float32)
    assert (names(model.inputs), names(model.outputs)) == (["a", "total"], ["sums", "total", "some"])  # fmt: skip
    outputs = model.run({"a": A, "total": total})
    assert outputs["sums"].tolist() == A.sum(1).tolist()
    assert outputs["total"].tolist() == (A.sum(1) + 1).tolist()
    assert outputs["some"].tolist() == [*A[:, -1], 0]
    assert total.tolist() == [1] * 8


@pytest.mark.parametrize("passes", ["cse", "cpu"])
@pytest.mark.parametrize("dims", [{}, {"n": 37}])
@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_sizes_and_numbers_in_tile_and_in_vector_ir(target, dims, passes):
    tegula.apply(module := parse(SCALE), passes)
    x = np.arange(37, dtype=np.float32)
    outputs = tegula.compile(module, target=target, dims=dims).run({"s": np.float32(3), "a": x})
    assert outputs["b"].tolist() == (3 * x).tolist()


def test_an_output_with_a_size_of_its_own_must_be_given():
    model = tegula.compile(parse(SCALE.replace('%b: memref<?xf32, "n">', '%b: memref<?xf32, "m">').replace('%b[%i] : memref<?xf32, "n">', '%b[%i] : memref<?xf32, "m">')))  # fmt: skip
    ones = np.ones(3, np.float32)
    assert model.run({"s": np.float32(2), "a": ones[:2], "b": ones})["b"].tolist() == [2, 2, 1]


def test_a_traced_and_scheduled_kernel_keeps_its_results_and_its_scratch(folder):
    def product(a, b):
        return a @ b

    traced = kernel.trace(product, "40x300xf32", "300x600xf32").auto_schedule(reassociate=True)
    (folder / "product.mlir").write_text(str(traced.lower()))
    assert "tile.scratch" in (folder / "product.mlir").read_text()
    model, rng = tegula.compile("product.mlir"), np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, shape).astype(np.float32) for shape in ((40, 300), (300, 600)))
    np.testing.assert_array_equal(model.run({"a": a, "b": b})["out"], a @ b)


def test_the_commands_run_check_and_save_it(folder):
    np.savez("in.npz", a=A, total=np.ones(8, np.float32))
    inputs = "--input", "a=in.npz", "--input", "total=in.npz"
    assert tegula_command("compile", "sums.mlir", "-o", "sums.tgm").status == 0
    for source, *more in ["sums.mlir", "--check-each"], ["sums.tgm"]:
        done = tegula_command("run", source, *inputs, "--check", "-o", "out.npz", *more)
        assert (done.status, done.out.count("matches reference")) == (0, 3), done.err
        assert np.load("out.npz")["total"].tolist() == (A.sum(1) + 1).tolist()


def test_it_runs_on_the_npu(folder):
    options = "--dim", "n=4096", "--target", "npu2", "--force-npu", "--check", "--json"
    done = tegula_command("run", "scale.mlir", *options)
    assert done.status == 0, done.err
    assert "npu2" in [launch["device"] for launch in json.loads(done.out)["launches"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func @f(%a: memref<4xf32>) { return }", "writes none of its arguments"),
        ("func.func @f(%n: index, %a: memref<4xf32>) { return }", "argument 0 of this kernel has the type index"),
        ("func.func @f(%v: vector<4xf32>) { return }", "argument 0 of this kernel"),
        ("aie.device(npu1) { %t = aie.tile(0, 0) }", "with `tegula sim FILE`"),
    ],
)  # fmt: skip
def test_what_cannot_run_gets_one_message(folder, text, message):
    (folder / "bad.mlir").write_text(text)
    done = tegula_command("run", "bad.mlir")
    assert (done.status, done.err[:18]) == (1, "bad.mlir:1:1: erro")
    assert message in done.err


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("tile.for %i to 8 { STORE[%i] }", True),
        ("tile.for %i to 7 { STORE[%i] }", False),
        ("tile.for %i to 4 { STORE[%i * 2] }", False),
        ("tile.for %i to 3 { tile.for %j to 3 where %i * 3 + %j < 8 { STORE[%i * 3 + %j] } }", True),
        ("tile.for %i to 3 { tile.for %j to 3 where %i * 3 + %j < 7 { STORE[%i * 3 + %j] } }", False),
        ("tile.for %k to 0 { tile.for %i to 8 { STORE[%i] } }", False),
        ("tile.for %i to 8 { STORE[%i] LOAD[%i] }", True),
        ("tile.for %i to 8 { LOAD[%i] STORE[%i] }", False),
        ("tile.for %i to 8 { STORE[%i] LOAD[7 - %i] }", False),
        ("tile.for %i to 8 { STORE[%i] } tile.for %j to 8 { LOAD[7 - %j] }", True),
    ],
)  # fmt: skip
def test_the_proof_that_old_contents_do_not_matter(body, expected):
    body = body.replace("]", "] : memref<8xf32>\n").replace("STORE", "tile.store %c, %a")
    body = body.replace("LOAD", "%x = tile.load %a")
    text = f"func.func @f(%a: memref<8xf32>) {{ %c = arith.constant 1.0 : f32\n {body} return }}"
    assert is_overwritten(entry_point(parse(text)).args[0]) is expected


@pytest.mark.parametrize("passes", ["set-target", "set-target,plan-memory"])
def test_a_pipeline_without_a_schedule_still_proves_marks(folder, capsys, passes):
    running_sum = """func.func @f(%a: memref<16xf32>) {
      tile.for %i to 15 vector 16 {
        %x = tile.load %a[%i] : memref<16xf32>
        tile.store add %x, %a[%i + 1] : memref<16xf32>
      }
      return
    }"""
    model = tegula.compile(parse(running_sum), passes=passes)
    assert model.run({"a": np.ones(16, np.float32)})["a"].tolist() == list(range(1, 17))
    assert "'i' runs in order" in capsys.readouterr().err


def test_a_stored_schedule_gets_the_kernel_as_it_is_written(folder):
    text = """func.func @f(%s: memref<f32>, %a: memref<8xf32>, %b: memref<8xf32>) {
      %x = tile.load %s[] : memref<f32>
      %square = arith.mulf %x, %x : f32
      tile.store %square, %a[0] : memref<8xf32>
      tile.for %i to 8 {
        %again = arith.mulf %x, %x : f32
        tile.store %again, %b[%i] : memref<8xf32>
      }
      return
    }"""
    (folder / "f.mlir").write_text(text + kernel.read(text).licm("i").schedule)
    assert tegula.compile("f.mlir").run({"s": np.float32(3)})["b"].tolist() == [9] * 8
