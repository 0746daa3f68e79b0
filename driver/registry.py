"""The passes, pipelines and back ends, by name. A pass is imported only when it is asked for."""

import functools
from collections.abc import Mapping, Sequence
from importlib import metadata

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from ..backends.cpu.target import CPU
from ..backends.interface import Target
from ..backends.npu.target import TARGETS as NPUS
from ..backends.reference.target import REFERENCE
from ..passes import plugins
from ..passes.conversion import Conversion
from ..support.errors import TegulaError, crash, suggestion, unknown
from ..support.python.lazy import imported
from .extensions import load_installed

_PRIMITIVES = (
    *("tile", "peel", "pad", "reorder", "vectorize", "unroll", "unroll-and-jam", "bind"),
    *("tensorize", "stage", "prefetch", "widen", "precompute", "fuse"),
    *("merge", "accumulate-in-place"),
)
OWN_PASSES = {
    "set-target": (".targets", "SetTarget"),
    "recognize": ("..passes.graph.recognize", "Recognize"),
    "decompose": ("..passes.graph.decompose", "Decompose"),
    "simplify": ("..passes.graph.simplify", "Simplify"),
    "assign-layouts": ("..passes.graph.layouts", "AssignLayouts"),
    "merge-siblings": ("..passes.graph.siblings", "MergeSiblings"),
    "fold-constants": ("..passes.graph.fold_constants", "FoldConstants"),
    "lower-precision": ("..passes.graph.precision", "LowerPrecision"),
    "negotiate": (".negotiation", "Negotiate"),
    "partition-experts": ("..passes.graph.experts", "PartitionExperts"),
    "force-npu": ("..backends.npu.placement", "ForceNpu"),
    "npu-place": ("..backends.npu.placement", "NpuPlace"),
    "use-tuning": (".tuning.store", "UseTuning"),
    "npu-pad": ("..backends.npu.padding", "NpuPad"),
    "fuse": ("..passes.graph.fuse", "Fuse"),
    "ccuo-to-tile": ("..lowering.ccuo_to_tile", "CcuoToTile"),
    **{
        f"loop-{name}": ("..passes.loop.primitives", name.title().replace("-", ""))
        for name in _PRIMITIVES
    },
    "loop-generic": ("..passes.loop.generic", "Generic"),
    "loop-flip-sign": ("..backends.cpu.signs", "FlipSign"),
    "loop-round-to-bfp16": ("..backends.npu.bfp16", "RoundToBfp16"),
    "apply-schedules": (".schedules", "ApplySchedules"),
    "advise": ("..passes.loop.advice", "Advise"),
    "npu-schedule": ("..backends.npu.gemm", "NpuSchedule"),
    "npu-offload": ("..backends.npu.offloading", "NpuOffload"),
    "tile-to-aie": ("..lowering.tile_to_aie", "TileToAie"),
    "legalize-dma": ("..passes.aie.legalize_dma", "LegalizeDma"),
    "allocate-bds": ("..passes.aie.allocate_bds", "AllocateBds"),
    "cpu-schedule": ("..backends.cpu.schedule", "CpuSchedule"),
    "prepack-weights": ("..passes.task.prepack", "PrepackWeights"),
    "hoist-scratch": ("..passes.task.hoist_scratch", "HoistScratch"),
    "update-in-place": ("..passes.task.in_place", "UpdateInPlace"),
    "assign-streams": ("..passes.task.assign_streams", "AssignStreams"),
    "order-exchanges": ("..passes.task.order_exchanges", "OrderExchanges"),
    "plan-memory": ("..passes.task.plan_memory", "PlanMemory"),
    "place-tiles": ("..passes.aie.place_tiles", "PlaceTiles"),
    "lower-objectfifos": ("..passes.aie.lower_fifos", "LowerObjectFifos"),
}
_XDSL_PASSES = {
    "cse": ("xdsl.transforms.common_subexpression_elimination", "CommonSubexpressionElimination"),
    "dce": ("xdsl.transforms.dead_code_elimination", "DeadCodeElimination"),
    "canonicalize": ("xdsl.transforms.canonicalize", "CanonicalizePass"),
}
XDSL_SUMMARIES = {
    "cse": "Merge ops that compute the same thing.",
    "dce": "Erase ops that have neither a user nor an effect.",
    "canonicalize": "Apply the canonical forms of xDSL's own dialects, such as `arith` and `scf`.",
}
BUILT_IN = OWN_PASSES | _XDSL_PASSES

