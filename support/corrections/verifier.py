"""xDSL's verifier, with located errors and the dominance check that it lacks."""

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, VerificationContext
from xdsl.irdl.dominance import DominanceInfo
from xdsl.utils.exceptions import DiagnosticException

from ..ir.assumptions import answering_for, recording_guards
from ..ir.locations import error_at, naming

MODULE_CHECKS: list[Callable[[ModuleOp], None]] = []
"""A dialect adds here what no single op can tell. These may rely on each op's being valid."""


def verify(op: Operation) -> None:
    """Check `op` and all within it. Inner ops come first, so an op may rely on its body."""
    if not isinstance(op, ModuleOp):
        with answering_for(op):
            _verify(op, set(op.operands))
        return
    with recording_guards(op):
        _verify(op, set())
        for check in MODULE_CHECKS:
            check(op)


def _verify(op: Operation, visible: set[SSAValue]) -> None:
    for position, operand in enumerate(op.operands):
        if operand not in visible:
            raise error_at(op, f"'{op.name}' uses operand {position} where it is not defined")
    for region in op.regions:
        _verify_region(region, visible)
    try:
        with naming(op):
            op.verify(verify_nested_ops=False)
    except DiagnosticException as error:
        _check_declared_attributes(op)
        raise error_at(op, _invalid(op, error)) from None
    except AttributeError:
        _require_attributes(op)
        raise


def _invalid(op: Operation, error: DiagnosticException) -> str:
    return f"'{op.name}' is invalid: {' '.join(str(error).split())}"


def _check_declared_attributes(op: Operation) -> None:
    """xDSL says what an attribute should be, but not which one it means."""
    if not isinstance(op, IRDLOperation):
        return
    definition = op.get_irdl_definition()
    for name, declared in (definition.properties | definition.attributes).items():
        if isinstance(value := op.get_attr_or_prop(name), Attribute):
            try:
                declared.constr.verify(value, VerificationContext())
            except DiagnosticException as error:
                raise error_at(op, f"{_invalid(op, error)}, for '{name}'") from None


def _require_attributes(op: Operation) -> None:
    """A pass may have put a value of Python's in the place of one, as in `loop.unroll = 4`."""
    stored: dict[str, object] = {**op.properties, **op.attributes}
    for name, value in stored.items():
        if not isinstance(value, Attribute):
            needed = "an attribute of xDSL's, such as an IntegerAttr or a StringAttr"
            raise error_at(op, f"'{op.name}' has {value!r:.40} for '{name}', but needs {needed}")


def _verify_region(region: Region, visible: set[SSAValue]) -> None:
    defining = [block for block in region.blocks if _defined_in(block)]
    dominance = DominanceInfo(region) if defining and len(region.blocks) > 1 else None
    for block in region.blocks:
        above = [d for d in defining if dominance and dominance.strictly_dominates(d, block)]
        inherited = [value for dominator in above for value in _defined_in(dominator)]
        visible.update(inherited, block.args)
        for op in block.ops:
            _verify(op, visible)
            visible.update(op.results)
        if block.is_empty:
            _verify_empty(block)
        visible.difference_update(inherited, _defined_in(block))


def _verify_empty(block: Block) -> None:
    try:
        block.verify()
    except DiagnosticException:
        parent = block.parent_op()
        assert parent is not None
        raise error_at(parent, f"'{parent.name}' has a block without a terminator") from None


def _defined_in(block: Block) -> list[SSAValue]:
    return [*block.args, *(result for op in block.ops for result in op.results)]
