"""The ops of `tile`. A kernel is a `func.func` of these and of scalar `arith` and `math` ops."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    I64,
    AffineMapAttr,
    FlatSymbolRefAttr,
    FunctionType,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    StringAttr,
    SymbolRefAttr,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import (
    MemoryReadEffect,
    MemoryWriteEffect,
    NoTerminator,
    Pure,
    RecursiveMemoryEffect,
)

from ...support.affine import Affine, Var, linearize
from ...support.elements import TensorSpec
from ...support.errors import TegulaError
from ...support.ir_types import memref_type, scalar_type, spec_of
from ...support.parser import name_hint
from ...support.rewriting import ancestors
from ...support.symbols import lookup
from . import indexing
from .scalars import COMBINERS

BINDINGS = ("threads", "rows", "columns")
LEVELS = ("l1", "l2")
MAX_STACK_BYTES = 64 * 1024  # For all of a host kernel's own buffers together.


def variable(value: SSAValue) -> Affine:
    """An index value as an expression that knows the value's range."""
    owner = value.owner
    op = owner.parent_op() if isinstance(owner, Block) else owner
    bound = op.properties.get("extent") if isinstance(op, ForOp | CheckedIndexOp) else None
    extent: int | None = bound.value.data if isinstance(bound, IntegerAttr) else None
    return Affine.of(Var(value, extent))


class IndexedOp(IRDLOperation):
    """An op whose last operands are the variables of its index expressions."""

    LEADING_OPERANDS: ClassVar[int] = 0
    map = prop_def(AffineMapAttr)

    @property
    def own_variables(self) -> Sequence[SSAValue]:
        """Variables that the op defines; they come first in its map."""
        return ()

    @property
    def expressions(self) -> tuple[Affine, ...]:
        values = [*self.own_variables, *self.operands[self.LEADING_OPERANDS :]]
        return indexing.decode(self.map, [variable(value) for value in values])

    def set_expressions(self, expressions: Sequence[Affine]) -> None:
        own = self.own_variables
        values = [value for value in indexing.values_in(expressions) if value not in own]
        self.operands = [*self.operands[: self.LEADING_OPERANDS], *values]
        self.map = indexing.encode(expressions, [*own, *values])

    @staticmethod
    def parse_indices(parser: Parser) -> list[Affine]:
        def outer(operand: UnresolvedOperand) -> Affine:
            return variable(indexing.resolve_index(parser, operand))

        return parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: indexing.parse_expression(parser, outer)
        )

    def print_indices(self, printer: Printer) -> None:
        with printer.in_square_brackets():
            printer.print_list(self.expressions, lambda e: indexing.print_expression(printer, e))


