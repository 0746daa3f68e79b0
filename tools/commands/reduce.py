"""`tegula reduce`: shrink a module on which a pipeline fails, and write it as a lit test."""

import argparse
import os
import shlex
import sys
from pathlib import Path

from ...driver.checking.reduction import Reducer, size_of
from ...driver.pipelines import pipeline
from ...driver.sources import read
from ...driver.text import write_text
from ...support.files import make_directory, write_bytes
from ..options import by_name
from ..pass_options import edited
from ..results import print_json
from ..shell import DONE


def _as_argument(extension: str, test: Path | None) -> str:
    """A file by its path from the test, which lit calls `%S`; a module by its name."""
    if not Path(extension).is_file():
        return shlex.quote(extension)
    if test is None:
        return shlex.quote(str(Path(extension).absolute()))
    return '"%S"/' + shlex.quote(Path(os.path.relpath(extension, test.parent)).as_posix())


def main(options: argparse.Namespace) -> int:
    module = read(options.model, dims=by_name("--dim", options.dim))
    before = size_of(module)
    reducer = Reducer(module, edited(pipeline(options.passes), options), options.seconds)
    print(
        f"'{reducer.failure.culprit.name}' fails on {size_of(reducer.module)} ops", file=sys.stderr
    )
    reducer.run(on_progress=lambda size: print(f"and on {size}", file=sys.stderr))
    if reducer.is_out_of_time:
        print(f"stopped after {options.seconds} s; --seconds allows more", file=sys.stderr)

    command = [
        'tegula-opt "%s"',  # lit does not quote paths, which may have spaces.
        *(f"--load {_as_argument(x, options.output)}" for x in options.load),
    ]
    command += ["-p", shlex.quote(str(reducer.passes))]
    command += ["--check-each"] * reducer.failure.changes_numbers
    heading = f"// RUN: {' '.join(command)}\n\n// This fails until the pass is fixed.\n"
    if options.output:
        make_directory(options.output.parent)
    test = heading + write_text(reducer.module, options.output)
    if options.output:
        write_bytes(options.output, test.encode())
    if options.json:
        sizes = {"ops_before": before, "ops_after": size_of(reducer.module)}
        print_json({"pass": reducer.failure.culprit.name, **sizes, "test": test})
    elif not options.output:
        sys.stdout.write(test)
    return DONE
