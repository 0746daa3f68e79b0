"""The operators for which StableHLO has an op of its own, and the kernels of all the others."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from xdsl.dialects.builtin import ArrayAttr

from ...dialects.ccuo.contract import Anchor, Contract, Inlinable
from ...dialects.ccuo.kernels.ranking import key_of, key_type
from ...dialects.ccuo.operators.borders import Pad
from ...dialects.ccuo.operators.convolution import Conv
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.operators.pooling import ReduceWindow
from ...dialects.ccuo.operators.scattering import Scatter
from ...dialects.ccuo.operators.shape import Broadcast, Concat, Reshape, Slice
from ...dialects.ccuo.operators.sizes import Sizes
from ...dialects.ccuo.operators.sorting import Argsort, Sort, Topk
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.tolerance import working_type
from ...dialects.ccuo.windows import SlidingWindow
from ...dialects.stablehlo import ConvDimensions, DotDimensions
from ...dialects.stablehlo.attributes import PrecisionAttr
from ...dialects.tile import dsl
from ...dialects.tile.scalars import identity
from ...support.ir.ir_types import spec_of
from ...support.maths.shapes import with_axis
from ...support.sizes import at_most, is_static, larger, smaller
from ...support.tensors.elements import I64, TensorSpec
from .builder import HloBuilder, HloValue, concatenate
from .kernels import translate_traced

_Export: TypeAlias = Callable[..., HloValue | Sequence[HloValue] | None]
"""From a builder, a contract and its operands to its results, or to None if it declines."""

_EXPORTS: dict[type[Contract], _Export] = {}


def _exports(*contracts: type[Contract]) -> Callable[[_Export], _Export]:
    def register(export: _Export) -> _Export:
        _EXPORTS.update(dict.fromkeys(contracts, export))
        return export

    return register


def export_primitive(
    builder: HloBuilder, contract: Contract, *operands: HloValue
) -> Sequence[HloValue]:
    results = contract.results([operand.spec for operand in operands])
    if not any(result.count for result in results):
        return [builder.full(0, result) for result in results]
    export = _EXPORTS.get(type(contract))
    if export and (made := export(builder, contract, *operands)):
        return [made] if isinstance(made, HloValue) else made

    def kernel(*buffers: dsl.Buffer) -> None:
        sources, sinks = buffers[: len(operands)], buffers[len(operands) :]
        if isinstance(contract, Anchor):
            contract.kernel(sources, sinks)
            return
        for index in dsl.points(sinks[0].shape):
            sinks[0][index] = cast(Inlinable, contract).element_at(sources, index)

    return translate_traced(builder, kernel, operands, results)


def _applied(contract: Contract, x: HloValue) -> HloValue:
    return export_primitive(x.builder, contract, x)[0]


def _result(contract: Contract, *operands: HloValue) -> TensorSpec:
    return contract.results([operand.spec for operand in operands])[0]


@_exports(Sizes)
def sizes(builder: HloBuilder, contract: Sizes) -> HloValue:
    return builder.vector(contract.values).reshape(contract.shape)


@_exports(Reshape)
def reshape(_: HloBuilder, contract: Reshape, x: HloValue) -> HloValue:
    return x.reshape(contract.shape)


@_exports(Broadcast)
def broadcast(_: HloBuilder, contract: Broadcast, x: HloValue) -> HloValue:
    rank = len(contract.shape)
    return x.broadcast(contract.shape, range(rank - x.spec.rank, rank))


@_exports(Concat)
def concat(_: HloBuilder, contract: Concat, *parts: HloValue) -> HloValue:
    return concatenate([part for part in parts if part.spec.count], contract.axis)


@_exports(Slice)
def slice_(_: HloBuilder, contract: Slice, x: HloValue) -> HloValue | None:
    if not is_static(*contract.steps):
        return None
    if backward := [axis for axis, step in enumerate(contract.steps) if step < 0]:
        x = x.op("reverse", x.shape, x.element, dimensions=backward)
    starts: list[int] = []
    for axis, (start, extent) in enumerate(zip(contract.starts, x.shape, strict=True)):
        start = extent - 1 - start if axis in backward else start
        may_be_empty = not at_most(1, contract.shape[axis])  # Then it may start anywhere.
        starts.append(smaller(larger(start, 0), extent) if may_be_empty else start)
    return x.slice(contract.shape, tuple(starts), tuple(map(abs, contract.steps)))


@_exports(Pad)
def pad(builder: HloBuilder, contract: Pad, x: HloValue) -> HloValue | None:
    if not contract.is_frame or (builder.for_iree and not contract.is_static):
        return None
    return x.pad(contract.value, contract.before, contract.after)


@_exports(Scatter)
def scatter(
    builder: HloBuilder, contract: Scatter, x: HloValue, at: HloValue, new: HloValue
) -> HloValue | None:
    """StableHLO does not say which of two updates stays, so each slice looks up its last one."""
    if contract.combiner != "set":
        return None
    if not new.spec.count:
        return x
    axis, count = contract.axis, at.spec.count

    def kernel(x: dsl.Buffer, at: dsl.Buffer, new: dsl.Buffer, result: dsl.Buffer) -> None:
        last = dsl.Buffer.local("last", TensorSpec((x.shape[axis],), I64))
        for i in dsl.loop("i", x.shape[axis]):
            last[i] = -1
        for n in dsl.loop("n", count):
            last.update(at[n].index_into(x.shape[axis]), "max", dsl.Scalar.of_index(n))
        for index in dsl.points(x.shape):
            n = last[index[axis]]
            update = new[*index[:axis], n.index_into(count, nonnegative=True), *index[axis + 1 :]]
            result[index] = (n < 0).select(x[index], update)

    flat = Reshape((count,)), Reshape(with_axis(x.shape, axis, count))
    operands = x, *map(_applied, flat, (at, new))
    return translate_traced(builder, kernel, operands, [x.spec])[0]


def _product(
    name: str, result: TensorSpec, factors: Sequence[HloValue], **properties: Any
) -> HloValue:
    """At the default precision a GPU or a TPU would round the factors."""
    a, b = (x if x.element.is_float else x.convert(result.element) for x in factors)
    exact = ArrayAttr([PrecisionAttr("HIGHEST")] * 2)
    return a.op(name, result.shape, result.element, b, precision_config=exact, **properties)


@_exports(Matmul)
def matmul(builder: HloBuilder, contract: Matmul, a: HloValue, b: HloValue) -> HloValue | None:
    if not a.spec.count:
        return builder.full(0, _result(contract, a, b))
    is_degenerate = a.shape[-1] == 1 or a.shape[-2] == b.shape[-1] == 1
    if builder.for_iree and is_degenerate and not is_static(*a.shape, *b.shape):
        return None  # It would simplify this to ops that it cannot compile.
    batch = tuple(range(a.spec.rank - 2))
    numbers = DotDimensions(batch, batch, (len(batch) + 1,), (len(batch),))
    return _product("dot_general", _result(contract, a, b), (a, b), dot_dimension_numbers=numbers)


def _padded(
    x: HloValue, window: SlidingWindow, fill: float
) -> tuple[HloValue, list[tuple[int, int]]]:
    """The image, and the padding that is left for the op to add."""
    rank, pads = len(window.sweeps), window.pads
    if is_static(*pads):
        return x, list(zip(pads[:rank], pads[rank:], strict=True))
    frame = Pad((0, 0, *pads[:rank]), (0, 0, *pads[rank:]), value=fill)
    return _applied(frame, x), [(0, 0)] * rank


def is_convolution(op: OperatorOp, *, for_iree: bool) -> bool:
    """Whether `stablehlo.convolution` can say it. Otherwise it is decomposed."""
    if not isinstance(conv := op.contract, Conv):
        return False
    extents = [n for x in (*op.operands, *op.results) for n in spec_of(x).shape] if for_iree else []
    return is_static(conv.groups, *conv.strides, *conv.dilations, *extents)


@_exports(Conv)
def conv(builder: HloBuilder, contract: Conv, x: HloValue, w: HloValue) -> HloValue:
    result, window = _result(contract, x, w), contract.window(x.shape, w.shape)
    if not w.spec.count:
        return builder.full(0, result)
    (x, padding), order = _padded(x, window, 0), tuple(range(x.spec.rank))
    return _product(
        "convolution",
        result,
        (x, w),
        dimension_numbers=ConvDimensions(order, order, order),
        window_strides=window.strides,
        rhs_dilation=window.dilations,
        padding=np.array(padding, np.int64),
        feature_group_count=contract.groups,
        batch_group_count=1,
    )


@_exports(ReduceWindow)
def reduce_window(builder: HloBuilder, contract: ReduceWindow, x: HloValue) -> HloValue | None:
    window, element = contract.window(x.shape), working_type(x.element)
    if not is_static(*window.kernel, *window.strides, *window.dilations):
        return None
    if builder.for_iree and not is_static(*x.shape, *window.pads):
        return None
    start = identity(contract.combiner, element)
    image, padding = _padded(x.convert(element), window, start)
    pooled = image.op(
        "reduce_window",
        _result(contract, x).shape,
        element,
        builder.scalar(start, element),
        regions=[builder.reducer(contract.combiner, element)],
        window_dimensions=(1, 1, *window.kernel),
        window_strides=(1, 1, *window.strides),
        window_dilations=(1, 1, *window.dilations),
        padding=np.array([(0, 0), (0, 0), *padding], np.int64),
    )
    return pooled.convert(x.element)


def _sorted(
    x: HloValue, axis: int, carried: Sequence[HloValue], *, descending: bool
) -> list[HloValue]:
    """`carried` in the order of x. Integer keys put NaN last, and make -0 equal to 0."""

    def kernel(x: dsl.Buffer, keys: dsl.Buffer) -> None:
        for index in dsl.points(x.shape):
            keys[index] = key_of(x[index], descending=descending)

    def precedes(
        _: HloBuilder, first: HloValue, second: HloValue, *others: HloValue
    ) -> list[HloValue]:
        return [first < second]

    builder = x.builder
    (keys,) = translate_traced(builder, kernel, [x], [x.spec.retyped(key_type(x.element))])
    specs = [each.spec for each in (keys, *carried)]
    order = builder.region((spec.reshaped(()) for spec in specs for _ in range(2)), precedes)
    keys, *ranked = builder.op(
        "sort", [keys, *carried], specs, [order], dimension=axis, is_stable=True
    )
    if not builder.for_iree:
        return ranked
    # It would put the sorted keys on its small stack, unless they seem to be used.
    return [each.seeming_to_use(keys.convert(each.element)) for each in ranked]


@_exports(Sort)
def sort(_: HloBuilder, contract: Sort, x: HloValue) -> list[HloValue]:
    return _sorted(x, contract.axis, [x], descending=contract.descending)


@_exports(Argsort)
def argsort(builder: HloBuilder, contract: Argsort, x: HloValue) -> list[HloValue]:
    positions = builder.iota(x.shape, contract.axis)
    return _sorted(x, contract.axis, [positions], descending=contract.descending)


@_exports(Topk)
def topk(builder: HloBuilder, contract: Topk, x: HloValue) -> list[HloValue]:
    carried = x, builder.iota(x.shape, contract.axis)
    ranked = _sorted(x, contract.axis, carried, descending=contract.largest)
    return [each.slice(_result(contract, x).shape) for each in ranked]
