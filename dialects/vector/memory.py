"""`memref`, with the prefetch that xDSL lacks."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I32,
    BoolAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    i32,
)
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from .extending import extended
from .memref_syntax import CastOp, CopyOp, GlobalOp


def verify_indices(buffer: SSAValue, indices: Sequence[SSAValue]) -> None:
    assert isa(buffer.type, MemRefType)
    if (rank := buffer.type.get_num_dims()) != len(indices):
        raise VerifyException(f"needs an index for each of {rank} axes, but has {len(indices)}")


class LoadOp(memref.LoadOp):
    """xDSL's refuses a wrong number of indices with a bare exception."""

    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        verify_indices(self.memref, self.indices)


class StoreOp(memref.StoreOp):
    """xDSL's refuses a wrong number of indices with a bare exception."""

    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        verify_indices(self.memref, self.indices)


class ReinterpretCastOp(memref.ReinterpretCastOp):
    """xDSL's compares only the sizes with the result's type, by which all accesses go."""

    def verify_(self) -> None:
        super().verify_()
        source, view = self.source.type, self.result.type
        if isa(source, MemRefType) and source.element_type != view.element_type:
            raise VerifyException(f"{source} and {view} differ in their elements")
        strides = view.get_strides() or [None] * view.get_num_dims()
        _verify_layout("offset", self.static_offsets.get_values(), [view.get_offset()], view)
        _verify_layout("strides", self.static_strides.get_values(), strides, view)


def _verify_layout(
    role: str, given: Sequence[int], in_type: Sequence[int | None], view: MemRefType
) -> None:
    """A number that the type leaves open may be any."""
    pairs = zip(given, in_type, strict=False)
    if len(given) != len(in_type) or any(needed not in (own, None) for own, needed in pairs):
        has, needs = _spelled(given), _spelled(in_type)
        raise VerifyException(f"it has the {role} {has}, but its result {view} has {needs}")


def _spelled(numbers: Sequence[int | None]) -> str:
    return f"[{', '.join('?' if x in (None, DYNAMIC_INDEX) else str(x) for x in numbers)}]"


@irdl_op_definition
class PrefetchOp(IRDLOperation):
    """`memref.prefetch %a[%i], read, locality<3>, data : TYPE`. The index may be out of range.

    The locality goes from 0, for what is used once, to 3, for what should stay in every cache.
    """

    name = "memref.prefetch"
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    is_write = prop_def(BoolAttr, BoolAttr.from_bool(False), prop_name="isWrite")
    locality = prop_def(IntegerAttr[I32], IntegerAttr(3, i32), prop_name="localityHint")
    is_data = prop_def(BoolAttr, BoolAttr.from_bool(True), prop_name="isDataCache")

    def __init__(
        self,
        buffer: SSAValue,
        indices: Sequence[SSAValue],
        *,
        is_write: bool = False,
        locality: int = 3,
        is_data: bool = True,
    ) -> None:
        properties = {
            "isWrite": BoolAttr.from_bool(is_write),
            "localityHint": IntegerAttr(locality, i32),
            "isDataCache": BoolAttr.from_bool(is_data),
        }
        super().__init__(operands=[buffer, indices], properties=properties)

    def verify_(self) -> None:
        verify_indices(self.memref, self.indices)
        if not 0 <= (locality := self.locality.value.data) <= 3:
            raise VerifyException(f"the locality must be from 0 to 3, but is {locality}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.memref)
        with printer.in_square_brackets():
            printer.print_list(self.indices, printer.print_operand)
        access = "write" if self.is_write.value.data else "read"
        cache = "data" if self.is_data.value.data else "instr"
        printer.print_string(f", {access}, locality<{self.locality.value.data}>, {cache}")
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.memref.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        buffer = parser.parse_unresolved_operand()
        indices = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, parser.parse_unresolved_operand
        )
        parser.parse_punctuation(",")
        is_write = _parse_either(parser, "write", "read")
        parser.parse_punctuation(",")
        parser.parse_keyword("locality")
        with parser.in_angle_brackets():
            locality = parser.parse_integer()
        parser.parse_punctuation(",")
        is_data = _parse_either(parser, "data", "instr")
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        op = cls(
            parser.resolve_operand(buffer, parser.parse_type()),
            [parser.resolve_operand(index, IndexType()) for index in indices],
            is_write=is_write,
            locality=locality,
            is_data=is_data,
        )
        op.attributes.update(attributes)
        return op


def _parse_either(parser: Parser, yes: str, no: str) -> bool:
    if parser.parse_optional_keyword(yes):
        return True
    if not parser.parse_optional_keyword(no):
        parser.raise_error(f"expected '{yes}' or '{no}'")
    return False


MEMREF = extended(
    memref.MemRef, [CastOp, CopyOp, GlobalOp, LoadOp, StoreOp, PrefetchOp, ReinterpretCastOp]
)
