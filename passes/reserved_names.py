"""The names that no pass, primitive or back end of a user's can have."""

# The names of the first release, which no user can have had. Never add to them: any later name of
# Tegula's gives way to a user's pass or back end, and is then written with the prefix.
_FIRST_RELEASE = """
    advise allocate-bds apply-schedules assign-layouts assign-streams auto canonicalize
    ccuo-to-tile cpu cpu-schedule cse dce decompose fold-constants force-npu fuse hoist-scratch
    legalize-dma loop-accumulate-in-place loop-bind loop-flip-sign loop-fuse loop-generic
    loop-merge loop-pad loop-peel loop-precompute loop-prefetch loop-reorder loop-round-to-bfp16
    loop-stage loop-tensorize loop-tile loop-unroll loop-unroll-and-jam loop-vectorize loop-widen
    lower-objectfifos lower-precision merge-siblings negotiate npu-offload npu-pad npu-place
    npu-schedule npu1 npu2 order-exchanges partition-experts place-tiles plan-memory
    prepack-weights recognize reference set-target simplify tile-to-aie update-in-place use-tuning
"""
RESERVED_NAMES = frozenset(_FIRST_RELEASE.split())
DISPLACED = "tegula-"
