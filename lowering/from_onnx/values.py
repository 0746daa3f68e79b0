"""What a name in a graph stands for: a tensor, or a sequence that exists only during the import."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias, cast

from ...dialects.ccuo.graph import Tensor
from ...support.errors import TegulaError
from ...support.tensors.elements import Element


@dataclass(frozen=True)
class TensorSequence:
    """Its length is known. Its tensors may differ in shape."""

    tensors: Sequence[Tensor]
    element: Element

    def __post_init__(self) -> None:
        for tensor in self.tensors:
            if tensor.element != self.element:
                raise TegulaError(f"a sequence of {self.element} cannot hold {tensor.spec}")


Value: TypeAlias = Tensor | TensorSequence


class UnexpectedSequence(TegulaError):
    """No op takes or gives one, so a branch or a loop that does cannot be a region."""


def as_tensor(value: Value, subject: str) -> Tensor:
    if isinstance(value, TensorSequence):
        raise UnexpectedSequence(f"{subject} must be a tensor, but is a sequence")
    return value


def flattened(values: Iterable[Value | None]) -> list[Tensor | None]:
    """With the tensors of each sequence in its place."""
    groups = (x.tensors if isinstance(x, TensorSequence) else [x] for x in values)
    return [tensor for group in groups for tensor in group]


def regrouped(flat: Iterable[Tensor | None], like: Iterable[Value | None]) -> list[Value | None]:
    """The inverse of `flattened`."""
    rest = iter(flat)

    def taken(model: Value | None) -> Value | None:
        if not isinstance(model, TensorSequence):
            return next(rest)
        tensors = cast(list[Tensor], list(islice(rest, len(model.tensors))))
        return TensorSequence(tensors, model.element)

    return list(map(taken, like))
