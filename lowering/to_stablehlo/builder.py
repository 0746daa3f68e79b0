"""Writes StableHLO, and chooses an op's dynamic form wherever it has a symbolic size.

The types that it makes still name their sizes, as those of `ccuo` do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Block, Operation, Region, SSAValue

from ...dialects.stablehlo import OPS, StablehloOp
from ...dialects.structured.tensor import ReshapeOp
from ...dialects.tile.scalars import identity
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of, tensor_type
from ...support.maths.shapes import with_axis
from ...support.sizes import Size, is_static, larger, smaller
from ...support.sizes.polynomial import Factor
from ...support.sizes.size import size_of
from ...support.tensors.elements import BOOL, I32, I64, Array, Element, Shape, TensorSpec, convert
from .sizes import SizeSources

Operand: TypeAlias = "HloValue | float"
"""A number or a size takes the type of the value that it meets."""

_COMBINERS = {"add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}
_ON_BOOLEANS = {"add": "or", "mul": "and", "max": "or", "min": "and"}


@dataclass(frozen=True)
class HloBuilder:
    insert: Callable[[Operation], object]
    sources: SizeSources
    for_iree: bool
    """Whether to do without what IREE cannot compile."""

    def op(
        self,
        name: str,
        operands: Iterable[HloValue],
        results: Iterable[TensorSpec],
        regions: Sequence[Region] = (),
        **properties: Any,
    ) -> list[HloValue]:
        """The name is that of an op of `stablehlo`, unless it says its dialect."""
        kind = OPS[name if "." in name else f"stablehlo.{name}"]
        types = list(map(tensor_type, results))
        self.insert(op := kind([x.ssa for x in operands], types, regions, **properties))
        return self.values(op.results)

    def value(self, ssa: SSAValue) -> HloValue:
        return HloValue(self, ssa)

    def values(self, ssas: Iterable[SSAValue]) -> list[HloValue]:
        return list(map(self.value, ssas))

    def region(
        self, arguments: Iterable[TensorSpec], body: Callable[..., Iterable[HloValue]]
    ) -> Region:
        """`body` is given the region's builder and its arguments, and gives what it returns."""
        block = Block(arg_types=map(tensor_type, arguments))
        inner = replace(self, insert=block.add_op)
        inner.op("return", list(body(inner, *inner.values(block.args))), [])
        return Region(block)

    def reducer(self, combiner: str | None, element: Element) -> Region:
        """The body of a reduction or a scatter. Without a combiner the new element wins."""

        def body(_: HloBuilder, old: HloValue, new: HloValue) -> list[HloValue]:
            return [old.combine(combiner, new) if combiner else new]

        return self.region([TensorSpec((), element)] * 2, body)

    def constant(self, array: Array) -> HloValue:
        return self.op("constant", [], [TensorSpec.of(array)], value=array)[0]

    def scalar(self, number: Any, element: Element = I64) -> HloValue:
        """Of a number or a size."""
        if isinstance(number, Size):
            return number.polynomial.fold(self._factor).convert(element)
        return self.constant(convert(np.array(number), element))

    def _factor(self, factor: Factor) -> HloValue:
        if factor.kind == "name":
            return self._named_size(factor.name)
        a, b = map(size_of, factor.operands)
        if factor.kind == "//":
            return self.scalar(a).floor_divide(larger(b, 1))
        return self.scalar(a).combine(factor.kind, b)

    def _named_size(self, name: str) -> HloValue:
        if name in self.sources.bindings:
            return self.value(self.sources.bindings[name].value)
        if name in self.sources.formulas:
            return self.scalar(self.sources.formulas[name])
        if name not in self.sources.axes:
            note = f"give it a value, with --dim {name}=N"
            raise TegulaError(
                f"needs the size '{name}', which no input's shape gives", notes=[note]
            )
        argument, axis = self.sources.axes[name]
        source = self.value(argument)
        if self.for_iree:  # IREE cannot measure an unsigned tensor.
            source = source.bitcast(source.element.signless)
        extent = source.op("get_dimension_size", (), I32, dimension=axis).convert(I64)
        # Without a lower bound, its analysis of ranges overflows and takes offsets for 0.
        return extent.combine("max", 0) if self.for_iree else extent

    def vector(self, sizes: Iterable[int]) -> HloValue:
        """Of i64, as the dynamic ops take their shapes."""
        if is_static(*(sizes := tuple(sizes))):
            return self.constant(np.array(sizes, np.int64))
        parts = [
            self.vector([size]) if is_static(size) else self.scalar(size).reshape((1,))
            for size in sizes
        ]
        return concatenate(parts, 0)

    def full(self, number: Any, spec: TensorSpec) -> HloValue:
        return self.scalar(number, spec.element).broadcast(spec.shape, ())

    def iota(self, shape: Shape, axis: int) -> HloValue:
        name, extents = ("iota", []) if is_static(*shape) else ("dynamic_iota", [shape])
        result = TensorSpec(shape, I64)
        return self.op(name, map(self.vector, extents), [result], iota_dimension=axis)[0]


