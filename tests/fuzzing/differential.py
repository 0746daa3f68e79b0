"""Random graphs on `reference`, `cpu` and ONNX Runtime. From tests/, for as long as you like:

python -m fuzzing.differential graphs --seconds 600
"""

import contextlib
import io
import os
import random
import re
import sys

import numpy as np

import tegula
from tegula.support.devices.cpu import host_cpu

from . import campaign
from .drafts import session_of
from .guard_pages import guarded
from .random_graphs import random_graph

SECONDS = 60
_ROUNDING = {"keep": 2**-20, "bf16": 2**-8, "int8": 2**-7, "int4": 2**-7}
"""About how much of a value a layer may lose, beyond what its weights have lost."""


def _tolerances(session, inputs, expected, rounding):
    """For each output, from its size and from how much it moves when the inputs are rounded."""
    noise = np.random.default_rng(0)
    shaken = {
        name: np.asarray(x * noise.uniform(1 - rounding, 1 + rounding, x.shape), x.dtype) if x.dtype.kind == "f" else x
        for name, x in inputs.items()
    }  # fmt: skip
    for exact, moved in zip(expected, session.run(None, shaken), strict=True):
        is_moderate = np.abs(exact) < 1e20  # Unlike what a mask hides.
        exact, moved = (x[is_moderate].astype(np.float64) for x in (exact, moved))
        yield 16 * (rounding * np.abs(exact).max(initial=1) + np.abs(moved - exact).max(initial=0))


def _compare(outputs, expected, tolerances, what):
    for (name, ours), theirs, tolerance in zip(outputs.items(), expected, tolerances, strict=True):
        message = f"{name} on {what}"
        np.testing.assert_allclose(ours, theirs, 1e-5, tolerance, err_msg=message, strict=True)


def options_for(seed):
    choices = random.Random(f"options {seed}")
    cpus = [None, "x86-64-v3"] if host_cpu().architecture == "x86-64" else [None]
    precision = choices.choice(["keep"] * 7 + ["bf16", "int8", "int4"])
    return {"cpu": choices.choice(cpus), "threads": choices.randint(1, 2), "precision": precision}


def check_graph(seed):
    (model, inputs), options = random_graph(seed), options_for(seed)
    session, precision = session_of(model), options["precision"]
    expected, originals = session.run(None, inputs), {name: x.copy() for name, x in inputs.items()}
    tolerances = list(_tolerances(session, inputs, expected, _ROUNDING["keep"]))
    outputs = tegula.compile(model, target="reference").run(inputs)
    _compare(outputs, expected, tolerances, "reference")
    if precision != "keep":
        tolerances = list(_tolerances(session, inputs, expected, _ROUNDING[precision]))
        expected = (
            tegula.compile(model, target="reference", precision=precision).run(inputs).values()
        )
    with contextlib.redirect_stderr(io.StringIO()) as remarks:
        compiled = tegula.compile(model, target="cpu", **options)
        outputs = compiled.run(inputs)
    _compare(outputs, expected, tolerances, f"cpu with {options}")
    for side in ("start", "end"):
        with guarded(side):
            np.testing.assert_equal(compiled.run(inputs), outputs, f"with guards at the {side}")
    np.testing.assert_equal(inputs, originals, "an input was overwritten")
    assert not re.search("generic schedule|fewer threads", remarks.getvalue()), remarks.getvalue()


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.exit(campaign.main({"graphs": check_graph}, SECONDS, __doc__))
