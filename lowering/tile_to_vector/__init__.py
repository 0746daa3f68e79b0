"""The pipeline `tile-to-vector`: small passes that carry out the marks on kernels.

They take the host's kernels, and those that are mapped to a GPU.
Each leaves alone what is already done, so the pipeline takes a kernel from any stage of it.
"""

from importlib.util import resolve_name

from xdsl.passes import ModulePass

from ...support.python.lazy import imported

PIPELINE = "tile-to-vector"
_STEPS = {
    "prove-marks": (".marks", "ProveMarks"),
    "lower-barriers": (".barriers", "LowerBarriers"),
    "lower-prefetches": (".prefetches", "LowerPrefetches"),
    "lower-instructions": (".instructions", "LowerInstructions"),
    "check-bounds": (".bounds", "CheckBounds"),
    "tile-to-gpu": (".launches", "TileToGpu"),
    "transpose-loads": (".transposes", "TransposeLoads"),
    "interleave-stores": (".interleaving", "InterleaveStores"),
    "vectorize-loops": (".vectorize", "VectorizeLoops"),
    "tile-to-memref": (".memrefs", "TileToMemref"),
    "guard-assertions": (".assertions", "GuardAssertions"),
    "tile-to-scf": (".loops", "TileToScf"),
    "emulate-narrow-floats": ("...passes.vector.narrow_floats", "EmulateNarrowFloats"),
    "guard-arithmetic": ("...passes.vector.guard_arithmetic", "GuardArithmetic"),
    "expand-math": ("...passes.vector.expand_math", "ExpandMath"),
    "expand-extremes": ("...passes.vector.expand_extremes", "ExpandExtremes"),
    "lower-storage-types": ("...passes.vector.storage_types", "LowerStorageTypes"),
    "lower-sizes": ("...passes.vector.sizes", "LowerSizes"),
    "check-lowered": (".legality", "CheckLowered"),
}
STEPS = {name: (resolve_name(module, __package__), kind) for name, (module, kind) in _STEPS.items()}
"""In order, each with its module and class, which are imported only when they are needed."""


def step_named(name: str) -> ModulePass:
    kind: type[ModulePass] = imported(*STEPS[name], __package__)
    return kind()
