"""Buffers, and the loads and stores of their elements."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    I64,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    MemoryReadEffect,
    MemoryWriteEffect,
)

from ...support.errors import TegulaError
from ...support.ir.ir_types import memref_type, scalar_type, spec_of
from ...support.ir.labels import Labelled, name_hint, set_label
from ...support.maths.affine import Affine
from ...support.maths.row_major import linearize
from ...support.tensors.elements import TensorSpec
from .indexed import INDEX_OR_MASK, IndexedOp
from .loops import ForOp
from .scalars import COMBINERS

MAX_STACK_BYTES = 512 * 1024  # For all of a host kernel's own buffers together.


@irdl_op_definition
class BufferOp(Labelled, IRDLOperation):
    """Uninitialised memory that lives until the end of its block.

    `level` is one of the target's memory spaces. Two `copies` are double buffering: one is filled
    while the other is used.
    """

    name = "tile.buffer"
    label = opt_prop_def(StringAttr)
    """The name by which schedules address it."""
    level = opt_prop_def(StringAttr)
    """`memory` as it is stored."""
    copies = opt_prop_def(IntegerAttr[I64])
    """`depth` as it is stored."""
    result = result_def(MemRefType)
    """The buffer. `spec_of` gives its shape and element type."""

    def __init__(
        self, name: str | None, spec: TensorSpec, level: str | None = None, copies: int = 1
    ) -> None:
        properties = {
            "level": StringAttr(level) if level else None,
            "copies": IntegerAttr(copies, i64) if copies != 1 else None,
        }
        super().__init__(result_types=[memref_type(spec)], properties=properties)
        set_label(self.result, name_hint(name or ""))

    @property
    def memory(self) -> str | None:
        """The name of its memory space, if it has one."""
        return self.level.data if self.level else None

    @property
    def depth(self) -> int:
        """The number of its copies."""
        return self.copies.value.data if self.copies is not None else 1

    def verify_(self) -> None:
        spec_of(self.result)
        if self.label and name_hint(label := self.label.data) != label:
            raise TegulaError(f"cannot be named '{label}': use letters, digits, '_' and '.'")
        if self.memory == "":
            raise TegulaError("needs a name for its memory space")
        if self.depth < 1:
            raise TegulaError(f"needs at least one copy, but has {self.depth}")

    def print(self, printer: Printer) -> None:
        if self.label and self.label.data != self.result.name_hint:
            printer.print_string(f" label {self.label}")
        if self.level:
            printer.print_string(f" in {self.level}")
        if self.copies is not None:
            printer.print_string(f" copies {self.depth}")
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if parser.parse_optional_keyword("label"):
            properties["label"] = StringAttr(parser.parse_str_literal())
        if parser.parse_optional_keyword("in"):
            properties["level"] = StringAttr(parser.parse_str_literal())
        if parser.parse_optional_keyword("copies"):
            properties["copies"] = IntegerAttr(parser.parse_integer(allow_boolean=False), i64)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = [parser.parse_type()]
        return cls.create(result_types=types, properties=properties, attributes=attributes)


class AccessOp(IndexedOp):
    """Touches one element of a buffer, which is the last of the leading operands.

    With a mask, as in `%a[%i] if %m`, it does nothing where the mask is false; a load then gives 0.
    """

    def _construct(
        self, leading: Sequence[SSAValue], index: Sequence[Affine], results: Sequence[Attribute]
    ) -> None:
        IRDLOperation.__init__(self, operands=[*leading, []], result_types=results)
        self.set_expressions(index)

    @property
    def buffer(self) -> SSAValue:
        """The buffer that it touches."""
        return self.operands[self.LEADING_OPERANDS - 1]

    def masked(self, mask: SSAValue | None) -> Self:
        """Put `mask` in the place of any that this access has."""
        kept = self.operands[: self.LEADING_OPERANDS + len(self.indices)]
        self.operands = [*kept, mask] if mask else kept
        return self

    def redirect(self, buffer: SSAValue, index: Sequence[Affine]) -> None:
        """Have it touch this element of this buffer instead."""
        self.operands[self.LEADING_OPERANDS - 1] = buffer
        self.set_expressions(index)

    @property
    def position(self) -> Affine:
        """The element's offset from the start of the buffer."""
        return linearize(self.expressions, spec_of(self.buffer).shape)

    def is_invariant_in(self, loop: ForOp) -> bool:
        """Whether the index is the same in all iterations of `loop`, for equal inner iterations."""
        computed = (
            isinstance(v.owner, Operation) and loop.is_ancestor(v.owner) for v in self.indices
        )
        return loop.index not in self.indices and not any(computed)

    def verify_(self) -> None:
        if not all(isinstance(index.type, IndexType) for index in self.indices):
            raise TegulaError("may have one mask, after its indices")
        spec, given = spec_of(self.buffer), len(self.expressions)
        if given != spec.rank:
            raise TegulaError(f"has {given} indices for a buffer of rank {spec.rank}")
        moved = (self.results or self.operands)[0].type
        if moved != _value_type(self.buffer.type):
            raise TegulaError(f"moves a value of type {moved}, but the buffer holds {spec.element}")

    @classmethod
    def parse_element(cls, parser: Parser, build: Callable[[SSAValue, list[Affine]], Self]) -> Self:
        """:meta private:"""
        buffer = parser.parse_unresolved_operand()
        index = cls.parse_indices(parser)
        mask = parser.parse_unresolved_operand() if parser.parse_optional_keyword("if") else None
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        op = build(parser.resolve_operand(buffer, parser.parse_type()), index)
        op.attributes.update(attributes)
        return op.masked(mask and parser.resolve_operand(mask, i1))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.buffer)
        self.print_indices(printer)
        if self.mask:
            printer.print_string(" if ")
            printer.print_ssa_value(self.mask)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.buffer.type)


