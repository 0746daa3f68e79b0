"""Tells whether a model generates its output token by token."""

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.operators.arithmetic import Compare
from ...dialects.ccuo.operators.attending import Attending
from ...dialects.ccuo.operators.rearranging import Trilu
from ...dialects.ccuo.operators.shape import Broadcast
from ...dialects.ccuo.ops import OperatorOp, contract_of
from ...dialects.program.module import functions
from ...dialects.program.state_attributes import has_varying_state
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in, origins
from ...support.tensors.elements import Array, Shape
from .nests import VIEWS, fusion_class


def is_decoder(module: ModuleOp) -> bool:
    """Whether its state grows, or some attention is causal or has values that leave as a cache."""
    if any(map(has_varying_state, functions(module))):
        return True
    returned = {y for op in ops_in(module, func.ReturnOp) for x in op.operands for y in _viewed(x)}
    for op in (op for op in ops_in(module, OperatorOp) if issubclass(op.CONTRACT, Attending)):
        if _is_causal(op) or not returned.isdisjoint(_viewed(op.operands[2])):
            return True
    return False


def _is_causal(op: OperatorOp) -> bool:
    """By its attribute, or by a triangle of queries and keys that its mask is made from."""
    if isinstance(contract := op.contract, Attending) and contract.causal:
        return True
    queries, keys = (spec.shape[2] for spec in op.operand_specs[:2])
    parts = (x for maker in origins(op.operands[3])[0] for x in maker.results)
    return any(_is_triangle(x, (queries, keys)) for x in parts)


def _is_triangle(value: SSAValue, sides: Shape) -> bool:
    """A stored one may be larger than the `sides` that a call cuts from it."""
    contract, op = contract_of(value), value.owner
    if isinstance(op, OperatorOp) and isinstance(contract, Compare):
        is_order = contract.relation not in ("eq", "ne") and spec_of(value).shape[-2:] == sides
        return is_order and {_varying_axes(x) for x in op.operands} == {(-2,), (-1,)}
    if isinstance(op, ConstantOp) and op.array.ndim > 1 and op.array.size:
        return _hides_what_is_ahead(op.array[(0,) * (op.array.ndim - 2)])
    return isinstance(contract, Trilu)


def _hides_what_is_ahead(matrix: Array) -> bool:
    """Whether the diagonal that ends in the last element borders on a corner of one value."""
    (rows, columns), hidden = matrix.shape, matrix[0, -1]
    if not 1 < rows <= columns or (matrix.diagonal(columns - rows) == hidden).any():
        return False
    ahead = (row[first:] for first, row in enumerate(matrix, columns - rows + 1))
    return all((part == hidden).all() for part in ahead)


def _varying_axes(value: SSAValue) -> tuple[int, ...]:
    """Those of the last two along which it is not repeated."""
    while isinstance(op := value.owner, OperatorOp) and op.CONTRACT is Broadcast:
        value = op.operands[0]
    shape = (1, 1, *spec_of(value).shape)
    return tuple(axis for axis in (-2, -1) if shape[axis] != 1)


def _viewed(value: SSAValue) -> Iterator[SSAValue]:
    """The value, and those that it is a view of."""
    yield value
    while isinstance(op := value.owner, Operation) and fusion_class(op) in VIEWS and op.operands:
        yield (value := op.operands[0])
