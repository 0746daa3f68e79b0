"""The `tegula` command's options. A subcommand's module is imported only when it runs."""

import importlib
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from .options import (
    SPELLINGS,
    AddArgument,
    add_cluster_option,
    add_cpu_option,
    add_device_option,
    add_dim_option,
    add_input_option,
    add_load_option,
    add_repeated,
    add_typical_option,
    assignment,
    comma_separated,
    dimension,
    dimension_sizes,
    natural,
    new_parser,
    positive,
    rate,
)
from .overwriting import refuse_overwriting
from .pass_options import add_edit_options, add_watch_options
from .shell import guarded

_FORMATS = ".npy, .npz, .safetensors or raw bytes"
_MODELS = "an .onnx or .pt2 file, hf://OWNER/REPO[@REVISION]/FILE.onnx, or IR at any level"
_PRECISIONS = (
    "keep (the default), auto (an NPU's default: bf16 on the array), bf16, bfp16 (on npu2),"
    " int8 or int4"
)
_SIGNED_FILES = "a .tgm file or a certificate"
_DEVICE = "TOML with changes to the NPU's description"
_TRACE = "write a timeline for Perfetto"
_SIGN = "sign it with this Ed25519 private key"


def _add_seed_option(add: AddArgument) -> None:
    add("--seed", type=natural, default=0, metavar="N", help="of random inputs and operators")


def _add_trust_option(add: AddArgument, *, required: bool = False) -> None:
    help = "refuse a file unless it is signed with this public key's private one"
    add("--trusted-key", type=Path, required=required, metavar="PEM", help=help)


def _add_array_options(add: AddArgument) -> None:
    _add_seed_option(add)
    add_input_option(add, f"an input, as {_FORMATS}; if none is given, all are random")
    add("--random-inputs", action="store_true", help="make up the inputs that --input leaves out")
    help = "fail unless this output matches the file"
    add_repeated(add, "--expect", type=assignment, metavar="NAME=FILE", help=help)
    add("-o", "--output", type=Path, metavar="FILE", help=f"save outputs as {_FORMATS}")


def _add_precision_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("precision").add_argument
    add("--precision", help=_PRECISIONS)
    help = "for a kind of operator, a node or a glob of nodes; the last that matches decides"
    add_repeated(add, "--precision-of", type=assignment, metavar="PATTERN=PRECISION", help=help)
    add("--activations", help="auto (the default), dynamic, calibrated, grouped or float")
    add("--group-size", type=positive, metavar="N", help="int4 weights with one scale; default: 32")
    help = "all inputs of one call, to calibrate with and to report the error on"
    add_repeated(add, "--sample", metavar="FILE", help=help)


def _add_target_options(add: AddArgument) -> None:
    add("--target", help="cpu (the default), gpu, auto, reference, npu1, npu2 or an installed one")
    help = "put on the NPU all that can run there, and not only what is faster there"
    add("--force-npu", action="store_true", help=help)
    add_cpu_option(add)
    add_cluster_option(add)
    add_device_option(add)


def _add_simulator_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the simulator").add_argument
    add("--timing-only", action="store_true", help="skip the data, and any check")
    add("--device", type=Path, metavar="FILE", help=_DEVICE)
    help = "a measured rate for the cores' matrix kernels"
    add("--kernel-rate", type=rate, default=0, metavar="MACS_PER_CYCLE", help=help)
    help = "what your machine takes to dispatch a sequence; published machines take 70 to 240"
    add("--dispatch-us", type=float, metavar="MICROSECONDS", help=help)
    help = "print each core's and channel's time, and memory maps"
    add("--details", action="store_true", help=help)
    add("--trace", type=Path, metavar="FILE", help=_TRACE)
    add("--report", type=Path, metavar="FILE", help="write an HTML page")


def _add_job_options(add: AddArgument, job: str, processes: str) -> None:
    help = f"for one {job}; default: 120"
    add("--timeout", type=positive, default=120, metavar="SECONDS", help=help)
    add("--jobs", type=positive, metavar="N", help=f"local processes; default: {processes}")
    add("--scheduler", metavar="ADDRESS", help=f"run the {job}s on this Dask cluster")


