"""Finds the user's own line in a compiler's output, and in the stack of a kernel that failed."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ....support.errors import TegulaError

HOME = Path(__file__).parent
_MOST_CHARACTERS = 300  # Of a message, which may spell out many templates.
_LOCATION = re.compile(r"(?:In file included from | +from )?([^:<\s][^:]*):(\d+)(:\d+)?[:,]")
_ERROR = re.compile(r"(?:^|: )(?:fatal )?error: (.*)")
_UNKNOWN_NAMES = (  # As GCC and Clang put it.
    r"'(?P<name>\w+)' (?:is not a member of|in namespace|in) '(?P<scope>[^']+)'",
    r"'(?P<scope>[^']+)'(?: \{aka [^}]*\})? has no member named '(?P<name>\w+)'",
    r"no (?:member|template|type) named '(?P<name>\w+)' in (?:namespace )?'(?P<scope>[^']+)'",
    r"'(?P<name>[\w:]+)' (?:was not declared|has not been declared|does not name a)",
    r"there are no arguments to '(?P<name>\w+)' that depend",
    r"(?:undeclared identifier|unknown type name|no template named) '(?P<name>\w+)'",
)


def _is_users(file: str) -> bool:
    """Not one of ours, and none of the system's."""
    path = Path(os.path.abspath(file))
    is_system = re.search(r"^/usr/(local/)?(include|lib)|/include/c\+\+/", str(path))
    return not (is_system or path.is_relative_to(HOME)) and os.path.isfile(path)


def _explained(message: str) -> tuple[str, list[str]]:
    if found := re.match(r"(\S+): No such file or directory|'(\S+)' file not found", message):
        name = found[1] or found[2]
        if name.startswith(("aie_api/", "adf")):
            return f"Tegula's AIE API lacks the header {name}", []
        return f"cannot find {name} to include", ["give its directory with --include-dir"]
    found = next(filter(None, (re.search(x, message) for x in _UNKNOWN_NAMES)), None)
    if found is None:
        return message, []
    name, scope = (
        found["name"],
        re.sub(r"^(const|class|struct) |<.*", "", found.groupdict().get("scope") or ""),
    )
    advice = "docs/aie-api.md lists what it has; a Python stand-in can replace this kernel"
    if (full := f"{scope}::{name}" if scope else name).startswith("aie::"):
        return f"Tegula's AIE API lacks '{full}'", [message, advice]
    if scope:
        return message, []
    if name.isupper():
        return f"'{name}' is not declared", [
            f"if it is a macro, give it with --define {name}=VALUE"
        ]
    return f"'{name}' is not declared; if it is an intrinsic, Tegula's AIE API lacks it", [
        message,
        advice,
    ]


def compile_error(output: str, source: Path, compiler: str) -> TegulaError:
    """The first error, at the nearest line of the user's that leads to it."""
    lines = output.splitlines()
    errors = [n for n, line in enumerate(lines) if _ERROR.search(line) and not line[:1].isspace()]
    if not errors:
        return TegulaError(f"{compiler} cannot compile it", str(source), lines[:5])
    if len(errors) > 1 and "declared void" in lines[errors[0]]:
        del errors[0]  # GCC's next error names the parameter's unknown type.
    first, end = [*errors, len(lines)][:2]
    cause = _ERROR.split(lines[first])[1][:_MOST_CHARACTERS]
    # GCC says before an error where its template is used, and Clang after it.
    before = (line for line in lines[:first] if "required from" in line)
    nearby = map(_LOCATION.match, (lines[first], *before, *lines[first:end], *lines[:first]))
    own = next((x for x in nearby if x and _is_users(x[1])), None)
    if own is None:
        needs = f"{compiler} cannot compile Tegula's headers with it, which need C++20"
        return TegulaError(cause, str(source), [lines[first][:_MOST_CHARACTERS], needs])
    message, notes = _explained(cause)
    text = Path(own[1]).read_text(errors="replace").split("\n")[int(own[2]) - 1 : int(own[2])]
    quoted = [line.strip()[:_MOST_CHARACTERS] for line in text]
    return TegulaError(message, f"{own[1]}:{own[2]}{own[3] or ''}", [*quoted, *notes])


def failing_line(frames: Sequence[tuple[str, str]]) -> str | None:
    """From each caller's offset and library. Without binutils' addr2line it is not known."""
    if not shutil.which("addr2line"):
        return None
    for offset, library in frames:
        command = ["addr2line", "-i", "-e", library, offset]
        output = subprocess.run(command, capture_output=True, errors="replace").stdout
        for file, line in re.findall(r"^(.+):([1-9]\d*)", output, re.MULTILINE):
            if _is_users(file):
                return f"{os.path.normpath(file).removeprefix(os.getcwd() + os.sep)}:{line}"
    return None
