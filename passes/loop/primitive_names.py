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
    "patches": ("stage-patch",),
    "coalescing": ("coalesce", "merge-axes"),
    "distribution": ("distribute",),
    "split_reduction": ("split-reduction",),
    "spreading": ("spread-nest",),
    "storage": ("lay-out", "share-storage"),
    "code_motion": ("licm",),
    "versioning": ("specialize", "multiversion"),
    "rounding_up": ("round-up",),
    "zero_padding": ("pad-with-zeros",),
    "factors": ("pack-factors",),
    "packing": ("pack-factor",),
    "unpacking": ("unpack",),
    "recomputing": ("recompute", "isolate"),
    "cooperation": ("cooperate",),
    "sinking": ("sink-ops",),
    "relabeling": ("relabel",),
    "generic": ("generic",),
    "one_nest": ("one-nest",),
    "block_spreading": ("spread-blocks",),
    "flip_sign": ("flip-sign",),
    "bfp16": ("round-to-bfp16",),
}
_FOR_GPUS = {"generic": ("gpu-generic",), "work_groups": ("on-work-groups", "group-per-row")}
_PARENT = __name__.rsplit(".", 2)[0]
PASSES = {
    f"loop-{name}": (f"{_PARENT}.{folder}.{module}", name.title().replace("-", ""))
    for folder, modules in (("loop", _BY_MODULE), ("gpu", _FOR_GPUS))
    for module, names in modules.items()
    for name in names
} | {"loop-pipeline": (f"{__package__}.pipelining", "SoftwarePipeline")}
"""Each primitive as a pass, with its module and class."""
