"""Mixtures of experts on simulated clusters."""

import json
import runpy
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from harness import ROOT, assert_round_trips, graph_module, parse, run, tegula_command

import tegula
from tegula.dialects.ccuo.operators.experts import MoeCombine, MoeDispatch, MoeFfn, TopkSoftmax
from tegula.dialects.ccuo.operators.rearranging import sliced
from tegula.dialects.ccuo.operators.shape import Concat
from tegula.dialects.program.clusters import set_cluster
from tegula.passes.task.order_exchanges import transfer_order
from tegula.support.corrections.printer import to_text
from tegula.support.devices.cluster import Link, cluster_from
from tegula.support.errors import DesignFault

experts = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "experts.py")))
described = experts.described
SMALL = experts.Layer(devices=3, element="bf16", tokens=8, experts=6, k=2, capacity=4)
EXAMPLE = ROOT / "examples" / "experts"

# Each device sends its rows to the other.
SWAP = """
module attributes {tegula.cluster = {
    devices = [{name = "a", kind = "cpu"}, {name = "b", kind = "npu1"}],
    links = [{bytes_per_second = 1000, latency_seconds = 1, buffer_bytes = BUFFER}]}} {
  func.func @main(%x: memref<4x1xi32>) -> memref<4x1xi32> {
    %all = task.constant dense<[[[0, 4]]]> : memref<1x1x2xi64>
    %into = task.constant dense<[[SEGMENTS]]> : memref<1x2x2xi64>
    %a = task.alloc in "a" : memref<4x1xi32>
    %b = task.alloc in "b" : memref<4x1xi32>
    %y = task.alloc : memref<4x1xi32>
    task.copy %x to %a on "a" : memref<4x1xi32> -> memref<4x1xi32>
    task.copy %x to %b on "b" : memref<4x1xi32> -> memref<4x1xi32>
    task.send %a by %all[0] to "b" on "a" : memref<4x1xi32>, memref<1x1x2xi64>
    task.send %b by %all[0] to "a" on "b" : memref<4x1xi32>, memref<1x1x2xi64>
    task.receive %a by %all[0] from "b" on "a" : memref<4x1xi32>, memref<1x1x2xi64>
    task.receive %b by %into[0] from "a" on "b" : memref<4x1xi32>, memref<1x2x2xi64>
    task.copy %b to %y on "b" : memref<4x1xi32> -> memref<4x1xi32>
    return %y : memref<4x1xi32>
  }
}"""
ROWS = np.int32([[1], [2], [3], [4]])


def swap(buffer=16, segments="[0, 1], [1, 3]"):
    text = SWAP.replace("BUFFER", str(buffer)).replace("SEGMENTS", segments)
    return tegula.compile(parse(text), target="reference")


def test_bytes_go_where_the_receivers_table_says():
    assert run(swap(), ROWS)[0].ravel().tolist() == [1, 2, 3, 4]
    assert run(swap(segments="[3, 1], [0, 3]"), ROWS)[0].ravel().tolist() == [2, 3, 4, 1]


def test_a_message_takes_its_bytes_time_and_a_latency():
    assert swap().profile({"x": ROWS}).elapsed_seconds == pytest.approx(3 * 0.016 + 2)


def test_two_sends_hang_as_soon_as_the_buffers_are_too_small():
    with pytest.raises(DesignFault, match="deadlock") as hang:
        run(swap(buffer=15), ROWS)
    first, second, end = hang.value.notes
    assert ":13:5: stream 'a' waits for room in the link from 'a' to 'b', which holds 15" in first
    assert ":14:5: stream 'b' waits for room in the link from 'b' to 'a'" in second
    assert "stream 'a', which closes the circle" in end


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ("[0, 1], [1, 2]", "nothing receives 4 bytes in the link from 'a' to 'b'"),
        ("[0, 2], [1, 3]", "stream 'a', which has nothing more to do"),
        ("[0, 1], [2, 3]", ":16:5: error: a segment of 3 rows from row 2 is not in 4"),
    ],
)
def test_tables_that_disagree(segments, message):
    with pytest.raises(tegula.TegulaError, match=message):
        run(swap(segments=segments), ROWS)


