"""A function on buffers becomes a kernel, which takes only buffers and returns nothing."""

from collections.abc import Sequence

from xdsl.dialects import func, tensor
from xdsl.dialects.builtin import IntegerAttr, MemRefType, TensorType, UnitAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.hints import isa

from ...dialects.program.module import NAME, input_names
from ...dialects.structured.linalg import SoftmaxOp
from ...dialects.tile.memory import BufferOp
from ...passes.conversion import left_behind
from ...support.corrections.patterns import convert
from ...support.ir.ir_types import element_of, is_buffer, memref_type, tensor_type
from ...support.ir.labels import add_argument, name_hint, set_label
from ...support.ir.locations import blaming, inherit_location
from ...support.ir.size_attributes import retype, size_names
from ...support.tensors.elements import TensorSpec
from ..from_python.tracing import RESULTS
from . import IMPORTED, arithmetic, memory, nests, scalars, structured, tensors
from .builder import FunctionScope, NestBuilder, Patterns, sharing
from .indices import size_of
from .sizes import argument_specs, equate_factors
from .tidying import tidy
from .views import VIEWS, view_of

_PATTERNS = Patterns()
_TABLES = tensors, arithmetic, scalars, memory, nests, structured
SOURCE_DIALECTS = ("affine", "bufferization", "builtin", "linalg", "memref", "scf", "tensor")


def extracted(array: SSAValue, type: Attribute) -> Operation:
    """The one element of an array without axes."""
    return tensor.ExtractOp.create(operands=[array], result_types=[type])


def convert_arguments(function: func.FuncOp, *, to_buffers: bool) -> None:
    """Each becomes a dense array with named sizes. A number is taken from one without axes."""
    with blaming(function):
        specs = argument_specs(function)
    for argument, spec in zip(function.args, specs, strict=True):
        old, uses = argument.type, list(argument.uses)
        retype(argument, memref_type(spec) if to_buffers else tensor_type(spec))
        if not isa(old, MemRefType | TensorType) and uses:
            extract = extracted(argument, old)
            inherit_location(extract, function.location)
            Rewriter.insert_op(extract, InsertPoint.at_start(function.body.block))
            for use in uses:
                use.operation.operands[use.index] = extract.results[0]


@_PATTERNS.of("func.return")
def results(op: func.ReturnOp, builder: NestBuilder) -> None:
    """Each becomes a further argument. A buffer of the kernel's own simply is that argument."""
    kernel, values = op.parent_op(), list(op.operands)
    assert isinstance(kernel, func.FuncOp)
    if not values:
        return
    given = [entry.data.get(NAME) for entry in kernel.res_attrs or ()] + [None] * len(values)
    for position, name in enumerate(given[: len(values)]):
        value = op.operands[position]
        label = name_hint(getattr(name, "data", "")) or f"out{position if len(values) > 1 else ''}"
        view = view_of(value) if is_buffer(value) else None
        shape = tuple(map(size_of, view.shape)) if view else ()
        spec = TensorSpec(shape, view.element if view else element_of(value.type))
        argument = add_argument(kernel, memref_type(spec), builder.scope.label(label))
        if isinstance(value.owner, BufferOp):
            value.replace_all_uses_with(argument)
        elif view:
            builder.copy(view, view_of(argument))
        else:
            builder.store(value, view_of(argument), ())
    kernel.res_attrs, kernel.attributes[RESULTS] = None, IntegerAttr(len(values), i64)
    builder.add(func.ReturnOp())
    builder.replace()


def _has_several_nests(function: func.FuncOp) -> bool:
    return sum(bool(op.regions) or isinstance(op, SoftmaxOp) for op in function.body.ops) > 1


def require_converted(function: func.FuncOp, culprit: str, dialects: Sequence[str]) -> None:
    """An op of another dialect may yet be lowered by a user's pattern."""

    def advice(op: Operation) -> str:
        return f"to lower '{op.name}', add a pattern with register(pattern, into=\"{culprit}\")"

    ops = [op for op in function.body.walk() if op.dialect_name() in dialects]
    # What is in an op, or only serves it, would go with it.
    outer = [op for op in ops if op.parent_op() not in ops]
    if left := [op for op in outer if op.name not in VIEWS] or outer:
        raise left_behind(f"'{culprit}'", left, advice)


def convert_kernel(
    function: func.FuncOp, added: Sequence[RewritePattern], culprit: str = "loops-to-tile"
) -> None:
    """In place. `added` are a user's patterns for the pass `culprit`."""
    names = [name_hint(name) or "arg" for name in input_names(function)]
    scope = FunctionScope(
        set(), _has_several_nests(function), last_uses=tensors.last_uses(function)
    )
    named = set(size_names(function))
    convert_arguments(function, to_buffers=True)
    for argument, name in zip(function.args, names, strict=True):
        set_label(argument, scope.label(name))
    tables = (module.PATTERNS for module in _TABLES)
    convert(function, [*added, *sharing(scope, *tables, _PATTERNS)])
    function.update_function_type()
    tidy(function)
    equate_factors(function, set(size_names(function)) - named)
    require_converted(function, culprit, SOURCE_DIALECTS)
    function.attributes[IMPORTED] = UnitAttr()
