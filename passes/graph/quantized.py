"""Products of dequantised operands, as products of their codes.

A QDQ model spells a quantised layer as `dequantize` before the float operator. Taken literally,
that makes floats of every weight on every run. A scale that is the same all along a sum can be
applied after it instead, which leaves the sum exact.
"""

import math
from dataclasses import asdict, dataclass

from xdsl.ir import Operation

from ...dialects.ccuo.folding import constant_source
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.convolution import Conv
from ...dialects.ccuo.operators.int8 import BYTES, MAX_EXACT_TERMS, Int8Conv, Int8Matmul
from ...dialects.ccuo.operators.packing import PackBits
from ...dialects.ccuo.operators.quantization import Dequantize
from ...dialects.ccuo.operators.scaled_products import WeightOnlyMatmul
from ...dialects.ccuo.operators.shape import Broadcast, Reshape, Transpose
from ...dialects.ccuo.ops import OperatorOp, contract_of
from ...support.sizes import at_most
from ...support.tensors.elements import F32, U8, Shape
from .decompose import ExpandComposite
from .editing import operands_of
from .matching import either, op
from .rules import Decline, Match, rule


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
    zeros = x.zero.reshape(()), w.zero.reshape((-1,)).broadcast(filters.shape[:1])
    sums = image.graph.apply(Int8Conv(**asdict(conv)), x.codes, w.codes, *zeros)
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


def _hides_quantized_matmul(op: Operation) -> bool:
    is_product = isinstance(op, OperatorOp) and op.CONTRACT.name in ("gemm", "linear")
    return is_product and isinstance(contract_of(op.operands[1]), Dequantize)


QUANTIZED = (
    ExpandComposite(_hides_quantized_matmul),
    byte_matmul,
    byte_conv,
    weight_only_matmul,
    scale_in_final_store,
)
