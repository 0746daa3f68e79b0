"""Threefry-2x32 with 20 rounds, and the draws that are made of it.

Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3", 2011.
"""

import itertools
import math

import numpy as np

from ....support.tensors.elements import Array, Shape


def bits_of(stream: Array, shape: Shape) -> Array:
    """64 bits for each element, from a stream that is a seed and an offset."""
    seed, offset = stream.astype(np.uint64)
    counters = np.arange(math.prod(shape), dtype=np.uint64) + offset
    keys = np.array([seed, seed >> 32, seed ^ seed >> 32 ^ 0x1BD11BDA]).astype(np.uint32)
    low, high = counters.astype(np.uint32) + keys[0], (counters >> 32).astype(np.uint32) + keys[1]
    rotations = itertools.cycle((13, 15, 26, 6, 17, 29, 16, 24))
    for injection in range(1, 6):
        for distance in itertools.islice(rotations, 4):
            low = low + high
            high = (high << distance | high >> 32 - distance) ^ low
        low, high = low + keys[injection % 3], high + keys[(injection + 1) % 3] + injection
    return (high.astype(np.uint64) << 32 | low).reshape(shape)


def uniform(stream: Array, shape: Shape, digits: int) -> Array:
    """The fractions that the highest `digits` bits spell."""
    return (bits_of(stream, shape) >> 64 - digits) / 2**digits


def kept_by_dropout(stream: Array, shape: Shape, ratio: float) -> Array:
    return uniform(stream, shape, np.finfo(np.float32).nmant + 1) >= ratio
