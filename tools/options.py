"""The types of the commands' arguments, and the options that several commands share."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from ..support.errors import TegulaError
from ..support.storage.versions import version

SPLIT_MARKER = "// -----"
SPELLINGS = "april", "august"  # Of mlir-aie, by its months of 2026.

T = TypeVar("T")
AddArgument: TypeAlias = Callable[..., object]
"""The `add_argument` of a parser, or of one of its groups."""


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise argparse.ArgumentTypeError(f"'{text}' needs a name, '=' and a value")
    return name, value


def natural(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    if int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text} is too large")
    return int(text)


def positive(text: str) -> int:
    if natural(text) == 0:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def dimension(text: str) -> tuple[str, int]:
    name, size = assignment(text)
    return name, natural(size)


def dimension_sizes(text: str) -> tuple[str, list[int]]:
    name, sizes = assignment(text)
    return name, list(map(natural, sizes.split(",")))


def rate(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise argparse.ArgumentTypeError("it must be above 0, and below a million")
    return float(text)


def comma_separated(form: str, item: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    """The type of as many items as `form` has, which is such as `M,K,N`."""

    def parse(text: str) -> tuple[T, ...]:
        if text.count(",") != form.count(","):
            raise argparse.ArgumentTypeError(f"'{text}' is not of the form {form}")
        return tuple(item(part.strip()) for part in text.split(","))

    return parse


def add_repeated(
    add: AddArgument, *flags: str, metavar: str, help: str, type: Callable[[str], Any] = str
) -> None:
    """An option that may be given any number of times. Its value is a list."""
    add(*flags, type=type, action="append", default=[], metavar=metavar, help=help)


def add_dim_option(add: AddArgument) -> None:
    help = "the size of one of the model's named dimensions"
    add_repeated(add, "--dim", type=dimension, metavar="NAME=N", help=help)


def add_typical_option(add: AddArgument) -> None:
    help = "leave this dimension symbolic, and choose the schedules for this size"
    add_repeated(add, "--typical", type=dimension, metavar="NAME=N", help=help)


def add_input_option(add: AddArgument, help: str) -> None:
    add_repeated(add, "--input", type=assignment, metavar="NAME=FILE", help=help)


def add_cpu_option(add: AddArgument) -> None:
    help = "build for this CPU, such as x86-64-v3, apple-m1 or x86-64-windows; default: the host"
    add("--cpu", metavar="NAME", help=help)


def add_device_option(add: AddArgument) -> None:
    which = "a number from 'tegula devices' or part of a name; generic or sm_80 need no driver"
    add("--device", help=f"{which}; for an NPU, TOML with changes to its description")


def add_cluster_option(add: AddArgument) -> None:
    help = "TOML with simulated devices and their links, to divide mixtures of experts among"
    add("--cluster", metavar="FILE", help=help)


def add_load_option(add: AddArgument) -> None:
    help = "a Python file or module with passes, operators or dialects, or PDL patterns in .mlir"
    add_repeated(add, "--load", metavar="FILE", help=help)


class _Version(argparse.Action):
    """Like argparse's own, but it looks the version up only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"{parser.prog} {version()}")
        parser.exit()


def new_parser(command: str, description: str) -> argparse.ArgumentParser:
    """Flags cannot be abbreviated, since a new flag could make an abbreviation ambiguous."""
    parser = argparse.ArgumentParser(command, description=description, allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    return parser


def by_name(flag: str, assignments: Sequence[tuple[str, T]]) -> dict[str, T]:
    """The values of a repeated `flag NAME=VALUE`."""
    values: dict[str, T] = {}
    for name, value in assignments:
        if name in values:
            raise TegulaError(f"{flag} gives '{name}' twice")
        values[name] = value
    return values


def require_directories(*outputs: Path | None) -> None:
    """Refuse files that cannot be written now, and not after minutes of work."""
    for path in outputs:
        if path and not path.parent.is_dir():
            raise TegulaError("cannot write the file: its directory does not exist", str(path))
