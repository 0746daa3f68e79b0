"""The ways in which the body of a `pdl.pattern` matches the IR at one op."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

from xdsl.dialects import pdl
from xdsl.dialects.builtin import DenseArrayBase, IntegerType
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.utils.hints import isa

from ...dialects.ccuo.ops import OperatorOp
from ...support.errors import TegulaError
from ...support.ir import records
from ...support.python.annotations import fields_of

Bindings: TypeAlias = dict[SSAValue, Any]
"""What each handle of a pattern stands for: an op, a value, an attribute, a type, or a tuple."""

OPERAND_SEGMENTS, RESULT_SEGMENTS = "operandSegmentSizes", "resultSegmentSizes"
IN_RESULT_TYPE = frozenset(["shape", "element"])  # Fields of contracts that are no attributes.


def is_range(handle: SSAValue) -> bool:
    return isinstance(handle.type, pdl.RangeType)


def named_attributes(wanted: pdl.OperationOp) -> dict[str, SSAValue]:
    names = (name.data for name in wanted.attributeValueNames)
    return dict(zip(names, wanted.attribute_values, strict=True))


def constant_of(handle: SSAValue) -> Any:
    """The attribute, type or types that the pattern spells out; None if it leaves them open."""
    match handle.owner:
        case pdl.AttributeOp(value=constant) | pdl.TypeOp(constantType=constant):
            return constant
        case pdl.TypesOp(constantTypes=types) if types is not None:
            return types.data
        case _:
            return None


def _segments(op: Operation, key: str, items: Sequence[Any]) -> list[tuple[Any, ...]] | None:
    """The operands or results in the groups that the op's definition has, if it notes them."""
    if not isa(sizes := op.get_attr_or_prop(key), DenseArrayBase[IntegerType]):
        return None
    ends = accumulate(sizes.get_values(), initial=0)
    return [tuple(items[start:end]) for start, end in pairwise(ends)]


def selected_results(selector: pdl.ResultOp | pdl.ResultsOp, op: Operation) -> Any:
    """The result or results of `op` that a `pdl.result` or `pdl.results` names; None if absent."""
    results = tuple(op.results)
    if selector.index is None:
        return results
    index = selector.index.value.data
    if isinstance(selector, pdl.ResultOp):
        return results[index] if index < len(results) else None
    # As in MLIR, an op that notes no groups is taken to have its variadic results last.
    groups = _segments(op, RESULT_SEGMENTS, results) or [results[n:] for n in range(len(results))]
    group = groups[index] if index < len(groups) else None
    if is_range(selector.val):
        return group
    return group[0] if group and len(group) == 1 else None


def _shares(
    handles: Sequence[SSAValue], items: Sequence[Any], op: Operation, key: str
) -> list[Any] | None:
    """What each handle gets of an op's operands or types; None if their number does not fit."""
    ranges = [n for n, handle in enumerate(handles) if is_range(handle)]
    if not ranges:
        return list(items) if len(items) == len(handles) else None
    if len(handles) > 1 and (groups := _segments(op, key, items)):
        pairs = list(zip(handles, groups, strict=False))
        if len(pairs) < len(handles) or any(not is_range(x) and len(y) != 1 for x, y in pairs):
            return None
        return [group if is_range(handle) else group[0] for handle, group in pairs]
    if len(ranges) > 1:
        raise TegulaError(f"'{op.name}' does not say where one range ends and the next begins")
    start, end = ranges[0], ranges[0] + len(items) - len(handles) + 1
    return [*items[:start], tuple(items[start:end]), *items[end:]] if start <= end else None


def _attribute(op: Operation, name: str, wanted: SSAValue) -> Attribute | None:
    """An operator has all that its contract has, with defaults. Its numbers have no types."""
    if not isinstance(op, OperatorOp) or "." in name:
        return op.get_attr_or_prop(name)
    if name not in fields_of(op.CONTRACT) or name in IN_RESULT_TYPE:
        return None
    value, constant = getattr(op.contract, name), constant_of(wanted)
    if constant is not None and records.plain_value(constant) == value:
        return constant
    return records.to_attribute(value)


def _bind(handle: SSAValue, actual: Any, bound: Bindings) -> bool:
    """Let `handle` stand for `actual`, and those that it depends on for the parts of that."""
    if actual is None:
        return False
    if handle in bound:
        return bound[handle] == actual
    if (constant := constant_of(handle)) is not None:
        return constant == actual
    bound[handle] = actual
    match wanted := handle.owner:
        case pdl.OperationOp():
            return _bind_operation(wanted, actual, bound)
        case pdl.ResultOp() | pdl.ResultsOp() if wanted.parent_ in bound:
            return selected_results(wanted, bound[wanted.parent_]) == actual
        case pdl.ResultOp() | pdl.ResultsOp():
            first = next(iter(actual), None) if is_range(handle) else actual
            return (
                isinstance(first, OpResult)
                and selected_results(wanted, first.op) == actual
                and _bind(wanted.parent_, first.op, bound)
            )
        case pdl.OperandOp(value_type=SSAValue() as type):
            return _bind(type, actual.type, bound)
        case pdl.OperandsOp(value_type=SSAValue() as types):
            return _bind(types, tuple(value.type for value in actual), bound)
        case pdl.AttributeOp(value_type=SSAValue() as type):
            return _bind(type, getattr(actual, "type", None), bound)
        case _:
            return True


def _bind_operation(wanted: pdl.OperationOp, op: Operation, bound: Bindings) -> bool:
    if wanted.opName is not None and wanted.opName.data != op.name:
        return False
    operands = _shares(wanted.operand_values, tuple(op.operands), op, OPERAND_SEGMENTS)
    types = _shares(wanted.type_values, op.result_types, op, RESULT_SEGMENTS)
    if operands is None or types is None:
        return False
    attributes = named_attributes(wanted).items()
    parts = [
        *((handle, _attribute(op, name, handle)) for name, handle in attributes),
        *zip([*wanted.type_values, *wanted.operand_values], [*types, *operands], strict=True),
    ]
    if not all(_bind(handle, actual, bound) for handle, actual in parts):
        return False
    users = (use.operation for use in wanted.op.uses if use.operation.parent is wanted.parent)
    selectors = (user for user in users if isinstance(user, pdl.ResultOp | pdl.ResultsOp))
    return all(_bind(each.val, selected_results(each, op), bound) for each in selectors)


def matches(pattern: pdl.PatternOp, root: SSAValue, op: Operation) -> Iterator[Bindings]:
    """With `op` as the `root`. Ops that it does not use are sought among the users of values."""
    if _bind(root, op, bound := Bindings()):
        wanted = [each for each in pattern.body.ops if isinstance(each, pdl.OperationOp)]
        yield from _completions(wanted, bound)


def _completions(wanted: Sequence[pdl.OperationOp], bound: Bindings) -> Iterator[Bindings]:
    if not (missing := [each for each in wanted if each.op not in bound]):
        yield bound
        return
    following, link = next((x, y) for x in missing for y in x.operand_values if y in bound)
    values: Sequence[SSAValue] = bound[link] if is_range(link) else [bound[link]]
    for user in dict.fromkeys(use.operation for value in values for use in value.uses):
        if _bind(following.op, user, extended := dict(bound)):
            yield from _completions(wanted, extended)
