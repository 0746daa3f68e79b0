"""Lets a user's pattern lower an op to a kernel."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, TensorType
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from ...dialects.ccuo.kernel_call import KernelCallOp
from ...dialects.ccuo.region_ops import FusionOp
from ...dialects.program.module import functions, symbol_names
from ...dialects.task.ops import OPERATORS
from ...passes.loop.schedule import Kernel
from ...support.errors import TegulaError, require
from ...support.ir.assumptions import assumptions_of, set_assumptions, specialize
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import blaming, error_at
from ...support.ir.rewriting import ancestors, are_equivalent, fresh_name
from ...support.sizes import Size
from ...support.sizes.guards import Assumptions, demand
from ..from_python.tracing import RESULTS


def replace_with_kernel(op: Operation, kernel: Kernel, rewriter: PatternRewriter) -> None:
    """In a pattern, replace an op of a graph with a call of `kernel`, which becomes a launch.

    The kernel takes the op's operands and gives its results, as one from
    `trace(function, *op.operands)` does. It may have been scheduled. Its sizes may have names of
    their own, which are solved from the op's types.
    """
    require(op, Operation, "replace_with_kernel takes an op first")
    require(kernel, Kernel, "replace_with_kernel takes a kernel, as from kernel.trace")
    require(rewriter, PatternRewriter, "replace_with_kernel takes the pattern's rewriter")
    if not all(isinstance(each, TensorType) for each in (*op.operand_types, *op.result_types)):
        raise error_at(op, f"'{op.name}' must take and give only tensors to become a kernel")
    if isinstance(op.parent_op(), FusionOp):
        remedy = "register the pattern with into=\"ccuo-to-tile\", or run it before 'fuse'"
        raise error_at(op, f"this '{op.name}' is in a fusion, which is one kernel", [remedy])
    function = kernel.function.clone()
    with blaming(op):
        _take_sizes(function, op)
    function.sym_visibility = StringAttr("private")
    function.attributes.pop(RESULTS, None)
    function.attributes[OPERATORS] = StringAttr(op.name.removeprefix("ccuo."))
    module = next(each for each in ancestors(op) if isinstance(each, ModuleOp))
    call = rewriter.insert(KernelCallOp(_added(module, function), op.operands, op.result_types))
    try:
        call.verify_()
    except TegulaError as error:
        raise error_at(op, f"'{op.name}' {error.message}") from None
    rewriter.replace(op, [], call.results)


def _take_sizes(kernel: func.FuncOp, op: Operation) -> None:
    """Give the kernel the graph's sizes in place of its own, and the graph the kernel's guards."""
    values: dict[str, int] = {}
    for argument, tensor in zip(kernel.args, (*op.operands, *op.results), strict=False):
        for own, extent in zip(spec_of(argument).shape, spec_of(tensor).shape, strict=False):
            if isinstance(own, Size) and own.name:
                values.setdefault(own.name, extent)
    specialize(kernel, values)
    for guard in assumptions_of(kernel).guards:
        demand(guard.condition, guard.message or "the kernel was traced for other sizes")
    set_assumptions(kernel, Assumptions())


def _added(module: ModuleOp, kernel: func.FuncOp) -> func.FuncOp:
    """Equal kernels compile once."""
    for known in functions(module):
        if known.attributes == kernel.attributes and are_equivalent(known.body, kernel.body):
            return known
    kernel.sym_name = StringAttr(fresh_name(kernel.sym_name.data, symbol_names(module)))
    module.body.block.add_op(kernel)
    return kernel
