"""Odd names, wrong files and wrong calls, and what happens to a command from outside."""

import errno
import io
import json
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from harness import assert_round_trips, parse, run, tegula_command, tegula_opt
from onnx import helper, numpy_helper

import tegula
from tegula import kernel
from tegula.dialects.program.signature import Port, conform
from tegula.passes import Pointwise, operator
from tegula.support.tensors.elements import Element
from tegula.tools import cli

NAME = 'a"\\ [bold]x[/y] <b>&é名 \x1b[31m :smile: {0} %s'
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 90000000\n"


@pytest.fixture
def named(tmp_path):
    """A model whose every name is awkward."""
    x, y = (helper.make_tensor_value_info(NAME + end, 1, [2, 32]) for end in "xy")
    weight = numpy_helper.from_array(np.arange(32, dtype=np.float32), NAME + "w")
    node = helper.make_node("Add", [x.name, weight.name], [y.name], NAME)
    graph = helper.make_graph([node], NAME, [x], [y], [weight])
    onnx.save(helper.make_model(graph), path := tmp_path / "my [b]modèle.onnx")
    return path


def test_names_come_back_from_text_and_from_a_saved_model(named, tmp_path):
    text, saved = tmp_path / "a b é.mlir", tmp_path / "a b é.tgm"
    assert tegula_opt(named, "-p", "cpu", "--print-debuginfo", "-o", text).status == 0
    assert tegula_command("compile", named, "-o", saved).status == 0
    for file in (text, saved):
        assert list(json.loads(tegula_command("run", file, "--json").out)["outputs"]) == [
            NAME + "y"
        ]
    assert_round_trips(tegula.read(named))


def test_a_name_that_is_no_unicode_can_still_be_printed():
    assert str(tegula.TegulaError("a \ud800", "b\udcff")).encode() == b"b?: error: a ?"


def test_names_are_neither_markup_nor_escape_codes_nor_code(named, tmp_path):
    tegula.compile(named).save(saved := tmp_path / "m.tgm")
    for done in (
        tegula_command("run", named, "--check"),
        tegula_command("inspect", saved, "--details"),
        tegula_command("run", named, "--input", "?=x.npy"),
    ):
        assert NAME.replace("\x1b", "?") in done.out + done.err
        assert "\x1b" not in done.out + done.err
    done = tegula_opt(named, "-p", "cpu", "--emit", "llvm")
    assert done.status == 0 and "smile" not in done.out


@pytest.mark.parametrize("name", ["m.onnx", "m.mlir", "m.tgm"])
def test_a_pointer_and_a_folder_are_named(name, tmp_path):
    (path := tmp_path / name).write_text(POINTER)
    assert f"{path}: error: this is a Git LFS pointer" in tegula_command("run", path).err
    path.unlink()
    path.mkdir()
    assert "it is a folder" in tegula_command("run", path).err


def test_a_pointer_for_external_data_is_not_taken_for_weights(named):
    onnx.save(onnx.load(named), named, save_as_external_data=True, location="w", size_threshold=0)
    named.with_name("w").write_text(POINTER)
    with pytest.raises(tegula.TegulaError, match="external data 'w': this is a Git LFS pointer"):
        tegula.read(named)


def test_a_damaged_weight_in_a_store_is_written_again(named, tmp_path):
    tegula_opt(named, "-o", tmp_path / "m.mlir")
    (file,) = (tmp_path / "tegula-weights").iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:-1] + b"?")
    tegula_opt(named, "-o", tmp_path / "m.mlir")
    assert file.read_bytes() == whole


@pytest.mark.parametrize(
    ("value", "element"),
    [
        (np.int64(2**63 - 1), "f32"),
        (np.int32(-(2**31)), "f16"),
        (np.float32(2**31), "i32"),
        (np.float32(1000), "f8E4M3FN"),
    ],
)
def test_a_loss_is_seen_although_converting_back_would_hide_it(value, element):
    port = Port("x", (), Element.named(element))
    assert conform(port, value.dtype.type(-8)) == -8
    with pytest.raises(tegula.TegulaError, match="do not all fit"):
        conform(port, value)


def test_pythons_floats_are_rounded_only_to_floats():
    rounded = conform(Port("x", (2,), Element.named("f32")), [0.1, np.inf])
    assert rounded.tobytes() == np.float32([0.1, np.inf]).tobytes()
    with pytest.raises(tegula.TegulaError, match="do not all fit i32"):
        conform(Port("x", (1,), Element.named("i32")), [0.5])


