"""Makes the op that a `pdl.operation` in a rewrite describes, and infers its result types."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseArrayBase, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    VarIRConstruct,
    VerificationContext,
    irdl_op_verify_arg_list,
)
from xdsl.utils.exceptions import VerifyException

from ...dialects.ccuo.ops import OperatorOp, build
from ...dialects.vector.types import mask_type
from ...support.corrections.verifier import verify
from ...support.errors import TegulaError
from ...support.ir import records
from ...support.ir.ir_types import spec_of, tensor_type
from ...support.ir.locations import naming
from ...support.python.annotations import fields_of
from .matching import IN_RESULT_TYPE, OPERAND_SEGMENTS


def created(
    kind: type[Operation],
    groups: Sequence[Sequence[SSAValue]],
    attributes: Mapping[str, Attribute],
    types: Sequence[Attribute] | None,
    replaced: Operation | None,
) -> Operation:
    """A valid op, in no block. Without `types` they are inferred, or are those of `replaced`."""
    draft = _draft(kind, groups, attributes)
    with naming(draft):
        if types is None:
            types = _inferred(draft)
        if types is None and replaced is not None:
            types = replaced.result_types
        if types is None:
            raise TegulaError("has result types that cannot be inferred, so give them")
        op = kind.create(
            operands=draft.operands,
            result_types=types,
            properties=draft.properties,
            attributes=draft.attributes,
        )
        draft.erase()
        verify(op)
    if isinstance(op, OperatorOp):  # With defaults, and spelt as all others are, for `cse`.
        op.attributes = (usual := build(op.contract, op.operands)).attributes | op.annotations
        usual.erase()
    return op


def _draft(
    kind: type[Operation],
    groups: Sequence[Sequence[SSAValue]],
    attributes: Mapping[str, Attribute],
) -> Operation:
    """Without results. What the op defines as a property becomes one."""
    named, own = dict(attributes), set[str]()
    if issubclass(kind, IRDLOperation):
        definition = kind.get_irdl_definition()
        own = set(definition.properties)
        if any(isinstance(option, AttrSizedOperandSegments) for option in definition.options):
            sizes = [*map(len, groups), *[0] * (len(definition.operands) - len(groups))]
            named.setdefault(OPERAND_SEGMENTS, DenseArrayBase.from_list(i32, sizes))
    return kind.create(
        operands=[value for group in groups for value in group],
        properties={name: value for name, value in named.items() if name in own},
        attributes={name: value for name, value in named.items() if name not in own},
    )


def _inferred(draft: Operation) -> Sequence[Attribute] | None:
    if isinstance(draft, OperatorOp):
        return _by_contract(draft)
    if isinstance(draft, arith.ComparisonOperation) and draft.operands:
        return [mask_type(draft.operands[0].type)]
    if draft.name.endswith(".constant") and (
        type := getattr(draft.properties.get("value"), "type", None)
    ):
        return [type]
    return _by_constraints(draft) if isinstance(draft, IRDLOperation) else None


def _by_contract(draft: OperatorOp) -> Sequence[Attribute] | None:
    """None for such as a reshape or a cast, whose result type is what says what they do."""
    if not fields_of(draft.CONTRACT).keys().isdisjoint(IN_RESULT_TYPE):
        return None
    own = {name: value for name, value in draft.attributes.items() if name not in draft.annotations}
    contract = records.from_attributes(draft.CONTRACT, own)
    return [tensor_type(each) for each in contract.results(list(map(spec_of, draft.operands)))]


def _by_constraints(draft: IRDLOperation) -> Sequence[Attribute] | None:
    definition, known = draft.get_irdl_definition(), VerificationContext()
    with suppress(VerifyException):  # The verifier says so later, and better.
        irdl_op_verify_arg_list(draft, definition, VarIRConstruct.OPERAND, known)
    constraints = [result.constr for _, result in definition.results]
    if not all(each.can_infer(known.attr_variables, length_known=False) for each in constraints):
        return None
    return [type for each in constraints for type in each.infer(known, length=None)]