def _add_run(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help=f"a .tgm file, {_MODELS}")
    add_dim_option(add)
    add_typical_option(add)
    _add_target_options(add)
    add("--threads", type=positive, metavar="N", help="default: one for each core")
    _add_array_options(add)
    add("--check", action="store_true", help="compare with the reference target")
    add("--trace", type=Path, metavar="FILE", help=_TRACE)
    help = "run it several times, and show each kernel's time, share of peak and source nodes"
    add("--profile", action="store_true", help=help)
    either = parser.add_argument_group("an NPU's simulator").add_mutually_exclusive_group()
    help = "move no data, which gives the same simulated times and no outputs"
    either.add_argument("--timing-only", action="store_true", help=help)
    either.add_argument("--strict", action="store_true", help="fail at a hazard in a dispatch")
    help = "with --timing-only, time the step of a .tgm file's state after so many positions"
    add("--state-length", type=natural, metavar="N", help=help)
    _add_trust_option(add)
    add_load_option(add)
    _add_precision_options(parser)
    add_edit_options(parser)
    add_watch_options(parser)


def _add_compile(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help=_MODELS)
    add("-o", "--output", type=Path, required=True, metavar="FILE.tgm", help="the file to write")
    add("--sign", type=Path, metavar="PEM", help=_SIGN)
    help = "a named dimension's sizes; each combination is a bucket; default: any size"
    add_repeated(add, "--dim", type=dimension_sizes, metavar="NAME=N,...", help=help)
    add_typical_option(add)
    help = "pad this input of a call up to the next bucket"
    add_repeated(add, "--pad", type=assignment, metavar="INPUT=VALUE", help=help)
    help = "keep this output in a state, as that input of the next run; both may have a *"
    add_repeated(add, "--state", type=assignment, metavar="OUTPUT=INPUT", help=help)
    help = "the dimension along which the state grows, and how far; default: no limit"
    add_repeated(add, "--capacity", type=dimension, metavar="NAME=N", help=help)
    _add_target_options(add)
    add_load_option(add)
    _add_precision_options(parser)
    add_input_option(add, "an input for --check-each to use, besides its seeded ones")
    add_edit_options(parser, may_stop=False)
    add_watch_options(parser)


