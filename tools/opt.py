"""The options of `tegula-opt`. The compiler is imported only when it runs."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from .options import (
    SPLIT_MARKER,
    add_cluster_option,
    add_cpu_option,
    add_dim_option,
    add_input_option,
    add_load_option,
    add_typical_option,
    new_parser,
)
from .pass_options import add_edit_options, add_watch_options
from .shell import guarded


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("tegula-opt", "Run passes on IR.")
    add = parser.add_argument
    help = "IR, an .onnx or .pt2 file, or hf://OWNER/REPO/FILE.onnx; by default standard input"
    add("file", nargs="?", default="-", help=help)
    help = "passes, targets or named pipelines, such as fuse,cse or npu2 or tile-to-vector"
    add("-p", "--passes", "--pass-pipeline", default="", metavar="PASSES", help=help)
    help = "by default standard output"
    add("-o", "--output", "--output-file", type=Path, metavar="FILE", help=help)
    add("--target", help="write this target into the module first")
    add_cpu_option(add)
    add_cluster_option(add)
    add_dim_option(add)
    add_typical_option(add)
    add_load_option(add)
    add("--list-passes", action="store_true", help="list the passes and pipelines")
    add("--help-pass", metavar="NAME", help="describe one pass and its options")
    add("--split-input-file", action="store_true", help=f"treat parts between {SPLIT_MARKER} apart")
    help = "match expected-error and -remark comments"
    add("--verify-diagnostics", action="store_true", help=help)
    add("--allow-unregistered-dialect", action="store_true", help="read unknown ops' generic form")
    add("--print-op-generic", "--mlir-print-op-generic", action="store_true", help="generic form")
    add("--print-debuginfo", "--mlir-print-debuginfo", action="store_true", help="print locations")
    forms = "mlir", "dot", "svg", "llvm", "asm", "object"
    add("--emit", choices=forms, default="mlir", help="IR, its graph, or its kernels' code")
    add("--weights", type=Path, metavar="DIR", help="where to store the weights of the output")
    add_input_option(add, "an input for --check-each to use, besides its seeded ones")
    add_edit_options(parser)
    add_watch_options(parser)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = (parser := _parser()).parse_args(arguments)
    if options.emit == "object" and options.output in (None, Path("-")):
        parser.error("--emit object needs a file, given with -o")
    if options.input and not options.check_each:
        parser.error("--input needs --check-each")

    def run() -> int:
        from .commands import opt

        return opt.main(options)

    return guarded(run, options.load)
