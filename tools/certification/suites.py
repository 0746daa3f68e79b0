"""What is tried, in three suites.

`parity` has each contract's own samples. Those are too small for most tier-3 schedules, so `stress`
has large and odd shapes, and `fusion` has operators and graphs that share kernels.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ...dialects.ccuo import contracts
from ...dialects.ccuo.contract import Contract, Draw, Fusion
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.blockwise_int8 import Int8BlockwiseMatmul
from ...dialects.ccuo.operators.fused import Fused, FusedLinearNorm
from ...dialects.ccuo.operators.winograd import WinogradConv, planes_by_panel
from ...dialects.ccuo.ops import contract_named
from ...passes.targets.declaration import Target
from ...support.tensors.elements import (
    BF16,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    U8,
    Array,
    Element,
    Shape,
    convert,
)
from .specimens import Specimen

PARITY, STRESS, FUSION = "parity", "stress", "fusion"
BIT_FOR_BIT = "norm+linear, bit for bit"
INPUTS = "plain", "NaN", "large"  # The draws of a large program.

_Maker: TypeAlias = Callable[[Draw], Specimen]
_ROWS = 67, 264  # Enough for threads, and for every core of an NPU.


@dataclass(frozen=True)
class Large:
    """A program for back ends that declare the operator `needs` in one of `types`."""

    suite: str
    subject: str
    needs: str
    types: Sequence[Element]
    make: _Maker
    is_general: bool = False
    """Whether it has symbolic sizes, which not every back end takes."""


def plain(name: str, *shapes: Shape, weights: Sequence[int] = (), **attributes: Any) -> _Maker:
    return lambda draw: Specimen(contract_named(name)(**attributes), [*map(draw, shapes)], weights)


def attention(name: str, q: Shape, kv: Shape, **attributes: Any) -> _Maker:
    def make(draw: Draw) -> Specimen:
        mask = np.ones((1, 1, 1, 1), np.bool_)
        mask = draw.rng.random((1, 1, q[2], kv[2])) < 0.8 if q[2] % 2 else mask
        counts = [np.array([kv[2] - q[2]]), np.array([kv[2]])]
        if name == "flash_attention":
            counts.append(np.array([3, 1000]))
        contract = contract_named(name)(**{"scale": q[3] ** -0.5, **attributes})
        return Specimen(contract, [draw(q), draw(kv), draw(kv), mask, *counts])

    return make


def _packed(bits: int, m: int, k: int, n: int, weights: Sequence[int]) -> _Maker:
    def make(draw: Draw) -> Specimen:
        codes, groups = Draw(U8, draw.rng), (n, k // 32)
        operands = draw((m, k)), codes((n, k * bits // 8)), draw(groups), codes(groups) >> 8 - bits
        return replace(
            plain("weight_only_matmul", bits=bits)(draw), operands=operands, weights=weights
        )

    return make


def _blockwise(bits: int, m: int, k: int, n: int, weights: Sequence[int]) -> _Maker:
    def make(draw: Draw) -> Specimen:
        a, floats, codes = (Draw(element, draw.rng) for element in (I8, F32, U8))
        rows, groups = (a.special((m, k)), floats((m, k // 32))), (n, k // 32)
        weight = codes.special((n, k * bits // 8)), draw(groups), codes(groups) >> 8 - bits
        return Specimen(Int8BlockwiseMatmul(bits), [*rows, *weight], weights)

    return make


def _mixed_signs(draw: Draw) -> Specimen:
    a, b = Draw(U8, draw.rng).special((67, 259)), draw.special((259, 131))
    return Specimen(contract_named("matmul")(), [a, b], [1])


def _gated(draw: Draw) -> Specimen:
    """Its hidden values may be rounded to f16, so small weights keep them within that range."""
    shapes = (75, 136), (75, 136), (40, 75)
    weights = [convert(draw(shape).astype(np.float64) / 32, draw.element) for shape in shapes]
    return Specimen(contract_named("fused_gated_mlp")(), [draw((67, 136)), *weights], [1, 2, 3])


def _winograd(shape: Shape, size: Shape, block: int) -> _Maker:
    def make(draw: Draw) -> Specimen:
        w = draw((2, 3, 3, shape[3], 32))
        contract = WinogradConv(size, block, channels_last=True)
        return Specimen(contract, [draw(shape), w, planes_by_panel(w)], [1, 2])

    return make


def _graph(
    write: Callable[..., Sequence[Tensor]], *shapes: Shape, weights: Sequence[int]
) -> _Maker:
    return lambda draw: Specimen(write, [*map(draw, shapes)], weights)


def _shared(x: Tensor, w: Tensor, bias: Tensor) -> Sequence[Tensor]:
    """A value that is fused into its user, and needed besides."""
    y = x @ w + bias
    return y.op("relu"), y


def _transposed(x: Tensor, w: Tensor, residual: Tensor) -> Sequence[Tensor]:
    return [(x.transpose((1, 0)) @ w).transpose((1, 0)) + residual]


def _reduced(x: Tensor, w: Tensor) -> Sequence[Tensor]:
    """A user that needs a whole row before it can store any of it."""
    return [(x @ w * 0.125).op("softmax", axis=1)]


def _steps(contract: Fused, *operands: Tensor) -> Sequence[Tensor]:
    """Outside of its own fusion, so that the pipeline decides whether they share a kernel."""
    results = contract.steps(operands)
    return results if isinstance(results, tuple) else [results]


def _widened(contract: type[Contract], draw: Draw) -> Specimen:
    """A pointwise operator's first sample that is not empty, at a size for vectors and threads."""
    own, operands = next(x for x in contract.samples(draw) if all(y.size > 1 for y in x[1]))
    is_drawn = [draw.element.is_float and x.dtype == draw.element.dtype for x in operands]
    pairs = zip(operands, is_drawn, strict=True)
    return Specimen(own, [draw(_ROWS) if drawn else np.resize(x, _ROWS) for x, drawn in pairs])


