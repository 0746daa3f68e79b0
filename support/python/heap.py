"""Gives memory back after a compile."""

import ctypes
import gc
import sys
from collections.abc import Generator
from contextlib import contextmanager

from ..ir.weights import Weight
from .collector import rare_collections
from .forking import importing

_WORTH_RELEASING = 4 << 20  # Bytes of new weights. A full collection takes tens of milliseconds.


@contextmanager
def compiling() -> Generator[None]:
    """Most of what a compile allocates lives on, so looking through it again and again is waste."""
    before, promotions = Weight.bytes_held(), _promotions()
    with importing(), rare_collections() as is_outermost:
        yield
    if is_outermost and Weight.bytes_held() - before > _WORTH_RELEASING:
        _release(is_all_young=_promotions() == promotions)


def _promotions() -> int:
    """How often objects have been moved to the oldest generation."""
    return sum(generation["collections"] for generation in gc.get_stats()[1:])


def _release(*, is_all_young: bool) -> None:
    """Erased ops are cycles, which hold on to their weights, and glibc keeps what is freed."""
    gc.collect(1 if is_all_young else 2)  # The oldest generation has all that was imported.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
