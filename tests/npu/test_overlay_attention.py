"""Attention on an overlay, on the simulator, against its contract."""

from dataclasses import replace

import numpy as np
import pytest
from gpu_attention import STREAM, Case
from harness import graph_module, model_of, run

import tegula
from tegula.dialects.ccuo.operators.attention import NO_MASK, Attention, FlashAttention
from tegula.dialects.ccuo.operators.rearranging import Split
from tegula.dialects.program.npu_overlay import OVERLAY, Overlay
from tegula.support.ir.records import set_record
from tegula.support.tensors.elements import BF16, F32

SMALL = Overlay(256, 512, 128)


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def on_the_array(module, inputs, target="npu1", overlay=None, precision="bf16"):
    """The outputs, and the attention's timing."""
    if overlay:
        set_record(module, OVERLAY, overlay)
    model = tegula.compile(module, target=target, force_npu=True, precision=precision)
    profile = model.profile(
        dict(zip((x.name for x in model.inputs), inputs, strict=True)), strict=True
    )
    (timing,) = (x for x in profile.timings if "attention" in " ".join(x.launch.operators))
    assert timing.simulated
    return list(profile.outputs.values()), timing


def rounding(contract):
    flag = "rounds_weights" if isinstance(contract, Attention) else "rounds_factors"
    return replace(contract, **{flag: True})


def in_bf16(contract, queries, keys, *widths, **others):
    return Case(contract, queries, keys, *widths, element=BF16, **others)


@pytest.mark.parametrize(
    ("case", "target", "overlay"),
    [
        (in_bf16(Attention(0.3, causal=True), 19, 41, 12, 6, mask=("i1", (1, 0, 1, 1))), "npu1", SMALL),
        full(in_bf16(Attention(0.3, softcap=2.0), 1, 70, heads=(2, 6, 2), mask=("f32", (0, 1, 0, 1))), "npu2", None),
        full(in_bf16(FlashAttention(0.3, left_window=9, right_window=2), 33, 50, heads=(1, 5, 5)), "npu1", None),
    ],
)  # fmt: skip
def test_tails_masks_and_lengths_from_data(case, target, overlay):
    """Keys and values beyond the lengths are not finite."""
    q, k, v, offsets, lengths, *mask = inputs = case.operands({})
    outputs, _ = on_the_array(case.module(), inputs, target, overlay)
    stream = [STREAM] if isinstance(case.contract, FlashAttention) else []
    operands = [q, k, v, *(mask or [NO_MASK]), offsets, lengths, *stream]
    assert rounding(case.contract).violation(operands, outputs) is None


def attend(contract, q, k, v, mask=NO_MASK, **options):
    """With positions that are constants."""

    def write(q, k, v, *masks):
        return q.graph.apply(contract, *contract.completed(q, k, v, *masks))

    inputs = [q, k, v] if mask is NO_MASK else [q, k, v, mask]
    (y,), timing = on_the_array(graph_module(write, *inputs), inputs, **options)
    operands = [q, k, v, mask, np.array([0]), np.array([k.shape[2]])]
    assert rounding(contract).violation(operands, [y]) is None
    return y, timing


def drawn(*shapes, element=BF16):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(element.dtype) for shape in shapes]


@pytest.mark.full
@pytest.mark.parametrize("softmax", ["masked", "plain", "guarded"])
def test_a_query_that_sees_nothing_or_is_nan_touches_no_other(softmax):
    q, k, v = drawn((1, 1, 5, 8), (1, 1, 20, 8), (1, 1, 20, 8))
    mask = np.ones((1, 1, 5, 20), np.bool_)
    q[0, 0, 1], mask[0, 0, 3], mask[..., 7], k[0, 0, 7] = np.nan, False, False, np.nan
    y, _ = attend(Attention(0.3, softmax=softmax), q, k, v, mask)
    is_nan = [False, softmax != "guarded", False, softmax == "plain", False]
    assert np.isnan(y.astype("f4")).all(-1).ravel().tolist() == is_nan


