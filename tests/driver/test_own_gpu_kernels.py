"""What the author of a GPU's kernel or pass meets. None of this needs OpenCL."""

import numpy as np
import pytest
from harness import tegula_opt

from tegula import TegulaError, kernel

GPU = "gpu{device=generic}"


def reverse(x, y):
    for g in kernel.loop("g", 3):
        row = kernel.buffer("row", (20,), "f32")
        for t in kernel.loop("t", 20):
            row[t] = x[g, t]
        for u in kernel.loop("u", 20):
            y[g, u] = row[19 - u]


def reversal():
    traced = kernel.trace(reverse, "3x20xf32", "3x20xf32")
    return traced.bind("g", "workgroup").bind("t", "thread").bind("u", "thread")


PASSES = """
from xdsl.dialects import gpu
from xdsl.pattern_rewriter import RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

class DropBarrier(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: gpu.BarrierOp, rewriter):
        rewriter.erase(op)

class RepeatBarrier(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: gpu.BarrierOp, rewriter):
        if op.name not in (op.prev_op.name, op.next_op.name):
            rewriter.insert(op.clone(), InsertPoint.after(op))
"""


def test_a_race_is_blamed_on_the_pass_that_makes_it(tmp_path):
    (path := tmp_path / "kernel.mlir").write_text(str(reversal()))
    (passes := tmp_path / "barrier_passes.py").write_text(PASSES)
    assert tegula_opt(path, "-p", GPU, "--stop-after", "place-barriers", "-o", path).status == 0
    harmless = tegula_opt(path, "--load", passes, "-p", "repeat-barrier", "--check-each")
    assert (harmless.status, harmless.out.count("gpu.barrier")) == (0, 2)
    wrong = tegula_opt(path, "--load", passes, "-p", "drop-barrier", "--check-each")
    assert "the pass 'drop-barrier' makes @reverse fail, in its rewrite 1 of 1" in wrong.err
    assert "data race" in wrong.err


BY_HAND = """
func.func @fill(%x: memref<4xf32>) {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %one = arith.constant 1.0 : f32
  gpu.launch blocks(%g, %0, %1) in (%2 = %c1, %3 = %c1, %4 = %c1)
      threads(%t, %5, %6) in (%7 = %c4, %8 = %c1, %9 = %c1) {
    memref.store %one, %x[%t] : memref<4xf32>
    gpu.terminator
  }
  return
}"""


def test_gpu_ir_that_is_written_by_hand_is_placed_on_the_gpu(tmp_path):
    (path := tmp_path / "kernel.mlir").write_text(BY_HAND)
    outcome = tegula_opt(path, "-p", GPU, "--emit", "opencl")
    assert outcome.err == "" and "x[thread] = 1.0f;" in outcome.out


IN_A_LOOP = BY_HAND.replace("gpu.launch", "scf.for %i = %c1 to %c4 step %c1 { gpu.launch")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (IN_A_LOOP.replace("return", "} return"), "must stand directly in its kernel"),
        (BY_HAND.replace("return", "memref.store %one, %x[%c1] : memref<4xf32> return"), "inside a 'gpu.launch'"),
        (BY_HAND.replace("memref.store", "%id = gpu.thread_id x memref.store"), "use the id"),
    ],
    ids=["launch in a loop", "store outside", "thread_id"],
)  # fmt: skip
def test_what_gpu_ir_cannot_say_is_an_error(text, message, tmp_path):
    (path := tmp_path / "kernel.mlir").write_text(text)
    outcome = tegula_opt(path, "-p", GPU)
    assert outcome.status and message in outcome.err


def rotations(count_of):
    def rotate(x, counts):
        for g in kernel.loop("g", 2):
            for t in kernel.loop("t", 8):
                for _ in kernel.loop("step", count_of(x, counts, g, t), within=8):
                    following = x[g, (t + 1) % 8]
                    kernel.barrier("t")
                    x[g, t] = following
                    kernel.barrier("t")

    return kernel.trace(rotate, "2x8xi32", "8xi32")


def test_a_loop_with_a_barrier_may_take_its_bound_from_shared_data():
    traced = rotations(lambda x, counts, g, t: counts[g] + 1)
    bound = traced.bind("g", "workgroup").bind("t", "thread")
    counts = np.arange(8, dtype=np.int32) * 2
    for run in traced, traced.interpret, bound.lower(target="gpu", device="generic").interpret:
        run(x := np.tile(np.arange(8, dtype=np.int32), (2, 1)), counts)
        assert np.array_equal(x, [np.roll(np.arange(8), -1), np.roll(np.arange(8), -3)])
    with pytest.raises(TegulaError, match="a barrier binds its loops too; bind 't'"):
        traced.emit("opencl", device="generic")


@pytest.mark.parametrize(
    "count_of",
    [
        lambda x, counts, g, t: counts[t],
        lambda x, counts, g, t: x[g, 0],
        lambda x, counts, g, t: kernel.buffer("own", (), "i32")[()],
    ],
    ids=["of the thread", "written", "private"],
)
def test_a_bound_that_threads_may_disagree_on_is_refused(count_of):
    with pytest.raises(TegulaError, match="may differ between them"):
        rotations(count_of)


def test_time_steps_around_work_groups_need_a_launch_each():
    def steps_in(repeat):
        def doubling(x):
            for _ in repeat():
                for i in kernel.loop("i", 8):
                    x[i] *= 2

        bound = kernel.trace(doubling, "8xf32").bind("i", "workgroup")
        return str(bound.lower(target="gpu", device="generic"))

    with pytest.raises(TegulaError, match="repeat them with Python's range"):
        steps_in(lambda: kernel.loop("step", 3))
    assert steps_in(lambda: range(3)).count("gpu.launch") == 3


def test_an_index_too_large_for_the_status_is_not_shown_as_another():
    gather = kernel.trace(lambda x, index: x[index], "4xf32", "1xi64")
    with pytest.raises(TegulaError, match=r"index -\d+ or beyond is out of range"):
        gather(np.zeros(4, np.float32), np.array([-(2**62)]))


def test_gpu_ir_that_is_written_by_hand_needs_no_target():
    by_hand = kernel.read(BY_HAND)
    assert "tile.mapped" in str(by_hand.lower(device="generic"))
    with pytest.raises(TegulaError, match="is lowered for a GPU"):
        by_hand.compile(target="cpu")


def test_a_python_float_needs_no_f64_on_the_device():
    axpy = kernel.trace(lambda a, x, y: a * x + y / a, 2.0, "?xf32", "?xf32")
    assert "double" not in axpy.emit("opencl", device="generic")
    x, y = np.random.default_rng(0).random((2, 9), np.float32)
    lowered = axpy.lower(target="gpu", device="generic")
    assert np.array_equal(lowered.interpret(0.1, x, y), 0.1 * x + y / 0.1)
    in_doubles = kernel.trace(lambda a, x: a * a * x, 2.0, "?xf32")
    with pytest.raises(TegulaError, match=r"give it np\.float32 numbers"):
        in_doubles.emit("opencl", device="generic")
