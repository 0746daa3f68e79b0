"""Checks of operands and attributes that many operators share.

Their messages have the operator as their subject, as in "'ccuo.pad' needs ...".
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias, cast

from ...support.errors import TegulaError
from ...support.maths.shapes import size_mismatch
from ...support.sizes import require_at_most, require_equal
from ...support.tensors.elements import I32, I64, Element, Shape, TensorSpec

MAX_TABLE = 1 << 24  # Entries. Building one takes several times its size in float64.
MAX_WRITTEN_OUT = 1024

_Refusal: TypeAlias = str | Callable[[], str]


def require_same(what: str, values: Sequence[object]) -> None:
    for value in values:
        if value != values[0]:
            listed = " and ".join(map(str, values))
            raise _difference(f"needs operands of one {what}, but has {listed}", values[0], value)


def _difference(message: str, a: Any, b: Any) -> TegulaError:
    """The error for two types, shapes or other values."""
    if isinstance(a, TensorSpec) and a.element == b.element:
        return size_mismatch(message, a.shape, b.shape)
    return size_mismatch(message, cast(Shape, a), b) if type(a) is tuple else TegulaError(message)


def require_axis(axis: int, spec: TensorSpec) -> None:
    if not 0 <= axis < spec.rank:
        raise TegulaError(f"names axis {axis}, but {spec} has {spec.rank} axes, counted from 0")


def require_per_axis(spec: TensorSpec, **lists: Sequence[int]) -> None:
    for name, values in lists.items():
        if len(values) != spec.rank:
            raise TegulaError(f"needs {spec.rank} '{name}' for {spec}, but has {len(values)}")


def require_each(what: str, values: Sequence[int], count: int, least: int | None = None) -> None:
    if len(values) != count:
        raise TegulaError(f"needs {count} {what}, but has {list(values)}")
    if least is None:
        return
    for value in values:
        require_at_most(
            least, value, lambda: f"needs {what} of at least {least}, but has {list(values)}"
        )


def require_counts(counts: Sequence[int], refusal: _Refusal) -> None:
    """That none is negative."""
    for count in counts:
        require_at_most(0, count, refusal)


def require_divisible(count: int, divisor: int, refusal: _Refusal) -> None:
    require_at_most(1, divisor, refusal)
    require_equal(count % divisor, 0, refusal)


def require_known(value: str, known: Collection[str]) -> None:
    if value not in known:
        raise TegulaError(f"knows {', '.join(known)}, but not '{value}'")


def require_element(name: str, spec: TensorSpec, elements: Sequence[Element]) -> None:
    if spec.element not in elements:
        listed = ", ".join(map(str, elements))
        raise TegulaError(f"takes {listed} for '{name}', but not {spec.element}")


def require_indices(indices: TensorSpec, what: str = "indices") -> None:
    if indices.element not in (I32, I64):
        raise TegulaError(f"needs {what} of i32 or i64, but has {indices.element}")


def require_operand(what: str, spec: TensorSpec, expected: TensorSpec) -> None:
    if spec != expected:
        raise _difference(f"needs {what} of {expected}, but has {spec}", spec, expected)


def require_table(*shape: int) -> None:
    """Before an array is built at compile time whose shape follows from sizes alone."""
    if (count := math.prod(shape)) > MAX_TABLE:
        raise TegulaError(f"its sizes need a table of {count} entries, of at most {MAX_TABLE}")


def require_written_out(what: str, count: int) -> None:
    """Before ops are written for each of as many things as a size says."""
    if count > MAX_WRITTEN_OUT:
        raise TegulaError(f"it has {count} {what}, and at most {MAX_WRITTEN_OUT} are written out")
