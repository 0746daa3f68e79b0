"""Values that decide a rank or an attribute, so that each needs a graph of its own."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import ModuleOp

from ..support.errors import TegulaError
from ..support.tensors.elements import Array


class NeedsValues(TegulaError):
    """A model cannot be imported until a call gives the tensors `deciding`.

    They are outputs of `probe`, which takes the model's inputs, or without one they are inputs.
    `resume` imports the model for their values, and may raise this again.
    """

    def __init__(
        self,
        message: str,
        place: str | None,
        deciding: Sequence[str],
        probe: ModuleOp | None,
        resume: Callable[[Sequence[Array]], ModuleOp],
    ) -> None:
        super().__init__(message, place)
        self.deciding, self.probe, self.resume = deciding, probe, resume
