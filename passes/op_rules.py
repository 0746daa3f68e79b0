"""Rules for one op of any dialect: a function of the op that returns what is to replace it.

    @rule(toy.AddOp)
    def lower_add(op, lhs, rhs):
        return lhs + rhs

The first parameter gets the op. The others go by name: `rewriter`, `graph`, `builder`, or one
of its operands.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias, cast

from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, NoneAttr, TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.transforms.dead_code_elimination import is_trivially_dead
from xdsl.utils.hints import isa

from ..dialects.ccuo.graph import Graph
from ..dialects.ccuo.region_ops import FusionOp
from ..dialects.vector.ops import DIALECT_NAMES, dialect_named
from ..support.errors import TegulaError, suggestion
from ..support.ir.rewriting import ancestors
from ..support.ir.watching import explain
from ..support.python.lazy import imported
from .plugins import members_of

if TYPE_CHECKING:
    from .vector.builder import OpBuilder

_TOOLS = ("rewriter", "graph", "builder")
_CLOSED_DIALECTS = {
    "tile": "..dialects.tile",
    "task": "..dialects.task",
    "aie": "..dialects.aie",
    "aiex": "..dialects.aie",
}


class Wrapper(Protocol):
    """A value with Python's operators, such as a `Tensor` or an `Expr`."""

    @property
    def value(self) -> SSAValue: ...


Outcome: TypeAlias = (
    Operation | SSAValue | Wrapper | Sequence[Operation | SSAValue | Wrapper] | None
)


class Decline(Exception):
    """Raised by a rule to leave a match alone. `--explain` shows the reason."""


class _Draft:
    """New ops, which stand before the matched op. The driver hears of them only if they stay."""

    def __init__(self, matched: Operation) -> None:
        self._matched, self._ops = matched, list[Operation]()

    def add(self, op: Operation) -> None:
        """With the ops that compute its operands, as far as they are in no block yet."""
        if op.parent is not None:
            return
        for operand in [operand for inner in op.walk() for operand in inner.operands]:
            if isinstance(owner := operand.owner, Operation) and not op.is_ancestor(owner):
                self.add(owner)
        Rewriter.insert_op(op, InsertPoint.before(self._matched))
        self._ops.append(op)

    def builder(self) -> "OpBuilder":
        from .vector.builder import OpBuilder  # Its dialects are slow to import.

        kernels = (op for op in ancestors(self._matched) if isinstance(op, func.FuncOp))
        if (kernel := next(kernels, None)) is None:
            raise TegulaError(
                f"a builder writes in a 'func.func', but '{self._matched.name}' is in none"
            )
        builder = OpBuilder(kernel, self._ops.append)
        builder.move_to(self._matched)
        return builder

    def uses(self, values: Sequence[SSAValue]) -> bool:
        inner = (inner for op in self._ops for inner in op.walk())
        return any(operand in values for op in inner for operand in op.operands)

    def discard(self) -> None:
        for op in reversed(self._ops):
            Rewriter.erase_op(op, safe_erase=False)

    def keep(self, rewriter: PatternRewriter) -> None:
        for op in reversed(self._ops):
            if op.parent and is_trivially_dead(op):
                Rewriter.erase_op(op)
        for op in (op for op in self._ops if op.parent):
            rewriter.handle_operation_insertion(op)


def _may_replace(old: Attribute, new: Attribute) -> bool:
    """A conversion from an input dialect gives sizes to each bare `?`."""
    if isa(old, TensorType) and isa(new, TensorType) and isinstance(old.encoding, NoneAttr):
        fits = all(
            a in (b, DYNAMIC_INDEX) for a, b in zip(old.get_shape(), new.get_shape(), strict=False)
        )
        return fits and (len(old.shape), old.element_type) == (len(new.shape), new.element_type)
    return old == new


def _is_one_op(kind: type[Operation]) -> bool:
    """False for a base class of ops with several names."""
    return hasattr(kind, "name") and all(x.name == kind.name for x in kind.__subclasses__())


def _check_name(name: str) -> None:
    """Only in the dialects that are closed. A user's, or an operator, may be defined later."""
    prefix = name.partition(".")[0]
    if prefix in DIALECT_NAMES:
        dialect = dialect_named(prefix)
    elif prefix in _CLOSED_DIALECTS:
        dialect = imported(_CLOSED_DIALECTS[prefix], prefix.capitalize(), __package__)
    else:
        return
    if name not in (known := [op.name for op in dialect.operations]):
        raise TegulaError(f"unknown op '{name}'{suggestion(name, known)}")


