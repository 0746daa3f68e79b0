"""The time that DRAM and the ShimTiles take for transfers, for the simulator and the closed forms.

Each function takes arrays too.
"""

from typing import Any, NamedTuple

import numpy as np

from ....support.devices.npu import NpuTiming


class Runs(NamedTuple):
    """A transfer's contiguous runs have `size` bytes each, and start `pitch` bytes apart.

    With the runs of other channels, which lie end to end with them, they have `joined` bytes.
    """

    size: Any
    joined: Any
    pitch: Any


def service_seconds(timing: NpuTiming, count: Any, runs: Runs) -> Any:
    """How long DRAM takes for `count` bytes if it has nothing else to do.

    Each run takes whole bursts, from a start that is taken to be a multiple of its length.
    """
    burst, interleave = timing.dram_burst_bytes, timing.dram_interleave_bytes
    in_bursts = runs.size + burst - np.gcd(runs.size, burst)
    per_byte = np.maximum(
        in_bursts / runs.size / timing.dram_bytes_per_second, timing.dram_run_seconds / runs.joined
    )
    # Runs that are whole pages apart all fall into the same banks.
    conflicts = (runs.pitch > runs.joined) & (runs.pitch % timing.dram_page_bytes == 0)
    banks = np.maximum(runs.joined / interleave, 1)
    return count * np.maximum(per_byte, conflicts / (banks * timing.dram_bank_bytes_per_second))


def mixed_seconds(timing: NpuTiming, reads: Any, writes: Any) -> Any:
    """For reads and writes at once, which would take these times by themselves."""
    return np.maximum(reads, writes) + timing.dram_write_share * np.minimum(reads, writes)


def read_cycles(timing: NpuTiming, count: Any, channels: int = 1) -> Any:
    """For a ShimTile's channel to read `count` bytes, as one of so many of its tile that read."""
    own = timing.stream_bytes_per_cycle * timing.shim_read_efficiency
    return count / min(own, _shim_share(timing, channels))


def write_cycles(timing: NpuTiming, count: Any, run: Any, channels: int = 1) -> Any:
    """The same for one that writes, in runs of `run` bytes."""
    moving = count / min(timing.stream_bytes_per_cycle, _shim_share(timing, channels))
    return np.maximum(moving, count / run * timing.shim_write_run_seconds * timing.clock_hz)


def _shim_share(timing: NpuTiming, channels: int) -> float:
    return timing.shim_bytes_per_second / timing.clock_hz / channels
