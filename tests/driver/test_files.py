"""The `.tgm` file."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from harness import BASELINE, graph_module, key_pair, model_of, run, tegula_command, tegula_opt
from onnx import numpy_helper
from saved_files import with_value

import tegula
from tegula.backends.cpu import native
from tegula.backends.cpu.blocking import Blocking, BlockingProblem, derived
from tegula.support.devices.cpu import cpu_named
from tegula.support.sizes import Size
from tegula.support.storage import signing
from tegula.support.tensors.elements import BF16, F8E4M3FN, F32, I4, TensorSpec, convert

RNG = np.random.default_rng(0)
WEIGHT, TABLE = (RNG.standard_normal(shape, np.float32) for shape in ((67, 83), (50, 67)))
FOREIGN = "x86-64" if BASELINE == "arm64" else "neoverse-n1"
CONTROL = """(int64 n, float[3] x) => (float[3] y, float[3] same) <int64 two={2}, int64 zero={0}> {
    same = Identity(x)
    y = Loop(n, "", x) <body = g (int64 i, bool go, float[3] p) => (bool on, float[3] q) {
        on = Identity(go)  rest = Mod(i, two)  even = Equal(rest, zero)
        q = If(even) <then_branch = a () => (float[3] r) { r = Add(p, x) },
                      else_branch = b () => (float[3] s) { s = Mul(p, x) }> }>
}"""


def embedding():
    model = model_of("(int64[n] ids) => (float[n, 83] y) { e = Gather(t, ids)  y = MatMul(e, w) }")
    model.graph.initializer.extend(map(numpy_helper.from_array, (WEIGHT, TABLE), "wt"))
    return model


def assert_embeds(model, count, atol=1e-4):
    ids = np.arange(count) * 7 % 50
    np.testing.assert_allclose(run(model, ids)[0], TABLE[ids] @ WEIGHT, atol=atol, strict=True)


def through_a_file(model, folder):
    model.save(folder / "m.tgm")
    return tegula.load(folder / "m.tgm")


@pytest.fixture(scope="module")
def compiled():
    return tegula.compile(embedding(), dims={"n": [16, 24]}, pad={"ids": 0})


@pytest.fixture(scope="module")
def saved(compiled, tmp_path_factory):
    compiled.save(path := tmp_path_factory.mktemp("saved") / "m.tgm")
    return path


@pytest.fixture
def rewritten(saved, tmp_path):
    def rewrite(member, *keys, value, original=saved):
        return with_value(original, tmp_path / "other.tgm", member, *keys, value=value)

    return rewrite


def test_a_loaded_model_is_the_saved_one_and_compiles_nothing(compiled, saved, monkeypatch):
    monkeypatch.delattr(native, "machine_code")
    model = tegula.load(saved)
    assert (model.inputs, model.outputs) == (compiled.inputs, compiled.outputs)
    assert [x.launches for x in model.reports] == [x.launches for x in compiled.reports]
    for count in (0, 5, 16, 17, 24):
        assert_embeds(model, count)
    with pytest.raises(tegula.TegulaError, match="compiled for n=16 or n=24"):
        run(model, np.zeros(25, np.int64))
    with pytest.raises(tegula.TegulaError, match=r"'make_e': error: index 50 is out of range"):
        run(model, [50])


def test_a_new_process_runs_it_without_the_compiler(tmp_path):
    tegula.compile(embedding(), dims={"n": 1}, precision="bf16").save(tmp_path / "m.tgm")
    script = """import sys, tegula
print(tegula.load("m.tgm").run({"ids": [3]})["y"][0, 0])
assert not {"xdsl", "onnx", "ml_dtypes"} & sys.modules.keys()"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == pytest.approx((TABLE @ WEIGHT)[3, 0], abs=0.2)


def test_weights_are_stored_once_and_shared(compiled, saved):
    with zipfile.ZipFile(saved) as archive:
        assert archive.testzip() is None
        sizes = [x.file_size for x in archive.infolist() if x.filename.startswith("weights/")]
    assert len([size for size in sizes if size > 1000]) == 2
    for model in (compiled, tegula.load(saved)):
        first, second = (
            {x.ctypes.data for x in program.runnable.constants if x.nbytes > 1000}
            for program in model._dispatcher.ahead
        )
        assert first == second and len(first) == 2
    assert all(address % 64 == 0 for address in first)