@irdl_op_definition
class ForOp(IndexedOp):
    """A named loop over `range(extent)` that skips the iterations where a condition fails.

        tile.for %j.1 to 16 where %j.0 * 16 + %j.1 < 100 vector 8 { ... }

    Its marks say how it runs: `unroll`, `vector N`, `bind threads|rows|columns`, or as one
    `instruction "NAME"`. Loops side by side may share a name; a schedule addresses them together.
    """

    name = "tile.for"
    variables = var_operand_def(IndexType)
    label = prop_def(StringAttr)
    extent = prop_def(IntegerAttr[I64])
    unroll = opt_prop_def(IntegerAttr[I64])
    vector = opt_prop_def(IntegerAttr[I64])
    bind = opt_prop_def(StringAttr)
    instruction = opt_prop_def(StringAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(self, label: str, extent: int, body: Region | None = None) -> None:
        super().__init__(
            operands=[[]],
            properties={"label": StringAttr(label), "extent": IntegerAttr(extent, i64)},
            regions=[body or Region(Block(arg_types=[IndexType()]))],
        )
        self.index.name_hint = label
        self.set_expressions([])

    @property
    def block(self) -> Block:
        return self.body.block

    @property
    def index(self) -> SSAValue:
        return self.body.block.args[0]

    @property
    def own_variables(self) -> Sequence[SSAValue]:
        return (self.index,)

    @property
    def trips(self) -> int:
        return self.extent.value.data

    @trips.setter
    def trips(self, extent: int) -> None:
        self.extent = IntegerAttr(extent, i64)

    @property
    def conditions(self) -> tuple[Affine, ...]:
        """An iteration runs if all of these are negative."""
        return self.expressions

    @property
    def binding(self) -> str | None:
        return self.bind.data if self.bind else None

    @property
    def only_loop(self) -> "ForOp | None":
        """The loop that is this loop's whole body, if there is one."""
        first = self.block.first_op
        return first if isinstance(first, ForOp) and first is self.block.last_op else None

    def verify_(self) -> None:
        label = self.label.data
        if self.block.arg_types != (IndexType(),):
            raise TegulaError("must have one block argument, of type index")
        if name_hint(label) != label:
            raise TegulaError(f"cannot be named '{label}': use letters, digits, '_' and '.'")
        if any(outer.properties.get("label") == self.label for outer in ancestors(self)):
            raise TegulaError(f"is named '{label}', like a loop around it")
        if self.trips < 0:
            raise TegulaError(f"has the negative extent {self.trips}")
        for mark in ("unroll", "vector"):
            if (factor := getattr(self, mark)) is not None and factor.value.data < 1:
                raise TegulaError(f"needs a positive '{mark}', but has {factor.value.data}")
        if self.binding not in (None, *BINDINGS):
            raise TegulaError(f"binds to '{self.binding}', not to one of {', '.join(BINDINGS)}")
        if self.vector and any(isinstance(op, ForOp | BufferOp) for op in self.block.ops):
            raise TegulaError("is a vector loop, so it may hold neither loops nor buffers")
        _ = self.conditions

    def print(self, printer: Printer) -> None:
        self.index.name_hint = self.label.data
        printer.print_string(" ")
        printer.print_ssa_value(self.index)
        printer.print_string(f" to {self.trips}")
        if conditions := self.conditions:
            printer.print_string(" where ")
            printer.print_list(conditions, lambda c: indexing.print_condition(printer, c))
        if self.bind:
            printer.print_string(f" bind {self.bind.data}")
        for mark in ("vector", "unroll"):
            if (factor := getattr(self, mark)) is not None:
                printer.print_string(f" {mark} {factor.value.data}")
        if self.instruction:
            printer.print_string(" instruction ")
            printer.print_string_literal(self.instruction.data)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        argument = parser.parse_argument(expect_type=False)
        spelling = argument.name.text[1:]
        parser.parse_keyword("to")
        extent = parser.parse_integer(allow_boolean=False)

        def index(operand: UnresolvedOperand) -> Affine:
            if operand.operand_name == spelling:
                return Affine.of(Var(spelling, None))
            return variable(indexing.resolve_index(parser, operand))

        conditions: list[Affine] = []
        if parser.parse_optional_keyword("where"):
            conditions = parser.parse_comma_separated_list(
                parser.Delimiter.NONE, lambda: indexing.parse_condition(parser, index)
            )
        marks: dict[str, Attribute] = {}
        while mark := parser.parse_optional_keyword_in({"bind", "vector", "unroll", "instruction"}):
            if mark in ("vector", "unroll"):
                marks[mark] = IntegerAttr(parser.parse_integer(allow_boolean=False), i64)
            else:
                marks[mark] = StringAttr(parser.parse_identifier_or_str_literal())
        attributes = parser.parse_optional_attr_dict_with_keyword()
        body = parser.parse_region([argument.resolve(IndexType())])
        loop = cls(name_hint(spelling) or f"loop{spelling}", extent, body)
        loop.set_expressions([c.substitute({spelling: variable(loop.index)}) for c in conditions])
        loop.properties.update(marks)
        loop.attributes.update(attributes.data if attributes else {})
        return loop


@irdl_op_definition
class BufferOp(IRDLOperation):
    """Uninitialised memory that lives until the end of its block.

    On an NPU, `level` names the memory, and of two `copies` one is filled while the other is used.
    """

    name = "tile.buffer"
    level = opt_prop_def(StringAttr)
    copies = opt_prop_def(IntegerAttr[I64])
    result = result_def(MemRefType)
    assembly_format = "(`in` $level^)? (`copies` $copies^)? attr-dict `:` type($result)"

    def __init__(
        self, name: str | None, spec: TensorSpec, level: str | None = None, copies: int = 1
    ) -> None:
        properties = {
            "level": StringAttr(level) if level else None,
            "copies": IntegerAttr(copies, i64) if copies != 1 else None,
        }
        super().__init__(result_types=[memref_type(spec)], properties=properties)
        self.result.name_hint = name_hint(name or "")

    @property
    def memory(self) -> str | None:
        return self.level.data if self.level else None

    @property
    def depth(self) -> int:
        return self.copies.value.data if self.copies is not None else 1

    def verify_(self) -> None:
        spec_of(self.result)
        if self.memory not in (None, *LEVELS):
            raise TegulaError(f"is in '{self.memory}', not in one of {', '.join(LEVELS)}")
        if self.depth < 1:
            raise TegulaError(f"needs at least one copy, but has {self.depth}")


class AccessOp(IndexedOp):
    """Touches one element of a buffer, which is the last of the leading operands."""

    def _construct(
        self, leading: Sequence[SSAValue], index: Sequence[Affine], results: Sequence[Attribute]
    ) -> None:
        IRDLOperation.__init__(self, operands=[*leading, []], result_types=results)
        self.set_expressions(index)

    @property
    def buffer(self) -> SSAValue:
        return self.operands[self.LEADING_OPERANDS - 1]

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.operands[self.LEADING_OPERANDS :]

    def redirect(self, buffer: SSAValue, index: Sequence[Affine]) -> None:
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
        spec, given = spec_of(self.buffer), len(self.expressions)
        if given != spec.rank:
            raise TegulaError(f"has {given} indices for a buffer of rank {spec.rank}")
        moved = (self.results or self.operands)[0].type
        if moved != _value_type(self.buffer.type):
            raise TegulaError(f"moves a value of type {moved}, but the buffer holds {spec.element}")

    @classmethod
    def parse_element(cls, parser: Parser) -> tuple[SSAValue, list[Affine], dict[str, Attribute]]:
        buffer = parser.parse_unresolved_operand()
        index = cls.parse_indices(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return parser.resolve_operand(buffer, parser.parse_type()), index, attributes

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.buffer)
        self.print_indices(printer)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.buffer.type)


