"""A model whose shapes depend on values has graph breaks. Each subgraph has static shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ..support.errors import TegulaError
from ..support.tensors.elements import Array


@dataclass(frozen=True)
class GraphBreak:
    """`rest` makes the next subgraph from the values of the `deciding` tensors.

    `obstacle` says why, for those who need the model in one piece.
    """

    deciding: Sequence[str]
    rest: Callable[[Sequence[Array]], Subgraph]
    obstacle: TegulaError


@dataclass(frozen=True)
class Subgraph:
    """A module reads the model's inputs and earlier subgraphs' outputs by name."""

    module: ModuleOp | None
    graph_break: GraphBreak | None = None

    def whole(self) -> ModuleOp:
        if self.graph_break:
            raise self.graph_break.obstacle
        assert self.module
        return self.module
