"""The narrow element types, code by code, against ml_dtypes."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from harness import BASELINE, assert_round_trips, graph_module, parse, run, tegula_command

import tegula
from tegula.dialects.ccuo.constants import ConstantOp
from tegula.dialects.ccuo.operators.casts import Bitcast, Cast, finite_limits
from tegula.dialects.program.signature import Port
from tegula.support.corrections.printer import to_text
from tegula.support.ir.rewriting import ops_in
from tegula.support.ir.weights import Weight
from tegula.support.tensors.elements import (
    F8E4M3FN,
    F8E5M2,
    F8E8M0FNU,
    F16,
    F32,
    I4,
    NARROW,
    SMALL_FLOATS,
    U2,
    U8,
    TensorSpec,
)
from tegula.tools.arrays import read_array, write_arrays


def every_code(element):
    return np.arange(1 << element.bits, dtype=np.uint8).view(element.dtype)


def assert_same_bytes(actual, expected, note=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(actual.view(np.uint8), expected.view(np.uint8), str(note))


@pytest.mark.parametrize("cpu", ["host", pytest.param(BASELINE, marks=pytest.mark.full)])
def test_native_code_reads_and_moves_every_code(cpu):
    arrays = [every_code(element) for element in NARROW]
    module = graph_module(lambda *xs: [y for x in xs for y in (x.cast(F32), x.reshape((2, -1)).transpose((1, 0)))], *arrays)  # fmt: skip
    results = iter(run(tegula.compile(module, cpu=cpu), *arrays))
    for codes in arrays:
        values, expected = next(results), codes.astype(np.float32)
        np.testing.assert_array_equal(values, expected, str(codes.dtype))
        assert np.array_equal(np.signbit(values[values == 0]), np.signbit(expected[values == 0]))
        assert_same_bytes(next(results), codes.reshape(2, -1).T.copy(), codes.dtype)


@pytest.mark.parametrize("cpu", ["host", pytest.param(BASELINE, marks=pytest.mark.full)])
def test_native_code_rounds_on_and_beside_every_boundary(cpu):
    """Every code and every tie is a bf16, so these are all of them with their neighbours."""
    upper = np.arange(1 << 16, dtype=np.uint32) << 16
    x = np.concatenate([upper - 1, upper, upper + 1]).view(np.float32)
    module = graph_module(lambda x: [x.cast(element) for element in SMALL_FLOATS], x)
    for element, y in zip(SMALL_FLOATS, run(tegula.compile(module, cpu=cpu), x), strict=True):
        with np.errstate(all="ignore"):
            assert_same_bytes(y, x.astype(element.dtype), element)


@pytest.mark.parametrize("element", SMALL_FLOATS, ids=str)
def test_encodings_agree_with_ml_dtypes(element):
    facts = ml_dtypes.finfo(element.dtype)
    assert finite_limits(element) == (float(facts.min), float(facts.max))
    assert element.encoding.least_normal == float(facts.smallest_normal)


def test_saturation_and_directed_rounding():
    x = np.float32([0, 0.75, 1, 1.1, 3, 500, np.inf, -np.inf, np.nan])
    least, most, nan = 2.0**-127, 2.0**127, np.nan
    expected = {
        Cast(F8E4M3FN): [0, 0.75, 1, 1.125, 3, nan, nan, nan, nan],
        Cast(F8E4M3FN, True): [0, 0.75, 1, 1.125, 3, 448, 448, -448, nan],
        Cast(F8E8M0FNU): [nan, 1, 1, 1, 4, 512, nan, nan, nan],
        Cast(F8E8M0FNU, True, "up"): [least, 1, 1, 2, 4, 512, most, least, nan],
        Cast(F8E8M0FNU, False, "down"): [nan, 0.5, 1, 1, 2, 256, nan, nan, nan],
        Cast(I4): [0, 0, 1, 1, 3, 7, 7, -8, 0],
    }
    for cast, values in expected.items():
        np.testing.assert_array_equal(cast.evaluate([x])[0].astype(np.float32), values, str(cast))


@pytest.mark.parametrize(
    ("contract", "message"),
    [(Cast(F16, rounding="up"), "rounds to f16 by 'nearest'"), (Bitcast(U8), "32 bits and ui8 has 8")],
)  # fmt: skip
def test_refusals(contract, message):
    with pytest.raises(tegula.TegulaError, match=message):
        graph_module(lambda x: x.apply(contract), "3xf32")


@pytest.mark.parametrize("element", NARROW, ids=str)
def test_every_code_survives_the_text(element):
    rows = np.array_split(codes := every_code(element), max(len(codes) // 16, 1))
    rows += [codes[-1:], codes[len(codes) // 2 :][:1]]
    module = graph_module(lambda x: [x.graph.constant(row) for row in rows], "f32")
    assert_round_trips(graph_module(lambda x: x.graph.constant(rows[0]), "f32"))
    for constant, row in zip(ops_in(parse(to_text(module)), ConstantOp), rows, strict=True):
        assert_same_bytes(constant.array, row)


def test_literals_are_written_as_numbers():
    module = graph_module(lambda x: x.graph.constant(np.array([-8, 7], I4.dtype)), "f32")
    assert "dense<[-8, 7]> : tensor<2xi4>" in to_text(module)


@pytest.mark.parametrize("element", NARROW, ids=str)
def test_every_code_survives_files(element, tmp_path):
    codes = every_code(element)
    for suffix in (".npy", ".npz", ".safetensors", ".bin"):
        write_arrays(path := tmp_path / f"x{suffix}", {"x": codes})
        assert_same_bytes(read_array(path, Port("x", codes.shape, element)), codes, suffix)
    weight = Weight.of(codes)
    weight.save(tmp_path, TensorSpec.of(codes))
    (unread := Weight(weight.digest)).store = tmp_path
    assert_same_bytes(unread.read(TensorSpec.of(codes)), codes)


def test_inputs_of_other_types_must_fit():
    model = tegula.compile(graph_module(lambda x: x.cast(F32), "2xi4"), target="reference")
    assert run(model, [-8, 7])[0].tolist() == [-8, 7]
    with pytest.raises(tegula.TegulaError, match="do not all fit i4"):
        run(model, [0, 8])


@pytest.mark.full
def test_contracts_load_without_ml_dtypes():
    code = "import sys, tegula; tegula.contracts(); sys.exit('ml_dtypes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.full
def test_the_command_runs_and_checks_a_model_of_narrow_types(tmp_path):
    def write(x, codes):
        clipped = x.cast(F16).apply(Cast(F8E5M2, saturate=True))
        return x.graph.scalar(1.5, F8E5M2).broadcast((19,)).op("concat", clipped, axis=0), codes.cast(F32).cast(U2)  # fmt: skip

    module = graph_module(write, "19xf8E4M3FN", "19xi4")
    tegula.apply(lowered := module.clone(), "fuse,ccuo-to-tile")
    assert_round_trips(lowered)
    (path := tmp_path / "narrow.mlir").write_text(to_text(module))
    outcome = tegula_command("run", path, "--check", "--output", tmp_path / "y.safetensors")
    assert outcome.status == 0, outcome.err
