"""The statements of a loop's body as upstream's ops, for one iteration or for a vector of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, StringAttr
from xdsl.ir import Operation, SSAValue

from ...dialects.tile.indexed import IndexedOp
from ...dialects.tile.levels import is_mapped
from ...dialects.tile.memory import AccessOp, LoadOp, StoreOp
from ...dialects.tile.ops import ApplyOp, CheckedIndexOp, CheckOp
from ...dialects.tile.scalars import combining_op, identity
from ...dialects.vector.values import EXTENT, INDEX, SCALAR, value_type
from ...passes.vector.builder import Expr, OpBuilder, same_lanes
from ...support.ir.ir_types import spec_of
from ...support.ir.records import get_text, to_attribute
from ...support.ir.size_attributes import size_in
from ...support.maths.affine import Affine
from ...support.sizes import is_static, larger, lower_bound
from ...support.tensors.elements import F32, F64, Element
from .accesses import Elements, is_private
from .bounds import unchecked_indices
from .indices import Indices, lanes_of

_REDUCTIONS = {"addf": "add", "addi": "add", "mulf": "mul", "muli": "mul"}


class LoopFacts(NamedTuple):
    """What is known of an op from the loops around it, which a rewrite may already have changed."""

    expressions: Sequence[Affine]
    unchecked: Sequence[tuple[Affine, int]] = ()
    is_private: bool = False


def facts_of(op: IndexedOp) -> LoopFacts:
    if isinstance(op, AccessOp):
        return LoopFacts(op.expressions, unchecked_indices(op), is_private(op))
    return LoopFacts(op.expressions)


@dataclass
class Statements:
    """A value that is the same in all lanes stays a scalar."""

    builder: OpBuilder
    indices: Indices
    facts: dict[IndexedOp, LoopFacts]
    values: dict[SSAValue, Expr]
    """For the results of the ops that were converted."""
    lanes: int = SCALAR
    mask: Expr | None = None
    """The lanes whose iterations run, of which there is at least one."""

    def value(self, value: SSAValue) -> Expr:
        if value in self.indices.bound:
            return self.indices.compute(self.indices.bound[value])
        return self.values[value] if value in self.values else self.builder.of(value)

    def convert(self, op: Operation) -> None:
        self.builder.location = op.location
        match op:
            case LoadOp():
                elements = self.elements(op)
                self._define(op, elements.read_or_zero() if op.mask else elements.read())
            case StoreOp(combiner=None):
                self.elements(op).write(self.value(op.value))
            case StoreOp():
                self._accumulate(op)
            case ApplyOp():
                self.indices.bound[op.result] = self.indices.resolve(self.facts[op].expressions[0])
            case CheckOp():
                self._check(op, self.facts[op].expressions[0], size_in(op.extent))
            case CheckedIndexOp():
                self._checked_index(op)
            case _:
                operands = same_lanes(*map(self.value, op.operands)) if op.operands else []
                lanes = operands[0].lanes if operands else SCALAR
                element = value_type(op.results[0]).element
                self._define(op, self.builder.like(op, operands, element, lanes))

    def _define(self, op: Operation, value: Expr, extent: int | None = None) -> None:
        result = op.results[0]
        value.value.name_hint = value.value.name_hint or result.name_hint
        if isinstance(result.type, IndexType):
            self.indices.bind(result, value.value, extent)
        else:
            self.values[result] = value

    def live_lanes(self, op: IndexedOp) -> Expr | None:
        if op.mask is None:
            return self.mask
        return self.value(op.mask) if self.mask is None else self.value(op.mask) & self.mask

    def check(self, access: AccessOp) -> None:
        """Whatever `check-bounds` would have, if it has not run."""
        for index, extent in self.facts[access].unchecked:
            self._check(access, index, extent)

    def elements(self, access: AccessOp) -> Elements:
        self.check(access)
        facts = self.facts[access]
        index = list(map(self.indices.resolve, facts.expressions))
        is_uniform = not any(map(lanes_of, index))
        is_overwrite = isinstance(access, StoreOp) and access.combiner is None
        is_sure = is_uniform and access.mask is None and not is_overwrite  # Some lane is live.
        mask = None if is_sure else self.live_lanes(access)
        return Elements(self.builder, self.indices, access.buffer, index, mask, facts.is_private)

    def _accumulate(self, store: StoreOp) -> None:
        elements = self.elements(store)
        if not self.lanes or lanes_of(elements.position):
            elements.write(self.combined(store, elements.read()))
            return
        mask = self.mask if elements.mask is None else elements.mask
        if mask is None and is_mapped(self.builder.kernel) and (factors := self._factors(store)):
            total, (a, b) = elements.read(), (x.broadcast(self.lanes) for x in factors)
            for lane in range(self.lanes):  # A thread has no quicker way to add them up.
                total = a.lane(lane).fma(b.lane(lane), total)
            elements.write(total)
            return
        value = in_accumulator(self.value(store.value)).broadcast(self.lanes)
        if mask is not None:
            value = mask.select(value, neutral(store))
        reduce_into(elements, store, value)

    def combined(self, store: StoreOp, accumulator: Expr) -> Expr:
        """With the store's value combined in. A product is added without being rounded."""
        if factors := self._factors(store):
            return factors[0].fma(factors[1], accumulator)
        element = spec_of(store.buffer).element
        value = self.value(store.value).cast("extf", accumulator.element)
        return accumulator.op(combining_op(store.combiner or "", element), value)

    def _factors(self, store: StoreOp) -> tuple[Expr, Expr] | None:
        """If it adds a product that a fused multiply-add can take."""
        source, element = store.value.owner, spec_of(store.buffer).element
        if store.combiner == "add" and isinstance(source, arith.MulfOp) and element in (F32, F64):
            return self.value(source.lhs), self.value(source.rhs)
        return None

    def _check(self, op: IndexedOp, index: Affine, extent: int) -> None:
        value = self.indices.compute(self.indices.resolve(index))
        _require_in_range(op, value, extent, self.live_lanes(op))

    def _checked_index(self, op: CheckedIndexOp) -> None:
        index, extent = self.value(op.value).cast("index_cast", INDEX), size_in(op.extent)
        if not op.nonnegative:  # One that is out of range stays as it is, for the error to show.
            index = index.op("minui", index + extent)
        _require_in_range(op, index, extent, self.mask)
        self._define(op, index, extent)


