"""Motifs as quantisation tools write them: QDQ, dynamic, with QLinear operators, or of weights only.

The code of a computed float may round either way, so it is shown, for the oracle to go on from.
"""

import ml_dtypes
import numpy as np

from tegula.support.devices.cpu import host_cpu
from tegula.support.maths.shapes import ceil_div

from . import basics, images, transformers

_BYTES = np.uint8, np.int8


def _codes(g, shape, dtype):
    """Without VNNI, ONNX Runtime's pairs of products saturate in i16 unless i8 weights have 7 bits."""
    limits = ml_dtypes.iinfo(dtype)
    is_exact = dtype != np.int8 or any("vnni" in name for name in host_cpu().features.split())
    low, high = (limits.min, limits.max + 1) if is_exact else (-64, 64)
    return g.integers(low, high, shape).astype(dtype)


def _weights(g, shape, axis, dtype=None):
    """Codes, a scale and a zero point. The two may have an element for each of this axis."""
    dtype, extents = dtype or g.choice(_BYTES), shape[axis : axis + 1] * g.randint(0, 1)
    scale = (np.abs(g.normal(extents)) + 0.5) / 100 / float(np.prod(shape) / shape[axis]) ** 0.5
    middle = np.full(extents, 128 if dtype == np.uint8 else 0, dtype)
    return _codes(g, shape, dtype), scale, _codes(g, extents, dtype) if g.chance(0.3) else middle


def _calibrated(g, x, dtype=None):
    """A scale and a zero point, with which a few values may saturate."""
    dtype = dtype or g.choice([*_BYTES * 4, np.uint16, np.int16])
    low, high, limits = (
        float(x.array.min(initial=0)),
        float(x.array.max(initial=0)),
        np.iinfo(dtype),
    )
    scale = max(high - low, 0.01) * g.uniform(0.7, 1.1) / (limits.max - limits.min)
    zero = np.clip(limits.min - round(low / scale), limits.min, limits.max)
    return g.constant(scale), g.constant(np.array(zero, dtype))


def _quantized(g, x, dtype=None):
    scale, zero = _calibrated(g, x, dtype)
    g.shown.append(codes := g.QuantizeLinear(x, scale, zero))
    return codes, scale, zero


def qdq(g, x):
    return g.DequantizeLinear(*_quantized(g, x))


def qdq_moved(g, x):
    """Elements that are only moved or chosen keep their scale, and no code is in doubt."""
    codes, *parameters = _quantized(g, x)
    for _ in range(g.randint(1, 2)):
        move = g.choice([basics.transpose, basics.reshape, basics.cut, images.max_pool])
        codes = g.QuantizeLinear(move(g, g.DequantizeLinear(codes, *parameters)), *parameters)
    return g.DequantizeLinear(codes, *parameters)


def _bias(g, count, x_scale, w_scale):
    scale = x_scale.array * w_scale
    codes = np.clip(g.normal([count]) / scale, -(2**23), 2**23).astype(np.int32)
    return g.DequantizeLinear(codes, scale, axis=0)


def _finished(g, y):
    y = g.Relu(y) if g.chance(0.4) else y
    return qdq(g, y) if g.chance(0.6) else y


def qdq_product(g, x):
    codes, scale, zero = _quantized(g, x)
    a, k, n = g.DequantizeLinear(codes, scale, zero), x.shape[-1], g.extent()
    if x.rank == 2 and g.chance(0.5):
        w = _weights(g, (n, k), 0)
        b = g.DequantizeLinear(*w, axis=0)
        return _finished(g, g.Gemm(a, b, _bias(g, n, scale, w[1]), transB=1))
    if x.rank > 1 and g.chance(0.25):
        other = qdq(g, g.choice([y for y in [x, *g.pool] if y.shape == x.shape]))
        return _finished(g, g.MatMul(a, transformers.turned(g, other)))
    w = _weights(g, (k, n), axis := int(g.chance(0.9)))
    y = g.MatMul(a, g.DequantizeLinear(*w, axis=axis))
    return _finished(g, g.Add(y, _bias(g, n, scale, w[1])) if axis and g.chance(0.6) else y)


