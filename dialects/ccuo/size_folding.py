"""Computing at compile time what depends only on sizes and constants, such as a shape."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import OpResult, SSAValue

from ...support.ir.ir_types import spec_of
from ...support.sizes import exact_quotient, is_static
from ...support.tensors.elements import BOOL, I64, Array, Shape, TensorSpec
from .constants import ConstantOp
from .contract import Contract
from .folding import known_array
from .operators.casts import Cast
from .operators.shape import Broadcast
from .operators.sizes import Sizes
from .ops import OperatorOp, build
from .size_arithmetic import POINTWISE, SizeArithmetic, SizeRatio, Symbolic, of_number

_MOST_ELEMENTS = 64  # The pads of a tensor of the greatest rank.
_DEEPEST = 48  # Operators that are followed back from a value.
# All but `concat` move the elements of their first operand. Any others are indices.
_MOVING = frozenset(
    {"reshape", "transpose", "broadcast", "slice", "concat", "split", "tile", "flip", "gather"}
    | {"gather_elements", "gather_nd"}
)
_COMBINERS = {"add": "add", "mul": "mul", "max": "maximum", "min": "minimum"}
_REDUCTIONS = {"reduce_sum": "add", "reduce_prod": "mul", "reduce_max": "max", "reduce_min": "min"}

_Elements: TypeAlias = list[Symbolic]  # In row-major order.
_NewOps: TypeAlias = list[ConstantOp | OperatorOp]


def known_sizes(value: SSAValue, *, may_guard: bool = False) -> list[int] | None:
    """The integers or sizes in a tensor, in row-major order, unless one depends on data.

    What the algebra cannot decide counts as data: a comparison, or whether a float is exact. With
    `may_guard` it is answered from the typical sizes instead, unless one size covers both answers.
    """
    elements = partly_known_sizes(value, may_guard=may_guard)
    known = [element for element in elements or () if element is not None]
    return known if elements is not None and len(known) == len(elements) else None


def partly_known_sizes(value: SSAValue, *, may_guard: bool = False) -> list[int | None] | None:
    """With None for each that depends on data, or is a fraction. None if they are too many."""
    if not _is_small(spec_of(value)):
        return None
    needs_answer = spec_of(value).element == BOOL  # As the condition of a branch does.
    arithmetic = SizeArithmetic(may_guard, indicates=may_guard and not needs_answer)
    elements = _SizeEvaluator(arithmetic).elements(value, _DEEPEST)
    if arithmetic.indicates and any(element is None for element in elements):
        elements = _SizeEvaluator(SizeArithmetic(may_guard)).elements(value, _DEEPEST)
    return [exact_quotient(*x) if isinstance(x, SizeRatio) else x for x in elements]


def source_of(value: SSAValue, position: int) -> tuple[SSAValue, int]:
    """Where an element of a small tensor is, before the operators that only move it."""
    while isinstance(value, OpResult) and isinstance(op := value.op, OperatorOp):
        specs, name = op.operand_specs, op.contract.name
        if name not in _MOVING or not all(map(_is_small, (*specs, *map(spec_of, op.results)))):
            break
        given: list[Any] = [
            [(x, n) for n in range(spec_of(x).count)]
            if name == "concat" or not number
            else partly_known_sizes(x)
            for number, x in enumerate(op.operands)
        ]
        moved: Any = _moved(op.contract, specs, given) if op.contract.is_static else None
        if moved is None:
            break
        value, position = moved[value.index][position]
    return value, position


def fold_sizes(contract: Contract, operands: Sequence[SSAValue]) -> list[_NewOps] | None:
    """For each result, new ops of which the last gives it, if the operands are sizes or constants.

    It adds no guard. Floats are left to run time, and to `known_sizes` if a shape needs them.
    """
    if not any(map(_holds_sizes, operands)) or isinstance(contract, Broadcast):
        return None
    results = contract.results([spec_of(operand) for operand in operands])
    if any(spec.element.is_float or not _is_small(spec) for spec in results):
        return None
    if isinstance(contract, Cast) and contract.element != BOOL and _is_sizes(operands[0]):
        return None  # That is how sizes of another type are written.
    folded = _SizeEvaluator(SizeArithmetic(may_guard=False)).results(contract, operands, depth=3)
    if folded is None or any(element is None for elements in folded for element in elements):
        return None
    return [ops_holding(elements, spec) for elements, spec in zip(folded, results, strict=True)]


def ops_holding(values: Sequence[Any], spec: TensorSpec) -> _NewOps:
    """New ops, of which the last gives a tensor of these integers or sizes."""
    if is_static(*values):
        return [ConstantOp.of(np.array(values, spec.element.dtype).reshape(spec.shape))]
    sizes = build(Sizes(spec.shape, tuple(values)), [])
    return [sizes] if spec.element == I64 else [sizes, build(Cast(spec.element), sizes.results)]


def _is_small(spec: TensorSpec) -> bool:
    return spec.is_static and spec.count <= _MOST_ELEMENTS


def _is_sizes(value: SSAValue) -> bool:
    return isinstance(value.owner, OperatorOp) and value.owner.CONTRACT is Sizes


def _holds_sizes(value: SSAValue) -> bool:
    """Whether it is `ccuo.sizes`, perhaps cast and then broadcast."""
    for wrapper in (Broadcast, Cast):
        if isinstance(value.owner, OperatorOp) and value.owner.CONTRACT is wrapper:
            value = value.owner.operands[0]
    return _is_sizes(value)


class _SizeEvaluator:
    def __init__(self, arithmetic: SizeArithmetic) -> None:
        self._arithmetic = arithmetic
        self._known: dict[SSAValue, _Elements] = {}

    def elements(self, value: SSAValue, depth: int) -> _Elements:
        """Of a small tensor."""
        if value not in self._known:
            self._known[value] = self._computed(value, depth) or [None] * spec_of(value).count
        return self._known[value]

    def _computed(self, value: SSAValue, depth: int) -> _Elements | None:
        if (array := known_array(value)) is not None:
            is_float = spec_of(value).element.is_float
            return [of_number(float(x) if is_float else int(x)) for x in array.flat]
        if not (isinstance(value, OpResult) and isinstance(op := value.op, OperatorOp) and depth):
            return None
        results = self.results(op.contract, op.operands, depth - 1)
        return results[value.index] if results else None

    def results(
        self, contract: Contract, operands: Sequence[SSAValue], depth: int
    ) -> list[_Elements] | None:
        if isinstance(contract, Sizes):
            return [list(contract.values)]
        specs, name = [spec_of(operand) for operand in operands], contract.name
        is_understood = name in POINTWISE or name in _MOVING or name in (*_REDUCTIONS, "reduce")
        if not (is_understood and contract.is_static and all(map(_is_small, specs))):
            return None
        if not all(map(_is_small, results := contract.results(specs))):
            return None
        given = [self.elements(operand, depth) for operand in operands]
        if name in _MOVING:
            return _moved(contract, specs, given)
        if name in POINTWISE:
            rows, apply = zip(*given, strict=True), self._arithmetic.apply
            return [[apply(contract, results[0].element, *row) for row in rows]]
        return self._reduced(contract, specs[0], given[0])

    def _reduced(self, contract: Any, x: TensorSpec, given: _Elements) -> list[_Elements] | None:
        combiner = _REDUCTIONS.get(contract.name) or contract.combiner
        if not (x.element.is_integer and x.count and combiner in _COMBINERS):
            return None
        axes: Shape = contract.axes
        moved = np.moveaxis(_positions(x.shape), axes, range(-len(axes), 0))
        rows: list[list[int]] = moved.reshape(-1, math.prod(x.shape[n] for n in axes)).tolist()
        totals: _Elements = []
        for first, *others in rows:
            totals.append(given[first])
            for position in others:
                pair = totals[-1], given[position]
                totals[-1] = self._arithmetic.combine(_COMBINERS[combiner], x.element, *pair)
        return [totals]


def _positions(shape: Shape, first: int = 0) -> Array:
    return np.arange(first, first + math.prod(shape), dtype=np.int64).reshape(shape)


def _moved(
    contract: Contract, specs: Sequence[TensorSpec], given: Sequence[_Elements]
) -> list[_Elements] | None:
    """The operator's own reference moves the elements' positions."""
    pool: _Elements = []
    arrays: list[Array] = []
    for spec, elements in zip(specs, given, strict=True):
        if not arrays or contract.name == "concat":
            arrays.append(_positions(spec.shape, len(pool)))
            pool += elements
        elif all(type(index) is int for index in elements):
            arrays.append(np.array(elements, np.int64).reshape(spec.shape))
        else:
            return None
    return [[pool[position] for position in moved.flat] for moved in contract.evaluate(arrays)]
