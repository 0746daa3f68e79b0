"""`tegula compile`: compile a model into one file."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from ...backends.runtime.container import SUFFIX
from ...driver.compiler import buckets_of, model_of
from ...driver.padding import PaddingWarning, padding_for
from ...driver.sources import open_source
from ...driver.state import with_state
from ...support.errors import TegulaError
from ...support.plain_data import to_plain
from ...support.signature import listed, specialized
from ...support.units import duration, size
from ..precision import accuracy_rows
from ..results import finish
from .run import lowering

T = TypeVar("T")


def _once_each(flag: str, pairs: Sequence[tuple[str, T]]) -> dict[str, T]:
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise TegulaError(f"{flag} gives '{repeated[0]}' twice")
    return dict(pairs)


def _check_destination(path: Path) -> None:
    """Before the compile, which may take minutes."""
    if path.suffix.lower() != SUFFIX:
        raise TegulaError(f"the file's name must end in {SUFFIX}", str(path))
    if not path.parent.is_dir():
        raise TegulaError("cannot write the file: its directory does not exist", str(path))


def main(options: argparse.Namespace) -> int:
    _check_destination(options.output)
    if options.stop_before or options.stop_after:
        raise TegulaError("a file needs the whole pipeline; for a part of it use tegula-opt")
    source, pad = open_source(options.model), _once_each("--pad", options.pad)
    dims, pairs = _once_each("--dim", options.dim), _once_each("--state", options.state)
    capacity = _once_each("--capacity", options.capacity)
    source = with_state(source, pairs or None, capacity or None, has_padding=bool(pad))
    buckets = buckets_of(source, dims)
    specialized(source.inputs, buckets[0])  # Asks for the sizes that are missing.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PaddingWarning)
        padding = padding_for(source, buckets, pad) if pad else None
    for warning in caught:
        print(f"{options.model}: warning: {warning.message}", file=sys.stderr)

    model = model_of(source, buckets, lowering(options, source, 1), padding)
    model.save(options.output)
    reports, total = model.reports, options.output.stat().st_size
    facts = {
        "file": str(options.output),
        "bytes": total,
        "buckets": to_plain(reports),
        "warnings": [str(warning.message) for warning in caught],
    }
    kind = f"for {reports[0].target} with precision {reports[0].precision}"
    rows = [("model", f"{options.model}, {kind}")]
    for report in reports:
        plan = f"{len(report.launches)} launches and {size(report.arena_bytes)} of arena"
        text = f"{plan}, compiled in {duration(report.compile_seconds)}"
        rows.append(("bucket", f"{listed(report.dims)}: {text}" if report.dims else text))
    rows += accuracy_rows(reports[0].accuracy)
    return finish(options, facts, [*rows, ("file", f"{options.output}, {size(total)}")], [])
