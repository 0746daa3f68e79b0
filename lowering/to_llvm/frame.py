"""The state of one LLVM function while it is written."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, cast

from xdsl.ir import Block, Operation, SSAValue

from ...dialects.vector.values import INDEX, SCALAR, value_type
from ...support.devices.abi import RuntimeCheck
from ...support.devices.cpu import Cpu
from ...support.ir.ir_types import is_buffer, spec_of
from ...support.maths.affine import Affine, Var
from ...support.maths.row_major import linearize
from ...support.tensors.elements import F32, F64, Element
from .builder import Builder, Value

Entry: TypeAlias = Callable[["Frame", Any], "Value | Affine | None"]
"""Translates one op, and returns its result if it has just one."""


def scalar_name(element: Element) -> str:
    """Narrower floats are only moved, so LLVM sees their bits."""
    if element in (F32, F64):
        return "float" if element == F32 else "double"
    return f"i{element.bits}"


def type_of(value: SSAValue) -> tuple[str, int]:
    """The scalar type and the lanes. LLVM gets a vector of one lane as a scalar."""
    if is_buffer(value):
        return "ptr", 1
    element, lanes = value_type(value)
    return scalar_name(element), lanes or 1


def is_index(value: SSAValue) -> bool:
    return not is_buffer(value) and value_type(value) == (INDEX, SCALAR)


@dataclass
class TranslationUnit:
    """What the functions of one LLVM module share."""

    cpu: Cpu
    entries: Mapping[str, Entry]
    definitions: list[str] = field(default_factory=list[str])
    declarations: dict[str, str] = field(default_factory=dict[str, str])
    checks: dict[Operation, RuntimeCheck] = field(default_factory=dict[Operation, RuntimeCheck])


class Frame:
    """A sum of indices is kept as an expression until it is used, so that constants fold.

    That is what leaves each copy of an unrolled body with fixed addresses and no tests.
    """

    def __init__(self, unit: TranslationUnit, workers: str | None) -> None:
        self.unit, self.builder = unit, Builder(unit.declarations, unit.cpu)
        self.workers = workers
        """Those of the thread pool. A loop that already runs on one has none."""
        self.values: dict[SSAValue, Value | Affine] = {}
        self.allocas: dict[Operation, Value] = {}

    def run(self, block: Block, arguments: Sequence[Value | Affine] = ()) -> Sequence[SSAValue]:
        """Translate a block. Returns the operands of its terminator."""
        values, entries, last = self.values, self.unit.entries, block.last_op
        values.update(zip(block.args, arguments, strict=True))
        for op in block.ops:
            if op is not last and (result := entries[op.name](self, op)) is not None:
                values[op.results[0]] = result
        return last.operands if last else ()

    def value(self, value: SSAValue) -> Value:
        known = self.values[value]
        return self.computed(known) if isinstance(known, Affine) else known

    def operands(self, op: Operation) -> list[Value]:
        return list(map(self.value, op.operands))

    def index(self, value: SSAValue) -> Affine:
        known = self.values[value]
        if isinstance(known, Affine):
            return known
        return Affine.of(int(known.text) if known.is_literal else Var(known, None))

    def computed(self, index: Affine) -> Value:
        result: Value | int = index.evaluate(lambda var: cast(Value, var.key))
        return result if isinstance(result, Value) else self.builder.literal(result, "i64")

    def address(self, buffer: SSAValue, indices: Iterable[SSAValue]) -> Value:
        spec, builder = spec_of(buffer), self.builder
        position, scalar = (
            linearize(map(self.index, indices), spec.shape),
            scalar_name(spec.element),
        )
        start = self.value(buffer)
        if any(map(builder.is_invariant, values_of(position))):
            start, position = self._row_start(start, scalar, position)
        return builder.offset(start, scalar, self.computed(position))

    def _row_start(self, start: Value, scalar: str, position: Affine) -> tuple[Value, Affine]:
        """The part of an address that the innermost loop does not change, and the rest.

        It is frozen, or else LLVM's strength reduction takes it apart and runs out of registers.
        """
        builder = self.builder
        terms = (Affine({atom: c}) for atom, c in position.terms.items())
        fixed = sum((term for term in terms if builder.can_hoist(values_of(term))), Affine())

        def frozen() -> Value:
            address = builder.offset(start, scalar, self.computed(fixed))
            return builder.emit(f"freeze {address}", "ptr")

        return builder.invariant(
            (start, fixed), [start, *values_of(fixed)], frozen
        ), position - fixed


def values_of(index: Affine) -> list[Value]:
    return [cast(Value, var.key) for var in index.variables()]


def with_range_of(index: Affine, value: Value) -> Affine:
    """`value`, which is that of `index`, as a variable that keeps what is known of its range."""
    is_bounded = index.minimum() >= 0 and index.maximum() < 1 << 62
    return Affine.of(Var(value, int(index.maximum()) + 1 if is_bounded else None))
