"""Simulates the designs of an mlir-aie checkout that run on hardware, and checks their results.

    python benchmarks/mlir_aie_designs.py CHECKOUT [NAME ...]

The designs are test/npu-xrt/**/*.mlir, unchanged but for the device's placeholder, for which each
runs on every device that its lit files name. NAME chooses some, and may have wildcards. Hosts that
also check the hardware's trace are followed as far as the data go.
"""

import fnmatch
import re
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import print_table
from mlir_aie_hosts import HOSTS, HostRun

import tegula

PLACEHOLDER = "NPUDEVICE"


def add_one(source, destination, count):
    destination[:count] = source[:count] + 1


def double(source, destination, count):
    destination[:count] = 2 * source[:count]


def threshold(source, destination, count, limit, high, kind):
    assert kind == 0, "only the binary threshold is needed"
    destination[:count] = np.where(source[:count] > limit, high, 0)


KERNELS = {
    "add_one": add_one,
    "scale_by_two": double,
    "thresholdLine": threshold,
    "zero": lambda c: c.fill(0),
    "sum": lambda a, c: np.add(a, c, out=c),
    "scale_int32": lambda a, c: np.multiply(a, 3, out=c),
    "vector_scalar_mul_aie_scalar": lambda a, c, factor, _: np.multiply(a, factor, out=c),
}


class Outcome(NamedTuple):
    verdict: str
    reason: str = ""
    warnings: tuple[tuple[str, str], ...] = ()
    """The kind and the text of each."""


def variants(path: Path) -> dict[str, str]:
    """The design's text for each device that it is tested on."""
    text = path.read_text()
    if PLACEHOLDER not in text:
        return dict.fromkeys(re.findall(r"aie\.device\((\w+)\)", text)[:1], text)
    commands = "".join(lit.read_text() for lit in path.parent.glob("*.lit"))
    devices = sorted(set(re.findall(rf"{PLACEHOLDER}/(\w+)/", commands)))
    return {device: text.replace(PLACEHOLDER, device) for device in devices}


def mismatch(output: np.ndarray, expected) -> str | None:
    if callable(expected):
        return None if expected(output) else f"is {output}"
    expected = expected.ravel()
    if not (wrong := np.flatnonzero(output[: expected.size] != expected)).size:
        return None
    first = f"element {wrong[0]} is {output[wrong[0]]}, not {expected[wrong[0]]}"
    return f"has {wrong.size} of {expected.size} wrong: {first}"


def check(text: str, runs: list[HostRun]) -> Outcome:
    warnings: list[tuple[str, str]] = []
    for run in runs:
        given = {key if isinstance(key, str) else f"arg{key}": x for key, x in run.inputs.items()}
        try:
            result = tegula.simulate(
                text, given, KERNELS, design_name=run.design, runs=run.dispatches
            )
        except tegula.TegulaError as error:
            verdict = "FATAL" if isinstance(error, tegula.DesignFault) else "refused"
            return Outcome(verdict, f"{error.place or ''} {error.message}".strip())
        warnings += ((warning.kind, str(warning)) for warning in result.warnings)
        after = given | result.outputs
        for name, expected in ((f"arg{at}", x) for at, x in run.expected.items()):
            problem = mismatch(np.ravel(after[name]), expected) if name in after else "is unwritten"
            if problem:
                return Outcome("WRONG", f"{name} {problem}", tuple(warnings))
    return Outcome("right", warnings=tuple(warnings))


def check_on_all(texts: dict[str, str], runs: list[HostRun] | None) -> Outcome:
    """The first outcome that is not right, or else one with all the warnings."""
    if not texts or runs is None:
        return Outcome("unchecked", "its host program or its device is not known here")
    outcomes = {device: check(text, runs) for device, text in texts.items()}
    for device, outcome in outcomes.items():
        if outcome.verdict != "right":
            return outcome._replace(reason=f"on {device}: {outcome.reason}")
    warnings = tuple(dict.fromkeys(x for outcome in outcomes.values() for x in outcome.warnings))
    return Outcome("right", ", ".join(dict(warnings)), warnings)


def main(checkout: str, *patterns: str) -> int:
    root, rows = Path(checkout) / "test" / "npu-xrt", []
    for path in sorted(root.rglob("*.mlir")):
        folder = path.parent.relative_to(root).as_posix()
        name = folder if path.name == "aie.mlir" else f"{folder}/{path.name}"
        if patterns and not any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            continue
        runs = next((runs for key, runs in HOSTS.items() if re.fullmatch(key, folder)), None)
        texts = variants(path)
        outcome = check_on_all(texts, runs)
        for _, warning in outcome.warnings:
            print(warning.replace("<design>", path.relative_to(root).as_posix()))
        reason = outcome.reason.replace("<design>:", "at ")
        rows.append([name, ", ".join(texts), outcome.verdict, reason])
    if not rows:
        sys.exit(f"{root} has no such design")
    print_table(["design", "devices", "result", "reason, or warnings"], rows)
    verdicts = [verdict for _, _, verdict, _ in rows]
    print(", ".join(f"{verdicts.count(each)} {each}" for each in dict.fromkeys(verdicts)))
    return "WRONG" in verdicts or "FATAL" in verdicts


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
