"""The errors that bad input can cause."""

import difflib
import re
import site
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import UnionType

PACKAGES = ("support", "dialects", "passes", "lowering", "backends", "driver", "tools")
_FRAMES_SHOWN = 3


class TegulaError(Exception):
    """Bad input, with its cause and, where there is one, its source location.

    That is `place`: `file:line:column`, a file, or a node of an ONNX model.
    Notes are further lines.
    """

    def __init__(self, message: str, place: str | None = None, notes: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.place = place
        self.notes = tuple(notes)

    def __str__(self) -> str:
        prefix = f"{self.place}: " if self.place else ""
        lines = [f"{prefix}error: {self.message}", *(f"  {note}" for note in self.notes)]
        return printable("\n".join(lines))

    def at(self, place: str | None) -> "TegulaError":
        """This error, with the source location `place` unless it already has one."""
        self.place = self.place or place
        return self


class DesignFault(TegulaError):
    """A simulated design hung, or did something that is fatal on the hardware."""


def printable(text: str) -> str:
    """With `?` for each character that a terminal would take as a command, or cannot encode."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def crash(culprit: str, error: Exception) -> TegulaError:
    """An exception in a pass or a plug-in as one message, with the lines of Python that led to it.

    Those are the user's own, or if there are none the last few of ours.
    """
    if isinstance(error, MemoryError):
        return TegulaError(
            f"{culprit} needs more memory than there is", notes=str(error).splitlines()
        )
    frames = traceback.extract_tb(error.__traceback__)
    ours = [Path(__file__).parents[1] / name for name in PACKAGES]
    libraries = [*ours, Path(difflib.__file__).parent, *map(Path, site.getsitepackages())]
    files = ((frame, Path(frame.filename)) for frame in frames if frame.line)
    theirs = [frame for frame, file in files if not any(map(file.is_relative_to, libraries))]
    notes = [f"{f.filename}:{f.lineno}: {f.line}" for f in (theirs or frames)[-_FRAMES_SHOWN:]]
    cause = str(error).partition("\n")[0]
    failure = TegulaError(f"{culprit} raised {type(error).__name__}: {cause}", notes=notes)
    failure.__cause__ = error
    return failure


def require(value: object, kind: type | UnionType | tuple[type, ...], what: str) -> None:
    """Check an argument of a public function. `what` is such as "dims must be a mapping"."""
    if not isinstance(value, kind):
        raise TegulaError(f"{what}, but is {type(value).__name__}")


def suggestion(word: object, known: Iterable[str]) -> str:
    """The end of a message about a misspelt `word`; empty if nothing known is close to it."""
    text, names = str(word), list(known)
    but_for_case = [name for name in names if name.lower() == text.lower()]
    close = but_for_case or difflib.get_close_matches(text, names, n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


def unknown(what: str, word: str, known: Iterable[str]) -> TegulaError:
    """The error for a name that is not one of a few `known` ones."""
    names = list(known)
    hint = suggestion(word, names) or (f"; there are: {', '.join(names)}" if names else "")
    return TegulaError(f"unknown {what} '{word}'{hint}")


def out_of_range(index: int | str, extent: int) -> str:
    """The message of a failed bounds check, the same from every back end."""
    return f"index {index} is out of range for an axis of {extent}"
