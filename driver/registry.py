"""The passes and the standard pipelines, by name. A pass is imported only when it is asked for."""

from xdsl.passes import ModulePass

from ..passes import plugins
from ..support.devices.npu import NPUS
from ..support.errors import TegulaError, suggestion
from ..support.lazy import imported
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

TARGETS = ("reference", "cpu", *NPUS)


def registered() -> dict[str, plugins.Registration]:
    """The passes of users and of installed packages."""
    load_installed()
    for name in plugins.PASSES.keys() & {*BUILT_IN, *TARGETS}:
        module = plugins.PASSES.pop(name).kind.__module__
        raise TegulaError(f"{module} has a pass called '{name}', but that name is Tegula's own")
    return plugins.PASSES


def pass_names() -> list[str]:
    return [*BUILT_IN, *registered()]


def pass_named(name: str) -> type[ModulePass]:
    if name in registered():
        return registered()[name].kind
    if name not in BUILT_IN:
        hint = suggestion(name, [*pass_names(), *TARGETS]) or "; see tegula-opt --list-passes"
        raise TegulaError(f"unknown pass '{name}'{hint}")
    return imported(*BUILT_IN[name], __package__)


def default_precision(target: str) -> str:
    return "bf16" if target in NPUS else "keep"


def standard_passes(target: str, *, narrows: bool) -> list[str]:
    """What follows `set-target`. Each pass leaves alone what is already lowered."""
    on_npu = target in NPUS
    narrowing = ["lower-precision"] * narrows
    if target == "reference":
        return ["recognize", *narrowing] if narrows else []
    return [
        *["recognize", *narrowing, "decompose{keep=conv}"],
        "assign-layouts" + "{filters=1}" * on_npu,
        *["decompose", "simplify", "fold-constants", "cse", "merge-siblings"],
        *["npu-place" + "{narrow=true}" * narrows, "simplify"] * on_npu,
        "use-tuning",
        *["npu-pad"] * on_npu,
        "cse",
        "fuse" + "{skip=chains,sequels}" * on_npu,  # The cores take one nest of loops at a time.
        *["ccuo-to-tile", "apply-schedules"],
        *["npu-schedule", "npu-offload", "tile-to-aie", "legalize-dma", "allocate-bds"] * on_npu,
        *["cpu-schedule", "prepack-weights", "hoist-scratch", "update-in-place"],
        *["assign-streams"] * on_npu,
        "plan-memory",
        *["lower-objectfifos"] * on_npu,
    ]
