"""The precision that is asked for an operator, by its kind or its node's name."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from ...dialects.program.precisions import KEEP
from ...support.errors import TegulaError, suggestion
from .layers import WeightedLayer


class PrecisionOverrides:
    """Each text is "PATTERN=PRECISION". The last that matches decides, or else the `default`."""

    def __init__(self, default: str, texts: Iterable[str]) -> None:
        self._default = default
        self.pairs = [assignment(text, "PATTERN=PRECISION") for text in texts]
        self.precisions = [default, *(precision for _, precision in self.pairs)]

    def named(self, names: Sequence[str]) -> str | None:
        """That of the last override that matches."""
        asked = (precision for pattern, precision in self.pairs[::-1] if _matches(pattern, names))
        return next(asked, None)

    def precision_of(self, names: Sequence[str]) -> str:
        return self.named(names) or self._default

    def refuse_idle(self, names: set[str], layers: list[WeightedLayer], others: set[str]) -> None:
        """`names` are those of all operators, and `others` the kinds narrowed besides layers."""
        of_layers = {name for layer in layers for name in layer.names}
        for pattern, precision in self.pairs:
            if _matches(pattern, of_layers) or pattern in others:
                continue
            if not _matches(pattern, names):
                hint = suggestion(pattern, sorted(names | of_layers))
                message = f"the override '{pattern}' matches no operator or node{hint}"
                raise TegulaError(message, notes=_examples(layers))
            if precision != KEEP:
                note = "a layer is a matmul or a convolution with a weight, or a large table"
                message = (
                    f"the override '{pattern}' matches no layer, so nothing can be {precision}"
                )
                raise TegulaError(message, notes=[note])


def _examples(layers: Sequence[WeightedLayer]) -> list[str]:
    """An importer may have chosen other kinds and names than the model's author knows."""
    if not layers:
        return []
    kinds = ", ".join(sorted({kind for layer in layers for kind in layer.kinds}))
    return [f"the layers have the kinds {kinds}, and names such as '{layers[0].name}'"]


def _matches(pattern: str, names: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)


def assignment(text: str, form: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise TegulaError(f"'{text}' is not of the form {form}")
    return name, value
