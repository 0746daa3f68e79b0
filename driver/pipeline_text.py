"""Parses and prints a pipeline's text, such as `fuse,loop-tile{loops=i,j sizes=8,8}`.

The grammar is xDSL's, whose parser gives no positions. It also takes spaces around commas, values
with dots and slashes without quotes, and the anchors that mlir-opt's users wrap passes in.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xdsl.utils.arg_spec import ArgSpec, ParameterType

from ..support.errors import TegulaError

_NAME = r"[\w-]+"
_ANCHOR = r"\s*(?:builtin\.module|func\.func|any)\("
_COMMA = r"\s*,\s*"
_STRING = r'"(?:\\[nfvtr"\\]|[^"\\])*"'
_WORD = r"[\w./+-]+"
_INTEGER = r"[-+]?[0-9]{1,100}"  # Python refuses to convert thousands of digits.
_FLOAT = r"[-+]?[0-9]+\.[0-9]*(?:[eE][-+]?[0-9]+)?"
_ESCAPES = {"n": "\n", "f": "\f", "v": "\v", "t": "\t", "r": "\r", '"': '"', "\\": "\\"}


@dataclass
class _Scanner:
    text: str
    position: int = 0

    @property
    def location(self) -> str:
        return f"<pipeline>:1:{self.position + 1}"

    def accept(self, pattern: str) -> str | None:
        if match := re.compile(pattern).match(self.text, self.position):
            self.position = match.end()
            return match[0]
        return None

    def expect(self, pattern: str, what: str) -> str:
        if (found := self.accept(pattern)) is None:
            caret = " " * self.position + "^"
            raise TegulaError(f"expected {what}", self.location, [self.text, caret])
        return found


def parse_pipeline(text: str) -> Iterator[tuple[ArgSpec, str]]:
    """Each pass with its options, and its location."""
    scanner = _Scanner(re.sub(r"\s*[\r\n]\s*", " ", text.removeprefix("\ufeff")).strip())
    open_anchors = 0
    while open_anchors or scanner.position < len(scanner.text):
        while scanner.accept(_ANCHOR):
            open_anchors += 1
        scanner.accept(r"\s+")
        if not (open_anchors and scanner.text.startswith(")", scanner.position)):
            location = scanner.location
            yield _spec(scanner), location
        while open_anchors and scanner.accept(r"\s*\)"):
            open_anchors -= 1
        if open_anchors:
            scanner.expect(_COMMA, "',' or ')'")
        else:
            scanner.expect(rf"{_COMMA}|$", "',' before the next pass")


def print_pipeline(specs: Iterable[ArgSpec]) -> str:
    """Text that `parse_pipeline` reads back. xDSL's printer does not escape strings."""
    return ",".join(map(_spec_text, specs))


def _spec_text(spec: ArgSpec) -> str:
    options = " ".join(
        f"{name}={','.join(map(_value_text, values))}" if values else name
        for name, values in spec.parameters.items()
    )
    return f"{spec.name}{{{options}}}" if options else spec.name


def _value_text(value: ParameterType) -> str:
    if isinstance(value, str):
        escaped = {ord(plain): f"\\{letter}" for letter, plain in _ESCAPES.items()}
        return f'"{value.translate(escaped)}"'
    return re.sub(r"^(-?\d+)e", r"\1.0e", str(value).lower())  # A float needs its point.


def _spec(scanner: _Scanner) -> ArgSpec:
    name = scanner.expect(_NAME, "the name of a pass")
    if anchor := re.compile(r"(\.[\w.]+)\(").match(scanner.text, scanner.position):
        message = f"passes run on the whole module, so they cannot be nested on '{name}{anchor[1]}'"
        raise TegulaError(message, scanner.location)
    options: dict[str, tuple[ParameterType, ...]] = {}
    if scanner.accept(r"\{\s*"):
        while not scanner.accept(r"\}"):
            option = scanner.expect(_NAME, "the name of an option, or '}'")
            options[option] = _values(scanner) if scanner.accept("=") else ()
            scanner.expect(r"\s+|(?=\})", "a space before the next option, or '}'")
    return ArgSpec(name, options)


def _values(scanner: _Scanner) -> tuple[ParameterType, ...]:
    values = [_value(scanner)]
    while scanner.accept(_COMMA):
        values.append(_value(scanner))
    return tuple(values)


def _value(scanner: _Scanner) -> ParameterType:
    if quoted := scanner.accept(_STRING):
        return re.sub(r"\\(.)", lambda escape: _ESCAPES[escape[1]], quoted[1:-1])
    word = scanner.expect(_WORD, "a value: a number, a word, or any text in double quotes")
    if re.fullmatch(_INTEGER, word):
        return int(word)
    if re.fullmatch(_FLOAT, word):
        return float(word)
    return {"true": True, "false": False}.get(word, word)
