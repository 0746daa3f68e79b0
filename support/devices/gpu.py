"""What the compiler knows of a GPU, and the names that its kernels use."""

from dataclasses import dataclass

from .spaces import Spaces

GPU = "gpu"  # The target, and the device on which its kernels are placed.

# Bindings. CUDA calls them a block, a warp and a thread.
WORKGROUP, SUBGROUP, THREAD = "workgroup", "subgroup", "thread"
# Memory spaces: a thread's registers, what a work-group shares, and the device's memory.
PRIVATE, LOCAL, GLOBAL = "private", "local", "global"

GPU_SPACES = Spaces((WORKGROUP, SUBGROUP, THREAD), (PRIVATE, LOCAL, GLOBAL))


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