def test_in_each_round_every_device_sends_once_and_receives_once():
    order = transfer_order(5)
    assert len(set(order)) == 25
    for start in range(0, 25, 5):
        assert all(
            sorted(ends) == [*range(5)] for ends in zip(*order[start : start + 5], strict=True)
        )


def test_later_links_win():
    description = described(["cpu", "npu2"])
    description["links"] += [{"to": "d1", "buffer_bytes": 8}, {"from": "host", "buffer_bytes": 9}]
    links = cluster_from(description).links
    assert links["d0", "d1"] == Link(1e9, 1e-6, 8)
    assert [links[pair].buffer_bytes for pair in [("d1", "d0"), ("host", "d1")]] == [64, 9]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (described(["cpu"]), "from 2 to 16 devices, but has 1"),
        (described(["cpu"] * 17), "but has 17"),
        (described(["cpu", "npu3"]), "unknown kind of device 'npu3'"),
        (described(["cpu"] * 2, buffer_bytes=0), "'buffer_bytes' must be a whole number from 1"),
        (described(["cpu"] * 4), "has 6 experts, which 4 devices cannot share equally"),
        ({"devices": [{"name": "host", "kind": "cpu"}]}, "the name 'host' is taken"),
        ({"devices": [{"name": "a.in", "kind": "cpu"}]}, "a name of letters and digits"),
        ({"devices": "a"}, "'devices' must be a list"),
        ({"link": []}, "did you mean 'links'"),
        ({"links": []}, "the link from 'host' to 'd0' has no 'bytes_per_second'"),
        ({"links": [{"to": "d7"}]}, "unknown device 'd7'"),
        ({"links": [{"latency_seconds": float("nan")}]}, "must be a number from 0"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(tegula.TegulaError, match=message):
        tegula.compile(SMALL.module(), cluster=described(["cpu"] * 2) | change)


def test_a_cluster_needs_the_target_cpu():
    with pytest.raises(tegula.TegulaError, match="the target must be 'cpu'"):
        tegula.compile(SMALL.module(), target="npu2", cluster=described(["cpu"] * 2))


def by_hand(x, logits, weights, slots):
    """The four operators, and a second combine whose slots are no dispatch's."""
    graph = x.graph
    shares, choices = graph.apply_all(TopkSoftmax(2), [logits])
    rows, counts, own_slots = graph.apply_all(MoeDispatch(4, 3), [x, choices])

    def on_rank(rank):
        own, matrices, sizes = (sliced(t, 0, rank, 1).reshape(t.shape[1:]) for t in (rows, weights, counts))  # fmt: skip
        return own.op("grouped_matmul", matrices, sizes).reshape((1, *own.shape))

    y = graph.apply(Concat(0), on_rank(0), on_rank(1))
    combined = (graph.apply(MoeCombine(), y, each, shares) for each in (own_slots, slots))
    return [rows, counts, own_slots, *combined]


@pytest.mark.parametrize("stop", ["partition-experts", *(pytest.param(name, marks=pytest.mark.full) for name in ("ccuo-to-tile", "assign-streams", "order-exchanges", "plan-memory"))])  # fmt: skip
def test_each_stage_prints_parses_and_runs(stop):
    rng = np.random.default_rng(0)
    floats = (rng.standard_normal(shape, np.float32) for shape in [(2, 5, 3), (2, 5, 4), (2, 2, 3, 3)])  # fmt: skip
    inputs = [*floats, rng.integers(-1, 12, (2, 5, 2))]
    module = graph_module(by_hand, *inputs)
    expected = run(tegula.compile(module, target="reference"), *inputs)
    set_cluster(module, described(["cpu"] * 2, buffer_bytes=5))
    tegula.apply(module, tegula.pipeline("cpu").skip("cpu-schedule").stop(after=stop))
    assert_round_trips(module)
    text = to_text(module)
    assert "moe_dispatch" not in text.partition("func.func private")[0]
    assert ("task.send" in text) == (stop in ("order-exchanges", "plan-memory"))
    for actual, wanted in zip(run(tegula.compile(parse(text), target="reference"), *inputs), expected, strict=True):  # fmt: skip
        np.testing.assert_allclose(actual, wanted, atol=1e-5)


@pytest.mark.parametrize(("tokens", "capacity"), [(1, 2), (7, 0), (0, 2), (7, 2**40)])
def test_edges_of_the_routing(tokens, capacity):
    layer = experts.Layer(3, "f32", tokens, 3, 2, capacity)
    inputs, module = layer.inputs("skewed", np.random.default_rng(0)), layer.module()
    set_cluster(module, described(["cpu"] * 3))
    tegula.apply(module, "partition-experts")
    actual = run(tegula.compile(module, target="reference"), *inputs)
    assert MoeFfn(2, capacity).violation(inputs, actual) is None


def assert_trials_pass(layers, count):
    total = sum((counts for _, counts in experts.all_trials(layers, count)), Counter())
    assert total["ordered: equal"] == count
    assert total["unordered: deadlock"] > 0
    assert total["unordered: deadlock"] + total["unordered: equal"] >= count / 4
    assert not total["unordered: different"] + total["unordered: other hang"]
    for case in ("an empty expert", "all tokens to one expert", "overflow"):
        assert total[f"with {case}"] > count / 10


@pytest.mark.full
def test_a_few_trials():
    assert_trials_pass([SMALL], 80)


@pytest.mark.full
def test_200_trials():
    assert_trials_pass([experts.LAYERS[n] for n in (0, 5, 14)], 200)


@pytest.mark.full
def test_time_follows_the_routing_and_a_saved_model_keeps_its_cluster(tmp_path):
    model = tegula.compile(SMALL.module(), cluster=described(["npu2", "npu1", "cpu"]))
    model.save(tmp_path / "layer.tgm")
    arrays = SMALL.inputs("uniform", np.random.default_rng(0))
    arrays[1][..., 2:4] += 20  # The experts of d1.
    inputs = {port.name: array for port, array in zip(model.inputs, arrays, strict=True)}
    profile, again = model.profile(inputs), tegula.load(tmp_path / "layer.tgm").profile(inputs)
    assert MoeFfn(SMALL.k, SMALL.capacity).violation(arrays, [again.outputs["out0"]]) is None
    assert profile.elapsed_seconds == again.elapsed_seconds
    assert all(timing.simulated for timing in profile.timings)
    busy = Counter()
    for timing in profile.timings:
        busy[timing.launch.stream, timing.launch.device] += timing.seconds
    assert busy["d0", "npu2"] == pytest.approx(960 / 50e9)  # No dispatch: only the fused swiglu.
    assert 3 * 120e-6 < busy["d1", "npu1"] < profile.elapsed_seconds  # Three dispatches.
    assert busy["d0 -> d1", "link"] > busy["d0 -> d2", "link"] > 0


@pytest.mark.full
def test_the_example(tmp_path):
    cluster, trace = EXAMPLE / "cluster.toml", tmp_path / "run.json"
    done = tegula_command("run", EXAMPLE / "layer.mlir", "--cluster", cluster, "--check", "--trace", trace, "--json")  # fmt: skip
    facts = json.loads(done.out)
    assert done.status == 0
    assert [device["name"] for device in facts["devices"]] == [*"abcd", "host"]
    assert max(x["simulated_seconds"] for x in facts["links"]) < facts["simulated_seconds"]
    rows = {x["args"]["name"] for x in json.loads(trace.read_text())["traceEvents"] if x["ph"] == "M"}  # fmt: skip
    assert {"a, simulated", "a -> d, simulated at an assumed speed"} <= rows