@pytest.mark.full
def test_further_masks_need_not_be_whole_words():
    contract = Attention(0.3, sum_type="f32")
    q, k, v, term = drawn((1, 2, 3, 8), (1, 1, 9, 8), (1, 1, 9, 8), (1, 2, 1, 9))
    inputs = [q, k, v, np.full((1, 1, 1, 1), -2, "f4"), term, np.tri(3, 9, 4, np.bool_)[None, None]]

    def write(*x):
        return x[0].graph.apply(contract, *contract.completed(*x[:4]), *x[4:])

    outputs, _ = on_the_array(graph_module(write, *inputs), inputs)
    operands = [*inputs[:4], np.array([0]), np.array([9]), *inputs[4:]]
    assert rounding(contract).violation(operands, outputs) is None


def test_streamed_sums_neither_overflow_nor_lose_tiny_values():
    contract = Attention(0.3, streamed=True)
    q, k, v = drawn((1, 2, 3, 4), (1, 2, 300, 4), (1, 2, 300, 4), element=F32)
    v = (1 + np.tanh(v) / 2) * np.float32([2e38, 1e-35]).reshape(2, 1, 1)
    module = graph_module(lambda *x: x[0].graph.apply(contract, *contract.completed(*x)), q, k, v)
    (y,) = run(tegula.compile(module), q, k, v)
    expected = contract.evaluate([q, k, v, NO_MASK, np.array([0]), np.array([300])])[0]
    np.testing.assert_allclose(y, expected, rtol=1e-5)


@pytest.mark.full
def test_blocks_outside_a_window_are_skipped():
    q, k, v = drawn(*[(1, 16, 256, 8)] * 3)
    _, whole = attend(Attention(0.3), q, k, v)
    _, banded = attend(Attention(0.3, causal=True, left_window=15), q, k, v)
    assert banded.seconds < 0.7 * whole.seconds


@pytest.mark.full
def test_one_projection_is_read_in_place_and_multiplied_in_bfp16():
    tokens, heads, width = 21, 3, 16
    contract = Attention(0.25, softmax="plain")

    def write(x):
        parts = x.graph.apply_all(Split(2, (heads * width,) * 3), [x])
        qkv = (part.reshape((1, tokens, heads, width)).transpose((0, 2, 1, 3)) for part in parts)
        y = x.graph.apply(contract, *contract.completed(*qkv))
        return y.transpose((0, 2, 1, 3)).reshape((tokens, heads * width))

    (x,) = drawn((1, tokens, 3 * heads * width))
    (y,), timing = on_the_array(graph_module(write, x), [x], "npu2", precision="bfp16")
    assert "mac.bf16.bfp16" in timing.launch.instructions
    qkv = x.reshape(1, tokens, 3, heads, width).transpose(2, 0, 3, 1, 4)
    operands = [*qkv, NO_MASK, np.array([0]), np.array([tokens])]
    by_head = y.reshape(1, tokens, heads, width).transpose(0, 2, 1, 3)
    assert replace(contract, bfp16=True).violation(operands, [by_head]) is None


DECODER = """
(float[1, 4, {t}, 16] q, float[1, 2, {t}, 16] k, float[1, 2, {t}, 16] v,
 float[1, 2, past, 16] past_k, float[1, 2, past, 16] past_v)
=> (float[1, 4, {t}, 16] y, float[1, 2, ?, 16] present_k, float[1, 2, ?, 16] present_v) {{
  y, present_k, present_v = Attention<is_causal = 1>(q, k, v, "", past_k, past_v)
}}"""


@pytest.mark.parametrize(("tokens", "tolerance"), [full(1, 1e-5), full(8, 2e-2)])
def test_one_design_serves_a_cache_of_any_length(tokens, tolerance):
    """A lone query is multiplied exactly, and several in bf16."""
    source = model_of(DECODER.format(t=tokens), 23)
    state = {"present_*": "past_*"}
    model = tegula.compile(source, target="npu2", force_npu=True, state=state)
    reference = tegula.compile(source, target="reference")
    for past in 0, 37, 256 - tokens, 600:
        shapes = (1, 4, tokens, 16), *[(1, 2, tokens, 16)] * 2, *[(1, 2, past, 16)] * 2
        *step, past_k, past_v = drawn(*shapes, element=F32)
        inputs, cache = dict(zip("qkv", step, strict=True)), {"past_k": past_k, "past_v": past_v}
        profile = model.profile(inputs, state=model.state(cache), strict=True)
        assert profile.dispatches == 1
        assert next(x for x in profile.timings if "attention" in x.launch.operators).simulated
        expected = reference.run(inputs | cache)["y"]
        np.testing.assert_allclose(profile.outputs["y"], expected, atol=tolerance)
