"""What StableHLO's ops share: `OPERANDS, KEYWORD = VALUE {ATTRIBUTES} : TYPES`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self, TypeAlias, cast

import numpy as np
from xdsl.dialects.builtin import (
    BytesAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FunctionType,
    IntegerAttr,
    StringAttr,
    TensorType,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, var_region_def, var_result_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of, tensor_type
from ...support.tensors.arrays import from_bytes, raw_bytes
from ...support.tensors.elements import BOOL, Array, TensorSpec
from .attributes import EnumAttr, parse_integers

Properties: TypeAlias = dict[str, Attribute]
Operands: TypeAlias = Sequence[UnresolvedOperand]
Signature: TypeAlias = tuple[Sequence[Attribute], Sequence[Attribute]]


def dense_literal(array: Array) -> DenseIntOrFPElementsAttr:
    spec = TensorSpec.of(array)
    if spec.element.bits < 8 and spec.element.kind in ("bool", "signed"):  # xDSL extends the sign.
        array = -array.astype(np.int8) if spec.element == BOOL else array.astype(np.int8)
    return DenseIntOrFPElementsAttr.new([tensor_type(spec), BytesAttr(raw_bytes(array).tobytes())])


def array_of(literal: DenseIntOrFPElementsAttr) -> Array:
    spec, data = spec_of(literal.type), np.frombuffer(literal.data.data, np.uint8)
    if spec.element.bits < 8 and not spec.element.is_float:
        return data.astype(spec.element.dtype).reshape(spec.shape)
    return from_bytes(data, spec)


def _attribute(kind: type[Attribute], value: Any) -> Attribute:
    if isinstance(value, Attribute):
        return value
    if kind is DenseArrayBase:
        are_flags = value and all(isinstance(each, bool) for each in value)
        return DenseArrayBase.from_list(i1 if are_flags else i64, list(map(int, value)))
    if kind is IntegerAttr:
        return IntegerAttr.from_bool(value) if isinstance(value, bool) else IntegerAttr(value, i64)
    if kind is DenseIntOrFPElementsAttr:
        return dense_literal(np.asarray(value))
    return cast(Any, kind)(value)


class StablehloOp(IRDLOperation):
    """Its verifier counts operands, results and regions, and checks the kinds of its properties.

    Types and axes are checked as it is lowered, by the operators that it becomes.
    """

    RESULTS: ClassVar[range] = range(1, 2)
    REGIONS: ClassVar[range] = range(1)
    PROPERTIES: ClassVar[Mapping[str, type[Attribute]]] = {}

    outputs = var_result_def(TensorType)
    bodies = var_region_def("single_block")

    def __init__(
        self,
        operands: Sequence[SSAValue],
        result_types: Sequence[Attribute],
        regions: Sequence[Region] = (),
        **properties: Any,
    ) -> None:
        """A property is an attribute, or the plain value that `get` would give."""
        Operation.__init__(
            self,
            operands=operands,
            result_types=result_types,
            regions=regions,
            properties={key: _attribute(self.PROPERTIES[key], x) for key, x in properties.items()},
        )

    def get(self, name: str, default: Any = None) -> Any:
        """A property as plain data: an integer, a tuple of them, text, an array or a record."""
        attribute: Any = self.properties.get(name)
        if attribute is None:
            return default
        if isinstance(attribute, DenseArrayBase):
            return tuple(cast(Any, attribute).get_values())
        if isa(attribute, IntegerAttr):
            return attribute.value.data
        return array_of(attribute) if isa(attribute, DenseIntOrFPElementsAttr) else attribute.data

    def verify_(self) -> None:
        for what, given, allowed in (
            ("results", self.results, self.RESULTS),
            ("regions", self.regions, self.REGIONS),
        ):
            if len(given) not in allowed:
                wanted = f"{'at least ' if len(allowed) > 1 else ''}{allowed.start}"
                raise TegulaError(f"has {len(given)} {what}, but needs {wanted}")
        if self.RESULTS.start and hasattr(self, "inputs") and not self.operands:
            raise TegulaError("needs an operand")
        for region in self.regions:
            if (end := region.block.last_op) is None or end.name != "stablehlo.return":
                raise TegulaError("must end each of its regions with 'stablehlo.return'")


class PrettyOp(StablehloOp):
    """One with a custom syntax. A subclass changes its head or its types."""

    KEYWORDS: ClassVar[Mapping[str, str]] = {}
    """The property that follows each, in order."""
    IN_HEAD: ClassVar[Sequence[str]] = ()
    """Further properties that the dictionary of attributes leaves out."""

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> Operands:
        """All before the dictionary of attributes."""
        operands, goes_on = list[UnresolvedOperand](), True
        while goes_on and (operand := parser.parse_optional_unresolved_operand()):
            operands.append(operand)
            goes_on = parser.parse_optional_punctuation(",") is not None
        while goes_on and (keyword := parser.parse_optional_keyword_in(cls.KEYWORDS)):
            parser.parse_punctuation("=")
            cls.parse_keyword_value(parser, keyword, properties)
            goes_on = parser.parse_optional_punctuation(",") is not None
        return operands

    @classmethod
    def parse_keyword_value(cls, parser: Parser, keyword: str, properties: Properties) -> None:
        kind = cls.PROPERTIES[name := cls.KEYWORDS[keyword]]
        if issubclass(kind, EnumAttr):
            value = kind.parse_parameter(parser)
        elif kind is DenseArrayBase:
            value = parse_integers(parser)
        elif kind is StringAttr:
            value = parser.parse_str_literal()
        elif (value := parser.parse_optional_boolean()) is None:
            value = parser.parse_integer()
        properties[name] = _attribute(kind, value)

    def keyword_value(self, keyword: str) -> str:
        attribute, value = self.properties[name := self.KEYWORDS[keyword]], self.get(name)
        if isinstance(attribute, DenseArrayBase):
            return str(list(value))
        return str(value) if isinstance(attribute, EnumAttr) else str(attribute).partition(" :")[0]

    def print_head(self, printer: Printer) -> None:
        given = [keyword for keyword, name in self.KEYWORDS.items() if name in self.properties]
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_string(", " if self.operands and given else "")
        printer.print_string(", ".join(f"{x} = {self.keyword_value(x)}" for x in given))

    @classmethod
    def short_signature(cls, types: Sequence[Attribute], operands: int) -> Signature | None:
        """What a list of types stands for, if the op may have that in place of a function type."""
        return None

    @classmethod
    def parse_types(cls, parser: Parser, operands: int) -> Signature:
        start = parser.parse_punctuation(":") and parser.pos
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        if isinstance(whole := types[0], FunctionType):
            return whole.inputs.data, whole.outputs.data
        signature = cls.short_signature(types, operands)
        return signature or parser.raise_error("expected (OPERAND TYPES) -> RESULT TYPES", start)

    def print_types(self, printer: Printer) -> None:
        printer.print_string(" : ")
        own = list(self.operand_types), list(self.result_types)
        for types in own[1], [*own[0][:1], *own[1]]:
            if self.short_signature(types, len(self.operands)) == own:
                printer.print_list(types, printer.print_attribute)
                return
        printer.print_function_type(*own)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: Properties = {}
        operands = cls.parse_head(parser, properties)
        attributes, start = parser.parse_optional_attr_dict(), parser.pos
        properties |= {name: attributes.pop(name) for name in cls.PROPERTIES if name in attributes}
        inputs, outputs = cls.parse_types(parser, len(operands))
        return cls.create(
            operands=parser.resolve_operands(operands, inputs, start),
            result_types=outputs,
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        self.print_head(printer)
        shown = *self.KEYWORDS.values(), *self.IN_HEAD
        others = {name: x for name, x in self.properties.items() if name not in shown}
        printer.print_op_attributes(dict(sorted((others | self.attributes).items())))
        self.print_types(printer)


class SameTypeOp(PrettyOp):
    """If its operands have the type of its result, that is written once."""

    @classmethod
    def short_signature(cls, types: Sequence[Attribute], operands: int) -> Signature | None:
        return (list(types) * operands, list(types)) if len(types) == 1 else None


class ChloOp(PrettyOp):
    """Its operands' types have no parentheses."""

    @classmethod
    def parse_types(cls, parser: Parser, operands: int) -> Signature:
        parser.parse_punctuation(":")
        inputs = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        parser.parse_punctuation("->")
        return inputs, parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)

    def print_types(self, printer: Printer) -> None:
        inputs, outputs = (", ".join(map(str, x)) for x in (self.operand_types, self.result_types))
        printer.print_string(f" : {inputs} -> {f'({outputs})' if self.results[1:] else outputs}")