@dataclass(frozen=True, eq=False)
class HloValue:
    """A tensor, whose methods write ops with StableHLO's meaning, or none if nothing changes."""

    builder: HloBuilder
    ssa: SSAValue

    @property
    def spec(self) -> TensorSpec:
        return spec_of(self.ssa)

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def element(self) -> Element:
        return self.spec.element

    @property
    def fill(self) -> Array | None:
        """The one number that all its elements are known to be."""
        if not isinstance(op := self.ssa.owner, StablehloOp):
            return None
        if op.name.endswith("broadcast_in_dim"):
            return self.builder.value(op.operands[0]).fill
        return op.get("value") if op.name == "stablehlo.constant" and not self.shape else None

    def within(self, builder: HloBuilder) -> HloValue:
        """For use in that builder's region."""
        return replace(self, builder=builder)

    def op(
        self, name: str, shape: Shape, element: Element, *others: HloValue, **properties: Any
    ) -> HloValue:
        """An op with one result, and this as its first operand."""
        (made,) = self.builder.op(name, [self, *others], [TensorSpec(shape, element)], **properties)
        return made

    # Elementwise.

    def like(self, other: Operand) -> HloValue:
        return other if isinstance(other, HloValue) else self.builder.full(other, self.spec)

    def map(self, name: str, *others: Operand) -> HloValue:
        return self.op(name, self.shape, self.element, *map(self.like, others))

    def combine(self, combiner: str, other: Operand) -> HloValue:
        return self.map((_ON_BOOLEANS if self.element == BOOL else _COMBINERS)[combiner], other)

    def __add__(self, other: Operand) -> HloValue:
        return self.map("add", other)

    def __sub__(self, other: Operand) -> HloValue:
        return self.map("subtract", other)

    def __mul__(self, other: Operand) -> HloValue:
        return self.map("multiply", other)

    def __and__(self, other: Operand) -> HloValue:
        return self.map("and", other)

    def __or__(self, other: Operand) -> HloValue:
        return self.map("or", other)

    def __lt__(self, other: Operand) -> HloValue:
        return self.compare("lt", other)

    def __ge__(self, other: Operand) -> HloValue:
        return self.compare("ge", other)

    def compare(self, relation: str, other: Operand) -> HloValue:
        """With a NaN only `ne` holds."""
        direction = relation.upper()
        return self.op(
            "compare", self.shape, BOOL, self.like(other), comparison_direction=direction
        )

    def select(self, if_true: Operand, if_false: Operand) -> HloValue:
        typed = if_true if isinstance(if_true, HloValue) else if_false
        assert isinstance(typed, HloValue)
        sides = typed.like(if_true), typed.like(if_false)
        return self.op("select", typed.shape, typed.element, *sides)

    def seeming_to_use(self, other: HloValue) -> HloValue:
        """A copy, which no compiler can tell from a choice between the two."""
        never = self.builder.scalar(False, BOOL).map("optimization_barrier")
        return never.broadcast(self.shape, ()).select(other, self)

    def floor_divide(self, positive: Operand) -> HloValue:
        divisor = self.like(positive)
        return (self < 0).select(self - divisor + 1, self).map("divide", divisor)

    def convert(self, element: Element) -> HloValue:
        if element == self.element:
            return self
        own = self.element
        if not element.is_float and own.bits < element.bits:
            # IREE folds a zero extension into a product, which then extends the sign.
            if own == BOOL:
                return self.select(self.builder.full(1, self.spec.retyped(element)), 0)
            if own.kind == "unsigned":
                return self.bitcast(own.signless).convert(element) & own.limits[1]
        return self.op("convert", self.shape, element)

    def bitcast(self, element: Element) -> HloValue:
        if element == self.element:
            return self
        if self.fill is not None:
            return self.builder.full(self.fill.view(element.dtype), self.spec.retyped(element))
        return self.op("bitcast_convert", self.shape, element)

    # Shapes.

    def reshape(self, shape: Shape) -> HloValue:
        if shape == self.shape:
            return self
        if is_static(*shape, *self.shape):
            return self.op("reshape", shape, self.element)
        extents = self.builder.vector(shape)
        if not self.builder.for_iree:
            return self.op("dynamic_reshape", shape, self.element, extents)
        source = self.bitcast(self.element.signless)
        result = tensor_type(source.spec.reshaped(shape))
        self.builder.insert(op := ReshapeOp(source.ssa, extents.ssa, result))
        return self.builder.value(op.result).bitcast(self.element)

    def transpose(self, permutation: Sequence[int]) -> HloValue:
        if list(permutation) == sorted(permutation):
            return self
        shape = tuple(self.shape[axis] for axis in permutation)
        return self.op("transpose", shape, self.element, permutation=permutation)

    def broadcast(self, shape: Shape, axes: Sequence[int]) -> HloValue:
        """Its own axes become `axes` of the result, which must rise."""
        if shape == self.shape:
            return self
        if is_static(*shape):
            return self.op("broadcast_in_dim", shape, self.element, broadcast_dimensions=axes)
        kept = [n for n, axis in enumerate(axes) if self.shape[n] == shape[axis]]
        return self.op(
            "dynamic_broadcast_in_dim",
            shape,
            self.element,
            self.builder.vector(shape),
            broadcast_dimensions=axes,
            known_expanding_dimensions=[n for n in range(len(axes)) if n not in kept],
            known_nonexpanding_dimensions=kept,
        )

    def slice(self, shape: Shape, starts: Shape = (), strides: Shape = ()) -> HloValue:
        """By default from the start, by steps of 1."""
        if shape == self.shape:
            return self
        starts, strides = starts or (0,) * len(shape), strides or (1,) * len(shape)
        axes = zip(starts, shape, strides, self.shape, strict=True)
        limits = [at + n if by == 1 else smaller(at + n * by, end) for at, n, by, end in axes]
        if is_static(*self.shape, *shape, *starts):
            bounds = {"start_indices": starts, "limit_indices": limits, "strides": strides}
            return self.op("slice", shape, self.element, **bounds)
        vectors = map(self.builder.vector, (starts, limits, strides))
        return self.op("real_dynamic_slice", shape, self.element, *vectors)

    def pad(self, number: float, before: Shape, after: Shape) -> HloValue:
        """A negative amount takes elements away."""
        if not any((*before, *after)):
            return self
        shape = tuple(map(sum, zip(before, self.shape, after, strict=True)))
        fill, amounts = self.builder.scalar(number, self.element), (before, after, [0] * len(shape))
        if is_static(*before, *after):
            names = "edge_padding_low", "edge_padding_high", "interior_padding"
            return self.op(
                "pad", shape, self.element, fill, **dict(zip(names, amounts, strict=True))
            )
        return self.op("dynamic_pad", shape, self.element, fill, *map(self.builder.vector, amounts))

    def reduce(self, combiner: str, axes: Sequence[int]) -> HloValue:
        if not axes:
            return self
        shape = tuple(extent for axis, extent in enumerate(self.shape) if axis not in axes)
        start = self.builder.scalar(identity(combiner, self.element), self.element)
        body = self.builder.reducer(combiner, self.element)
        return self.op("reduce", shape, self.element, start, regions=[body], dimensions=axes)


def concatenate(parts: Sequence[HloValue], axis: int) -> HloValue:
    first, *others = parts
    shape = with_axis(first.shape, axis, sum(part.shape[axis] for part in parts))
    return (
        first.op("concatenate", shape, first.element, *others, dimension=axis) if others else first
    )
