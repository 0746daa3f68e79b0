"""The outputs that a command checks, against the reference or against `--expect` files."""

import argparse
import dataclasses
from collections.abc import Mapping
from typing import Any

from rich.text import Text

from ..driver.checking.comparison import Comparison, compare
from ..support.elements import Array, Element, convert
from ..support.errors import TegulaError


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
