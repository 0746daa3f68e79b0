"""The errors that bad input can cause."""

import difflib
from collections.abc import Iterable, Sequence


class TegulaError(Exception):
    """Bad input, with its cause and, where there is one, its place.

    The place is `file:line:column`, a file, or a node of an ONNX model. Notes are further lines.
    """

    def __init__(self, message: str, place: str | None = None, notes: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.place = place
        self.notes = tuple(notes)

    def __str__(self) -> str:
        prefix = f"{self.place}: " if self.place else ""
        return "\n".join([f"{prefix}error: {self.message}", *(f"  {note}" for note in self.notes)])

    def at(self, place: str | None) -> "TegulaError":
        """This error, placed at `place` unless it already knows better."""
        self.place = self.place or place
        return self


class DesignFault(TegulaError):
    """A simulated design hung, or did something that is fatal on the hardware."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt `word`; empty if nothing known is close to it."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


def unknown(what: str, word: str, known: Iterable[str]) -> TegulaError:
    """The error for a name that is not one of a few `known` ones."""
    names = list(known)
    hint = suggestion(word, names) or (f"; there are: {', '.join(names)}" if names else "")
    return TegulaError(f"unknown {what} '{word}'{hint}")
