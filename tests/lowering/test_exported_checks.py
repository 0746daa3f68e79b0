"""An exported program's guards and assertions, and what a `.pt2` file may hold."""

import collections
import dataclasses
import json
import logging
import pickle
import zipfile
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np
import pytest

import tegula
from tegula import TegulaError

pytestmark = pytest.mark.full


def exported(forward, *inputs, dims=None, keywords=None, strict=False, **members):
    import torch

    module = type("Model", (torch.nn.Module,), {"forward": forward})()
    for name, member in members.items():
        setattr(module, name, member)
    return torch.export.export(module, inputs, keywords, dynamic_shapes=dims, strict=strict)


def sources(program, folder):
    """The program itself, and its file."""
    import torch

    torch.export.save(program, folder / "model.pt2")
    return program, folder / "model.pt2"


def run(model, *sizes):
    inputs = {
        port.name: np.ones(size, "f4") for port, size in zip(model.inputs, sizes, strict=True)
    }
    return [y.tolist() for y in model.run(inputs).values()]


def test_assertions_hold_in_every_form(tmp_path):
    import torch

    def forward(self, x, y):
        torch._assert_async((x < 3).all(), "x is too large")
        torch._assert_async(x.sum() != 0)
        return y[:0], y * 2, torch.ones(1)

    for source in sources(exported(forward, torch.ones(2), torch.ones(4)), tmp_path):
        (native := tegula.compile(source)).save(tmp_path / "model.tgm")
        for model in native, tegula.load(tmp_path / "model.tgm"), tegula.compile(source, target="reference"):  # fmt: skip
            assert run(model, 2, 4) == [[], [2] * 4, [1]]
            for x, message in ([1, 3], "x is too large"), ([1, -1], "an assertion failed"):
                with pytest.raises(TegulaError, match=message) as caught:
                    model.run({"x": x, "y": np.ones(4)})
                assert Path(__file__).name in caught.value.place


@pytest.mark.parametrize("strict", [False, True])
def test_guards_hold_for_nested_arguments(tmp_path, strict):
    import torch

    def forward(self, flag, pair, *rest, named):
        is_usual = (
            pair["b"][0].shape[0] % 2 == 0 and rest[0].shape[0] < named.shape[0] and flag == 3
        )
        return pair["a"].sum() + (1 if is_usual else 100)

    auto, ones = {0: torch.export.Dim.AUTO}, torch.ones
    inputs, dims = (3, {"a": ones(3), "b": [ones(4)]}, ones(5)), torch.export.ShapesCollection()
    for x in (inputs[1]["b"][0], inputs[2], named := ones(7)):
        dims[x] = auto
    program = exported(forward, *inputs, keywords={"named": named}, dims=dims, strict=strict)
    for source in sources(program, tmp_path):
        model = tegula.compile(source, target="reference")
        assert run(model, 3, 6, 2, 3) == [4]
        for sizes in (3, 5, 2, 3), (3, 6, 3, 3):
            with pytest.raises(TegulaError, match="exported only for"):
                run(model, *sizes)
        with pytest.raises(TegulaError, match="flag"):
            model.run({port.name: np.ones(4, "f4") for port in model.inputs} | {"flag": 4})


def test_derived_sizes_ranges_and_checks_of_sizes(tmp_path):
    import torch

    def forward(self, x, y, z):
        torch._check(z.shape[0] != 5)
        torch.ops.aten._assert_tensor_metadata(y, dtype=torch.float32)
        return x.view(-1, 2).sum(1).sum() + y.sum() + z.sum()

    half = torch.export.Dim("half", min=3, max=9)
    dims = {0: 2 * half}, {0: half + 1}, {0: torch.export.Dim.AUTO}
    for source in sources(exported(forward, *map(torch.ones, (8, 5, 3)), dims=dims), tmp_path):
        model = tegula.compile(source, target="reference")
        assert run(model, 6, 4, 1) == [11]
        for sizes in (7, 4, 2), (6, 5, 2), (4, 3, 2), (20, 11, 2), (6, 4, 5):
            with pytest.raises(TegulaError, match=r"has shape|dimension|exported only for"):
                run(model, *sizes)


def test_what_a_decomposition_assumes_does_not_bind_the_program(tmp_path):
    import torch

    def forward(self, x):  # Its decomposition divides by the size.
        return torch.roll(x.cumsum(0) * self.scale, 5)

    program = exported(forward, torch.ones(8), dims=({0: torch.export.Dim.AUTO},), scale=torch.tensor(2.0))  # fmt: skip
    for source in sources(program, tmp_path):
        model = tegula.compile(source, target="reference")
        for size in (9, 3, 1, 0):
            assert run(model, size) == [program.module()(torch.ones(size)).tolist()]


def test_a_size_that_an_operator_cannot_take_is_one_error(capfd):
    import torch

    def forward(self, x):
        return x.argmax(0), x.amax(0)

    program = exported(forward, torch.ones(4), dims=({0: torch.export.Dim.AUTO},))
    logger, records = logging.getLogger("torch._subclasses.fake_tensor"), BufferingHandler(100)
    logger.addHandler(records)
    with pytest.raises(TegulaError, match="cannot take these sizes"):
        tegula.read(program, dims={"x.0": 0})
    logger.removeHandler(records)
    assert not records.buffer
    assert not capfd.readouterr().err