def _value_type(buffer: Attribute) -> Attribute:
    return scalar_type(spec_of(buffer).element.signless)


@irdl_op_definition
class LoadOp(AccessOp):
    """`%x = tile.load %a[%i, %k + 1] : memref<8x8xf32>`

    With `{prefetch = N}` it also asks the cache for the element N further on, which need not exist.
    With `{prefetch_next = "j"}` it asks, bit by bit, for what the next iteration of `j` reads.
    """

    name = "tile.load"
    LEADING_OPERANDS: ClassVar[int] = 1
    source = operand_def(MemRefType)
    """The buffer."""
    variables = var_operand_def(INDEX_OR_MASK)
    prefetch = opt_attr_def(IntegerAttr[I64])
    """How many elements further on it asks the cache for."""
    prefetch_next = opt_attr_def(StringAttr)
    """The loop whose next iteration it asks the cache for."""
    result = result_def()
    """The element's value."""
    traits = traits_def(MemoryReadEffect())

    def __init__(self, buffer: SSAValue, index: Sequence[Affine]) -> None:
        self._construct([buffer], index, [_value_type(buffer.type)])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_element(parser, cls)


@irdl_op_definition
class StoreOp(AccessOp):
    """`tile.store %x, %c[%i, %j] : memref<8x8xf32>`

    With a combiner, as in `tile.store add %x, ...`, it accumulates into the element. Schedules may
    change the order of such updates: freely for integers, and for floats only when asked.
    """

    name = "tile.store"
    LEADING_OPERANDS: ClassVar[int] = 2
    value = operand_def()
    """What it stores, or combines into the element."""
    destination = operand_def(MemRefType)
    """The buffer."""
    variables = var_operand_def(INDEX_OR_MASK)
    combine = opt_prop_def(StringAttr)
    """`combiner` as it is stored."""
    traits = traits_def(MemoryWriteEffect(), MemoryReadEffect())

    def __init__(
        self,
        value: SSAValue,
        buffer: SSAValue,
        index: Sequence[Affine],
        combiner: str | None = None,
    ) -> None:
        self._construct([value, buffer], index, [])
        if combiner:
            self.combine = StringAttr(combiner)

    @property
    def combiner(self) -> str | None:
        """`add`, `mul`, `max` or `min`; None if it overwrites the element."""
        return self.combine.data if self.combine else None

    def verify_(self) -> None:
        AccessOp.verify_(self)
        if self.combiner not in (None, *COMBINERS):
            raise TegulaError(f"combines with '{self.combiner}', not {', '.join(COMBINERS)}")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.combiner} " if self.combiner else " ")
        printer.print_ssa_value(self.value)
        printer.print_string(",")
        AccessOp.print(self, printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        combiner = parser.parse_optional_identifier()
        value = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")

        def build(buffer: SSAValue, index: list[Affine]) -> Self:
            stored = parser.resolve_operand(value, _value_type(buffer.type))
            return cls(stored, buffer, index, combiner)

        return cls.parse_element(parser, build)
