"""Models with a state: the object, its options, its file and the example."""

import copy
import dataclasses
import json
import pickle
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import onnx
import pytest
from decoders import PAIRS, decoder, step_inputs
from harness import ROOT, graph_module, model_of, tegula_command

import tegula
from tegula.backends.runtime.archive import Archive, write_archive
from tegula.driver.recompiling import recompiled

IDS = np.random.default_rng(0).integers(0, 11, (1, 10))
OPTIONS = {"state": PAIRS, "capacity": {"past": 10}, "dims": {"batch": 1}}
EMPTY = np.zeros((1, 2, 0, 8))
RECURRENT = """(float[batch, 3] x, float[batch, 3] h) => (float[batch, 3] y, float[batch, 3] next) {
    sum = Add(h, x)  next = Tanh(sum)  y = Sub(next, h)
}"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    onnx.save(decoder("optimum"), folder / "decoder.onnx")
    flags = ["--dim", "batch=1", "--state", "present.*=past.*", "--capacity", "past=10"]
    outcome = tegula_command("compile", folder / "decoder.onnx", "-o", folder / "m.tgm", *flags)
    assert outcome.status == 0, outcome.err
    return folder / "m.tgm"


@pytest.fixture(scope="module")
def model(saved):
    return tegula.load(saved)


@pytest.fixture(scope="module")
def whole():
    """The logits of all of IDS, from one run without a state."""
    plain = tegula.compile(decoder("optimum"), target="reference")
    inputs = step_inputs(plain.inputs, IDS, 0) | {"past.key": EMPTY, "past.value": EMPTY}
    return plain.run(inputs)["logits"]


def step(model, state, ids):
    return model.run(step_inputs(model.inputs, ids, state.length), state=state)["logits"]


def assert_goes_on(model, state, whole, *chunks):
    for size in chunks:
        span = slice(state.length, state.length + size)
        np.testing.assert_allclose(step(model, state, IDS[:, span]), whole[:, span], 1e-4, 1e-5)


def test_the_signature_is_what_a_caller_gives_and_gets(model):
    assert [str(port) for port in (*model.inputs, *model.outputs)] == [
        "ids: i64[1, tokens]",
        "mask: i64[1, total]",
        "positions: i64[1, tokens]",
        "logits: f32[1, tokens, 11]",
    ]


def addresses(state):
    return [held.buffer.ctypes.data for held in state._store.held]


def test_steps_of_any_length_never_move_the_buffers(model, whole):
    before = addresses(state := model.state())
    assert_goes_on(model, state, whole, 5, 1, 3, 1)
    assert addresses(state) == before
    assert repr(state) == "<tegula.State of 2 arrays, 10 of 10 positions filled>"


def test_all_buckets_share_a_state(whole):
    options = OPTIONS | {"dims": {"batch": [1, 2], "tokens": [1, 4]}, "target": "reference"}
    model = tegula.compile(decoder("optimum"), **options)
    assert_goes_on(model, model.state(), whole, 4, 1, 4)
    with pytest.raises(tegula.TegulaError, match="compiled for batch=1, tokens=1 or"):
        step(model, model.state(), IDS[:, :2])


def test_a_full_state_is_an_error_and_stays_usable(model, whole):
    assert_goes_on(model, state := model.state(), whole, 4, 4)
    with pytest.raises(tegula.TegulaError, match=r"full: it holds 8 of 10 .* this step adds 4"):
        step(model, state, IDS[:, :4])
    assert_goes_on(model, state, whole, 1, 1)


def test_a_cache_in_f16_stays_in_place_beside_a_bias():
    cache = "float16[1, 2, past, 4]"
    source = model_of(f"""(float16[1, n, 8] x, float16[24] b, {cache} k, {cache} v)
        => (float16[1, n, 8] y, float16[1, 2, total, 4] keys, float16[1, 2, total, 4] values) {{
        y, keys, values = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, b, "", "", k, v)
    }}""")
    source.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    model = tegula.compile(source, target="reference", state={"keys": "k", "values": "v"})
    x, bias = np.ones((1, 3, 8), np.float16), np.repeat(np.arange(3, dtype=np.float16), 8)
    model.run({"x": x, "b": bias}, state=(state := model.state()))
    state.rewind(1)
    assert [array.ravel().tolist() for array in state.arrays().values()] == [[2] * 8, [3] * 8]


def test_a_model_that_is_compiled_by_value_keeps_a_state_and_warns_once(caplog):
    source = model_of("""(float[n, 4] x, int64[1] axes, float[p, 4] past) => (float[?] y, float[t, 4] all) {
        all = Concat<axis=0>(past, x)  y = ReduceSum<keepdims=0>(all, axes)
    }""", opset=18)  # fmt: skip
    model = tegula.compile(source, target="reference", state={"all": "past"})
    state, rows = model.state(), np.arange(12, dtype=np.float32).reshape(3, 4)
    for step, axis in enumerate((0, 1, 0)):
        y = model.run({"x": rows[step : step + 1], "axes": [axis]}, state=state)["y"]
        np.testing.assert_array_equal(y, rows[: step + 1].sum(axis))
    assert caplog.text.count("each new value is compiled for") == 1


def test_rewinding_resetting_copying_and_restoring(model, whole):
    assert_goes_on(model, state := model.state(), whole, 4)
    others = state.copy(), copy.copy(state), copy.deepcopy(state), model.state(state.arrays())
    step(model, state, 10 - IDS[:, 4:8])
    for other in others:
        assert_goes_on(model, other, whole, 1, 4)
    state.rewind(3)
    state.arrays()["past.key"][...] = 0
    assert state.arrays()["past.value"].shape == (1, 2, 3, 8)
    assert_goes_on(model, state, whole, 4, 1)
    state.reset()
    assert_goes_on(model, state, whole, 1, 4)
    for length in (6, -1, 1.0, None):
        with pytest.raises(tegula.TegulaError, match="a state of length 5 cannot be rewound"):
            state.rewind(length)


def test_each_thread_has_its_own_state(model, whole):
    def generate(number):
        for _ in range(5):
            assert_goes_on(model, model.state(), whole, *[[1] * 10, [4, 1, 4]][number % 2])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(generate, range(8)))


def test_threads_that_share_a_state_take_turns():
    text = "(float[1] x, float[n] past) => (present, y) { present = Concat<axis=0>(past, x) y = Size(past) }"  # fmt: skip
    model = tegula.compile(model_of(text), state={"present": "past"}, capacity={"n": 200})
    state = model.state()
    with ThreadPoolExecutor(4) as pool:
        places = list(pool.map(lambda n: model.run({"x": [n]}, state=state)["y"], range(200)))
    assert state.arrays()["past"][np.array(places)].tolist() == list(range(200))


def test_wrong_calls(model):
    state, inputs = model.state(), step_inputs(model.inputs, IDS[:, :1], 0)
    plain = tegula.compile(model_of(RECURRENT), target="reference")
    foreign = tegula.compile(model_of(RECURRENT), target="reference", state={"next": "h"}, dims={"batch": 1})  # fmt: skip
    long = {name: np.zeros((1, 2, 11, 8)) for name in state.arrays()}
    calls = {
        "make one with model.state": lambda: model.run(inputs),
        "must be one from model.state": lambda: model.run(inputs, state={}),
        "another model's": lambda: model.run(inputs, state=foreign.state()),
        "'mask' has 2 along 'total', but must have 1": lambda: model.run(inputs | {"mask": [[1, 1]]}, state=state),
        "no input 'past.key'": lambda: model.run(inputs | state.arrays(), state=state),
        "index 99 is out of range": lambda: step(model, state, np.int64([[99]])),
        "'past.value' is missing": lambda: model.state({"past.key": np.zeros((1, 2, 0, 8))}),
        "11 positions, but the capacity is 10": lambda: model.state(long),
        "has no state": plain.state,
        "takes no state": lambda: plain.run({}, state=state),
    }  # fmt: skip
    for message, call in calls.items():
        with pytest.raises(tegula.TegulaError, match=message):
            call()
    assert state.length == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": None}, "no outputs are paired"),
        ({"state": ["present.key"]}, "state must map outputs to inputs"),
        ({"state": {}}, "at least one output"),
        ({"state": {"past.*": "present.*"}}, "no output matches 'past.*'; the outputs are logits"),
        ({"state": {"present.*": "pest.*"}}, "no input 'pest.key' .*did you mean 'past.key'"),
        ({"state": {"present.*": "past.key"}}, "the same number of"),
        ({"state": {"present.key": "past.key", "present.value": "past.key"}}, "'past.key' is paired twice"),
        ({"state": {"present.key": "ids"}, "capacity": None}, "output 'present.key' is .* but its input 'ids' is"),
        ({"capacity": None, "dims": {"batch": 1, "tokens": 1, "past": 3, "total": 4}}, r"is 1x2x4x8xf32(.|\n)*if past grows"),
        ({"capacity": 10}, "capacity must map"),
        ({"capacity": {"pest": 10}}, "unknown dimension 'pest'"),
        ({"capacity": {"past": 0}}, "must be from 1 to"),
        ({"capacity": {"total": 10}}, "no input of the state has the dimension 'total'"),
        ({"capacity": {"past": 10, "total": 11}}, "the same capacity"),
        ({"capacity": {"past": 10, "batch": 10}}, "grows along one axis"),
        ({"dims": {"batch": 1, "tokens": 1, "past": 10}}, "'past' grows with the state"),
        ({"pad": {"ids": 0}}, "cannot be padded"),
    ],
)  # fmt: skip
def test_wrong_options(options, message):
    with pytest.raises(tegula.TegulaError, match=message):
        tegula.compile(decoder("optimum"), target="reference", **OPTIONS | options)


def test_a_state_needs_neither_sizes_nor_a_capacity(whole):
    model = tegula.compile(decoder("optimum"), state=PAIRS, target="reference")
    assert_goes_on(model, state := model.state(), whole, 3, 7)
    state.reset()
    np.testing.assert_allclose(step(model, state, IDS[[0, 0]]), whole[[0, 0]], 1e-4, 1e-5)
    assert (len(model.reports), state.length, state.capacity) == (1, 10, 0)


def test_the_caller_may_hold_a_part_of_the_cache(whole):
    options = OPTIONS | {"state": {"present.key": "past.key"}, "target": "reference"}
    model = tegula.compile(decoder("optimum"), **options)
    state, values = model.state(), EMPTY
    for start in (0, 5):
        inputs = step_inputs(model.inputs, IDS[:, start : start + 5], start)
        logits, values = model.run(inputs | {"past.value": values}, state=state).values()
    np.testing.assert_allclose(logits, whole[:, 5:], 1e-4, 1e-5)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_state_that_does_not_grow(target, tmp_path):
    options = {"target": target, "state": {"next": "h"}, "dims": {"batch": 2}}
    tegula.compile(model_of(RECURRENT), **options).save(tmp_path / "m.tgm")
    model = tegula.load(tmp_path / "m.tgm")
    state, h = model.state({"h": np.ones((2, 3))}), np.ones((2, 3))
    for x in np.random.default_rng(0).standard_normal((3, 2, 3), np.float32):
        y = model.run({"x": x}, state=state)["y"]
        np.testing.assert_allclose(y, -h + (h := np.tanh(h + x)), atol=1e-6)
    with pytest.raises(tegula.TegulaError, match="each step overwrites 'h'"):
        state.rewind(0)
    kept = state.copy()
    state.reset()
    assert not state.arrays()["h"].any()
    np.testing.assert_allclose(kept.arrays()["h"], h, atol=1e-6)


def test_ir_may_have_a_state_and_what_it_writes_in_part_stays_in_place():
    def write(table, row, at):
        table = table.op("dynamic_update_slice", row, at, axis=0)
        return table, table.reduce("add", [0])

    module = graph_module(write, "4x3xf32", "1x3xf32", "i64")
    state = (model := tegula.compile(module, state={"out0": "arg0"})).state()
    before = addresses(state)
    sums = [
        model.run({"arg1": [[n] * 3], "arg2": n % 2}, state=state)["out1"][0] for n in (1, 2, 3)
    ]
    assert (sums, addresses(state)) == ([1, 3, 5], before)


COUNTS = """(float[4] counts, int64[2] at, int64 pick) => (float y, float[4] next)
    <float[2] step={1, 1}> { next = ScatterElements<reduction="add">(counts, at, step)
    y = Gather(next, pick) }"""


def counter(text=COUNTS, **options):
    return tegula.compile(model_of(text), state={"next": "counts"}, **options)


@pytest.mark.parametrize(
    "wrong", [{"pick": 9}, {"at": [2, 9]}], ids=["after a write", "within one"]
)
def test_a_failed_call_leaves_the_state_as_it_was(wrong):
    state, inputs = (model := counter()).state(), {"at": [0, 1], "pick": 0}
    for count in (1, 2):
        assert model.run(inputs, state=state)["y"] == count
        for _ in range(2):
            with pytest.raises(tegula.TegulaError, match="index 9 is out of range"):
                model.run(inputs | wrong, state=state)
            assert state.arrays()["counts"].tolist() == [count, count, 0, 0]


def test_a_state_suits_only_its_own_graph_and_weights():
    inputs, state = {"at": [0, 1], "pick": 0}, counter(target="reference").state()
    assert counter().run(inputs, state=state)["y"] == 1
    for text in (COUNTS.replace("{1, 1}", "{5, 1}"), COUNTS.replace('"add"', '"max"')):
        other = counter(text, target="reference")
        with pytest.raises(tegula.TegulaError, match="another model's, with other graph or weig"):
            other.run(inputs, state=state)
        assert other.state(state.arrays()).arrays()["counts"].tolist() == [1, 1, 0, 0]


def test_a_pickled_state_goes_on_in_another_compile(model, whole):
    assert_goes_on(model, state := model.state(), whole, 4, 1)
    other = tegula.compile(decoder("optimum"), **OPTIONS | {"dims": {}}, target="reference")
    assert_goes_on(other, pickle.loads(pickle.dumps(state)), whole, 3)
    assert_goes_on(model, state, whole, 4)


def test_a_file_is_compiled_again_from_its_graph(saved, whole, monkeypatch, caplog):
    archive = Archive(saved)
    appends = recompiled(archive, archive.programs[0], "reference", 1).access.appends
    assert [append.length for append in appends] == ["past + tokens"] * 2
    monkeypatch.setattr("tegula.driver.loading.CODE_VERSION", -1)
    model = tegula.load(saved)
    assert "compiling again" in caplog.text
    assert_goes_on(model, model.state(), whole, 4, 1)


def test_a_file_runs_without_the_compiler(saved):
    script = f"""if True:
        import sys, tegula
        state = (model := tegula.load({str(saved)!r})).state()
        model.run({{"ids": [[1]], "mask": [[1]], "positions": [[0]]}}, state=state)
        print(state.length, [name for name in ("xdsl", "onnx") if name in sys.modules])
    """
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"1 []"


def test_the_commands_show_and_run_a_state(saved):
    shown = " ".join(tegula_command("inspect", saved).out.split())
    assert "input mask: i64[1, total]" in shown
    assert "state 2 arrays; past grows up to 10" in shown
    assert "present.key to past.key: f32[1, 2, past, 8], and 1 more like it" in shown
    assert "a run appends in place to 2 of the state's arrays" in shown
    assert json.loads(tegula_command("inspect", saved, "--json").out)["state"]["capacity"] == 10
    outcome = tegula_command("run", saved, "--dim", "tokens=4", "--check")
    assert outcome.status == 0, outcome.err
    assert "logits" in outcome.out and "present" not in outcome.out


def test_the_example_generates_what_runs_without_a_state_do():
    proto = decoder("dynamo")
    for names in (node.input for node in proto.graph.node):
        names[:] = ["input_ids" if name == "ids" else name for name in names]
    proto.graph.input[0].name = "input_ids"
    model = tegula.compile(proto, target="reference", **OPTIONS)
    greedy = runpy.run_path(str(ROOT / "examples" / "generate.py"))["greedy"]
    tokens = [*IDS[0, :5], *islice(greedy(model, IDS[0, :5].tolist()), 5)]
    inputs = {"input_ids": [tokens]} | model.state().arrays()
    logits = tegula.compile(proto, target="reference").run(inputs)["logits"]
    assert logits[0, 4:-1].argmax(1).tolist() == tokens[5:]


def test_a_precision_is_calibrated_on_samples_that_start_from_an_empty_state(whole):
    proto = decoder("optimum")
    sample = step_inputs(proto.graph.input, IDS, 0)
    precision = tegula.Precision("int8", activations="calibrated", samples=[sample])
    model = tegula.compile(proto, target="reference", precision=precision, **OPTIONS)
    error = abs(step(model, model.state(), IDS[:, :4]) - whole[:, :4]).max()
    assert 1e-4 < error < 0.05 * abs(whole).max()
    assert model.report.accuracy.outputs[0].name == "logits"


def test_a_file_whose_state_does_not_fit_its_programs_is_refused(saved, tmp_path):
    archive = Archive(saved)
    manifest, first = archive.manifest, archive.manifest.state.pairs[0]
    for change in (
        {"pairs": [dataclasses.replace(first, input="other")]},
        {"pairs": [dataclasses.replace(first, axis=7)]},
        {"capacity": -1},
        {"past": ["other"]},
        {"total": ["other"]},
        {"length": "other"},
    ):
        layout, path = dataclasses.replace(manifest.state, **change), tmp_path / "m.tgm"
        write_archive(path, manifest.inputs, manifest.outputs, None, layout, archive.programs)
        with pytest.raises(tegula.TegulaError, match=r"damaged.*state"):
            tegula.load(path)