def _add_inspect(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a .tgm file")
    _add_trust_option(parser.add_argument)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--details", action="store_true", help="list each weight, buffer and task")
    help = "print this form of each bucket's IR instead, or its GPU's source"
    add("--emit", choices=["graph", "lowered", "opencl"], help=help)


def _add_gemm(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("M", type=positive, help="the rows of A")
    add("K", type=positive, help="the columns of A, and the rows of B")
    add("N", type=positive, help="the columns of B")
    _add_seed_option(add)
    add("--batch", type=positive, default=1, metavar="N", help="this many products, of N pairs")
    add("--target", default="npu2", choices=["npu1", "npu2"], help="default: npu2")
    types = comma_separated("IN,OUT", str)
    help = "i8 to i8, i16 or i32 (the default); bf16, or on npu2 bfp16, to bf16 or f32"
    add("--types", type=types, default="i8,i32", metavar="IN,OUT", help=help)
    add("--exact", action="store_true", help="on npu2, do not take bf16 through bfp16")
    add("--b-layout", choices=["row", "col"], default="row", help="of B in DRAM; default: row")
    help = "one core's tile; by default it is searched for"
    add("--tile", type=comma_separated("m,k,n", positive), default=(), metavar="m,k,n", help=help)
    add("--columns", type=positive, default=0, metavar="N", help="use only so many of the array's")
    add("--k-mt", type=positive, default=0, metavar="N", help="how much of K a MemTile holds")
    add("--c-buffers", type=int, choices=[1, 2], default=0, help="buffers for C in each core")
    help = "asymmetric tile buffering: a core holds one of N parts of A's rows at a time"
    add("--a-parts", type=positive, default=0, metavar="N", help=help)
    add("--swap-binds", action="store_true", help="with --tile, spread M over the columns")
    add("--no-bd-overlap", action="store_true", help="set up a round only when the last is done")
    add_load_option(add)
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--emit", choices=["ccuo", "tile", "aie"], help="print the IR at this level, and stop")
    instead("--export", type=Path, metavar="DIR", help="write the design for mlir-aie, and stop")
    help = "plot the roofline of sizes up to this, as .png, .svg or .pdf"
    instead("--sweep", type=Path, metavar="FILE", help=help)
    help = "with --export, for mlir-aie of this month of 2026; default: april"
    add("--spelling", choices=SPELLINGS, help=help)
    _add_simulator_options(parser)


def _add_sim(parser: ArgumentParser) -> None:
    add = parser.add_argument
    help = "IR with an aie.device, by default standard input; its arguments are arg0, arg1, ..."
    add("design", nargs="?", default="-", help=help)
    add("--design-name", metavar="NAME", help="which aie.device, if several")
    add("--sequence", metavar="NAME", help="which runtime sequence, if several")
    help = "the external kernels: a C++ file, or Python functions that stand in for them"
    add_repeated(add, "--kernels", metavar="FILE.cc|FILE.py", help=help)
    help = "where the C++ kernels find the files that they include"
    add_repeated(add, "--include-dir", "-I", metavar="DIRECTORY", help=help)
    help = "as for building the kernels, such as DIM_M=32"
    add_repeated(add, "--define", "-D", metavar="NAME[=VALUE]", help=help)
    help = "kernels without a stand-in do nothing, and what they write is unknown"
    add("--stub-kernels", action="store_true", help=help)
    add("--strict", action="store_true", help="make warnings of hazards fatal")
    add("--jitter", type=natural, metavar="SEED", help="vary the timing at random")
    add("--runs", type=positive, default=1, metavar="N", help="dispatch N times without reloading")
    help = "bank-aware or basic-sequential, as for aiecc; raw addresses may depend on it"
    add("--alloc-scheme", metavar="SCHEME", help=help)
    help = "add routes to the tiles' control ports, as aiecc's --generate-ctrl-pkt-overlay does"
    add("--ctrl-pkt-overlay", action="store_true", help=help)
    help = "the host allocates N elements for this argument, whatever its type declares"
    add_repeated(add, "--host-buffer", type=dimension, metavar="NAME=N", help=help)
    _add_array_options(add)
    add_load_option(add)
    _add_simulator_options(parser)


def _add_tune(parser: ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group(required=True).add_argument
    either("source", nargs="?", help="an .onnx file, IR, or a .py file with schedules")
    help = "or just a matmul of these sizes"
    either("--matmul", type=comma_separated("M,K,N", positive), metavar="M,K,N", help=help)
    add = parser.add_argument
    add("--element", metavar="TYPE", help="of --matmul's operands; default: f32, and i8 on an NPU")
    add("--target", default="cpu", help="cpu, gpu, npu1 or npu2; default: cpu")
    add("--device", help="a number from 'tegula devices', or part of a name; default: the best")
    add_dim_option(add)
    add("--precision", help=_PRECISIONS)
    add_cpu_option(add)
    add("--threads", type=positive, metavar="N", help="of a candidate; default: one for each core")
    add("--seconds", type=positive, default=60, help="the budget; default: 60")
    help = "at most this many for each operator or kernel"
    add("--trials", type=positive, metavar="N", help=help)
    add("--restart", action="store_true", help="forget earlier trials")
    add("--plot", type=Path, metavar="FILE", help="save the heat maps as .png, .svg or .pdf")
    _add_job_options(add, "candidate", processes="enough for the cores")
    add_load_option(add)


def _add_certify(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", default="cpu", help="a back end's name; default: cpu")
    add("--device", help="a number from 'tegula devices', or part of a name; default: the best")
    help = "a partial run of about so many; it certifies nothing"
    add("--cases", type=positive, metavar="N", help=help)
    _add_seed_option(add)
    add("-o", "--output", type=Path, metavar="FILE", help="also write the certificate here")
    add("--sign", type=Path, metavar="PEM", help=_SIGN)
    help = "the power that the device draws, for the leaderboard"
    add("--watts", type=rate, metavar="W", help=help)
    add("--restart", action="store_true", help="forget a run that was cut short")
    _add_job_options(add, "module", processes="one for each core")
    add_load_option(add)


def _add_leaderboard(parser: ArgumentParser) -> None:
    add = parser.add_argument
    help = "default: those that back ends ship"
    add("certificates", type=Path, nargs="*", metavar="CERTIFICATE", help=help)
    add("-o", "--output", type=Path, required=True, metavar="FILE.html", help="the page to write")
    _add_trust_option(add)


def _add_sign(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help=_SIGNED_FILES)
    add("--key", type=Path, required=True, metavar="PEM", help="an Ed25519 private key")


def _add_verify(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help=_SIGNED_FILES)
    _add_trust_option(parser.add_argument, required=True)


def _add_reduce(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help=_MODELS)
    add("-p", "--passes", required=True, help="the pipeline that crashes or changes the numbers")
    add_dim_option(add)
    add_input_option(add, "an input to compare the numbers on, besides the seeded ones")
    help = "the lit test; by default standard output"
    add("-o", "--output", type=Path, metavar="FILE", help=help)
    add("--seconds", type=positive, default=600, help="then give the best so far; default: 600")
    add_load_option(add)
    add_edit_options(parser)


def _add_devices(parser: ArgumentParser) -> None:
    parser.add_argument("--target", help="list only this back end's; having none is then an error")


def _add_ops(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("names", nargs="*", default=[], metavar="NAME", help="explain these; by default list all")
    add("--schema", action="store_true", help="print the JSON Schema of what --json prints")
    add("--markdown", action="store_true", help="print the reference page")
    add_load_option(parser.add_argument)


_COMMANDS = {
    "run": (_add_run, "compile or load a model, run it once and check it"),
    "compile": (_add_compile, "compile a model into one .tgm file"),
    "inspect": (_add_inspect, "check a .tgm file, and show what it holds"),
    "devices": (_add_devices, "list what this machine can run models on"),
    "gemm": (_add_gemm, "derive the NPU design for a matrix product, simulate it and check it"),
    "sim": (_add_sim, "run a design on the NPU simulator"),
    "tune": (_add_tune, "search for the parameters of schedules, for later compiles to use"),
    "certify": (_add_certify, "hold a back end to the contracts, and write its certificate"),
    "leaderboard": (_add_leaderboard, "write a page that ranks the speeds in certificates"),
    "sign": (_add_sign, "sign a .tgm file or a certificate, in place"),
    "verify": (_add_verify, "check the signature of a .tgm file or a certificate"),
    "reduce": (_add_reduce, "shrink a module on which a pipeline fails, to a lit test"),
    "ops": (_add_ops, "list the operators, explain their contracts, or export them"),
}


def _conflict(options: Namespace) -> str | None:
    """Between options, where argparse's groups cannot express it."""
    is_timing_only = options.command in ("run", "sim") and options.timing_only
    if is_timing_only and (options.expect or options.output):
        return "--timing-only computes no outputs, so it cannot go with --expect or --output"
    if options.command == "run" and is_timing_only and options.check:
        return "--timing-only computes no outputs, so it cannot go with --check"
    if options.command == "run" and options.state_length is not None and not is_timing_only:
        return "--state-length needs --timing-only"
    if options.command == "compile" and options.input and not options.check_each:
        return "--input needs --check-each"
    if options.command == "gemm" and options.swap_binds and not options.tile:
        return "--swap-binds needs --tile"
    if options.command == "ops" and options.markdown and options.json:
        return "--markdown cannot go with --json"
    return None


def main(arguments: Sequence[str] | None = None) -> int:
    parser = new_parser("tegula", "A compiler for neural networks.")
    parser.set_defaults(load=[])
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (add_options, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_options(command)
        command.add_argument("--json", action="store_true", help="print the results as JSON")
    options = parser.parse_args(arguments)
    if conflict := _conflict(options):
        parser.error(conflict)

    def run() -> int:
        refuse_overwriting(options, writes_ir=options.command == "reduce")
        return importlib.import_module(f".commands.{options.command}", __package__).main(options)

    return guarded(run, options.load)
