"""`arith`. In xDSL its comparisons, its selection and most of its casts take only scalars.

A subclass keeps the fields of xDSL's class, and replaces its verifier and its parser.
"""

from types import UnionType
from typing import ClassVar, Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerAttr, IntegerType, i1, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VerificationContext,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from .extending import extended
from .types import lane_shape, lane_type, mask_type

_EXACT = arith.FastMathFlagsAttr("none")
_KINDS: dict[type | UnionType, str] = {
    IntegerType: "integers",
    AnyFloat: "floats",
    IntegerType | IndexType: "integers or indices",
}


def _expect_form(op: IRDLOperation, operands: int) -> None:
    """All that xDSL's verifier checks but the types of the operands and of the one result."""
    if (len(op.operands), len(op.results)) != (operands, 1) or op.regions or op.successors:
        raise VerifyException(f"expected {operands} operands, one result and nothing else")
    defined = op.get_irdl_definition().properties
    if op.properties.keys() != defined.keys():
        raise VerifyException(f"expected the properties {list(defined)}")
    for name, value in op.properties.items():
        defined[name].constr.verify(value, VerificationContext())


def _expect_lanes(type: Attribute, kind: type | UnionType) -> None:
    if not isinstance(lane_type(type), kind):
        raise VerifyException(f"expected {_KINDS[kind]}, but got {type}")


@irdl_op_definition
class RemfOp(arith.FloatingPointLikeBinaryOperation):
    """C's `fmod`."""

    name = "arith.remf"
    traits = traits_def(Pure())


class _Comparison(IRDLOperation):
    """`arith.cmpi slt, %a, %b : TYPE`, which gives an `i1` for each lane."""

    def __init__(
        self,
        lhs: SSAValue | Operation,
        rhs: SSAValue | Operation,
        predicate: int | str,
        fastmath: arith.FastMathFlagsAttr | None = None,
    ) -> None:
        if isinstance(predicate, str):
            if predicate not in self.predicates():
                known = ", ".join(self.predicates())
                raise VerifyException(f"'{self.name}' has no predicate '{predicate}', only {known}")
            predicate = self.predicates().index(predicate)
        IRDLOperation.__init__(
            self,
            operands=[lhs, rhs],
            result_types=[mask_type(SSAValue.get(lhs).type)],
            properties={"predicate": IntegerAttr(predicate, i64), "fastmath": fastmath},
        )

    @classmethod
    def predicates(cls) -> list[str]:
        """The names of the comparisons that it can make."""
        integer = issubclass(cls, arith.CmpiOp)
        return arith.CMPI_COMPARISON_OPERATIONS if integer else arith.CMPF_COMPARISON_OPERATIONS

    def _position(self) -> int:
        predicate = self.properties["predicate"]
        assert isinstance(predicate, IntegerAttr)
        return predicate.value.data

    def verify_(self) -> None:
        _expect_form(self, operands=2)
        (lhs, rhs), result = self.operand_types, self.results[0].type
        _expect_lanes(lhs, IntegerType | IndexType if self.name == "arith.cmpi" else AnyFloat)
        if lhs != rhs:
            raise VerifyException(f"cannot compare {lhs} with {rhs}")
        if result != mask_type(lhs):
            raise VerifyException(f"the result must be {mask_type(lhs)}, but is {result}")
        if not 0 <= self._position() < len(self.predicates()):
            raise VerifyException(f"there is no predicate {self._position()}")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.predicates()[self._position()]}, ")
        printer.print_list(self.operands, printer.print_operand)
        flags = self.properties.get("fastmath")
        if isinstance(flags, arith.FastMathFlagsAttr) and flags != _EXACT:
            printer.print_string(" fastmath")
            flags.print_parameter(printer)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.operands[0].type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        predicate = parser.parse_optional_str_literal() or parser.parse_identifier()
        parser.parse_punctuation(",")
        lhs = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        rhs = parser.parse_unresolved_operand()
        flags = None
        if parser.parse_optional_keyword("fastmath"):
            flags = arith.FastMathFlagsAttr(arith.FastMathFlagsAttr.parse_parameter(parser))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        operands = [parser.resolve_operand(operand, type) for operand in (lhs, rhs)]
        op = cls(operands[0], operands[1], predicate, flags)
        op.attributes.update(attributes)
        return op


class CmpiOp(_Comparison, arith.CmpiOp):
    """Compares integers or indices, and gives an `i1` for each lane."""

    traits = traits_def(Pure())  # xDSL's canonical form of `%a == %a` is always a scalar.


class CmpfOp(_Comparison, arith.CmpfOp):
    """Compares floats, and gives an `i1` for each lane."""