def _stress() -> Iterator[tuple[str, str, Sequence[Element], _Maker]]:
    floats, common = (F32, F16, BF16), (F32, F16, BF16, I8)
    every = *common, F64, U8, I16, I32
    yield "matmul", "matmul", every, plain("matmul", (67, 259), (259, 131))
    yield "matmul", "matmul", every, plain("matmul", (130, 2051), (2051, 70), weights=[1])
    yield "matmul", "matmul", common, plain("matmul", (1, 1031), (1031, 333), weights=[1])
    yield "matmul", "matmul", common, plain("matmul", (33, 17, 35), (33, 35, 19))
    yield "matmul", "matmul", common, plain("matmul", (1031, 3), (3, 129))  # Bias shows here.
    yield "matmul", "matmul", [I8], _mixed_signs
    for shapes, options in (
        ([(2, 19, 17, 23), (37, 19, 3, 3)], {"pads": (1, 1, 1, 1)}),
        ([(1, 3, 45, 39), (24, 3, 7, 7)], {"strides": (2, 2), "pads": (3, 3, 3, 3)}),
        ([(9, 70, 7, 7), (66, 70, 1, 1)], {}),
        ([(2, 37, 17, 23), (37, 1, 7, 5)], {"groups": 37, "pads": (3, 2, 3, 2)}),
        ([(1, 20, 17, 23), (20, 4, 3, 3)], {"groups": 5, "strides": (2, 1)}),
    ):
        yield "conv", "matmul", common, plain("conv", *shapes, weights=[1], **options)
    for sizes in ((3, 16, 20, 70), (13, 17), 24), ((1, 16, 16, 128), (14, 14), 49):
        yield "winograd_conv", "winograd_conv", [F32], _winograd(*sizes)
    for name in ("attention", "flash_attention"):
        yield name, name, floats, attention(name, (2, 3, 77, 40), (2, 3, 131, 40))
        yield name, name, floats, attention(name, (1, 4, 150, 64), (1, 2, 150, 64), causal=True)
    rounding = attention("attention", (1, 4, 77, 48), (1, 2, 131, 48), rounds_weights=True)
    yield "attention", "attention", [BF16], rounding
    for sizes in (4, 1, 544, 203, (1, 2, 3)), (8, 13, 96, 75, (1, 2, 3)), (2, 7, 160, 67, ()):
        yield "weight_only_matmul", "weight_only_matmul", floats, _packed(*sizes)
    for sizes in (4, 1, 544, 203, (2, 3, 4)), (8, 13, 96, 75, (2, 3, 4)), (4, 7, 160, 67, ()):
        yield "int8_blockwise_matmul", "int8_blockwise_matmul", floats, _blockwise(*sizes)
    for shape, order in ((259, 131), (1, 0)), ((3, 37, 35, 19), (0, 3, 1, 2)):
        yield "transpose", "transpose", every, plain("transpose", shape, permutation=order)
    for name in ("softmax", "log_softmax"):
        yield name, name, floats, plain(name, _ROWS, axis=1)
    yield "reduce", "reduce", floats, plain("reduce", _ROWS, combiner="max", axes=(1,))
    yield "reduce", "reduce", floats, plain("reduce", _ROWS, combiner="add", axes=(1,))
    for name, contract in contracts().items():
        if contract.fusion is Fusion.POINTWISE:
            types = [x for x in (F32, BF16, I32) if x in contract.elements]
            yield name, name, types, partial(_widened, contract)


def _with_sizes(make: _Maker, *extents: int) -> _Maker:
    return lambda draw: replace(make(draw), symbolic=extents)


