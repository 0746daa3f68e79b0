"""Damaged input must be read, or be refused with a TegulaError. From tests/:

python -m fuzzing.parsers ir|pipeline|onnx|operator|tgm --seconds 120
"""

import contextlib
import functools
import io
import json
import random
import re
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path

import onnx
from harness import ROOT, model_of, parse, tegula_command
from onnx_cases import cases

import tegula
from tegula.support.corrections.printer import to_text

from . import campaign, mutants
from .random_graphs import random_graph

SECONDS = 10
_CRASH = re.compile(r"error: .* raised \w+:")
_SAVED = """(float[n, 20] x, bool c) => (float[n, 20] y) <float[20] w = {%s}> {
    s = Mul(x, w)
    y = If(c) <then_branch = a () => (float[n, 20] r) { r = Add(s, x) },
               else_branch = b () => (float[n, 20] t) { t = Identity(s) }>
}""" % ", ".join(map(str, range(20)))  # noqa: UP031


@contextlib.contextmanager
def _may_refuse():
    """An exception that a pass has only wrapped is no refusal."""
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            yield
    except tegula.TegulaError as error:
        if _CRASH.search(str(error)):
            raise


@contextlib.contextmanager
def _file_of(data, suffix):
    with tempfile.NamedTemporaryFile(suffix=suffix) as file:
        Path(file.name).write_bytes(data)
        yield Path(file.name)


@functools.cache
@campaign.untimed()
def _lit_cases():
    """Each module of the lit suite, and the pipelines that its file runs."""
    found = []
    for path in sorted((ROOT / "tests" / "filecheck").rglob("*.mlir")):
        text = path.read_text()
        pipelines = [x.strip("'\"") for x in re.findall(r" -p ('[^']*'|\"[^\"]*\"|\S+)", text)]
        modules = (re.sub(r"//.*", "", part).strip() for part in text.split("// -----"))
        found += [(module, pipelines) for module in modules if module]
    return found


def check_ir(seed):
    """What is accepted must also print, parse back, and go through its file's passes."""
    rng = random.Random(seed)
    text, pipelines = rng.choice(_lit_cases())
    with _may_refuse():
        module = parse(mutants.of_text(rng, text))
        try:
            parse(to_text(module, generic=seed % 2 == 0))
        except tegula.TegulaError as error:
            raise AssertionError(f"it does not parse back: {error}") from None
        if pipelines:
            tegula.apply(module, rng.choice(pipelines))


@functools.cache
@campaign.untimed()
def _pipelines():
    """Each with a module that it suits."""
    own = [(text, pipeline) for text, pipelines in _lit_cases() for pipeline in pipelines]
    whole = [str(tegula.pipeline(target)) for target in ("cpu", "npu2")]
    return own + [("", text) for text in (*whole, "cpu{precision=int8 cpu=x86-64-v3}")] * 5


def check_pipeline(seed):
    rng = random.Random(seed)
    text, pipeline = rng.choice(_pipelines())
    with _may_refuse():
        passes = tegula.pipeline(mutants.of_text(rng, pipeline))
        tegula.apply(parse(text), passes)


def _import_mutant(rng, original, dims=None):
    model = onnx.ModelProto.FromString(original.SerializeToString())
    for _ in range(changes := rng.choice([0, 1, 1, 1, 1, 2, 3])):
        mutants.change_message(rng, model)
    data = model.SerializeToString()
    with _file_of(data if changes else mutants.of_bytes(rng, data), ".onnx") as path, _may_refuse():
        tegula.apply(tegula.read(path, dims=dims), "decompose")


@functools.lru_cache(1)
@campaign.untimed()
def _case(seed):
    return random_graph(seed)


def check_onnx(seed):
    case = _case(seed // 20)
    _import_mutant(random.Random(seed), case.model, case.dims[0])


@functools.cache
@campaign.untimed()
def _node_tests():
    return [case.model for name, case in cases().items() if "expanded" not in name]


def check_operator(seed):
    """On ONNX's node tests, for the attributes of every operator."""
    rng = random.Random(seed)
    _import_mutant(rng, rng.choice(_node_tests()))


@functools.cache
@campaign.untimed()
def _saved():
    with _file_of(b"", ".tgm") as path:
        tegula.compile(model_of(_SAVED), dims={"n": [2, 4]}, pad={"x": 0}).save(path)
        return path.read_bytes()


def _repacked(rng, data):
    """With a change to one member, and with checksums that agree."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    name = rng.choice([*members, *["buckets/0/tables.json", None] * len(members)])
    if name and name.endswith(".json"):
        mutants.change_json(rng, tables := json.loads(members[name]))
        members[name] = json.dumps(tables).encode()
    elif name:
        members[name] = mutants.of_bytes(rng, members[name])
    manifest["members"] = {x: {"size": len(y), "crc32": zlib.crc32(y)} for x, y in members.items()}
    if not name:
        mutants.change_json(rng, manifest)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in {"manifest.json": json.dumps(manifest), **members}.items():
            archive.writestr(name, content)
    return packed.getvalue()


def check_tgm(seed):
    """It is only opened, checked and described. Its native code is neither linked nor run."""
    rng = random.Random(seed)
    data = rng.choice([mutants.of_bytes, _repacked, _repacked, _repacked])(rng, _saved())
    with _file_of(data, ".tgm") as path:
        outcome = tegula_command("inspect", path, *rng.choice([[], ["--json"]]))
    assert outcome.status in (0, 1) and not _CRASH.search(outcome.err), outcome.err
    outcome.out.encode()


CHECKS = {
    "ir": check_ir,
    "pipeline": check_pipeline,
    "onnx": check_onnx,
    "operator": check_operator,
    "tgm": check_tgm,
}

if __name__ == "__main__":
    sys.exit(campaign.main(CHECKS, SECONDS, __doc__))
