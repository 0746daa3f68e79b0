"""Turns integers that a run computes into sizes.

A size is never negative. Where a negative number or 0 has a meaning of its own, a converter takes
`entries`, works out the extent with tensors, and binds that.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.ir import OpResult

from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.rearranging import sliced
from ...dialects.ccuo.size_folding import partly_known_sizes, source_of
from ...support.sizes import require_equal
from ...support.tensors.elements import I64
from .runtime_values import RuntimeValues

Entry: TypeAlias = int | Tensor  # An integer, a size, or a scalar of i64.

_DEEPEST = 8  # Sums and products that are followed back to sizes which are bound already.
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
}


@dataclass(frozen=True)
class DataSizes:
    """New names start with `stem`."""

    values: RuntimeValues
    stem: str

    def entries(self, x: Tensor, subject: str) -> list[Entry]:
        """Its elements in row-major order. `subject` is what a message calls it."""
        known = partly_known_sizes(x.value, may_guard=True)
        if known is not None and None not in known:
            return [each for each in known if each is not None]
        if known is None or not self.values.is_bindable(x):
            return [int(each) for each in self.values.value_of(x, subject, is_setting=True).flat]
        return [_entry(x, n, _DEEPEST) if each is None else each for n, each in enumerate(known)]

    def extent(self, entry: Entry) -> int:
        """A negative one is an error at run time."""
        if not isinstance(entry, Tensor):
            return entry
        if not self.values.is_bindable(entry):
            return int(self.values.value_of(entry, "its data", is_setting=False).item())
        size = entry.graph.bind_size(entry, self.stem)
        if (earlier := bound_if_positive(entry)) is None:
            return size
        require_equal(size, earlier, "a size cannot be negative")
        return earlier

    def clamped(self, entry: Tensor) -> int:
        """0 for a negative one."""
        known = _bound(entry)
        return self.extent(entry.op("maximum", 0)) if known is None else known


def bound_if_positive(entry: Tensor) -> int | None:
    """The size that `clamped` has made of it, if any."""
    return entry.graph.bound_size(entry.op("maximum", 0))


def _bound(entry: Tensor) -> int | None:
    size = entry.graph.bound_size(entry)
    return size if size is None else bound_if_positive(entry) or size


def _entry(x: Tensor, position: int, depth: int) -> Entry:
    """Taken from before any view or concatenation, so that one number is always the same tensor."""
    value, position = source_of(x.value, position)
    known = partly_known_sizes(value)
    if known and (size := known[position]) is not None:
        return size
    x = x.graph.tensor(value)
    scalar = sliced(x.reshape((-1,)), 0, position, 1) if x.spec.count > 1 else x
    scalar = scalar.reshape(()).cast(I64)
    if (size := _bound(scalar)) is not None:
        return size
    combine = _ARITHMETIC.get(x.contract.name) if x.contract and x.element == I64 else None
    if combine and depth and isinstance(value, OpResult):
        a, b = (_entry(x.graph.tensor(each), position, depth - 1) for each in value.op.operands)
        if not (isinstance(a, Tensor) or isinstance(b, Tensor)):
            return combine(a, b)
    return scalar
