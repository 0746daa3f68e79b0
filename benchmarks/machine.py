"""The machine that a benchmark runs on: its CPU's name, and the limits that it measures there."""

import ctypes
import platform
import re
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from tegula.backends.runtime.objects import linked, machine_code
from tegula.backends.runtime.peaks import PeakLoop
from tegula.support.devices.cpu import host_cpu

_TRIES = 10  # The best counts, so that a busy moment does not lower a limit.
_BYTES = 1 << 30  # Several times any last-level cache.
_STREAMS, _LINE, _BYTES_AHEAD = 4, 64, 2048


def cpu_name() -> str:
    """The maker's, and LLVM's for its core, since a virtual machine may hide the model."""
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"^model name\s*: (.*)", info.read_text(), re.MULTILINE)
    return f"{found[1] if found else platform.processor()} ({host_cpu().name})"


@cache
def peak(factors: str, threads: int = 1) -> float:
    """Operations per second of the best instruction for `f32`, `bf16` or `i8`."""
    loop = PeakLoop(factors)
    return threads * loop.operations / min(timeit.repeat(loop, number=1, repeat=3 * _TRIES))


def _reading_loop() -> str:
    """`read(start, length)` touches each cache line of several runs of that length in turn."""
    streams = "".join(
        f"""
  %offset{n} = mul i64 %length, {n}
  %address{n} = getelementptr i8, ptr %first, i64 %offset{n}
  %ahead{n} = getelementptr i8, ptr %address{n}, i64 {_BYTES_AHEAD}
  call void @llvm.prefetch.p0(ptr %ahead{n}, i32 0, i32 2, i32 1)
  load volatile i64, ptr %address{n}"""
        for n in range(_STREAMS)
    )
    return f"""
target triple = "{host_cpu().triple}"
define void @read(ptr %start, i64 %length) {{
entry:
  br label %loop
loop:
  %position = phi i64 [0, %entry], [%following, %loop]
  %first = getelementptr i8, ptr %start, i64 %position{streams}
  %following = add i64 %position, {_LINE}
  %more = icmp ult i64 %following, %length
  br i1 %more, label %loop, label %done
done:
  ret void
}}
"""


@cache
def bandwidth(threads: int = 1) -> float:
    """Bytes per second that this many threads read from memory."""
    library, data = linked(machine_code(_reading_loop()), ["read"]), np.ones(_BYTES, np.uint8)
    read = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(library["read"])
    length = _BYTES // (threads * _STREAMS * _LINE) * _LINE
    starts = [data.ctypes.data + n * _STREAMS * length for n in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        times = timeit.repeat(
            lambda: list(pool.map(read, starts, [length] * threads)), number=1, repeat=_TRIES
        )
    return threads * _STREAMS * length / min(times)


def description() -> str:
    limits = f"{peak('f32') / 1e9:.0f} GFLOP/s in f32 and {bandwidth() / 1e9:.1f} GB/s"
    return f"{cpu_name()}; one core's measured limits are {limits}"
