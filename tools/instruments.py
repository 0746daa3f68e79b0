"""The instruments that print what passes do. They write to standard error."""

import os
import sys
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..driver.single_pass import Instrument
from ..support.corrections.printer import to_text
from ..support.ir.diffs import Snapshots, difference
from ..support.ir.watching import Tally, Watch

_COLOURS = {"-": "\033[31m", "+": "\033[32m", "@": "\033[36m"}


def _say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)


@dataclass
class PrintIr(Instrument):
    before_passes: Container[str]
    after_passes: Container[str]
    locations: bool

    def _print(self, when: str, current: ModulePass, module: ModuleOp) -> None:
        _say(f"// IR {when} '{current.name}'", to_text(module, locations=self.locations))

    def before(self, current: ModulePass, module: ModuleOp) -> None:
        if current.name in self.before_passes:
            self._print("before", current, module)

    def after(self, current: ModulePass, module: ModuleOp, watch: Watch, seconds: float) -> None:
        if current.name in self.after_passes:
            self._print("after", current, module)


class PrintChanges(Instrument):
    """Prints the module once, and then only what each pass has changed."""

    def __init__(self) -> None:
        self._module: ModuleOp | None = None

    def before(self, current: ModulePass, module: ModuleOp) -> None:
        if self._module is not module:
            self._module, self._snapshots = module, Snapshots(module)
            self._lines = self._snapshots.take()
            _say("// IR at the start", *self._lines)

    def after(self, current: ModulePass, module: ModuleOp, watch: Watch, seconds: float) -> None:
        previous, self._lines = self._lines, self._snapshots.take()
        lines = difference(previous, self._lines)
        if sys.stderr.isatty() and "NO_COLOR" not in os.environ:
            lines = [f"{_COLOURS.get(line[0], '')}{line}\033[0m" for line in lines]
        _say(f"// IR after '{current.name}'{'' if lines else ': unchanged'}", *lines)


@dataclass
class Statistics(Instrument):
    """Adds up each pass's time and each pattern's work."""

    _seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    _tallies: defaultdict[tuple[str, str], Tally] = field(
        default_factory=lambda: defaultdict(Tally)
    )

    def after(self, current: ModulePass, module: ModuleOp, watch: Watch, seconds: float) -> None:
        self._seconds[current.name] += seconds
        for name, tally in watch.tallies.items():
            total = self._tallies[current.name, name]
            total.tried += tally.tried
            total.applied += tally.applied
            total.seconds += tally.seconds

    def print_timing(self) -> None:
        whole = sum(self._seconds.values())
        rows = [*self._seconds.items(), ("total", whole)]
        cells = [(name, f"{s * 1e3:.1f}", f"{s / (whole or 1):.0%}") for name, s in rows]
        _print_table([("pass", "ms", "share"), *cells], names=1)

    def print_patterns(self) -> None:
        rows = [
            (*names, str(tally.applied), str(tally.tried), f"{tally.seconds * 1e3:.1f}")
            for names, tally in self._tallies.items()
        ]
        _print_table([("pass", "pattern", "applied", "tried", "ms"), *rows], names=2)


def _print_table(rows: Sequence[Sequence[str]], names: int) -> None:
    """The first `names` columns are text, and the rest numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = enumerate(zip(row, widths, strict=True))
        _say("  ".join(c.ljust(w) if n < names else c.rjust(w) for n, (c, w) in cells))
