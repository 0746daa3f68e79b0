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

X = np.float32([1, 2])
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
        if not (link := tmp_path / "snapshot" / file).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(shutil.copy(tmp_path / repository / file, tmp_path / "blobs"))
        return str(link)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return asked


def test_external_data_loads_in_subgraphs_and_functions(tmp_path):
    assert_has_all_weights(save(tmp_path))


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
def test_a_model_is_fetched_with_its_external_data(hub, written, revision):
    assert_has_all_weights(f"hf://me/net{written}/onnx/m.onnx")
    assert hub == [("onnx/m.onnx", revision), ("onnx/data/weights", revision)]


def test_a_model_loads_from_the_hubs_cache_of_links(hub, tmp_path):
    assert_has_all_weights(Path("hf://me/net/onnx/m.onnx"))
    assert_has_all_weights(tmp_path / "snapshot" / "onnx" / "m.onnx")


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
