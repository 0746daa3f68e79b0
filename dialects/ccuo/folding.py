"""Computing at compile time what depends only on constants."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from ...support.elements import Array
from ...support.ir_types import spec_of
from .constants import ConstantOp
from .contract import Contract
from .operators.shape import Broadcast
from .ops import OperatorOp

_SMALL_BYTES = 8192  # A constant of this size is never thought of as bloat.


def _source(value: SSAValue) -> ConstantOp | None:
    owner = value.owner
    if isinstance(owner, OperatorOp) and owner.CONTRACT is Broadcast:
        return _source(owner.operands[0])
    return owner if isinstance(owner, ConstantOp) else None


def known_array(value: SSAValue) -> Array | None:
    """The elements of a constant, or of a constant's broadcast, which stays unexpanded."""
    source = _source(value)
    return None if source is None else np.broadcast_to(source.array, spec_of(value).shape)


def known_scalar(value: SSAValue) -> float | None:
    """The number that fills `value`, if it is a single constant or a broadcast of one."""
    source = _source(value)
    return source.array.item() if source and spec_of(source.result).count == 1 else None


def fold(contract: Contract, operands: Sequence[SSAValue]) -> list[Array] | None:
    """The results, if the operands are known and the results take no more room than they do."""
    sources = [source for operand in operands if (source := _source(operand))]
    if len(sources) < len(operands) or isinstance(contract, Broadcast):
        return None
    room = max(_SMALL_BYTES, sum(spec_of(source.result).nbytes for source in sources))
    if sum(spec.nbytes for spec in contract.results([spec_of(o) for o in operands])) > room:
        return None
    return contract.evaluate([array for o in operands if (array := known_array(o)) is not None])
