"""Which extents an operator needs to be equal.

No contract says so, but each compares them. So it is shown extents that note their comparisons,
and when it refuses them, the two that it found different last are taken to be equal.
"""

from dataclasses import dataclass, replace
from typing import Any

from ...support.errors import TegulaError
from ...support.python.annotations import fields_of
from ...support.sizes import Size, evaluated
from ...support.sizes.guards import Assumptions, assuming
from ...support.sizes.size import size_of
from ...support.sizes.unification import Equation, Unifier
from ...support.tensors.elements import Shape
from .contract import Contract, Specs


class _WatchedSize(Size):
    __slots__ = ("compared",)

    compared: list[Equation]

    @staticmethod
    def of(size: int, compared: list[Equation]) -> int:
        if not isinstance(size, Size):
            return size
        watched = object.__new__(_WatchedSize)
        watched.polynomial, watched.compared = size.polynomial, compared
        return watched

    def _equals(self, other: Any) -> bool:
        # A comparison with 0 or 1 picks a special case, and is no requirement.
        if isinstance(other, Size) or (isinstance(other, int) and other > 1):
            self.compared.append((self, other))
        return isinstance(other, Size) and self.polynomial == other.polynomial


@dataclass(frozen=True)
class _Inference:
    """The `equations` that would follow from the operands, or that might avert the `refusal`."""

    equations: list[Equation]
    refusal: TegulaError | None = None


def _attempt(contract: Contract, operands: Specs, results: Specs, unifier: Unifier) -> _Inference:
    compared, assumptions = list[Equation](), Assumptions()

    def watched(shape: Shape) -> Shape:
        return tuple(_WatchedSize.of(unifier.resolved(extent), compared) for extent in shape)

    if "shape" in fields_of(type(contract)):
        contract = replace(contract, shape=watched(results[0].shape))
    try:
        with assuming(assumptions):
            inferred = contract.results([x.reshaped(watched(x.shape)) for x in operands])
    except TegulaError as refusal:
        return _Inference(compared, refusal)
    required = (guard.condition for guard in assumptions.guards if guard.message)
    equations = [(size_of(each.difference), 0) for each in required if each.relation == "=="]
    for declared, spec in zip(results, inferred, strict=False):
        if declared.rank == spec.rank:
            equations += zip(declared.shape, (evaluated(x, {}) for x in spec.shape), strict=True)
    return _Inference(equations)


def equations_of(
    contract: Contract, operands: Specs, results: Specs, unifier: Unifier
) -> list[Equation]:
    """Those under which it takes the operands and gives the results. Raises if there are none."""

    def attempt(equations: list[Equation]) -> _Inference:
        return _attempt(contract, operands, results, unifier.given(equations))

    needed = list[Equation]()
    first = last = attempt(needed)
    while last.refusal:
        solvable = (each for each in reversed(last.equations) if unifier.solution(*each))
        if (equation := next(solvable, None)) is None:
            raise first.refusal or last.refusal
        needed.append(equation)
        last = attempt(needed)
    for position in reversed(range(len(needed))):
        fewer = needed[:position] + needed[position + 1 :]
        if not (without := attempt(fewer)).refusal:
            needed, last = fewer, without
    return [*needed, *last.equations]
