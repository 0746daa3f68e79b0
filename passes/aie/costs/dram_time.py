"""The time that DRAM takes for a transfer, for the simulator and the balance model alike."""

from typing import Any

import numpy as np

from ....support.devices.npu import NpuTiming


def service_seconds(timing: NpuTiming, count: Any, run: Any, joined: Any, is_write: bool) -> Any:
    """How long `count` bytes keep DRAM from other work. It takes arrays.

    They come in runs of `run` bytes, each of which takes whole bursts, from a start that is taken
    to be a multiple of its length. With those of other channels they make runs of `joined` bytes.
    """
    burst = timing.dram_burst_bytes
    moving = (run + burst - np.gcd(run, burst)) / run / timing.dram_bytes_per_second
    seconds = count * np.maximum(moving, timing.dram_run_seconds / joined)
    return seconds * timing.dram_write_share if is_write else seconds
