"""The GPU's schedule for attention, on the interpreter, which also finds races."""

import numpy as np
import pytest
from gpu_attention import EXAMPLES, Case, M, N
from harness import graph_module, run
from hypothesis import given
from hypothesis import strategies as st

import tegula
from tegula import TegulaError
from tegula.backends.gpu.attention_blocking import (
    HeadBlocking,
    Heads,
    blocking_for_many,
    blocking_for_one,
    local_bytes,
)
from tegula.dialects.ccuo.operators.attention import Attention
from tegula.dialects.task.ops import kernels
from tegula.dialects.tile.memory import BufferOp
from tegula.passes.gpu.phases import launches_of, threads_asked
from tegula.support.corrections.printer import to_text
from tegula.support.devices.gpu import NAMED_GPUS
from tegula.support.ir.labels import label_of
from tegula.support.ir.rewriting import ops_in
from tegula.support.tensors.elements import F32, I8

QUICK = "tiles with tails", "decoding"


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[] if x in QUICK else pytest.mark.full) for x in EXAMPLES]
)
def test_the_schedule_keeps_the_contract(name):
    module = EXAMPLES[name].mapped()
    tegula.apply(module, "tile-to-vector")
    EXAMPLES[name].check(tegula.compile(module, target="reference"))


def _attend(q, k, v, mask=None):
    contract = Attention(0.3, causal=True)
    return q.graph.apply(contract, *contract.completed(q, k, v, mask, k.shape[2] - q.shape[2]))


FUSED = {
    "views": lambda q, k, v: _attend(q, k, v.transpose((0, 1, 3, 2))).transpose((0, 2, 1, 3)),
    "keys of two operands": lambda q, k, v: _attend(q, k * v, k) + q,
    "narrow values": lambda q, k, v: _attend(q, k, (v * 4).cast(I8).cast(F32) * 0.25),
    "constant values": lambda q, k, v: _attend(q, k, q.graph.scalar(2, F32).broadcast(v.shape)),
    "a computed mask": lambda q, k, v: _attend(q, k, v, q.compare("gt", -1.0)),
}


@pytest.mark.full
@pytest.mark.parametrize("name, queries", [*((x, 12) for x in FUSED), ("keys of two operands", 2)])
def test_what_is_fused_around_it_keeps_the_schedule(name, queries):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal((1, 1, n, 12), np.float32) for n in (queries, 12, 12)]
    expected = run(tegula.compile(graph_module(FUSED[name], *arrays), target="reference"), *arrays)
    passes = tegula.pipeline("gpu{device=generic}").stop(before="tile-to-vector")
    tegula.apply(module := graph_module(FUSED[name], *arrays), passes)
    assert 'task.anchor = "attention"' in to_text(module) and "qk.channel.0" in to_text(module)
    results = run(tegula.compile(module, target="reference"), *arrays)
    np.testing.assert_allclose(results[0], expected[0], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "device, width", [("sm_90", 32), pytest.param("generic", 128, marks=pytest.mark.full)]
)
def test_scores_and_sums_stay_in_registers_and_nothing_goes_to_global_memory(device, width):
    case = Case(Attention(0.2), 128, 128, width, width, (1, 12, 12), mask=("f32", (0, 0, 1, 1)))
    (kernel,) = kernels(case.mapped(device))
    spaces = {label_of(op.result): op.memory for op in ops_in(kernel, BufferOp)}
    assert (spaces["scores"], spaces["sums"], spaces["keys"]) == ("private", "private", "local")
    assert len(kernel.args) == len(case.specs) + 1
    (launch,) = launches_of(kernel)
    assert launch.trips >= NAMED_GPUS[device].compute_units // 2


@pytest.mark.full
def test_parameters_for_a_prompt_leave_decoding_its_own_version():
    case = Case(Attention(0.2), M, M + N, parameters={"queries": 16, "threads": 32})
    (kernel,) = kernels(case.mapped())
    prompt, decoding = map(threads_asked, launches_of(kernel))
    assert prompt == 32 and decoding > 32


@given(
    st.builds(
        Heads, *[st.integers(1, 5000)] * 3, *[st.integers(1, 700)] * 2, st.sampled_from([4, 8])
    ),
    st.sampled_from(list(NAMED_GPUS.values())),
)
def test_derived_parameters_keep_to_the_limits(heads, gpu):
    for derive in blocking_for_one, blocking_for_many:
        blocking = derive(heads, gpu, HeadBlocking())
        assert 0 < blocking.threads <= gpu.max_threads and blocking.threads % blocking.across == 0
        assert blocking.queries == 1 or local_bytes(heads, blocking) <= gpu.local_bytes


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"threads": 512}, "512 threads here, but 'generic' allows 256"),
        ({"threads": 64, "across": 5}, "64 threads cannot be in rows of 5"),
        ({"queries": 128, "keys": 128}, r"need \d+ bytes of local memory, but 'generic' has 32768"),
        ({"keys": -4}, "needs positive parameters"),
        ({"rows": 4}, "has no attribute 'rows'"),
    ],
)
def test_parameters_that_cannot_work_are_an_error(parameters, message):
    with pytest.raises(TegulaError, match=message):
        Case(Attention(0.2), 40, 40, parameters=parameters).mapped()
