"""What a GPU's program and its caller agree on. Saved models rely on it.

A kernel's functions all have the same parameters:

    for each buffer     its device memory, and a 64-bit offset into that, in bytes
    for each size       its 64-bit value, in the order of `GpuKernel.sizes`
    the status          like a buffer: one 64-bit word, which is 0 until a check fails

The first check to fail stores its number in `GpuKernel.checks`, from 1, in the word's low
`CHECK_BITS`, and the index in the rest. A buffer that is no view is aligned to 64 bytes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from .abi import RuntimeCheck

MAX_SIZE = 2**31 - 1
"""Of a size and of a number of work-groups. It lets most indices have 32 bits."""
PROBE_SYMBOL = "probe"


@dataclass(frozen=True)
class GridLaunch:
    """One function of the program, on a grid of one dimension."""

    symbol: str
    """Equal launches share one."""
    groups: int | str
    """A number, or a size as text. If it is not positive, nothing runs."""
    threads: int
    local_bytes: int = 0


@dataclass(frozen=True)
class GpuKernel:
    launches: Sequence[GridLaunch]
    """In order: each sees what the earlier ones wrote."""
    sizes: Sequence[str]
    checks: Sequence[RuntimeCheck]
    instructions: Sequence[str] = ()


@dataclass(frozen=True)
class GpuProbe:
    """The check of an instruction: a function of its tables, and of an `int *` that it may set."""

    instruction: str
    source: str
    tables: str
    """The operands and the results that they may give, through zlib and in Base64."""
    groups: int
    threads: int
    mismatch: str
    """The error's message."""


@dataclass(frozen=True)
class GpuProgram:
    """The OpenCL C of some kernels, and how to run each."""

    source: str
    kernels: Sequence[GpuKernel]
    features: Sequence[str] = ()
    """Those of a `Gpu` that the text relies on."""
    probes: Sequence[GpuProbe] = ()
    """A device must pass them before it runs the kernels."""

    @property
    def threads(self) -> int:
        """Of its largest work-group."""
        return max((x.threads for kernel in self.kernels for x in kernel.launches), default=0)

    @property
    def local_bytes(self) -> int:
        """The most that a work-group has."""
        return max((x.local_bytes for kernel in self.kernels for x in kernel.launches), default=0)
