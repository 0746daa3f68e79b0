"""A `pdl.pattern` as a rewrite pattern, which can be used wherever a rule can."""

from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.context import Context
from xdsl.dialects import pdl
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...support.errors import TegulaError, suggestion
from ...support.ir.locations import error_at, source_location
from ...support.python.annotations import fields_of
from .creation import created
from .matching import (
    IN_RESULT_TYPE,
    Bindings,
    constant_of,
    is_range,
    matches,
    named_attributes,
    selected_results,
)

_MATCHING = (
    *(pdl.OperationOp, pdl.AttributeOp, pdl.TypeOp, pdl.TypesOp, pdl.ResultOp, pdl.ResultsOp),
    *(pdl.OperandOp, pdl.OperandsOp, pdl.RewriteOp),
)
_REWRITING = (
    *(pdl.OperationOp, pdl.AttributeOp, pdl.TypeOp, pdl.TypesOp, pdl.ResultOp, pdl.ResultsOp),
    *(pdl.RangeOp, pdl.ReplaceOp, pdl.EraseOp),
)
_NATIVE = "a pattern cannot call native code here; write it as a rule in Python"


class PdlPattern(RewritePattern):
    """Like a rule, it does not look inside fusions."""

    def __init__(self, context: Context, source: pdl.PatternOp, name: str) -> None:
        """`source` must be valid. What cannot be applied as MLIR would is refused."""
        rewrite = source.body.block.last_op
        assert isinstance(rewrite, pdl.RewriteOp)
        if rewrite.name_ is not None:
            raise error_at(rewrite, _NATIVE)
        self._source, self._steps = source, [op for x in rewrite.body.blocks for op in x.ops]
        _require_kinds(source.body.ops, _MATCHING, "before")
        _require_kinds(self._steps, _REWRITING, "in")
        self._root = _root_of(source, rewrite)
        _require_bound(source, self._root)
        self._kinds = {
            op: _op_class(context, op, op.opName.data)
            for op in source.walk()
            if isinstance(op, pdl.OperationOp) and op.opName is not None
        }
        self.name, self.benefit = name, source.benefit.value.data
        self.op_names = self._root.opName and [self._root.opName.data]
        self.__doc__ = f"The PDL pattern at {source_location(source)}."

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.dialect_name() == "pdl" or isinstance(op.parent_op(), FusionOp):
            return
        try:
            if bound := next(matches(self._source, self._root.op, op), None):
                self._rewrite(bound, rewriter)
        except TegulaError as error:
            note = f"in the pattern '{self.name}', at {source_location(self._source)}"
            raise TegulaError(error.message, source_location(op), [*error.notes, note]) from None

    def _rewrite(self, bound: Bindings, rewriter: PatternRewriter) -> None:
        """All is inserted before anything is removed, since the root is the insertion point."""
        new = list[Operation]()
        for step in self._steps:
            match step:
                case pdl.OperationOp():
                    new.append(self._create(step, bound))
                    bound[step.op] = rewriter.insert(new[-1])
                case pdl.ResultOp() | pdl.ResultsOp():
                    bound[step.val] = selected_results(step, parent := bound[step.parent_])
                    if bound[step.val] is None:
                        raise TegulaError(f"'{parent.name}' lacks the result that is asked for")
                case pdl.RangeOp():
                    bound[step.result] = _flattened(step.arguments, bound)
                case _:
                    pass
        _remove(self._steps, bound, new, rewriter)

    def _create(self, step: pdl.OperationOp, bound: Bindings) -> Operation:
        groups = [_flattened([handle], bound) for handle in step.operand_values]
        attributes = {name: _meaning(x, bound) for name, x in named_attributes(step).items()}
        given = [_meaning(handle, bound) for handle in step.type_values]
        is_open = not given or any(type is None for type in given)
        types = None if is_open else _flattened(step.type_values, bound)
        users = (use.operation for use in step.op.uses)
        replacing = (x for x in users if isinstance(x, pdl.ReplaceOp) and x.op_value is not step.op)
        replaced = next((bound.get(each.op_value) for each in replacing), None)
        op = created(self._kinds[step], groups, attributes, types, replaced)
        # A type that the rewrite leaves open stands for the inferred one from here on.
        if is_open and len(given) == 1 and is_range(step.type_values[0]):
            bound[step.type_values[0]] = tuple(op.result_types)
        elif is_open and given:
            if len(given) != len(op.results) or any(
                type not in (None, actual)
                for type, actual in zip(given, op.result_types, strict=True)
            ):
                raise TegulaError(f"'{op.name}' gives {_listed(op.results)}, unlike its pattern")
            bound.update(zip(step.type_values, op.result_types, strict=True))
        return op


def _meaning(handle: SSAValue, bound: Bindings) -> Any:
    return bound[handle] if handle in bound else constant_of(handle)


def _flattened(handles: Iterable[SSAValue], bound: Bindings) -> tuple[Any, ...]:
    parts: list[Any] = []
    for handle in handles:
        if (meaning := _meaning(handle, bound)) is None:
            raise TegulaError("a type that is left open is used before any op has given it")
        parts += meaning if is_range(handle) else [meaning]
    return tuple(parts)


