"""What the `tegula` commands share: reading inputs, checking outputs and printing results."""

import argparse
import dataclasses
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.text import Text
from xdsl.dialects.builtin import ModuleOp

from ..driver.checking.comparison import Comparison, compare
from ..driver.text import write_text
from ..support.elements import Array, Element, TensorSpec, convert
from ..support.errors import TegulaError, printable, unknown
from ..support.signature import Port
from .arrays import read_array
from .shell import DONE, FAILED


def read_arrays(
    what: str, files: Iterable[tuple[str, str]], ports: Sequence[Port]
) -> dict[str, Array]:
    by_name = {port.name: port for port in ports}
    arrays: dict[str, Array] = {}
    for name, file in files:
        if name not in by_name:
            raise unknown(what, name, by_name)
        if name in arrays:
            raise TegulaError(f"{what} '{name}' is given twice")
        arrays[name] = read_array(Path(file), by_name[name])
    return arrays


@dataclasses.dataclass(frozen=True)
class Check:
    output: str
    against: str
    comparison: Comparison

    def facts(self) -> dict[str, Any]:
        passed = self.comparison.problem is None
        own = {"output": self.output, "against": self.against, "passed": passed}
        return own | dataclasses.asdict(self.comparison)

    def line(self) -> Text:
        result = self.comparison
        if result.problem:
            return Text(f"{self.output} differs from {self.against}", "red")
        error = f"max error {result.max_error:.2g} of {result.tolerance:.2g} allowed"
        how = f"{error}, least cosine {result.cosine:.6f}" if result.max_error else "bit-exact"
        return Text(f"{self.output} matches {self.against}: {how}", "green")


def check_expectations(
    options: argparse.Namespace,
    expected: Mapping[str, Array],
    outputs: Mapping[str, Array],
    computed_in: Element | None = None,
) -> list[Check]:
    """Compare with the `--expect` files. Their values count, whatever type they are kept in."""
    checks: list[Check] = []
    for name, file in options.expect:
        actual, wanted = outputs[name], expected[name]
        if wanted.size == actual.size and 1 in (wanted.ndim, actual.ndim):
            wanted = wanted.reshape(actual.shape)
        try:
            wanted = wanted.astype(wanted.dtype.newbyteorder("="))
            ours, theirs = Element.of(actual.dtype), Element.of(wanted.dtype)
        except TegulaError as error:
            raise error.at(file) from None
        if ours.is_float or (ours != theirs and (convert(wanted, ours) == wanted).all()):
            wanted = convert(wanted, ours)
        checks.append(Check(name, file, compare(actual, wanted, computed_in)))
    return checks


def print_ir(options: argparse.Namespace, module: ModuleOp) -> int:
    text = write_text(module)
    sys.stdout.write(json.dumps({"ir": text}) + "\n" if options.json else text)
    return DONE


def describe(outputs: Mapping[str, Array]) -> dict[str, str]:
    return {name: str(TensorSpec.of(array)) for name, array in outputs.items()}


def _finite(value: Any) -> Any:
    """JSON has neither NaN nor infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in cast(dict[str, Any], value).items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in cast(Sequence[Any], value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _inert(console: Console, shown: RenderableType, *, wraps: bool) -> Segments:
    """Laid out, and without the escape codes that users' names may hold."""
    options = console.options if wraps else console.options.update(no_wrap=True, overflow="ignore")
    segments = console.render(shown, options)
    return Segments(Segment(printable(each.text), each.style) for each in segments)


def finish(
    options: argparse.Namespace,
    facts: Mapping[str, Any],
    rows: Sequence[tuple[str, str]],
    checks: Sequence[Check],
    details: RenderableType | None = None,
) -> int:
    """Print `facts` for `--json` and otherwise `rows`, and return the exit status."""
    if options.json:
        print(json.dumps(_finite({**facts, "checks": [c.facts() for c in checks]}), indent=2))
    else:
        console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        width = max(len(label) for label, _ in rows) + 2
        for label, value in [*rows, *(("check", check.line()) for check in checks)]:
            console.print(_inert(console, Text(label.ljust(width), "bold") + value, wraps=False))
        if details:
            console.print(_inert(console, details, wraps=True))
    failed = [check for check in checks if check.comparison.problem]
    for check in failed:
        problem = f"{check.output!r} differs from {check.against}: {check.comparison.problem}"
        print(TegulaError(problem), file=sys.stderr)
    return FAILED if failed else DONE
