"""Checks of operands and attributes that many operators share.

Their messages have the operator as their subject, as in "'ccuo.pad' needs ...".
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from ...support.errors import TegulaError
from ...support.tensors.elements import I32, I64, Element, TensorSpec

if TYPE_CHECKING:
    from .contract import Contract, Specs

MAX_TABLE = 1 << 24  # Entries. Building one takes several times its size in float64.
MAX_WRITTEN_OUT = 1024


def require_same(what: str, values: Sequence[object]) -> None:
    if any(value != values[0] for value in values):
        listed = " and ".join(map(str, values))
        raise TegulaError(f"needs operands of one {what}, but has {listed}")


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
    if least is not None and min(values, default=least) < least:
        raise TegulaError(f"needs {what} of at least {least}, but has {list(values)}")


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
        raise TegulaError(f"needs {what} of {expected}, but has {spec}")


def require_table(*shape: int) -> None:
    """Before an array is built at compile time whose shape follows from sizes alone."""
    if (count := math.prod(shape)) > MAX_TABLE:
        raise TegulaError(f"its sizes need a table of {count} entries, of at most {MAX_TABLE}")


def require_written_out(what: str, count: int) -> None:
    """Before ops are written for each of as many things as a size says."""
    if count > MAX_WRITTEN_OUT:
        raise TegulaError(f"it has {count} {what}, and at most {MAX_WRITTEN_OUT} are written out")


def extents(contract: Contract, operands: Specs, *patterns: str) -> dict[str, int]:
    """The extent of each name, given a pattern such as `batch heads width` for each operand.

    An axis whose name ends in `?` may also have the extent 1, and `...` is any leading axes. The
    operand has the first one's element type, unless its pattern ends in `:i64`, or in `:any`.
    """
    known: dict[str, int] = {}
    for name, spec, pattern in zip(contract.operands, operands, patterns, strict=True):
        text, _, kind = pattern.partition(":")
        axes = text.split()
        if axes[:1] == ["..."]:
            axes[:1] = (f"d{n}" for n in range(spec.rank - len(axes) + 1))
        element = {"": operands[0].element, "i64": I64, "any": spec.element}[kind]
        if not _fits(spec, axes, element, known):
            listed = ", ".join(_described(axis, known) for axis in axes)
            raise TegulaError(f"needs '{name}' to be [{listed}] of {element}, but it is {spec}")
    return known


def _fits(spec: TensorSpec, axes: Sequence[str], element: Element, known: dict[str, int]) -> bool:
    if spec.rank != len(axes) or spec.element != element:
        return False
    return all(
        (axis.endswith("?") and extent == 1)
        or extent == (int(axis) if axis.isdigit() else known.setdefault(axis.rstrip("?"), extent))
        for axis, extent in zip(axes, spec.shape, strict=True)
    )


def _described(axis: str, known: dict[str, int]) -> str:
    name = axis.rstrip("?")
    return name + (f" = {known[name]}" if name in known else "") + " or 1" * axis.endswith("?")


def require_multiple(sizes: dict[str, int], name: str, of: str) -> None:
    if sizes[of] < 1 or sizes[name] % sizes[of]:
        raise TegulaError(f"needs {name} = {sizes[name]} to be a multiple of {of} = {sizes[of]}")
