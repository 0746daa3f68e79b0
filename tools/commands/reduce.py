"""`tegula reduce`: shrink a module on which a pipeline fails, and write it as a lit test."""

import argparse
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...driver.pipelines import pipeline
from ...driver.sources import read
from ...driver.text import write_text
from ...support.ir.weights import digest_of
from ...support.storage.files import cache_directory, make_directory, write_bytes, write_to_cache
from ...support.storage.tensor_files import to_safetensors
from ...support.tensors.elements import Array
from ..arrays import inputs_for_checks
from ..options import by_name
from ..pass_options import edited
from ..reducer import Reducer, size_of
from ..results import print_json
from ..shell import DONE


def _as_argument(extension: str, test: Path | None) -> str:
    """A file by its path from the test, which lit calls `%S`; a module by its name."""
    if not Path(extension).is_file():
        return shlex.quote(extension)
    if test is None:
        return shlex.quote(str(Path(extension).absolute()))
    return '"%S"/' + shlex.quote(Path(os.path.relpath(extension, test.parent)).as_posix())


def _stored(inputs: Mapping[str, Array], test: Path | None) -> Path:
    """Beside the test, or else in the cache. Named by its contents, it replaces nothing else."""
    data = to_safetensors(inputs)
    name = f"{digest_of(np.frombuffer(data, np.uint8))}.safetensors"
    if test and (test.is_file() or not test.exists()):
        write_bytes(path := test.parent / name, data)
    else:
        write_to_cache(path := cache_directory() / "weights" / name, data)
    return path


def main(options: argparse.Namespace) -> int:
    module = read(options.model, dims=by_name("--dim", options.dim))
    before = size_of(module)
    passes = edited(pipeline(options.passes), options)
    reducer = Reducer(module, passes, options.seconds, inputs_for_checks(options.input, module))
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
    if reducer.failure.changes_numbers:
        command.append("--check-each")
    if options.output:
        make_directory(options.output.parent)
    if reducer.inputs:
        file = _as_argument(str(_stored(reducer.inputs, options.output)), options.output)
        command += [f"--input {shlex.quote(name)}={file}" for name in reducer.inputs]
    heading = f"// RUN: {' '.join(command)}\n\n// This fails until the pass is fixed.\n"
    test = heading + write_text(reducer.module, options.output)
    if options.output:
        write_bytes(options.output, test.encode())
    if options.json:
        sizes = {"ops_before": before, "ops_after": size_of(reducer.module)}
        print_json({"pass": reducer.failure.culprit.name, **sizes, "test": test})
    elif not options.output:
        sys.stdout.write(test)
    return DONE
