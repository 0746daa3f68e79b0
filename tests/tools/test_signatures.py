import json

import numpy as np
import pytest
from back_ends import keep, made_up
from harness import graph_module, key_pair, run, tegula_command

import tegula
from tegula.backends.runtime import container
from tegula.driver import registry
from tegula.passes.targets.certificate import read_certificate
from tegula.passes.targets.standing import uncertified


def test_a_signed_model_loads_and_an_altered_one_is_refused_unread(tmp_path, monkeypatch):
    (private, public), path, x = (
        key_pair(tmp_path, "a"),
        tmp_path / "m.tgm",
        np.ones(40, np.float32),
    )
    model = tegula.compile(graph_module(lambda x: x * np.arange(40), x))
    model.save(path)
    unsigned = path.read_bytes()
    model.save(path, sign=private)
    signed, loaded = path.read_bytes(), tegula.load(path, trusted_key=public)
    assert run(tegula.load(path), x)[0][7] == 7
    path.write_bytes(bytes(len(signed)))  # In place, after the check.
    np.testing.assert_array_equal(run(loaded, x)[0], np.arange(40))

    monkeypatch.setattr(container.zipfile, "ZipFile", None)  # Nothing may be parsed.
    places = [*range(0, len(signed) - 140, 97), *range(len(signed) - 140, len(signed))]
    flipped = [signed[:n] + bytes([signed[n] ^ 1]) + signed[n + 1 :] for n in places]
    for data in (*flipped, unsigned, signed + b"\0", b"\0" + signed, signed[:-1], b""):
        path.write_bytes(data)
        with pytest.raises(tegula.TegulaError, match=r"altered|not signed"):
            tegula.load(path, trusted_key=public)


def test_the_commands_sign_again_and_tell_keys_apart(tmp_path):
    (a, a_public), (b, b_public) = key_pair(tmp_path, "a"), key_pair(tmp_path, "b")
    tegula.compile(graph_module(lambda x: -x, "3xf32")).save(model := tmp_path / "m.tgm")
    made_up("cpu").write(certificate := tmp_path / "cpu.json")
    users = {
        model: [["run"], ["inspect"]],
        certificate: [["leaderboard", "-o", tmp_path / "a.html"]],
    }
    for path, commands in users.items():
        assert [tegula_command("sign", path, "--key", key).status for key in (a, b)] == [0, 0]
        for command in (["verify"], *commands):
            assert tegula_command(*command, path, "--trusted-key", b_public).status == 0
            assert "not signed with the key" in tegula_command(*command, path, "--trusted-key", a_public).err  # fmt: skip
    assert json.loads(certificate.read_text())["target"] == "cpu"
    assert "not an Ed25519 private key" in tegula_command("sign", model, "--key", a_public).err
    assert "not an Ed25519 public key" in tegula_command("verify", model, "--trusted-key", a).err
    assert "only a .tgm file" in tegula_command("run", "m.onnx", "--trusted-key", a_public).err


def test_a_compile_can_require_a_signed_certificate(offer, tmp_path, monkeypatch):
    offer("blas")
    (private, public), target = key_pair(tmp_path, "a"), registry.target_named("blas")
    monkeypatch.setenv("TEGULA_CERTIFICATE_KEY", str(public))
    keep(made_up("blas"))
    assert uncertified(target)
    path = keep(made_up("blas"), private)
    assert not uncertified(target)
    path.write_text(path.read_text().replace("10000", "20000"))
    assert uncertified(target)
    with pytest.raises(tegula.TegulaError, match="altered"):
        read_certificate(path, public)


def test_compile_signs_its_file(tmp_path):
    (private, public), model = key_pair(tmp_path, "a"), tmp_path / "m.tgm"
    (source := tmp_path / "g.mlir").write_text(str(graph_module(lambda x: -x, "3xf32")))
    assert tegula_command("compile", source, "-o", model, "--sign", public).status == 1
    assert not model.exists()
    assert tegula_command("compile", source, "-o", model, "--sign", private).status == 0
    assert tegula_command("verify", model, "--trusted-key", public).status == 0
