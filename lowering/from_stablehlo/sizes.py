"""Names the `?` of a function's arguments, and takes in what JAX asserts of them."""

import re

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, TensorType
from xdsl.ir import BlockArgument

from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.arithmetic import Compare
from ...dialects.ccuo.size_folding import known_sizes
from ...dialects.program.module import functions, input_names
from ...dialects.stablehlo import StablehloOp
from ...passes.graph.editing import operands_of
from ...support.corrections.symbols import lookup
from ...support.errors import TegulaError
from ...support.ir.assumptions import assumptions_of, set_assumptions, specialize
from ...support.ir.ir_types import reshaped_type, spec_of
from ...support.ir.locations import blaming
from ...support.ir.rewriting import ops_in
from ...support.ir.size_attributes import retype
from ...support.sizes import Size, names_in, require_at_most, require_equal
from ...support.sizes.guards import current_assumptions
from ...support.sizes.size import size_of
from ...support.sizes.unification import Unifier
from .node import Node, Tensors, converts, is_named

_JAX_NAME = "jax.global_constant"  # Of an argument that is given the value of a named size.


def name_arguments(function: func.FuncOp) -> None:
    """As JAX calls them, or else after the input and the axis. A callee keeps its `?`."""
    if function.sym_visibility == StringAttr("private"):
        return
    known = _names_in_jax(function)
    for argument, stem in zip(function.args, input_names(function), strict=True):
        if isinstance(argument.type, TensorType):
            with blaming(function):
                shape = spec_of(argument).shape
            names = (known.get((argument, axis), f"{stem}.{axis}") for axis in range(len(shape)))
            sizes = (n if is_named(n) else Size.named(x) for n, x in zip(shape, names, strict=True))
            retype(argument, reshaped_type(argument.type, tuple(sizes)))


def _names_in_jax(function: func.FuncOp) -> dict[tuple[BlockArgument, int], str]:
    """JAX reads the sizes off the arguments, and passes them on under their names."""
    names: dict[tuple[BlockArgument, int], str] = {}
    for call in ops_in(function, func.CallOp):
        callee = lookup(call, call.callee)
        attributes = callee.arg_attrs if isinstance(callee, func.FuncOp) else None
        for operand, entry in zip(call.operands, attributes or (), strict=False):
            op, name = operand.owner, entry.data.get(_JAX_NAME)
            while isinstance(op, StablehloOp) and op.name == "stablehlo.convert":
                op = op.operands[0].owner
            is_size = isinstance(op, StablehloOp) and op.name == "stablehlo.get_dimension_size"
            if is_size and isinstance(name, StringAttr) and name.data.isidentifier():
                names[op.operands[0], op.get("dimension")] = name.data
    return names


def solve_equalities(module: ModuleOp) -> None:
    """Where the inputs' sizes must be equal, write the later by the earlier, with no guard."""
    unifier, assumptions = Unifier(), current_assumptions() or assumptions_of(module)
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
        set_assumptions(module, assumptions)
        specialize(module, {name: unifier.resolved(Size.named(name)) for name in unifier.solved})
        assumptions.take_back(0)
        for guard in assumptions_of(module).guards:
            assumptions.add(guard)


@converts("custom_call")
def custom_call(node: Node, *operands: Tensor) -> Tensors | None:
    match node.get("call_target_name"), operands:
        case "shape_assertion", (condition, *values):
            _require(condition, _message(node, values))
            return []
        case "Sharding" | "LayoutConstraint" | "annotate_device_placement", (x,):
            return [x]
        case _:
            return None


def _message(node: Node, values: Tensors) -> str:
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
