"""Brings a module in any input dialect to ours, for what reads or runs it outside a pipeline."""

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation

from ..dialects.program.module import functions
from ..lowering.from_users.conversion import NeededPass
from ..lowering.from_users.custom_ops import RUNNABLE_DIALECTS, is_custom
from ..support.corrections.verifier import verify
from ..support.ir.watching import Watch
from .pipelines import reference_conversion
from .single_pass import run_pass


def _is_foreign(op: Operation) -> bool:
    dialect = op.dialect_name()
    has_tensors = any(isinstance(x.type, TensorType) for x in (*op.operands, *op.results))
    if dialect in ("ccuo", "func"):
        return isinstance(op, func.CallOp) and not has_tensors  # A kernel cannot call.
    return has_tensors or dialect not in RUNNABLE_DIALECTS or is_custom(op)


def _ops_of(module: ModuleOp) -> Iterator[Operation]:
    """A design is not converted."""
    return (op for function in functions(module) for op in function.walk())


def first_foreign_op(module: ModuleOp) -> Operation | None:
    """One that cannot run until it is converted."""
    return next(filter(_is_foreign, _ops_of(module)), None)


def needs_conversion(module: ModuleOp) -> bool:
    """Analyses do not look into a callee, so a call counts too."""
    return any(isinstance(op, func.CallOp) or _is_foreign(op) for op in _ops_of(module))


def convert_inputs(module: ModuleOp) -> list[str]:
    """In place, as `reference` does. Gives the names of the passes that took part."""
    watch, passes = Watch(), reference_conversion()
    for each in passes:
        run_pass(each, module, watch)
    verify(module)
    needed = (finding for finding in watch.findings if isinstance(finding, NeededPass))
    return [each.name for each in (*passes, *needed)]


def converted(module: ModuleOp) -> ModuleOp:
    """The module itself if it needs no conversion, and else a converted copy."""
    if needs_conversion(module):
        convert_inputs(module := module.clone())
    return module
