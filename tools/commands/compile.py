"""`tegula compile`: compile a model into one file."""

import argparse

from ...backends.runtime.container import SUFFIX
from ...dialects.program.randomness import without_stream
from ...dialects.program.signature import specialized
from ...driver.compiler import buckets_of, model_of
from ...driver.padding.planning import padding_for
from ...driver.precision import narrowing_of
from ...driver.runnable import open_to_run
from ...driver.state import with_state
from ...support.errors import TegulaError
from ...support.storage.plain_data import to_plain
from ...support.storage.signing import signer
from ...support.units import duration, size
from ..arrays import read_inputs
from ..compile_options import asked_precision, asked_sizes, lowering
from ..options import by_name, require_directories
from ..reports.accuracy import accuracy_rows, layer_rows
from ..reports.sizes import guard_rows, sizes_taken
from ..results import finish


def main(options: argparse.Namespace) -> int:
    if options.output.suffix.lower() != SUFFIX:
        raise TegulaError(f"the file's name must end in {SUFFIX}", str(options.output))
    require_directories(options.output)
    if options.sign:
        signer(options.sign)  # Refuses a bad key before the compile.
    source, pad = open_to_run(options.model), by_name("--pad", options.pad)
    dims, pairs = by_name("--dim", options.dim), by_name("--state", options.state)
    capacity = by_name("--capacity", options.capacity)
    buckets = buckets_of(source, dims)
    source = with_state(source, pairs or None, capacity or None, buckets, has_padding=bool(pad))
    choices = asked_sizes(options, source)
    if pad or (choices.why_static and not pairs):
        specialized(source.inputs, buckets[0])  # Asks for the sizes that are missing.
    narrowing = narrowing_of(asked_precision(options, source.inputs)) if pad else None
    padding = padding_for(source, buckets, pad, narrowing) if pad else None
    warnings = [f"to pad {x.dimension}, {x}" for x in padding.preconditions] if padding else []

    given = read_inputs(options.input, without_stream(source.inputs), {})
    model = model_of(source, buckets, lowering(options, source, 1, given), choices, padding)
    model.save(options.output, sign=options.sign)
    reports, total = model.reports, options.output.stat().st_size
    facts = {
        "file": str(options.output),
        "bytes": total,
        "buckets": to_plain(reports),
        "warnings": warnings,
    }
    kind = f"for {reports[0].target} with precision {reports[0].precision}"
    rows = [("model", f"{options.model}, {kind}")]
    for report in reports:
        plan = f"{len(report.launches)} launches and {size(report.arena_bytes)} of arena"
        text = f"{plan}, compiled in {duration(report.compile_seconds)}"
        sizes = sizes_taken(report.dims, report.typical, model.inputs)
        rows.append(("bucket", f"{sizes}: {text}" if sizes else text))
        rows += guard_rows(report.guards) + layer_rows(report.precisions)
    rows += [("padding", text) for text in warnings]
    rows += accuracy_rows(reports[0].accuracy)
    return finish(options, facts, [*rows, ("file", f"{options.output}, {size(total)}")])
