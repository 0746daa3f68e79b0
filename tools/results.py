"""How the subcommands print: results to standard output, and progress to standard error."""

import argparse
import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, cast

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, ProgressColumn, TextColumn, TimeElapsedColumn
from rich.segment import Segment, Segments
from rich.text import Text

from ..support.errors import TegulaError, printable
from .checks import OutputCheck
from .shell import DONE, FAILED

Rows: TypeAlias = Sequence[tuple[str, str | Text]]
"""A label and a value for each line of a summary."""


def print_ir(options: argparse.Namespace, text: str) -> int:
    sys.stdout.write(json.dumps({"ir": text}) + "\n" if options.json else text)
    return DONE


def _finite(value: Any) -> Any:
    """JSON has neither NaN nor infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in cast(dict[str, Any], value).items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in cast(Sequence[Any], value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(facts: Mapping[str, Any]) -> None:
    print(json.dumps(_finite(dict(facts)), indent=2))


def _inert(console: Console, shown: RenderableType, *, wraps: bool) -> Segments:
    """Laid out, and without the escape codes that users' names may hold."""
    options = console.options if wraps else console.options.update(no_wrap=True, overflow="ignore")
    segments = console.render(shown, options)
    return Segments(Segment(printable(each.text), each.style) for each in segments)


def print_rows(rows: Rows, details: RenderableType | None = None) -> None:
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    width = max(len(label) for label, _ in rows) + 2
    for label, value in rows:
        console.print(_inert(console, Text(label.ljust(width), "bold") + value, wraps=False))
    if details:
        console.print(_inert(console, details, wraps=True))


def progress_bar(*columns: ProgressColumn) -> Progress:
    """A description, the bar, these columns and the time. It shows only on a terminal."""
    console = Console(stderr=True)
    description = TextColumn("{task.description}", markup=False)
    shown = description, BarColumn(), *columns, TimeElapsedColumn()
    return Progress(*shown, console=console, transient=True, disable=not console.is_terminal)


def finish(
    options: argparse.Namespace,
    facts: Mapping[str, Any],
    rows: Rows,
    checks: Sequence[OutputCheck] = (),
    details: RenderableType | None = None,
) -> int:
    """Print `facts` for `--json` and otherwise `rows`, and return the exit status."""
    if options.json:
        print_json({**facts, "checks": [check.facts() for check in checks]})
    else:
        print_rows([*rows, *(("check", check.line()) for check in checks)], details)
    failed = [check for check in checks if check.comparison.problem]
    for check in failed:
        problem = f"{check.output!r} differs from {check.against}: {check.comparison.problem}"
        print(TegulaError(problem, notes=check.notes), file=sys.stderr)
    return FAILED if failed else DONE