def qdq_convolution(g, x):
    shape, attributes = images.filters_for(g, x)
    (codes, scale, zero), w = _quantized(g, x), _weights(g, shape, 0)
    operands = g.DequantizeLinear(codes, scale, zero), g.DequantizeLinear(*w, axis=0)
    bias = _bias(g, shape[0], scale, w[1]) if g.chance(0.7) else None
    return _finished(g, g.Conv(*operands, bias, **attributes))


def _dynamic(g, x):
    g.shown += (made := g.DynamicQuantizeLinear(x, results=3))
    return made


def _scaled(g, sums, x_scale, w_scale):
    return g.Mul(g.cast(sums, np.float32), g.Mul(x_scale, w_scale))


def dynamic_products(g, x):
    (codes, scale, zero), made = _dynamic(g, x), []
    for _ in range(g.choice([1, 1, 3])):
        w, w_scale, w_zero = _weights(g, (x.shape[-1], g.extent()), 1)
        y = _scaled(g, g.MatMulInteger(codes, w, zero, w_zero), scale, w_scale)
        made.append(g.Add(y, g.normal(w.shape[1:])) if g.chance(0.7) else y)
    return made


def dynamic_convolution(g, x):
    shape, attributes = images.filters_for(g, x)
    (codes, scale, zero), (w, w_scale, w_zero) = _dynamic(g, x), _weights(g, shape, 0)
    sums = g.ConvInteger(codes, w, zero, w_zero.flat[0], **attributes)
    return _scaled(g, sums, scale, w_scale.flat[0])


def qlinear(g, x):
    """Its scales are powers of two, so that there is one right code."""
    is_image, dtype = x.rank > 2 and g.chance(0.7), g.choice(_BYTES)
    shape, attributes = images.filters_for(g, x) if is_image else ((x.shape[-1], g.extent()), {})
    codes, _, zero = _quantized(g, x, dtype)
    w, w_scale, w_zero = _weights(
        g, shape, 0 if is_image else 1, np.int8 if dtype == np.int8 else None
    )
    result = 2.0 ** g.randint(-6, -3), _codes(g, (), dtype)
    operands = codes, 2.0**-6, zero, w, 2 ** np.round(np.log2(w_scale)), w_zero, *result
    if not is_image:
        return g.DequantizeLinear(g.QLinearMatMul(*operands), *result)
    bias = g.integers(-9999, 9999, shape[:1]).astype(np.int32) if g.chance(0.6) else None
    return g.DequantizeLinear(g.QLinearConv(*operands, bias, **attributes), *result)


def weights_only(g, x):
    k, n, size = x.shape[-1], g.extent(), g.choice([16, 32, 32, 128])
    groups, dtype = ceil_div(k, size), g.choice([*_BYTES, ml_dtypes.int4, ml_dtypes.uint4])
    scales = g.normal((groups, n), k**-0.5 / 2 ** ml_dtypes.iinfo(dtype).bits)
    if g.chance(0.4):
        bits = g.choice([4, 4, 8])
        w = _codes(g, (n, groups, size * bits // 8), np.uint8)
        zeros = _codes(g, (n, -(-groups * bits // 8)), np.uint8) if g.chance(0.5) else None
        sizes = {"K": k, "N": n, "bits": bits, "block_size": size}
        return g.MatMulNBits(x, w, scales.T.copy(), zeros, domain="com.microsoft", **sizes)
    if g.chance(0.4):
        return g.MatMul(x, g.DequantizeLinear(*_weights(g, (k, n), 1), axis=1))
    w, zeros = _codes(g, (k, n), dtype), _codes(g, (groups, n), dtype) if g.chance(0.5) else None
    return g.MatMul(x, g.DequantizeLinear(w, scales, zeros, axis=0, block_size=size))
