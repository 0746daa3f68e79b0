"""Adds to a kernel's assembly what no sanitizer can: counts of scalar work, and guards for tables.

The counters and the list of tables are in host/. Only x86-64's instructions are recognised.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from .diagnostics import HOME

_GUARD_BYTES = 4096  # On each side of a table. As in host/tables.hpp.
_LIBRARY_FUNCTIONS = r"a?(sin|cos|tan)h?|atan2|exp(2|m1)?|log(2|10|1p)?|pow|erfc?|cbrt|hypot|fmod"
_COUNTERS = {
    "float_operation": re.compile(r"v?((add|sub|mul|min|max|u?comi)s[sd]\s|cvtt?s(i2s|[sd]2si))"),
    "float_function": re.compile(rf"v?(div|sqrt)s[sd]\s|callq?\s+({_LIBRARY_FUNCTIONS})f?@PLT"),
    "integer_product": re.compile(r"imul[wlq]\s"),
    "integer_division": re.compile(r"i?div[bwlq]\s"),
}
_JUMP = re.compile(r"j\w+\s+(\.L\w+)")
_LABEL = re.compile(r"([\w.$]+):")
_VARIABLE = re.compile(r"(?!\.L|tegula_|DW\.ref)([\w.$]+):")  # One that the source declares.
_FILE = re.compile(r'\.file\s+(\d+)((?:\s+".*?")+)')


def instrumented(assembly: str) -> str:
    lines = [line.strip() for line in assembly.split("\n")]
    return "\n".join(_with_guards(_with_counters(lines))) + "\n"


def _with_counters(lines: Iterable[str]) -> Iterator[str]:
    """The AIE API counts its own work, so the instructions of Tegula's headers are left alone."""
    headers, labels, is_counted = set[str](), set[str](), False
    for line in lines:
        if line.startswith(".loc") and line[4].isspace():
            is_counted = line.split()[1] not in headers
        elif file := _FILE.match(line):
            if _is_header(re.findall(r'"(.*?)"', file[2])):
                headers.add(file[1])
        elif label := _LABEL.match(line):
            labels.add(label[1])
        elif is_counted and (counter := _counter_of(line, labels)):
            yield f"call *tegula_count_{counter}@GOTPCREL(%rip)"
        yield line


def _is_header(quoted: list[str]) -> bool:
    """From an optional directory and a name, in which bytes beyond ASCII are in octal."""
    parts = (x.encode().decode("unicode_escape").encode("latin-1") for x in quoted)
    return Path(*map(os.fsdecode, parts)).absolute().is_relative_to(HOME)


def _counter_of(instruction: str, earlier_labels: set[str]) -> str | None:
    if jump := _JUMP.match(instruction):
        return "iteration" if jump[1] in earlier_labels else None
    return next((name for name, kind in _COUNTERS.items() if kind.match(instruction)), None)


def _with_guards(lines: Iterable[str]) -> Iterator[str]:
    """A table is a variable with a section of its own. It is listed, with its end and its name."""
    section = ""
    for number, line in enumerate(lines):
        if found := re.match(r"\.section\s+(\.(?:bss|data|rodata)[\w.$]+)", line):
            section = found[1]
        elif (label := _VARIABLE.match(line)) and section.endswith(f".{label[1]}"):
            yield from _guarded(label[1], f".Ltegula_table{number}")
        yield line


def _guarded(name: str, label: str) -> list[str]:
    guard = f".zero {_GUARD_BYTES}"
    return [
        *(".subsection 1", f"{label}_end:", guard, ".subsection 0", guard, f"{label}:"),
        *(".pushsection .rodata", f'{label}_name: .string "{name}"', ".popsection"),
        '.pushsection tegula_tables, "aw"',
        f".quad {label}, {label}_end, {label}_name",
        ".popsection",
    ]
