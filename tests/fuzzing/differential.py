"""Random graphs, and near misses of what passes look for. From tests/, for as long as you like:

python -m fuzzing.differential graphs --seconds 600

`graphs` takes turns at `motifs`, which runs on `reference`, `cpu` and ONNX Runtime, and at
`near-misses`, which runs on `cpu` and `onnx.reference`.
"""

import contextlib
import copy
import io
import os
import random
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

import tegula
from tegula.support.devices.cpu import host_cpu

from . import campaign
from .guard_pages import guarded
from .near_misses import near_miss
from .oracle import Oracle, check_node_by_node, compare
from .random_graphs import random_graph

SECONDS = 60
_ROUNDING = {"keep": 2**-20, "f16": 2**-11, "bf16": 2**-8, "int8": 2**-7, "int4": 2**-7}
"""About how much of a value a layer may lose, beyond what its weights have lost."""


def _options(rng, case):
    """Named dimensions get buckets, or are left to the first call, or some of each."""
    cpus = [None, "x86-64-v3"] if host_cpu().architecture == "x86-64" else [None]
    has_codes = any("QuantizeLinear" in node.op_type for node in case.model.graph.node)
    precision = rng.choice(["keep"] * 7 + (["bf16", "int8", "int4"] if not has_codes else []))
    listed = {name: sorted({dims[name] for dims in case.dims}) for name in list(case.dims[0])[:1]}
    dims = rng.choice([None, listed, [dict(x) for x in sorted({tuple(x.items()) for x in case.dims})]])  # fmt: skip
    return {"cpu": rng.choice(cpus), "threads": rng.randint(1, 2), "precision": precision, "dims": dims}  # fmt: skip


def _is_static(case, dims):
    return not case.dims[0] or isinstance(dims, list) or set(dims or ()) == set(case.dims[0])


def _check_saved(model, calls, outputs):
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "random.tgm"))
        loaded = tegula.load(path, threads=1)
        assert (loaded.inputs, loaded.outputs) == (model.inputs, model.outputs)
        np.testing.assert_equal(list(map(loaded.run, calls)), outputs, "after saving and loading")


def check_motifs(seed):
    case, rng = random_graph(seed), random.Random(f"options {seed}")
    options, oracle, originals = _options(rng, case), Oracle(case.model), copy.deepcopy(case.calls)
    precision, dims = options["precision"], options["dims"]
    rounding = _ROUNDING["f16" if case.dtype == np.float16 else "keep"]
    reference = tegula.compile(case.model, target="reference", dims=dims)
    exact = list(map(reference.run, case.calls))
    for inputs, outputs in zip(case.calls, exact, strict=True):
        oracle.check(inputs, outputs, rounding, "reference")

    with contextlib.redirect_stderr(io.StringIO()) as remarks:
        compiled = tegula.compile(case.model, target="cpu", **options)
        native = list(map(compiled.run, case.calls))
    assert not re.search("generic schedule|fewer threads", remarks.getvalue()), remarks.getvalue()
    crashes = [x for report in compiled.reports for x in report.why_static if " raised " in x]
    assert not crashes, f"static programs hide a crash: {crashes}"
    for inputs, outputs in zip(case.calls, native, strict=True):
        if precision == "keep":
            oracle.check(inputs, outputs, rounding, f"cpu with {options}")
        else:
            narrowed = tegula.compile(case.model, target="reference", precision=precision)
            _, tolerances = oracle.expected(inputs, outputs, _ROUNDING[precision])
            compare(outputs, narrowed.run(inputs), tolerances, f"cpu with {options}")

    for side in ("start", "end"):
        with guarded(side):
            again = list(map(compiled.run, case.calls))
        np.testing.assert_equal(again, native, f"with guards at the {side}")
    if _is_static(case, dims) and rng.random() < 0.5:
        model, outputs = rng.choice([(compiled, native), (compiled, native), (reference, exact)])
        _check_saved(model, case.calls, outputs)
    np.testing.assert_equal(case.calls, originals, "an input was overwritten")


def check_near_miss(seed):
    case, description = near_miss(seed)
    try:
        with np.errstate(all="ignore"):
            check_node_by_node(case, tegula.compile(case.model, threads=1).run)
    except (AssertionError, tegula.TegulaError) as failure:
        raise AssertionError(f"{description}: {failure}") from failure


def check_graph(seed):
    """Near misses are small, so there is time for more of them."""
    cycle, phase = divmod(seed, 4)
    return check_near_miss(3 * cycle + phase - 1) if phase else check_motifs(cycle)


CHECKS = {"graphs": check_graph, "motifs": check_motifs, "near-misses": check_near_miss}

if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.exit(campaign.main(CHECKS, SECONDS, __doc__))
