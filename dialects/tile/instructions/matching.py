"""Decides whether a nest is an instruction's meaning, and on which windows of buffers."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.traits import Commutative

from ....support.errors import TegulaError
from ....support.ir.ir_types import spec_of
from ....support.ir.labels import label_of
from ....support.ir.locations import error_at
from ....support.maths.affine import Affine
from ....support.sizes import is_static
from ..copies import perfect_nest
from ..dependence import describe_access
from ..indexed import variable
from ..indexing import value_of
from ..loops import ForOp
from ..memory import AccessOp, BufferOp, StoreOp
from .meaning import WindowLayout
from .record import Instruction

_Pairing: TypeAlias = dict[Operation, Operation]  # From the meaning's ops to the nest's.
_FLAGS = "fastmath", "overflowFlags"  # Properties that only permit, and change no result.


@dataclass(frozen=True)
class Region:
    """The elements of a buffer that are one operand. `offset` is the first one's position."""

    buffer: SSAValue
    offset: Affine
    layout: WindowLayout


def regions_of(outermost: ForOp, instruction: Instruction) -> list[Region]:
    """One for each argument of the meaning. An error says how the nest differs from that."""
    _, regions = _Matcher(perfect_nest(outermost), instruction).match()
    return regions


def fragment_threads(outermost: ForOp, instruction: Instruction) -> dict[Operation, Affine]:
    """For each of the nest's accesses to a fragment, the thread of the subgroup that it reaches."""
    matcher = _Matcher(perfect_nest(outermost), instruction)
    pairing, _ = matcher.match()
    models = (x for number in instruction.fragments for x in instruction.nest.accesses[number])
    return {pairing[x]: x.expressions[0].substitute(matcher.renaming) for x in models}


def marked_regions(outermost: ForOp, instruction: Instruction) -> list[Region]:
    """The same for a nest that is already marked as the instruction, with a located error."""
    try:
        return regions_of(outermost, instruction)
    except TegulaError as error:
        claim = f"'{outermost.label.data}' is not '{instruction.name}'"
        raise error_at(outermost, f"{claim}: {error.message}") from None


def misplacement(regions: Sequence[Region], instruction: Instruction) -> str | None:
    """Says which operand is not in the memory that the instruction needs, or not aligned."""
    for region, operand in zip(regions, instruction.operands, strict=False):
        owner = region.buffer.owner
        memory = owner.memory if isinstance(owner, BufferOp) else None
        if operand.memory_name not in (None, memory):
            return f"%{label_of(region.buffer)} is not in '{operand.memory_name}'; stage it there"
        steps = (Affine.of(region.layout.strides[axis]) for axis in operand.strided)
        if any(each % operand.alignment != Affine() for each in (region.offset, *steps)):
            aligned = f"aligned to {operand.alignment} elements"
            return f"the window of %{label_of(region.buffer)} may not be {aligned}"
    return None


