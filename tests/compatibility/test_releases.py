"""A release's folder is never edited. If one of these fails, mend the product."""

import json
import logging
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import assert_round_trips, graph_module, parse, run, tegula_command, tegula_opt

import tegula
from compatibility.stored import SEPARATOR, arrays_of
from compatibility.surface import surface
from tegula.dialects.ccuo import ops
from tegula.dialects.ccuo.operators.assertions import Check
from tegula.driver import loading
from tegula.passes import Pointwise, operator, register
from tegula.support.corrections.printer import to_text

HERE = Path(__file__).parent
DIMS = {"rows": 5, "batch": 1, "tokens": 2}


def each(pattern, name="path"):
    paths = sorted(HERE.glob(pattern))
    assert paths
    return pytest.mark.parametrize(name, paths, ids=lambda path: str(path.relative_to(HERE)))


each_release = each("[0-9]*", "release")


def assert_gives_what_it_did(model, release, name, share=1e-5):
    with np.load(release / "runs.npz") as runs:
        inputs, expected = arrays_of(runs[name], model, DIMS)
    state = {"state": model.state()} if "state" in name else {}
    for actual, then in zip(model.run(inputs, **state).values(), expected.values(), strict=True):
        if then.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, then, name)
        else:
            actual, then = actual.astype(np.float64), then.astype(np.float64)
            bound = share * np.abs(then[np.isfinite(then)]).max(initial=0)
            np.testing.assert_allclose(actual, then, 0, bound, err_msg=name)


@each("*/*.tgm")
def test_a_saved_model_runs(path):
    assert_gives_what_it_did(tegula.load(path), path.parent, path.name)
    assert tegula_command("inspect", path, "--details").status == 0


@pytest.mark.full
@each("*/*.tgm")
def test_a_saved_model_is_compiled_again_once_its_code_is_out_of_date(path, monkeypatch, caplog):
    monkeypatch.setattr(loading, "CODE_VERSION", loading.CODE_VERSION + 1)
    with caplog.at_level(logging.WARNING, "tegula"):
        model = tegula.load(path)
    assert "compiling again" in caplog.text
    # Work may now be placed elsewhere, and the NPU rounds differently from the host.
    share = 3e-2 if path.name.startswith("npu") else 1e-5
    assert_gives_what_it_did(model, path.parent, path.name, share)


@pytest.mark.full
@each("*/ir/*.mlir")
def test_printed_ir_runs(path):
    assert_gives_what_it_did(tegula.compile(path), path.parents[1], path.name)


@each("*/syntax/*.mlir")
def test_a_dialect_is_read(path):
    assert_round_trips(tegula.read(path))


@each_release
def test_operators_keep_their_syntax_and_meaning(release):
    for text in (release / "operators.mlir").read_text().split(SEPARATOR):
        model = tegula.compile(parse(text), target="reference")
        assert_gives_what_it_did(model, release, re.match(r"// (\w+)", text)[1])


@each_release
def test_tuning_results_are_used(release, monkeypatch):
    def tilings(text):
        return re.findall(r"npu\.tiling = \{.*?\}", text)

    command = [release / "product.mlir", "-p", "force-npu,npu1", "--stop-after", "use-tuning"]
    expected = tilings((release / "tuned.mlir").read_text())
    assert tilings(tegula_opt(*command).out) != expected
    monkeypatch.setenv("TEGULA_CACHE", str(release))
    assert tilings(tegula_opt(*command).out) == expected


@each_release
def test_certificates_and_signatures_are_read(release, tmp_path):
    trust, certificate = ["--trusted-key", release / "public.pem"], release / "certificate.json"
    assert tegula_command("verify", release / "cpu.tgm", *trust).status == 0
    done = tegula_command("leaderboard", certificate, *trust, "-o", tmp_path / "b.html", "--json")
    assert done.status == 0, done.err
    for speed in json.loads(certificate.read_text())["speeds"]:
        assert repr(speed["operations_per_second"]) in done.out


@each("*/program.py")
def test_a_program_still_works(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path))


@pytest.mark.full
@each("*/*_program.py")
def test_a_slow_program_still_works(path, tmp_path):
    subprocess.run([sys.executable, path], cwd=tmp_path, check=True)


@each_release
def test_no_name_is_gone_and_no_new_one_is_taken_from_users(release):
    then, now = set((release / "surface.txt").read_text().splitlines()), set(surface())
    assert not then - now
    for line in now - then:
        if name := re.fullmatch(r"(?:pass|target) ([\w-]+)", line):
            ran = []
            register(lambda module, ran=ran: ran.append(module), name=name[1])
            tegula.apply(parse(""), name[1])
            assert ran, line
        elif name := re.fullmatch(r"op ccuo\.(\w+)", line):
            members = {"name": name[1], "reference": lambda *_: 0, "scalar": lambda *_: 0}
            theirs = operator(type("Theirs", (Pointwise,), members))
            assert tegula.contracts()[name[1]] is theirs


def test_an_operator_that_has_given_way_still_works_and_is_read_without_the_users():
    members = {"name": "check", "reference": lambda *_: 0, "scalar": lambda *_: 0}
    before = dict(ops._OPS)
    operator(type("Theirs", (Pointwise,), members))
    module = graph_module(lambda x, fine: x.graph.apply(Check("bad"), x, fine), "2xf32", "i1")
    text = to_text(module)
    assert "ccuo.tegula.check" in text
    for _ in ("with theirs", "without"):
        with pytest.raises(tegula.TegulaError, match="bad"):
            run(tegula.compile(parse(text)), [1, 2], False)
        ops._OPS.clear()
        ops._OPS.update(before)
