"""Runs a kernel on tensors: each statement for all its iterations, and then the next.

That is loop distribution. It is right if two accesses to a buffer, of which one writes, can meet
only within one iteration of the loops around both.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith, func
from xdsl.ir import Block, Operation, SSAValue

from ....dialects.ccuo.folding import known_scalar
from ....dialects.ccuo.graph import Graph, Tensor
from ....dialects.ccuo.operators.creation import Iota
from ....dialects.ccuo.operators.linear import accumulator_for
from ....dialects.ccuo.operators.shape import Slice
from ....dialects.tile.indexed import variable
from ....dialects.tile.indexing import value_of
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ....dialects.tile.ops import ApplyOp
from ....dialects.tile.scalars import constant_value, identity
from ....support.ir.ir_types import element_of, spec_of
from ....support.ir.rewriting import ops_in
from ....support.maths.affine import Affine, Var
from ....support.sizes import is_static, upper_bound
from ....support.tensors.elements import BF16, BOOL, F16, I8, I64, TensorSpec
from .elementwise import as_operator, unsigned
from .reductions import contracted, is_contraction, reduced
from .terms import Axes, NoOperator, Term, extent_of, pointwise

_MOST_PARTIAL_STORES = 4  # Each becomes a pass over its whole buffer.
_WIDENED = {BF16, F16, I8}  # By `matmul`, to 32 bits.
_COMBINING = {"add": "add", "mul": "mul", "max": "maximum", "min": "minimum"}


def _loops(op: Operation) -> list[Affine]:
    """The indices of those around it that have more than one iteration."""
    return [variable(loop.index) for loop in loops_around(op) if loop.trips != 1]


def _simplified(expression: Affine) -> Affine:
    return expression.substitute({x.key: 0 for x in expression.variables() if x.extent == 1})


def _private_axes(buffer: BufferOp) -> list[Affine]:
    """The loops around a buffer, in which it is another in each iteration.

    They are in the order of the axes to which its contents go, so that nothing is transposed.
    """
    loops, stores = _loops(buffer), ops_in(buffer.parent or buffer, StoreOp)
    indices = (index for store in reversed(stores) for index in store.expressions)
    order = (Affine.of(var) for index in indices for var in index.variables())
    return [axis for axis in dict.fromkeys([*order, *loops]) if axis in loops] if loops else []


def _index(access: AccessOp) -> list[Affine]:
    owner = access.buffer.owner
    private = _private_axes(owner) if isinstance(owner, BufferOp) else []
    return [*private, *map(_simplified, access.expressions)]


def _require_distributable(accesses: Sequence[AccessOp]) -> None:
    for first, second in itertools.combinations(accesses, 2):
        if isinstance(first, StoreOp) or isinstance(second, StoreOp):
            pairs = zip(_index(first), _index(second), strict=True)
            apart = {
                Affine.of(x) for a, b in pairs if a == b and len(a.terms) == 1 for x in a.terms
            }
            if not set(_loops(first)) & set(_loops(second)) <= apart:
                raise NoOperator("one iteration depends on another")


class _AxisRange(NamedTuple):
    """What an access touches of one axis."""

    start: int
    step: int
    axis: Affine
    """It has no terms if the index is a constant."""


def _ranges(access: AccessOp, shape: Sequence[int]) -> list[_AxisRange]:
    ranges: list[_AxisRange] = []
    for index, extent in zip(_index(access), shape, strict=True):
        is_linear = all(isinstance(x, Var) and is_static(c) for x, c in index.terms.items())
        if not is_linear or not all(
            isinstance(value_of(x).owner, Block) for x in index.variables()
        ):
            raise NoOperator("an index depends on data, or has a division")
        if not index.is_within(extent):
            raise NoOperator("an index may be out of range")
        match list(index.terms.items()):
            case [(var, step)]:
                ranges.append(_AxisRange(index.constant, step, Affine.of(var)))
            case terms if len(terms) <= 2 and all(step > 0 for _, step in terms):
                ranges.append(_AxisRange(index.constant, 1, index - index.constant))
            case _:
                raise NoOperator("one of its indices is a sum of loops, but no sliding window")
    variables = [var for each in ranges for var in each.axis.variables()]
    if len(set(variables)) < len(variables):
        raise NoOperator("it takes a diagonal")
    return ranges


def _part(whole: Tensor, ranges: Sequence[_AxisRange]) -> Term:
    shape = tuple(extent_of(each.axis) for each in ranges)
    starts, steps = tuple(x.start for x in ranges), tuple(x.step for x in ranges)
    if shape != whole.shape or any(step != 1 for step in steps):
        whole = whole.apply(Slice(shape, starts, steps))
    axes = [each.axis for each in ranges if each.axis.terms]
    return Term(whole.reshape(map(extent_of, axes)).cast(whole.element.signless), axes)


def _with_part(whole: Tensor, ranges: Sequence[_AxisRange], part: Tensor) -> Tensor:
    if part.shape == whole.shape:
        return part
    before = tuple(each.start for each in ranges)
    after = tuple(n - x.start - extent_of(x.axis) for n, x in zip(whole.shape, ranges, strict=True))
    number = known_scalar(whole.value)
    if number is not None and float(number) == number:
        return part.op("pad", before=before, after=after, value=float(number))
    is_new = whole.graph.scalar(True, BOOL).broadcast(part.shape)
    is_new, part = (x.op("pad", before=before, after=after) for x in (is_new, part))
    return is_new.where(part, whole)


class Evaluation:
    """Raises `NoOperator`, or a contract's error, at what it cannot express."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._buffers: dict[SSAValue, Tensor] = {}
        self._terms: dict[SSAValue, Term] = {}
        self._partial_stores = 0

    def call(self, kernel: func.FuncOp, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The contents of the kernel's other arguments afterwards."""
        outputs = kernel.args[len(inputs) :]
        accesses = ops_in(kernel, AccessOp)
        for buffer in dict.fromkeys(access.buffer for access in accesses):
            _require_distributable([access for access in accesses if access.buffer is buffer])
        self._buffers.update(zip(kernel.args, inputs, strict=False))
        self._buffers.update((output, self._blank(spec_of(output))) for output in outputs)
        for op in kernel.body.walk():
            self._graph.location = op.location
            self._run(op)
        return [self._buffers[output] for output in outputs]

    def _blank(self, spec: TensorSpec) -> Tensor:
        return self._graph.constant(np.zeros((), spec.element.dtype)).broadcast(spec.shape)

    def _run(self, op: Operation) -> None:
        match op:
            case ForOp():
                if op.conditions or upper_bound(op.trips) < 1:
                    raise NoOperator(f"the loop '{op.label.data}' is not rectangular")
            case BufferOp():
                spec = spec_of(op.result)
                shape = (*map(extent_of, _private_axes(op)), *spec.shape)
                self._buffers[op.result] = self._blank(spec.reshaped(shape))
            case AccessOp() if op.mask:
                raise NoOperator("an access has a mask")
            case LoadOp():
                whole = self._buffers[op.buffer]
                self._terms[op.result] = _part(whole, _ranges(op, whole.shape))
            case StoreOp():
                self._store(op)
            case arith.ConstantOp():
                self._terms[op.result] = Term(self._graph.constant(constant_value(op)), ())
            case ApplyOp():
                self._terms[op.result] = self._counted(_simplified(op.expressions[0]), op)
            case func.ReturnOp():
                pass
            case _ if op.dialect_name() not in ("arith", "math"):
                raise NoOperator(f"no operator is '{op.name}'")
            case _ if not _is_summed_product(op):
                self._terms[op.results[0]] = self._computed(op)
            case _:
                pass

    def _term(self, value: SSAValue, user: Operation) -> Term:
        if isinstance(value.owner, Block):
            return self._counted(_simplified(variable(value)), user)
        return self._terms[value]

    def _computed(self, op: Operation) -> Term:
        operands = [self._term(operand, op) for operand in op.operands]
        return pointwise(functools.partial(as_operator, op), operands, _loops(op))

    def _counted(self, index: Affine, user: Operation) -> Term:
        """The value of an index expression."""
        variables = list(dict.fromkeys(index.variables()))
        if not variables:
            return Term(self._graph.scalar(index.constant, I64), ())

        def term(var: Var) -> Term:
            if isinstance(value_of(var).owner, Operation):
                return self._terms[value_of(var)]
            axis = Affine.of(var)
            return Term(self._graph.apply(Iota((extent_of(axis),))), [axis])

        def value(*tensors: Tensor) -> Tensor:
            return index.evaluate(dict(zip(variables, tensors, strict=True)).__getitem__)

        return pointwise(value, [term(var) for var in variables], _loops(user))

    def _store(self, op: StoreOp) -> None:
        whole = self._buffers[op.buffer]
        ranges = _ranges(op, whole.shape)
        if any(each.step != 1 or len(each.axis.terms) > 1 for each in ranges):
            raise NoOperator("it stores with a stride, or in tiles")
        kept = [each.axis for each in ranges if each.axis.terms]
        dropped = [loop for loop in _loops(op) if loop not in kept]
        if op.combiner:
            new = self._accumulated(op, op.combiner, _part(whole, ranges), dropped)
        elif dropped:
            raise NoOperator("it stores to one element again and again")
        else:
            new = self._term(op.value, op)
        if new.is_outer and isinstance(op.buffer.owner, BufferOp) and _loops(op.buffer.owner):
            raise NoOperator("it has a temporary that would be far larger than its operands")
        shape, new = (
            tuple(extent_of(x.axis) for x in ranges),
            new.changed(lambda x: x.cast(whole.element)),
        )
        part = new.over(kept).reshape(shape) if new.axes else new.tensor.broadcast(shape)
        self._partial_stores += part.shape != whole.shape
        if self._partial_stores > _MOST_PARTIAL_STORES:
            raise NoOperator("it writes its buffers piece by piece")
        self._buffers[op.buffer] = _with_part(whole, ranges, part)

    def _accumulated(self, op: StoreOp, combiner: str, old: Term, dropped: Axes) -> Term:
        element, product = spec_of(op.buffer).element, op.value.owner
        if element.kind == "unsigned":
            raise NoOperator("it accumulates unsigned integers")
        total: Term | None = None
        if isinstance(product, Operation) and _is_summed_product(product):
            x, y = self._factors(product)
            if dropped and is_contraction(x, y, dropped):
                total = contracted(x, y, old.axes).changed(lambda sums: sums.cast(element))
            else:
                self._terms[op.value] = self._computed(product)
        if total is None:
            term = self._term(op.value, op)
            total = reduced(term, combiner, old.axes, dropped) if dropped else term
        if dropped and known_scalar(self._buffers[op.buffer].value) == identity(combiner, element):
            return total
        return Term(total.over(old.axes).op(_COMBINING[combiner], old.tensor), old.axes)

    def _factors(self, product: Operation) -> list[Term]:
        """Before they are widened, if that is just how `matmul` widens them."""
        element, casts = element_of(product.results[0].type), [x.owner for x in product.operands]
        wide = [self._term(operand, product) for operand in product.operands]
        widenings = [
            x for x in casts if isinstance(x, arith.ExtFOp | arith.ExtSIOp | arith.ExtUIOp)
        ]
        narrow = [self._term(cast.input, cast) for cast in widenings]
        elements = {term.tensor.element for term in narrow}
        if len(narrow) < 2 or len(elements) > 1 or not elements <= _WIDENED:
            return wide
        if accumulator_for(*elements) != element:
            return wide
        pairs = zip(narrow, widenings, strict=True)
        return [x.changed(unsigned) if isinstance(op, arith.ExtUIOp) else x for x, op in pairs]


def _is_summed_product(op: Operation) -> bool:
    """Such a product is never formed by itself, since it may be as large as the loops are long."""
    user = op.results[0].get_user_of_unique_use() if op.results else None
    is_summed = isinstance(user, StoreOp) and user.combiner == "add"
    return is_summed and isinstance(op, arith.MulfOp | arith.MuliOp)
