"""Cuts the paths in locations down to files' names, so that a saved model names no folder."""

import io
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import FileLineColLoc, ModuleOp, StringAttr
from xdsl.ir import Attribute

from ..support.corrections.printer import ExactPrinter
from ..support.storage.plain_data import from_plain, to_plain

T = TypeVar("T")


def _name_of(path: str) -> str:
    """An address is public, and stays. Windows' syntax covers both kinds of separator."""
    return path if "://" in path else PureWindowsPath(path).name


class _Printer(ExactPrinter):
    paths: set[str]

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, FileLineColLoc):
            self.paths.add(path := attribute.filename.data)
            attribute = FileLineColLoc(StringAttr(_name_of(path)), attribute.line, attribute.column)
        super().print_attribute(attribute)


class Anonymizer:
    """It learns the paths from the modules that it prints, so print those first."""

    def __init__(self) -> None:
        self._paths = set[str]()

    def text(self, module: ModuleOp) -> str:
        """With locations."""
        printer = _Printer(stream := io.StringIO(), print_debuginfo=True)
        printer.paths = self._paths
        printer.print_op(module)
        return stream.getvalue() + "\n"

    def record(self, record: T) -> T:
        """A dataclass, some of whose strings describe locations."""
        return from_plain(type(record), self._shortened(to_plain(record)))

    def _shortened(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._shortened(x) for key, x in cast(Mapping[str, Any], value).items()}
        if isinstance(value, list):
            return list(map(self._shortened, cast(list[Any], value)))
        if isinstance(value, str):
            for path in self._paths:
                if value.startswith(f"{path}:"):
                    return _name_of(path) + value.removeprefix(path)
        return value
