"""The ops of `ccuo` that have regions: fusions, branches and loops.

The regions of branches and loops may use the values around them, and that of a fusion may not.
"""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import TensorType
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, Pure

from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of, tensor_type
from ...support.tensors.elements import BOOL, TensorSpec
from .constants import ConstantOp
from .ops import OperatorOp

CONDITION = TensorSpec((), BOOL)
DIVISIBLE = "ccuo.divisible"  # Of a fusion that may become several kernels if that is faster.


@irdl_op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    """Ends the region of a fusion, a branch or a loop, with the values that it gives."""

    name = "ccuo.yield"
    traits = traits_def(IsTerminator(), Pure())

    def verify_(self) -> None:
        if (parent := self.parent_op()) is not None and parent.dialect_name() != "ccuo":
            raise TegulaError(f"ends the regions of ccuo's ops, but this is a '{parent.name}'")


def yielded_by(region: Region) -> Sequence[SSAValue]:
    if not isinstance(end := region.block.last_op, YieldOp):
        raise TegulaError("must end each of its regions with 'ccuo.yield'")
    return end.operands


def _require_yields(region: Region, expected: Sequence[TensorSpec]) -> None:
    if (yielded := [spec_of(value) for value in yielded_by(region)]) != list(expected):
        wanted, given = (", ".join(map(str, specs)) for specs in (expected, yielded))
        raise TegulaError(f"must yield ({wanted}), but yields ({given})")


class _BindingOp(IRDLOperation):
    """Its operands are its one block's arguments: `(%argument = %operand : TYPE) -> TYPES BODY`."""

    def __init__(self, inputs: Sequence[SSAValue], results: Sequence[Attribute], body: Region):
        super().__init__(operands=[inputs], result_types=[results], regions=[body])

    @property
    def block(self) -> Block:
        """Its body, which has an argument for each operand."""
        return self.regions[0].block

    def print(self, printer: Printer) -> None:
        def binding(position: int) -> None:
            printer.print_ssa_value(self.block.args[position])
            printer.print_string(" = ")
            printer.print_ssa_value(self.operands[position])
            printer.print_string(" : ")
            printer.print_attribute(self.operands[position].type)

        with printer.in_parens():
            printer.print_list(range(len(self.operands)), binding)
        printer.print_string(" -> ")
        printer.print_list(self.result_types, printer.print_attribute)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.regions[0], print_entry_block_args=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def binding() -> tuple[Parser.Argument, SSAValue]:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            operand = parser.parse_unresolved_operand()
            parser.parse_punctuation(":")
            type = parser.parse_type()
            return argument.resolve(type), parser.resolve_operand(operand, type)

        bindings = parser.parse_comma_separated_list(parser.Delimiter.PAREN, binding)
        parser.parse_punctuation("->")
        results = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        body = parser.parse_region([argument for argument, _ in bindings])
        op = cls([value for _, value in bindings], results, body)
        op.attributes.update(attributes.data if attributes else {})
        return op


@irdl_op_definition
class FusionOp(_BindingOp):
    """Operators that run as one kernel. It means exactly what its body means.

    %y = ccuo.fusion(%a = %x : tensor<8xf32>) -> tensor<8xf32> {
      %e = ccuo.exp %a : tensor<8xf32>
      ccuo.yield %e : tensor<8xf32>
    }
    """

    name = "ccuo.fusion"
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(Pure(), IsolatedFromAbove())

    @property
    def yielded(self) -> Sequence[SSAValue]:
        """The values in its body that are its results."""
        return yielded_by(self.body)

    def verify_(self) -> None:
        if self.block.arg_types != tuple(self.operand_types):
            raise TegulaError("needs one block argument for each operand, of the same type")
        for op in self.block.ops:
            if not isinstance(op, OperatorOp | ConstantOp | YieldOp):
                raise TegulaError(f"may hold only operators and constants, not '{op.name}'")
        if tuple(value.type for value in self.yielded) != tuple(self.result_types):
            raise TegulaError("must yield one value for each result, of the same type")


@irdl_op_definition
class IfOp(IRDLOperation):
    """Runs one of its regions, and gives what that yields.

    %y = ccuo.if %condition -> tensor<8xf32> { ccuo.yield %a : ... } else { ccuo.yield %b : ... }
    """

    name = "ccuo.if"
    condition = operand_def(tensor_type(CONDITION))
    outputs = var_result_def(TensorType)
    then = region_def("single_block")
    otherwise = region_def("single_block")
    traits = traits_def(Pure())
    assembly_format = (
        "$condition `->` type($outputs) attr-dict-with-keyword $then `else` $otherwise"
    )

    def __init__(self, condition: SSAValue, then: Region, otherwise: Region) -> None:
        types = [value.type for value in yielded_by(then)]
        super().__init__(operands=[condition], result_types=[types], regions=[then, otherwise])

    def verify_(self) -> None:
        for region in self.regions:
            if region.block.args:
                raise TegulaError("may have no block arguments")
            _require_yields(region, [spec_of(result) for result in self.results])


@irdl_op_definition
class WhileOp(_BindingOp):
    """Runs its body on a state for as long as the state's first part is true.

    The body yields the next state, and then one row for each of the further results. Those stack
    the rows of all iterations; what remains is zero, and a row too many is an error at run time.

    %_, %last, %all = ccuo.while(%go = %true : tensor<i1>, %x = %start : tensor<f32>)
        -> tensor<i1>, tensor<f32>, tensor<10xf32> {
      ...
      ccuo.yield %again, %next, %x : tensor<i1>, tensor<f32>, tensor<f32>
    }
    """

    name = "ccuo.while"
    state = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(Pure())

    @property
    def stacks(self) -> Sequence[SSAValue]:
        """The results after the state, which stack a row from each iteration."""
        return self.results[len(self.state) :]

    def verify_(self) -> None:
        state, stacks = ([spec_of(value) for value in part] for part in (self.state, self.stacks))
        if state[:1] != [CONDITION]:
            raise TegulaError("needs a state that starts with a condition of type tensor<i1>")
        types = tuple(self.operand_types)
        if not types == self.body.block.arg_types == tuple(self.result_types[: len(types)]):
            raise TegulaError("needs the state's types for its block arguments and first results")
        if any(stack.rank == 0 for stack in stacks):
            raise TegulaError("needs an axis to stack along in each result after the state")
        _require_yields(self.body, [*state, *(stack.reshaped(stack.shape[1:]) for stack in stacks)])