def _general() -> Iterator[tuple[str, str, Sequence[Element], _Maker]]:
    """Each schedule has other code for a tail whose length is known only at a call."""
    product, image = plain("matmul", (67, 259), (259, 131)), (2, 19, 17, 23)
    by_weight = plain("matmul", (131, 2051), (2051, 64), weights=[1])
    conv = plain("conv", image, (48, 19, 3, 3), weights=[1], pads=(1, 1, 1, 1))
    yield "matmul", "matmul", [F32, I8], _with_sizes(by_weight, 131)
    yield "matmul", "matmul", [F32], _with_sizes(product, 131)
    yield "matmul", "matmul", [F32, BF16], _with_sizes(product, 67, 259, 131)
    yield "conv", "matmul", [F32], _with_sizes(conv, 2, 17, 23)
    depthwise = plain("conv", image, (19, 1, 7, 5), weights=[1], groups=19, pads=(3, 2, 3, 2))
    yield "conv", "matmul", [F32], _with_sizes(depthwise, 2, 17, 23)
    make = _with_sizes(_winograd((3, 16, 20, 70), (13, 17), 24), 3)
    yield "winograd_conv", "winograd_conv", [F32], make
    for queries in (3, 77):
        make = attention("attention", (2, 4, queries, 40), (2, 2, 131, 40), causal=True)
        yield "attention", "attention", [F32], _with_sizes(make, queries, 131)
    packed = _with_sizes(_packed(4, 13, 96, 64, (1, 2, 3)), 13)
    yield "weight_only_matmul", "weight_only_matmul", [F32], packed
    blockwise = _with_sizes(_blockwise(4, 13, 96, 64, (2, 3, 4)), 13)
    yield "int8_blockwise_matmul", "int8_blockwise_matmul", [BF16], blockwise
    transpose = plain("transpose", (259, 131), permutation=(1, 0))
    yield "transpose", "transpose", [F32], _with_sizes(transpose, 259, 131)


def _pooled(x: Tensor, w: Tensor) -> Sequence[Tensor]:
    """An image that is large enough to be computed in bands."""
    window = {"kernel_shape": (3, 3), "strides": (2, 2), "pads": (1, 1, 1, 1)}
    return [x.op("conv", w).op("max_pool", **window).transpose((0, 2, 3, 1))]


def _fusions() -> Iterator[tuple[str, str, Sequence[Element], _Maker]]:
    floats, x, w, row = (F32, F16, BF16), (67, 136), (136, 75), _ROWS[1:]
    for activation in ("relu", "gelu"):
        make = plain("fused_linear_act", x, (75, 136), (75,), weights=[1, 2], activation=activation)
        yield "fused_linear_act", "matmul", floats, make
    yield "fused_gated_mlp", "matmul", floats, _gated
    for rms in (False, True):
        make = plain("fused_add_norm", _ROWS, _ROWS, row, row, rms=rms)
        yield "fused_add_norm", "layernorm", floats, make
        for rows, width in (67, 136), (2051, 776):  # The second is computed block by block.
            shapes = (rows, width), (width,), (width,), (75, width), (75,)
            steps = partial(_steps, FusedLinearNorm(rms=rms))
            yield BIT_FOR_BIT, "matmul", [F32], _graph(steps, *shapes, weights=[1, 2, 3, 4])
            make = plain("fused_linear_norm", *shapes, weights=[1, 2, 3, 4], rms=rms)
            yield "fused_linear_norm", "matmul", floats if rows < 100 else [F32], make
    yield "shared value", "matmul", floats, _graph(_shared, x, w, (75,), weights=[1, 2])
    yield "transposed", "matmul", floats, _graph(_transposed, x[::-1], w, (75, 67), weights=[1])
    yield "pooled", "matmul", [F32], _graph(_pooled, (1, 5, 301, 37), (40, 5, 1, 1), weights=[1])
    yield "reduced", "matmul", floats, _graph(_reduced, x, w, weights=[1])


def large_programs() -> list[Large]:
    return [
        *(Large(STRESS, *x) for x in _stress()),
        *(Large(FUSION, *x) for x in _fusions()),
        *(Large(STRESS, *x, is_general=True) for x in _general()),
    ]


def declared(target: Target) -> Mapping[str, Sequence[Element]]:
    return {name: target.types_of(contract) for name, contract in contracts().items()}


def drawn(specimen: Specimen, inputs: str, rng: np.random.Generator) -> Specimen:
    """With one of the kinds of `INPUTS` as its first operand. Integers get their limits instead."""
    first, *others = specimen.operands
    element = Element.of(first.dtype)
    if inputs == "plain":
        return specimen
    changed: Array = first.copy()
    if not element.is_float:
        changed = Draw(element, rng).special(first.shape)
    elif inputs == "NaN":  # The last element is in every tail.
        changed.flat[[*rng.integers(first.size, size=3), -1]] = np.nan
    else:
        changed = convert(first.astype(np.float64) * (16 if element == F16 else 4096), element)
    return replace(specimen, operands=[changed, *others])
