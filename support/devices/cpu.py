"""What schedules need to know about a CPU."""

import functools
import importlib
import os
from dataclasses import dataclass
from pathlib import Path

MAX_THREADS = 256


@dataclass(frozen=True)
class Cpu:
    """The defaults are what every 64-bit x86 or Arm machine has at least."""

    vector_bytes: int = 16
    vector_registers: int = 16
    l2_bytes: int = 256 * 1024


def _cache_bytes(level: int, default: int) -> int:
    for cache in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
        try:
            found, kind, size = ((cache / f).read_text().strip() for f in ("level", "type", "size"))
            if int(found) == level and kind != "Instruction":
                return int(size.removesuffix("K")) * 1024 or default
        except (OSError, ValueError):
            continue
    return default


@functools.cache
def host_features() -> str:
    """The host's instruction sets as LLVM spells them: `+avx2,-avx512f,...`."""
    llvm = importlib.import_module("llvmlite.binding")

    try:
        return llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        return ""  # LLVM cannot ask on every platform; the CPU's name then implies them.


@functools.cache
def host_cpu() -> Cpu:
    llvm = importlib.import_module("llvmlite.binding")

    features = host_features().split(",")
    arm = llvm.get_process_triple().startswith(("aarch64", "arm64"))
    return Cpu(
        vector_bytes=64 if "+avx512f" in features else 32 if "+avx" in features else 16,
        vector_registers=32 if arm or "+avx512f" in features else 16,
        l2_bytes=_cache_bytes(2, Cpu.l2_bytes),
    )


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