def _listed(values: Sequence[SSAValue]) -> str:
    return ", ".join(str(value.type) for value in values) or "nothing"


def _remove(
    steps: Sequence[Operation], bound: Bindings, new: Sequence[Operation], rewriter: PatternRewriter
) -> None:
    """Carry out each `pdl.replace` and `pdl.erase`, in order."""
    successors = dict[SSAValue, SSAValue]()
    for step in (each for each in steps if isinstance(each, pdl.ReplaceOp | pdl.EraseOp)):
        old: Operation = bound[step.op_value]
        if old.parent is None:
            raise TegulaError(f"'{old.name}' is removed twice")
        if isinstance(step, pdl.EraseOp):
            if any(result.uses for result in old.results):
                raise TegulaError(f"'{old.name}' cannot be erased, since its results are used")
            rewriter.erase(old)
            continue
        by = step.repl_operation
        given: Sequence[SSAValue] = bound[by].results if by else _flattened(step.repl_values, bound)
        values = [successors.get(value, value) for value in given]
        if [value.type for value in values] != list(old.result_types):
            change = f"{_listed(old.results)}, is replaced by {_listed(values)}"
            raise TegulaError(f"'{old.name}', which gives {change}")
        if _depend_on(values, old, new):
            raise TegulaError(f"'{old.name}' is replaced by what uses its result")
        rewriter.replace(old, [], values)
        successors.update(zip(old.results, values, strict=True))


def _depend_on(values: Iterable[SSAValue], old: Operation, new: Sequence[Operation]) -> bool:
    owners = {value.owner for value in values}
    for op in reversed(new):
        if op in owners:
            owners.update(operand.owner for operand in op.operands)
    return old in owners


def _require_kinds(ops: Iterable[Operation], kinds: tuple[type, ...], where: str) -> None:
    for op in ops:
        if isinstance(op, pdl.ApplyNativeConstraintOp | pdl.ApplyNativeRewriteOp):
            raise error_at(op, _NATIVE)
        if not isinstance(op, kinds):
            raise error_at(op, f"'{op.name}' cannot be {where} a 'pdl.rewrite'")
        if isinstance(op, pdl.ResultOp | pdl.ResultsOp) and op.index and op.index.value.data < 0:
            raise error_at(op, "the index of a result cannot be negative")


def _root_of(source: pdl.PatternOp, rewrite: pdl.RewriteOp) -> pdl.OperationOp:
    """By default the last op, whose results no other can use."""
    ops = [op for op in source.body.ops if isinstance(op, pdl.OperationOp)]
    return next((op for op in ops if op.op is rewrite.root), ops[-1])


def _require_bound(source: pdl.PatternOp, root: pdl.OperationOp) -> None:
    """A match must give a meaning to every handle, by going from ops to operands and users."""
    reached, waiting = set[Operation](), list[Any]([root])
    while waiting:
        if (op := waiting.pop()) in reached or op.parent is not root.parent:
            continue
        reached.add(op)
        waiting += [operand.owner for operand in op.operands]
        if not isinstance(op, pdl.TypeOp | pdl.TypesOp | pdl.AttributeOp):
            users = (use.operation for use in op.results[0].uses)
            waiting += [user for user in users if not isinstance(user, pdl.RewriteOp)]
    for op in (op for op in source.body.ops if op.results and op not in reached):
        if constant_of(op.results[0]) is None:
            raise error_at(op, f"this '{op.name}' is not connected to the root of its pattern")


def _op_class(context: Context, wanted: pdl.OperationOp, name: str) -> type[Operation]:
    """A name that is misspelt would otherwise just never match."""
    if (kind := context.get_optional_op(name)) is None:
        hint = suggestion(name, (known.name for known in context.loaded_ops))
        is_known = context.get_optional_dialect(dialect := name.partition(".")[0]) is not None
        notes = [] if is_known else [f"if '{dialect}' is a dialect of yours, load its file first"]
        raise error_at(wanted, f"unknown operation '{name}'{hint}", notes)
    if issubclass(kind, OperatorOp):
        known = fields_of(kind.CONTRACT).keys() - IN_RESULT_TYPE
        for key in (x for x in named_attributes(wanted) if "." not in x and x not in known):
            hint = suggestion(key, known) or f"; it has: {', '.join(sorted(known)) or 'none'}"
            raise error_at(wanted, f"'{name}' has no attribute '{key}'{hint}")
    return kind


def patterns_of(context: Context, module: ModuleOp, prefix: str = "pattern") -> list[PdlPattern]:
    """All in a valid module, the greatest benefit first. One without a name is `PREFIX_N`."""
    sources = (op for op in module.walk() if isinstance(op, pdl.PatternOp))
    patterns = [
        PdlPattern(context, op, op.sym_name.data if op.sym_name else f"{prefix}_{number}")
        for number, op in enumerate(sources, start=1)
    ]
    return sorted(patterns, key=lambda pattern: -pattern.benefit)
