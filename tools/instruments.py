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
from ..support.corrections.verifier import verify
from ..support.errors import TegulaError
from ..support.ir.diffs import Snapshots, difference
from ..support.ir.watching import Tally, Watch

_COLOURS = {"-": "\033[31m", "+": "\033[32m", "@": "\033[36m"}


def _say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)


def is_valid(module: ModuleOp) -> bool:
    """Verifying may add guards, so a copy is verified."""
    try:
        verify(module.clone())
    except Exception:  # A verifier may rely on what a faulty pass has broken.
        return False
    return True


def _dump(module: ModuleOp, locations: bool) -> str:
    """The custom form of an invalid op may hide its fault, or fail to print."""
    return to_text(module, generic=not is_valid(module), locations=locations)


@dataclass
class PrintIr(Instrument):
    """Prints the whole module around the passes of these names. None stands for all."""

    before_passes: Container[str] | None
    after_passes: Container[str] | None
    only_changes: bool
    locations: bool
    _earlier: str | None = None

    def _prints_after(self, current: ModulePass) -> bool:
        return self.after_passes is None or current.name in self.after_passes

    def before(self, current: ModulePass, module: ModuleOp) -> None:
        if self.before_passes is None or current.name in self.before_passes:
            _say(f"// IR before '{current.name}'", _dump(module, self.locations))
        if self.only_changes and self._prints_after(current):
            self._earlier = _dump(module, self.locations)

    def after(self, current: ModulePass, module: ModuleOp, watch: Watch, seconds: float) -> None:
        if self._prints_after(current) and (text := _dump(module, self.locations)) != self._earlier:
            _say(f"// IR after '{current.name}'", text)


@dataclass
class PrintFailure(Instrument):
    locations: bool

    def failed(self, current: ModulePass, module: ModuleOp, error: TegulaError) -> None:
        _say(f"// IR after '{current.name}' failed", _dump(module, self.locations))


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
