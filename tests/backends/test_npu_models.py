"""Whole graphs on the array: fusions, placement and the report."""

import dataclasses
import itertools
import json
import math

import numpy as np
import onnx
import pytest
from harness import assert_round_trips, graph_module, run, tegula_command, transformer_block
from hypothesis import given
from hypothesis import strategies as st

import tegula
from tegula.backends.runtime.profile import Layer
from tegula.dialects.aie.sequence import SequenceOp
from tegula.dialects.ccuo.graph import matmul
from tegula.dialects.ccuo.operators.attention import Attention
from tegula.dialects.ccuo.operators.linear import Matmul
from tegula.dialects.program.npu_tiling import Tiling, completed, instruction_for
from tegula.passes.aie.costs.balance import Problem, Sizes, estimate
from tegula.passes.aie.costs.profitability import Option, PassedValue, PlacedSteps
from tegula.passes.aie.costs.tiling_search import shared_tilings
from tegula.support.devices.npu import npu_named
from tegula.support.ir.records import set_record
from tegula.support.ir.rewriting import ops_in
from tegula.support.tensors.elements import BF16

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def forced(write, *inputs, target="npu2", precision=None, tolerance=1e-5):
    """The launches on the array, and the whole run, which is held to the reference."""
    module = graph_module(write, *inputs)
    reference = tegula.compile(module, target="reference", precision=precision or "bf16")
    model = tegula.compile(module, target=target, precision=precision, force_npu=True)
    profile = model.profile({port.name: x for port, x in zip(model.inputs, inputs, strict=True)})
    for actual, expected in zip(profile.outputs.values(), run(reference, *inputs), strict=True):
        np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())
    on_array = [" ".join(x.launch.operators) for x in profile.timings if x.simulated]
    return on_array, Layer.of("", profile.timings)


def test_products_with_different_epilogues_share_one_configuration():
    w, v, bias = normal(20, 12), normal(2, 12, 9), normal(12)

    def layers(x, gains):
        first = (matmul(x, x.graph.constant(w)) + x.graph.constant(bias)).op("relu")
        return first, matmul(first, x.graph.constant(v)) * gains + 1

    launches, whole = forced(layers, normal(1, 10, 20), normal(10, 1), tolerance=1e-3)
    first, second = (launch for launch in launches if "matmul" in launch)
    assert "matmul add" in first and "matmul mul" in second
    assert (whole.dispatches, whole.loads) == (1, 1)


def test_data_arrives_and_leaves_bit_for_bit():
    """The channels also carry bf16, among which these integers have NaNs and denormals."""
    w = normal(16, 16)

    def both(x, a, b, c):
        return matmul(x, x.graph.constant(w)), a * b + c

    a, b = RNG.integers(-(2**31), 2**31, (2, 12, 301), np.int32)
    inputs = normal(16, 16), a, b, b[0] + 1
    model = tegula.compile(graph_module(both, *inputs), target="npu1", force_npu=True)
    profile = model.profile({f"arg{n}": x for n, x in enumerate(inputs)})
    assert np.array_equal(profile.outputs["out1"], a * b + inputs[3])
    whole = Layer.of("", profile.timings)
    assert (whole.dispatches, whole.loads) == (1, 1)


def test_norms_and_softmax_share_a_configuration_without_a_product():
    def norms(x, residual, scale, bias):
        normed = (x + residual).op("layernorm", scale, bias, axis=1)
        return normed.op("softmax", axis=1).op("rmsnorm", scale, axis=1)

    launches, whole = forced(norms, *normal(2, 6, 40), *normal(2, 40), precision="keep")
    assert " ".join(launches) == "add layernorm softmax rmsnorm"
    assert (whole.dispatches, whole.loads) == (1, 1)
    assert "functions and division" in whole.assumed
    assert "float sums and products" not in whole.assumed


def test_attention_runs_on_the_array():
    def attend(q, k, v, mask):
        contract = Attention(0.3, causal=True)
        return q.graph.apply(contract, *contract.completed(q, k, v, mask))

    inputs = normal(1, 4, 8, 8), *normal(2, 1, 2, 12, 8), normal(12)
    launches, whole = forced(attend, *inputs, tolerance=0.01)
    assert sum("attention" in x for x in launches) == 1 and whole.dispatches == 1
    assert whole.loads == 1 and whole.array_operations > 0.85 * whole.operations


