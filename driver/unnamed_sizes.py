"""Shape inference for IR that is written with a bare `?`, as in `tensor<?x384xf32>`.

Each `?` of an argument gets a name after the input and the axis, such as `x.0`. Each other one is
an unknown, which the ops' equations must solve. Vector IR keeps its bare `?`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, FunctionType, MemRefType, ModuleOp, TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.utils.exceptions import DiagnosticException

from ..dialects.ccuo.constraints import equations_of
from ..dialects.ccuo.devices import CallOp
from ..dialects.ccuo.kernel_call import KernelCallOp
from ..dialects.ccuo.operators.shape import Reshape, Slice
from ..dialects.ccuo.ops import OperatorOp
from ..dialects.ccuo.region_ops import FusionOp, IfOp, WhileOp, yielded_by
from ..dialects.program.module import ENTRY, UPDATES, functions, input_names, is_graph
from ..dialects.task import ops as task
from ..dialects.tile.levels import first_lowered_op
from ..dialects.tile.memory import AccessOp
from ..dialects.vector.arguments import declared_spec
from ..lowering.from_linalg.steps import sources_in
from ..lowering.inputs import DIALECTS as INPUT_DIALECTS
from ..passes.graph.inline import InlineCalls
from ..support.corrections.symbols import lookup
from ..support.errors import TegulaError
from ..support.ir.ir_types import UNNAMED, has_named_sizes, is_buffer, reshaped_type, spec_of
from ..support.ir.locations import blaming, error_at, naming
from ..support.ir.records import to_attribute
from ..support.ir.size_attributes import change_sizes, retype, values_of
from ..support.maths.affine import Affine
from ..support.python.annotations import fields_of
from ..support.sizes import Size, is_static
from ..support.sizes.unification import Equation, Unifier
from ..support.tensors.elements import Shape

_SYNTAX = 'name the sizes after the element type, as in tensor<?x?x8xf32, "batch, 2 * n">'


def awaits_conversion(module: ModuleOp) -> bool:
    """Whether it has ops of an input dialect, whose conversion decides its sizes and signature."""
    has_inputs = any(op.dialect_name() in INPUT_DIALECTS for op in module.walk())
    return has_inputs or bool(sources_in(module))


def name_sizes(module: ModuleOp) -> None:
    """In place, before verification, which finds whatever else is wrong."""
    bare = [f for f in functions(module) if _has_bare_size(f) and not _is_vector_ir(f)]
    ops = [op for f in functions(module) for op in f.walk()] if bare else []
    if not bare or awaits_conversion(module) or not all(map(_is_well_formed, ops)):
        return
    if _has_shared_callee(ops, bare):  # Its `?` may stand for another size in each call.
        InlineCalls().apply(Context(), module)
        bare = [f for f in functions(module) if _has_bare_size(f) and not _is_vector_ir(f)]
        ops = [op for f in functions(module) for op in f.walk()]
    unifier = Unifier()
    for function in sorted(bare, key=lambda f: (f.sym_name.data != ENTRY, _is_kernel(f))):
        _introduce_names(function, unifier)
    _solve(ops, unifier)
    for op in ops:
        for equation in _defaults(op, unifier):
            unifier.unify(*equation)
        _solve([op], unifier)
    _solve(ops, unifier)
    inner = [op for function in bare for op in function.body.walk()]
    for op in inner:
        _require_valid(op, unifier)
    for op in (*inner, *bare):
        _require_solved(op, unifier)
    change_sizes(module, unifier.resolved)


def _has_shared_callee(ops: Sequence[Operation], bare: Sequence[func.FuncOp]) -> bool:
    """False if any call does not fit its callee, which verification then reports."""
    calls = [op for op in ops if isinstance(op, func.CallOp)]
    callees = [lookup(call, call.callee) for call in calls]
    for call, callee in zip(calls, callees, strict=True):
        signature = FunctionType.from_lists(call.operand_types, call.result_types)
        if not isinstance(callee, func.FuncOp) or callee.function_type != signature:
            return False
    return any(count > 1 and callee in bare for callee, count in Counter(callees).items())


def _is_shaped(type: Attribute) -> bool:
    return isinstance(type, TensorType | MemRefType)


def _is_bare(type: Attribute) -> bool:
    if has_named_sizes(type):
        return False
    return isinstance(type, TensorType | MemRefType) and DYNAMIC_INDEX in type.get_shape()


def _has_bare_size(function: func.FuncOp) -> bool:
    types = (value.type for op in function.walk() for value in values_of(op))
    return any(map(_is_bare, (*function.function_type.outputs, *types)))


def _is_kernel(function: func.FuncOp) -> bool:
    is_program = any(op.dialect_name() == "task" for op in function.body.walk())
    return not (is_program or is_graph(function) or function.function_type.outputs)


def _is_vector_ir(function: func.FuncOp) -> bool:
    takes_numbers = not all(map(is_buffer, function.args))
    return _is_kernel(function) and bool(takes_numbers or first_lowered_op(function))


def _is_well_formed(op: Operation) -> bool:
    """Whether it has the operands, regions and properties that its class declares."""
    try:
        if isinstance(op, IRDLOperation):
            op.get_irdl_definition().verify(op)
    except DiagnosticException:
        return False
    return True


def _introduce_names(function: func.FuncOp, unifier: Unifier) -> None:
    def named(type: Attribute, stem: str, *, is_parameter: bool = False) -> Attribute:
        if not _is_bare(type):
            return type
        shape = (
            unifier.fresh(f"{stem}.{axis}", is_parameter=is_parameter) if n == UNNAMED else n
            for axis, n in enumerate(spec_of(type).shape)
        )
        return reshaped_type(type, tuple(shape))

    with blaming(function):
        for argument, name in zip(function.args, input_names(function), strict=True):
            retype(argument, named(argument.type, name, is_parameter=True))
        results = [named(x, f"%out{n}") for n, x in enumerate(function.function_type.outputs)]
        arguments = [argument.type for argument in function.args]
        function.function_type = FunctionType.from_lists(arguments, results)
    for number, op in enumerate(function.body.walk()):
        with blaming(op):
            for value in values_of(op):
                retype(value, named(value.type, f"%{value.name_hint or number}"))


def _solve(ops: Sequence[Operation], unifier: Unifier) -> None:
    """What a later op solves may let an earlier one solve more."""
    known = -1
    while known < len(unifier.solved):
        known = len(unifier.solved)
        for op in ops:
            with suppress(TegulaError):
                for equation in _equations(op, unifier):
                    unifier.unify(*equation)


def _shapes(values: Iterable[SSAValue | Attribute]) -> list[Shape]:
    types = (x.type if isinstance(x, SSAValue) else x for x in values)
    return [spec_of(type).shape if _is_shaped(type) else () for type in types]


def _alike(first: Sequence[Shape], *others: Sequence[Shape]) -> Iterator[Equation]:
    for a, b in (pair for other in others for pair in zip(first, other, strict=False)):
        if len(a) == len(b) and UNNAMED not in (*a, *b):
            yield from zip(a, b, strict=True)


def _equations(op: Operation, unifier: Unifier) -> Iterator[Equation]:
    operands, results = _shapes(op.operands), _shapes(op.results)
    match op:
        case OperatorOp():
            specs = [spec_of(result) for result in op.results]
            yield from equations_of(op.contract, op.operand_specs, specs, unifier)
        case FusionOp():
            yield from _alike(operands, _shapes(op.block.args))
            yield from _alike(results, _shapes(op.yielded))
        case IfOp():
            yield from _alike(results, *(_shapes(yielded_by(x)) for x in op.regions))
        case WhileOp():
            rows = [shape[1:] for shape in _shapes(op.stacks)]
            yield from _alike(operands, _shapes(op.block.args), results)
            yield from _alike([*operands, *rows], _shapes(yielded_by(op.body)))
        case func.ReturnOp() if isinstance(function := op.parent_op(), func.FuncOp):
            yield from _alike(operands, _shapes(function.function_type.outputs))
            for shape, entry in zip(operands, function.res_attrs or (), strict=False):
                position = entry.data.get(UPDATES)
                updated = [x for x in function.args if position == to_attribute(x.index)]
                yield from _alike([shape], _shapes(updated))
        case CallOp():
            signature = op.resolve().function_type
            yield from _alike(operands + results, _shapes([*signature.inputs, *signature.outputs]))
        case func.CallOp() if isinstance(callee := lookup(op, op.callee), func.FuncOp):
            signature = callee.function_type
            yield from _alike(operands + results, _shapes([*signature.inputs, *signature.outputs]))
        case KernelCallOp() | task.LaunchOp():
            taken = filter(is_buffer, op.resolve().regions[0].blocks[0].args)
            yield from _alike(operands + results, [declared_spec(x).shape for x in taken])
        case task.CopyOp():
            yield from _alike(operands[:1], operands[1:])
        case AccessOp():
            yield from _loops_over_axes(op)
        case _:
            pass


def _loops_over_axes(access: AccessOp) -> Iterator[Equation]:
    """An axis is as long as a loop whose index is its own."""
    for index, extent in zip(access.expressions, spec_of(access.buffer).shape, strict=False):
        for variable in index.variables():
            if index == Affine.of(variable) and isinstance(variable.extent, Size):
                yield extent, variable.extent


def _defaults(op: Operation, unifier: Unifier) -> list[Equation]:
    """For the unknowns of a view that nothing else decides: it keeps what it can of its operand."""
    if isinstance(op, task.ViewOp):
        source, result = spec_of(op.source), spec_of(op.result)
        is_open = unifier.unknowns_in(result.count)
        return [(op.start + result.nbytes, source.nbytes)] if is_open else []
    if not (isinstance(op, OperatorOp) and op.CONTRACT in (Reshape, Slice) and op.operands):
        return []
    with naming(op):
        contract, old = op.contract, dict(enumerate(spec_of(op.operands[0]).shape))
    new = dict(enumerate(spec_of(op.results[0]).shape))
    axes = [axis for axis, extent in new.items() if unifier.unknowns_in(extent)]
    if isinstance(contract, Slice):
        cuts = dict(enumerate(zip(contract.starts, contract.steps, strict=False)))
        return [(new[axis], old[axis]) for axis in axes if axis in old and cuts.get(axis) == (0, 1)]
    if any(is_static(unifier.resolved(old.get(axis, 0))) for axis in axes):
        return []
    return [(new[axis], old[axis]) for axis in axes[:-1]]


def _require_valid(op: Operation, unifier: Unifier) -> None:
    """A wrong op leaves unknowns, so it comes first. One that is given its shape needs that."""
    is_given = isinstance(op, OperatorOp) and "shape" in fields_of(op.CONTRACT)
    if not (is_given and any(unifier.unknowns_in(n) for x in _shapes(op.results) for n in x)):
        with naming(op):
            list(_equations(op, unifier))


def _require_solved(op: Operation, unifier: Unifier) -> None:
    types = op.function_type.outputs if isinstance(op, func.FuncOp) else op.result_types
    for shape in _shapes(types):
        for axis in (axis for axis, extent in enumerate(shape) if unifier.unknowns_in(extent)):
            message = f"the '?' on axis {axis} of this '{op.name}' does not follow from the inputs"
            raise error_at(op, message, [_SYNTAX])
