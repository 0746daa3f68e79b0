"""Compares the verifier's verdicts with those that the tests of an mlir-aie checkout expect.

    python benchmarks/mlir_aie_verifier.py CHECKOUT [--all]

A case is a file of CHECKOUT/test for an NPU, or one part of a file that is split. Most of them
run one pass on a fragment, so a case that mlir-aie accepts need not be a design that works. Each
difference has one of the reasons below, or else it fails the run, as does a crash.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measuring import print_table
from xdsl.dialects.builtin import StringAttr

import tegula
from tegula.dialects.aie import DeviceOp, SequenceOp, TileOp
from tegula.dialects.aie.array import tile_kind
from tegula.driver.text import parse_text
from tegula.passes.aie.lower_fifos import LowerObjectFifos
from tegula.passes.aie.place_tiles import place_tiles
from tegula.passes.aie.unroll_sequence import unroll_sequence
from tegula.support.corrections.verifier import verify
from tegula.support.ir.rewriting import ops_in

EXPECTED = re.compile(
    r"expected-error[^{]*\{\{(.*)\}\}|//\s*[\w-]+:.*?\berror(?::|\{\{.*?\}\})(.*)"
)
NOT_MODELLED = (
    r"not modelled|no memory or register is modelled|unknown operation '(aievec\.|func\.constant)"
)
ANY_NUMBER = 2  # For the integer arguments of a sequence.

# Why Tegula refuses a case that mlir-aie accepts, by Tegula's message.
STRICTER = {
    "it reaches outside a buffer or a tile's memory": r"reaches elem|memory ends at|writes words",
    "a later pass of mlir-aie refuses it": (
        r"never issued|which is no 'aie\.shim_dma_allocation'|needs a buffer of its tile"
        r"|already receives a flow"
    ),
    "the hardware has no such channel, tile or field": (
        r"has (channel|column) \d+, but|which are in no field|only a ShimTile's BDs address"
    ),
    "it addresses part of a word": r"counts in words|not a multiple of 4",
    "mlir-aie ignores a misspelling": r"unknown attribute|has the allocation scheme",
    "only August's tree splits it to fit a BD": r"has an inner dimension of \d+ steps",
}

# Why Tegula accepts a case that mlir-aie refuses, by its path, commands and expected message.
LAXER = {
    "the trace's settings are ignored": r"(?i)trace|combo_edge",
    "it is about a tool's options or files": (
        r"aiesim|backend_dir|unknown_args|placer_unknown|cores-per-col|merge-logical-tiles=false"
        r"|will not fit in region|link_with_mode_device|host buffer arguments|control overlay"
    ),
    "Tegula runs the passes that it lacks": (
        r"is not placed|not a placed|Runtime-valued control flow|lower-dynamic-bd-pool"
        r"|only supported on shim NOC"
    ),
    "it foresees a hang, which here only a run shows": (
        r"block here forever|deadlock-free|cannot release more|contains a cycle|never re-armed"
    ),
    "packets' routes are not laid": r"create-packet-flows",
    "mlir-aie goes on with its other allocator too": r"would override",
    "April's tree accepts it": r"'stack_size' failed",
}


@dataclass(frozen=True)
class Case:
    path: str
    text: str
    commands: str
    error: str | None
    """What mlir-aie is expected to say, if it refuses."""


def cases(root: Path) -> Iterator[Case]:
    for path in sorted(root.rglob("*.mlir")):
        whole = path.read_text().replace("NPUDEVICE", "npu2")
        commands = "\n".join(re.findall(r"RUN:(.*)", whole))
        tools = re.findall(r"(\bnot +)?%?\b(?:aie-opt|aie-translate|aiecc)\b", commands)
        always_fails = bool(tools) and all(tools)
        parts = re.split(r"(?m)^ *// -----+ *$", whole) if "split-input" in commands else [whole]
        lines = 0
        for part in parts:
            devices = re.findall(r"(?m)^[^/\n]*aie\.device *\((\w+)\)", part)
            if devices and all(device.startswith("npu") for device in devices):
                if expected := EXPECTED.search(part):
                    error = (expected[1] or expected[2] or "").strip()
                else:
                    error = " ".join(re.findall(r"CHECK:(.*)", part)) if always_fails else None
                yield Case(str(path.relative_to(root)), "\n" * lines + part, commands, error)
            lines += part.count("\n")


def check(case: Case) -> None:
    """As far as mlir-aie's test goes. One that expects an error goes all the way."""
    module, goes_on = parse_text(case.text, case.path, Path()), case.error is not None
    if scheme := re.search(r"alloc-scheme=([\w-]+)", case.commands):
        for tile in (op for op in ops_in(module, TileOp) if tile_kind(op.result) != "shim"):
            tile.attributes.setdefault("allocation_scheme", StringAttr(scheme[1]))
    verify(module)
    for device in ops_in(module, DeviceOp):
        if goes_on or re.search("place-tiles|aiecc", case.commands):
            place_tiles(device)
            verify(module)
        for sequence in ops_in(device, SequenceOp) if goes_on else ():
            unroll_sequence(sequence, dict.fromkeys(range(len(sequence.block.args)), ANY_NUMBER))
            verify(module)
        if goes_on or re.search("stateful-transform|aiecc", case.commands):
            LowerObjectFifos().convert(device)
            verify(module)
    if re.search("(?i)buffer descriptor|exhausted", case.error or "") and ops_in(
        module, SequenceOp
    ):
        tegula.simulate(case.text)  # Tasks get their BDs as the sequence runs.


def reason(reasons: dict[str, str], text: str) -> str:
    return next((why for why, words in reasons.items() if re.search(words, text)), "UNEXPLAINED")


def verdict(case: Case) -> tuple[str, str]:
    """With the place, and what was said."""
    try:
        check(case)
    except tegula.TegulaError as error:
        said = f"{error.place or case.path}: {error.message}"
        if re.search(NOT_MODELLED, error.message):
            return "refused as not modelled", said
        if case.error is not None and "unknown operation" not in error.message:
            return "both refuse", f"{said} [{case.error}]"
        return f"only Tegula refuses: {reason(STRICTER, error.message)}", said
    except Exception as error:
        return "CRASH", f"{case.path}: {error!r}"
    if case.error is None:
        return "both accept", case.path
    why = reason(LAXER, f"{case.path} {case.commands} {case.error}")
    return f"only mlir-aie refuses: {why}", f"{case.path} [{case.error}]"


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--all", action="store_true", help="list each case, not only the failures")
    options = parser.parse_args()
    results = sorted(map(verdict, cases(options.checkout / "test")))
    failures = [each for each in results if each[0].endswith(("UNEXPLAINED", "CRASH"))]
    for outcome, said in results if options.all else failures:
        print(f"{outcome}: {said}")
    counts = Counter(outcome for outcome, _ in results)
    print_table(["verdict", "cases"], ([outcome, str(n)] for outcome, n in counts.items()))
    return not results or bool(failures)


if __name__ == "__main__":
    sys.exit(main())
