"""What the compiler knows of a GPU, and the names that its kernels use."""

from dataclasses import dataclass

from .spaces import Spaces

GPU = "gpu"  # The target, and the device on which its kernels are placed.

# Bindings. CUDA calls them a block, a warp and a thread.
WORKGROUP, SUBGROUP, THREAD = "workgroup", "subgroup", "thread"
# Memory spaces: a thread's registers, what a work-group shares, and the device's memory.
PRIVATE, LOCAL, GLOBAL = "private", "local", "global"

GPU_SPACES = Spaces((WORKGROUP, SUBGROUP, THREAD), (PRIVATE, LOCAL, GLOBAL))

# Features that OpenCL leaves to the device. The last two are about f32.
FP64, SUBNORMALS, ROUNDED_DIVIDE_SQRT = "fp64", "subnormals", "rounded_divide_sqrt"

# NVIDIA's generations, as ten times the compute capability, with the multiprocessors of a typical
# card: K80, M40, P100, V100, T4, A100, A10, L40S, H100, B200 and RTX 5090.
_NVIDIA_UNITS = {
    30: 13,
    50: 24,
    60: 56,
    70: 80,
    75: 40,
    80: 108,
    86: 72,
    89: 142,
    90: 132,
    100: 148,
    120: 170,
}


@dataclass(frozen=True)
class Gpu:
    """A device's limits. The defaults are those that nearly every GPU meets."""

    name: str = "generic"
    compute_units: int = 16
    """How many work-groups run side by side, at least."""
    max_threads: int = 256
    """In one work-group."""
    subgroup_threads: int = 32
    """How many threads of a work-group issue an instruction together."""
    local_bytes: int = 32 * 1024
    """Of one work-group. OpenCL 1.2 promises this much."""
    features: str = ""
    """Such as `fp64`, and `sm_80` for each of NVIDIA's generations whose instructions it has."""

    def offers(self, feature: str, /) -> bool:
        return feature in self.features.split()


def nvidia_features(capability: int) -> list[str]:
    """Each generation up to this one, such as 86 for compute capability 8.6."""
    return [f"sm_{each}" for each in sorted({*_NVIDIA_UNITS, capability}) if each <= capability]


def _nvidia(capability: int, units: int) -> Gpu:
    features = " ".join([FP64, SUBNORMALS, ROUNDED_DIVIDE_SQRT, *nvidia_features(capability)])
    return Gpu(f"sm_{capability}", units, 1024, 32, 48 * 1024, features)


NAMED_GPUS = {x.name: x for x in (Gpu(), *map(_nvidia, _NVIDIA_UNITS, _NVIDIA_UNITS.values()))}
"""Descriptions to compile for without a driver, or for another machine."""
