"""Which iterations of a loop may touch the same element.

The answers are conservative: a loop is called independent only if that is proved.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ...support.affine import Affine, Var, determined
from ...support.ir_types import spec_of
from ...support.rewriting import ops_in
from .indexing import value_of
from .loops import ForOp, loops_around
from .memory import AccessOp, StoreOp


@dataclass(frozen=True)
class Dependence:
    """Two accesses, one of them a store, that may meet in different iterations."""

    first: AccessOp
    second: AccessOp

    @property
    def is_reduction(self) -> bool:
        """Whether both accumulate with the same combiner, so that they commute."""
        a, b = self.first, self.second
        both_store = isinstance(a, StoreOp) and isinstance(b, StoreOp)
        return both_store and a.properties.get("combine", 0) == b.properties.get("combine", 1)

    @property
    def is_exact_reduction(self) -> bool:
        """Whether it is a reduction whose result no order of the updates can change."""
        rounds = isinstance(self.first, StoreOp) and self.first.combiner in ("add", "mul")
        return self.is_reduction and not (rounds and spec_of(self.first.buffer).element.is_float)

    def __str__(self) -> str:
        if self.first is self.second:
            return f"{describe_access(self.first)} may reach one element in several iterations"
        accesses = f"{describe_access(self.first)} and {describe_access(self.second)}"
        return f"{accesses} may reach one element in different iterations"


def describe_access(access: AccessOp) -> str:
    index = (e.render(lambda var: value_of(var).name_hint or "?") for e in access.expressions)
    verb = "store to" if isinstance(access, StoreOp) else "load from"
    return f"the {verb} %{access.buffer.name_hint or '?'}[{', '.join(index)}]"


def is_defined_in(value: SSAValue, scope: Operation) -> bool:
    return scope.is_ancestor(value.owner)


def named_variables(accesses: Sequence[AccessOp], scope: Operation) -> dict[SSAValue, Affine]:
    """A variable, keyed by its name, for each loop between `scope` and one of `accesses`.

    Loops that share a name share a variable, which covers the longest of them.
    """
    loops = [loop for access in accesses for loop in loops_around(access, scope)]
    extents: dict[str, int] = {}
    for loop in loops:
        extents[loop.label.data] = max(loop.trips, extents.get(loop.label.data, 0))
    return {loop.index: Affine.of(Var(loop.label.data, extents[loop.label.data])) for loop in loops}


def carried(loop: ForOp, outermost: ForOp | None = None) -> Iterator[Dependence]:
    """The dependences between different iterations of `loop`.

    Loops around it are held still, except those from `outermost` inwards.
    """
    if loop.trips <= 1:
        return
    scope = outermost or loop
    shared: dict[SSAValue, list[AccessOp]] = {}
    for access in ops_in(loop, AccessOp):
        if not is_defined_in(access.buffer, loop):
            shared.setdefault(access.buffer, []).append(access)
    for accesses in shared.values():
        if not any(isinstance(access, StoreOp) for access in accesses):
            continue
        names = named_variables(accesses, scope.parent_op() or scope)
        reaches = {access: _Reach.of(access, names) for access in accesses}
        own = next(names[loop.index].variables())
        for first, second in combinations_with_replacement(accesses, 2):
            writes = isinstance(first, StoreOp) or isinstance(second, StoreOp)
            if writes and not _separates(reaches[first], reaches[second], own, scope):
                yield Dependence(first, second)


class _Reach(NamedTuple):
    """An access's indices and position, and the conditions that it runs under, by loop names."""

    indices: list[Affine]
    conditions: list[Affine]

    @staticmethod
    def of(access: AccessOp, names: dict[SSAValue, Affine]) -> "_Reach":
        index = *access.expressions, access.position
        conditions = (condition for loop in loops_around(access) for condition in loop.conditions)
        return _Reach(*([e.substitute(names) for e in part] for part in (index, conditions)))


def _separates(first: _Reach, second: _Reach, own: Var, scope: ForOp) -> bool:
    """Whether the two accesses can meet only where `own` is equal."""
    pairs = list(zip(first.indices[:-1], second.indices, strict=False))
    if any(a.maximum() < b.minimum() or b.maximum() < a.minimum() for a, b in pairs):
        return True
    common = [a for a, b in zip(first.indices, second.indices, strict=True) if a == b]
    values = (var for e in common for var in e.variables() if isinstance(var.key, SSAValue))
    fixed = [var for var in values if not is_defined_in(value_of(var), scope)]
    return own in determined(common, fixed, [c for c in first.conditions if c in second.conditions])


def is_parallel(loop: ForOp) -> bool:
    return next(carried(loop), None) is None
