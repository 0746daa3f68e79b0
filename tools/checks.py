"""The outputs that a command checks, against the reference or against `--expect` files."""

import argparse
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rich.text import Text

from ..dialects.ccuo.sensitivity import Trials, of_program
from ..driver.checking.comparison import Comparison, compare
from ..support.errors import TegulaError
from ..support.tensors.elements import Array, Element, convert


@dataclasses.dataclass(frozen=True)
class OutputCheck:
    output: str
    against: str
    comparison: Comparison
    notes: Sequence[str] = ()
    """On where a wrong value came from."""

    def facts(self) -> dict[str, Any]:
        passed = self.comparison.problem is None
        own = {
            "output": self.output,
            "against": self.against,
            "passed": passed,
            "notes": self.notes,
        }
        return own | dataclasses.asdict(self.comparison)

    def line(self) -> Text:
        result = self.comparison
        if result.problem:
            return Text(f"{self.output} differs from {self.against}", "red")
        error = f"max error {result.max_error:.2g} of {result.tolerance:.2g} allowed"
        how = f"{error}, least cosine {result.cosine:.6f}" if result.max_error else "bit-exact"
        return Text(f"{self.output} matches {self.against}: {how}", "green")


@dataclasses.dataclass(frozen=True)
class CheckedRun:
    """What a program gave for `inputs`. `repeat` runs it on others."""

    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]
    repeat: Callable[[Mapping[str, Array]], Mapping[str, Array]]
    computed_in: Element | None = None

    @functools.cached_property
    def _spreads(self) -> dict[str, Array]:
        def run(arrays: Sequence[Array]) -> list[Array]:
            return list(self.repeat(dict(zip(self.inputs, arrays, strict=True))).values())

        inputs, outputs = list(self.inputs.values()), list(self.outputs.values())
        bounds = of_program(run, inputs, outputs, Trials(self.computed_in, thorough=True)).bounds
        return dict(zip(self.outputs, bounds, strict=True))

    def compare(self, name: str, actual: Array, expected: Array) -> Comparison:
        """One of the two is this run's output of that name."""
        return compare(actual, expected, self.computed_in, lambda: self._spreads[name])


def check_expectations(
    options: argparse.Namespace, expected: Mapping[str, Array], run: CheckedRun
) -> list[OutputCheck]:
    """Compare with the `--expect` files. Their values count, whatever type they are kept in."""
    checks: list[OutputCheck] = []
    for name, file in options.expect:
        actual, wanted = run.outputs[name], expected[name]
        if wanted.size == actual.size and 1 in (wanted.ndim, actual.ndim):
            wanted = wanted.reshape(actual.shape)
        try:
            wanted = wanted.astype(wanted.dtype.newbyteorder("="))
            ours, theirs = Element.of(actual.dtype), Element.of(wanted.dtype)
        except TegulaError as error:
            raise error.at(file) from None
        if ours.is_float or (ours != theirs and (convert(wanted, ours) == wanted).all()):
            wanted = convert(wanted, ours)
        checks.append(OutputCheck(name, file, run.compare(name, actual, wanted)))
    return checks
