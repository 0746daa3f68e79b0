"""What a mask says about the loops' indices, where it compares them with each other or numbers."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr, i64
from xdsl.ir import Operation, SSAValue

from ...support.maths.affine import Affine
from .memory import AccessOp, StoreOp
from .ops import ApplyOp


def effective_conditions(access: AccessOp) -> list[Affine]:
    """Expressions that are negative wherever the access has an effect.

    A load that is in range needs no mask, but has no effect unless its value is stored.
    """
    own = implied_by(access.mask)
    if isinstance(access, StoreOp):
        return own
    first, *others = [implied_by(store.mask) for store in _stores_fed_by(access)] or [[]]
    return own + [each for each in first if all(each in other for other in others)]


def _stores_fed_by(load: Operation) -> list[StoreOp]:
    """None at all if its value reaches anything but arithmetic and stores."""
    reached, waiting = dict[Operation, None](), [load]
    while waiting:
        for user in (use.operation for result in waiting.pop().results for use in result.uses):
            if not isinstance(user, StoreOp) and user.dialect_name() not in ("arith", "math"):
                return []
            if user not in reached:
                reached[user] = None
                waiting.append(user)
    return [op for op in reached if isinstance(op, StoreOp)]


def implied_by(mask: SSAValue | None) -> list[Affine]:
    """Expressions that are negative where the mask is true."""
    match op := mask and mask.owner:
        case arith.AndIOp():
            return [*implied_by(op.lhs), *implied_by(op.rhs)]
        case arith.CmpiOp():
            left, right = _expression(op.lhs), _expression(op.rhs)
            if left is None or right is None:
                return []
            excess = left - right
            conditions = {
                "slt": [excess],
                "sle": [excess - 1],
                "sgt": [-excess],
                "sge": [-excess - 1],
                "eq": [excess - 1, -excess - 1],
            }
            return conditions.get(arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data], [])
        case _:
            return []


def equivalent_conditions(mask: SSAValue | None) -> list[Affine] | None:
    """Those that are all negative just where the mask is true. None if it tests anything else."""
    if mask is None:
        return []
    if not isinstance(op := mask.owner, arith.AndIOp):
        return implied_by(mask) or None
    left, right = equivalent_conditions(op.lhs), equivalent_conditions(op.rhs)
    return None if left is None or right is None else left + right


def _expression(value: SSAValue) -> Affine | None:
    if value.type not in (i64, IndexType()):  # A narrower type may have wrapped around.
        return None
    match op := value.owner:
        case ApplyOp():
            return op.expressions[0]
        case arith.IndexCastOp():
            return _expression(op.input)
        case arith.ConstantOp(value=IntegerAttr(value=number)):
            return Affine.of(number.data)
        case _:
            return None
