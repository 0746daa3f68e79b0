"""Checks operands against shapes that are written with names, such as `batch heads width`."""

from collections.abc import Sequence

from ...support.errors import TegulaError
from ...support.maths.shapes import size_mismatch
from ...support.tensors.elements import I64, Element, TensorSpec
from .contract import Contract, Specs
from .requirements import require_divisible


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
            message = f"needs '{name}' to be [{listed}] of {element}, but it is {spec}"
            for axis, extent in zip(axes, spec.shape, strict=False):
                if not _has_extent(axis, extent, known) and len(axes) == spec.rank:
                    wanted, may_be_one = _wanted(axis, extent, known), axis.endswith("?")
                    raise size_mismatch(message, [extent], [wanted], may_broadcast=may_be_one)
            raise TegulaError(message)
    return known


def _fits(spec: TensorSpec, axes: Sequence[str], element: Element, known: dict[str, int]) -> bool:
    if spec.rank != len(axes) or spec.element != element:
        return False
    return all(_has_extent(*pair, known) for pair in zip(axes, spec.shape, strict=True))


def _has_extent(axis: str, extent: int, known: dict[str, int]) -> bool:
    return (axis.endswith("?") and extent == 1) or extent == _wanted(axis, extent, known)


def _wanted(axis: str, extent: int, known: dict[str, int]) -> int:
    """A name that is new takes `extent`."""
    return int(axis) if axis.isdigit() else known.setdefault(axis.rstrip("?"), extent)


def _described(axis: str, known: dict[str, int]) -> str:
    name = axis.rstrip("?")
    text = f"{name} = {known[name]}" if name in known else name
    return f"{text} or 1" if axis.endswith("?") else text


def require_multiple(sizes: dict[str, int], name: str, of: str) -> None:
    count, divisor = sizes[name], sizes[of]
    require_divisible(
        count, divisor, lambda: f"needs {name} = {count} to be a multiple of {of} = {divisor}"
    )
