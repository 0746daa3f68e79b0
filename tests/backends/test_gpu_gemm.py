"""The GPU's schedules for matmuls and convolutions, on the interpreter, which also finds races."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from gpu_convolutions import LAYERS
from gpu_gemm import DEVICE, EXAMPLES, M, Product
from hypothesis import given, settings
from hypothesis import strategies as st

import tegula
from tegula import TegulaError, kernel
from tegula.backends.gpu.gemm_tiling import (
    GemmProblem,
    GemmTiling,
    TilingModel,
    cycles,
    derived,
    obstacle,
    other_regime,
)
from tegula.backends.gpu.windows import window_tiling
from tegula.dialects.task.ops import TIER, kernels
from tegula.dialects.tile import AccessOp, BufferOp, ForOp, StoreOp, label_of, loops_around, ops_in
from tegula.dialects.vector.gpu import GpuBarrierOp
from tegula.lowering.tile_to_vector.bounds import unchecked_indices
from tegula.passes.gpu.phases import launches_of
from tegula.support.devices.gpu import NAMED_GPUS
from tegula.support.maths.shapes import ceil_div
from tegula.support.sizes import evaluated

H100 = NAMED_GPUS["sm_90"]
GPUS = st.sampled_from([*NAMED_GPUS.values(), replace(H100, max_threads=16, local_bytes=8192)])


def some_quick(names, *quick):
    return [pytest.param(x, marks=[] if x in quick else pytest.mark.full) for x in names]


def mapped(layer):
    module = layer.module()
    tegula.apply(module, tegula.pipeline(f"gpu{{device={DEVICE}}}").stop(before="tile-to-vector"))
    return module


def interpreted(module):
    tegula.apply(module, "tile-to-vector")
    return tegula.compile(module, target="reference")


@pytest.mark.parametrize("name", some_quick(EXAMPLES, "tails", "slices"))
def test_a_product_is_right(name):
    EXAMPLES[name].check(interpreted(EXAMPLES[name].mapped()))


@pytest.mark.parametrize("name", some_quick(LAYERS, "depthwise"))
def test_a_convolution_is_right_and_stores_no_padding(name):
    module = mapped(LAYERS[name])
    padded = [x for x in kernels(module) if "pad" in x.attributes["task.operators"].data]
    assert len(padded) == 1 + LAYERS[name].pools
    for each in padded:
        assert (
            each.attributes["task.anchor"].data != "pad" and each.attributes[TIER].value.data == 3
        )
        assert not any(map(unchecked_indices, ops_in(each, AccessOp)))
    LAYERS[name].check(interpreted(module))


@pytest.mark.parametrize("transposed", some_quick(["", "a", "b", "abc"], "b"))
def test_a_slab_has_one_barrier_wide_loads_and_no_condition_in_its_product(transposed):
    (gemm,) = kernels(Product(2004, 1004, 2004, transposed=transposed).mapped())
    spaces = {label_of(op.result): op.memory for op in ops_in(gemm, BufferOp)}
    assert {name for name, space in spaces.items() if space != "private"} == {"a.local", "b.local"}
    (steady,) = (loop for loop in ops_in(gemm, ForOp) if loop.label.data == "k.0")
    assert len(ops_in(steady, GpuBarrierOp)) == 1
    (update,) = (store for store in ops_in(steady, StoreOp) if store.combiner)
    assert not any(loop.conditions for loop in loops_around(update))
    for access in (x for x in ops_in(gemm, AccessOp) if x.buffer in gemm.args):
        lane = loops_around(access)[-1]
        assert lane.lanes == 4 and access.position.stride(lane.index) == 1
        assert not any((condition // 4).uses(lane.index) for condition in lane.conditions)


@pytest.mark.full
def test_each_version_for_any_rows_is_right_up_to_its_limit():
    product = Product(M, 12, 130, parameters={"rows": 128, "columns": 128})
    module = product.mapped("generic")
    (gemm,) = kernels(module)
    counts = [[evaluated(x.trips, {"m": m}) > 0 for x in launches_of(gemm)] for m in range(1, 600)]
    assert all(sum(each) == 1 for each in counts)
    limits = [m for m in range(1, len(counts)) if counts[m - 1] != counts[m]]
    assert len(limits) == 2
    product.sizes = [{"m": limit + beyond} for limit in limits for beyond in (0, 1)]
    product.check(interpreted(module))


@pytest.mark.full
def test_a_users_own_three_loops_get_the_schedule():
    def accumulate(a, b, scale, c):
        for row, step, column in kernel.grid(row=20, step=35, column=24):
            c[row, column] += (a[row, step] * scale[row]) * b[step, column]

    plain = kernel.trace(accumulate, "20x35xf32", "35x24xf32", "20xf32", "20x24xf32")
    fast = plain.auto_schedule(target="gpu", device="sm_90", reassociate=True)
    assert fast.buffers("a.local") and str(plain.apply(fast.schedule)) == str(fast)
    shapes = (20, 35), (35, 24), (20,), (20, 24)
    a, b, scale, c = (np.random.default_rng(0).integers(-3, 4, x).astype("f4") for x in shapes)
    expected = c + (a * scale[:, None]) @ b
    fast.interpret(a, b, scale, c)
    assert np.array_equal(c, expected)


@settings(max_examples=20)
@given(st.builds(GemmProblem, *[st.integers(1, 9000)] * 4, st.sampled_from([4, 8])), GPUS)
def test_a_derived_tiling_keeps_to_the_limits(problem, gpu):
    tiling = derived(GemmTiling(), problem, gpu)
    assert obstacle(tiling, problem.element_bytes, gpu) is None and 0 not in vars(tiling).values()


@pytest.mark.parametrize("m, k, n", [(128, 384, 384), (128, 1536, 384), (49, 4608, 512)])
def test_a_small_product_fills_the_device(m, k, n):
    tiling = derived(GemmTiling(), GemmProblem(1, m, n, k), H100)
    groups = ceil_div(m, tiling.rows) * ceil_div(n, tiling.columns) * tiling.parts
    assert groups > H100.compute_units // 2 and tiling.slices * tiling.parts > 1


def test_a_large_product_has_large_tiles_and_a_version_for_few_rows():
    problem = GemmProblem(1, 8192, 4096, 4096, may_use_scratch=False)
    tiling = derived(GemmTiling(), problem, H100)
    assert (tiling.rows * tiling.columns, tiling.sums) >= (128 * 128, 64)
    model = TilingModel(partial(derived, GemmTiling(), gpu=H100), partial(cycles, gpu=H100))
    other = other_regime(tiling, problem, "m", model)
    at_limit = replace(problem, m=other.limit)
    assert other.is_below and cycles(other.tiling, at_limit, H100) < cycles(tiling, at_limit, H100)


def test_given_sizes_are_kept():
    tiling = derived(GemmTiling(rows=256, thread_columns=16), GemmProblem(1, 99, 99, 99), H100)
    assert (tiling.rows, tiling.thread_columns) == (256, 16)


@given(st.tuples(*[st.integers(1, 3000)] * 4), st.sampled_from([4, 8]), GPUS)
def test_a_window_tiling_keeps_to_the_limits(shape, element_bytes, gpu):
    tiling = window_tiling(shape, element_bytes, gpu)
    assert 0 < np.prod(tiling.threads) <= gpu.max_threads and tiling.lanes * element_bytes <= 16
    assert shape[3] % tiling.lanes == shape[2] % tiling.columns == 0


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"rows": 48}, "needs 'rows' to be a power of two, but it is 48"),
        ({"parts": -1}, "needs 'parts' to be a number that is not negative"),
        ({"slices": 2, "parts": 2}, "K is split either into slices or into parts"),
        ({"rows": 4, "thread_rows": 8}, "a thread's tile is larger than the block"),
        ({"rows": 64, "columns": 64, "thread_rows": 2, "thread_columns": 2}, "1024 threads, but"),
        ({"rows": 128, "columns": 128, "depth": 32}, r"\d+ bytes of local memory, but 'generic'"),
    ],
)
def test_parameters_that_cannot_work_are_an_error(parameters, message):
    with pytest.raises(TegulaError, match=message):
        Product(40, 40, 40, parameters=parameters).mapped("generic")
