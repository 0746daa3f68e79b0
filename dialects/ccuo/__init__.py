"""`ccuo`, cross-chip unified operators: graphs of operators on tensors, each with a contract."""

from xdsl.ir import Dialect

from .constants import ConstantOp, WeightAttr
from .contract import Contract
from .operators import activations, arithmetic, indexing, linear, norms, reductions, shape
from .ops import OPERATORS, FusionOp, OperatorOp, YieldOp

__all__ = ["ConstantOp", "FusionOp", "OperatorOp", "YieldOp"]

FAMILIES = (arithmetic, activations, shape, indexing, reductions, linear, norms)


def contracts() -> dict[str, type[Contract]]:
    """Every operator's contract, by name."""
    return {name: OPERATORS[name].CONTRACT for name in sorted(OPERATORS)}


def dialect() -> Dialect:
    """The dialect, with all operators that have been defined so far."""
    return Dialect("ccuo", [ConstantOp, FusionOp, YieldOp, *OPERATORS.values()], [WeightAttr])
