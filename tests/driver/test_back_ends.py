import dataclasses
import sys
from pathlib import Path

import numpy as np
import pytest
from back_ends import keep, layer, made_up, places
from harness import ROOT, graph_module, run

import tegula
from tegula import kernel
from tegula.driver import registry
from tegula.passes.targets import standing
from tegula.passes.targets.certificate import FULL_RUN, Failure, read_certificate
from tegula.passes.targets.hashing import syntax_hash
from tegula.passes.targets.standing import covers, uncertified
from tegula.tools.certification.certifier import planned

pytestmark = pytest.mark.usefixtures("offer")
FAILED = [Failure("stress", "conv", "f32", "it is wrong", ["matmul"])]


@pytest.fixture
def unshipped(monkeypatch):
    for name, target in registry.OWN_TARGETS.items():
        monkeypatch.setitem(
            registry.OWN_TARGETS, name, dataclasses.replace(target, certificate=None)
        )


def test_a_back_end_gets_what_it_declares_and_survives_a_file(offer, tmp_path):
    offer("blas")
    keep(made_up("blas"))
    module, operands, expected = layer()
    tegula.compile(module, target="blas").save(tmp_path / "m.tgm")
    model = tegula.load(tmp_path / "m.tgm")
    assert [(x.device, x.operators) for x in model.report.launches] == [("blas", ("matmul",)), ("cpu", ("neg",))]  # fmt: skip
    np.testing.assert_array_equal(run(model, *operands)[0], expected)
    tegula.apply(integers := layer(np.int32)[0], "set-target{target=blas},negotiate")
    assert "tegula.device" not in str(integers)


def test_auto_takes_the_best_real_device_that_is_present_current_and_certified(offer):
    def chosen():
        return tegula.pipeline("auto").passes[0].target

    for name, field in ("absent", "available=lambda: False"), ("modelled", "simulated=True"), ("low", "priority=-1"):  # fmt: skip
        offer(name, ("schema_version=1", f"schema_version=1, {field}"))
        keep(made_up(name))
    offer("old", ("schema_version=1", "schema_version=0"))
    keep(made_up("old"))
    offer("broken", ("import numpy as np", "import a_missing_driver"))
    offer("blas")
    assert chosen() == "cpu"
    keep(made_up("blas"))
    assert chosen() == "blas"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("schema_version=1", "schema_version=0"), "knows operator schema 0, but the model has schema 1"),
        (("schema_version=1", "schema_version=1, available=lambda: False"), "has no device"),
        (("schema_version=1", "schema_version=1, stages={'plaec': []}"), "did you mean 'place'"),
        (("import numpy as np", "import a_missing_driver"), "raised ModuleNotFoundError"),
        (("TARGET =", "TARGET = 1,"), "must be a tegula.Target"),
        (('{"matmul": [', '{"matmull": ['), "did you mean 'matmul'"),
        (('"f64"', '"f65"'), "unknown type of matmul 'f65'"),
        (('{"matmul": [', '{"linear": ['), "must declare its parts"),
    ],
)  # fmt: skip
def test_a_bad_declaration_is_refused(offer, edit, message):
    offer("bad", edit)
    with pytest.raises(tegula.TegulaError, match=message):
        tegula.pipeline("bad")
        planned(registry.target_named("bad"), None, 0)


def test_a_certificate_follows_the_code_and_not_its_comments(offer):
    source = offer("blas")
    target, text = registry.target_named("blas"), source.read_text()
    keep(made_up("blas", syntax_hash=syntax_hash(target)))
    source.write_text(text.replace('"""', '"""Reworded. ', 1).replace("\n", "  # Why.\n\n"))
    assert uncertified(target) is None
    source.write_text(text.replace(" @ ", " * "))
    assert "source has changed" in uncertified(target).reason


