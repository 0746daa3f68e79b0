"""How an oracle states a kernel's calls and their results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16

# The relative error of one narrowing to bf16, which floors unless a kernel says otherwise.
BF16_STEP = 2.0**-7


class Expected:
    """An output. It must be exact unless there is a tolerance, which may differ by element."""

    def __init__(self, values, dtype, tolerance=0.0, initial=None):
        self.values = np.asarray(values, np.float64)
        self.tolerance = tolerance
        # What an output holds before matters only to a kernel that adds to it.
        self.initial = np.full(self.values.shape, 77, dtype) if initial is None else initial

    def mismatch(self, result: np.ndarray) -> str | None:
        is_right = np.abs(result.astype(np.float64) - self.values) <= self.tolerance
        if not (wrong := np.flatnonzero(~is_right)).size:
            return None
        first = f"element {wrong[0]} is {result.flat[wrong[0]]}, not {self.values.flat[wrong[0]]}"
        return f"{wrong.size} of {result.size} are wrong: {first}"


class Check:
    """A function and its arguments. `after` has the calls on the cores before it in a cascade."""

    def __init__(self, function: str, *arguments, flags: str = "", after: tuple = ()):
        self.calls = (*after, (function, *arguments))
        self.flags = flags


@dataclass(frozen=True)
class Oracle:
    files: str
    """A regular expression for their paths in the checkout."""
    checks: Callable[[np.random.Generator, str], Iterator[Check]]
    has_vectors: bool


ORACLES: list[Oracle] = []


def oracle(files: str, *, has_vectors: bool = True):
    return lambda checks: ORACLES.append(Oracle(rf"(.*/)?({files})\.cc", checks, has_vectors))


def integers(random: np.random.Generator, dtype, *shape: int) -> np.ndarray:
    """Over the type's whole range."""
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def floats(random: np.random.Generator, dtype, *shape: int, bound: float = 4.0) -> np.ndarray:
    return random.uniform(-bound, bound, shape).astype(dtype)


def wide(*arrays: np.ndarray) -> list[np.ndarray]:
    return [x.astype(np.int64 if x.dtype.kind in "iu" else np.float64) for x in arrays]


def wrapped(values: np.ndarray, dtype) -> Expected:
    return Expected(np.asarray(values).astype(dtype), dtype)


def floored(values: np.ndarray) -> Expected:
    """The result of one operation in f32 that is then narrowed to bf16."""
    fraction, exponent = np.frexp(values.astype(np.float32).astype(np.float64))
    return Expected(np.ldexp(np.floor(fraction * 256), exponent - 8), bfloat16)
