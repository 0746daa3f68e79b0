"""What schedules and code generation need to know about a CPU: the host's, or a named one."""

import ctypes
import dataclasses
import functools
import os
import platform
import re
import subprocess
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import TegulaError, unknown
from .llvm import binding
from .quotas import cpu_quota

MAX_THREADS = 256
NEAR_BYTES = 16  # Up to this stride, loading what lies between the lanes beats a gather.
WORD_BYTES = 4  # A dot product takes this much of each factor for one accumulator.
PIECE = 4  # The elements of a row that are transposed together: what a register unpacks at once.

_quota = functools.cache(cpu_quota)

_TRIPLES = {
    ("x86-64", "linux"): "x86_64-unknown-linux-gnu",
    ("x86-64", "macos"): "x86_64-apple-macosx11.0",
    ("x86-64", "windows"): "x86_64-pc-windows-msvc",
    ("arm64", "linux"): "aarch64-unknown-linux-gnu",
    ("arm64", "macos"): "arm64-apple-macosx11.0",
    ("arm64", "windows"): "aarch64-pc-windows-msvc",
}
SYSTEMS = ("linux", "macos", "windows")

# Instruction sets as LLVM spells them. The levels are those of the x86-64 psABI.
_V2 = "sse2 sse3 ssse3 sse4.1 sse4.2 popcnt"
_V3 = f"{_V2} avx avx2 fma f16c bmi bmi2 lzcnt movbe"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"
_DOT_PRODUCTS = "avxvnni avx512vnni avx512bf16"
_FEATURES = {"x86-64": f"{_V4} {_DOT_PRODUCTS}", "arm64": "neon dotprod"}

# Code uses these, and so needs them, only where an instruction's record asks for them.
_GALOIS = "aes pclmul sha gfni vaes vpclmulqdq"
_ICE_LAKE = f"{_GALOIS} avx512vbmi avx512vbmi2 avx512bitalg avx512vpopcntdq avx512ifma"
_AMX = "amx-tile amx-int8 amx-bf16"
_FLUSHING = "avx512bf16", "amx-bf16"  # Their products take subnormal numbers as 0.
_LATER = "amx-fp16 avx512fp16 avxifma avxneconvert avxvnniint8 avxvnniint16"
_EXTENSIONS = {
    "x86-64": f"{_ICE_LAKE} {_AMX} {_LATER}",
    "arm64": "aes sha2 sha3 crc rdm fullfp16 fp16fml i8mm bf16",
}
_NAMED_EXTENSIONS = {
    "alderlake": _GALOIS,
    "cascadelake": "aes pclmul",
    "sapphirerapids": f"{_ICE_LAKE} {_AMX} avx512fp16",
    "znver3": "aes pclmul sha vaes vpclmulqdq",
    "znver4": _ICE_LAKE,
    "neoverse-n1": "aes sha2 crc rdm fullfp16",
    "apple-m1": "aes sha2 sha3 crc rdm fullfp16 fp16fml",
}
_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18  # Linux's, on x86-64.

# Architecture, features, and KB of L1 data cache and of L2. A level's caches are the least usual.
_NAMED = {
    "x86-64": ("x86-64", "sse2", 32, 256),
    "x86-64-v2": ("x86-64", _V2, 32, 256),
    "x86-64-v3": ("x86-64", _V3, 32, 256),
    "x86-64-v4": ("x86-64", _V4, 32, 1024),
    "alderlake": ("x86-64", f"{_V3} avxvnni", 48, 1280),
    "cascadelake": ("x86-64", f"{_V4} avx512vnni", 32, 1024),
    "sapphirerapids": ("x86-64", f"{_V4} avxvnni avx512vnni avx512bf16", 48, 2048),
    "znver3": ("x86-64", _V3, 32, 512),
    "znver4": ("x86-64", f"{_V4} avx512vnni avx512bf16", 32, 1024),
    "arm64": ("arm64", "neon", 32, 256),
    "neoverse-n1": ("arm64", "neon dotprod", 64, 1024),
    "apple-m1": ("arm64", "neon dotprod", 128, 3072),  # Four cores share 12 MB.
}


