"""What the user says about the C++ files of a design."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ....support.errors import TegulaError

_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++")


@dataclass(frozen=True)
class CppSource:
    """A file of kernels, and how it is compiled."""

    path: Path
    defines: tuple[tuple[str, str], ...] = ()
    include_dirs: tuple[Path, ...] = ()
    object_name: str = ""
    """What a design's `link_with` calls it, if not by the file's own name."""

    def __str__(self) -> str:
        return f"{self.path} -o {self.object_name}" if self.object_name else str(self.path)

    def is_named(self, link_with: str) -> bool:
        return Path(link_with).stem == Path(self.object_name or self.path).stem

    @classmethod
    def parse(cls, given: str | os.PathLike[str], include_dirs: Sequence[Path] = ()) -> Self | None:
        """A file's name, maybe with `-D`, `-I` and `-o` after it. None if the file is not C++."""
        text = os.fspath(given)
        file, flags = text, list[str]()
        if " -" in text and not os.path.exists(text):
            try:
                file, *flags = shlex.split(text)
            except ValueError as error:
                raise TegulaError(f"cannot split the kernels {text!r}: {error}") from None
        if Path(file).suffix not in _SUFFIXES:
            return None
        values: dict[str, list[str]] = {"-D": [], "-I": [], "-o": []}
        words = iter(flags)
        for word in words:
            if word[:2] not in values or not (value := word[2:] or next(words, "")):
                takes = "-D NAME[=VALUE], -I DIRECTORY and -o OBJECT"
                raise TegulaError(f"a C++ file takes {takes}, but not '{word}'", file)
            values[word[:2]].append(value)
        pairs = (define.partition("=") for define in values["-D"])
        defines = tuple((name, value if equals else "1") for name, equals, value in pairs)
        directories = (*map(Path, values["-I"]), *include_dirs)
        if missing := [path for path in directories if not os.path.isdir(path)]:
            raise TegulaError(f"there is no directory {missing[0]} to include files from")
        if not os.path.isfile(file):
            raise TegulaError("there is no such file of kernels", file)
        return cls(Path(file), defines, directories, (values["-o"] or [""])[-1])
