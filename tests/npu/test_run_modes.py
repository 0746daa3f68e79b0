"""A model's run on the simulator: by phase, with the checks, and for timing only."""

import json
import pickle

import numpy as np
import pytest
from harness import graph_module, model_of, parse, tegula_command

import tegula
from tegula.dialects.ccuo.graph import matmul
from tegula.support.errors import DesignFault, TegulaError

WORDS = 4096
TYPE = f"memref<{WORDS}xi32>"
X = np.arange(WORDS, dtype=np.int32)


def entry(name, instructions, host_seconds):
    own = (
        f'task.operators = "{name} add", task.operations = 64, task.instructions = "{instructions}"'
    )
    return f'{{kernel = "{name}", {own}, npu.host_seconds = {host_seconds}}}'


def chain(second_phase=1, host_seconds=1.0, after=""):
    """Two copies in one dispatch. The second writes every word as a run of its own."""
    fifo = "2 : i32) : !aie.objectfifo<memref<1024xi32>>"
    whole, transposed = f"sizes [{WORDS}] strides [1]", "sizes [64, 64, 1] strides [1, 64, 1]"
    moves = [("x", whole, "in", 0), ("t", whole, "out", 0)]
    moves += [("t", whole, "in", second_phase), ("y", transposed, "out", second_phase)]
    transfers = "\n".join(
        f"aiex.transfer %{buffer} at 0 {pattern} on @{fifo} group 0 {{npu.phase = {n}}} : {TYPE}"
        f' loc("{"second" if n else "first"}"("net.onnx":0:0))'
        for buffer, pattern, fifo, n in moves
    )
    phases = entry("first", "mac.i8", f"{host_seconds:e}"), entry("second", "", f"{host_seconds:e}")
    return f"""aie.device(npu1) @design {{
      %shim = aie.tile(0, 0)
      %mem = aie.tile(0, 1)
      aie.objectfifo @in(%shim, {{%mem}}, {fifo}
      aie.objectfifo @out(%mem, {{%shim}}, {fifo}
      aie.objectfifo.link [@in] -> [@out]([] [])
      aie.runtime_sequence @both(%x: {TYPE}, %t: {TYPE}, %y: {TYPE})
          attributes {{npu.phases = [{", ".join(phases)}]}} {{
        {transfers}
      }}
    }}
    func.func private @look_up(%from: {TYPE}, %to: {TYPE}) {{
      %one = arith.constant 1 : i32
      %v = tile.load %from[1] : {TYPE}
      %w = arith.subi %v, %one : i32
      %at = tile.checked_index %w in {WORDS} {{nonnegative}} : i32
      tile.for %i to {WORDS} {{
        %u = tile.load %from[%at] : {TYPE}
        tile.store %u, %to[%i] : {TYPE}
      }}
      return
    }}
    func.func @main(%x: {TYPE}) -> {TYPE} {{
      %t = task.alloc : {TYPE}
      %y = task.alloc : {TYPE}
      %z = task.alloc : {TYPE}
      task.launch @design::@both reads(%x : {TYPE}) writes(%t, %y : {TYPE}, {TYPE})
      {after or f"task.copy %y to %z : {TYPE} -> {TYPE}"}
      return %z : {TYPE}
    }}"""


def compiled(text):
    return tegula.compile(parse(text), target="npu1")


def simulated(profile):
    return [(x.launch.kernel, pytest.approx(x.seconds)) for x in profile.timings if x.simulated]


def test_each_phase_has_its_own_time_also_from_a_file(tmp_path):
    (model := compiled(chain())).save(file := tmp_path / "chain.tgm")
    profile = model.profile({"x": X})
    np.testing.assert_array_equal(profile.outputs["out0"], X.reshape(64, 64).T.ravel())
    first, second = (layer for layer in profile.layers if layer.simulated_seconds)
    assert (first.name, first.operators, first.instructions) == ("first", ("first", "add"), ("mac.i8",))  # fmt: skip
    assert (profile.dispatches, first.dispatches, second.dispatch_seconds) == (1, 1, 0)
    # On npu1 a word takes about 1 ns of a stream, and a written run 142 ns.
    assert first.dram_seconds == pytest.approx(WORDS * 1e-9, rel=0.6)
    assert second.dram_seconds == pytest.approx(WORDS * 142e-9, rel=0.03)
    assert first.unbacked_share == 0 and second.unbacked_share > 0.95
    alone = tegula.simulate(chain())
    assert profile.simulated_seconds == pytest.approx(alone.simulated_seconds, rel=1e-5)
    assert profile.unbacked_share == pytest.approx(1 - alone.backing.share)

    loaded = tegula.load(file)
    assert loaded.report.launches == model.report.launches
    launches = [x for x in loaded.report.launches if x.device == "npu1"]
    assert [(x.phase, x.nodes, x.origin) for x in launches][1] == (1, ("second",), "net.onnx: node 'second'")  # fmt: skip
    assert simulated(loaded.profile({"x": X})) == simulated(profile)


