"""Computing at compile time what depends only on constants."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from ...support.ir.ir_types import spec_of
from ...support.tensors.elements import Array
from .constants import ConstantOp, WeightAttr
from .contract import Contract, Fusion, Specs
from .operators.shape import Broadcast
from .ops import OperatorOp

_SMALL_BYTES = 8192  # A constant of this size is never thought of as bloat.
MAX_EXPANDED = 1 << 25  # Elements that broadcasting or repeating a constant may make for a fold.


def constant_source(value: SSAValue) -> ConstantOp | None:
    """The constant that `value` is, or is a broadcast of."""
    owner = value.owner
    while isinstance(owner, OperatorOp) and owner.CONTRACT is Broadcast:
        owner = owner.operands[0].owner
    return owner if isinstance(owner, ConstantOp) else None


def known_array(value: SSAValue) -> Array | None:
    """The elements of a constant, or of a constant's broadcast, which stays unexpanded."""
    source, spec = constant_source(value), spec_of(value)
    return np.broadcast_to(source.array, spec.shape) if source and spec.is_static else None


def known_scalar(value: SSAValue) -> float | None:
    """The number that fills `value`, if it is a literal or a broadcast of one."""
    source = constant_source(value)
    if source is None or isinstance(source.value, WeightAttr) or not spec_of(source.result).count:
        return None
    first = (array := source.array).flat[0]
    return first.item() if array.tobytes() == first.tobytes() * array.size else None


def fold(contract: Contract, operands: Sequence[SSAValue]) -> list[Array] | None:
    """The results, if the operands are known and the results take no more room than they do."""
    if isinstance(contract, Broadcast):  # First, or a chain of them takes quadratic time.
        return None
    sources = [source for operand in operands if (source := constant_source(operand))]
    if len(sources) < len(operands):
        return None
    specs = [spec_of(operand) for operand in operands]
    results, stored = contract.results(specs), sum(spec_of(x.result).count for x in set(sources))
    if not (contract.is_static and all(spec.is_static for spec in (*specs, *results))):
        return None
    room = max(_SMALL_BYTES, sum(spec_of(source.result).nbytes for source in sources))
    if sum(spec.nbytes for spec in results) > room:
        return None
    if _expansion(contract, specs, results, stored) > max(stored, MAX_EXPANDED):
        return None
    return contract.evaluate([array for o in operands if (array := known_array(o)) is not None])


def _expansion(contract: Contract, operands: Specs, results: Specs, stored: int) -> int:
    """About the most elements that the reference works on, of which `stored` are in the model."""
    largest = max(spec.count for spec in (*operands, *results))
    if pads := getattr(contract, "pads", ()):  # A sliding window's first operand is padded.
        largest = max(largest, operands[0].count * math.prod(1 + abs(width) for width in pads))
    if largest > max(stored, _SMALL_BYTES) and contract.fusion == Fusion.CONTRACTION:
        return max(largest, contract.operations(operands))
    return largest
