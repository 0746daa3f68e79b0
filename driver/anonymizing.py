"""Cuts the paths in locations down to files' names, so that a saved model names no folder."""

import io
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import PureWindowsPath
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import FileLineColLoc, ModuleOp, StringAttr
from xdsl.ir import Attribute

from ..support.corrections.printer import ExactPrinter
from ..support.ir.assumptions import assumptions_of
from ..support.storage.plain_data import from_plain, parse_json, to_json, to_plain

T = TypeVar("T")
_FILE = re.compile(r"(.+?):(\d+:\d+$| )")  # Before a line and a column, or before a node.


def _name_of(path: str) -> str:
    """An address is public, and stays. Windows' syntax covers both kinds of separator."""
    return path if "://" in path else PureWindowsPath(path).name


def _shortened(text: str, paths: Collection[str]) -> str:
    for path in paths:
        if text.startswith(f"{path}:"):
            return _name_of(path) + text.removeprefix(path)
    return text


class _Printer(ExactPrinter):
    paths: set[str]

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, FileLineColLoc):
            self.paths.add(path := attribute.filename.data)
            attribute = FileLineColLoc(StringAttr(_name_of(path)), attribute.line, attribute.column)
        elif isinstance(attribute, StringAttr) and ":" in attribute.data:
            attribute = StringAttr(_shortened(attribute.data, self.paths))
        super().print_attribute(attribute)


class Anonymizer:
    """It learns the paths from the modules that it prints, so print those first."""

    def __init__(self) -> None:
        self._paths = set[str]()

    def learn(self, origins: Iterable[str]) -> None:
        """From descriptions of locations."""
        self._paths.update(found[1] for found in map(_FILE.match, origins) if found)

    def text(self, module: ModuleOp) -> str:
        """With locations."""
        printer = _Printer(stream := io.StringIO(), print_debuginfo=True)
        printer.paths = self._paths
        # The guards are printed before any location, and may be of ops that are gone.
        self.learn(guard.origin for guard in assumptions_of(module).guards)
        printer.print_op(module)
        return stream.getvalue() + "\n"

    def record(self, record: T) -> T:
        """A dataclass, some of whose strings describe locations."""
        text = to_json(self._shortened(to_plain(record)))
        return from_plain(type(record), parse_json(text, with_sizes=True))

    def _shortened(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._shortened(x) for key, x in cast(Mapping[str, Any], value).items()}
        if isinstance(value, list):
            return list(map(self._shortened, cast(list[Any], value)))
        return _shortened(value, self._paths) if isinstance(value, str) else value
