"""What a GPU's program and its caller agree on. Saved models rely on it.

A kernel's functions all have the same parameters:

    for each buffer     its device memory, and a 64-bit offset into that, in bytes
    for each size       its 64-bit value, in the order of `GpuKernel.sizes`
    the status          like a buffer: one 64-bit word, which is 0 until a check fails

A failed check stores its number, from 1, in the word's low `CHECK_BITS`, and the index in the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from .abi import RuntimeCheck


@dataclass(frozen=True)
class GridLaunch:
    """One function of the program, on a grid of one dimension."""

    symbol: str
    groups: int | str
    """A number, or a size as text. If it is not positive, nothing runs."""
    threads: int


@dataclass(frozen=True)
class GpuKernel:
    launches: Sequence[GridLaunch]
    """In order: each sees what the earlier ones wrote."""
    sizes: Sequence[str]
    checks: Sequence[RuntimeCheck]
    instructions: Sequence[str] = ()


@dataclass(frozen=True)
class GpuProgram:
    """The OpenCL C of some kernels, and how to run each."""

    source: str
    kernels: Sequence[GpuKernel]