@dataclass(frozen=True)
class Cpu:
    """The default sizes are what any 64-bit machine has. With no `name`, code is for the host."""

    vector_bytes: int = 16
    vector_registers: int = 16
    l2_bytes: int = 256 * 1024
    l1_bytes: int = 32 * 1024
    instruction_cache_bytes: int = 32 * 1024
    cores: int = 4
    name: str = ""
    architecture: str = ""
    system: str = ""
    features: str = ""
    extensions: str = field(default="", metadata={"rarely_set": True})
    """The features that only instructions may use. If there are none, the name tells."""

    def __post_init__(self) -> None:
        sizes = [value for value in dataclasses.astuple(self)[:5] if isinstance(value, int)]
        if min(sizes) < 8 or self.cores < 1:
            raise TegulaError("needs sizes of at least 8, and at least one core")
        if self.name and (self.architecture, self.system) not in _TRIPLES:
            known = f"x86-64 or arm64, and {', '.join(SYSTEMS)}"
            raise TegulaError(f"needs an architecture and a system: {known}")
        tables = _FEATURES, _EXTENSIONS
        allowed = [name for table in tables for name in table.get(self.architecture, "").split()]
        listed = f"{self.features} {self.extensions}".split()
        if unheard := [name for name in listed if name not in allowed]:
            raise TegulaError(f"has the unknown feature '{unheard[0]}'")

    def __str__(self) -> str:
        return f"{self.name} on {self.system}" if self.name else "the host"

    @property
    def triple(self) -> str:
        return _TRIPLES[self.architecture, self.system]

    def has(self, feature: str) -> bool:
        return feature in self.features.split()

    def offers(self, feature: str) -> bool:
        """Whether an instruction may use the feature, which other code then may not assume."""
        if self.has(feature) or feature not in _EXTENSIONS.get(self.architecture, "").split():
            return self.has(feature)
        if self.extensions:
            return feature in self.extensions.split()
        host = host_cpu()
        if (self.name, self.triple) == (host.name, host.triple):
            return feature in host.extensions.split()
        return feature in _NAMED_EXTENSIONS.get(self.name, "").split()

    def using(self, features: Iterable[str]) -> "Cpu":
        """The CPU that code needs if it also uses these features."""
        added = sorted({feature for feature in features if not self.has(feature)})
        return dataclasses.replace(self, features=" ".join([*self.features.split(), *added]))

    def plain(self, kept: Collection[str]) -> "Cpu":
        """With the same vectors and caches, no extension, and only the dot products in `kept`."""
        dropped = set(_DOT_PRODUCTS.split()).difference(kept)
        features = " ".join(name for name in self.features.split() if name not in dropped)
        return dataclasses.replace(self, name=self.architecture, features=features, extensions="")

    def without_flushing(self) -> "Cpu":
        """Without the products that lose subnormal numbers."""
        if not any(map(self.offers, _FLUSHING)):
            return self
        features, extensions = (
            " ".join(name for name in names.split() if self.offers(name) and name not in _FLUSHING)
            for names in (self.features, _EXTENSIONS[self.architecture])
        )
        return dataclasses.replace(self, features=features, extensions=extensions)

    def named(self) -> "Cpu":
        """With the host's instruction set, if this has none of its own."""
        if self.name:
            return self
        names = "name", "architecture", "system", "features", "extensions"
        return dataclasses.replace(self, **{key: getattr(host_cpu(), key) for key in names})

    def why_not_here(self) -> str | None:
        """Why this process cannot run code that is built for this CPU, if it cannot."""
        own, host = self.named(), host_cpu()
        if own.triple != host.triple:
            return f"this is {host.architecture} on {host.system}"
        missing = [name for name in own.features.split() if not host.offers(name)]
        return f"this CPU lacks {', '.join(missing)}" if missing else None


def _described(
    name: str, architecture: str, system: str, features: str, extensions: str, **sizes: int
) -> Cpu:
    sets = features.split()
    width = 64 if "avx512f" in sets else 32 if "avx" in sets else 16
    registers = 32 if architecture == "arm64" or "avx512f" in sets else 16
    names = {"name": name, "architecture": architecture, "system": system, "features": features}
    return dataclasses.replace(Cpu(width, registers), **names, extensions=extensions, **sizes)


def _system() -> str:
    return {"darwin": "macos", "win32": "windows"}.get(sys.platform, "linux")