@pytest.mark.parametrize("name", ["cpu", "gpu", "npu2"])
def test_what_decides_the_code_is_among_the_sources(name, monkeypatch):
    """Every module of a lower level that runs while a layer is lowered and emitted."""
    monkeypatch.setenv("TEGULA_KERNEL_CACHE_MB", "0")
    monkeypatch.setenv("TEGULA_GPU_DEVICE", "generic")
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    ran, sources = set(), [*registry.target_named(name).sources]
    sources += registry.target_named("cpu").sources if name == "gpu" else []
    module = graph_module(lambda a: (a @ a).op("exp"), "64x64xf32")
    sys.setprofile(lambda frame, *_: ran.add(frame.f_code.co_filename))
    try:
        tegula.compile(module, target=name, force_npu=name == "npu2")
    finally:
        sys.setprofile(None)
    levels = [
        ROOT / folder for folder in ("dialects", "passes", "lowering", f"backends/{name[:3]}")
    ]
    deciding = [x for x in map(Path, ran) if x.parent not in levels[:3] and any(map(x.is_relative_to, levels))]  # fmt: skip
    assert len(deciding) > 30
    assert not [x for x in deciding if not any(map(x.is_relative_to, sources))]


@pytest.mark.parametrize("is_checkout", [True, False])
def test_an_edit_keeps_tier_3_only_in_a_checkout(is_checkout, offer, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(standing, "covers", lambda *_: False)
    standing._remind_to_certify.cache_clear()
    if not is_checkout:
        monkeypatch.setattr(standing, "_ROOT", tmp_path)
    assert places(tegula.compile(layer()[0])) == [("cpu", 3 if is_checkout else 2)]
    assert ["certif" in record.getMessage() for record in caplog.records] == [True]


def test_a_certificate_without_a_syntax_hash_follows_the_text_and_not_its_line_ends(offer):
    source = offer("blas")
    target, text = registry.target_named("blas"), source.read_bytes()
    keep(made_up("blas"))
    source.write_bytes(text.replace(b"\n", b"\r\n"))
    assert uncertified(target) is None
    source.write_bytes(text + b"# An edit.\n")
    assert "source has changed" in uncertified(target).reason


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (None, "no certificate"),
        ({"source_hash": "sha256:0"}, "has changed"),
        ({"complete": False}, "partial run"),
        ({"failures": FAILED}, "for matmul: they have failed"),
    ],
)
def test_tier_2_replaces_what_is_not_certified_with_one_warning(unshipped, caplog, changes, reason):
    if changes:
        keep(made_up("cpu", **changes))
    module = graph_module(lambda a, b: [a @ b, b @ a], "5x7xf32", "7x5xf32")
    a, b = np.arange(70, dtype=np.float32).reshape(2, 5, 7)
    model = tegula.compile(module)
    assert places(model) == [("cpu", 2)] * 2
    np.testing.assert_array_equal(run(model, a, b.T.copy())[1], b.T @ a)
    assert [reason in record.getMessage() for record in caplog.records] == [True]


def test_other_kernels_and_a_users_schedule_stay(unshipped, caplog):
    module = graph_module(lambda a: a @ a, "8x8xf32")
    keep(made_up("cpu", failures=[dataclasses.replace(FAILED[0], kernels=["attention"])]))
    assert places(tegula.compile(module)) == [("cpu", 3)]
    keep(made_up("cpu", failures=FAILED))
    kernel.schedule("matmul")(lambda k, cpu: k.unroll("k"))
    assert places(tegula.compile(module)) == [("cpu", 3)]
    assert not caplog.records


def test_an_uncertified_npu_leaves_everything_to_the_host(unshipped, caplog):
    keep(made_up("cpu"))
    module = graph_module(lambda a, x: [a @ a, x.op("exp")], "64x64xi8", "64x64xf32")
    model = tegula.compile(module, target="npu2", force_npu=True)
    assert {launch.device for launch in model.report.launches} == {"cpu"}
    assert len(caplog.records) == 1


@pytest.mark.full
@pytest.mark.parametrize("name", ["cpu", "gpu", "npu1", "npu2"])
def test_the_shipped_certificates_are_current(name):
    target = registry.target_named(name)
    advice = (
        f"the certificate of '{name}' is stale: run 'make certify{'-gpu' if name == 'gpu' else ''}'"
    )
    assert target.certificate.exists(), advice
    certificate = read_certificate(target.certificate)
    assert covers(certificate, target), advice
    assert (certificate.verdict, certificate.cases >= FULL_RUN) == ("passed", True)
