"""The `tegula` command. A subcommand's module is imported only when it runs."""

import argparse
import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from .pass_options import add_edit_options, add_pass_options
from .shell import (
    Version,
    add_cluster_option,
    add_cpu_option,
    add_dim_option,
    add_load_option,
    assignment,
    dimension,
    guarded,
    natural,
    positive,
)

T = TypeVar("T")
_FORMATS = ".npy, .npz, .safetensors or raw bytes"
_MODELS = "an .onnx or .pt2 file, hf://OWNER/REPO[@REVISION]/FILE.onnx, or IR at any level"
_PRECISIONS = "keep (the default), bf16 (the default on an NPU), int8 or int4"


def _listed(form: str, item: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    def parse(text: str) -> tuple[T, ...]:
        if text.count(",") != form.count(","):
            raise argparse.ArgumentTypeError(f"'{text}' is not of the form {form}")
        return tuple(item(part.strip()) for part in text.split(","))

    return parse


def _add_seed_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=natural, default=0, metavar="N", help="of random inputs")


def _add_array_options(parser: argparse.ArgumentParser) -> None:
    _add_seed_option(parser)
    for flag, help in (
        ("--input", f"an input, as {_FORMATS}; those not given are seeded random values"),
        ("--expect", "fail unless this output matches the file"),
    ):
        parser.add_argument(
            flag, type=assignment, action="append", default=[], metavar="NAME=FILE", help=help
        )
    parser.add_argument("--output", type=Path, metavar="FILE", help=f"save outputs as {_FORMATS}")


def _add_precision_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("precision").add_argument
    add("--precision", help=_PRECISIONS)
    help = "for a kind of operator, a node or a glob of nodes; the last that matches decides"
    form = "PATTERN=PRECISION"
    add("--precision-of", type=assignment, action="append", default=[], metavar=form, help=help)
    add("--activations", help="of int8: auto (the default), dynamic, calibrated or float")
    add("--group-size", type=positive, metavar="N", help="int4 weights with one scale; default: 32")
    help = "all inputs of one call, to calibrate with and to report the error on"
    add("--sample", action="append", default=[], metavar="FILE", help=help)


def _add_target_options(parser: argparse.ArgumentParser) -> None:
    _add_precision_options(parser)
    parser.add_argument(
        "--target", help="cpu (the default), auto, reference, npu1, npu2 or an installed back end"
    )
    help = "put on the NPU all that can run there, and not only what is faster there"
    parser.add_argument("--force-npu", action="store_true", help=help)
    add_cpu_option(parser)
    add_cluster_option(parser)
    parser.add_argument(
        "--device", metavar="FILE", help="TOML with changes to the NPU's description"
    )


def _add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=f"a .tgm file, {_MODELS}")
    add_dim_option(parser)
    _add_target_options(parser)
    parser.add_argument("--threads", type=positive, metavar="N", help="default: one for each core")
    _add_array_options(parser)
    parser.add_argument("--check", action="store_true", help="compare with the reference target")
    parser.add_argument("--trace", type=Path, metavar="FILE", help="write a timeline for Perfetto")
    help = "run it several times, and show each kernel's time, share of peak and source nodes"
    parser.add_argument("--profile", action="store_true", help=help)
    _add_trust_option(parser)
    add_pass_options(parser)


def _sizes(text: str) -> tuple[str, list[int]]:
    name, sizes = assignment(text)
    return name, list(map(natural, sizes.split(",")))


def _add_compile(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help=_MODELS)
    add("-o", "--output", type=Path, required=True, metavar="FILE.tgm", help="the file to write")
    help = "a named dimension's sizes; each combination is a bucket"
    add("--dim", type=_sizes, action="append", default=[], metavar="NAME=N,...", help=help)
    help = "pad this input of a call up to the next bucket"
    add("--pad", type=assignment, action="append", default=[], metavar="INPUT=VALUE", help=help)
    help = "keep this output in a state, as that input of the next run; both may have a *"
    add("--state", type=assignment, action="append", default=[], metavar="OUTPUT=INPUT", help=help)
    help = "the dimension along which the state grows, and how far"
    add("--capacity", type=dimension, action="append", default=[], metavar="NAME=N", help=help)
    _add_target_options(parser)
    add_pass_options(parser)