# A larger pipeline finds one of these in itself by its passes' names, so list no pass that also
# runs earlier there, as `cse` does.
NAMED_PIPELINES: dict[str, tuple[str, ...]] = {}

TARGET_ENTRY_POINTS, AUTO = "tegula.targets", "auto"
OWN_TARGETS = {target.name: target for target in (REFERENCE, CPU, *NPUS.values())}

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
_DISPLACED = "tegula-"


def registered() -> dict[str, plugins.Registration]:
    """The passes of users and of installed packages."""
    load_installed()
    for name in plugins.PASSES.keys() & RESERVED_NAMES:
        module = plugins.PASSES.pop(name).kind.__module__
        raise TegulaError(f"{module} has a pass called '{name}', but that name is Tegula's own")
    return plugins.PASSES


def added_patterns() -> Mapping[str, Sequence[RewritePattern]]:
    """The patterns of users and of installed packages, by the name of their conversion."""
    load_installed()
    for name in plugins.PATTERNS:
        if name not in pass_names() or not issubclass(pass_named(name), Conversion):
            known = [each for each in pass_names() if issubclass(pass_named(each), Conversion)]
            problem = unknown("conversion", name, known).message
            raise TegulaError(f"cannot add a pattern to '{name}': {problem}")
    return plugins.PATTERNS


def _is_taken(name: str) -> bool:
    return name not in RESERVED_NAMES and (name in registered() or name in _offered())


def own_name(name: str) -> str:
    """What Tegula's pass or pipeline of this name is called beside those of users."""
    return _DISPLACED + name if _is_taken(name) else name


def _own_key(name: str) -> str | None:
    """The key in Tegula's tables that a name stands for, unless the name is a user's."""
    return None if _is_taken(name) else name.removeprefix(_DISPLACED)


def is_built_in(current: ModulePass) -> bool:
    """Whether all that this pass does is Tegula's own work, so that it need not be verified."""
    if isinstance(current, Conversion) and current.added:
        return False
    package = type(current).__module__.partition(".")[0]
    return package in ("tegula", "xdsl") and _own_key(current.name) in BUILT_IN


def pass_names() -> list[str]:
    return [*map(own_name, BUILT_IN), *registered()]


def pipeline_names() -> list[str]:
    return list(map(own_name, NAMED_PIPELINES))


def passes_of(name: str) -> list[str]:
    """The names of the passes in a named pipeline; none for any other name."""
    return list(map(own_name, NAMED_PIPELINES.get(_own_key(name) or "", ())))


def pass_named(name: str) -> type[ModulePass]:
    if name in registered():
        return registered()[name].kind
    if (key := _own_key(name)) is None or key not in BUILT_IN:
        known = [*pass_names(), *pipeline_names(), *target_names()]
        hint = suggestion(name, known) or "; see tegula-opt --list-passes"
        raise TegulaError(f"unknown pass '{name}'{hint}")
    kind: type[ModulePass] = imported(*BUILT_IN[key], __package__)
    return plugins.as_pass(kind, own_name(key)) if _is_taken(key) else kind


@functools.cache
def _offered() -> dict[str, metadata.EntryPoint]:
    """The back ends of installed packages. None can take a reserved name."""
    entries = metadata.entry_points(group=TARGET_ENTRY_POINTS)
    return {x.name: x for x in entries if x.name not in RESERVED_NAMES}


def target_names() -> list[str]:
    return [*OWN_TARGETS, *sorted(_offered())]


def is_target(name: str) -> bool:
    return name in (*OWN_TARGETS, AUTO) or (name not in RESERVED_NAMES and name in _offered())


def target_named(name: str) -> Target:
    """Only this back end's package is imported, so another's faults are no matter."""
    if name in OWN_TARGETS:
        return OWN_TARGETS[name]
    if name not in _offered():
        raise unknown("target", name, target_names())
    entry = _offered()[name]
    try:
        target = entry.load()
    except TegulaError as error:
        raise error.at(entry.value) from None
    except Exception as error:
        raise crash(f"loading the back end '{name}'", error) from error
    if not isinstance(target, Target) or target.name != name:
        raise TegulaError(f"this must be a tegula.Target with the name '{name}'", entry.value)
    return target