@pytest.mark.full
@pytest.mark.parametrize(
    ("tiling", "on_array"),
    [(None, "matmul add mul softmax"), (Tiling(8, 16, 8, 32, 1, True, 2, 3), "matmul")],
)
def test_a_design_has_no_hazard_and_round_trips(tiling, on_array):
    def layer(a, b, bias, gains):
        c = a.graph.apply(Matmul(), a, b)
        if tiling:
            set_record(c.value.owner, "npu.tiling", tiling)
        return ((c + bias) * gains).op("softmax", axis=1)

    inputs = normal(36, 40).astype(BF16.dtype), normal(40, 50).astype(BF16.dtype)
    inputs += normal(50), normal(36, 1)
    launches, whole = forced(layer, *inputs)
    assert " ".join(launches) == on_array and whole.loads == 1
    module = graph_module(layer, *inputs)
    tegula.apply(module, "force-npu,npu2")
    assert_round_trips(module)
    for sequence in ops_in(module, SequenceOp):
        tegula.simulate(module, sequence=sequence.sym_name.data, strict=True, jitter=1, runs=2)


@pytest.mark.full
def test_a_forced_block_reports_its_time_by_layer(tmp_path):
    onnx.save(transformer_block(), path := tmp_path / "block.onnx")
    arguments = "run", path, "--target", "npu1", "--dim", "tokens=24", "--force-npu", "--check"
    result = tegula_command(*arguments, "--json")
    assert result.status == 0, result.err
    facts = json.loads(result.out)
    total = {key: sum(x[key] for x in facts["layers"]) for key, value in facts["layers"][0].items() if isinstance(value, int | float)}  # fmt: skip
    parts = total["compute_seconds"] + total["dram_seconds"] + total["dispatch_seconds"]
    assert math.isclose(parts, facts["simulated_seconds"])
    assert total["loads"] == 1 and total["array_operations"] > 0.99 * total["operations"]
    assumed = {kind for layer in facts["layers"] for kind in layer["assumed"]}
    assert "float sums and products" in assumed and "mac.bf16" not in assumed


def test_only_an_npu_can_be_forced():
    with pytest.raises(tegula.TegulaError, match="only a compile for npu1 or npu2 can force"):
        tegula.compile(graph_module(lambda x: x + 1, "4xf32"), force_npu=True)


seconds = st.integers(0, 9)
steps = st.builds(
    Option, seconds, seconds | st.just(math.inf), st.sampled_from("ab"), st.booleans()
)


@given(st.lists(steps, min_size=1, max_size=6), seconds, seconds, st.data())
def test_placement_finds_the_shortest_run(options, dispatch, load, data):
    count, values = len(options), []
    for writer in None, *range(count):
        readers = [n for n in range(0 if writer is None else writer + 1, count) if data.draw(st.booleans())]  # fmt: skip
        values.append(PassedValue(data.draw(seconds), writer, readers, data.draw(st.booleans())))

    def total(moves):
        runs = []
        for n in itertools.compress(range(count), moves):
            own, previous = options[n], options[n - 1]
            shares = own.configuration == previous.configuration and not (
                own.alone or previous.alone
            )
            runs.append([*runs.pop(), n] if n and moves[n - 1] and shares else [n])
        loaded = [options[each[0]].configuration for each in runs]
        spent = load * sum(a != b for a, b in zip(loaded, loaded[1:] + loaded[:1], strict=True))
        for own, x in itertools.product(runs, values):
            leaves = x.is_output or not set(x.readers) <= set(own)
            spent += x.seconds * (leaves if x.writer in own else bool(set(x.readers) & set(own)))
        spent += sum(x.array if moved else x.host for x, moved in zip(options, moves, strict=True))
        return spent + dispatch * len(runs)

    npu = npu_named("npu2")
    timing = dataclasses.replace(npu.timing, dispatch_seconds=dispatch, configure_seconds=load)
    in_order = [range(n) for n in range(count)]
    placed = PlacedSteps(options, in_order, values, dataclasses.replace(npu, timing=timing))
    best = min(map(total, itertools.product([False, True], repeat=count)))
    assert placed.seconds == total([n in placed.moved for n in range(count)]) == best


def test_the_shared_tiling_suits_the_products_as_a_whole():
    npu = npu_named("npu2")
    mac = instruction_for(npu, BF16)
    problems = [
        Problem(100, k, n, mac, mac.accumulator, "col") for k, n in [(300, 900), (900, 300)]
    ]

    def total(tiling):
        tile = Sizes.of(completed(tiling, npu, BF16))
        return sum(estimate(problem, tile, npu).seconds for problem in problems)

    (shared,) = shared_tilings(problems, npu).values()
    assert shared.block[0] < 150 and total(shared) < total(Tiling())


@pytest.mark.full
def test_a_large_add_takes_about_its_measured_time():
    """437 us, in benchmarks/npu-vector-calibration.csv."""
    module = graph_module(lambda a, b: a + b, *["4194304xbf16"] * 2)
    tegula.apply(module, "force-npu,npu2")
    assert tegula.simulate(module, timing_only=True).simulated_seconds == pytest.approx(
        437e-6, 0.15
    )