class _Matcher:
    def __init__(self, loops: list[ForOp], instruction: Instruction) -> None:
        self._loops, self._instruction, self._meaning = loops, instruction, instruction.nest
        self._pairs = list(zip(self._meaning.loops, loops, strict=False))
        self._body = {op for op in loops[-1].block.ops if not isinstance(op, arith.ConstantOp)}
        self.renaming = {its.index: variable(own.index) for its, own in self._pairs}

    def match(self) -> tuple[_Pairing, list[Region]]:
        self._check_extents()
        stores = [op for op in self._body if isinstance(op, StoreOp)]
        pairings = self._paired(self._meaning.store, stores[0], {}) if len(stores) == 1 else ()
        errors: list[TegulaError] = []
        for pairing in (each for each in pairings if self._body <= set(each.values())):
            try:
                return pairing, self._regions(pairing)
            except TegulaError as error:
                errors.append(error)
        name = self._instruction.name
        raise errors[0] if errors else TegulaError(f"the nest does not compute what '{name}' does")

    def _check_extents(self) -> None:
        meaning = self._meaning
        if varying := [loop for loop in self._loops if not is_static(loop.trips)]:
            raise TegulaError(f"the extent of '{varying[0].label.data}' varies by call; tile it")
        is_alike = all(
            own.trips > 0 if meaning.is_open(its) else own.trips == its.trips
            for its, own in self._pairs
        )
        if len(self._loops) != len(meaning.loops) or not is_alike:
            has = "x".join(str(loop.trips) for loop in self._loops)
            needs = "x".join("N" if meaning.is_open(x) else str(x.trips) for x in meaning.loops)
            raise TegulaError(f"the nest is {has}, but '{self._instruction.name}' is {needs}")
        if masked := [loop for loop in self._loops if loop.conditions]:
            raise TegulaError(f"'{masked[0].label.data}' has a tail")

    def _paired(self, model: Operation, op: Operation, known: _Pairing) -> Iterator[_Pairing]:
        """Each way to extend `known` so that `op` computes what `model` does."""
        if known.get(model) is op:
            yield known
            return
        is_constant = isinstance(op, arith.ConstantOp)
        if not (is_constant or (op in self._body and model not in known)):
            return
        if self._kind(model, self._meaning.loops) != self._kind(op, self._loops):
            return
        known = {**known, model: op}
        values = _data_operands(op)
        for order in [values, values[::-1]] if _commutes(op) else [values]:
            yield from self._all_paired(_data_operands(model), order, known)

    def _all_paired(
        self, models: Sequence[SSAValue], values: Sequence[SSAValue], known: _Pairing
    ) -> Iterator[_Pairing]:
        if not models:
            yield known
            return
        model, op = models[0].owner, values[0].owner
        if isinstance(model, Operation):
            firsts = self._paired(model, op, known) if isinstance(op, Operation) else ()
        else:
            firsts = [known] if self.renaming[models[0]] == variable(values[0]) else []
        for pairing in firsts:
            yield from self._all_paired(models[1:], values[1:], pairing)

    def _kind(self, op: Operation, loops: list[ForOp]) -> Hashable:
        """What an op does, whatever its operands. For an access: on which type, in which loops."""
        if not isinstance(op, AccessOp):
            properties = frozenset(x for x in op.properties.items() if x[0] not in _FLAGS)
            return op.name, properties, tuple(op.result_types), tuple(op.operand_types)
        moving = (loop for loop, own in zip(loops, self._loops, strict=True) if own.trips > 1)
        indexed_by = tuple(not op.is_invariant_in(loop) for loop in moving)
        element = spec_of(op.buffer).element.signless
        return op.name, op.properties.get("combine"), op.mask is None, element, indexed_by

    def _regions(self, pairing: _Pairing) -> list[Region]:
        regions: list[Region] = []
        for operand, models in enumerate(self._meaning.accesses):
            found = {self._region(operand, x, pairing[x]) for x in models if x in pairing}
            if len(found) != 1:
                raise TegulaError(f"the nest does not compute what '{self._instruction.name}' does")
            regions += found
        output = regions[self._meaning.output]
        if sum(region.buffer is output.buffer for region in regions) > 1:
            raise TegulaError(f"the nest reads %{label_of(output.buffer)}, which it also updates")
        if _overlaps_itself(output.layout):
            raise TegulaError(
                f"the nest may store to an element of %{label_of(output.buffer)} twice"
            )
        return regions

    def _region(self, operand: int, model: AccessOp, access: Operation) -> Region:
        assert isinstance(access, AccessOp)
        position = access.position.substitute({x.index: 0 for x in self._loops if x.trips == 1})
        layout = self._layout(operand, access, position)
        terms = zip(model.expressions, layout.strides, strict=True)
        within = sum((index * stride for index, stride in terms), Affine())
        within = within.substitute(self.renaming)
        within = within.substitute({x.index: 0 for x in self._loops if x.trips == 1})
        offset = position - within
        for loop in self._loops:
            if offset.uses(loop.index):
                step = f"a stride of {within.stride(loop.index)} in '{loop.label.data}'"
                raise TegulaError(f"{describe_access(access)} needs {step}; stage it so")
        if any(self._loops[0].is_ancestor(value_of(var).owner) for var in offset.variables()):
            raise TegulaError(f"{describe_access(access)} has an index that the nest computes")
        return Region(access.buffer, offset, layout)

    def _layout(self, operand: int, access: AccessOp, position: Affine) -> WindowLayout:
        shape = self._meaning.shape(operand, self.renaming)
        needs, strides, stride = self._instruction.operand(operand), list[int](), 1
        for axis in reversed(range(len(shape))):
            if needs.is_strided(axis) and shape[axis] > 1:
                along = self._meaning.stepping_loop(operand, axis)
                assert along is not None
                loop = next(own for its, own in self._pairs if its is along[0])
                stride = (position.stride(loop.index) or 0) // along[1]
                if not is_static(stride) or stride <= 0:
                    step = f"an even, positive stride in '{loop.label.data}'"
                    raise TegulaError(f"{describe_access(access)} needs {step}; stage it so")
            strides.insert(0, stride)
            stride *= shape[axis]
        return WindowLayout(shape, tuple(strides))


def _commutes(op: Operation) -> bool:
    """xDSL gives the trait only to ops on integers."""
    on_floats = arith.AddfOp | arith.MulfOp | arith.MaximumfOp | arith.MinimumfOp
    return op.has_trait(Commutative) or isinstance(op, on_floats)


def _data_operands(op: Operation) -> Sequence[SSAValue]:
    if isinstance(op, AccessOp):
        return [op.value] if isinstance(op, StoreOp) else []
    return op.operands


def _overlaps_itself(layout: WindowLayout) -> bool:
    span = 1
    for stride, extent in sorted(zip(layout.strides, layout.shape, strict=True)):
        if extent > 1 and stride < span:
            return True
        span += (extent - 1) * stride
    return False
