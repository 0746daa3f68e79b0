"""`--verify-diagnostics`: matches diagnostics with the comments that announce them, as in MLIR."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..support.errors import TegulaError
from ..support.ir.watching import Remark

_COMMENT = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regex>-re)?"
    r" *(?:@(?P<where>[+-]\d+|above|below|unknown))? *\{\{(?P<text>.*)\}\}\s*$"
)


@dataclass(frozen=True)
class _Expectation:
    severity: str
    pattern: str
    line: int | None
    written: str
    written_at: int


def _expectations(text: str, name: str) -> list[_Expectation]:
    lines = text.split("\n")
    comments = {n: match for n, line in enumerate(lines, 1) if (match := _COMMENT.search(line))}
    found: list[_Expectation] = []
    for number, comment in comments.items():
        where, line = comment["where"] or "+0", number
        if where in ("above", "below"):
            while line in comments:
                line += 1 if where == "below" else -1
        elif where != "unknown":
            line += int(where)
        # With -re, the parts in inner {{ }} are regular expressions.
        parts = (
            re.split(r"\{\{(.*?)\}\}", comment["text"]) if comment["regex"] else [comment["text"]]
        )
        pattern = "".join(f"(?:{p})" if n % 2 else re.escape(p) for n, p in enumerate(parts))
        try:
            re.compile(pattern)
        except re.error as error:
            raise TegulaError(f"bad regular expression: {error}", f"{name}:{number}") from None
        at = None if where == "unknown" else line
        found.append(_Expectation(comment["severity"], pattern, at, comment["text"], number))
    return found


def unmet(text: str, name: str, diagnostics: Sequence[TegulaError | Remark]) -> list[TegulaError]:
    """An error for each diagnostic that was not expected, and each expected one that is missing."""
    waiting, problems = _expectations(text, name), list[TegulaError]()
    for diagnostic in diagnostics:
        severity = "remark" if isinstance(diagnostic, Remark) else "error"
        location = re.fullmatch(rf"{re.escape(name)}:(\d+):\d+", diagnostic.place or "")
        kind = severity, int(location[1]) if location else None
        fitting = (e for e in waiting if (e.severity, e.line) == kind)
        if match := next((e for e in fitting if re.search(e.pattern, diagnostic.message)), None):
            waiting.remove(match)
        else:
            message = f"unexpected {severity}: {diagnostic.message}"
            problems.append(
                TegulaError(message, diagnostic.place, getattr(diagnostic, "notes", ()))
            )
    for missing in waiting:
        message = f'expected {missing.severity} "{missing.written}" was not produced'
        problems.append(TegulaError(message, f"{name}:{missing.written_at}"))
    return problems
