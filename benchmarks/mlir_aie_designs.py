"""Simulates the designs of an mlir-aie checkout that run on hardware, and checks their results.

    python benchmarks/mlir_aie_designs.py CHECKOUT [NAME ...]

The designs are test/npu-xrt/**/*.mlir, unchanged but for the device's placeholder, for which each
runs on every device that its lit files name, with its own C++ kernels. NAME chooses some, and may
have wildcards. Hosts that also check the hardware's trace are followed as far as the data go.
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


class Outcome(NamedTuple):
    verdict: str
    reason: str = ""
    warnings: tuple[tuple[str, str], ...] = ()
    """The kind and the text of each."""


def commands_in(folder: Path) -> str:
    """Those that build and run its design."""
    texts = (file.read_text() for file in sorted([*folder.glob("*.lit"), *folder.glob("*.py")]))
    return "\n".join(re.findall("RUN:(.*)", "".join(texts)))


def build_options(folder: Path) -> dict[str, object]:
    """The arguments of `tegula.simulate` that stand for its commands."""
    commands = commands_in(folder)
    sources = dict.fromkeys(re.findall(r"-c %S/(\S+)", commands))
    return {
        "kernels": [folder / source for source in sources],
        "defines": dict(re.findall(r"-D(\w+)=(\d+)", commands)),
        "alloc_scheme": next(iter(re.findall(r"--alloc-scheme=(\S+)", commands)), None),
        "ctrl_pkt_overlay": "--generate-ctrl-pkt-overlay" in commands,
    }


def variants(path: Path) -> dict[str, str]:
    """The design's text for each device that it is tested on."""
    text = path.read_text()
    if PLACEHOLDER not in text:
        return dict.fromkeys(re.findall(r"aie\.device\((\w+)\)", text)[:1], text)
    devices = sorted(set(re.findall(rf"{PLACEHOLDER}/(\w+)/", commands_in(path.parent))))
    return {device: text.replace(PLACEHOLDER, device) for device in devices}


def mismatch(output: np.ndarray, expected) -> str | None:
    if callable(expected):
        return None if expected(output) else f"is {output}"
    expected = expected.ravel()
    if not (wrong := np.flatnonzero(output[: expected.size] != expected)).size:
        return None
    first = f"element {wrong[0]} is {output[wrong[0]]}, not {expected[wrong[0]]}"
    return f"has {wrong.size} of {expected.size} wrong: {first}"


def check(text: str, runs: list[HostRun], options: dict[str, object]) -> Outcome:
    warnings: list[tuple[str, str]] = []
    for run in runs:
        given = {key if isinstance(key, str) else f"arg{key}": x for key, x in run.inputs.items()}
        try:
            result = tegula.simulate(
                text,
                given,
                design_name=run.design,
                runs=run.dispatches,
                **{**options, **run.options},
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


def check_on_all(texts: dict[str, str], runs: list[HostRun] | None, folder: Path) -> Outcome:
    """The first outcome that is not right, or else one with all the warnings."""
    if not texts or runs is None:
        return Outcome("unchecked", "its host program or its device is not known here")
    outcomes = {device: check(text, runs, build_options(folder)) for device, text in texts.items()}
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
        outcome = check_on_all(texts, runs, path.parent)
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
