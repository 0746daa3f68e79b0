"""`ccuo`, cross-chip unified operators: graphs of operators on tensors, each with a contract."""

from xdsl.ir import Dialect

from ...support.corrections.verifier import MODULE_CHECKS
from ...support.ir.size_attributes import SizeAttr
from . import graph as graph  # It loads the operators that all others are written with.
from .bindings import BindSizeOp, verify_bindings
from .constants import ConstantOp, WeightAttr
from .contract import Contract
from .devices import CallOp, ExchangeOp
from .kernel_call import KernelCallOp
from .ops import OperatorOp, all_operators
from .region_ops import FusionOp, IfOp, WhileOp, YieldOp

__all__ = ["ConstantOp", "FusionOp", "IfOp", "KernelCallOp", "OperatorOp", "WhileOp", "YieldOp"]

MODULE_CHECKS.append(verify_bindings)


def contracts() -> dict[str, type[Contract]]:
    """Every operator's contract, by name."""
    return {name: op.CONTRACT for name, op in sorted(all_operators().items())}


def dialect(*, with_operators: bool = True) -> Dialect:
    """The dialect, with all operators that have been defined so far."""
    structure = ConstantOp, FusionOp, IfOp, WhileOp, YieldOp, CallOp, ExchangeOp, KernelCallOp
    operators = all_operators().values() if with_operators else ()
    return Dialect("ccuo", [*structure, BindSizeOp, *operators], [WeightAttr, SizeAttr])
