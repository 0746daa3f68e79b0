"""mlir-opt's spellings on the command line: a pass as a flag, and long flags with one dash."""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence

from ..support.errors import suggestion

_FLAG = re.compile(r"(?P<dashes>--?)(?P<name>[A-Za-z][\w-]*)(?:=(?P<value>.*))?", re.DOTALL)


def _flags_of(parser: argparse.ArgumentParser) -> set[str]:
    return set(parser._option_string_actions)  # pyright: ignore[reportPrivateUsage]


def spelt_out(
    parser: argparse.ArgumentParser, arguments: Sequence[str], is_pass: Callable[[str], bool]
) -> Iterator[str]:
    """With `--passes=NAME{OPTIONS}` for each `--NAME=OPTIONS`, and two dashes for one.

    An option comes before a pass of its name, and both before `-oFILE` and `-pPASSES`.
    """
    flags, remaining = _flags_of(parser), iter(arguments)
    for argument in remaining:
        if argument == "--":
            yield from (argument, *remaining)
        elif not (flag := _FLAG.fullmatch(argument)) or flag["dashes"] + flag["name"] in flags:
            yield argument
        elif f"--{flag['name']}" in flags:
            yield f"-{argument}"
        elif is_pass(flag["name"]):
            options = "" if flag["value"] is None else f"{{{flag['value']}}}"
            yield f"--passes={flag['name']}{options}"
        else:
            yield argument


def refuse_unknown(
    parser: argparse.ArgumentParser, arguments: Sequence[str], passes: Sequence[str]
) -> None:
    """`arguments` are those that neither an option nor one of these `passes` accounts for."""
    known = [*_flags_of(parser), *(f"--{name}" for name in passes)]
    hint = suggestion(arguments[0].partition("=")[0], known)
    parser.error(f"unrecognized arguments: {' '.join(arguments)}{hint}")
