"""Crash reproducers: IR, and after it the pipeline that fails on it, in mlir-opt's format.

A reproducer is data. What `--load` loaded is only noted in it, for its reader to give again.
"""

import argparse
import json
import os
import re
import shlex
import sys
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..driver.extensions import is_file
from ..driver.pipeline_text import print_pipeline
from ..driver.pipelines import Pipeline, pipeline
from ..driver.registry import is_from_xdsl
from ..driver.single_pass import Instrument
from ..driver.text import write_text
from ..support.errors import TegulaError
from ..support.storage.files import write_bytes
from .instruments import is_valid

_RESOURCE = """
{{-#
  external_resources: {{
    mlir_reproducer: {{
      pipeline: {pipeline},
      disable_threading: true,
      verify_each: {verify_each}
    }}
  }}
#-}}
"""
_STRING = r'"(?:\\.|[^"\\])*"'
_SETTINGS = re.compile(rf'mlir_reproducer\s*:\s*\{{((?:{_STRING}|[^"}}])*)\}}')
_SETTING = re.compile(rf"(\w+)\s*:\s*({_STRING}|\w+)")
# It runs the passes that the IR names, and one of those starts any program.
_RUNS_PROGRAMS = "transform-interpreter"


class WriteReproducer(Instrument):
    """Writes the first failure: the input and the passes up to it, or only its pass and input."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._is_written = options, False
        self._passes = list[ModulePass]()

    def before(self, current: ModulePass, module: ModuleOp) -> None:
        if self._options.local_reproducer or not self._passes:
            self._input, self._passes = module.clone(), []
        self._passes.append(current)

    def failed(self, current: ModulePass, module: ModuleOp, error: TegulaError) -> None:
        if self._is_written:
            return
        path: Path = self._options.reproducer
        try:
            if path == Path("-"):
                sys.stdout.write(self._text(None))
            else:
                write_bytes(path, self._text(path).encode())
                error.notes += (f"the reproducer is {path}",)
        except TegulaError as obstacle:
            error.notes += (f"there is no reproducer: {obstacle.place}: {obstacle.message}",)
        self._is_written = True

    def finish(self, succeeded: bool) -> None:
        self._passes = []

    def _text(self, path: Path | None) -> str:
        options = self._options
        generic = options.print_op_generic or not is_valid(self._input)
        ir = write_text(
            self._input, path, options.weights, generic=generic, locations=options.print_debuginfo
        )
        passes = print_pipeline(each.pipeline_pass_spec() for each in self._passes)
        resource = _RESOURCE.format(
            pipeline=_quoted(f"builtin.module({passes})"),
            verify_each=json.dumps(options.verify_each),
        )
        command = " ".join(shlex.join(_command(options)).splitlines())
        return f"// To reproduce: tegula-opt {command}\n\n{ir}{resource}"


def _command(options: argparse.Namespace) -> list[str]:
    words = [str(options.reproducer), "--run-reproducer"]
    words += [f"--load={os.path.abspath(x) if is_file(x) else x}" for x in options.load]
    words += ["--allow-unregistered-dialect"] if options.allow_unregistered_dialect else []
    words += ["--check-each"] if options.check_each else []
    return words + [f"--input={name}={os.path.abspath(file)}" for name, file in options.input]


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _unquoted(literal: str) -> str:
    """MLIR writes a quote as `\\22`."""
    escapes = r'\\(?:([0-9A-Fa-f]{2})|(["\\]))'
    return re.sub(escapes, lambda x: x[2] or chr(int(x[1], 16)), literal[1:-1])


def stored_pipeline(text: str, name: str) -> tuple[Pipeline, bool]:
    """That of the reproducer `name`, and whether it is to be verified after each pass."""
    found = _SETTINGS.search(text.partition("{-#")[2])
    settings = dict(_SETTING.findall(found[1])) if found else {}
    if "pipeline" not in settings:
        raise TegulaError("this is not a reproducer: it has no pipeline in 'mlir_reproducer'", name)
    try:
        passes = pipeline(_unquoted(settings["pipeline"]))
    except TegulaError as error:
        hint = "a reproducer loads no Python by itself: give again any --load that it was made with"
        notes = [*error.notes, *([hint] if "--load" in text.partition("\n")[0] else [])]
        raise TegulaError(f"in its pipeline: {error.message}", name, notes) from None
    for each in passes:
        if is_from_xdsl(each.name) and each.name.endswith(_RUNS_PROGRAMS):
            message = f"a reproducer may not run '{each.name}', which can start other programs"
            raise TegulaError(f"{message}; if you trust the file, give its pipeline with -p", name)
    return passes, settings.get("verify_each") != "false"
