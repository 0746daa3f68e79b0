"""Tells whether a model generates its output token by token."""

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects.ccuo.operators.attention import Attending
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import functions
from ...dialects.program.state_attributes import has_varying_state
from ...support.ir.rewriting import ops_in
from .nests import VIEWS, fusion_class


def is_decoder(module: ModuleOp) -> bool:
    """Whether its state grows, or some attention is causal or has values that leave as a cache."""
    if any(map(has_varying_state, functions(module))):
        return True
    returned = {y for op in ops_in(module, func.ReturnOp) for x in op.operands for y in _viewed(x)}
    for op in (op for op in ops_in(module, OperatorOp) if issubclass(op.CONTRACT, Attending)):
        is_causal = isinstance(contract := op.contract, Attending) and contract.causal
        if is_causal or not returned.isdisjoint(_viewed(op.operands[2])):
            return True
    return False


def _viewed(value: SSAValue) -> Iterator[SSAValue]:
    """The value, and those that it is a view of."""
    yield value
    while isinstance(op := value.owner, Operation) and fusion_class(op) in VIEWS and op.operands:
        yield (value := op.operands[0])
