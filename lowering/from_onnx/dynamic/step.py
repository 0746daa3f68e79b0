"""Converts one step of a model whose state has a dynamic dimension."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects.builtin import ModuleOp

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.scattering import DynamicUpdateSlice
from ....dialects.ccuo.operators.shape import Slice
from ....dialects.ccuo.ops import OperatorOp
from ....dialects.program.signature import Port
from ....dialects.program.state import APPENDED, Pair, StateLayout
from ....support.errors import TegulaError
from ....support.ir.locations import describe, node_location
from ....support.ir.records import to_attribute
from ....support.python.lazy import import_all
from ..protos import name_of
from ..remainder import Remainder
from ..runtime_values import NeedsValue
from ..scope import Scope
from .bounded import Bounded, bounded, extents_of, start_of
from .extents import alike, described, replaced, simplified, upper_bounds
from .lengths import Lengths
from .rules import converter_for

import_all(cast(str, __package__))


class _WrongGuess(Exception):
    def __init__(self, appended: int) -> None:
        self.appended = appended


@dataclass(frozen=True)
class DynamicStep:
    """`ports` are the model's own inputs. The remainder's have the capacity, and the length."""

    remainder: Remainder
    ports: Sequence[Port]
    layout: StateLayout

    def convert(self) -> ModuleOp:
        """Buffers are sized by how much a step appends, which shows only at the first append.

        So that is guessed. If no guess works, the one that came furthest says why.
        """
        guesses, attempts = deque(self._guesses()), dict[int, _StepAttempt]()
        errors: dict[int, TegulaError] = {}
        while guesses:
            if (appended := guesses.popleft()) in attempts:
                continue
            attempts[appended] = attempt = _StepAttempt(self, appended)
            try:
                return attempt.convert()
            except _WrongGuess as seen:
                errors[appended] = attempt.refusal("how much it appends depends on its mask")
                guesses.appendleft(seen.appended)
            except TegulaError as error:
                if attempt.is_confirmed:
                    raise
                errors[appended] = error
        raise errors[max(attempts, key=lambda appended: attempts[appended].position)]

    def _guesses(self) -> Iterator[int]:
        """The extents of the ordinary inputs, the named and the inner ones first."""
        layout = self.layout
        state = {pair.input for pair in layout.pairs}
        shared = {dim for port in self.ports if port.name in state for dim in port.shape}
        axes = [
            (isinstance(dim, int) or dim in shared, self.remainder.inputs[port.name].shape[axis])
            for port in self.ports
            for axis, dim in reversed(list(enumerate(port.shape)))
            if port.name not in state and dim not in (*layout.past, *layout.total)
        ]
        yield from (n for _, n in sorted(axes, key=lambda x: x[0]) if n <= layout.capacity)
        yield 1


class _StepAttempt:
    def __init__(self, step: DynamicStep, appended: int) -> None:
        self._step, self._appended_count, self._layout = step, appended, step.layout
        self._remainder, self._block = step.remainder, step.remainder.empty_block()
        self._graph = Lengths(self._block.add_op)
        self._caches: dict[str, Tensor] = {}
        self.position, self.is_confirmed = 0, False

    def convert(self) -> ModuleOp:
        proto, scope = self._remainder.model.graph, self._scope()
        appends = {pair.output: pair for pair in self._layout.pairs if pair.axis is not None}
        names, results = [output.name for output in proto.output], dict[str, Tensor]()
        returned = set(names)
        for self.position, node in enumerate(proto.node):
            try:
                scope.convert(node, self.position)
            except NeedsValue as need:
                error = self._remainder.obstacle(need, self.position)
                note = "with a state that grows, a shape may depend only on the length"
                raise TegulaError(error.message, error.place, [note]) from None
            for name in node.output:
                if name in appends:
                    results[name] = self._appended(appends[name], scope[name])
                elif name in returned:
                    self._refuse_dynamic(name, scope[name])
        outputs = [(name, results.get(name) or self._output(scope, name)) for name in names]
        module = self._remainder.module(self._block, outputs)
        module.attributes[APPENDED] = to_attribute(self._appended_count)
        return module

    def _scope(self) -> Scope:
        layout, graph = self._layout, self._graph
        scope = self._remainder.scope(self._block, graph, converter_for)
        graph.start(
            cast(Tensor, scope.tensors.pop(layout.length)), layout.capacity - self._appended_count
        )
        sizes = dict.fromkeys(layout.past, graph.lengths)
        sizes |= dict.fromkeys(layout.total, graph.lengths + self._appended_count)
        axes = {pair.input: pair.axis for pair in layout.pairs}
        for port in self._step.ports:
            x = scope[port.name]
            if (axis := axes.get(port.name)) is not None:
                self._caches[port.name] = x
                scope.tensors[port.name] = start_of(x, axis, graph.lengths)
            elif sizes.keys() & port.shape:
                extents = [
                    sizes.get(str(dim), n) for dim, n in zip(port.shape, x.shape, strict=True)
                ]
                scope.tensors[port.name] = bounded(
                    x.apply(Slice.leading(upper_bounds(extents))), extents
                )
        return scope

    def refusal(self, cause: str, *notes: str) -> TegulaError:
        node = self._remainder.model.graph.node[self.position]
        location = describe(node_location(self._remainder.file, name_of(node, self.position)))
        return TegulaError(f"{node.op_type}: {cause}", location, notes)

    def _appended(self, pair: Pair, present: Tensor) -> Tensor:
        """The cache after the step."""
        cache, axis, lengths = self._caches[pair.input], pair.axis or 0, self._graph.lengths
        extents, capacity = extents_of(present), self._layout.capacity
        appended = simplified(extents[axis] - lengths) if len(extents) == cache.spec.rank else -1
        if (
            not self.is_confirmed
            and isinstance(appended, int)
            and 0 <= appended != self._appended_count
        ):
            if appended <= capacity:
                raise _WrongGuess(appended)
            self.is_confirmed = True
            raise self.refusal(
                f"a step appends {appended} positions, but the capacity is {capacity}"
            )
        if not alike(
            extents, wanted := replaced(cache.shape, axis, lengths + self._appended_count)
        ):
            raise self.refusal(
                f"{pair.output!r} is {described(extents)}, but must be {described(wanted)}"
            )
        self.is_confirmed = True
        updated = present.cache if isinstance(present, Bounded) else None
        if not updated or _before_updates(updated).value is not cache.value:
            rule = f"it is not {pair.input!r} with more appended along axis {axis}"
            raise self.refusal(f"{pair.output!r} cannot be kept in place: {rule}")
        return updated

    def _refuse_dynamic(self, name: str, output: Tensor) -> None:
        if isinstance(output, Bounded):
            cause = (
                f"the output {name!r} of {described(output.extents)} grows, but is not of the state"
            )
            raise self.refusal(cause, "pair it with an input that grows, or remove it")

    def _output(self, scope: Scope, name: str) -> Tensor:
        try:
            output = scope[name]
        except TegulaError as error:
            raise error.at(self._remainder.file) from None
        if isinstance(output, Bounded):
            raise TegulaError(f"the output {name!r} is an input that grows", self._remainder.file)
        return output


def _before_updates(x: Tensor) -> Tensor:
    while isinstance(x.contract, DynamicUpdateSlice):
        x = x.graph.tensor(cast(OperatorOp, x.value.owner).operands[0])
    return x
