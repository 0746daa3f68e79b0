"""Rounds weights to integer codes and scales."""

import numpy as np

from ...support.ir.locations import error_at
from ...support.tensors.elements import F32, Array, Shape, convert
from .layers import WeightedLayer

INT8_STEPS = 127


def finite_weight(layer: WeightedLayer) -> Array:
    weight = convert(layer.weight, F32)
    if not np.isfinite(weight).all():
        message = "this weight has infinity or NaN, which no integer stands for"
        raise error_at(layer.op, message, [f"keep it as it is with the override '{layer.name}'"])
    return weight


def covering_scales(spans: Array, steps: float) -> Array:
    """A subnormal scale is coarse, so it is rounded up, for its steps to cover the span."""
    scales = (spans / steps).astype(np.float32)
    is_short = (scales < np.finfo(np.float32).tiny) & (scales * steps < spans)
    scales = np.where(is_short, np.nextafter(scales, np.float32(1)), scales)
    return np.where(spans == 0, np.float32(1), scales)


def by_channel(weight: Array, axes: Shape) -> tuple[Array, Array]:
    """Codes of i8, and a scale for each line along `axes`, which are kept."""
    scales = covering_scales(np.abs(weight).max(axes, keepdims=True), INT8_STEPS)
    return np.rint(weight / scales).astype(np.int8), scales