def test_an_object_that_will_not_be_an_array():
    class Attached:
        def __array__(self, *_, **__):
            raise RuntimeError("detach it")

    with pytest.raises(tegula.TegulaError, match="input 'x': detach it"):
        conform(Port("x", (), Element.named("f32")), Attached())


def test_a_source_that_is_no_ir(named):
    named.with_name("wide").write_text("// IR", "utf-16-le")
    for source, message in (
        (named.rename(named.with_suffix(".pb")), "a model is a file that ends in .onnx"),
        (named.with_name("wide"), "UTF-16 without a byte-order mark"),
        ("s3://bucket/m.onnx", "s3://bucket/m.onnx: error: this must be a local file"),
    ):
        with pytest.raises(tegula.TegulaError, match=message):
            tegula.read(source)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"operands": 2}, "the operands of the contract Twice must be a tuple"),
        ({"operands": (1,)}, "must be a name, but is int"),
        ({"elements": "f32"}, "the elements of the contract Twice must be a tuple"),
        ({"tolerance": 1e-5}, "must be a Tolerance, but is float"),
        ({"reference": lambda self, a, b: a}, r"must define reference\(self, operands\)"),
        ({"reference": lambda self, x: x[0].sum()}, r"must return the shape \(4,\), not \(\)"),
        ({"reference": lambda self, x: None}, "must return the shape .*, not None"),
        ({"scalar": lambda self, x: None}, "scalar of 'twice' returns nothing"),
    ],
)
def test_a_mistake_in_an_operator(change, message):
    def doubled(self, operands):
        return operands[0] * 2

    members = {"name": "twice", "reference": doubled, "scalar": doubled, "__module__": __name__}
    text = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = ccuo.twice %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    with pytest.raises(tegula.TegulaError, match=message):
        operator(type("Twice", (Pointwise,), members | change))
        for target in ("reference", "cpu"):
            run(tegula.compile(parse(text), target=target), [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernel.trace(max, "4xf32"), "cannot trace max"),
        (lambda: kernel.trace("4xf32", abs), "takes a function first, but has str"),
        (lambda: kernel.trace(lambda a: print(end=""), "4xf32"), "returns nothing and writes no"),
        (lambda: kernel.trace(lambda a: list(kernel.loop(4)), "4xf32"), "takes its name first"),
        (lambda: kernel.trace(lambda *a: a[0], "4xf32"), r"'\*a': give each array its own"),
        (lambda: kernel.trace(lambda a: list(kernel.grid(4)), "4xf32"), r"mishaps\.py:\d+.*grid"),
        (lambda: kernel.trace(lambda a: -a, "4xf32").interpret(a=0), "by position, but has a"),
    ],
)
def test_a_kernel_whose_signature_does_not_fit(call, message):
    with pytest.raises(tegula.TegulaError, match=message):
        call()


def test_a_full_disk_and_a_narrow_encoding(named, monkeypatch):
    def written_to(stream):
        monkeypatch.setattr(sys, "stdout", stream)
        monkeypatch.setattr(sys, "stderr", errors := io.StringIO())
        return cli.main(["run", str(named)]), errors.getvalue()

    class Full(io.StringIO):
        def write(self, text):
            raise OSError(errno.ENOSPC, "No space left on device")

    assert written_to(Full()) == (1, "error: cannot write: No space left on device\n")
    assert written_to(narrow := io.TextIOWrapper(io.BytesIO(), "cp1252")) == (0, "")
    assert b"\xe9\\u540d" in narrow.buffer.getvalue()


STUCK = """
import ctypes, pathlib, signal, sys
from tegula.support.storage.files import replacing
from tegula.tools.shell import guarded

def work():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # So that the call does not return.
    with replacing(pathlib.Path(sys.argv[1])):
        print(flush=True)
        ctypes.CDLL(None).sleep(60)

signal.signal(signal.SIGINT, signal.default_int_handler)
guarded(work, [])
"""


@pytest.mark.full
def test_ctrl_c_ends_a_command_that_is_in_native_code(tmp_path):
    command = [sys.executable, "-c", STUCK, tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.2)
        assert list(tmp_path.iterdir())
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert not list(tmp_path.iterdir())


def test_a_pipeline_may_come_from_a_file_of_several_lines():
    text = "\ufeffbuiltin.module(\r\n\tfunc.func( decompose ),\r\n\tfuse\r\n)\r\n"
    assert tegula.pipeline(text) == tegula.pipeline("decompose,fuse")
