"""Fourier transforms and mel filters. The windows are expanded by their functions."""

import math

import numpy as np
import onnx

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.fourier import Dft, Stft
from ....dialects.ccuo.requirements import require_table
from ....support.errors import TegulaError
from ....support.maths.shapes import normalized_axis, require_shape
from ....support.tensors.elements import Array, convert
from ..node import Node, converts
from ..protos import element_of_code

_MEL_BREAK_HERTZ = 700  # Below it the mel scale is about linear, and above it logarithmic.


@converts("DFT")
def dft(node: Node) -> Tensor:
    x, inverse = node[0], node.flag("inverse")
    given = (
        node.number(2) if node.optional(2) else node.attribute("axis", 1 if node.opset < 20 else -2)
    )
    axis, onesided = normalized_axis(int(given), x.spec.rank), node.flag("onesided")
    whole = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    return x.apply(Dft(axis, node.size(1) if node.optional(1) else whole, inverse, onesided))


@converts("STFT")
def stft(node: Node) -> Tensor:
    signal, window = node[0], node.optional(2)
    if signal.spec.rank == 2:  # As PyTorch exports a real one.
        signal = signal.reshape((*signal.shape, 1))
    usual = window.shape if window else signal.shape[1:2]
    shape = (node.size(3),) if node.optional(3) else usual
    if window:
        refusal = f"the window is {window.spec}, but a frame has {shape[0]} samples"
        require_shape(window.shape, shape, refusal)
    window = window or node.graph.scalar(1, signal.element).broadcast(shape)
    contract = Stft(int(node.number(1)), node.flag("onesided", True))
    return node.graph.apply(contract, signal, window)


@converts("MelWeightMatrix")
def mel_weight_matrix(node: Node) -> Tensor:
    """Triangles whose corners lie on whole bins, evenly spaced in mel short of the upper edge."""
    bands, length, rate, low, high = (node.number(position) for position in range(5))
    if not (min(bands, length) >= 0 and rate > 0 and 0 <= low <= high < np.inf):
        has = f"{bands} bands of {length} points at {rate} Hz, from {low} to {high} Hz"
        raise TegulaError(f"it cannot make {has}")
    require_table(int(length) // 2 + 1, int(bands) + 2)
    first, last = (math.log1p(edge / _MEL_BREAK_HERTZ) for edge in (low, high))
    hertz = _MEL_BREAK_HERTZ * np.expm1(np.linspace(first, last, int(bands) + 2, endpoint=False))
    corners, bins = (length + 1) * hertz // rate, np.arange(length // 2 + 1)[:, None]
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    side: Array = np.where(bins < peak, peak - left, right - peak)
    weights = np.maximum(1 - abs(bins - peak) / np.maximum(side, 1), 0)
    element = element_of_code(node.attribute("output_datatype", onnx.TensorProto.FLOAT))
    return node.graph.constant(convert(weights, element))
