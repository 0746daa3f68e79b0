"""Writes graphs as NumPy-style expressions, for importers, decompositions and passes."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Block, Operation, SSAValue

from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.numbering import ValueNumbers
from ...support.ir.rewriting import fresh_name
from ...support.maths.shapes import common_shape
from ...support.sizes import Size, is_static, names_in, upper_bound
from ...support.sizes.guards import current_assumptions
from ...support.tensors.elements import I64, Array, Element, Shape, TensorSpec, convert, element_for
from .bindings import BindSizeOp, bound_in
from .constants import ConstantOp
from .contract import Contract, Elementwise
from .folding import constant_source, fold, known_scalar
from .operators.arithmetic import Add, Div, Mul, Pow, Sub
from .operators.casts import Cast
from .operators.linear import Matmul
from .operators.shape import Broadcast, Reshape, Transpose
from .operators.sizes import Sizes
from .ops import build, contract_fields, contract_named, contract_of
from .size_folding import fold_sizes, known_sizes, ops_holding
from .tolerance import working_type

TensorLike: TypeAlias = "Tensor | Array | float"


@dataclass(eq=False)
class Graph:
    """Hands each new op to `insert`. Operators on constants are folded instead."""

    insert: Callable[[Operation], object]
    location: LocationAttr = field(default_factory=UnknownLoc)
    """The origin of the ops that are made next."""
    open_blocks: list[Block] = field(default_factory=list[Block])
    """Those of the branches and loops that are being written, innermost last."""

    def __post_init__(self) -> None:
        self._bindings: dict[BindSizeOp, Block | None] = {}
        self._numbers = ValueNumbers()

    def add(self, op: Operation) -> tuple[Tensor, ...]:
        """Constants stay outside all branches and loops, so that any of those can use them."""
        op.location = self.location
        is_nested = self.open_blocks and not isinstance(op, ConstantOp)
        (self.open_blocks[-1].add_op if is_nested else self.insert)(op)
        return tuple(map(self.tensor, op.results))

    def tensor(self, value: SSAValue) -> Tensor:
        return Tensor(self, value)

    def constant(self, array: Array) -> Tensor:
        """A constant, or if it is large a weight. An array that could still change is copied."""
        op = ConstantOp.of(np.array(array) if np.asarray(array).flags.writeable else array)
        return self.add(op)[0]

    def scalar(self, number: Any, element: Element) -> Tensor:
        if isinstance(number, Size):
            return self.apply(Sizes((), (number,))).cast(element)
        return self.constant(convert(np.array(number), element))

    def bind_size(self, x: Tensor, stem: str = "size") -> int:
        """The one integer in x as a size, under a new name unless it has one or is known."""
        if x.spec.count != 1 or x.element.is_float:
            raise TegulaError(f"a size must be one integer, but is {x.spec}")
        x = x.reshape(()).cast(I64)
        if (size := self.bound_size(x)) is not None:
            return size
        op = BindSizeOp(fresh_name(stem, self._size_names(x.value)), x.value)
        self._bindings[op] = self.open_blocks[-1] if self.open_blocks else None
        if self.open_blocks and (assumptions := current_assumptions()):
            assumptions.local_names.add(op.size_name.data)
        self.add(op)
        return op.size

    def bound_size(self, x: Tensor) -> int | None:
        """The size that a scalar of i64 is known to be here, if any."""
        if known := known_sizes(x.value):
            return known[0]
        for op, block in self._bindings.items():
            is_visible = block is None or block in self.open_blocks
            if is_visible and self._numbers[op.value] == self._numbers[x.value]:
                return op.size
        return None

    def _size_names(self, near: SSAValue) -> set[str]:
        """Those of the function that is being written."""
        home = near.owner if isinstance(near.owner, Block) else near.owner.parent
        names = {op.size_name.data for op in self._bindings}
        for block in filter(None, (home, *self.open_blocks[:1])):
            while (op := block.parent_op()) and op.dialect_name() == "ccuo" and op.parent:
                block = op.parent
            names.update(bound_in(block), *(names_in(spec_of(x).shape) for x in block.args))
        return names

    def apply_all(self, contract: Contract, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        values = [operand.value for operand in operands]
        op = build(contract, values)
        if (arrays := fold(contract, values)) is not None:
            op.erase()
            return tuple(map(self.constant, arrays))
        if (folded := fold_sizes(contract, values)) is not None:
            op.erase()
            return tuple(map(self._add_all, folded))
        return self.add(op)

    def sizes(self, values: Sequence[int]) -> Tensor:
        """A vector of i64. It is a constant if they are all integers."""
        return self._add_all(ops_holding(values, TensorSpec((len(values),), I64)))

    def _add_all(self, ops: Sequence[Operation]) -> Tensor:
        *_, (last,) = map(self.add, ops)
        return last

    def apply(self, contract: Contract, *operands: Tensor) -> Tensor:
        (result,) = self.apply_all(contract, operands)
        return result

    def broadcasting(self, contract: Contract, *operands: Tensor) -> Tensor:
        """Apply `contract` to the operands, broadcast to a common shape as NumPy would."""
        shape = common_shape([operand.shape for operand in operands])
        return self.apply(contract, *(operand.broadcast(shape) for operand in operands))


@dataclass(frozen=True)
class Tensor:
    """A value of a graph. Its methods add no op where they would change nothing."""

    graph: Graph
    value: SSAValue

    def __repr__(self) -> str:
        return f"<a tensor of {self.spec}>"

    @property
    def spec(self) -> TensorSpec:
        return spec_of(self.value)

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def element(self) -> Element:
        return self.spec.element

    @property
    def contract(self) -> Contract | None:
        """The operator that computes this tensor, with its attributes."""
        return contract_of(self.value)

    @property
    def array(self) -> Array:
        """The elements of a constant or a weight, read-only. This pins the sizes in its shape."""
        if (source := constant_source(self.value)) is None:
            raise TegulaError("this tensor is not a constant, so its elements are not known")
        return np.broadcast_to(source.array, tuple(map(int, self.shape)))

    @property
    def stored(self) -> Array:
        """Like `array`, but before any broadcast, which operators on tensors apply again."""
        source = constant_source(self.value)
        return source.array if source else self.array

    @property
    def number(self) -> float:
        """The one number that fills a constant."""
        if (number := known_scalar(self.value)) is None:
            raise TegulaError("this tensor is not a constant that is filled with one number")
        return number

    def apply(self, contract: Contract) -> Tensor:
        return self.graph.apply(contract, self)

    def op(self, name: str, /, *others: TensorLike, **attributes: Any) -> Tensor:
        """Apply the operator of this name to this tensor and `others`, broadcasting if it may."""
        contract = contract_named(name)(**contract_fields(attributes))
        apply = self.graph.broadcasting if isinstance(contract, Elementwise) else self.graph.apply
        return apply(contract, self, *map(self._like, others))

    def _like(self, other: TensorLike) -> Tensor:
        """A number or an array becomes a constant of this tensor's element type."""
        if isinstance(other, Tensor):
            return other
        is_checked = not (self.element.is_float or isinstance(other, Size))
        if is_checked and (convert(np.array(other), self.element) != other).any():
            raise TegulaError(f"a tensor of {self.element} cannot take {other}; cast it first")
        return self.graph.scalar(other, self.element)

    def combine(self, contract: Contract, other: TensorLike) -> Tensor:
        """Apply a binary operator, broadcasting."""
        return self.graph.broadcasting(contract, self, self._like(other))

    def __add__(self, other: TensorLike) -> Tensor:
        return self.combine(Add(), other)

    def __sub__(self, other: TensorLike) -> Tensor:
        return self.combine(Sub(), other)

    def __mul__(self, other: TensorLike) -> Tensor:
        return self.combine(Mul(), other)

    def __truediv__(self, other: TensorLike) -> Tensor:
        return self.combine(Div(), other)

    __radd__, __rmul__ = __add__, __mul__
    __array_ufunc__ = None  # So that an array on the left of an operator defers to these.

    def __rsub__(self, other: TensorLike) -> Tensor:
        return self._like(other) - self

    def __rtruediv__(self, other: TensorLike) -> Tensor:
        return self._like(other) / self

    def __pow__(self, other: TensorLike) -> Tensor:
        return self.combine(Pow(), other)

    def __neg__(self) -> Tensor:
        return self.op("neg")

    def __abs__(self) -> Tensor:
        return self.op("abs")

    def __mod__(self, other: TensorLike) -> Tensor:
        return self.op("mod", other)

    def __floordiv__(self, other: TensorLike) -> Tensor:
        return self.op("floor_div", other)

    def __and__(self, other: TensorLike) -> Tensor:
        return self.op("bit_and", other)

    def __or__(self, other: TensorLike) -> Tensor:
        return self.op("bit_or", other)

    def __xor__(self, other: TensorLike) -> Tensor:
        return self.op("bit_xor", other)

    def __invert__(self) -> Tensor:
        return self.op("bit_not")

    def __lshift__(self, other: TensorLike) -> Tensor:
        return self.op("shift_left", other)

    def __rshift__(self, other: TensorLike) -> Tensor:
        return self.op("shift_right", other)

    def compare(self, relation: str, other: TensorLike) -> Tensor:
        """`eq`, `ne`, `lt`, `le`, `gt` or `ge`. `==` asks whether two tensors are one value."""
        return self.op("compare", other, relation=relation)

    def __lt__(self, other: TensorLike) -> Tensor:
        return self.compare("lt", other)

    def __le__(self, other: TensorLike) -> Tensor:
        return self.compare("le", other)

    def __gt__(self, other: TensorLike) -> Tensor:
        return self.compare("gt", other)

    def __ge__(self, other: TensorLike) -> Tensor:
        return self.compare("ge", other)

    def where(self, if_true: TensorLike, if_false: TensorLike) -> Tensor:
        """Choose by this condition, broadcasting. A number takes the type of the other side."""
        typed = if_true if isinstance(if_true, Tensor) else if_false
        if not isinstance(typed, Tensor):
            raise TegulaError("'where' needs a tensor on at least one side")
        return self.op("select", typed._like(if_true), typed._like(if_false))

    def reduce(self, combiner: str, axes: Iterable[int], *, keepdims: bool = False) -> Tensor:
        """Combine along `axes` with add, mul, max or min."""
        axes = tuple(axes)
        result = self.op("reduce", combiner=combiner, axes=axes)
        return result.reshape(self.shape_keeping(axes)) if keepdims else result

    def shape_keeping(self, axes: Container[int]) -> Shape:
        """The shape of a reduction that leaves `axes` in place, with an extent of 1."""
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(self.shape))

    def widened(self) -> Tensor:
        """In the type that kernels compute in."""
        return self.cast(working_type(self.element))

    def __matmul__(self, other: TensorLike) -> Tensor:
        return matmul(self, self._like(other))

    def cast(self, element: Element | str) -> Tensor:
        to = element_for(element)
        return self if to == self.element else self.apply(Cast(to))

    def reshape(self, shape: Iterable[int]) -> Tensor:
        """One extent may be -1, for whatever the others leave."""
        shape = tuple(shape)
        if shape.count(-1) == 1 and upper_bound(rest := -math.prod(shape)) > 0:
            count = self.spec.count
            if not is_static(count, rest) or count % rest == 0:
                shape = tuple(count // rest if extent == -1 else extent for extent in shape)
        return self if shape == self.shape else self.apply(Reshape(shape))

    def broadcast(self, shape: Shape) -> Tensor:
        return self if shape == self.shape else self.apply(Broadcast(shape))

    def transpose(self, permutation: Iterable[int]) -> Tensor:
        order = tuple(permutation)
        return self if order == tuple(range(self.spec.rank)) else self.apply(Transpose(order))


def matmul(a: Tensor, b: Tensor, result: Element | None = None) -> Tensor:
    """`a @ b` by NumPy's rules for vectors and leading axes, by default in a's type."""
    if 0 in (a.spec.rank, b.spec.rank):
        raise TegulaError(f"a matrix product needs at least vectors, but has {a.spec} and {b.spec}")
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.spec.rank > 1 else ()
    a = a.reshape((*a.shape[:-2], math.prod(rows), a.shape[-1]))
    b = b if columns else b.reshape((*b.shape, 1))
    batch = common_shape([a.shape[:-2], b.shape[:-2]])
    if math.prod(b.shape[:-2]) == 1:  # All of a's rows meet one matrix, so this is a single GEMM.
        a, b = a.reshape((math.prod(a.shape[:-1]), a.shape[-1])), b.reshape(b.shape[-2:])
    else:
        a, b = a.broadcast(batch + a.shape[-2:]), b.broadcast(batch + b.shape[-2:])
    return a.graph.apply(Matmul(), a, b).cast(result or a.element).reshape(batch + rows + columns)


def times_transposed(x: Tensor, weight: Tensor) -> Tensor:
    """x times the transposed weight, not yet rounded to x's type."""
    return matmul(x, weight.transpose((1, 0)), working_type(x.element))