class OpRule(RewritePattern):
    """Looks at the ops of some classes or names, outside fusions."""

    def __init__(
        self, kinds: Sequence[type[Operation] | str], function: Callable[..., Outcome]
    ) -> None:
        self.name = function.__name__
        self.__doc__, self.__module__ = function.__doc__, function.__module__
        self._function = function
        self._names = {kind for kind in kinds if isinstance(kind, str)}
        for name in self._names:
            _check_name(name)
        self._classes = tuple(kind for kind in kinds if not isinstance(kind, str))
        concrete = [kind for kind in self._classes if _is_one_op(kind)]
        names = self._names.union(kind.name for kind in concrete)
        self.op_names = names if len(concrete) == len(self._classes) else None
        parameters = list(inspect.signature(function).parameters)
        self._parameters = parameters[1:]
        if not parameters or parameters[0] in _TOOLS:
            raise TegulaError(f"'{self.name}' must take the op as its first parameter")
        for kind in concrete:
            self._check_parameters(kind)

    def _check_parameters(self, kind: type[Operation]) -> None:
        operands = kind.get_irdl_definition().operands if issubclass(kind, IRDLOperation) else []
        known = [*(name for name, _ in operands), *_TOOLS]
        for parameter in (name for name in self._parameters if name not in known):
            hint = suggestion(parameter, known) or f"; after the op it may take: {', '.join(known)}"
            raise TegulaError(
                f"'{self.name}' takes '{parameter}', which is no operand of '{kind.name}'{hint}"
            )

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        is_candidate = op.name in self._names or isinstance(op, self._classes)
        if not is_candidate or isinstance(op.parent_op(), FusionOp):
            return
        draft = _Draft(op)
        try:
            outcome = self._function(op, **self._arguments(op, rewriter, draft))
        except Decline as reason:
            if rewriter.has_done_action:
                raise TegulaError(f"'{self.name}' declines after it has changed the IR") from None
            explain(op, f"'{self.name}' does not apply to this '{op.name}': {reason}")
            outcome = None
        if outcome is not None and op.parent is None and rewriter.has_done_action:
            raise TegulaError(f"'{self.name}' has erased the op, so it must return None")
        if outcome is op:
            rewriter.notify_op_modified(op)
        elif outcome is not None:
            self._replace(op, members_of(outcome), draft, rewriter)
        if rewriter.has_done_action:
            draft.keep(rewriter)
        else:
            draft.discard()

    def _arguments(
        self, op: Operation, rewriter: PatternRewriter, draft: _Draft
    ) -> dict[str, object]:
        graph = Graph(draft.add)

        def offered(operand: object) -> object:
            if isinstance(operand, Sequence):
                return [offered(each) for each in cast(Sequence[object], operand)]
            value = cast(SSAValue | None, operand)
            return graph.tensor(value) if value and isinstance(value.type, TensorType) else value

        self._check_parameters(type(op))
        builder = draft.builder() if "builder" in self._parameters else None
        tools = {"rewriter": rewriter, "graph": graph, "builder": builder}
        return {name: tools.get(name) or offered(getattr(op, name)) for name in self._parameters}

    def _replace(
        self, op: Operation, outcome: Sequence[object], draft: _Draft, rewriter: PatternRewriter
    ) -> None:
        values = self._values(op, outcome, draft)
        if values and values == list(op.results):
            return
        if draft.uses(op.results):
            raise TegulaError(f"'{self.name}' uses the value that it replaces; use its operands")
        if len(values) != len(op.results):
            counts = f"{len(op.results)} results of '{op.name}' by {len(values)} values"
            raise TegulaError(f"'{self.name}' replaces the {counts}")
        for old, new in zip(op.results, values, strict=True):
            if not _may_replace(old.type, new.type):
                raise TegulaError(
                    f"'{self.name}' replaces a value of {old.type} by one of {new.type}",
                    notes=["to change a type, take `rewriter` and call rewriter.replace"],
                )
        rewriter.replace(op, [], values)

    def _values(self, op: Operation, outcome: Sequence[object], draft: _Draft) -> list[SSAValue]:
        """Those that were returned, or else the results of the last op. New ops join the draft."""
        values, last = list[SSAValue](), list[SSAValue]()
        for item in outcome:
            plain: object = item if isinstance(item, Operation) else getattr(item, "value", item)
            match plain:
                case Operation() as new if new is op:
                    advice = "insert the others with `rewriter`, and return the op alone"
                    raise TegulaError(f"'{self.name}' returns the op among others; {advice}")
                case Operation() as new:
                    draft.add(new)
                    last = list[SSAValue](new.results if op.results else ())
                case SSAValue() as value:
                    values.append(value)
                    if isinstance(value.owner, Operation):
                        draft.add(value.owner)
                case _:
                    raise TegulaError(
                        f"'{self.name}' must return ops, values or tensors, "
                        f"not {type(item).__name__}",
                        notes=["after editing the op in place, return the op itself"],
                    )
        return values or last
