"""`tegula-opt`: read IR, run passes on it and print it."""

import argparse
import inspect
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ..driver.pipeline import read_pipeline, run_passes
from ..driver.registry import PIPELINES, pass_named, pass_names
from ..driver.sources import is_onnx, read
from ..driver.targets import SetTarget
from ..driver.text import read_text, write_text
from ..support.errors import TegulaError
from ..support.files import decode, read_bytes, write_bytes
from ..support.verifier import verify
from .expectations import unmet
from .shell import DONE, FAILED, Version, add_dim_option, guarded

SPLIT_MARKER = "// -----"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tegula-opt", description="Run passes on IR.")
    add = parser.add_argument
    add("file", nargs="?", default="-", help="IR or an .onnx model; by default standard input")
    add("-p", "--passes", default="", metavar="PIPELINE", help="such as fuse,cse or npu2")
    add("-o", "--output-file", type=Path, metavar="FILE", help="by default standard output")
    add("--target", help="write this target into the module first")
    add_dim_option(parser)
    add("--weights", type=Path, metavar="DIR", help="where to store the weights of the output")
    add("--split-input-file", action="store_true", help=f"treat parts between {SPLIT_MARKER} apart")
    add(
        "--verify-diagnostics",
        action="store_true",
        help="match errors with expected-error comments",
    )
    add("--print-op-generic", "--mlir-print-op-generic", action="store_true", help="generic form")
    add("--print-debuginfo", "--mlir-print-debuginfo", action="store_true", help="print locations")
    add("--list-passes", action="store_true", help="list the passes and pipelines")
    add("--version", action=Version, nargs=0, help="print the version")
    return parser


def _list_passes() -> int:
    for name in pass_names():
        summary = (inspect.getdoc(pass_named(name)) or "").partition("\n")[0]
        print(
            f"{name:20}{'From xDSL.' if summary.startswith(pass_named(name).__name__) else summary}"
        )
    print()
    for name, passes in PIPELINES.items():
        print(f"{name:20}{','.join(passes)}")
    return DONE


def _chunks(text: str) -> list[str]:
    """The parts between markers, each after enough blank lines to keep its line numbers."""
    chunks: list[str] = []
    lines = 0
    for part in re.split(rf"(?m)^[ \t]*{SPLIT_MARKER}[ \t]*$", text):
        chunks.append("\n" * lines + part)
        lines += part.count("\n")
    return chunks


def _run(options: argparse.Namespace) -> int:
    if options.list_passes:
        return _list_passes()
    passes = [SetTarget(options.target)] * bool(options.target) + read_pipeline(options.passes)
    path, name = Path(options.file), "<stdin>" if options.file == "-" else options.file
    destination = None if options.output_file == Path("-") else options.output_file

    def process(load: Callable[[], ModuleOp]) -> str:
        module = load()
        run_passes(module, passes, after=lambda _: verify(module))
        generic, locations = options.print_op_generic, options.print_debuginfo
        return write_text(
            module, destination, options.weights, generic=generic, locations=locations
        )

    outputs: list[str] = []
    errors: list[TegulaError] = []
    if is_onnx(path):
        outputs.append(process(lambda: read(path, dims=dict(options.dim))))
    else:
        text = decode(sys.stdin.buffer.read() if options.file == "-" else read_bytes(path), name)
        for chunk in _chunks(text) if options.split_input_file else [text]:
            raised: list[TegulaError] = []
            try:
                outputs.append(process(lambda chunk=chunk: read_text(chunk, name, path.parent)))
            except TegulaError as error:
                raised.append(error)
            verifying = options.verify_diagnostics
            errors += unmet(chunk, name, [("error", e) for e in raised]) if verifying else raised
    for error in errors:
        print(error, file=sys.stderr)
    result = f"{SPLIT_MARKER}\n".join(outputs)
    if destination is None:
        sys.stdout.write(result)
    elif not errors:
        write_bytes(destination, result.encode())
    return FAILED if errors else DONE


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    return guarded(lambda: _run(options))
