"""Of Shardy's dialect, what JAX prints for a program that also runs on one device."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from .attributes import verbatim
from .base import Operands, Properties, SameTypeOp

_NAMES = "mesh", "sharding", "sharding_per_value", "op_sharding_rule"
MeshAttr, ShardingAttr, *_OTHERS = (verbatim(f"sdy.{name}") for name in _NAMES)


@irdl_op_definition
class MeshOp(IRDLOperation):
    """`sdy.mesh @mesh = <["x"=2]>`"""

    name = "sdy.mesh"
    sym_name = prop_def(StringAttr)
    mesh = prop_def(MeshAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        symbol, _ = parser.parse_symbol_name(), parser.parse_punctuation("=")
        properties = {"sym_name": symbol, "mesh": MeshAttr(MeshAttr.parse_parameter(parser))}
        return cls.create(properties=properties, attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name.data)
        printer.print_string(f" = <{self.mesh.data}>")
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class ShardingConstraintOp(SameTypeOp):
    """`sdy.sharding_constraint %x <@mesh, [{"x"}, {}]> : TYPE`"""

    name = "sdy.sharding_constraint"
    PROPERTIES: ClassVar[Mapping[str, type[Attribute]]] = {"sharding": ShardingAttr}
    IN_HEAD: ClassVar[Sequence[str]] = ("sharding",)
    input = operand_def(TensorType)
    sharding = prop_def(ShardingAttr)
    traits = traits_def(Pure())

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> Operands:
        operand = parser.parse_unresolved_operand()
        properties["sharding"] = ShardingAttr(ShardingAttr.parse_parameter(parser))
        return [operand]

    def print_head(self, printer: Printer) -> None:
        super().print_head(printer)
        printer.print_string(f" <{self.sharding.data}>")


Shardy = Dialect("sdy", [MeshOp, ShardingConstraintOp], [MeshAttr, ShardingAttr, *_OTHERS])
