"""Products of dequantised operands, as products of their codes.

A QDQ model spells a quantised layer as `dequantize` before the float operator. Taken literally,
that makes floats of every weight on every run. A scale that is the same all along a sum can be
applied after it instead, which leaves the sum exact.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects.ccuo.folding import constant_source, known_scalar
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.activations import Relu
from ...dialects.ccuo.operators.arithmetic import Add, Mul
from ...dialects.ccuo.operators.casts import Cast
from ...dialects.ccuo.operators.convolution import Conv
from ...dialects.ccuo.operators.int8 import BYTES, MAX_EXACT_TERMS, Int8Conv, Int8Matmul
from ...dialects.ccuo.operators.packing import PackBits
from ...dialects.ccuo.operators.pooling import MaxPool
from ...dialects.ccuo.operators.quantization import Dequantize
from ...dialects.ccuo.operators.scaled_products import WeightOnlyMatmul
from ...dialects.ccuo.operators.shape import Broadcast, Reshape, Transpose
from ...dialects.ccuo.ops import OperatorOp, contract_of
from ...dialects.program.module import TARGET, target_cpu
from ...support.ir.records import get_text
from ...support.sizes import at_most
from ...support.tensors.elements import F32, I8, U8, Shape
from .decompose import ExpandComposite
from .editing import operands_of, user_count
from .matching import either, op
from .rules import Decline, Match, rule

_TOP_BIT = 0x80
_SCALE_LIMIT = 2.0**40  # A sum of i32 times a quotient of two such numbers is finite.


@dataclass(frozen=True)
class _Coded:
    """The operands of a `dequantize`, with parameters that have the rank of the codes."""

    codes: Tensor
    scale: Tensor
    zero: Tensor
    block: Shape

    def varies_along(self, *axes: int) -> bool:
        return any(each.shape[axis] != 1 for each in (self.scale, self.zero) for axis in axes)

    @property
    def is_bytes(self) -> bool:
        return self.codes.element in BYTES and math.prod(self.block) == 1

    def unsigned(self) -> "_Coded":
        """Of i8. Flipping the top bit adds 128 to the codes and to the zero point."""
        codes, zero = (each.cast(U8) ^ _TOP_BIT for each in (self.codes, self.zero))
        return replace(self, codes=codes, zero=zero)

    def through(self, view: Transpose | Reshape | Broadcast) -> "_Coded | None":
        if isinstance(view, Transpose):
            codes, scale, zero = (each.apply(view) for each in (self.codes, self.scale, self.zero))
            return _Coded(codes, scale, zero, tuple(self.block[n] for n in view.permutation))
        if self.varies_along(*range(self.codes.spec.rank)):
            return None
        ones = (1,) * len(view.shape)
        scale, zero = (each.reshape(ones) for each in (self.scale, self.zero))
        return _Coded(self.codes.apply(view), scale, zero, ones)


def _coded(x: Tensor) -> _Coded | None:
    """What x is the dequantised form of, also through views."""
    views: list[Transpose | Reshape | Broadcast] = []
    while isinstance(x.contract, Transpose | Reshape | Broadcast):
        views.append(x.contract)
        (x,) = operands_of(x)
    if not isinstance(x.contract, Dequantize) or not x.spec.count:
        return None
    (codes, *parameters), ones = operands_of(x), (1,) * x.spec.rank
    scale, zero = (each.reshape(each.shape or ones) for each in parameters)
    coded = _Coded(codes, scale, zero, x.contract.block or ones)
    while coded and views:
        coded = coded.through(views.pop())
    return coded


def _require_exact(terms: int, *, varies: bool) -> None:
    if varies:
        raise Decline("a scale or a zero point changes within a sum")
    if not at_most(terms, MAX_EXACT_TERMS):
        raise Decline(f"a sum of {terms} products of bytes may not fit i32")


def _is_for_x86(op: Operation) -> bool:
    """Its dot products take bytes of two signs."""
    module = op.get_toplevel_object()
    if not isinstance(module, ModuleOp) or get_text(module, TARGET) != "cpu":
        return False
    return target_cpu(module).architecture == "x86-64"


@rule(op("matmul", "a", "b", element="f32"))
def byte_matmul(a: Tensor, b: Tensor) -> Tensor | None:
    x, y = _coded(a), _coded(b)
    if not (x and y and x.is_bytes and y.is_bytes):
        return None
    _require_exact(a.shape[-1], varies=x.varies_along(-1) or y.varies_along(-2))
    sums = a.graph.apply(Int8Matmul(), x.codes, y.codes, x.zero, y.zero)
    return sums.cast(F32) * (x.scale.cast(F32) * y.scale.cast(F32))


@rule(op("conv", "image", "filters", element="f32"))
def byte_conv(image: Tensor, filters: Tensor, match: Match) -> Tensor | None:
    x, w, conv = _coded(image), _coded(filters), match.root.contract
    if not (x and w and x.is_bytes and w.is_bytes and isinstance(conv, Conv)):
        return None
    axes = range(image.spec.rank)
    _require_exact(
        math.prod(filters.shape[1:]), varies=x.varies_along(*axes) or w.varies_along(*axes[1:])
    )
    is_windowed = math.prod(filters.shape[2:]) != 1
    if x.codes.element == w.codes.element == I8 and is_windowed and _is_for_x86(match.ops[0]):
        x = x.unsigned()  # In its producer's store. Later, it would take a sum over each window.
    zeros = x.zero.reshape(()), w.zero.reshape((-1,)).broadcast(filters.shape[:1])
    sums = image.graph.apply(Int8Conv.like(conv), x.codes, w.codes, *zeros)
    return sums.cast(F32) * (x.scale.cast(F32) * w.scale.cast(F32).reshape(w.scale.shape[:-1]))


@rule(op("matmul", "x", "b", element="f32", rank=2))
def weight_only_matmul(x: Tensor, b: Tensor) -> Tensor | None:
    w = _coded(b)
    if not (w and w.codes.element.is_integer and w.codes.element.bits <= U8.bits):
        return None
    if not (constant_source(w.codes.value) and b.spec.is_static and b.spec.count):
        return None
    (k, n), element = b.shape, w.codes.element
    group = w.block[0] if w.varies_along(0) else k
    if w.block[1] > 1 or k % group or group * element.bits % U8.bits or group == 1 < k:
        raise Decline("its scales are not for equal groups of whole bytes in one column")
    unsigned, offset = f"ui{element.bits}", -int(element.limits[0])

    def as_unsigned(codes: Tensor) -> Tensor:
        """Flipping the top bit adds the offset."""
        return codes.cast(unsigned).cast(U8).transpose((1, 0)) ^ offset

    scales, zeros = w.scale.cast(F32).transpose((1, 0)), as_unsigned(w.zero)
    parameters = (each.broadcast((n, k // group)) for each in (scales, zeros))
    packed = as_unsigned(w.codes).apply(PackBits(element.bits, 1))
    return x.graph.apply(WeightOnlyMatmul(element.bits), x.cast(F32), packed, *parameters)


_SUMS = op("cast", either(op("int8_matmul"), op("int8_conv")), name="sums")


@rule(op("mul", _SUMS, op("broadcast", op("mul", "a", "b"))))
def scale_in_final_store(sums: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Under its broadcast, a product of scales would be a launch of its own."""
    return sums * (a.broadcast(sums.shape) * b)


