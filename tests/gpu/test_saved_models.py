"""`.tgm` files with a GPU's code."""

import json
import subprocess
import sys
import zipfile

import fake_opencl
import numpy as np
import pytest
from decoders import PAIRS, VOCABULARY, decoder, step_inputs
from harness import model_of, run, tegula_command
from onnx import numpy_helper
from saved_files import with_value

import tegula
from tegula.backends.gpu.opencl import chosen_device
from tegula.backends.runtime import container
from tegula.driver import recompiling

machine = fake_opencl.machine
TABLE = np.random.default_rng(0).standard_normal((50, 24), np.float32)
TABLES, CODE = "buckets/0/tables.json", "buckets/0/device.bin"
MIXED = """(int64 n, float[k] x, double[k] d) => (float[k] y, double[k] e) {
    y = Loop(n, "", x) <body = g (int64 i, bool go, float[k] p) => (bool on, float[k] q) {
        on = Identity(go)  q = Mul(p, x) }>
    wide = Cast<to = 11>(y)  e = Add(wide, d) }"""


def lookup():
    model = model_of("(int64[n] ids) => (float[n, 24] y) { e = Gather(t, ids)  y = Softmax(e) }")
    model.graph.initializer.append(numpy_helper.from_array(TABLE, "t"))
    return model


def assert_looks_up(model, count):
    powers = np.exp(TABLE[ids := np.arange(count) * 7 % 50])
    np.testing.assert_allclose(run(model, ids)[0], powers / powers.sum(1, keepdims=True), 1e-5, strict=True)  # fmt: skip


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Written on a machine without pyopencl."""
    path = tmp_path_factory.mktemp("saved") / "m.tgm"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "pyopencl", None)
        model = tegula.compile(lookup(), target="gpu", device="sm_80")
        model.save(path)
        assert model.report.device is None
        with pytest.raises(tegula.TegulaError, match="needs pyopencl"):
            run(model, [1])
    return path


@pytest.fixture
def no_compiler(monkeypatch):
    for name in "relinked", "recompiled":
        monkeypatch.delattr(recompiling, name)


def test_it_is_inspected_without_a_driver_but_not_loaded(saved, machine, caplog):
    machine()
    text = tegula_command("inspect", saved, "--details").out
    assert all(x in text for x in ("format 3", "kernels for gpu", "they need work-groups of", "on gpu"))  # fmt: skip
    assert "__kernel" in tegula_command("inspect", saved, "--emit", "opencl").out
    with pytest.raises(tegula.TegulaError, match=r"m\.tgm: error: .*(no OpenCL driver)"):
        tegula.load(saved)
    assert not caplog.records


def test_a_release_that_knows_no_devices_refuses_it(saved, monkeypatch):
    monkeypatch.setattr(container, "FORMAT_VERSION", 2)
    with pytest.raises(tegula.TegulaError, match="format version 3, but this release reads up"):
        tegula.load(saved)


@pytest.mark.parametrize(
    ("target", "choice", "message"),
    [("gpu", "sm_90", "compiled already"), ("gpu", 5, "no device '5'"), ("cpu", 0, "compiled already")],
)  # fmt: skip
def test_a_wrong_device_is_refused(saved, machine, tmp_path, target, choice, message):
    machine(fake_opencl.A10)
    if target == "cpu":
        tegula.compile(lookup()).save(saved := tmp_path / "cpu.tgm")
    with pytest.raises(tegula.TegulaError, match=message):
        tegula.load(saved, device=choice)


def test_tables_that_confuse_the_memories_are_refused(saved, tmp_path):
    tables = json.loads(zipfile.ZipFile(saved).read(TABLES))

    def first(part, **facts):
        return part, next(n for n, x in enumerate(tables[part]) if facts.items() <= x.items())

    launch, copy = (first("tasks", kind=kind, on_device=True) for kind in ("launch", "copy"))
    operand = "slots", tables["tasks"][launch[1]]["slots"][-1]
    for keys, value, message in [
        ((*operand, "device"), "host", "cannot reach|cannot be in|impossible"),
        ((*operand, "device"), "tpu", "cannot be in the memory of 'tpu'|impossible"),
        ((*first("slots", kind="constant"), "device"), "gpu", "cannot be in the memory"),
        ((*launch, "on_device"), False, "names what does not exist"),
        ((*launch, "kernel"), -1, "names what does not exist"),
        ((*copy, "kernel"), 0, "names what does not exist"),
        ((*first("tasks", kind="wait"), "on_device"), True, "names what does not exist"),
        ((*launch, "launch", "stream"), "other", "no event orders the two"),
        (("device",), None, "do not fit the device"),
    ]:
        with pytest.raises(tegula.TegulaError, match=message):
            tegula.load(with_value(saved, tmp_path / "other.tgm", TABLES, *keys, value=value))


@pytest.mark.full
def test_a_new_process_runs_it_at_any_size_without_the_compiler(saved, tmp_path):
    script = f"""import sys, tegula
