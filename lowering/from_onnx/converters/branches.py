"""If. It becomes a region, unless its branches differ in rank or one of them is not valid."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from ....dialects.ccuo.bindings import bound_in
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import counting, zeros
from ....dialects.ccuo.regions import ShapeChange, Tensors, as_condition, branch
from ....dialects.ccuo.size_folding import known_sizes
from ....support.errors import TegulaError
from ....support.maths.shapes import with_axis
from ....support.sizes.guards import Assumptions, Guard, current_assumptions, tentatively
from ....support.tensors.elements import I64, Shape, TensorSpec
from ..node import Node, Outputs, converts
from ..runtime_values import NeedsUnrolling
from ..values import UnexpectedSequence
from .sequences import known_for_sequence

_Finish: TypeAlias = Callable[[Tensors], Tensors]


@converts("If")
def if_else(node: Node) -> Outputs:
    conditional = _Conditional(node)
    if known_sizes(conditional.condition.value) is None:
        try:
            with tentatively():
                return conditional.as_region()
        except UnexpectedSequence:
            taken = known_for_sequence(node, conditional.condition, "the condition")
            return conditional.inlined(is_then=bool(int(taken)))
        except (NeedsUnrolling, TegulaError):
            pass  # A branch that is never taken need not be valid for these shapes.
    return conditional.inlined(is_then=bool(node.known(0).item()))


class _Conditional:
    def __init__(self, node: Node) -> None:
        self._node, self.condition = node, as_condition(node[0])
        self._graphs = {True: node.attribute("then_branch"), False: node.attribute("else_branch")}
        self._specs: dict[bool, list[TensorSpec]] = {}

    def inlined(self, *, is_then: bool) -> Outputs:
        return self._node.scope.inline(self._graphs[is_then], [], self._node.site)

    def as_region(self) -> Tensors:
        """Where extents differ, a first region yields only those, and they are bound."""
        try:
            with tentatively():
                return self._region(lambda results: results)
        except ShapeChange:
            if not (self._node.scope.runtime_values.binds and (varying := self._varying())):
                raise
        graph, shapes = self._node.graph, [spec.shape for spec in self._specs[True]]
        extents = self._region(lambda xs: [graph.scalar(xs[n].shape[a], I64) for n, a in varying])
        for (n, axis), extent in zip(varying, extents, strict=True):
            shapes[n] = with_axis(shapes[n], axis, self._node.data.extent(extent))
        return self._region(lambda results: list(map(_renamed, results, shapes)))

    def _varying(self) -> list[tuple[int, int]]:
        """Each result and axis on which the branches differ. Empty if they differ in more."""
        kinds = [[(x.rank, x.element) for x in specs] for specs in self._specs.values()]
        if len(kinds) < len(self._graphs) or kinds[0] != kinds[1]:
            return []
        return [
            (n, axis)
            for n, (a, b) in enumerate(zip(*self._specs.values(), strict=True))
            for axis in range(a.rank)
            if a.shape[axis] != b.shape[axis]
        ]

    def _asks_of_sizes(self) -> bool:
        """Then a guard on the condition says better than the branches' own when each is right."""
        return known_sizes(self.condition.value, may_guard=True) is not None

    def _region(self, finish: _Finish) -> Tensors:
        """What one branch assumes holds neither in the other, nor in a run that takes the other."""
        assumptions, guards = current_assumptions() or Assumptions(), list[Guard]()

        def side(is_then: bool) -> Tensors:
            known, results = len(assumptions.guards), self._node.inline(self._graphs[is_then], [])
            self._specs[is_then], results = [x.spec for x in results], finish(results)
            own = bound_in(self._node.graph.open_blocks[-1]).keys()
            for guard in assumptions.take_back(known):
                is_checked_within = bool(own & guard.condition.difference.names)
                if not is_checked_within and self._asks_of_sizes():
                    raise TegulaError("a branch holds only for some sizes")
                guards.append(guard if is_checked_within else replace(guard, message=""))
            return results

        results = branch(self.condition, lambda: side(True), lambda: side(False))
        for guard in guards:
            assumptions.add(guard)
        return results


def _renamed(x: Tensor, shape: Shape) -> Tensor:
    """With other sizes for its extents, which have the same values wherever this runs."""
    if not x.spec.count:
        return zeros(x, shape)
    for axis, extent in enumerate(shape):
        if extent != x.shape[axis]:
            x = x.op("gather", counting(x, extent), axis=axis)
    return x
