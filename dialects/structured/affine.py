"""`affine`. xDSL lacks `max`, the syntax of `if` and `parallel`, and `symbol(%n)` in an access."""

import itertools
from collections.abc import Sequence
from typing import Self

from xdsl.dialects import affine
from xdsl.dialects.builtin import (
    AffineMapAttr,
    AffineSetAttr,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    TensorType,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap, AffineSet
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    region_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from ...support.errors import TegulaError
from ..vector.extending import extended
from .affine_syntax import InlineMap, parse_index, print_inline
from .syntax import parse_results, print_results, verify_yield

REDUCTIONS = (
    *("addf", "addi", "assign", "maximumf", "maxs", "maxu", "minimumf", "mins", "minu"),
    *("mulf", "muli", "ori", "andi", "maxnumf", "minnumf"),
)
"""The kinds of `affine.parallel`, in the order of their numbers in the generic form."""


def _verify_operands(space: AffineMap | AffineSet, operands: Sequence[SSAValue]) -> None:
    if (needed := space.num_dims + space.num_symbols) != len(operands):
        raise TegulaError(f"needs {needed} operands for {space}, but has {len(operands)}")


def _parse_operands(parser: Parser) -> list[SSAValue]:
    """`(%i, %j)[%n]`"""
    lists = (
        parser.parse_optional_comma_separated_list(delimiter, lambda: parse_index(parser))
        for delimiter in (parser.Delimiter.PAREN, parser.Delimiter.SQUARE)
    )
    return [value for values in lists for value in values or ()]


def _print_operands(printer: Printer, dimensions: int, operands: Sequence[SSAValue]) -> None:
    with printer.in_parens():
        printer.print_list(operands[:dimensions], printer.print_operand)
    if symbols := operands[dimensions:]:
        with printer.in_square_brackets():
            printer.print_list(symbols, printer.print_operand)


def _terminated(region: Region) -> Region:
    if not region.blocks:
        region.add_block(Block())
    if not isinstance(region.block.last_op, affine.YieldOp):
        region.block.add_op(affine.YieldOp.get())
    return region


def _print_body(printer: Printer, op: Operation, region: Region) -> None:
    printer.print_string(" ")
    printer.print_region(
        region, print_entry_block_args=False, print_block_terminators=bool(op.results)
    )


class ForOp(affine.ForOp):
    def verify_(self) -> None:
        super().verify_()
        if (step := self.step.value.data) < 1:
            raise TegulaError(f"needs a positive step, but has {step}")
        if not (self.lowerBoundMap.data.results and self.upperBoundMap.data.results):
            raise TegulaError("needs a lower and an upper bound")
        verify_yield(self.body, "affine.yield", self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        stock = affine.ForOp.parse(parser)  # It makes xDSL's class, whichever is asked.
        op = cls.create(
            operands=stock.operands,
            result_types=stock.result_types,
            properties=stock.properties,
            attributes=stock.attributes,
            regions=[stock.detach_region(0)],
        )
        stock.drop_all_references()
        return op


@irdl_op_definition
class MaxOp(IRDLOperation):
    """The greatest result of a map: `affine.max affine_map<(d) -> (d, 0)>(%i)`."""

    name = "affine.max"
    arguments = var_operand_def(IndexType)
    map = prop_def(AffineMapAttr)
    result = result_def(IndexType)

    def verify_(self) -> None:
        _verify_operands(self.map.data, self.operands)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.map}")
        _print_operands(printer, self.map.data.num_dims, self.operands)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = {"map": parser.parse_attribute()}
        operands = _parse_operands(parser)
        return cls.create(operands=operands, result_types=[IndexType()], properties=properties)


class IfOp(affine.IfOp):
    """`affine.if #set(%i)[%n] -> f32 { ... } else { ... }`"""

    def verify_(self) -> None:
        _verify_operands(self.condition.data, self.operands)
        for region in (x for x in self.regions if x.blocks or self.results):
            verify_yield(region, "affine.yield", self.result_types)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.condition}")
        _print_operands(printer, self.condition.data.num_dims, self.operands)
        print_results(printer, self)
        _print_body(printer, self, self.then_region)
        if self.else_region.blocks:
            printer.print_string(" else")
            _print_body(printer, self, self.else_region)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if not isinstance(condition := parser.parse_attribute(), AffineSetAttr):
            parser.raise_error("expected an affine set")
        operands, types = _parse_operands(parser), parse_results(parser)
        then = _terminated(parser.parse_region())
        has_else = parser.parse_optional_keyword("else")
        return cls.create(
            operands=operands,
            result_types=types,
            properties={"condition": condition},
            regions=[then, _terminated(parser.parse_region()) if has_else else Region()],
            attributes=parser.parse_optional_attr_dict(),
        )


