"""The GPU's schedule for few rows and packed weights, without a device."""

import numpy as np
import pytest
from harness import graph_module, layer_precisions
from hypothesis import given, settings
from hypothesis import strategies as st
from products import MATMULS, PACKED, Product, products

import tegula
from tegula import kernel
from tegula.backends.gpu.gemv import schedule_gemv
from tegula.backends.gpu.gemv_tiling import GemvProblem, GemvTiling, derived
from tegula.dialects.task.ops import ConstantOp, kernels
from tegula.dialects.tile.loops import ForOp
from tegula.dialects.tile.memory import LoadOp
from tegula.support.devices.gpu import Gpu
from tegula.support.ir.assumptions import assumptions_of
from tegula.support.ir.ir_types import spec_of
from tegula.support.ir.rewriting import ops_in
from tegula.support.ir.watching import Watch, watched
from tegula.support.tensors.elements import BF16, F32

PIPELINE = "gpu{device=sm_90}"


def scheduled(product):
    return tegula.apply(product.module(), tegula.pipeline(PIPELINE).stop(after="gpu-schedule"))


@pytest.mark.parametrize("kind", MATMULS + PACKED)
@settings(max_examples=1)
@given(st.data())
def test_a_schedule_keeps_the_result(kind, data):
    product = data.draw(products(kind))
    module = scheduled(product)
    assert "slice.1" in str(module) and not assumptions_of(module).guards
    product.assert_right(tegula.compile(module, target="reference"))


@pytest.mark.parametrize(
    "product",
    [
        Product("by columns", 1, 64, 4, 16, BF16),
        Product("by rows", 3, 64, 4, 16, F32),
        Product("matrix first", 1, 64, 4, 16, F32),
        Product("weight only", 1, 64, 4, 4),
        Product("weight only", 8, 64, 1, 64, bits=8),
        Product("blockwise", 2, 64, 4, 8, bits=8),
    ],
    ids=lambda product: product.kind,
)
def test_the_matrix_is_read_by_one_load_of_16_bytes(product):
    *_, function = kernels(scheduled(product))
    matrix = max(function.args[:-1], key=lambda buffer: spec_of(buffer).count)
    (load,) = (op for op in ops_in(function, LoadOp) if op.buffer is matrix)
    loop = load.parent_op()
    assert isinstance(loop, ForOp) and load.position.stride(loop.index) == 1
    assert loop.lanes * spec_of(matrix).element.size == 16


@settings(max_examples=300)
@given(
    st.builds(
        GemvProblem,
        *(st.integers(1, most) for most in (100, 300, 100_000, 10_000)),
        st.sampled_from([1, 2, 4, 8, 16]),
        st.sampled_from([4, 16, 128]),
        st.sampled_from([4, 8]),
    ),
    st.builds(
        Gpu,
        compute_units=st.integers(1, 200),
        max_threads=st.sampled_from([1, 64, 256, 1024]),
        local_bytes=st.sampled_from([16 << 10, 48 << 10, 1 << 21]),
    ),
)
def test_derived_parameters_fit_the_device(problem, gpu):
    tiling = derived(GemvTiling(), problem, gpu)
    assert min(vars(tiling).values()) >= 1 and tiling.slices % tiling.adjacent == 0
    assert tiling.slices * tiling.column_threads <= gpu.max_threads


@pytest.mark.parametrize(
    ("tiling", "message"),
    [
        (GemvTiling(column_threads=64, slices=32), "may have 1024 threads, but not 2048"),
        (GemvTiling(8, 8, 8, 64), "need 149504 bytes of local memory, but a work-group has 49152"),
        (GemvTiling(8, 32), "may have 128 accumulators, but not 8 rows of 32 columns"),
    ],
)
def test_parameters_that_do_not_fit_are_refused(tiling, message):
    with pytest.raises(tegula.TegulaError, match=message):
        scheduled(Product("by columns", 8, 512, 4, 16, tiling=tiling))


@pytest.mark.parametrize(("precision", "bits"), [("bf16", 16), ("int8", 8), ("int4", 4)])
@pytest.mark.parametrize("rows", [1, 64])
def test_narrow_weights_stay_narrow(precision, bits, rows):
    weight = np.random.default_rng(0).standard_normal((256, 128), np.float32)
    module = graph_module(lambda x: x @ weight, f"{rows}x256xf32")
    passes = tegula.pipeline(f"gpu{{device=sm_90 precision={precision}}}").stop(
        after="ccuo-to-tile"
    )
    (layer,) = layer_precisions(module, passes)
    assert (layer.precision, layer.activations) == (precision, "bf16" if bits == 16 else "float")
    specs = (spec_of(op.results[0]) for op in ops_in(module, ConstantOp))
    assert max(spec.count * spec.element.size for spec in specs) == weight.size * bits // 8


def test_a_product_whose_batches_depend_on_each_other_is_left_to_other_schedules():
    def chain(x, w):
        for step, i, j in kernel.grid(step=2, i=1, j=16):
            total = kernel.buffer("total", (), "f32", fill=0)
            for k in kernel.loop("k", 16):
                total[()] += x[step, i, k] * w[k, j]
            x[step + 1, i, j] = total[()]

    plain = kernel.trace(chain, "3x1x16xf32", "16x16xf32")
    with watched(watch := Watch()):
        assert schedule_gemv(plain, Gpu(), lambda *_: None) is None
    (remark,) = watch.remarks
    assert "is not streamed: cannot bind 'batch0'" in remark.message
