"""`ccuo`, cross-chip unified operators: graphs of operators on tensors, each with a contract."""

from xdsl.ir import Dialect

from ...support.lazy import import_all
from . import operators
from .constants import ConstantOp, WeightAttr
from .contract import Contract
from .control import IfOp, WhileOp
from .ops import OPERATORS, FusionOp, OperatorOp, YieldOp

__all__ = ["ConstantOp", "FusionOp", "OperatorOp", "YieldOp"]

FAMILIES = import_all(operators)


def contracts() -> dict[str, type[Contract]]:
    """Every operator's contract, by name."""
    return {name: OPERATORS[name].CONTRACT for name in sorted(OPERATORS)}


def dialect() -> Dialect:
    """The dialect, with all operators that have been defined so far."""
    structure = ConstantOp, FusionOp, IfOp, WhileOp, YieldOp
    return Dialect("ccuo", [*structure, *OPERATORS.values()], [WeightAttr])