def _is_plain_scale(scale: Tensor) -> bool:
    """Whether it is one known number, with which no code or sum overflows or underflows."""
    number = known_scalar(scale.value) if scale.spec.count == 1 else None
    return scale.element == F32 and number is not None and 1 / _SCALE_LIMIT < number < _SCALE_LIMIT


def _in_steps(x: Tensor, step: float) -> Tensor | None:
    """x / step, if x is scaled sums with a bias or a relu, whose constants can take the divisor."""
    if constant_source(x.value):
        return x.graph.constant(x.stored / np.float32(step)).broadcast(x.shape)
    if user_count(x.value) > 1 or not isinstance(x.contract, Add | Mul | Relu):
        return None
    first, *constants = operands_of(x)
    if not all(_is_moderate(each) for each in constants):
        return None
    if isinstance(x.contract, Mul):
        source = operands_of(first)[0].contract if isinstance(first.contract, Cast) else None
        is_sums = isinstance(source, Int8Conv | Int8Matmul)
        parts = [first if is_sums else None, _in_steps(constants[0], step)]
    else:
        parts = [_in_steps(each, step) for each in (first, *constants)]
    return None if None in parts else x.graph.apply(x.contract, *filter(None, parts))


def _is_moderate(x: Tensor) -> bool:
    return bool(constant_source(x.value)) and bool((np.abs(x.stored) < _SCALE_LIMIT).all())


@rule(
    op(
        "quantize",
        either(op("add", name="x"), op("mul", name="x"), op("relu", name="x")),
        "scale",
        "zero",
    )
)
def requantize_sums(x: Tensor, scale: Tensor, zero: Tensor, match: Match) -> Tensor | None:
    """One multiplier then leads from a product's sums to the next codes, and nothing is divided."""
    if not (
        x.element == F32 and _is_plain_scale(scale) and scale.number != 1 and match.root.contract
    ):
        return None
    steps = _in_steps(x, scale.number)
    return steps and x.graph.apply(match.root.contract, steps, x.graph.scalar(1, F32), zero)


@rule(
    op(
        "quantize",
        op("max_pool", op("dequantize", "codes", "scale", "zero"), name="pooled"),
        "new_scale",
        "new_zero",
    )
)
def pool_codes(
    codes: Tensor, scale: Tensor, zero: Tensor, pooled: Tensor, new_scale: Tensor, new_zero: Tensor
) -> Tensor | None:
    """The greatest number has the greatest code."""
    pool = pooled.contract
    if not (codes.element in BYTES and isinstance(pool, MaxPool) and not pool.indices):
        return None
    if (
        not (_is_plain_scale(scale) and _is_plain_scale(new_scale))
        or known_scalar(zero.value) is None
    ):
        return None
    old, new = (
        (s.number, z.element, known_scalar(z.value))
        for s, z in ((scale, zero), (new_scale, new_zero))
    )
    if old != new:
        raise Decline("its result has other codes than its operand")
    return codes.apply(pool)


def _hides_quantized_matmul(op: Operation) -> bool:
    is_product = isinstance(op, OperatorOp) and op.CONTRACT.name in ("gemm", "linear")
    return is_product and isinstance(contract_of(op.operands[1]), Dequantize)


QUANTIZED = (
    ExpandComposite(_hides_quantized_matmul),
    byte_matmul,
    byte_conv,
    weight_only_matmul,
    scale_in_final_store,
    requantize_sums,
    pool_codes,
)