def _value_type(buffer: Attribute) -> Attribute:
    return scalar_type(spec_of(buffer).element.signless)


@irdl_op_definition
class LoadOp(AccessOp):
    """`%x = tile.load %a[%i, %k + 1] : memref<8x8xf32>`"""

    name = "tile.load"
    LEADING_OPERANDS: ClassVar[int] = 1
    source = operand_def(MemRefType)
    variables = var_operand_def(IndexType)
    result = result_def()
    traits = traits_def(MemoryReadEffect())

    def __init__(self, buffer: SSAValue, index: Sequence[Affine]) -> None:
        self._construct([buffer], index, [_value_type(buffer.type)])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        buffer, index, attributes = cls.parse_element(parser)
        op = cls(buffer, index)
        op.attributes.update(attributes)
        return op


@irdl_op_definition
class StoreOp(AccessOp):
    """`tile.store %x, %c[%i, %j] : memref<8x8xf32>`

    With a combiner, as in `tile.store add %x, ...`, it accumulates into the element. Schedules may
    change the order of such updates: freely for integers, and for floats only when asked.
    """

    name = "tile.store"
    LEADING_OPERANDS: ClassVar[int] = 2
    value = operand_def()
    destination = operand_def(MemRefType)
    variables = var_operand_def(IndexType)
    combine = opt_prop_def(StringAttr)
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
        buffer, index, attributes = cls.parse_element(parser)
        op = cls(parser.resolve_operand(value, _value_type(buffer.type)), buffer, index, combiner)
        op.attributes.update(attributes)
        return op


@irdl_op_definition
class ApplyOp(IndexedOp):
    """The value of an index expression: `%n = tile.apply [%i * 8 + %j]`."""

    name = "tile.apply"
    variables = var_operand_def(IndexType)
    result = result_def(IndexType)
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
class CheckedIndexOp(IRDLOperation):
    """Data as an index into `extent` things, counting from the end if it is negative.

    The kernel stops with an error if the index is out of range.
    """

    name = "tile.checked_index"
    value = operand_def(IntegerType)
    extent = prop_def(IntegerAttr[I64])
    result = result_def(IndexType)
    assembly_format = "$value `in` $extent attr-dict `:` type($value)"

    def __init__(self, value: SSAValue, extent: int) -> None:
        properties = {"extent": IntegerAttr(extent, i64)}
        super().__init__(operands=[value], result_types=[IndexType()], properties=properties)


@irdl_op_definition
class CallOp(IRDLOperation):
    """`tile.call @kernel(%a, %c : TYPES)`: how an NPU's core runs a kernel.

    It is not a `func.call`, which `mlir-opt` cannot verify inside a dialect that it does not know.
    """

    name = "tile.call"
    callee = prop_def(FlatSymbolRefAttr)
    arguments = var_operand_def()
    assembly_format = "$callee `(` ($arguments^ `:` type($arguments))? `)` attr-dict"

    def __init__(self, callee: str, arguments: Sequence[SSAValue]) -> None:
        super().__init__(operands=[arguments], properties={"callee": SymbolRefAttr(callee)})

    def verify_(self) -> None:
        kernel = lookup(self, self.callee)
        if not isinstance(kernel, func.FuncOp):
            raise TegulaError(f"calls {self.callee}, which is not a function")
        if kernel.function_type != (given := FunctionType.from_lists(self.operand_types, [])):
            raise TegulaError(f"calls {self.callee} as {given}, but it is {kernel.function_type}")


def loops_around(op: Operation, within: Operation | None = None) -> list[ForOp]:
    """The loops that enclose `op` and lie inside `within`, outermost first."""
    loops: list[ForOp] = []
    for outer in ancestors(op):
        if outer is within:
            break
        if isinstance(outer, ForOp):
            loops.insert(0, outer)
    return loops


def out_of_range(index: int, extent: int) -> str:
    """The message of a failed bounds check, the same from every back end."""
    return f"index {index} is out of range for an axis of {extent}"
