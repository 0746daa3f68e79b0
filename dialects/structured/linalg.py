"""`linalg`, as MLIR 19 has it. xDSL lacks most named ops, and the generic form of others."""

from abc import ABC
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import (
    I64,
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    IntegerAttr,
    IntegerType,
    ShapedType,
    StringAttr,
    TensorType,
    i32,
    i64,
)
from xdsl.dialects.linalg import ops as stock
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Block, Data, Dialect, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    SameVariadicOperandSize,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from ...support.errors import TegulaError
from .linalg_syntax import (
    element_type,
    parse_operands,
    parse_payload,
    parse_short_payload,
    print_operands,
    print_payload,
    rank_of,
    tensor_types,
)
from .named import ROWS, WINDOWED, Row, pointwise
from .payloads import Payload
from .syntax import listed, parse_results, print_results, verify_yield

_SEGMENTS = "operandSegmentSizes"
_MEMOIZED = "linalg.memoized_indexing_maps"  # MLIR's cache, which its custom syntax leaves out.


class _FunctionName(Data[str], ABC):
    """`#linalg.binary_fn<add>`"""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


_CHOICES = [
    irdl_attr_definition(type("ChoiceAttr", (_FunctionName,), {"name": f"linalg.{kind}_fn"}))
    for kind in ("unary", "binary", "type")
]


def _maps(loops: int, results: Sequence[Sequence[AffineExpr]]) -> ArrayAttr[AffineMapAttr]:
    return ArrayAttr([AffineMapAttr(AffineMap(loops, 0, tuple(each))) for each in results])