@pytest.mark.parametrize("name", ["x86-64", "x86-64-v3", "x86-64-v4", "sapphirerapids", "apple-m1"])
def test_on_any_cpu_buckets_pack_a_weight_alike(name):
    cpu = cpu_named(name)
    for k, n in ((384, 384), (384, 1536), (1536, 384)):
        problems = (
            BlockingProblem(m, k, n, cpu.vector_bytes // 4, 4, 0, True) for m in (32, 64, 128)
        )
        blockings = [derived(Blocking(), problem, cpu, 1, 1) for problem in problems]
        # Blocks of K follow each other in a panel, so only their padding shows in its bytes.
        assert len({(each.vectors, -k % each.depth) for each in blockings}) == 1


def test_buckets_that_cut_a_deep_weight_differently_share_it():
    x = TensorSpec((Size.named("n"), 8192), F32)
    weight = np.random.default_rng(0).random((8192, 64), np.float32)
    module = graph_module(lambda x: x @ x.graph.constant(weight), x)
    model = tegula.compile(module, dims={"n": [24, 128]})
    assert len({x.runnable.constants[0].ctypes.data for x in model._dispatcher.ahead}) == 1


def test_saving_again_gives_the_same_bytes(saved, tmp_path):
    tegula.load(saved).save(tmp_path / "copy.tgm")
    tegula.compile(embedding(), dims={"n": [16, 24]}, pad={"ids": 0}).save(tmp_path / "anew.tgm")
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {saved.read_bytes()}


def test_eight_threads_share_one_model(saved):
    model = tegula.load(saved, threads=2)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: assert_embeds(model, number % 25), range(200)))


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX")
def test_a_kill_during_a_save_leaves_the_old_file_whole(saved, tmp_path):
    (old := tmp_path / "old.tgm").write_bytes(b"the old file")
    script = f"""import os, signal, zipfile, tegula
model = tegula.load({str(saved)!r})
zipfile.ZipFile.close = lambda archive: os.kill(os.getpid(), signal.SIGKILL)
model.save("old.tgm")"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False)
    assert done.returncode == -signal.SIGKILL and old.read_bytes() == b"the old file"


def test_a_loaded_model_outlives_the_replacement_of_its_file(compiled, tmp_path):
    model = through_a_file(compiled, tmp_path)
    tegula.compile(graph_module(lambda x: x + x, "3xf32")).save(tmp_path / "m.tgm")
    assert_embeds(model, 16)


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_a_loaded_model_does_not_change_with_its_file(target, tmp_path):
    model = through_a_file(tegula.compile(embedding(), target=target, dims={"n": 16}), tmp_path)
    path = tmp_path / "m.tgm"
    for contents in (bytes(path.stat().st_size), b""):
        path.write_bytes(contents)
        assert_embeds(model, 16)


def test_a_mapped_model_uses_the_pages_of_its_file(saved, tmp_path):
    (path := tmp_path / "m.tgm").write_bytes(data := saved.read_bytes())
    model = tegula.load(path, mapped=True)
    assert_embeds(model, 16)
    with path.open("r+b") as file:
        file.seek(data.index(TABLE[1].tobytes()))
        file.write(bytes(TABLE[1].nbytes))
    assert not run(model, [1])[0].any()
    with pytest.raises(tegula.TegulaError, match="could change after its signature is checked"):
        tegula.load(saved, mapped=True, trusted_key=key_pair(tmp_path, "key")[1])


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o775])
def test_replacing_a_file_keeps_its_mode(mode, compiled, tmp_path):
    compiled.save(path := tmp_path / "m.tgm")
    (link := tmp_path / "latest.tgm").symlink_to(path)
    path.chmod(mode)
    os.utime(path, (1, 1))
    private, _ = key_pair(tmp_path, "key")
    compiled.save(link, sign=private)
    assert tegula_command("sign", path, "--key", private).status == 0
    assert (path.stat().st_mode & 0o777, link.is_symlink()) == (mode, True)
    assert path.stat().st_mtime > 1


def test_a_save_replaces_only_a_saved_model(compiled, tmp_path):
    (source := tmp_path / "m.onnx").write_bytes(data := embedding().SerializeToString())
    with pytest.raises(tegula.TegulaError, match="a model is not saved over it"):
        compiled.save(source)
    assert source.read_bytes() == data
    (other := tmp_path / "model.bin").touch()
    for _ in range(2):
        compiled.save(other)
    assert_embeds(tegula.load(other), 16)


def test_a_signed_save_that_fails_leaves_the_old_file(compiled, tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    private, public = key_pair(tmp_path, "key")
    compiled.save(path := tmp_path / "m.tgm", sign=private)
    with monkeypatch.context() as scope, pytest.raises(KeyboardInterrupt):
        scope.setattr(signing, "_message", interrupted)
        compiled.save(path, sign=private)
    assert_embeds(tegula.load(path, trusted_key=public), 16)
    assert not list(tmp_path.glob("*.part"))


@pytest.mark.parametrize("name", ["m.onnx", "m.mlir"])
def test_a_file_names_no_folder_of_its_maker(name, tmp_path):
    (folder := tmp_path / 'secret "é" folder').mkdir()
    (folder / "m.onnx").write_bytes(embedding().SerializeToString())
    assert tegula_opt(folder / "m.onnx", "--dim", "n=5", "-o", folder / "m.mlir").status == 0
    precision = tegula.Precision("int8", samples=[{"ids": np.arange(5)}])
    dims = {"n": 5} if name == "m.onnx" else {}
    model = through_a_file(tegula.compile(folder / name, dims=dims, precision=precision), tmp_path)
    assert b"secret" not in (tmp_path / "m.tgm").read_bytes()
    with pytest.raises(tegula.TegulaError, match="index 50 is out of range") as caught:
        run(model, [50] * 5)
    assert caught.value.place.startswith(f"{name}:")


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_branches_loops_and_copies_are_saved(target, tmp_path, caplog):
    model, x = tegula.compile(model_of(CONTROL), target=target), np.float32([1, -2, 3])
    loaded = through_a_file(model, tmp_path)
    for iterations in (0, 3):
        np.testing.assert_array_equal(run(loaded, iterations, x), run(model, iterations, x))
    assert not caplog.records


@pytest.mark.full
@pytest.mark.parametrize("dedicates", [False, True])
def test_a_model_for_an_npu_loads_from_its_lowered_ir(dedicates, tmp_path, caplog):
    passes = tegula.pipeline("force-npu,npu2")
    passes = passes.insert("npu-dedicate{always=true}", before="npu-pad") if dedicates else passes
    model = through_a_file(tegula.compile(embedding(), passes=passes, dims={"n": 16}), tmp_path)
    assert_embeds(model, 16, atol=0.5)
    assert "npu2" in {launch.device for launch in model.report.launches} and not caplog.records
    if dedicates:  # An overlay's stream of weights has no description by which to unpack it.
        assert "1 of them packed" in tegula_command("inspect", tmp_path / "m.tgm").out


@pytest.mark.parametrize("element", [BF16, F8E4M3FN, I4], ids=str)
def test_narrow_types_are_saved(element, tmp_path):
    table = convert(np.arange(-7, 8, 0.5, np.float32), element)
    module = graph_module(lambda i: i.graph.constant(table).op("gather", i, axis=0), "2xi64")
    (picked,) = run(through_a_file(tegula.compile(module), tmp_path), [1, 29])
    assert (picked.dtype, picked.tobytes()) == (table.dtype, table[[1, 29]].tobytes())


@pytest.mark.parametrize(("precision", "atol"), [("keep", 1e-4), ("bf16", 0.2)])
def test_code_for_another_cpu_is_compiled_again(precision, atol, tmp_path, caplog):
    foreign = tegula.compile(embedding(), dims={"n": 16}, cpu=FOREIGN, precision=precision)
    with pytest.raises(tegula.TegulaError, match="cannot run here"):
        assert_embeds(foreign, 16)
    model = through_a_file(foreign, tmp_path)
    assert "1 of them packed" in tegula_command("inspect", tmp_path / "m.tgm").out
    assert f"compiling again for n=16: code for {FOREIGN}" in caplog.text
    assert model.report.precision == precision
    caplog.clear()
    assert_embeds(through_a_file(model, tmp_path), 16, atol)
    assert not caplog.records


def test_code_of_another_release_is_compiled_again(rewritten, caplog):
    assert_embeds(tegula.load(rewritten("manifest.json", "code_version", value=0)), 20)
    assert "this release cannot use code from" in caplog.text


TABLES = "buckets/0/tables.json"


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("manifest.json", "format_version"), 99, "format version 99, but this release reads up"),
        (("manifest.json", "schema_version"), 99, "operator schema 99, but this release reads up"),
        (("manifest.json", "buckets"), [], "there is no bucket"),
        (("manifest.json", "inputs"), "ids", "in 'inputs', 'ids' stands where a list is expected"),
        (("manifest.json", "buckets", 0, "weights", 0), "../../x", "damaged"),
        (("manifest.json", "padding", "trims", 0, "axis"), 2, "an axis to trim does not exist"),
        ((TABLES, "slots", -1, "spec", "shape"), [1 << 40, 1 << 40], "is impossible"),
        ((TABLES, "slots", 0, "spec", "shape"), [17], "is impossible"),
        ((TABLES, "slots", 1, "where"), -1, "is impossible"),
        ((TABLES, "tasks", 0, "kernel"), 9, "names what does not exist"),
        ((TABLES, "tasks", 0, "slots", 0), 99, "names what does not exist"),
        ((TABLES, "outputs"), [0], "the outputs are not those of the signature"),
    ],
)
def test_a_newer_or_inconsistent_file_is_refused(rewritten, place, value, message):
    with pytest.raises(tegula.TegulaError, match=message):
        tegula.load(rewritten(*place, value=value))


def test_an_inconsistent_general_file_is_refused(rewritten, tmp_path):
    text = """(float[n, 4] x) => (float[4, 4] y) {
        a = Softmax<axis=0>(x)  t = Transpose(a)  b = Softmax<axis=0>(t)  y = MatMul(b, a) }"""
    tegula.compile(model_of(text)).save(general := tmp_path / "general.tgm")
    tables = json.loads(zipfile.ZipFile(general).read(TABLES))
    stacked = next(n for n, slot in enumerate(tables["slots"]) if slot["kind"] == "stacked")
    for place, value, message in (
        ((TABLES, "slots", stacked, "above"), [stacked], "stacked on itself"),
        ((TABLES, "slots", stacked, "above"), [0], "is impossible"),
        ((TABLES, "slots", 0, "spec", "shape", 0), {"#ccuo.size": "2 * n"}, "is impossible"),
        ((TABLES, "slots", 0, "spec", "shape", 0), {"#ccuo.size": "n +"}, "is not a size"),
        ((TABLES, "tasks", 0, "sizes"), [], "names what does not exist"),
        ((TABLES, "tasks", 0, "sizes"), [0], "names what does not exist"),
        (("manifest.json", "buckets", 0, "typical"), {}, "does not fit the signature"),
        (("manifest.json", "buckets", 0, "guards"), [{"that": "n"}], "is not a condition"),
    ):
        with pytest.raises(tegula.TegulaError, match=f"damaged.*{message}"):
            tegula.load(rewritten(*place, value=value, original=general))


def test_damage_is_refused_unless_it_is_harmless(saved, tmp_path):
    data, path, refused = saved.read_bytes(), tmp_path / "damaged.tgm", 0
    for position in [*range(0, len(data), len(data) // 50), *range(len(data) - 900, len(data), 9)]:
        path.unlink(missing_ok=True)
        path.write_bytes(data[:position] + bytes([data[position] ^ 0x81]) + data[position + 1 :])
        try:
            model = tegula.load(path, threads=1)
        except tegula.TegulaError as error:
            refused += error.place == str(path)
        else:
            assert_embeds(model, 16)
    assert refused > 60


@pytest.mark.parametrize(
    ("kept", "message"), [(0, "not a .tgm file"), (5000, "cut short"), (-1, "cut short")]
)
def test_a_short_file_is_refused(saved, tmp_path, kept, message):
    (tmp_path / "short.tgm").write_bytes(saved.read_bytes()[:kept])
    with pytest.raises(tegula.TegulaError, match=message):
        tegula.load(tmp_path / "short.tgm")


def test_the_check_of_the_weights_can_be_left_out(saved, tmp_path):
    path = tmp_path / "m.tgm"
    path.write_bytes(saved.read_bytes().replace(TABLE[1].tobytes(), TABLE[2].tobytes()))
    with pytest.raises(tegula.TegulaError, match=r"'weights/\w+' does not match its checksum"):
        tegula.load(path)
    assert_embeds(tegula.load(path, check_weights=False), 3)


def test_what_is_compiled_at_run_time_cannot_be_saved(tmp_path):
    with pytest.raises(tegula.TegulaError, match=r'(?s)no sizes for n.*dims=\{"n": \[...\]\}'):
        tegula.compile(embedding(), target="npu2").save(tmp_path / "m.tgm")
    assert not list(tmp_path.iterdir())


def test_the_commands(saved, tmp_path):
    source, file, ids = tmp_path / "m.onnx", tmp_path / "m.tgm", tmp_path / "ids.npy"
    source.write_bytes(embedding().SerializeToString())
    made = tegula_command("compile", source, "-o", file, "--dim", "n=4,16", "--pad", "ids=0")
    assert (made.status, made.err) == (0, "") and "n=16: " in made.out

    np.save(ids, np.arange(5))
    np.save(tmp_path / "y.npy", TABLE[:5] @ WEIGHT)
    for options, size in (
        ([], 4),
        (["--dim", "n=7"], 16),
        (["--input", f"ids={ids}", "--expect", f"y={tmp_path / 'y.npy'}"], 16),
    ):
        facts = json.loads(tegula_command("run", file, "--check", "--json", *options).out)
        assert facts["dims"] == {"n": size} and all(x["passed"] for x in facts["checks"])

    shown = tegula_command("inspect", file, "--details").out
    assert all(x in shown for x in ("ids: i64[n]", "ids=0", "from its tables", "tasks of bucket 1"))
    facts = json.loads(tegula_command("inspect", file, "--json").out)
    assert facts["buckets"][1]["tables"]["tasks"][0]["launch"]["stream"] == "host"
    assert "ccuo.matmul" in tegula_command("inspect", file, "--emit", "graph").out

    for arguments, message in (
        (["run", file, "--dim", "n=17"], "compiled for n=4 or n=16"),
        (["run", file, "--target", "npu2"], "--target has no use"),
        (["compile", source, "-o", file, "--target", "npu2"], "give sizes for n"),
        (["compile", source, "-o", tmp_path / "other.onnx"], "must end in .tgm"),
        (["compile", saved, "-o", file], "compiled already"),
        (["inspect", source], "not a .tgm file"),
        (["inspect", tmp_path], "cannot read the file"),
    ):
        refused = tegula_command(*arguments)
        assert refused.status == 1 and message in refused.err


@pytest.mark.full
def test_minilm_in_three_buckets(minilm, tmp_path):
    pad = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), 0)
    one = tegula.compile(minilm, dims={"batch_size": 1, "sequence_length": 32})
    one.save(tmp_path / "one.tgm")
    dims = {"batch_size": 1, "sequence_length": [32, 64, 128]}
    model = through_a_file(tegula.compile(minilm, dims=dims, pad=pad), tmp_path)
    single, triple = ((tmp_path / name).stat().st_size for name in ("one.tgm", "m.tgm"))
    assert triple <= 1.1 * single <= 1.1 * 1.05 * Path(minilm).stat().st_size

    session = onnxruntime.InferenceSession(minilm)

    def check(length):
        ids = np.random.default_rng(length).integers(0, 30522, (1, length))
        inputs = dict(zip(pad, (ids, np.ones_like(ids), np.zeros_like(ids)), strict=True))
        (expected,) = session.run(None, inputs)
        np.testing.assert_allclose(*model.run(inputs).values(), expected, atol=1e-4)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, [1, 20, 32, 33, 64, 65, 100, 128] * 2))
