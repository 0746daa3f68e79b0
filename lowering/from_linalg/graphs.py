"""A function on tensors becomes a graph. Views stay views, and any other op becomes a kernel.

Scalars have no place in a graph, so each kernel computes again those that it uses.
"""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects import arith, cf, func, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.hints import isa

from ...dialects.ccuo.graph import Graph
from ...dialects.ccuo.kernel_call import KernelCallOp
from ...dialects.ccuo.operators.shape import Concat
from ...dialects.program.module import symbol_names
from ...dialects.task.ops import OPERATORS
from ...support.corrections.patterns import convert
from ...support.errors import TegulaError
from ...support.ir.assumptions import recording_guards
from ...support.ir.ir_types import is_buffer, spec_of, tensor_type
from ...support.ir.locations import error_at, inherit_location
from ...support.ir.rewriting import are_equivalent, fresh_name, ops_in, used_by
from ...support.sizes import require_at_most
from ..from_python.tracing import RESULTS
from . import arithmetic
from .builder import FunctionScope, NestBuilder, Pattern, Patterns, sharing
from .indices import conditions_of, mixed, size_of
from .kernels import (
    SOURCE_DIALECTS,
    convert_arguments,
    convert_kernel,
    extracted,
    require_converted,
)
from .memory import array_of, declared_element
from .tensors import HINTS, equate_parts, hinted_tensor
from .tidying import WITHOUT_EFFECT, erase_dead
from .views import RESHAPES, declared_shape, reshaped, view_of

_PATTERNS = Patterns()
_PASS = "tensors-to-ccuo"
_DIALECTS = (*SOURCE_DIALECTS, "arith", "math")


def _is_tensor(value: SSAValue) -> bool:
    return isa(value.type, TensorType)


@_PATTERNS.of("arith.constant")
def constant(op: arith.ConstantOp, builder: NestBuilder) -> None:
    if _is_tensor(op.result):
        elements = Graph(builder.add).constant(array_of(op.value))
        builder.replace(elements.broadcast(spec_of(op.result).shape).value)


@_PATTERNS.of("tensor.empty")
def empty(op: Operation, builder: NestBuilder) -> None:
    """Its elements may be anything. Those that are left as they are, are 0."""
    (result,) = op.results
    shape = tuple(map(size_of, mixed(declared_shape(result), op.operands)))
    zero = Graph(builder.add).constant(np.zeros((), declared_element(result).dtype))
    builder.replace(zero.broadcast(shape).value)


@_PATTERNS.of("tensor.cast")
def cast(op: Operation, builder: NestBuilder) -> None:
    builder.replace(op.operands[0])


@_PATTERNS.of(*HINTS)
def bufferization_hint(op: Operation, builder: NestBuilder) -> None:
    (empty if hinted_tensor(op) is None else cast)(op, builder)


@_PATTERNS.of("cf.assert")
def assertion(op: cf.AssertOp, builder: NestBuilder) -> None:
    """One on sizes becomes a guard."""
    conditions = conditions_of(op.arg)
    if conditions is None or any(condition.terms for condition in conditions):
        raise TegulaError("may compare only sizes in a function on tensors")
    for condition in conditions:
        with recording_guards(builder.module):
            require_at_most(condition.constant, -1, op.msg.data)
    builder.replace()


