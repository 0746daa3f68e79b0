"""Indices as values, values as indices, and calls."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    I64,
    FlatSymbolRefAttr,
    FunctionType,
    IndexType,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i1,
)
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    Pure,
    is_side_effect_free,
    is_speculatable,
)

from ...support.corrections.symbols import lookup
from ...support.errors import TegulaError
from ...support.ir.size_attributes import (
    SizeAttr,
    parse_extent,
    print_extent,
    size_attribute,
    size_in,
)
from ...support.maths.affine import Affine
from ...support.sizes import upper_bound
from .indexed import INDEX_OR_MASK, IndexedOp
from .scalars import KERNEL_OPS


@irdl_op_definition
class ApplyOp(IndexedOp):
    """The value of an index expression: `%n = tile.apply [%i * 8 + %j]`."""

    name = "tile.apply"
    variables = var_operand_def(IndexType)
    result = result_def(IndexType)
    """The value, of type `index`."""
    traits = traits_def(Pure())

    def __init__(self, *expressions: Affine) -> None:
        super().__init__(operands=[[]], result_types=[IndexType()])
        self.set_expressions(expressions)

    def verify_(self) -> None:
        if len(self.expressions) != 1:
            raise TegulaError(f"needs one expression, but has {len(self.expressions)}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        self.print_indices(printer)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls(*cls.parse_indices(parser))
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


@irdl_op_definition
class CheckOp(IndexedOp):
    """`tile.check [%i + 1] in 8 if %m` stops the kernel with an error if the index is out of range.

    It stands before an access that is not proved to be in bounds, and has that access's mask.
    """

    name = "tile.check"
    variables = var_operand_def(INDEX_OR_MASK)
    extent = prop_def(IntegerAttr[I64] | SizeAttr)
    """The index must be below this."""

    def __init__(self, index: Affine, extent: int, mask: SSAValue | None = None) -> None:
        properties = {"extent": size_attribute(extent)}
        super().__init__(operands=[[mask] if mask else []], properties=properties)
        self.set_expressions([index])

    def verify_(self) -> None:
        if not all(isinstance(index.type, IndexType) for index in self.indices):
            raise TegulaError("may have one mask, after its indices")
        if len(self.expressions) != 1:
            raise TegulaError(f"needs one expression, but has {len(self.expressions)}")
        if upper_bound(extent := size_in(self.extent)) < 0:
            raise TegulaError(f"needs an extent of at least 0, but has {extent}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        self.print_indices(printer)
        printer.print_string(" in ")
        print_extent(printer, size_in(self.extent))
        if self.mask:
            printer.print_string(" if ")
            printer.print_ssa_value(self.mask)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        indices = cls.parse_indices(parser)
        parser.parse_keyword("in")
        extent = parse_extent(parser)
        mask = parser.parse_operand(i1) if parser.parse_optional_keyword("if") else None
        op = cls(Affine(), extent, mask)
        op.set_expressions(indices)
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


@irdl_op_definition
class CheckedIndexOp(IRDLOperation):
    """Data as an index into `extent` things, counting from the end if it is negative.

    The kernel stops with an error if the index is out of range. With `{nonnegative}`, so is every
    negative one. An assertion is such a check with a `message` of its own.
    """

    name = "tile.checked_index"
    value = operand_def(IntegerType)
    """The integer to check."""
    extent = prop_def(IntegerAttr[I64] | SizeAttr)
    """The index must be below this."""
    message = opt_attr_def(StringAttr)
    """The text of the error, in the place of the usual one."""
    nonnegative = opt_attr_def(UnitAttr)
    """If it is there, a negative value is an error."""
    result = result_def(IndexType)
    """The index, which `variable` knows to be in `range(extent)`."""

    def __init__(
        self, value: SSAValue, extent: int, message: str | None = None, *, nonnegative: bool = False
    ) -> None:
        properties = {"extent": size_attribute(extent)}
        super().__init__(operands=[value], result_types=[IndexType()], properties=properties)
        if message is not None:
            self.message = StringAttr(message)
        if nonnegative:
            self.nonnegative = UnitAttr()

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.value)
        printer.print_string(" in ")
        print_extent(printer, size_in(self.extent))
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.value.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_unresolved_operand()
        parser.parse_keyword("in")
        extent, attributes = parse_extent(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        op = cls(parser.resolve_operand(value, parser.parse_type()), extent)
        op.attributes.update(attributes)
        return op


@irdl_op_definition
class CallOp(IRDLOperation):
    """`tile.call @kernel(%a, %c : TYPES)`: how an NPU's core runs a kernel.

    It is not a `func.call`, which `mlir-opt` cannot verify inside a dialect that it does not know.
    """

    name = "tile.call"
    callee = prop_def(FlatSymbolRefAttr)
    """The kernel's name."""
    arguments = var_operand_def()
    """The buffers that the kernel gets."""
    assembly_format = "$callee `(` ($arguments^ `:` type($arguments))? `)` attr-dict"

    def __init__(self, callee: str, arguments: Sequence[SSAValue]) -> None:
        super().__init__(operands=[arguments], properties={"callee": SymbolRefAttr(callee)})

    def verify_(self) -> None:
        kernel = lookup(self, self.callee)
        if not isinstance(kernel, func.FuncOp):
            raise TegulaError(f"calls {self.callee}, which is not a function")
        if kernel.function_type != (given := FunctionType.from_lists(self.operand_types, [])):
            raise TegulaError(f"calls {self.callee} as {given}, but it is {kernel.function_type}")


def is_pure(op: Operation) -> bool:
    """Whether it only computes values, and cannot fail. In a kernel, not even a division can."""
    if op.name in KERNEL_OPS:
        return True
    return not op.regions and is_side_effect_free(op) and is_speculatable(op)