@dataclasses.dataclass
class Scores:
    first: object
    second: object


Pair = collections.namedtuple("Pair", "low high")


def test_ordinary_files_load(tmp_path):
    import torch
    from torch.utils import _pytree

    torch.export.register_dataclass(Scores, serialized_type_name="Scores")
    _pytree._register_namedtuple(Pair, serialized_type_name="Pair")

    def forward(self, x, *, how):
        with torch.no_grad():
            y = self.layers["a-1"](x[: x.shape[0] // 2]) + self.table + torch.tensor([1.0, 2.0])
        return Scores(y, Pair(torch.nn.functional.interpolate(x[None].mT, scale_factor=1.5), x * x.shape[0] ** 0.5))  # fmt: skip

    layers, x = torch.nn.ModuleDict({"a-1": torch.nn.Linear(3, 2)}), torch.randn(10, 3)
    dims = {"x": {0: torch.export.Dim.AUTO}, "how": None}
    program = exported(forward, x[:8], keywords={"how": "plain"}, dims=dims, layers=layers, table=torch.ones(2))  # fmt: skip
    expected = forward(type("Members", (), {"layers": layers, "table": 1}), x, how="")
    for source in sources(program, tmp_path):
        results = tegula.compile(source, target="reference").run({"x": x})
        assert list(results) == ["first", "second.low", "second.high"]
        for ours, theirs in zip(results.values(), (expected.first, *expected.second), strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-5, 1e-6)


class Touch:
    """Makes a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def edited(path, edit):
    """A copy of the file, after `edit` has changed its members, which are bytes or JSON."""
    with zipfile.ZipFile(path) as old:
        root = old.namelist()[0].partition("/")[0]
        members = {x.partition("/")[2]: old.read(x) for x in old.namelist()}
    members = {k: json.loads(v) if k.endswith(".json") else v for k, v in members.items()}
    edit(members)
    with zipfile.ZipFile(copy := path.with_name("edited.pt2"), "w") as new:
        for name, data in members.items():
            new.writestr(f"{root}/{name}", data if isinstance(data, bytes) else json.dumps(data))
    return copy


def test_a_file_runs_no_code_unless_that_is_allowed(tmp_path, monkeypatch):
    import torch

    marker, dims = tmp_path / "ran", ({0: torch.export.Dim("n")},)
    code = f"__import__('pathlib').Path('{marker}').touch()"
    program = exported(lambda self, x: self.layer(x), torch.ones(3, 2), dims=dims, layer=torch.nn.Linear(2, 2))  # fmt: skip
    _, path = sources(program, tmp_path)
    torch.save(Touch(marker), tmp_path / "pickled")
    pickled = (tmp_path / "pickled").read_bytes()
    (tmp_path / "imported_by_a_file.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)

    def graph(members):
        return members["models/model.json"]["graph_module"]["graph"]

    def weight(members):
        entry = members["data/weights/model_weights_config.json"]["config"]["layer.bias"]
        entry["use_pickle"], members[f"data/weights/{entry['path_name']}"] = True, pickled

    def constant(members):
        entry = {"path_name": "opaque_obj_0", "is_param": False, "use_pickle": True, "tensor_meta": None}  # fmt: skip
        members["data/constants/model_constants_config.json"]["config"]["c"] = entry
        members["data/constants/opaque_obj_0"] = pickle.dumps(Touch(marker))

    def size(text):
        return lambda members: graph(members)["tensor_values"]["x"]["sizes"][0]["as_expr"].update(expr_str=text)  # fmt: skip

    def samples(members):
        members["data/sample_inputs/model.pt"] = pickled

    def nesting(members):
        signature = members["models/model.json"]["graph_module"]["module_call_graph"][0][
            "signature"
        ]
        key = {"__enum__": True, "fqn": "imported_by_a_file:Kind", "name": "A"}
        leaf = {"type": None, "context": None, "children_spec": []}
        signature["out_spec"] = json.dumps([1, {"type": "builtins.dict", "context": json.dumps([key]), "children_spec": [leaf]}])  # fmt: skip

    for edit in (
        weight,
        constant,
        size(code),
        size(f"Max(1, {code!r})"),
        lambda members: members.update({"data/weights/model.pt": pickled}),
        lambda members: members["models/model.json"].update(guards_code=[code]),
        lambda members: graph(members)["nodes"][0].update(target="torch.os.system"),
        lambda members: graph(members)["nodes"][0].update(target="torch.ops.aten.from_file.default"),
        lambda members: graph(members)["inputs"][-1]["as_tensor"].update(name=f"x={code}"),
    ):  # fmt: skip
        with pytest.raises(TegulaError, match=r"could run code|cannot be checked"):
            tegula.read(edited(path, edit), dims={"x.0": 2})
        assert not marker.exists()
    for unread in (nesting, samples):
        tegula.read(edited(path, unread), dims={"x.0": 2})
        assert not marker.exists()
    monkeypatch.setenv("TEGULA_ALLOW_PICKLE", "1")
    tegula.read(path, dims={"x.0": 2})
    with pytest.raises(TegulaError):
        tegula.read(edited(path, weight), dims={"x.0": 2})
    assert marker.exists()
