"""Where each of Tegula's loop primitives is defined, so that naming one imports no other."""

_BY_MODULE = {
    "primitives": (
        *("tile", "block", "peel", "pad", "reorder", "vectorize", "unroll", "unroll-and-jam"),
        *("bind", "tensorize", "merge"),
    ),
    "buffer_primitives": (
        *("stage", "hoist", "prefetch", "widen", "precompute", "fuse", "inline"),
        "accumulate-in-place",
    ),
    "axis_splitting": ("split-axis",),
    "skewing": ("skew",),
    "boxes": ("stage-box",),
    "distribution": ("distribute",),
    "split_reduction": ("split-reduction",),
    "spreading": ("spread-nest",),
    "storage": ("lay-out", "share-storage"),
    "code_motion": ("licm",),
    "versioning": ("specialize", "multiversion"),
    "rounding_up": ("round-up",),
    "zero_padding": ("pad-with-zeros",),
    "factors": ("pack-factors",),
    "cooperation": ("cooperate",),
    "sinking": ("sink-ops",),
    "relabeling": ("relabel",),
    "generic": ("generic",),
    "flip_sign": ("flip-sign",),
    "bfp16": ("round-to-bfp16",),
}
PASSES = {
    f"loop-{name}": (f"{__package__}.{module}", name.title().replace("-", ""))
    for module, names in _BY_MODULE.items()
    for name in names
} | {"loop-pipeline": (f"{__package__}.pipelining", "SoftwarePipeline")}
"""Each primitive as a pass, with its module and class."""
