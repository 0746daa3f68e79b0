"""A decoder whose cache stays on the NPU, against the same model on the reference target."""

import copy
import pickle

import numpy as np
import pytest
from harness import model_of

import tegula

HEADS, WIDTH = 2, 8
_NEW, _OLD = f"float[1, {HEADS}, tokens, {WIDTH}]", f"float[1, {HEADS}, past, {WIDTH}]"
_ALL = f"float[1, {HEADS}, total, {WIDTH}]"
STEP = f"""({_NEW} q, {_NEW} k, {_NEW} v, {_OLD} old_k, {_OLD} old_v)
    => ({_NEW} y, {_ALL} new_k, {_ALL} new_v) {{
    y, new_k, new_v = Attention<is_causal=1>(q, k, v, "", old_k, old_v)
}}"""
OPTIONS = {"state": {"new_*": "old_*"}, "precision": "keep"}


def compiled(target, tokens, **options):
    source = model_of(STEP, opset=23)
    return tegula.compile(source, target=target, dims={"tokens": tokens}, **OPTIONS, **options)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("decoder") / "step.tgm"
    compiled("npu1", [1, 4], force_npu=True).save(path)
    return tegula.load(path)


@pytest.fixture(scope="module")
def reference():
    return compiled("reference", [1, 4])


def rows(seed, count):
    return np.random.default_rng(seed).standard_normal((1, HEADS, count, WIDTH), np.float32)


def states(length, *models):
    return [x.state({"old_k": rows(1, length), "old_v": rows(2, length)}) for x in models]


def assert_steps_agree(model, state, reference, expected, *counts):
    """Gives the last step's profile."""
    for count in counts:
        inputs = {name: rows([state.length, n], count) for n, name in enumerate("qkv")}
        profile = model.profile(inputs, state=state, strict=True)
        wanted = reference.run(inputs, state=expected)["y"]
        np.testing.assert_allclose(profile.outputs["y"], wanted, 1e-5, 1e-5)
    for name, array in expected.arrays().items():
        np.testing.assert_array_equal(state.arrays()[name], array)
    return profile


@pytest.mark.full
def test_a_step_is_one_dispatch_and_copies_no_cache(model, reference):
    seconds, copied = [], []
    for length in (0, 1100):
        state, expected = states(length, model, reference)
        profile = assert_steps_agree(model, state, reference, expected, 4, 1)
        assert profile.dispatches == 1
        copies = [x.launch for x in profile.timings if not x.simulated]
        assert {launch.kernel for launch in copies} == {"copy"}
        copied.append(sum(launch.bytes for launch in copies))
        seconds.append(sum(x.seconds for x in profile.timings if x.simulated))
    assert copied[0] == copied[1]
    assert seconds[0] < seconds[1]


@pytest.mark.full
def test_a_state_is_doubled_copied_rewound_and_pickled(model, reference):
    state, expected = states(1, model, reference)
    assert_steps_agree(model, state, reference, expected, 1)
    for clone in copy.copy, lambda x: pickle.loads(pickle.dumps(x)):
        assert_steps_agree(model, clone(state), reference, clone(expected), 4)
    state, expected = states(126, model, reference)
    assert_steps_agree(model, state, reference, expected, 1)
    for each in state, expected:
        each.rewind(3)
    assert_steps_agree(model, state, reference, expected, 4, 1)
    with pytest.raises(tegula.TegulaError, match="compiled for tokens=1 or"):
        model.run(dict.fromkeys("qkv", rows(0, 2)), state=state)
    assert_steps_agree(model, state, reference, expected, 1)


@pytest.mark.full
def test_a_cache_is_filled_to_its_capacity():
    model = compiled("npu1", 1, capacity={"past": 3}, force_npu=True)
    reference = compiled("reference", 1, capacity={"past": 3})
    state, expected = model.state(), reference.state()
    assert assert_steps_agree(model, state, reference, expected, 1, 1, 1).dispatches == 1
    with pytest.raises(tegula.TegulaError, match="the state is full"):
        model.run(dict.fromkeys("qkv", rows(0, 1)), state=state)


@pytest.mark.full
def test_a_cache_that_the_host_reads_is_written_there():
    text = f"""({_NEW} k, {_OLD} old_k) => (int64[1, {HEADS}, 1, {WIDTH}] y, {_ALL} new_k) {{
        doubled = Add(k, k)  new_k = Concat<axis=2>(old_k, doubled)  y = ArgMax<axis=2>(new_k)
    }}"""
    options = OPTIONS | {"dims": {"tokens": 1}, "force_npu": True}
    model = tegula.compile(model_of(text), target="npu1", **options)
    state = model.state({"old_k": rows(1, 300)})
    profile = model.profile({"k": rows(2, 1)}, state=state)
    cache = np.concatenate([rows(1, 300), 2 * rows(2, 1)], axis=2)
    np.testing.assert_array_equal(profile.outputs["y"], cache.argmax(2, keepdims=True))
    copies = [x.launch.bytes for x in profile.timings if x.launch.kernel == "copy"]
    assert sum(copies) < cache.nbytes


@pytest.mark.full
def test_a_mask_whose_length_has_a_name_of_its_own_needs_no_further_program():
    text = f"""({_NEW} q, {_NEW} k, {_NEW} v, bool[1, seen] mask, {_OLD} old_k, {_OLD} old_v)
        => ({_NEW} y, {_ALL} new_k, {_ALL} new_v) {{
        y, new_k, new_v = Attention(q, k, v, mask, old_k, old_v)
    }}"""
    source, options = model_of(text, opset=23), OPTIONS | {"dims": {"tokens": 1}}
    model = tegula.compile(source, target="npu1", force_npu=True, **options)
    reference = tegula.compile(source, target="reference", **options)
    for length in (0, 5, 300):
        state, expected = states(length, model, reference)
        inputs = {name: rows([length, n], 1) for n, name in enumerate("qkv")}
        inputs["mask"] = np.arange(length + 1)[None] % 3 != 1
        profile = model.profile(inputs, state=state, strict=True)
        wanted = reference.run(inputs, state=expected)["y"]
        np.testing.assert_allclose(profile.outputs["y"], wanted, 1e-5, 1e-5)
        assert profile.dispatches == 1
    (report,) = model.reports
    assert {x.device for x in report.launches if {"attention", "scatter"} & {*x.operators}} == {
        "npu1"
    }
