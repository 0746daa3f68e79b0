"""Brings a module in any input dialect to ours, for what reads or runs it outside a pipeline."""

from collections.abc import Iterator
from itertools import chain

from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, ModuleOp, TensorType
from xdsl.ir import Operation
from xdsl.traits import IsTerminator

from ..dialects.program.module import functions
from ..lowering.from_linalg.steps import LoopsToTile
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


def _beyond_vector_ir(module: ModuleOp) -> Iterator[Operation]:
    """A loop nest in `scf` and `memref` runs as it is, unless it has one of these ops."""
    for nest in LoopsToTile().roots(module):
        assert isinstance(nest, func.FuncOp)
        from ..lowering.to_llvm.module import ENTRIES  # Imports llvmlite.

        ops = (op for op in nest.body.walk() if op.dialect_name() in ("memref", "scf"))
        yield from (op for op in ops if op.name not in ENTRIES and not op.has_trait(IsTerminator))
        if nest.function_type.outputs or IndexType() in nest.function_type.inputs:
            yield nest


def first_foreign_op(module: ModuleOp) -> Operation | None:
    """One that cannot run until it is converted."""
    return next(chain(filter(_is_foreign, _ops_of(module)), _beyond_vector_ir(module)), None)


def needs_conversion(module: ModuleOp) -> bool:
    """Analyses do not look into a callee, so a call counts too."""
    has_calls = any(isinstance(op, func.CallOp) for op in _ops_of(module))
    return has_calls or first_foreign_op(module) is not None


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
