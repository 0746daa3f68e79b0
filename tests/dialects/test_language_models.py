"""What the operators of language models promise, beyond agreeing with their references."""

import numpy as np
import pytest
from harness import graph_module, run

import tegula
from tegula.dialects.ccuo.contract import Draw
from tegula.dialects.ccuo.operators.attention import NO_MASK, FlashAttention
from tegula.dialects.ccuo.operators.attention_merging import MergeAttention
from tegula.dialects.ccuo.operators.caches import KvCacheAppend, PagedKvAppend
from tegula.dialects.ccuo.operators.collectives import AllReduce
from tegula.dialects.ccuo.operators.decoding import SpeculativeVerify, TopPFilter
from tegula.dialects.ccuo.operators.experts import MoeDispatch
from tegula.dialects.ccuo.operators.fused import Fused, FusedGatedMlp, FusedLinearNorm
from tegula.dialects.ccuo.operators.random import Dropout, RandomBits
from tegula.support.tensors.elements import BF16, F32

STREAM = np.int64([11, 5])


def module_of(contract, *operands):
    return graph_module(lambda *xs: xs[0].graph.apply_all(contract, xs), *operands)


def natively(contract, *arrays):
    return run(tegula.compile(module_of(contract, *arrays)), *arrays)


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def unmasked(q, k, v):
    return [q, k, v, NO_MASK, np.int64([0]), np.int64([k.shape[2]]), STREAM]


def test_random_bits_are_the_known_answers_of_threefry():
    answers = [  # Key, counter and result, from Random123's kat_vectors.
        (0, 0, 0x99BA4EFE_6B200159),
        (2**64 - 1, 2**64 - 1, 0xBB002BE7_1CB996FC),
        (0x03707344_13198A2E, 0x85A308D3_243F6A88, 0x483DF7A0_C4923A9C),
    ]
    model = tegula.compile(module_of(RandomBits((3,)), STREAM))
    for key, counter, result in answers:
        stream = np.uint64([key, (counter - 2) % 2**64]).view(np.int64)
        assert RandomBits((3,)).evaluate([stream])[0][2] == run(model, stream)[0][2] == result


def test_flash_attention_never_stores_all_scores():
    q, k, v = normal(3, 1, 1, 2048, 8)
    contract, operands = FlashAttention(0.3, causal=True), unmasked(q, k, v)
    module = module_of(contract, *operands)
    model = tegula.compile(module)
    assert [launch.tier for launch in model.report.launches] == [3]
    # The stack holds at most 512 KB, and any larger buffer of a kernel would be in the arena.
    assert model.report.arena_bytes < 2048 * 2048 * 4 // 100
    y, log_sum = run(model, *operands)
    last = [q[:, :, -3:], k, v, NO_MASK, np.int64([2045]), *operands[5:]]
    assert contract.violation(last, [y[:, :, -3:], log_sum[:, :, -3:]]) is None


@pytest.mark.parametrize("queries", [2, pytest.param(70, marks=pytest.mark.full)])
def test_the_weights_that_attention_drops_do_not_depend_on_tiling(queries):
    """Two queries are taken one at a time, and seventy in blocks."""
    q, k = np.zeros((1, 1, queries, 1), np.float32), np.zeros((1, 1, 100, 1), np.float32)
    v = np.eye(100, dtype=np.float32)[None, None]
    weights, _ = natively(FlashAttention(1.0, dropout=0.3), *unmasked(q, k, v))
    _, kept = Dropout(0.3).evaluate([weights, STREAM])
    assert np.array_equal(weights > 0, kept)
    assert abs(kept.mean() - 0.7) < 4 * np.sqrt(0.21 / kept.size)


def test_merged_parts_are_the_attention_to_all_keys():
    q, k, v = normal(3, 1, 2, 9, 4)
    attend = FlashAttention(0.5).evaluate
    parts = [attend(unmasked(q, k[:, :, keys], v[:, :, keys])) for keys in np.s_[:4, 4:4, 4:]]
    merged = MergeAttention().evaluate([np.stack(each) for each in zip(*parts, strict=True)])
    assert FlashAttention(0.5).violation(unmasked(q, k, v), merged) is None


def test_a_chain_in_too_narrow_a_type_is_a_violation():
    q, k, v = normal(3, 1, 2, 9, 4)
    narrow = FlashAttention(0.5).evaluate(unmasked(q.astype(BF16.dtype).astype(np.float32), k, v))
    assert FlashAttention(0.5).violation(unmasked(q, k, v), narrow)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_cache_that_overflows_is_an_error(target):
    cache, new = normal(1, 1, 4, 2), normal(1, 1, 2, 2)
    caches = {
        KvCacheAppend(): [cache, cache, new, new],
        PagedKvAppend(): [cache, new, np.int64([[0]])],
    }
    for contract, operands in caches.items():
        model = tegula.compile(module_of(contract, *operands, "1xi64"), target=target)
        assert np.array_equal(run(model, *operands, np.int64([2]))[0][:, :, 2:], new)
        with pytest.raises(tegula.TegulaError, match="index 4 is out of range"):
            run(model, *operands, np.int64([3]))