Bounds = tuple[AffineMap, Sequence[SSAValue], list[Sequence[AffineExpr]]]
"""A map, its operands, and for each loop the results that bound it."""


@irdl_op_definition
class ParallelOp(IRDLOperation):
    """`affine.parallel (%i) = (max(0, %a)) to (8) step (2) reduce ("addf") -> f32 { ... }`"""

    name = "affine.parallel"
    arguments = var_operand_def(IndexType)
    reductions = prop_def(ArrayAttr[IntegerAttr])
    lower_map = prop_def(AffineMapAttr, prop_name="lowerBoundsMap")
    lower_groups = prop_def(DenseIntOrFPElementsAttr, prop_name="lowerBoundsGroups")
    upper_map = prop_def(AffineMapAttr, prop_name="upperBoundsMap")
    upper_groups = prop_def(DenseIntOrFPElementsAttr, prop_name="upperBoundsGroups")
    steps = prop_def(ArrayAttr[IntegerAttr])
    outputs = var_result_def()
    body = region_def("single_block")

    @property
    def bounds(self) -> tuple[Bounds, Bounds]:
        def grouped(map: AffineMap, operands: Sequence[SSAValue], groups: Attribute) -> Bounds:
            assert isa(groups, DenseIntOrFPElementsAttr[IntegerType])
            results = iter(map.results)
            parts = (tuple(itertools.islice(results, n)) for n in groups.get_values())
            return map, operands, list(parts)

        lower, upper = self.lower_map.data, self.upper_map.data
        count = lower.num_dims + lower.num_symbols
        return (
            grouped(lower, self.operands[:count], self.lower_groups),
            grouped(upper, self.operands[count:], self.upper_groups),
        )

    @property
    def kinds(self) -> list[str]:
        return [REDUCTIONS[number.value.data] for number in self.reductions]

    def verify_(self) -> None:
        loops = len(self.body.block.args)
        for map, operands, groups in self.bounds:
            _verify_operands(map, operands)
            if len(groups) != loops or not all(groups):
                raise TegulaError(f"needs bounds for each of its {loops} loops")
        if len(self.steps) != loops or any(step.value.data < 1 for step in self.steps):
            raise TegulaError(f"needs a positive step for each of its {loops} loops")
        kinds = [x for x in self.reductions if 0 <= x.value.data < len(REDUCTIONS)]
        if not len(kinds) == len(self.reductions) == len(self.results):
            raise TegulaError("needs a kind of reduction for each result")
        verify_yield(self.body, "affine.yield", self.result_types)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        with printer.in_parens():
            printer.print_list(self.body.block.args, printer.print_operand)
        lower, upper = self.bounds
        _print_bounds(printer, " = ", "max", lower)
        _print_bounds(printer, " to ", "min", upper)
        if any(step.value.data != 1 for step in self.steps):
            printer.print_string(f" step ({', '.join(str(x.value.data) for x in self.steps)})")
        if self.results:
            kinds = ", ".join(f'"{kind}"' for kind in self.kinds)
            printer.print_string(f" reduce ({kinds})")
            print_results(printer, self)
        _print_body(printer, self, self.body)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def kind() -> int:
            if (name := parser.parse_str_literal()) not in REDUCTIONS:
                parser.raise_error(f"expected a reduction, one of {', '.join(REDUCTIONS)}")
            return REDUCTIONS.index(name)

        parens = parser.Delimiter.PAREN
        names = parser.parse_comma_separated_list(
            parens, lambda: parser.parse_argument(expect_type=False)
        )
        parser.parse_punctuation("=")
        starts, properties = _parse_bounds(parser, "max", "lower")
        parser.parse_keyword("to")
        stops, upper = _parse_bounds(parser, "min", "upper")
        steps, kinds = [1] * len(names), list[int]()
        if parser.parse_optional_keyword("step"):
            steps = parser.parse_comma_separated_list(parens, parser.parse_integer)
        if parser.parse_optional_keyword("reduce"):
            kinds = parser.parse_comma_separated_list(parens, kind)
        for key, numbers in ("steps", steps), ("reductions", kinds):
            properties[key] = ArrayAttr([IntegerAttr(number, i64) for number in numbers])
        return cls.create(
            operands=[*starts, *stops],
            result_types=parse_results(parser),
            properties=properties | upper,
            regions=[_terminated(parser.parse_region([x.resolve(IndexType()) for x in names]))],
            attributes=parser.parse_optional_attr_dict(),
        )