class SelectOp(arith.SelectOp):
    """With a vector as its condition it chooses lane by lane, and names that type first."""

    def verify_(self) -> None:
        _expect_form(self, operands=3)
        type = self.result.type
        if not self.lhs.type == self.rhs.type == type:
            raise VerifyException(f"cannot choose a {type} of {self.lhs.type} and {self.rhs.type}")
        if self.cond.type not in (i1, mask_type(type)):
            raise VerifyException(f"a condition of {self.cond.type} cannot choose a {type}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        shown = [self.result.type] if self.cond.type == i1 else [self.cond.type, self.result.type]
        printer.print_list(shown, printer.print_attribute)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        condition: Attribute = i1
        type = parser.parse_type()
        if parser.parse_optional_punctuation(","):
            condition, type = type, parser.parse_type()
        operands = parser.resolve_operands(names, [condition, type, type], parser.pos)
        return cls.create(operands=operands, result_types=[type], attributes=attributes)


class _Cast(IRDLOperation):
    """`arith.extsi %a : TYPE to TYPE` casts each lane from the kind `SOURCE` to `TARGET`."""

    SOURCE: ClassVar[type | UnionType] = IntegerType
    TARGET: ClassVar[type | UnionType] = IntegerType
    traits = traits_def(Pure())

    def __init__(self, op: SSAValue | Operation, target_type: Attribute) -> None:
        IRDLOperation.__init__(self, operands=[op], result_types=[target_type])

    def verify_(self) -> None:
        _expect_form(self, operands=1)
        source, target = self.operands[0].type, self.results[0].type
        _expect_lanes(source, self.SOURCE)
        _expect_lanes(target, self.TARGET)
        if lane_shape(source) != lane_shape(target):
            raise VerifyException(f"{source} and {target} differ in shape")
        self.verify_lanes(lane_type(source), lane_type(target))

    def verify_lanes(self, source: Attribute, target: Attribute) -> None:
        pass

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operand = parser.resolve_operand(name, parser.parse_type())
        parser.parse_keyword("to")
        target = parser.parse_type()
        return cls.create(operands=[operand], result_types=[target], attributes=attributes)


def _expect_wider(wide: Attribute, narrow: Attribute) -> None:
    assert isinstance(wide, IntegerType) and isinstance(narrow, IntegerType)
    if wide.bitwidth <= narrow.bitwidth:
        raise VerifyException(f"{wide} must be wider than {narrow}")


class ExtSIOp(_Cast, arith.ExtSIOp):
    """Widens each integer, with its sign."""

    def verify_lanes(self, source: Attribute, target: Attribute) -> None:
        _expect_wider(target, source)


class ExtUIOp(_Cast, arith.ExtUIOp):
    """Widens each integer, with zeros."""

    def verify_lanes(self, source: Attribute, target: Attribute) -> None:
        _expect_wider(target, source)


class TruncIOp(_Cast, arith.TruncIOp):
    """Keeps the low bits of each integer."""

    def verify_lanes(self, source: Attribute, target: Attribute) -> None:
        _expect_wider(source, target)


class SIToFPOp(_Cast, arith.SIToFPOp):
    """Converts each signed integer to a float."""

    TARGET = AnyFloat


class UIToFPOp(_Cast, arith.UIToFPOp):
    """Converts each unsigned integer to a float."""

    TARGET = AnyFloat


class FPToSIOp(_Cast, arith.FPToSIOp):
    """Converts each float to a signed integer, rounding toward zero."""

    SOURCE = AnyFloat


class FPToUIOp(_Cast, arith.FPToUIOp):
    """Converts each float to an unsigned integer, rounding toward zero."""

    SOURCE = AnyFloat


class IndexCastOp(_Cast, arith.IndexCastOp):
    """Converts each lane between an integer and `index`."""

    SOURCE = TARGET = IntegerType | IndexType

    def verify_lanes(self, source: Attribute, target: Attribute) -> None:
        if isinstance(source, IndexType) == isinstance(target, IndexType):
            raise VerifyException(f"exactly one of {source} and {target} must be index")


@irdl_op_definition
class IndexCastUIOp(IRDLOperation):
    """Like `index_cast`, but it extends with zeros. It occurs only in sources."""

    name = "arith.index_castui"
    input = operand_def(IntegerType | IndexType)
    result = result_def(IntegerType | IndexType)
    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"


_OWN: list[type[Operation]] = [
    *[RemfOp, CmpiOp, CmpfOp, SelectOp, IndexCastOp, IndexCastUIOp],
    *[ExtSIOp, ExtUIOp, TruncIOp, SIToFPOp, UIToFPOp, FPToSIOp, FPToUIOp],
]
ARITH = extended(arith.Arith, _OWN, arith.ArithConstantMaterializationInterface())
