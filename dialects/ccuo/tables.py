"""Tables that follow from sizes alone, such as the neighbours and weights of a resize.

A table's formula is written once. For integers it runs in NumPy, and its result is a constant. For
symbolic sizes it writes a graph that computes the same values in each call.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np

from ...support.sizes import is_static
from ...support.tensors.elements import I64, Element, Shape, convert
from .graph import Graph, Tensor
from .operators.creation import Iota
from .requirements import require_table

Table: TypeAlias = Any  # An array or a `Tensor`. Both have arithmetic, `<` and `reshape`.

_IN_NUMPY = {"floor": np.floor, "ceil": np.ceil, "minimum": np.minimum, "maximum": np.maximum}


@dataclass(frozen=True)
class TableMaker:
    """Makes the tables that formulas start from: tensors of `graph`, or without one, arrays."""

    graph: Graph | None = None

    @staticmethod
    def over(graph: Graph, *sizes: int) -> "TableMaker":
        return TableMaker(None if is_static(*sizes) else graph)

    def counting(self, count: int, element: Element = I64) -> Table:
        if self.graph:
            return self.graph.apply(Iota((count,), element))
        self.require_room(count)
        return np.arange(count, dtype=element.dtype)

    def ones(self, shape: Shape, element: Element) -> Table:
        if self.graph:
            return self.graph.scalar(1, element).broadcast(shape)
        self.require_room(*shape)
        return np.ones(shape, element.dtype)

    def number(self, size: int, element: Element) -> Table:
        return self.graph.scalar(size, element) if self.graph else np.array(size, element.dtype)

    def require_room(self, *shape: int) -> None:
        if not self.graph:
            require_table(*shape)


def as_tensor(graph: Graph, table: Table) -> Tensor:
    return table if isinstance(table, Tensor) else graph.constant(table)


def applied(name: str, table: Table, *others: Table) -> Table:
    """`floor`, `ceil`, `minimum` or `maximum`."""
    return table.op(name, *others) if isinstance(table, Tensor) else _IN_NUMPY[name](table, *others)


def clipped(table: Table, low: int, high: int) -> Table:
    return applied("minimum", applied("maximum", table, low), high)


def converted(table: Table, element: Element) -> Table:
    return table.cast(element) if isinstance(table, Tensor) else convert(np.asarray(table), element)


def equal(table: Table, other: Table) -> Table:
    return table.compare("eq", other) if isinstance(table, Tensor) else table == other


def selected(condition: Table, if_true: Table, if_false: Table) -> Table:
    if isinstance(condition, Tensor):
        return condition.where(if_true, if_false)
    return cast(Table, np.where(condition, if_true, if_false))


def column_sums(table: Table) -> Table:
    return table.reduce("add", (0,)) if isinstance(table, Tensor) else table.sum(0)
