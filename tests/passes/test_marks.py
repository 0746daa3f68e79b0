"""Marks that are written by hand."""

import numpy as np
import pytest
from harness import parse, tegula_opt

from tegula import kernel
from tegula.dialects.tile.loops import ForOp
from tegula.support.ir.rewriting import ops_in

SUMS = """func.func @sums(%a: memref<4097xi32>, %b: memref<4096xi32>) {{
  tile.for %i to 4096 {mark} {{
    %x = tile.load %a[%i] : memref<4097xi32>
    %y = tile.load %b[%i] : memref<4096xi32>
    %z = arith.addi %x, %y : i32
    tile.store %z, %a[%i + {distance}] : memref<4097xi32>
  }}
  return
}}"""

marks = pytest.mark.parametrize("mark", ["vector 8", "bind threads"])


@marks
def test_a_loop_with_an_unsafe_mark_runs_in_order(mark, caplog):
    a = np.zeros(4097, np.int32)
    kernel.read(SUMS.format(mark=mark, distance=1))(a, np.ones(4096, np.int32))
    assert a.tolist() == list(range(4097))
    assert "'i' runs in order" in caplog.text


@marks
@pytest.mark.parametrize("distance", [0, 1])
def test_the_pipeline_keeps_only_a_safe_mark(mark, distance, tmp_path):
    (path := tmp_path / "k.mlir").write_text(SUMS.format(mark=mark, distance=distance))
    outcome = tegula_opt(path, "-p", "cpu", "--stop-after", "prove-marks")
    is_marked = any(loop.vector or loop.bind for loop in ops_in(parse(outcome.out), ForOp))
    assert (is_marked, "runs in order" in outcome.err) == (distance == 0, distance == 1)


@marks
def test_advice_names_an_unsafe_mark(mark):
    remarks = kernel.read(SUMS.format(mark=mark, distance=1)).advice()
    assert any("'i' may give wrong results" in each.message for each in remarks)


@marks
@pytest.mark.parametrize("step", ["vectorize-loops", "tile-to-memref", "tile-to-scf"])
def test_a_step_by_itself_carries_out_no_unsafe_mark(mark, step, caplog):
    lowered = kernel.read(SUMS.format(mark=mark, distance=1)).lower(step)
    assert "'i' runs in order" in caplog.text
    assert not any(word in str(lowered.lower()) for word in ("vector<", "scf.parallel"))


@marks
def test_code_that_is_emitted_without_a_pipeline_has_no_unsafe_mark(mark, tmp_path):
    def emitted(mark, distance):
        (path := tmp_path / "k.mlir").write_text(SUMS.format(mark=mark, distance=distance))
        return tegula_opt(path, "--emit", "llvm").out

    assert emitted(mark, 1) == emitted("", 1)
    assert emitted(mark, 0) != emitted("", 0)
