"""The passes and the back ends, by name. A pass is imported only when it is asked for."""

import functools
from importlib import metadata

from xdsl.passes import ModulePass

from ..backends.cpu.target import CPU
from ..backends.interface import Target
from ..backends.npu.target import TARGETS as NPUS
from ..backends.reference.target import REFERENCE
from ..passes import plugins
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

TARGET_ENTRY_POINTS, AUTO = "tegula.targets", "auto"
OWN_TARGETS = {target.name: target for target in (REFERENCE, CPU, *NPUS.values())}


def registered() -> dict[str, plugins.Registration]:
    """The passes of users and of installed packages."""
    load_installed()
    for name in plugins.PASSES.keys() & {*BUILT_IN, *OWN_TARGETS, AUTO}:
        module = plugins.PASSES.pop(name).kind.__module__
        raise TegulaError(f"{module} has a pass called '{name}', but that name is Tegula's own")
    return plugins.PASSES


def pass_names() -> list[str]:
    return [*BUILT_IN, *registered()]


def pass_named(name: str) -> type[ModulePass]:
    if name in registered():
        return registered()[name].kind
    if name not in BUILT_IN:
        hint = (
            suggestion(name, [*pass_names(), *target_names()]) or "; see tegula-opt --list-passes"
        )
        raise TegulaError(f"unknown pass '{name}'{hint}")
    return imported(*BUILT_IN[name], __package__)


@functools.cache
def _offered() -> dict[str, metadata.EntryPoint]:
    """The back ends of installed packages. None can take a name of Tegula's."""
    entries = metadata.entry_points(group=TARGET_ENTRY_POINTS)
    return {x.name: x for x in entries if x.name not in {*OWN_TARGETS, *BUILT_IN, AUTO}}


def target_names() -> list[str]:
    return [*OWN_TARGETS, *sorted(_offered())]


def is_target(name: str) -> bool:
    return name in (*OWN_TARGETS, AUTO) or (name not in BUILT_IN and name in _offered())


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
