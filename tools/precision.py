"""The commands' finer choices of precision, and their account of what those cost."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ..backends.runtime.report import Accuracy
from ..driver.precision import Precision
from ..driver.targets import chosen_target
from ..support.signature import Port
from .arrays import read_array

FINER_OPTIONS = ("precision_of", "activations", "group_size", "sample")
_LAYERS_SHOWN = 5


def precision_from(options: argparse.Namespace, inputs: Sequence[Port]) -> str | Precision | None:
    if not any(getattr(options, name) for name in FINER_OPTIONS):
        return options.precision
    given = {name: x for name in ("activations", "group_size") if (x := getattr(options, name))}
    # The last that matches decides, also if a pattern is given twice.
    overrides = dict[str, str]()
    for pattern, precision in options.precision_of:
        overrides.pop(pattern, None)
        overrides[pattern] = precision
    return Precision(
        options.precision or chosen_target(options.target or "cpu").precision,
        overrides=overrides,
        samples=[{x.name: read_array(Path(file), x) for x in inputs} for file in options.sample],
        **given,
    )


def accuracy_rows(accuracy: Accuracy | None) -> list[tuple[str, str]]:
    if accuracy is None:
        return []
    rows = [("samples", f"{accuracy.samples}, against precision keep, on the reference")]
    for x in accuracy.outputs:
        cosines = f"cosine {x.mean_cosine:.6f} on average and {x.least_cosine:.6f} at least"
        rows.append(("error", f"{x.name}: {x.error:.2%}, at most {x.max_error:.2g}; {cosines}"))
    costliest = accuracy.layers[:_LAYERS_SHOWN]
    return rows + [("layer", f"{x.name}: {x.error:.2%} in {x.precision}") for x in costliest]
