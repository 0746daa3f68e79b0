"""The loop."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    I64,
    IndexType,
    IntegerAttr,
    StringAttr,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import (
    NoTerminator,
    RecursiveMemoryEffect,
)

from ...support.errors import TegulaError
from ...support.ir.labels import name_hint
from ...support.ir.rewriting import ancestors
from ...support.ir.size_attributes import (
    SizeAttr,
    parse_extent,
    print_extent,
    size_attribute,
    size_in,
)
from ...support.maths.affine import Affine, Var
from ...support.maths.shapes import ceil_div
from ...support.sizes import typical, upper_bound
from ..vector.grids import LAUNCH
from . import indexing
from .indexed import IndexedOp, variable

MAX_KERNEL_OPS = 1 << 15  # With its loops unrolled as they are marked.


@irdl_op_definition
class ForOp(IndexedOp):
    """A named loop over `range(extent)` that skips the iterations where a condition fails.

        tile.for %j.1 to 16 where %j.0 * 16 + %j.1 < 100 vector 8 { ... }

    Its marks say how it runs: `unroll N`, `vector N`, `bind NAME` with one of the target's
    bindings, or as one `instruction "NAME"`. Loops side by side may share a name; a schedule
    addresses them together.
    """

    name = "tile.for"
    variables = var_operand_def(IndexType)
    label = prop_def(StringAttr)
    """The name by which schedules address it."""
    extent = prop_def(IntegerAttr[I64] | SizeAttr)
    """`trips` as it is stored."""
    unroll = opt_prop_def(IntegerAttr[I64])
    """The mark for how many copies of the body an iteration has."""
    vector = opt_prop_def(IntegerAttr[I64])
    """The mark for how many iterations run at once."""
    bind = opt_prop_def(StringAttr)
    """The mark for what the iterations are spread over."""
    instruction = opt_prop_def(StringAttr)
    """The mark for the instruction that the nest runs as."""
    body = region_def("single_block")
    """The region, of one block."""
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(self, label: str, extent: int, body: Region | None = None) -> None:
        super().__init__(
            operands=[[]],
            properties={"label": StringAttr(label), "extent": size_attribute(extent)},
            regions=[body or Region(Block(arg_types=[IndexType()]))],
        )
        self.index.name_hint = label
        self.set_expressions([])

    @property
    def block(self) -> Block:
        """The body's block, which has no terminator."""
        return self.body.block

    @property
    def index(self) -> SSAValue:
        """The induction variable. `variable` makes an expression of it."""
        return self.body.block.args[0]

    @property
    def own_variables(self) -> Sequence[SSAValue]:
        """:meta private:"""
        return (self.index,)

    @property
    def trips(self) -> int:
        """The trip count, with the iterations that are skipped. It may be a size, and be set."""
        return size_in(self.extent)

    @trips.setter
    def trips(self, extent: int) -> None:
        self.extent = size_attribute(extent)

    @property
    def conditions(self) -> tuple[Affine, ...]:
        """An iteration runs if all of these are negative."""
        return self.expressions

    @conditions.setter
    def conditions(self, conditions: Sequence[Affine]) -> None:
        self.set_expressions(conditions)

    @property
    def lanes(self) -> int:
        """The vector width, which is 1 without that mark. It can be set."""
        return self.vector.value.data if self.vector else 1

    @lanes.setter
    def lanes(self, width: int) -> None:
        self.vector = None if width == 1 else IntegerAttr(width, i64)

    @property
    def binding(self) -> str | None:
        """The name that it is bound to, such as `threads`. It can be set."""
        return self.bind.data if self.bind else None

    @binding.setter
    def binding(self, name: str | None) -> None:
        self.bind = None if name is None else StringAttr(name)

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
        if upper_bound(self.trips) < 0:
            raise TegulaError(f"has the negative extent {self.trips}")
        for mark in ("unroll", "vector"):
            if (factor := getattr(self, mark)) is not None and factor.value.data < 1:
                raise TegulaError(f"needs a positive '{mark}', but has {factor.value.data}")
        if self.binding == "":
            raise TegulaError("needs a name to bind to")
        if self.vector and any(op.name in ("tile.for", "tile.buffer") for op in self.block.ops):
            raise TegulaError("is a vector loop, so it may hold neither loops nor buffers")
        _ = self.conditions

    def print(self, printer: Printer) -> None:
        self.index.name_hint = self.label.data
        printer.print_string(" ")
        printer.print_ssa_value(self.index)
        printer.print_string(" to ")
        print_extent(printer, self.trips)
        if conditions := self.conditions:
            printer.print_string(" where ")
            printer.print_list(conditions, lambda c: indexing.print_condition(printer, c))
        if self.bind:
            printer.print_string(" bind ")
            printer.print_identifier_or_string_literal(self.bind.data)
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
        extent = parse_extent(parser)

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


def loops_around(op: Operation, within: Operation | None = None) -> list[ForOp]:
    """The loops that enclose `op` and lie inside `within`, outermost first."""
    loops: list[ForOp] = []
    for outer in ancestors(op):
        if outer is within:
            break
        if isinstance(outer, ForOp):
            loops.insert(0, outer)
    return loops


def first_step(position: Affine, loop: ForOp) -> int:
    """How far it moves from the first iteration to the second: a stride also where that varies."""
    first, second = (
        position.evaluate(lambda var, n=n: n if var.key is loop.index else 0) for n in (0, 1)
    )
    return abs(typical(second - first))


def unrolled_size(block: Block) -> int:
    """How many ops it has with its loops unrolled as marked. An instruction's body is no ops."""
    size = len(block.ops)
    for loop in (op for op in block.ops if isinstance(op, ForOp)):
        steps = upper_bound(ceil_div(loop.trips, loop.lanes))
        copies = int(min(loop.unroll.value.data, steps)) if loop.unroll else 1
        size += copies if loop.instruction else copies * unrolled_size(loop.block)
    launches = (op for op in block.ops if op.name == LAUNCH)
    return size + sum(unrolled_size(launch.regions[0].block) for launch in launches)