def _require_in_range(op: Operation, index: Expr, extent: int, mask: Expr | None) -> None:
    """Stop the kernel unless `index` is in `range(extent)` in each live lane."""
    builder, own = index.builder, get_text(op, "message")
    extent = larger(extent, 0)  # The comparison is unsigned.

    def require(value: Expr) -> None:
        message = {"msg": StringAttr(own or f"an index is out of range for {extent} elements")}
        check = builder.create("cf.assert", [value.compare("ult", extent)], [], message)
        if own is None:
            check.attributes[EXTENT] = to_attribute(extent if is_static(extent) else str(extent))

    if mask is not None and lower_bound(extent) > 0 and not (index.lanes or mask.lanes):
        index, mask = mask.select(index, 0), None
    if mask is None and not index.lanes:
        require(index)
        return
    outside = index.compare("uge", extent) if mask is None else index.compare("uge", extent) & mask
    builder.branch(
        outside.reduced("or"), lambda: require(outside.select(index, -(2**63)).reduced("maxsi"))
    )


def accumulator_type(element: Element) -> Element:
    """Partial results of narrow floats are kept in f32."""
    return F32 if element.is_float and element.bits < 32 else element.signless


def in_accumulator(value: Expr) -> Expr:
    return value.cast("extf", accumulator_type(value.element))


def neutral(store: StoreOp) -> float:
    """The combiner's identity. For a sum of floats that is -0, which leaves even -0 unchanged."""
    element = spec_of(store.buffer).element
    if store.combiner == "add" and element.is_float:
        return -0.0
    return identity(store.combiner or "", element)


def reduce_into(elements: Elements, store: StoreOp, vector: Expr) -> None:
    """Combine all lanes into the store's one element."""
    element = spec_of(store.buffer).element
    name = combining_op(store.combiner or "", element).removeprefix("arith.")
    result = vector.reduced(_REDUCTIONS.get(name, name), in_accumulator(elements.read()))
    elements.write(result.cast("truncf", element.signless))
