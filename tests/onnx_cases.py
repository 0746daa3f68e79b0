"""ONNX's own node tests. As a script, it runs those whose names match and counts the passes:

python tests/onnx_cases.py reference|cpu [--symbolic] [REGEX]

With --symbolic each axis of each input is a size of its own. Cases that then need a static program
are listed too.
"""

import functools
import logging
import os
import pickle
import re
import sys
import tempfile
import tomllib
import warnings
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

import tegula
from tegula import backend
from tegula.lowering.from_onnx.protos import all_nodes

_LISTED = tomllib.loads((Path(__file__).parent / "onnx-known-failures.toml").read_text())
KNOWN_FAILURES = {name: group for group in _LISTED.get("failure", []) for name in group["cases"]}
_LEFT_OUT = re.compile(r"Random.*|Bernoulli|Multinomial|ImageDecoder|Optional.*")
_DRAWN_BY_NUMPY = re.compile(r"test_training_dropout(?!_zero_ratio).*")


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    data_sets: list
    rtol: float
    atol: float


def _is_in_scope(case):
    """Leaves out ports that are not tensors of numbers, random results, images, training and ai.onnx.ml."""
    graph = case.model.graph
    types = [port.type for port in (*graph.input, *graph.output)]
    return (
        all(x.tensor_type.elem_type not in (0, onnx.TensorProto.STRING) for x in types)
        and not any(_LEFT_OUT.fullmatch(node.op_type) or node.domain.endswith((".ml", ".training")) for _, node in all_nodes(graph.node))
        and not _DRAWN_BY_NUMPY.fullmatch(case.name)
    )  # fmt: skip


def _array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


@functools.cache
def cases():
    """By name. Making them takes ten seconds, so they are kept in a temporary file."""
    scope = zlib.crc32(f"{_LEFT_OUT}{_DRAWN_BY_NUMPY}".encode())
    path = (
        Path(__file__).parent.parent / ".pytest_cache" / f"onnx-{onnx.__version__}-{scope}.pickle"
    )
    if not path.exists():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            from onnx.backend.test.case.node import collect_testcases

            made = [(c.name, c.model, c.data_sets, c.rtol, c.atol) for c in collect_testcases(None) if _is_in_scope(c)]  # fmt: skip
        path.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            pickle.dump(made, file)
        os.replace(file.name, path)
    return {fields[0]: Case(*fields) for fields in pickle.loads(path.read_bytes())}


def _is_setting(case, position, array):
    """Whether an input is a shape, some axes, scales or the like."""
    is_resize = any(node.op_type in ("Resize", "Upsample") for node in case.model.graph.node)
    return position > 0 and array.ndim <= 1 and (array.dtype == np.int64 or is_resize)


def symbolic(case):
    """The case's first data set, with its settings as constants and a name for every other axis."""
    model, (inputs, expected), arrays = onnx.ModelProto(), case.data_sets[0], []
    model.CopyFrom(case.model)
    del model.graph.input[:]
    pairs = zip(case.model.graph.input, map(_array, inputs), strict=True)
    for position, (port, array) in enumerate(pairs):
        if _is_setting(case, position, array):
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, port.name))
            continue
        code, shape = port.type.tensor_type.elem_type, [None] * array.ndim
        model.graph.input.append(onnx.helper.make_tensor_value_info(port.name, code, shape))
        arrays.append(array)
    return replace(case, model=model, data_sets=[(arrays, expected)])


def check(case, target):
    """With the tolerances of ONNX's own runner, which allows bf16 two of its steps."""
    prepared = backend.prepare(case.model, target=target, threads=1)
    for inputs, expected in case.data_sets:
        outputs = prepared.run([_array(value) for value in inputs])
        for ours, theirs in zip(outputs, map(_array, expected), strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            if theirs.dtype.kind in "biu":
                np.testing.assert_array_equal(ours, theirs)
                continue
            rtol = max(case.rtol, 2**-6) if theirs.dtype.name == "bfloat16" else case.rtol
            with np.errstate(invalid="ignore"):
                wide = ours.astype(np.float64), theirs.astype(np.float64)
            np.testing.assert_allclose(*wide, rtol, case.atol)
    assert all(launch.device == target for launch in prepared.model.report.launches)
    return prepared.model.report


def failure(case, target, on_report=lambda _: None):
    try:
        on_report(check(case, target))
    except tegula.TegulaError as error:
        return f"refused: {error.message}"
    except AssertionError as error:
        return f"wrong: {' '.join(str(error).split())[:300]}"
    except Exception as error:
        return f"crashed: {error!r}"
    return None


def main(target, *arguments):
    pattern = "".join(x for x in arguments if x != "--symbolic")
    chosen = [case for name, case in cases().items() if re.search(pattern, name)]
    logging.getLogger("tegula").disabled = True
    failed = 0
    for case in map(symbolic, chosen) if "--symbolic" in arguments else chosen:
        reports = []
        if found := failure(case, target, reports.append):
            failed += 1
            known = " (known)" if case.name in KNOWN_FAILURES else ""
            print(f"{case.name}{known}: {found}", flush=True)
        elif reports[0].dims:
            print(f"{case.name} is static: {'; '.join(reports[0].why_static)}", flush=True)
    print(f"{target}: {len(chosen) - failed} of {len(chosen)} pass")


if __name__ == "__main__":
    main(*sys.argv[1:])
