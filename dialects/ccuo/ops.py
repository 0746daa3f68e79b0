"""The op of an operator, and the registry in which `@operator` makes one for each contract."""

import importlib
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from ...support.errors import TegulaError, unknown
from ...support.ir import records
from ...support.ir.assumptions import answering_for
from ...support.ir.ir_types import has_named_sizes, spec_of, tensor_type
from ...support.python.frozen import frozen
from ...support.python.lazy import import_all
from ...support.tensors.elements import TensorSpec, element_for
from . import operators
from .contract import Contract
from .declarations import check_declaration

ContractT = TypeVar("ContractT", bound=Contract)
_IN_RESULT_TYPE = ("shape", "element")
_LATEST = "latest"  # An op's contract, with the result type and attributes that it was made of.


def _are_same(a: Mapping[str, Attribute], b: Mapping[str, Attribute]) -> bool:
    return len(a) == len(b) and all(b.get(name) is value for name, value in a.items())


@irdl_op_definition
class OperatorOp(IRDLOperation):
    """An operator applied to tensors.

        %y = ccuo.softmax %x {axis = 1} : tensor<4x8xf32>
        %c = ccuo.matmul %a, %b : (tensor<4x8xi8>, tensor<8x2xi8>) -> tensor<4x2xi32>

    Attributes with a dot in their name are annotations; the others are the contract's fields.
    """

    name = "ccuo.operator"  # Subclasses replace it, and share the rest, which is slow to define.
    CONTRACT: ClassVar[type[Contract]]
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    traits = traits_def(Pure())

    @property
    def contract(self) -> Contract:
        """Its operator, with its attributes as fields."""
        if not self.results:
            raise TegulaError("has no result")
        result = spec_of(self.results[0])
        own = {name: value for name, value in self.attributes.items() if "." not in name}
        known = vars(self).get(_LATEST)
        if known is None or known[0] is not result or not _are_same(known[1], own):
            given = {"shape": result.shape, "element": result.element}
            contract = records.from_attributes(self.CONTRACT, own, **given)
            known = vars(self)[_LATEST] = result, own, contract
        return known[2]

    @property
    def annotations(self) -> dict[str, Attribute]:
        """Its attributes with a dot in their name, which are no part of its meaning."""
        return {name: value for name, value in self.attributes.items() if "." in name}

    @property
    def operand_specs(self) -> list[TensorSpec]:
        """The shape and the element type of each operand."""
        return [spec_of(operand) for operand in self.operands]

    def verify_(self) -> None:
        declared = tuple(spec_of(result) for result in self.results)
        if any(map(has_named_sizes, (*self.operand_types, *self.result_types))):
            with answering_for(self):
                inferred = self.contract.results(self.operand_specs)
        else:
            inferred = self.contract.results(self.operand_specs)
        if inferred != declared:
            gives, says = (", ".join(map(str, specs)) for specs in (inferred, declared))
            raise TegulaError(f"gives {gives} for these operands, but its type says {says}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" " if self.operands else "")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        if len(self.results) == 1 and set(self.operand_types) <= set(self.result_types):
            printer.print_attribute(self.results[0].type)
        else:
            printer.print_function_type(self.operand_types, self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        operands = (
            parser.parse_optional_undelimited_comma_separated_list(
                parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
            )
            or []
        )
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":", " and the operator's type")
        if signature := parser.parse_optional_function_type():
            inputs, outputs = signature.inputs.data, signature.outputs.data
        else:
            outputs = (parser.parse_type(),)
            inputs = outputs * len(operands)
        values = parser.resolve_operands(operands, inputs, start)
        return cls.create(operands=values, result_types=outputs, attributes=attributes)


_OPS: dict[str, type[OperatorOp]] = {}
_STRUCTURE = "constant", "fusion", "if", "while", "yield", "call", "exchange"
# Users may have had these names before Tegula did, so they keep them. Ours is then `tegula.NAME`.
_SINCE_FIRST_RELEASE = {
    *("check", "int8_blockwise_matmul", "merge_channels", "sizes", "split_channels"),
    *("erfc", "transposed_copy", "winograd_conv"),
}
_DISPLACED = "tegula."


def all_operators() -> Mapping[str, type[OperatorOp]]:
    """By name. Most commands need few families, so the rest are loaded only now."""
    import_all(operators.__name__)
    return MappingProxyType(_OPS)


def op_named(name: str) -> type[OperatorOp] | None:
    if name in _STRUCTURE:
        return None
    if name not in _OPS and name.startswith(_DISPLACED):
        name = name.removeprefix(_DISPLACED)
    if name not in _OPS and (family := operators.FAMILY_OF.get(name)):
        importlib.import_module(f"{operators.__name__}.{family}")
    return _OPS.get(name) or all_operators().get(name)


@dataclass_transform(frozen_default=True)
def operator(contract: type[ContractT]) -> type[ContractT]:
    """Make `contract` a dataclass, and define the op `ccuo.NAME` for it."""
    if not (is_own := _is_own(contract)):
        check_declaration(contract)
    contract = frozen(contract)
    if (name := contract.name) in (*(_OPS if is_own else all_operators()), *_STRUCTURE):
        if not (name in _SINCE_FIRST_RELEASE and _is_own(_OPS[name].CONTRACT)):
            raise TegulaError(f"there is already an operator called '{name}'")
        _define(_DISPLACED + name, _OPS[name].CONTRACT)
    contract.elements = tuple(map(element_for, contract.elements))
    _define(name, contract)
    return contract


def _is_own(contract: type[Contract]) -> bool:
    return getattr(contract, "__module__", "").startswith(operators.__name__)


def _define(name: str, contract: type[Contract]) -> None:
    members = {"name": f"ccuo.{name}", "__doc__": contract.__doc__}
    op = cast(type[OperatorOp], type(f"{contract.__name__}Op", (OperatorOp,), members))
    op.CONTRACT = contract
    _OPS[name] = op


def contract_named(name: str) -> type[Contract]:
    """With or without `ccuo.` in front."""
    short = name.removeprefix("ccuo.")
    if (op := op_named(short)) is None:
        raise unknown("operator", short, all_operators())
    return op.CONTRACT


def contract_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    """Attributes as users write them, with lists and the names of types, as a contract has them."""
    return {
        name: element_for(value) if name == "element" else _tupled(value)
        for name, value in values.items()
    }


def _tupled(value: Any) -> Any:
    return tuple(cast(list[Any], value)) if isinstance(value, list) else value


def build(contract: Contract, operands: Sequence[SSAValue]) -> OperatorOp:
    """The op that applies `contract`, with inferred result types."""
    try:
        results = contract.results([spec_of(operand) for operand in operands])
    except TegulaError as error:
        error.message = f"'ccuo.{contract.name}' {error.message}"  # It keeps its class.
        raise
    displaced = _OPS.get(_DISPLACED + contract.name) if _is_own(type(contract)) else None
    return (displaced or _OPS[contract.name]).create(
        operands=operands,
        result_types=[tensor_type(result) for result in results],
        attributes=records.to_attributes(contract, skip=_IN_RESULT_TYPE),
    )


def contract_of(value: SSAValue) -> Contract | None:
    """The contract of the operator that computes `value`, if one does."""
    return value.owner.contract if isinstance(value.owner, OperatorOp) else None
