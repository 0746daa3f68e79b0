"""Names the `?` of a function's arguments, and takes in what JAX asserts of them."""

import re
from collections.abc import Mapping
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, TensorType
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.arithmetic import Compare
from ...dialects.ccuo.size_folding import known_sizes
from ...dialects.program.module import functions, input_names
from ...dialects.stablehlo import OPS
from ...passes.graph.editing import operands_of
from ...support.corrections.symbols import lookup
from ...support.errors import TegulaError
from ...support.ir.assumptions import assumptions_of, set_assumptions, specialize
from ...support.ir.ir_types import spec_of, tensor_type
from ...support.ir.locations import blaming
from ...support.ir.rewriting import ancestors, ops_in
from ...support.ir.size_attributes import retype, size_names
from ...support.sizes import Size, evaluated, names_in, require_at_most, require_equal
from ...support.sizes.guards import Assumptions, current_assumptions
from ...support.sizes.size import polynomial_of, size_of
from ...support.sizes.unification import Unifier
from .node import HloNode, Tensors, converts, is_named

_JAX_NAME = "jax.global_constant"  # Of an argument that is given the value of a named size.
_MARK = "tegula.size_name"
_LARGE = 1 << 12  # A size from which on no bound that JAX writes changes an expression.


def name_arguments(function: func.FuncOp) -> None:
    """After the input and the axis, until JAX's names for them are met. A callee keeps its `?`."""
    if function.sym_visibility == StringAttr("private"):
        return
    for argument, stem in zip(function.args, input_names(function), strict=True):
        if isinstance(argument.type, TensorType):
            with blaming(function):
                axes = enumerate(spec_of(argument).shape)
            sizes = (n if is_named(n) else Size.named(f"{stem}.{axis}") for axis, n in axes)
            retype(argument, tensor_type(spec_of(argument).reshaped(tuple(sizes))))
    for call in ops_in(function, func.CallOp):
        _mark_names(call)


def _mark_names(call: func.CallOp) -> None:
    """JAX computes its sizes from the inputs' shapes, and names them as arguments of a call."""
    callee = lookup(call, call.callee)
    attributes = callee.arg_attrs if isinstance(callee, func.FuncOp) else None
    for operand, entry in zip(call.operands, attributes or (), strict=False):
        if isinstance(name := entry.data.get(_JAX_NAME), StringAttr) and name.data.isidentifier():
            mark = OPS["stablehlo.custom_call"]([operand], [], call_target_name=_MARK)
            mark.attributes[_JAX_NAME], mark.location = name, call.location
            Rewriter.insert_op(mark, InsertPoint.before(call))


@converts(f"@{_MARK}")
def take_name(node: HloNode, value: Tensor) -> Tensors:
    """JAX has solved an input's extent `k * name + c` for the name. Its assertions tell the c."""
    *_, module = ancestors(node.op)
    name = cast(StringAttr, node.op.attributes[_JAX_NAME]).data
    size, *_ = known_sizes(value.value, may_guard=True) or [0]
    if len(names := names_in([size])) != 1 or "." not in (old := min(names)):
        return []
    divisors = (x.operands[1] for x in polynomial_of(size).factors() if x.kind == "//")
    k = max((each.constant for each in divisors if each.is_constant), default=1)
    guards = [
        x.condition for x in _assumptions(module).guards if x.condition.difference.names == names
    ]
    allowed = (
        n for n in range(_LARGE, _LARGE + k) if all(x.holds(lambda _, n=n: n) for x in guards)
    )
    if (extent := next(allowed, None)) and name not in size_names(module):
        c = extent - k * evaluated(size, {old: extent})
        _substitute(module, {old: k * Size.named(name) + c})
    return []


def _assumptions(module: Operation) -> Assumptions:
    return current_assumptions() or assumptions_of(module)


def _substitute(module: Operation, sizes: Mapping[str, int]) -> None:
    """Also in the guards that the running pass has yet to write into the module."""
    assumptions = _assumptions(module)
    set_assumptions(module, assumptions)
    specialize(module, sizes)
    assumptions.take_back(0)
    for guard in assumptions_of(module).guards:
        assumptions.add(guard)


def solve_equalities(module: ModuleOp) -> None:
    """Where the inputs' sizes must be equal, write the later by the earlier, with no guard."""
    unifier, assumptions = Unifier(), _assumptions(module)
    shapes = (
        spec_of(x).shape
        for f in functions(module)
        for x in f.args
        if isinstance(x.type, TensorType)
    )
    names = dict.fromkeys(name for shape in shapes for n in shape for name in sorted(names_in([n])))
    for name in sorted(names, key=lambda name: "." in name):  # A name that someone chose stays.
        unifier.fresh(name, is_parameter=True)
    for guard in assumptions.guards:
        difference = guard.condition.difference
        if guard.message and guard.condition.relation == "==" and difference.names <= names.keys():
            unifier.unify(size_of(difference), 0)
    if unifier.solved:
        _substitute(module, {name: unifier.resolved(Size.named(name)) for name in unifier.solved})


@converts("@shape_assertion")
def shape_assertion(node: HloNode, *operands: Tensor) -> Tensors:
    if not operands:
        raise TegulaError("a shape assertion needs a condition")
    _require(operands[0], _message(node, operands[1:]))
    return []


def _message(node: HloNode, values: Tensors) -> str:
    """JAX's own, with the sizes in its gaps."""
    given = node.op.attributes.get("error_message")
    text = given.data if isinstance(given, StringAttr) else "a shape assertion fails"
    sizes = {str(n): known[0] for n, x in enumerate(values) if (known := known_sizes(x.value))}
    text = re.sub(r"\{(\d+)\}", lambda gap: str(sizes.get(gap[1], "?")), text)
    return re.split(r"\. (?:Obtained dimension variables|Please see)", text)[0]


def _require(condition: Tensor, message: str) -> None:
    contract = condition.contract
    sides = [known_sizes(x.value, may_guard=True) for x in operands_of(condition)]
    if isinstance(contract, Compare) and contract.relation != "ne" and all(sides):
        (a,), (b,) = (side or [] for side in sides)
        if contract.relation == "eq":
            require_equal(a, b, message)
        else:
            low, high = (a, b) if contract.relation in ("lt", "le") else (b, a)
            require_at_most(low + (contract.relation in ("lt", "gt")), high, message)
    elif (answer := known_sizes(condition.value, may_guard=True)) is None:
        raise TegulaError(
            "a shape assertion must follow from the inputs' shapes, and not from data"
        )
    elif not all(answer):
        raise TegulaError(message)