def test_ranks_are_added_in_order():
    (sums,) = natively(AllReduce(), np.float32([[1e8, 1], [-1e8, 1e8], [1, -1e8]]))
    assert sums.tolist() == [[1, 0]] * 3


def test_an_expert_drops_its_last_tokens():
    x, choices = np.float32([[1, 2, 3], [4, 5, 6]]), np.int64([[1, 0, 1], [3, 1, 0]])
    rows, counts, slots = MoeDispatch(4, capacity=2).evaluate([x[..., None], choices[..., None]])
    assert rows[..., 0].tolist() == [[2, 6, 1, 3], [4, 0, 0, 0]]
    assert counts.tolist() == [[2, 2], [0, 1]]
    assert slots[..., 0].tolist() == [[2, 0, 3], [4, -1, 1]]


def test_top_p_keeps_the_fewest_tokens_that_reach_p():
    logits = np.log(np.float32([[0.1, 0.5, 0.15, 0.25]]))
    kept = {p: np.isfinite(TopPFilter(p).evaluate([logits])[0][0]) for p in (0, 0.6, 0.8)}
    assert [np.flatnonzero(row).tolist() for row in kept.values()] == [[1], [1, 3], [1, 2, 3]]


@pytest.mark.full
def test_verified_tokens_follow_the_target_and_not_the_draft():
    rng, rows = np.random.default_rng(0), 20_000
    draft = np.float32([[0.7, 0.1, 0.2, 0], [0.25, 0.25, 0.25, 0.25]])
    target = np.float32([[0.2, 0.3, 0.4, 0.1], [0.5, 0.1, 0.1, 0.3], [0.1, 0.2, 0.3, 0.4]])
    drafted = np.stack([rng.choice(4, rows, p=chances) for chances in draft], 1)
    tiled = (np.tile(chances, (rows, 1, 1)) for chances in (draft, target))
    tokens, counts = natively(SpeculativeVerify(), *tiled, drafted, rng.random((rows, 3)))
    for step, chances in enumerate(target):
        seen = np.bincount(tokens[counts > step, step], minlength=4)
        expected = chances * seen.sum()
        assert ((seen - expected) ** 2 / expected).sum() < 16.3  # Chi-squared, 3 degrees, 0.1%.
    assert abs((counts > 1).mean() - np.minimum(draft[0], target[0]).sum()) < 0.015


@pytest.mark.parametrize("kind", [c for c in tegula.contracts().values() if issubclass(c, Fused)])
def test_a_fused_operator_decomposes_into_one_fusion(kind):
    contract, operands = next(kind.samples(Draw(F32, np.random.default_rng(0))))
    tegula.apply(module := module_of(contract, *operands), "decompose")
    (function,) = module.ops
    assert [op.name for op in function.body.ops] == ["ccuo.fusion", "func.return"]


@pytest.mark.parametrize(
    ("contract", "shapes", "products"),
    [
        (FusedLinearNorm(), [(4, 8), (8,), (8,), (8, 8), (8,)], 1),
        (FusedGatedMlp(), [(4, 8), *[(8, 8)] * 3], 3),
    ],
)
def test_a_fusion_of_several_anchors_keeps_the_fast_gemm(contract, shapes, products):
    model = tegula.compile(module_of(contract, *(normal(*shape) for shape in shapes)))
    tiers = [launch.tier for launch in model.report.launches if "matmul" in launch.operators]
    assert tiers == [3] * products


@pytest.mark.parametrize(
    ("name", "attributes", "operands", "message"),
    [
        ("rope", {}, ["1x1x2x4xf32", *["1x2x3xf32"] * 2], "cannot find 3 pairs in a width of 4"),
        ("rope", {}, ["1x1x2x4xf32", "1x2x2xf32", "1x2x2xf16"], r"'sin' to be \[batch = 1 or 1, tokens = 2, pairs = 2\] of f32"),
        ("all_to_all", {}, ["2x3xf32"], r"needs \[ranks, ranks, ...\]"),
        ("moe_dispatch", {"experts": 3, "capacity": 1}, ["2x1x1xf32", "2x1x1xi64"], "multiple of ranks = 2"),
        ("dropout", {"ratio": 1.0}, ["2xf32", "2xi64"], "from 0 to below 1"),
        ("fused_linear_act", {"activation": "exp"}, ["2xf32", "2x2xf32", "2xf32"], "but not 'exp'"),
    ],
)  # fmt: skip
def test_refusals(name, attributes, operands, message):
    with pytest.raises(tegula.TegulaError, match=message):
        module_of(tegula.contracts()[name](**attributes), *operands)
