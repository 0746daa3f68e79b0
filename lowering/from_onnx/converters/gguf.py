"""The block formats of GGUF files, as `DequantizePacked` names them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.casts import Bitcast
from ....dialects.ccuo.operators.rearranging import sliced
from ....support.errors import TegulaError
from ....support.tensors.elements import F4E2M1FN, F16, F32, I8, I32, U8, Array, Element, TensorSpec
from ..node import Node, converts
from ..protos import element_of_code


@dataclass(frozen=True)
class _Blocks:
    """Reads the fields of all blocks at once. Each is [blocks, n], and integers are i32."""

    data: Tensor

    def bytes(self, start: int, count: int, element: Element = U8) -> Tensor:
        return sliced(self.data, 1, start, count).cast(element).cast(I32)

    def real(self, start: int, element: Element = F16) -> Tensor:
        low, *others = (self.bytes(start + place, 1) << 8 * place for place in range(element.size))
        word = sum(others, low).cast(f"i{element.bits}")
        return word.apply(Bitcast(element)).cast(F32)

    def codes(self, start: int, count: int, bits: int, run: int) -> Tensor:
        """Each `run` of these bytes gives the codes in its lowest bits, then the next ones."""
        blocks = self.data.shape[0]
        runs = self.bytes(start, count).reshape((blocks, count // run, 1, run))
        return (runs >> np.arange(0, 8, bits)[:, None] & (1 << bits) - 1).reshape((blocks, -1))

    def trits(self, start: int, count: int, digits: int) -> Tensor:
        """A byte is a fraction of 256, whose digits in base 3 are its codes."""
        fractions = self.bytes(start, count).reshape((-1, 1, count))
        shifted = fractions * 3 ** np.arange(digits)[:, None] & 0xFF
        return (shifted * 3 >> 8).reshape((self.data.shape[0], -1))


def _joined(first: Tensor, *others: Tensor) -> Tensor:
    return first.op("concat", *others, axis=1)


def _looked_up(table: Array, codes: Tensor) -> Tensor:
    return codes.graph.constant(table.astype(np.float32)).op("gather", codes, axis=0)


def _scaled(codes: Tensor, scales: Tensor, offsets: Tensor | None = None) -> Tensor:
    """Each scale, and each offset, is for an equal share of its block."""
    shape = *scales.shape, 1
    values = codes.cast(F32).reshape((*scales.shape, -1)) * scales.cast(F32).reshape(shape)
    values = values if offsets is None else values + offsets.reshape(shape)
    return values.reshape(codes.shape)


def _five_bits(b: _Blocks, start: int) -> Tensor:
    return b.codes(start + 4, 16, 4, 16) | b.codes(start, 4, 1, 1) << 4


def _q2_k(b: _Blocks) -> Tensor:
    scales, least = _scaled(b.bytes(0, 16) & 15, b.real(80)), b.bytes(0, 16) >> 4
    return _scaled(b.codes(16, 64, 2, 32), scales, -_scaled(least, b.real(82)))


def _q3_k(b: _Blocks) -> Tensor:
    scales = (b.codes(96, 8, 4, 8) | b.codes(104, 4, 2, 4) << 4) - 32
    codes = (b.codes(32, 64, 2, 32) | b.codes(0, 32, 1, 32) << 2) - 4
    return _scaled(codes, _scaled(scales, b.real(108)))


def _with_six_bit_scales(b: _Blocks, codes: Tensor) -> Tensor:
    """Eight scales and eight minimums, of which the last four have their top bits in the first."""
    scales, least = (
        _scaled(_joined(first & 63, b.bytes(12, 4) >> shift & 15 | first >> 6 << 4), b.real(at))
        for first, shift, at in ((b.bytes(4, 4), 0, 0), (b.bytes(8, 4), 4, 2))
    )
    return _scaled(codes, scales, -least)


def _q5_k(b: _Blocks) -> Tensor:
    return _with_six_bit_scales(b, b.codes(48, 128, 4, 32) | b.codes(16, 32, 1, 32) << 4)


def _q6_k(b: _Blocks) -> Tensor:
    codes = (b.codes(0, 128, 4, 64) | b.codes(128, 64, 2, 32) << 4) - 32
    return _scaled(codes, _scaled(b.bytes(192, 16, I8), b.real(208)))


def _nonlinear(codes: Tensor) -> Tensor:
    levels = -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
    return _looked_up(np.array(levels), codes)


def _iq4_xs(b: _Blocks) -> Tensor:
    scales = (b.codes(4, 4, 4, 1) | b.codes(2, 2, 2, 1) << 4) - 32
    return _scaled(_nonlinear(b.codes(8, 128, 4, 16)), _scaled(scales, b.real(0)))


def _tq1_0(b: _Blocks) -> Tensor:
    return _scaled(
        _joined(b.trits(0, 32, 5), b.trits(32, 16, 5), b.trits(48, 4, 4)) - 1, b.real(52)
    )


def _four_bit_floats(codes: Tensor) -> Tensor:
    return codes.cast("ui4").apply(Bitcast(F4E2M1FN)).cast(F32)


def _mxfp4(b: _Blocks) -> Tensor:
    """The scale is a power of two, and even its last code is a number: 2 x 2^127."""
    halves = _looked_up(np.exp2(np.arange(-128.0, 128)), b.bytes(0, 1))
    return _scaled(_four_bit_floats(b.codes(1, 16, 4, 16)) * 2, halves)


def _nvfp4(b: _Blocks) -> Tensor:
    """The scales are E4M3 without a sign, and the code of NaN is 0."""
    exponent, mantissa = np.divmod(np.arange(256) % 128, 8)
    table = np.ldexp(mantissa + np.where(exponent > 0, 8.0, 0.0), np.maximum(exponent, 1) - 10)
    table[0x7F] = 0
    return _scaled(_four_bit_floats(b.codes(4, 32, 4, 8)), _looked_up(table, b.bytes(0, 4)))


@dataclass(frozen=True)
class _BlockFormat:
    elements: int
    size: int  # In bytes.
    decode: Callable[[_Blocks], Tensor]


# The formats that need codebooks, IQ1 to IQ3, are missing.
FORMATS = {
    "q1_0": _BlockFormat(128, 18, lambda b: _scaled(b.codes(2, 16, 1, 1) * 2 - 1, b.real(0))),
    "q2_0": _BlockFormat(64, 18, lambda b: _scaled(b.codes(2, 16, 2, 1) - 1, b.real(0))),
    "q4_0": _BlockFormat(32, 18, lambda b: _scaled(b.codes(2, 16, 4, 16) - 8, b.real(0))),
    "q4_1": _BlockFormat(32, 20, lambda b: _scaled(b.codes(4, 16, 4, 16), b.real(0), b.real(2))),
    "q5_0": _BlockFormat(32, 22, lambda b: _scaled(_five_bits(b, 2) - 16, b.real(0))),
    "q5_1": _BlockFormat(32, 24, lambda b: _scaled(_five_bits(b, 4), b.real(0), b.real(2))),
    "q8_0": _BlockFormat(32, 34, lambda b: _scaled(b.bytes(2, 32, I8), b.real(0))),
    "q8_1": _BlockFormat(32, 36, lambda b: _scaled(b.bytes(4, 32, I8), b.real(0))),
    "q2_k": _BlockFormat(256, 84, _q2_k),
    "q3_k": _BlockFormat(256, 110, _q3_k),
    "q4_k": _BlockFormat(256, 144, lambda b: _with_six_bit_scales(b, b.codes(16, 128, 4, 32))),
    "q5_k": _BlockFormat(256, 176, _q5_k),
    "q6_k": _BlockFormat(256, 210, _q6_k),
    "q8_k": _BlockFormat(256, 292, lambda b: _scaled(b.bytes(4, 256, I8), b.real(0, F32))),
    "iq4_nl": _BlockFormat(32, 18, lambda b: _scaled(_nonlinear(b.codes(2, 16, 4, 16)), b.real(0))),
    "iq4_xs": _BlockFormat(256, 136, _iq4_xs),
    "tq1_0": _BlockFormat(256, 54, _tq1_0),
    "tq2_0": _BlockFormat(256, 66, lambda b: _scaled(b.codes(0, 64, 2, 32) - 1, b.real(64))),
    "mxfp4": _BlockFormat(32, 17, _mxfp4),
    "nvfp4": _BlockFormat(64, 36, _nvfp4),
}


@converts("DequantizePacked")
def dequantize_packed(node: Node) -> Tensor:
    x, name, shape = node[0], node.text("format"), tuple(node.attribute("shape"))
    formats = {f"gguf:{short}": each for short, each in FORMATS.items()}
    if (format := formats.get(name)) is None:
        raise TegulaError(f"the format {name!r} is not supported, only: {', '.join(formats)}")
    elements, size = format.elements, format.size
    if min(shape, default=-1) < 0 or shape[-1] % elements:
        raise TegulaError(f"the shape {list(shape)} has no rows of whole blocks of {elements}")
    blocks = math.prod(shape) // elements
    if x.spec != (expected := TensorSpec((blocks * size,), U8)):
        raise TegulaError(f"{list(shape)} in {name} takes {expected}, but the input is {x.spec}")
    values = format.decode(_Blocks(x.reshape((blocks, size)))) if blocks else x
    return values.cast(element_of_code(node.attribute("output_dtype", 1))).reshape(shape)
