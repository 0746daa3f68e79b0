"""Where the generic schedule puts vectors and threads, and that the numbers stay right."""

import math

import numpy as np
import pytest
from fuzzing.guard_pages import guarded
from harness import graph_module, run

import tegula
from tegula.dialects.task.ops import kernels
from tegula.dialects.tile.copies import perfect_nest
from tegula.dialects.tile.loops import ForOp
from tegula.dialects.tile.memory import AccessOp
from tegula.lowering.tile_to_vector.bounds import unchecked_indices
from tegula.support.ir.assumptions import assumptions_of, specialized
from tegula.support.ir.rewriting import ops_in
from tegula.support.sizes import Size, evaluated, typical
from tegula.support.tensors.elements import F32, TensorSpec

B, H, W = map(Size.named, "bhw")
SIZES = (0, 3, 3), (2, 0, 3), (2, 3, 0), (1, 1, 1), (3, 5, 7), (37, 8, 8), (2, 70, 33)


def scheduled_loops(write, *shapes):
    """Those of the one kernel, whose results are compared at each of `SIZES` first."""
    module = graph_module(write, *(TensorSpec(shape, F32) for shape in shapes))
    model, random = tegula.compile(module, threads=2), np.random.default_rng(0)
    for sizes in SIZES:
        values = dict(zip("bhw", sizes, strict=True))
        # Small whole numbers, whose sums are exact in any order.
        drawn = (random.integers(-2, 3, [evaluated(n, values) for n in x]) for x in shapes)
        arrays = [x.astype(np.float32) for x in drawn]
        with guarded("end"):
            (ours,) = run(model, *arrays)
        (theirs,) = run(tegula.compile(specialized(module, values), target="reference"), *arrays)
        np.testing.assert_array_equal(ours, theirs, str(sizes), strict=True)
    tegula.apply(module, tegula.pipeline("cpu").stop(after="cpu-schedule"))
    (kernel,) = kernels(module)
    assert not any(map(unchecked_indices, ops_in(kernel, AccessOp)))
    assert not assumptions_of(module).guards
    return ops_in(kernel, ForOp)


def test_adjacent_rows_share_their_vectors():
    loops = scheduled_loops(lambda x, scale: x * scale, (B, 8, H, W), (8, 1, 1))
    assert [str(loop.trips) for loop in loops if loop.vector] == ["h * w"]


def test_rows_stay_apart_if_each_has_a_value_of_its_own():
    loops = scheduled_loops(lambda x, scale: x * scale, (B, 8, H, W), (H, 1))
    assert [str(loop.trips) for loop in loops if loop.vector] == ["w"]


def total(x, *axes):
    return x.op("reduce", combiner="add", axes=axes)


def is_contiguous(loop):
    return all(op.position.stride(loop.index) in (0, 1) for op in ops_in(loop, AccessOp))


@pytest.mark.parametrize("channels", [96, 70])
def test_a_sum_over_two_loops_runs_along_the_channels(channels):
    loops = scheduled_loops(lambda x: total(x, 1, 3), (B, H, 2, W, channels))
    vectors = [loop for loop in loops if loop.vector]
    assert vectors and all(map(is_contiguous, vectors))


def centred(x):
    """Two nests for each item of the batch: one along the channels, and one along time."""
    return x - total(x, 1, 2).reshape((x.shape[0], 1, 1, x.shape[3]))


@pytest.mark.parametrize(
    "shape", [(B, H, W, 512), (B, H, 9, 16), (1, 300, 3, 512), (3, 99, 3, 512)]
)
def test_threads_share_both_a_small_batch_and_the_nests_in_it(shape):
    loops = scheduled_loops(centred, shape)
    nests = [loop for loop in loops if loop.bind and not loop.parent_op().bind]
    assert len(nests) == 2
    for nest in nests:
        assert math.prod(typical(loop.trips) for loop in perfect_nest(nest) if loop.bind) >= 8


def test_small_images_go_to_the_threads_in_blocks():
    blocks = next(loop for loop in scheduled_loops(centred, (B, H, W, 512)) if loop.bind)
    assert evaluated(blocks.trips, {"b": 32, "h": 2, "w": 2}) == 32
    assert evaluated(blocks.trips, {"b": 32, "h": 200, "w": 200}) == 1


def test_a_long_sum_along_the_channels_keeps_its_accuracy():
    module = graph_module(lambda x: total(x, 1, 3), TensorSpec((B, H, 2, W, 16), F32))
    x = np.full((1, 2, 2, 20_000, 16), 0.1, np.float32)
    (ours,) = run(tegula.compile(module), x)
    np.testing.assert_allclose(ours, 4000, rtol=1e-5)  # One accumulator is off by 4e-4.
