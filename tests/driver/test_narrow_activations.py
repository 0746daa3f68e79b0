"""Between narrow layers, images go to memory in bf16."""

import numpy as np
import pytest
from harness import graph_module, run, tegula_opt

import tegula
from tegula import Precision
from tegula.dialects.ccuo.region_ops import FusionOp
from tegula.dialects.tile.memory import StoreOp
from tegula.support.ir.assumptions import assumptions_of
from tegula.support.ir.ir_types import spec_of
from tegula.support.ir.rewriting import ops_in
from tegula.support.sizes.text import parse_size
from tegula.support.tensors.elements import F32, TensorSpec


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def conv(x, seed, taps=1):
    w = normal(16, x.shape[1], taps, taps, seed=seed) / (4 * taps)
    return x.op("conv", w, pads=[taps // 2] * 4) + normal(16, 1, 1, seed=seed)


def residual_blocks(x):
    x = conv(x, 0).op("relu").op("max_pool", kernel_shape=[2, 2], strides=[2, 2])
    x = (conv(conv(x, 1, taps=3).op("relu"), 2) + conv(x, 3)).op("relu")
    x = (conv(x, 4) + x).op("relu")
    return conv(conv(x, 5).op("concat", conv(x, 6, taps=3), axis=1), 7)


IMAGE = normal(2, 16, 8, 6)


def stored_types(precision, target="cpu"):
    """Those of the images that kernels hand on, on a CPU that has bf16."""
    passes = tegula.pipeline(f"{target}{{cpu=znver4}}").stop(after="fuse")
    passes = passes.insert(f"lower-precision{{{precision}}}", after="recognize")
    tegula.apply(module := graph_module(residual_blocks, IMAGE), passes)
    specs = [spec_of(x) for op in ops_in(module, FusionOp) for x in op.results]
    return [spec.element.name for spec in specs[:-1] if spec.count >= IMAGE.size // 4]


def test_only_bf16_passes_through_pooling_sums_and_concats():
    assert set(stored_types('to=bf16 overrides="conv=bf16"')) == {"bf16"}


def test_a_sum_that_is_kept_reads_f32():
    assert "f32" in stored_types('to=bf16 overrides="conv=bf16","add=keep"')


def test_images_wait_for_their_range_in_bf16():
    types = stored_types('to=int8 overrides="conv=int8"')
    assert types.count("bf16") >= 4 > 2 >= types.count("f32")


@pytest.mark.parametrize(("precision", "most"), [("bf16", 0.006), ("int8", 0.02)])
def test_they_are_only_rounded(precision, most):
    module = graph_module(residual_blocks, IMAGE)
    (expected,) = run(tegula.compile(module, target="reference"), IMAGE)
    options = f'to={precision} overrides="conv={precision}"'
    tegula.apply(module, f"set-target{{cpu=znver4}},lower-precision{{{options}}}")
    model, spoilt = tegula.compile(module, target="reference"), IMAGE.copy()
    assert most / 5 < error(*run(model, IMAGE), expected) < most
    spoilt[0, 0, 0, 0] = np.nan
    (y,) = run(model, spoilt)
    assert np.isnan(y[0, :, 0, 0]).all()
    assert error(y[1], expected[1]) < most


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_symbolic_sizes_need_no_further_guard(precision):
    def guards(precision):
        spec = TensorSpec((parse_size("n"), 16, parse_size("h") + 2, 6), F32)
        passes = tegula.pipeline(f"cpu{{cpu=znver4 precision={precision}}}").stop(after="fuse")
        tegula.apply(module := graph_module(residual_blocks, spec), passes)
        assert ("xbf16" in str(module)) == (precision != "keep")
        return assumptions_of(module).guards

    assert len(guards(precision)) == len(guards("keep"))


def test_codes_go_straight_into_a_padded_image_in_vectors():
    passes = tegula.pipeline("cpu{cpu=cascadelake precision=int8}").stop(after="cpu-schedule")
    module = graph_module(lambda x: conv(conv(x, 0).op("relu"), 1, taps=3), IMAGE[:1])
    tegula.apply(module, passes)
    stores = [op for op in ops_in(module, StoreOp) if spec_of(op.buffer).shape == (1, 10, 8, 16)]
    assert stores
    assert all(op.parent_op().vector for op in stores)


@pytest.mark.full
def test_the_report_counts_those_roundings():
    module, sample = graph_module(residual_blocks, IMAGE), {"arg0": IMAGE}
    precision = Precision("bf16", overrides={"conv": "bf16"}, samples=[sample])
    model = tegula.compile(module, precision=precision)
    (actual,), (expected,) = (
        run(model, IMAGE),
        run(tegula.compile(module, target="reference"), IMAGE),
    )
    assert model.report.accuracy.outputs[0].error == pytest.approx(error(actual, expected), 0.02)


@pytest.mark.parametrize(("cpu", "is_used"), [("znver4", True), ("cascadelake", False)])
def test_a_rounding_that_may_flush_is_one_instruction(cpu, is_used, tmp_path):
    (source := tmp_path / "casts.mlir").write_text("""
      func.func @main(%x: tensor<37xf32>) -> tensor<37xbf16> {
        %y = ccuo.cast %x {flushes = true} : (tensor<37xf32>) -> tensor<37xbf16>
        return %y : tensor<37xbf16> }""")
    arguments = source, "-p", f"cpu{{cpu={cpu}}}", "--emit", "asm"
    assert ("vcvtneps2bf16" in tegula_opt(*arguments).out) == is_used
    source.write_text(source.read_text().replace("{flushes = true}", ""))
    assert "vcvtneps2bf16" not in tegula_opt(*arguments).out
