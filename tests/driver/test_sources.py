"""Models on the Hub, and weights in other files."""

import shutil
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
from harness import model_of, run, tegula_command, tegula_opt
from huggingface_hub import errors

import tegula
from tegula.lowering.from_onnx import OnnxModel

X, COMMIT = np.float32([1, 2]), "c0ffee00" * 5
EVERYWHERE = """(float[2] x, bool c) => (float[2] y) <float[2] w = {1, 2}> {
    a = Add(x, w)
    b = If(c) <then_branch = t () => (float[2] r) <float[2] u = {10, 20}> { r = Add(a, u) },
               else_branch = e () => (float[2] s) { s = Identity(a) }>
    y = my.shift(b, c)
}
<domain: "my", opset_import: ["": 18]>
shift (x, c) => (y) {
    k = Constant<value = float[2] {100, 200}>()
    a = Add(x, k)
    y = If(c) <then_branch = t () => (float[2] r) <float[2] v = {1000, 2000}> { r = Add(a, v) },
               else_branch = e () => (float[2] s) { s = Identity(a) }>
}"""


def save(folder, **entries):
    """With one external weight each in the graph, a branch, a function and the function's branch."""
    model, data = model_of(EVERYWHERE), b""
    graph, body = model.graph, model.functions[0].node
    branches = graph.node[1].attribute[0].g, body[2].attribute[0].g
    for tensor in (*(each.initializer[0] for each in (graph, *branches)), body[0].attribute[0].t):
        own = {"location": "data/weights", "offset": len(data), "length": 8} | entries
        data += np.float32(tensor.float_data).tobytes()
        tensor.ClearField("float_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in own.items():
            if value is not None:
                tensor.external_data.add(key=key, value=str(value))
    (folder / "data").mkdir(parents=True)
    (folder / "data" / "weights").write_bytes(data)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def assert_has_all_weights(source):
    (y,) = run(tegula.compile(source, target="reference"), X, np.array(True))
    assert y.tolist() == [1112, 2224]


def failure(kind):
    """The constructors of the Hub's errors want an HTTP response."""
    return kind.__new__(kind, "a cause\nand more")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves the folder `me/net` through a cache of links, and lists what it is asked for."""
    save(tmp_path / "me" / "net" / "onnx")
    (tmp_path / "blobs").mkdir()
    asked = []

    def download(repository, file, revision):
        asked.append((file, revision))
        if not (tmp_path / repository).exists():
            raise failure(errors.RepositoryNotFoundError)
        if revision == "lost":
            raise failure(errors.RevisionNotFoundError)
        if not (tmp_path / repository / file).exists():
            raise failure(errors.EntryNotFoundError)
        if not (link := tmp_path / "snapshots" / COMMIT / file).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(shutil.copy(tmp_path / repository / file, tmp_path / "blobs"))
        return str(link)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return asked


def test_external_data_loads_in_subgraphs_and_functions(tmp_path):
    assert_has_all_weights(save(tmp_path))


def test_a_model_lists_its_files(tmp_path):
    assert OnnxModel.load(save(tmp_path)).files == [tmp_path / "m.onnx", tmp_path / "data/weights"]
    assert not OnnxModel.of(model_of(EVERYWHERE)).files


@pytest.mark.parametrize("length", [None, 0])
@pytest.mark.parametrize("kind", ["FLOAT", "BFLOAT16", "BOOL", "INT4", "UINT2"])
@pytest.mark.parametrize("count", [3, 4099])
def test_external_data_without_a_length_has_that_of_its_shape(count, kind, length, tmp_path):
    model = model_of("() => (float[n] y) { y = Cast<to=1>(w) }", opset=25)
    values = np.arange(count) % 2
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind))
    tensor = onnx.numpy_helper.from_array(values.astype(dtype), "w")
    (tmp_path / "data").write_bytes(tensor.raw_data + b"the next tensor")
    onnx.external_data_helper.set_external_data(tensor, "data", length=length)
    tensor.ClearField("raw_data")
    model.graph.initializer.append(tensor)
    (path := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert run(tegula.compile(path, target="reference"))[0].tolist() == values.tolist()


def scaling(factor, count):
    model = model_of("(float[n,1] x) => (float[n,m] y) { y = Mul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(count, factor, "f4"), "w"))
    return model


@pytest.mark.parametrize("count", [1, 5000])
def test_a_model_does_not_change_with_its_proto(count):
    proto, x = scaling(2, count), np.ones((3, 1), "f4")
    model, prepared = (
        f(proto, target="reference") for f in (tegula.compile, tegula.backend.prepare)
    )
    proto.graph.initializer[0].raw_data = bytes(4 * count)
    proto.graph.node[0].op_type = "Add"
    assert (run(model, x)[0] == 2).all()
    assert (prepared.run([x])[0] == 2).all()


@pytest.mark.parametrize("is_external", [False, True])
def test_a_model_does_not_change_with_its_files(is_external, tmp_path):
    onnx.save(scaling(2, 5000), path := tmp_path / "m.onnx", save_as_external_data=is_external)
    model = tegula.compile(path, target="reference")
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    assert (run(model, np.ones((3, 1), "f4"))[0] == 2).all()


@pytest.mark.parametrize("count", [1, 100, 5000])
def test_a_digest_follows_the_weights_and_not_their_source(count, tmp_path):
    onnx.save(scaling(2, count), path := tmp_path / "m.onnx", save_as_external_data=True)
    same, other = (OnnxModel.of(scaling(factor, count)).digest() for factor in (2, 3))
    assert OnnxModel.load(path).digest() == same != other


def test_a_model_that_is_replaced_while_it_is_read_is_refused(tmp_path):
    def replacing(location):
        onnx.save(scaling(2, 1), path)
        return tmp_path / location

    with pytest.raises(tegula.TegulaError, match="has changed while it was read"):
        OnnxModel.load(path := save(tmp_path), locate=replacing)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "../other"}, "not a relative path within the model's folder"),
        ({"location": "data/../../other"}, "not a relative path within the model's folder"),
        ({"location": "..\\other"}, "not a relative path within the model's folder"),
        ({"location": "OTHER"}, "not a relative path within the model's folder"),
        ({"location": ""}, "not a relative path within the model's folder"),
        ({"location": "link"}, "a link that leads out of the model's folder"),
        ({"location": "lost"}, "external data 'lost': there is no such file"),
        ({"location": "data"}, "there is no such file"),
        ({"location": "a\0b"}, "cannot read its external data"),
        ({"offset": -8}, "the offset of 'w' is '-8'"),
        ({"length": 2**60}, f"it has 32 bytes, but 'w' ends at byte {2**60}"),
        ({"length": 4}, "the data of 'w' is damaged"),
    ],
)
def test_bad_external_data_is_refused(entries, message, tmp_path):
    (other := tmp_path / "other").write_bytes(bytes(32))
    path = save(tmp_path / "model", **{k: other if v == "OTHER" else v for k, v in entries.items()})
    (path.parent / "link").symlink_to(other)
    with pytest.raises(tegula.TegulaError, match=message):
        tegula.read(path)


@pytest.mark.parametrize(
    ("written", "revision"),
    [("", None), ("@v1.0", "v1.0"), ("@refs/pr/3", "refs/pr/3"), ("@a%2Fb", "a/b")],
)
def test_a_model_is_fetched_with_the_external_data_of_its_commit(hub, written, revision):
    assert_has_all_weights(f"hf://me/net{written}/onnx/m.onnx")
    assert hub == [("onnx/m.onnx", revision), ("onnx/data/weights", COMMIT)]


def test_a_model_loads_from_the_hubs_cache_of_links(hub, tmp_path):
    assert_has_all_weights(Path("hf://me/net/onnx/m.onnx"))
    assert_has_all_weights(tmp_path / "snapshots" / COMMIT / "onnx" / "m.onnx")


def moved(file, to):
    to.parent.mkdir(parents=True, exist_ok=True)
    file.rename(to)
    file.symlink_to(to)
    return to


def cached(cache, shared):
    """As the Hub's cache has it, with these of its files in the store that repositories share."""
    model = save(cache / "models--me--net" / "snapshots" / COMMIT)
    for file in (model, model.parent / "data" / "weights"):
        blob = moved(file, cache / "models--me--net" / "blobs" / file.name)
        if file.name in shared:
            moved(blob, cache / "blobs" / file.name[:2] / file.name)
    (cache / "blobs" / ".huggingface-shared-blobs").write_text("1\n")
    return model


@pytest.mark.parametrize("shared", [["m.onnx"], ["weights"], ["m.onnx", "weights"]])
def test_a_model_loads_from_the_hubs_shared_store(shared, tmp_path):
    assert_has_all_weights(cached(tmp_path, shared))


@pytest.mark.parametrize("blob", ["models--me--net/blobs/weights", "blobs/we/weights"])
def test_a_blob_may_not_lead_out_of_the_cache(blob, tmp_path):
    model = cached(tmp_path, ["weights"])
    moved(tmp_path / blob, tmp_path / "private" / "notes")
    with pytest.raises(tegula.TegulaError, match="a link that leads out of the model's folder"):
        tegula.read(model)


def test_nothing_is_fetched_from_outside_the_models_folder(hub, tmp_path):
    save(tmp_path / "me" / "net" / "bad", location="../onnx/data/weights")
    with pytest.raises(tegula.TegulaError, match="within the model's folder"):
        tegula.read("hf://me/net/bad/m.onnx")
    assert len(hub) == 1


def test_the_commands_take_a_model_on_the_hub(hub):
    model = "hf://me/net/onnx/m.onnx"
    assert "ccuo.if" in tegula_opt(model).out
    assert model in tegula_command("run", model, "--target", "reference").out
    assert "nothing to reduce" in tegula_command("reduce", model, "-p", "cse").err


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("hf://me/net", "is named hf://OWNER/REPO/FILE.onnx, or"),
        ("hf://me/net/onnx/m.onnx@main", "hf://OWNER/REPO@REVISION/FILE.onnx"),
        ("hf://me/nets/m.onnx", "the repository me/nets does not exist"),
        ("hf://me/net@lost/onnx/m.onnx", "the repository me/net has no revision 'lost'"),
        ("hf://me/net/m.onnx", "the repository me/net has no file 'm.onnx'"),
        ("hf://me/net/bad/m.onnx", "data 'lost': the repository me/net has no file 'bad/lost'"),
    ],
)
def test_what_the_hub_lacks_gets_one_message(hub, model, message, tmp_path):
    save(tmp_path / "me" / "net" / "bad", location="lost")
    for result in (tegula_command("run", model), tegula_opt(model)):
        assert (result.status, result.err.count("\n")) == (1, 1)
        assert result.err.startswith(f"{model}: error: ")
        assert message in result.err


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(tegula.TegulaError, match=r"pip install 'tegula\[hub\]'"):
        tegula.read("hf://me/net/m.onnx")


@pytest.mark.full
def test_a_model_on_the_real_hub():
    model = tegula.compile("hf://Xenova/all-MiniLM-L6-v2@main/onnx/model.onnx")
    assert [port.name for port in model.outputs] == ["last_hidden_state"]