def cpu_named(text: str) -> Cpu:
    """`host`, or a name such as `x86-64-v3`, which may end in `-linux`, `-macos` or `-windows`.

    Either may be followed by a number of cores, as in `host-64cores`.
    """
    if counted := re.fullmatch(r"(.+)-([1-9][0-9]{0,3})cores", text):
        return dataclasses.replace(cpu_named(counted[1]), cores=int(counted[2]))
    if text == "host":
        return host_cpu()
    name, _, system = text.rpartition("-")
    if system not in SYSTEMS:
        name, system = text, "macos" if text.startswith("apple") else _system()
    if name not in _NAMED:
        raise unknown("CPU", name, ["host", *_NAMED])
    architecture, features, l1, l2 = _NAMED[name]
    extensions, sizes = (
        _NAMED_EXTENSIONS.get(name, ""),
        {"l1_bytes": l1 << 10, "l2_bytes": l2 << 10},
    )
    return _described(name, architecture, system, features, extensions, **sizes)


def _linux_caches() -> dict[str, int]:
    fields = {("1", "Data"): "l1_bytes", ("1", "Instruction"): "instruction_cache_bytes"}
    fields["2", "Unified"] = "l2_bytes"
    sizes: dict[str, int] = {}
    for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        level, kind, size = ((cache / f).read_text().strip() for f in ("level", "type", "size"))
        if (level, kind) in fields:
            sizes[fields[level, kind]] = int(size.removesuffix("K")) * 1024
    return sizes


def _macos_caches() -> dict[str, int]:
    keys = "hw.l1dcachesize", "hw.l1icachesize", "hw.l2cachesize"
    sizes = map(int, subprocess.check_output(["sysctl", "-n", *keys]).split())
    return dict(zip(("l1_bytes", "instruction_cache_bytes", "l2_bytes"), sizes, strict=True))


def _caches() -> dict[str, int]:
    """Those that the system tells of."""
    try:
        sizes = _macos_caches() if _system() == "macos" else _linux_caches()
    except (OSError, ValueError, subprocess.SubprocessError):
        return {}
    return {name: size for name, size in sizes.items() if size > 0}


@functools.cache
def _host_features() -> dict[str, bool]:
    try:
        return binding().get_host_cpu_features()
    except RuntimeError:  # LLVM cannot ask on every system.
        return {}


def _request_tiles() -> int:
    """Linux lets a process use AMX only after it has asked, and may refuse. 0 is its consent.

    Its answer holds for all threads, earlier ones too, and for forked children. It refuses if a
    thread has an alternate signal stack too small for the tiles. Windows needs no request.
    """
    return ctypes.CDLL(None).syscall(_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA)


def _host_offers(feature: str) -> bool:
    is_present = bool(_host_features().get(feature))
    if is_present and feature.startswith("amx") and _system() == "linux":
        return _request_tiles() == 0
    return is_present


@functools.cache
def host_cpu() -> Cpu:
    llvm = binding()
    machine = platform.machine().lower()
    if machine not in ("x86_64", "amd64", "aarch64", "arm64"):
        raise TegulaError(f"native code needs an x86-64 or arm64 machine, but this is {machine}")
    architecture = "x86-64" if machine in ("x86_64", "amd64") else "arm64"
    name: str = llvm.get_host_cpu_name()
    present = _host_features()
    features = " ".join(each for each in _FEATURES[architecture].split() if present.get(each))
    features = features or _NAMED["apple-m1" if name.startswith("apple") else architecture][1]
    extensions = " ".join(filter(_host_offers, _EXTENSIONS[architecture].split()))
    sizes = {"cores": available_cores(), **_caches()}
    return _described(name, architecture, _system(), features, extensions, **sizes)


def available_cores() -> int:
    """Those that this process may run on, and that its quota is enough to keep busy."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(int(min(allowed or 1, _quota())), 1)


def checked_threads(threads: int | None) -> int:
    """By default one for each available core."""
    if threads is not None and threads not in range(1, MAX_THREADS + 1):
        raise TegulaError(f"threads must be from 1 to {MAX_THREADS}, but is {threads!r}")
    return int(threads or min(available_cores(), MAX_THREADS))