def _add_inspect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a .tgm file")
    _add_trust_option(parser)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--details", action="store_true", help="list each weight, buffer and task")
    add("--ir", choices=["graph", "lowered"], help="print this form of each bucket's IR instead")


def _rate(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise argparse.ArgumentTypeError("it must be above 0, and below a million")
    return float(text)


def _add_simulator_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the simulator").add_argument
    add("--timing-only", action="store_true", help="skip the data, and any check")
    add("--device", type=Path, metavar="FILE", help="TOML with changes to the NPU's description")
    help = "a measured rate for the cores' matrix kernels"
    add("--kernel-rate", type=_rate, default=0, metavar="MACS_PER_CYCLE", help=help)
    add(
        "--details",
        action="store_true",
        help="print each core's and channel's time, and memory maps",
    )
    add("--trace", type=Path, metavar="FILE", help="write a timeline for Perfetto")
    add("--report", type=Path, metavar="FILE", help="write an HTML page")


def _add_gemm(parser: argparse.ArgumentParser) -> None:
    for name in "MKN":
        parser.add_argument(name, type=positive)
    _add_seed_option(parser)
    add = parser.add_argument
    add("--export", type=Path, metavar="DIR", help="write the design for mlir-aie, and stop")
    add("--batch", type=positive, default=1, metavar="N", help="this many products, of N pairs")
    add("--target", default="npu2", choices=["npu1", "npu2"], help="default: npu2")
    help = "i8 to i8, i16 or i32 (the default); bf16, or on npu2 bfp16, to bf16 or f32"
    add("--types", type=_listed("IN,OUT", str), default="i8,i32", metavar="IN,OUT", help=help)
    add("--exact", action="store_true", help="on npu2, do not take bf16 through bfp16")
    add("--b-layout", choices=["row", "col"], default="row", help="of B in DRAM; default: row")
    help = "one core's tile; by default it is searched for"
    add("--tile", type=_listed("m,k,n", positive), default=(), metavar="m,k,n", help=help)
    add("--k-mt", type=positive, default=0, metavar="N", help="how much of K a MemTile holds")
    add("--c-buffers", type=int, choices=[1, 2], default=0, help="buffers for C in each core")
    add("--swap-binds", action="store_true", help="with --tile, spread M over the columns")
    add("--no-bd-overlap", action="store_true", help="set up a round only when the last is done")
    add("--emit", choices=["ccuo", "tile", "aie"], help="print the IR at this level and stop")
    add(
        "--sweep",
        type=Path,
        metavar="FILE",
        help="plot the roofline of sizes up to this, as .png, .svg or .pdf",
    )
    _add_simulator_options(parser)


def _add_sim(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    help = "IR with an aie.device, by default standard input; its arguments are arg0, arg1, ..."
    add("design", nargs="?", default="-", help=help)
    add("--design-name", metavar="NAME", help="which aie.device, if several")
    add("--sequence", metavar="NAME", help="which runtime sequence, if several")
    help = "Python functions that stand in for external kernels of the same names"
    add("--kernels", type=Path, action="append", default=[], metavar="FILE.py", help=help)
    help = "as for building the kernels, such as DIM_M=32"
    add("--define", "-D", action="append", default=[], metavar="NAME[=VALUE]", help=help)
    help = "kernels without a stand-in do nothing, and what they write is unknown"
    add("--stub-kernels", action="store_true", help=help)
    add("--strict", action="store_true", help="make warnings of hazards fatal")
    add("--jitter", type=natural, metavar="SEED", help="vary the timing at random")
    add("--runs", type=positive, default=1, metavar="N", help="dispatch N times without reloading")
    _add_array_options(parser)
    _add_simulator_options(parser)


def _add_reduce(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help=_MODELS)
    add("-p", "--passes", required=True, help="the pipeline that crashes or changes the numbers")
    add_dim_option(parser)
    add(
        "-o", "--output", type=Path, metavar="FILE", help="the lit test; by default standard output"
    )
    add("--seconds", type=positive, default=600, metavar="N", help="then give the best so far")
    add_edit_options(parser)


def _add_tune(parser: argparse.ArgumentParser) -> None:
    what, add = parser.add_mutually_exclusive_group(required=True), parser.add_argument
    what.add_argument("source", nargs="?", help="an .onnx file, IR, or a .py file with schedules")
    what.add_argument(
        "--matmul", type=_listed("M,K,N", positive), metavar="M,K,N", help="or just this"
    )
    add("--element", metavar="TYPE", help="of --matmul's operands; default: f32, and i8 on an NPU")
    add("--target", default="cpu", choices=["cpu", "npu1", "npu2"], help="default: cpu")
    add_dim_option(parser)
    add("--precision", help=_PRECISIONS)
    add_cpu_option(parser)
    add("--threads", type=positive, metavar="N", help="of a candidate; default: one for each core")
    add("--seconds", type=positive, default=60, metavar="N", help="the budget; default: 60")
    add(
        "--trials", type=positive, metavar="N", help="at most this many for each operator or kernel"
    )
    add("--timeout", type=positive, default=120, metavar="N", help="seconds for one candidate")
    add("--restart", action="store_true", help="forget earlier trials")
    add("--plot", type=Path, metavar="FILE", help="save the heat maps as .png, .svg or .pdf")
    add("--jobs", type=positive, metavar="N", help="local processes; default: enough for the cores")
    add("--scheduler", metavar="ADDRESS", help="run the candidates on this Dask cluster")


def _add_trust_option(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    help = "refuse a file unless it is signed with this public key's private one"
    parser.add_argument("--trusted-key", type=Path, required=required, metavar="PEM", help=help)


def _add_certify(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", default="cpu", help="a back end's name; default: cpu")
    add(
        "--cases",
        type=positive,
        metavar="N",
        help="a partial run of about so many; it certifies nothing",
    )
    _add_seed_option(parser)
    add("-o", "--output", type=Path, metavar="FILE", help="also write the certificate here")
    add("--sign", type=Path, metavar="PEM", help="sign it with this Ed25519 private key")
    add(
        "--watts",
        type=_rate,
        metavar="W",
        help="the power that the device draws, for the leaderboard",
    )
    add("--timeout", type=positive, default=120, metavar="N", help="seconds for one module")
    add("--restart", action="store_true", help="forget a run that was cut short")
    add("--jobs", type=positive, metavar="N", help="local processes; default: one for each core")
    add("--scheduler", metavar="ADDRESS", help="run the cases on this Dask cluster")


def _add_leaderboard(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "certificates",
        type=Path,
        nargs="*",
        metavar="CERTIFICATE",
        help="default: those that back ends ship",
    )
    add("-o", "--output", type=Path, required=True, metavar="FILE.html", help="the page to write")
    _add_trust_option(parser)


def _add_sign(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a .tgm file or a certificate")
    parser.add_argument(
        "--key", type=Path, required=True, metavar="PEM", help="an Ed25519 private key"
    )


def _add_verify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a .tgm file or a certificate")
    _add_trust_option(parser, required=True)


def _add_ops(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("names", nargs="*", default=[], metavar="NAME", help="explain these; by default list all")
    add("--schema", action="store_true", help="print the JSON Schema of what --json prints")
    add("--markdown", action="store_true", help="print the reference page")


_COMMANDS = {
    "run": (_add_run, "compile or load a model, run it once and check it"),
    "compile": (_add_compile, "compile a model into one .tgm file"),
    "inspect": (_add_inspect, "check a .tgm file, and show what it holds"),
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


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="tegula", description="A compiler for neural networks.")
    parser.add_argument("--version", action=Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (add_options, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        add_options(command)
        add_load_option(command)
        command.add_argument("--json", action="store_true", help="print the results as JSON")
    options = parser.parse_args(arguments)
    if options.command == "sim" and options.timing_only and (options.expect or options.output):
        parser.error("--timing-only computes no outputs, so it cannot go with --expect or --output")
    if options.command == "gemm" and options.swap_binds and not options.tile:
        parser.error("--swap-binds needs --tile")
    if options.command == "ops" and options.markdown and options.json:
        parser.error("--markdown cannot go with --json")
    return guarded(
        lambda: importlib.import_module(f".commands.{options.command}", __package__).main(options),
        options.load,
    )