@pytest.mark.parametrize(("host_seconds", "is_faster"), [(1e-6, True), (1.0, False)])
def test_the_report_has_the_unbacked_share_and_names_a_faster_host(
    tmp_path, host_seconds, is_faster
):
    (file := tmp_path / "chain.mlir").write_text(chain(host_seconds=host_seconds))
    run = "run", file, "--target", "npu1", "--timing-only"
    facts = json.loads(tegula_command(*run, "--json", "--trace", tmp_path / "trace.json").out)
    assert (facts["outputs"], facts["dispatches"], facts["faster_on_host"]) == ({}, 1, is_faster)
    told = tegula_command(*run, "--profile").out
    assert f"no measurement backs {facts['unbacked_share']:.1%}" in told and "mac.i8" in told
    assert ("the host would be faster" in told) == is_faster
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [x["args"]["phase"] for x in events if x["name"] in ("first", "second")] == [0, 1]


def test_a_strict_run_fails_at_a_hazard():
    compiled(chain()).run({"x": X}, strict=True)
    racing = compiled(chain(second_phase=0))
    racing.run({"x": X})
    for _ in range(2):
        with pytest.raises(DesignFault, match="in DRAM without a token or lock that orders it"):
            racing.run({"x": X}, strict=True)


def test_timing_only_has_the_same_times_and_spares_the_hosts_kernels():
    look_up = f"task.launch @look_up reads(%y : {TYPE}) writes(%z : {TYPE})"
    model = compiled(chain(after=look_up))
    timed = model.profile({"x": X}, timing_only=True)
    whole = model.profile({"x": X})
    assert timed.outputs == {} and simulated(timed) == simulated(whole)
    assert "look_up" in [x.launch.kernel for x in timed.timings]
    assert whole.simulated_configure_seconds == 0 < timed.simulated_configure_seconds
    with pytest.raises(TegulaError, match="out of"):  # The array's zeros would have done this.
        model.run({"x": np.zeros_like(X)})


def test_timing_only_still_checks_what_the_host_is_given():
    model = compiled(chain(after=f"task.launch @look_up reads(%x : {TYPE}) writes(%z : {TYPE})"))
    with pytest.raises(TegulaError, match="out of"):
        model.profile({"x": np.zeros_like(X)}, timing_only=True)


def test_timing_only_refuses_a_branch_on_the_arrays_data():
    branch = f"""%flag = task.view %y at 0 : {TYPE} -> memref<i1>
        task.if %flag {{
          task.copy %y to %z : {TYPE} -> {TYPE}
        }} else {{
          task.copy %x to %z : {TYPE} -> {TYPE}
        }}"""
    with pytest.raises(TegulaError, match="depends on data from the NPU"):
        compiled(chain(after=branch)).profile({"x": X}, timing_only=True)


@pytest.mark.parametrize(
    "options", [["--check"], ["--strict"], ["-o", "y.npy"], ["--expect", "y=y.npy"]]
)
def test_timing_only_gives_nothing_to_check_or_save(options):
    outcome = tegula_command("run", "model.onnx", "--timing-only", *options)
    assert outcome.status == 2 and "--timing-only" in outcome.err.splitlines()[-1]


@pytest.fixture(scope="module")
def decoder():
    text = """(float[1, 16] x, float[past, 16] before) => (float[1, 16] y, float[total, 16] after) {
        after = Concat <axis = 0> (before, x)
        axes = Constant <value_ints = [0]> ()
        y = ReduceSum(after, axes)
    }"""
    return tegula.compile(model_of(text), target="npu1", state={"after": "before"})


def test_a_state_advances_without_its_data(decoder):
    inputs, state = {"x": np.ones((1, 16), np.float32)}, decoder.state()
    decoder.profile(inputs, state=state, timing_only=True)
    state.skip(1023)
    profile = decoder.profile(inputs, state=state, timing_only=True)
    assert state.length == 1025 and sum(x.operations for x in profile.layers) >= 1024 * 16
    uses = (
        lambda: decoder.run(inputs, state=state.copy()),
        state.arrays,
        lambda: pickle.dumps(state),
    )
    for use in uses:
        with pytest.raises(TegulaError, match="the contents of this state are not known"):
            use()
    state.reset()
    np.testing.assert_array_equal(decoder.run(inputs, state=state)["y"], inputs["x"])


def test_the_command_times_a_late_step(decoder, tmp_path):
    decoder.save(file := tmp_path / "decoder.tgm")
    outcome = tegula_command("run", file, "--timing-only", "--state-length", 500, "--json")
    assert outcome.status == 0, outcome.err
    assert sum(x["operations"] for x in json.loads(outcome.out)["launches"]) >= 500 * 16


@pytest.mark.full
def test_a_derived_design_takes_as_long_in_each_kind_of_run():
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 32, 32), np.int8)
    model = tegula.compile(graph_module(matmul, a, b), target="npu1", force_npu=True)
    modes = {"timing_only": True}, {"strict": True}, {}
    timed, strict, plain = (model.profile({"arg0": a, "arg1": b}, **mode) for mode in modes)
    assert simulated(timed) == simulated(strict) == simulated(plain) != []
    np.testing.assert_array_equal(strict.outputs["out0"], a @ b)


@pytest.mark.full
def test_a_models_buckets_take_turns_on_one_array():
    text = "(float[n, 16] x) => (float[n, 16] y) { y = Softmax(x) }"
    model = tegula.compile(model_of(text), target="npu1", dims={"n": [1, 4]}, force_npu=True)
    runs = (model.profile({"x": np.ones((n, 16), np.float32)}) for n in (1, 1, 4, 1, 1))
    assert [x.simulated_configure_seconds > 0 for x in runs] == [True, False, True, True, False]
