"""The options of `tegula-opt`. The compiler is imported only when it runs."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from .options import (
    SPELLINGS,
    SPLIT_MARKER,
    add_cluster_option,
    add_cpu_option,
    add_device_option,
    add_dim_option,
    add_input_option,
    add_load_option,
    add_repeated,
    add_typical_option,
    new_parser,
)
from .pass_flags import refuse_unknown, spelt_out
from .pass_options import add_edit_options, add_watch_options
from .shell import guarded


def _parser() -> argparse.ArgumentParser:
    description = 'Run passes on IR. Each is a flag too, as --cse or --loop-tile="loops=i sizes=8".'
    parser = new_parser("tegula-opt", description)
    add = parser.add_argument
    help = "IR, an .onnx or .pt2 file, or hf://OWNER/REPO/FILE.onnx; by default standard input"
    add("file", nargs="?", default="-", help=help)
    help = "passes, targets or named pipelines, such as fuse,cse or npu2 or tile-to-vector"
    add_repeated(add, "-p", "--passes", "--pass-pipeline", metavar="PASSES", help=help)
    help = "by default standard output"
    add("-o", "--output", "--output-file", type=Path, metavar="FILE", help=help)
    add("--target", help="write this target into the module first")
    add_cpu_option(add)
    add_device_option(add)
    add_cluster_option(add)
    add_dim_option(add)
    add_typical_option(add)
    add_load_option(add)
    add("--list-passes", action="store_true", help="list the passes and pipelines")
    add("--help-pass", metavar="NAME", help="describe one pass and its options")
    add("--show-dialects", action="store_true", help="list the dialects")
    add("--split-input-file", action="store_true", help=f"treat parts between {SPLIT_MARKER} apart")
    help = "match expected-error and -remark comments"
    add("--verify-diagnostics", action="store_true", help=help)
    add("--allow-unregistered-dialect", action="store_true", help="read unknown ops' generic form")
    add("--print-op-generic", "--mlir-print-op-generic", action="store_true", help="generic form")
    add("--print-debuginfo", "--mlir-print-debuginfo", action="store_true", help="print locations")
    forms = "mlir", "dot", "svg", "llvm", "asm", "object", "opencl", "cuda"
    add("--emit", choices=forms, default="mlir", help="IR, its graph, or its kernels' code")
    help = "print designs for the tools of mlir-aie of this month of 2026"
    add("--spelling", choices=SPELLINGS, help=help)
    add("--weights", type=Path, metavar="DIR", help="where to store the weights of the output")
    add_input_option(add, "an input for --check-each to use, besides its seeded ones")
    flags = "--mlir-disable-threading", "--mlir-print-ir-module-scope"
    add(*flags, action="store_true", help="no effect: passes run in turn, on the whole module")
    add_edit_options(parser)
    add_watch_options(parser)
    _add_failure_options(parser)
    return parser


def _add_failure_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("failures").add_argument
    # As flags of their own, since an optional value would take the name of the input for itself.
    flags = "--verify-each", "--verify-each=true", "--verify-each=1"
    add(*flags, action="store_true", default=True, help="verify after each pass; the default")
    flags = "--verify-each=false", "--verify-each=0"
    add(*flags, action="store_false", dest="verify_each", help="let passes leave invalid IR")
    flags = "--reproducer", "--mlir-pass-pipeline-crash-reproducer"
    add(*flags, type=Path, metavar="FILE", help="if a pass fails, write the IR and the pipeline")
    flags = "--local-reproducer", "--mlir-pass-pipeline-local-reproducer"
    add(*flags, action="store_true", help="with only the pass that fails, and its input")
    add("--run-reproducer", action="store_true", help="run the pipeline that the input holds")


def _conflict(options: argparse.Namespace) -> str | None:
    if options.emit == "object" and options.output in (None, Path("-")):
        return "--emit object needs a file, given with -o"
    if options.input and not options.check_each:
        return "--input needs --check-each"
    if options.local_reproducer and not options.reproducer:
        return "--local-reproducer needs --reproducer FILE"
    if options.run_reproducer and options.passes:
        return "--run-reproducer takes its passes from the file, so give no others"
    if options.check_each and not options.verify_each:
        return "--check-each runs only valid IR, so it cannot go with --verify-each=false"
    return None


def main(arguments: Sequence[str] | None = None) -> int:
    parser, given = _parser(), sys.argv[1:] if arguments is None else arguments
    # Which flags are passes is known only once the extensions are loaded.
    early, _ = parser.parse_known_args(list(spelt_out(parser, given, lambda _: True)))

    def run() -> int:
        from ..driver.registry import all_names, is_known
        from .commands import opt

        options, unknown = parser.parse_known_args(list(spelt_out(parser, given, is_known)))
        if unknown:
            refuse_unknown(parser, unknown, all_names())
        if conflict := _conflict(options):
            parser.error(conflict)
        return opt.main(options)

    return guarded(run, early.load)
