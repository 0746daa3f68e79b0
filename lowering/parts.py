"""A model whose shapes depend on values is compiled in parts, each with static shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ..support.errors import TegulaError
from ..support.tensors.elements import Array


@dataclass(frozen=True)
class Fork:
    """`rest` makes the next part from the values of the `deciding` tensors.

    `obstacle` says why, for those who need the model in one piece.
    """

    deciding: Sequence[str]
    rest: Callable[[Sequence[Array]], Part]
    obstacle: TegulaError


@dataclass(frozen=True)
class Part:
    """A module reads the model's inputs and earlier parts' outputs by name."""

    module: ModuleOp | None
    fork: Fork | None = None

    def whole(self) -> ModuleOp:
        if self.fork:
            raise self.fork.obstacle
        assert self.module
        return self.module
