"""`scf.for`, `scf.if` and `cf.assert`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from ...dialects.vector.checks import check_of
from ...dialects.vector.values import unroll_factor
from ...support.devices.abi import CHECK_BITS, INDEX_LIMIT
from ...support.maths.affine import Affine, Var
from .builder import Value, vector_type
from .frame import Entry, Frame, type_of

if TYPE_CHECKING:
    from xdsl.dialects import cf


class _Slots:
    """What an op's regions yield goes through the stack, which LLVM promotes to registers."""

    def __init__(self, frame: Frame, results: Sequence[SSAValue]) -> None:
        self._frame, self._types = frame, list(map(type_of, results))
        self._slots = [frame.builder.stack(vector_type(*type)) for type in self._types]

    def store(self, values: Iterable[SSAValue]) -> None:
        for value, slot in zip(values, self._slots, strict=True):
            self._frame.builder.store(self._frame.value(value), slot)

    def load(self) -> list[Value]:
        pairs = zip(self._slots, self._types, strict=True)
        return [self._frame.builder.load(slot, *type) for slot, type in pairs]


def trip_count(frame: Frame, start: SSAValue, stop: SSAValue, step: SSAValue) -> Affine:
    """It may be negative. A step that is not positive gives no iterations."""
    distance, by = frame.index(stop) - frame.index(start), frame.index(step)
    if not by.terms:
        return (distance + by.constant - 1) // by.constant if by.constant > 0 else Affine()
    size = frame.value(step)
    count = (frame.computed(distance) + size - 1).op("sdiv", size.intrinsic("smax", 1))
    return Affine.of(Var(size.compare("sgt", 0).select(count, 0), None))


def nth(frame: Frame, start: SSAValue, step: SSAValue, number: Affine) -> Affine:
    """A loop's index in the iteration of that number."""
    if not (by := frame.index(step)).terms:
        return frame.index(start) + number * by.constant
    return frame.index(start) + Affine.of(Var(frame.value(step) * frame.computed(number), None))


def _for(frame: Frame, loop: scf.ForOp) -> None:
    """Groups of as many copies as its attribute says, and then the iterations that are left."""
    builder, slots, copies = frame.builder, _Slots(frame, loop.results), unroll_factor(loop)
    count = trip_count(frame, loop.lb, loop.ub, loop.step)

    def iteration(number: Affine) -> None:
        arguments = nth(frame, loop.lb, loop.step, number), *slots.load()
        slots.store(frame.run(loop.body.block, arguments))

    def rolled(first: Affine, groups: Affine, size: int) -> None:
        extent = None if groups.terms else groups.constant
        with builder.counting(frame.computed(groups)) as group:
            for copy in range(size):
                iteration(first + Affine.of(Var(group, extent)) * size + copy)

    slots.store(loop.iter_args)
    if count.terms:
        count = Affine.of(Var(frame.computed(count).intrinsic("smax", 0), None))
        rolled(Affine(), count // copies, copies)
        if copies > 1:
            rest = Affine.of(Var(frame.computed(count % copies), copies))
            rolled(count - rest, rest, 1)
    else:
        groups = count.constant // copies if count.constant >= 2 * copies else 0
        if groups:
            rolled(Affine(), Affine.of(groups), copies)
        for number in range(groups * copies, count.constant):
            iteration(Affine.of(number))
    frame.values.update(zip(loop.results, slots.load(), strict=True))


def _if(frame: Frame, branch: scf.IfOp) -> None:
    condition, slots = frame.value(branch.cond), _Slots(frame, branch.results)
    is_constant = condition.is_literal
    for holds in [condition.text != "0"] if is_constant else frame.builder.branches(condition):
        for block in (branch.true_region if holds else branch.false_region).blocks:
            slots.store(frame.run(block))
    frame.values.update(zip(branch.results, slots.load(), strict=True))


def _assert(frame: Frame, op: "cf.AssertOp") -> None:
    """The kernel returns the check's number, and above it the index that its message shows."""
    checks, (check, shown) = frame.unit.checks, check_of(op)
    checks.setdefault(op, check)
    number = list(checks).index(op) + 1

    def status() -> Value:
        index = frame.value(shown).cast("sext", "i64") if shown else frame.builder.literal(0, "i64")
        clamped = index.intrinsic("smin", INDEX_LIMIT).intrinsic("smax", -INDEX_LIMIT)
        return clamped.op("shl", CHECK_BITS).op("or", number)

    holds = frame.value(op.operands[0])
    if not holds.is_literal or holds.text == "0":
        frame.builder.return_if(holds.op("xor", 1), status)


ENTRIES: dict[str, Entry] = {"scf.for": _for, "scf.if": _if, "cf.assert": _assert}