def _parse_bounds(
    parser: Parser, keyword: str, side: str
) -> tuple[list[SSAValue], dict[str, Attribute]]:
    inline, parens = InlineMap(parser), parser.Delimiter.PAREN

    def group() -> list[AffineExpr]:
        if parser.parse_optional_keyword(keyword):
            return parser.parse_comma_separated_list(parens, inline.expression)
        return [inline.expression()]

    groups = parser.parse_comma_separated_list(parens, group)
    counts = [len(each) for each in groups]
    return inline.operands, {
        f"{side}BoundsMap": inline.attribute([x for each in groups for x in each]),
        f"{side}BoundsGroups": DenseIntOrFPElementsAttr.from_list(
            TensorType(i32, [len(counts)]), counts
        ),
    }


def _print_bounds(printer: Printer, before: str, keyword: str, bounds: Bounds) -> None:
    map, operands, groups = bounds

    def group(results: Sequence[AffineExpr]) -> None:
        printer.print_string(f"{keyword}(" if len(results) > 1 else "")
        printer.print_list(results, lambda x: print_inline(printer, x, map, operands))
        printer.print_string(")" if len(results) > 1 else "")

    printer.print_string(before)
    with printer.in_parens():
        printer.print_list(groups, group)


class _AffineAccess(IRDLOperation):
    """`affine.load %a[%i + 1] : TYPE`, or `affine.store %x, %a[%i + 1] : TYPE`."""

    def _parts(self) -> tuple[Sequence[SSAValue], AffineMap, Sequence[SSAValue]]:
        map, leading = self.properties["map"], 1 if self.results else 2
        assert isinstance(map, AffineMapAttr)
        return self.operands[:leading], map.data, self.operands[leading:]

    def verify_(self) -> None:
        (*_, buffer), map, operands = self._parts()
        _verify_operands(map, operands)
        assert isa(buffer.type, MemRefType)
        if (rank := buffer.type.get_num_dims()) != len(map.results):
            raise TegulaError(f"needs an index for each of {rank} axes, but has {len(map.results)}")

    def print(self, printer: Printer) -> None:
        leading, map, operands = self._parts()
        printer.print_string(" ")
        printer.print_list(leading, printer.print_operand)
        with printer.in_square_brackets():
            printer.print_list(map.results, lambda x: print_inline(printer, x, map, operands))
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(leading[-1].type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = [parser.parse_unresolved_operand()]
        if is_store := issubclass(cls, affine.StoreOp):
            parser.parse_punctuation(",")
            names.append(parser.parse_unresolved_operand())
        inline = InlineMap(parser)
        results = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, inline.expression)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        if not isa(type := parser.parse_type(), MemRefType):
            parser.raise_error("expected a memref")
        types = [type.element_type, type] if is_store else [type]
        return cls.create(
            operands=[*map(parser.resolve_operand, names, types), *inline.operands],
            result_types=[] if is_store else [type.element_type],
            properties={"map": inline.attribute(results)},
            attributes=attributes,
        )


class LoadOp(_AffineAccess, affine.LoadOp):  # pyright: ignore[reportIncompatibleMethodOverride]
    pass


class StoreOp(_AffineAccess, affine.StoreOp):  # pyright: ignore[reportIncompatibleMethodOverride]
    pass


AFFINE = extended(affine.Affine, [ForOp, IfOp, LoadOp, MaxOp, ParallelOp, StoreOp])