def _segments(inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> dict[str, Attribute]:
    return {_SEGMENTS: DenseArrayBase.from_list(i32, [len(inputs), len(outputs)])}


def _verify_results(op: Operation, outputs: Sequence[SSAValue], body: Region | None) -> None:
    """A `?` may be known on one side alone, so only the conversion compares the extents."""
    types = tensor_types(outputs)
    if [(rank_of(x), element_type(x)) for x in types] != [
        (rank_of(x), element_type(x)) for x in op.result_types
    ]:
        raise TegulaError(f"must give {listed(types)}, but gives {listed(op.result_types)}")
    if body:
        verify_yield(body, "linalg.yield", [element_type(x.type) for x in outputs])


class _Structured(LinalgStructuredOperation, ABC):
    """One whose maps follow from its name and its attributes."""

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        output = self.get_indexing_maps().data[-1].data
        kept = (AffineDimExpr(loop) in output.results for loop in range(output.num_dims))
        kinds = (IteratorType.PARALLEL if is_kept else IteratorType.REDUCTION for is_kept in kept)
        return ArrayAttr([IteratorTypeAttr(kind) for kind in kinds])

    def verify_(self) -> None:
        if not self.outputs:
            raise TegulaError("needs an output")
        super().verify_()
        _verify_results(self, self.outputs, self.body)


class GenericOp(stock.GenericOp):
    def verify_(self) -> None:
        super().verify_()
        _verify_results(self, self.outputs, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if not isinstance(traits := parser.parse_attribute(), DictionaryAttr):  # Or its alias.
            parser.raise_error("expected the indexing maps and the iterator types")
        attributes = dict(traits.data)
        if isa(kinds := attributes.get("iterator_types"), ArrayAttr[StringAttr]):
            iterators = [IteratorTypeAttr(IteratorType(kind.data)) for kind in kinds]
            attributes["iterator_types"] = ArrayAttr(iterators)
        inputs, outputs = parse_operands(parser)
        if parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
            attributes |= parser.parse_optional_attr_dict()
        return cls.create(
            operands=[*inputs, *outputs],
            properties=_segments(inputs, outputs) | _properties(cls, attributes),
            attributes=attributes,
            regions=[parser.parse_region()],
            result_types=parse_results(parser),
        )


def _properties(cls: type[IRDLOperation], attributes: dict[str, Attribute]) -> dict[str, Attribute]:
    """Takes them out of `attributes`."""
    names = cls.get_irdl_definition().properties
    return {name: attributes.pop(name) for name in names if name in attributes}


class IndexOp(stock.IndexOp):
    """It may stand in any structured op, also within a branch."""

    traits = traits_def()


class NamedOp(_Structured, ABC):
    """`linalg.matmul ins(%a, %b : TYPES) outs(%c : TYPE) -> TYPE`"""

    ROW: ClassVar[Row]
    strides = opt_prop_def(DenseIntOrFPElementsAttr)
    dilations = opt_prop_def(DenseIntOrFPElementsAttr)
    cast = opt_prop_def(_FunctionName)
    fun = opt_prop_def(_FunctionName)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def _per_window(self, name: str) -> dict[str, int]:
        given: Any = self.properties.get(name)
        numbers = given.get_values() if given else [1] * len(self.ROW.windows)
        if len(numbers) != len(self.ROW.windows) or any(number < 1 for number in numbers):
            raise TegulaError(f"needs {len(self.ROW.windows)} positive '{name}', but has {given}")
        return dict(zip(self.ROW.windows, numbers, strict=True))

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        if "*" in self.ROW.axes:
            every = [AffineDimExpr(n) for n in range(rank_of(self.operands[-1].type))]
            return _maps(len(every), [every if rank_of(x) else [] for x in self.operand_types])
        loops = {label: AffineDimExpr(n) for n, label in enumerate(self.ROW.loops)}
        strides, dilations = self._per_window("strides"), self._per_window("dilations")

        def index(x: str, operand: int) -> AffineExpr:
            if x not in WINDOWED:
                return loops[x]
            if operand == 0:
                return loops[f"o{x}"] * strides[x] + loops[f"k{x}"] * dilations[x]
            return loops[f"k{x}" if operand == 1 else f"o{x}"]

        terms = enumerate(self.ROW.terms)
        return _maps(len(loops), [[index(x, operand) for x in term] for operand, term in terms])

    def print(self, printer: Printer) -> None:
        entries = self.attributes | self.properties
        printer.print_op_attributes(entries, reserved_attr_names=(_SEGMENTS, _MEMOIZED))
        print_operands(printer, self.inputs, self.outputs)
        print_results(printer, self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        inputs, outputs = parse_operands(parser)
        if (len(inputs), len(outputs)) != (needed := len(cls.ROW.terms) - 1, 1):
            raise TegulaError(f"'{cls.name}' needs {needed} 'ins' and one 'outs'")
        properties = _segments(inputs, outputs) | _properties(cls, attributes)
        cast, fun = (getattr(properties.get(key), "data", None) for key in ("cast", "fun"))
        is_signed = cast != "cast_unsigned" and not cls.name.endswith("_unsigned")
        payload = Payload([element_type(x.type) for x in (*inputs, *outputs)], is_signed=is_signed)
        body = pointwise(fun, casts=True) if fun else cls.ROW.body
        payload.block.add_op(stock.YieldOp(body(payload, payload.block.args)))
        return cls.create(
            operands=[*inputs, *outputs],
            properties=properties,
            attributes=attributes,
            regions=[Region(payload.block)],
            result_types=parse_results(parser),
        )


def _named(name: str, row: Row) -> type[Operation]:
    title = f"{name.title().replace('_', '')}Op"
    kind = irdl_op_definition(type(title, (NamedOp,), {"name": f"linalg.{name}"}))
    kind.ROW = row
    return kind


class _AlongAxes(_Structured, ABC):
    """`linalg.transpose ins(%a : TYPE) outs(%b : TYPE) permutation = [1, 0]`"""

    AXES: ClassVar[str] = "dimensions"
    REDUCES: ClassVar[bool] = False
    irdl_options = (SameVariadicOperandSize(),)

    def _loops(self, operand: int) -> tuple[list[AffineExpr], list[int]]:
        """One for each axis of this operand, and the axes that the op names."""
        rank, attribute = rank_of(self.operands[operand].type), self.properties[self.AXES]
        assert isa(attribute, DenseArrayBase[IntegerType])
        axes = list(attribute.get_values())
        if len(set(axes)) != len(axes) or not set(axes) <= set(range(rank)):
            raise TegulaError(f"needs distinct axes below {rank} as '{self.AXES}', but has {axes}")
        return [AffineDimExpr(axis) for axis in range(rank)], axes

    def print(self, printer: Printer) -> None:
        print_operands(printer, self.inputs, self.outputs)
        printer.print_string(f" {self.AXES} = {self._loops(0 if self.REDUCES else -1)[1]}")
        printer.print_op_attributes(self.attributes)
        if self.REDUCES:
            print_payload(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        short = parse_short_payload(parser) if cls.REDUCES else None
        inputs, outputs = parse_operands(parser)
        parser.parse_keyword(cls.AXES)
        parser.parse_punctuation("=")
        axes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        attributes = parser.parse_optional_attr_dict()
        if not inputs or len(inputs) != len(outputs):
            raise TegulaError(f"'{cls.name}' needs as many 'outs' as 'ins'")
        block = Block(arg_types=[element_type(x.type) for x in (*inputs, *outputs)])
        if short:
            short.fill(block, block.args[::-1], block.args[-1].type)
        elif not cls.REDUCES:
            block.add_op(stock.YieldOp(block.args[0]))
        return cls.create(
            operands=[*inputs, *outputs],
            properties={cls.AXES: DenseArrayBase.from_list(i64, axes)},
            attributes=attributes,
            regions=[parse_payload(parser) if block.is_empty else Region(block)],
            result_types=tensor_types(outputs),
        )


@irdl_op_definition
class TransposeOp(_AlongAxes):
    name = "linalg.transpose"
    AXES: ClassVar[str] = "permutation"
    permutation = prop_def(DenseArrayBase)

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        loops, axes = self._loops(-1)
        if len(axes) != len(loops):
            raise TegulaError(f"needs a permutation of {len(loops)} axes, but has {axes}")
        return _maps(len(loops), [[loops[axes.index(n)] for n in range(len(axes))], loops])


@irdl_op_definition
class BroadcastOp(_AlongAxes):
    name = "linalg.broadcast"
    dimensions = prop_def(DenseArrayBase)

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        loops, axes = self._loops(-1)
        return _maps(len(loops), [[x for n, x in enumerate(loops) if n not in axes], loops])


@irdl_op_definition
class ReduceOp(_AlongAxes):
    name = "linalg.reduce"
    REDUCES: ClassVar[bool] = True
    dimensions = prop_def(DenseArrayBase)

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        loops, axes = self._loops(0)
        kept = [x for n, x in enumerate(loops) if n not in axes]
        return _maps(len(loops), [loops] * len(self.inputs) + [kept] * len(self.outputs))


@irdl_op_definition
class MapOp(IRDLOperation):
    """`linalg.map { arith.addf } ins(%a, %b : TYPES) outs(%c : TYPE)`. It does not read `%c`."""

    name = "linalg.map"
    inputs = var_operand_def(ShapedType)
    output = operand_def(ShapedType)
    result = var_result_def(TensorType)
    body = region_def("single_block")

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return [self.output]

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        loops = [AffineDimExpr(axis) for axis in range(rank_of(self.output.type))]
        return _maps(len(loops), [loops] * len(self.operands))

    def verify_(self) -> None:
        _verify_results(self, self.outputs, self.body)
        if len({rank_of(type) for type in self.operand_types}) > 1:
            raise TegulaError(f"needs operands of one shape, but has {listed(self.operand_types)}")
        if self.body.block.arg_types != (types := tuple(element_type(x.type) for x in self.inputs)):
            raise TegulaError(f"needs the block arguments {listed(types)}")

    def print(self, printer: Printer) -> None:
        print_operands(printer, self.inputs, self.outputs)
        printer.print_op_attributes(self.attributes)
        print_payload(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        short = parse_short_payload(parser)
        inputs, outputs = parse_operands(parser)
        if len(outputs) != 1:
            raise TegulaError(f"'{cls.name}' needs one 'outs'")
        attributes = parser.parse_optional_attr_dict()
        block = Block(arg_types=[element_type(x.type) for x in inputs])
        if short:
            short.fill(block, block.args, element_type(outputs[0].type))
        return cls.create(
            operands=[*inputs, *outputs],
            attributes=attributes,
            regions=[Region(block) if short else parse_payload(parser)],
            result_types=tensor_types(outputs),
        )


@irdl_op_definition
class SoftmaxOp(IRDLOperation):
    """`linalg.softmax dimension(1) ins(%a : TYPE) outs(%b : TYPE) -> TYPE`"""

    name = "linalg.softmax"
    input = operand_def(ShapedType)
    output = operand_def(ShapedType)
    dimension = prop_def(IntegerAttr[I64])
    result = var_result_def(TensorType)
    assembly_format = (
        "attr-dict `dimension` `(` $dimension `)` `ins` `(` $input `:` type($input) `)` "
        "`outs` `(` $output `:` type($output) `)` (`->` type($result)^)?"
    )

    def verify_(self) -> None:
        _verify_results(self, [self.output], None)
        axis, types = self.dimension.value.data, self.operand_types
        if len({(rank_of(x), element_type(x)) for x in types}) > 1:
            raise TegulaError(f"needs operands of one type, but has {listed(types)}")
        if not 0 <= axis < rank_of(types[0]):
            raise TegulaError(f"has no axis {axis} in {types[0]}")


_OPS = BroadcastOp, GenericOp, IndexOp, MapOp, ReduceOp, SoftmaxOp, TransposeOp, stock.YieldOp
LINALG = Dialect(
    "linalg", [*_OPS, *(_named(*each) for each in ROWS.items())], [IteratorTypeAttr, *_CHOICES]
)