model = tegula.load({str(saved)!r}, device=0)
print(model.run({{"ids": [3, 4]}})["y"][1, 0], model.report.device)
assert not {{"xdsl", "onnx", "llvmlite"}} & sys.modules.keys()"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    value, device = printed.strip().split(" ", 1)
    assert float(value) == pytest.approx(np.exp(TABLE[4, 0]) / np.exp(TABLE[4]).sum(), 1e-5)
    assert device == chosen_device().listed.identity
    model = tegula.load(saved)
    for count in 0, 1, 300:
        assert_looks_up(model, count)
    with pytest.raises(tegula.TegulaError, match="index 50 is out of range"):
        run(model, [50])
    model.save(tmp_path / "again.tgm")
    assert (tmp_path / "again.tgm").read_bytes() == saved.read_bytes()


@pytest.mark.full
def test_the_command_checks_it_and_names_the_device(saved):
    outcome = tegula_command("run", saved, "--dim", "n=5", "--device", 0, "--check", "--profile")
    assert outcome.status == 0 and f"on {chosen_device(0).listed.identity}" in outcome.out
    assert ("which is a CPU" in outcome.out) == (chosen_device(0).listed.kind == "cpu")
    assert "GOP/s, f32 FMA" in outcome.out
    kernels = json.loads(tegula_command("run", saved, "--profile", "--json").out)["profile"]
    (softmax,) = (each for each in kernels if "softmax" in each["kernel"])
    assert 0 < softmax["share_of_peak"] < 1


@pytest.mark.full
def test_a_forked_child_is_refused_at_once(saved, monkeypatch, no_compiler):
    monkeypatch.setattr(chosen_device(0), "_process", 0)
    with pytest.raises(tegula.TegulaError, match="after a fork"):
        tegula.load(saved)
    assert "gpu" not in {device.target for device in tegula.devices()}


@pytest.mark.full
@pytest.mark.parametrize(
    ("member", "keys", "value", "reason"),
    [
        (CODE, ["features"], ["sm_999"], "lacks: the feature sm_999"),
        (CODE, ["kernels", 0, "launches", 0, "threads"], 1 << 20, "1048576 threads in a work-group"),
        (CODE, ["kernels", 0, "launches", 0, "local_bytes"], 1 << 30, "bytes of local memory"),
        (CODE, ["kernels"], [], "lacks a kernel"),
        ("manifest.json", ["code_version"], 0, "cannot use code"),
    ],
)  # fmt: skip
def test_what_cannot_run_here_is_compiled_again_and_says_why(saved, tmp_path, caplog, member, keys, value, reason):  # fmt: skip
    model = tegula.load(with_value(saved, tmp_path / "other.tgm", member, *keys, value=value))
    assert [reason in record.getMessage() for record in caplog.records] == [True]
    assert_looks_up(model, 3)
    assert {launch.device for launch in model.report.launches} == {"gpu"}


@pytest.mark.full
def test_buckets_are_padded(tmp_path, no_compiler):
    options = {"dims": {"n": [4, 16]}, "pad": {"ids": 0}}
    tegula.compile(lookup(), target="gpu", **options).save(tmp_path / "m.tgm")
    model = tegula.load(tmp_path / "m.tgm")
    for count in 3, 4, 9:
        assert_looks_up(model, count)


@pytest.mark.full
def test_a_loop_and_kernels_on_the_host_are_kept_too(tmp_path, no_compiler):
    tegula.compile(model_of(MIXED), target="gpu", device="generic").save(tmp_path / "m.tgm")
    model, x = tegula.load(tmp_path / "m.tgm"), np.arange(5, dtype=np.float32)
    y, e = run(model, np.array(2), x, np.full(5, 1e-12))
    assert {"cpu", "gpu"} == {x.device for x in model.report.launches if x.operators}
    assert (y.tolist(), e.tolist()) == ((x**3).tolist(), ((x**3).astype(float) + 1e-12).tolist())


@pytest.mark.full
def test_a_decoder_keeps_its_state(tmp_path, no_compiler):
    options = {"state": PAIRS, "dims": {"batch": 1}}
    tegula.compile(decoder("optimum"), target="gpu", **options).save(tmp_path / "m.tgm")
    models = tegula.load(tmp_path / "m.tgm"), tegula.compile(decoder("optimum"), target="reference", **options)  # fmt: skip
    states, rng = [model.state() for model in models], np.random.default_rng(0)
    for count in 5, 1, 1:
        ids, pairs = rng.integers(0, VOCABULARY, (1, count)), zip(models, states, strict=True)
        logits = [m.run(step_inputs(m.inputs, ids, s.length), state=s)["logits"] for m, s in pairs]
        np.testing.assert_allclose(*logits, 1e-4, 1e-5)


@pytest.mark.full
def test_an_installed_back_end_called_gpu_does_not_get_our_code(saved, offer, no_compiler):
    offer("gpu")
    assert_looks_up(tegula.load(saved), 3)