def _new_shape(op: Operation) -> list[int]:
    if op.name != "tensor.reshape":
        return [size_of(extent) for extent in reshaped(view_of(op.operands[0]), op).shape]
    shape = list(declared_shape(op.results[0]))
    if shape.count(DYNAMIC_INDEX) > 1:
        raise TegulaError("may have one '?' in its result, which the number of elements decides")
    known = math.prod(extent for extent in shape if extent != DYNAMIC_INDEX) or 1
    return [spec_of(op.operands[0]).count // known if n == DYNAMIC_INDEX else n for n in shape]


@_PATTERNS.of(*(f"tensor.{name}" for name in (*RESHAPES, "reshape")))
def reshape(op: Operation, builder: NestBuilder) -> None:
    builder.replace(Graph(builder.add).tensor(op.operands[0]).reshape(_new_shape(op)).value)


@_PATTERNS.of("tensor.concat")
def concat(op: tensor.ConcatOp, builder: NestBuilder) -> None:
    equate_parts(op, builder)
    graph = Graph(builder.add)
    builder.replace(graph.apply(Concat(op.dim.value.data), *map(graph.tensor, op.inputs)).value)


def _sources_of(op: Operation) -> tuple[list[Operation], list[SSAValue]]:
    """The scalar ops that `op` needs, producers first, and the tensors that all of them read."""
    ops: dict[Operation, None] = {}
    tensors: dict[SSAValue, None] = {}
    waiting = [(value, False) for value in reversed(used_by(op))]
    while waiting:
        value, is_ready = waiting.pop()
        if is_buffer(value):
            raise TegulaError("uses a buffer, but its function is on tensors")
        if _is_tensor(value) or not isinstance(owner := value.owner, Operation):
            tensors[value] = None
        elif is_ready:
            ops[owner] = None
        elif owner not in ops:
            waiting += [(value, True), *((operand, False) for operand in owner.operands)]
    return list(ops), list(tensors)


def _outlined(op: Operation) -> tuple[func.FuncOp, list[SSAValue]]:
    scalars, inputs = _sources_of(op)
    block = Block(arg_types=[value.type for value in inputs])
    copies = dict[SSAValue, SSAValue](zip(inputs, block.args, strict=True))
    for value, argument in copies.items():
        argument.name_hint = value.name_hint
    block.add_ops([each.clone(copies) for each in (*scalars, op)])
    block.add_op(func.ReturnOp(*(copies[result] for result in op.results)))
    name, types = op.name.replace(".", "_"), (block.arg_types, op.result_types)
    function = func.FuncOp(name, types, Region(block), "private")
    inherit_location(function, op.location)
    return function, inputs


def _without_unread(kernel: func.FuncOp, inputs: Sequence[SSAValue]) -> list[SSAValue]:
    """Of some tensors only the shape matters."""
    unread = [argument for argument in kernel.args[: len(inputs)] if not argument.uses]
    positions = {argument.index for argument in unread}
    entries = [x for n, x in enumerate(kernel.arg_attrs or ()) if n not in positions]
    kernel.arg_attrs = ArrayAttr(entries)
    for argument in unread:
        kernel.body.block.erase_arg(argument)
    kernel.update_function_type()
    return [value for position, value in enumerate(inputs) if position not in positions]


def _outlining(added: Sequence[RewritePattern]) -> Pattern:
    def outline(op: Operation, builder: NestBuilder) -> None:
        if op.dialect_name() not in _DIALECTS or not (
            op.regions or any(map(_is_tensor, op.results))
        ):
            return
        module, (kernel, inputs) = builder.module, _outlined(op)
        kernel.sym_name = StringAttr(fresh_name(kernel.sym_name.data, symbol_names(module)))
        module.body.block.add_op(kernel)  # So that its equations of sizes reach the graph.
        convert_kernel(kernel, added, _PASS)
        kernel.attributes.pop(RESULTS, None)
        kernel.attributes[OPERATORS] = StringAttr(op.name)
        inputs = _without_unread(kernel, inputs)
        types = [tensor_type(spec_of(argument)) for argument in kernel.args[len(inputs) :]]
        call = builder.add(KernelCallOp(kernel, inputs, types))
        builder.replace(
            *(
                new if _is_tensor(old) else builder.add(extracted(new, old.type)).results[0]
                for old, new in zip(op.results, call.results, strict=True)
            )
        )

    return Pattern(outline, None)


def _return_tensors(end: Operation) -> None:
    for position, value in enumerate(end.operands):
        if not isa(value.type, TensorType | MemRefType):
            types = [TensorType(value.type, [])]
            wrapped = tensor.FromElementsOp.create(operands=[value], result_types=types)
            wrapped.location = end.location
            Rewriter.insert_op(wrapped, InsertPoint.before(end))
            end.operands[position] = wrapped.result


def convert_graph(function: func.FuncOp, added: Sequence[RewritePattern]) -> None:
    """In place. `added` are a user's patterns."""
    module, end = function.parent_op(), function.body.block.last_op
    assert isinstance(module, ModuleOp) and end is not None
    if any(map(is_buffer, (*function.args, *end.operands))):
        raise error_at(function, "a function may be on tensors or on buffers, but not on both")
    convert_arguments(function, to_buffers=False)
    _return_tensors(end)
    known = set(module.ops)
    own = sharing(FunctionScope(), arithmetic.PATTERNS, _PATTERNS)
    convert(function, [*added, *own, _outlining(added)])
    function.update_function_type()
    erase_dead(function, (*WITHOUT_EFFECT, "ccuo.broadcast", "ccuo.constant", KernelCallOp.name))
    require_converted(function, _PASS, (*_DIALECTS, "tile"))
    _keep_distinct(function, [op for op in module.ops if op not in known])


def _keep_distinct(graph: func.FuncOp, kernels: Sequence[Operation]) -> None:
    """Equal kernels compile once, and one that is not called does not."""
    distinct: dict[Attribute, list[func.FuncOp]] = {}
    for call in ops_in(graph, KernelCallOp):
        if (kernel := call.resolve()) in kernels:
            alike = distinct.setdefault(kernel.function_type, [])
            if twin := next((x for x in alike if are_equivalent(x.body, kernel.body)), None):
                call.callee = SymbolRefAttr(twin.sym_name)
            else:
                alike.append(kernel)
    kept = {kernel for alike in distinct.values() for kernel in alike}
    for kernel in kernels:
        if kernel not in kept:
            Rewriter.erase_op(kernel)
