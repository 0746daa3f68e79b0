"""The passes, pipelines and back ends, by name. A pass is imported only when it is asked for."""

import functools
from collections.abc import Callable, Mapping, Sequence

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern
from xdsl.transforms import get_all_passes

from ..backends.cpu import amx, weight_dots
from ..backends.cpu import instructions as cpu_instructions
from ..backends.gpu import instructions as gpu_instructions
from ..backends.npu import instructions as npu_instructions
from ..backends.targets import declare_own_targets
from ..dialects.tile.instructions.catalog import provide
from ..lowering import inputs, tile_to_vector, to_stablehlo
from ..passes import plugins
from ..passes.conversion import Conversion
from ..passes.loop import primitive_names
from ..passes.reserved_names import DISPLACED, RESERVED_NAMES
from ..passes.targets.lookup import OWN_TARGETS as OWN_TARGETS
from ..passes.targets.lookup import is_installed
from ..passes.targets.lookup import is_target as is_target
from ..passes.targets.lookup import target_named as target_named
from ..passes.targets.lookup import target_names as target_names
from ..support.errors import TegulaError, suggestion, unknown
from ..support.python.lazy import imported
from .extensions import load_installed

OWN_PASSES = {
    "set-target": ("..passes.targets.set_target", "SetTarget"),
    **inputs.STEPS,
    "raise-kernels": ("..lowering.from_linalg.steps", "RaiseKernels"),
    "keep-state-in-place": ("..passes.graph.keep_state", "KeepStateInPlace"),
    "recognize": ("..passes.graph.recognize", "Recognize"),
    "decompose": ("..passes.graph.decompose", "Decompose"),
    "simplify": ("..passes.graph.simplify", "Simplify"),
    "winograd": ("..passes.graph.winograd", "UseWinograd"),
    "assign-layouts": ("..passes.graph.layouts", "AssignLayouts"),
    "merge-siblings": ("..passes.graph.siblings", "MergeSiblings"),
    "fold-constants": ("..passes.graph.fold_constants", "FoldConstants"),
    "lower-precision": ("..passes.graph.precision", "LowerPrecision"),
    "negotiate": ("..passes.graph.negotiate", "Negotiate"),
    "partition-experts": ("..passes.graph.experts", "PartitionExperts"),
    "force-npu": ("..passes.graph.npu.place", "ForceNpu"),
    "npu-place": ("..passes.graph.npu.place", "NpuPlace"),
    "npu-dedicate": ("..lowering.npu_offload.dedicate", "NpuDedicate"),
    "use-tuning": ("..passes.loop.tuning.store", "UseTuning"),
    "npu-fuse-gemv": ("..passes.graph.npu.fuse_gemv", "NpuFuseGemv"),
    "npu-pad": ("..passes.graph.npu.pad", "NpuPad"),
    "fuse": ("..passes.graph.fuse", "FuseOperators"),
    "npu-fuse-feed-forward": ("..lowering.npu_offload.feed_forward", "NpuFuseFeedForward"),
    "npu-align": ("..lowering.npu_offload.align", "NpuAlign"),
    "npu-divide": ("..lowering.npu_offload.divide", "NpuDivide"),
    "npu-repeat": ("..passes.graph.npu.repeats", "NpuRepeat"),
    "npu-reuse-kernels": ("..passes.graph.npu.reuse", "NpuReuseKernels"),
    "ccuo-to-tile": ("..lowering.ccuo_to_tile", "CcuoToTile"),
    **primitive_names.PASSES,
    "declare-schedules": ("..passes.loop.recipes", "DeclareSchedules"),
    "write-schedules": ("..passes.loop.recipes", "WriteSchedules"),
    "apply-schedules": ("..passes.loop.apply_schedules", "ApplySchedules"),
    "advise": ("..passes.loop.advice", "Advise"),
    "npu-schedule": ("..lowering.npu_offload.schedule", "NpuSchedule"),
    "npu-offload": ("..lowering.npu_offload.offload", "NpuOffload"),
    "group-launches": ("..passes.task.group_launches", "GroupLaunches"),
    "npu-configure": ("..lowering.npu_offload.configurations", "NpuConfigure"),
    "tile-to-aie": ("..lowering.tile_to_aie", "TileToAie"),
    "legalize-dma": ("..passes.aie.legalize_dma", "LegalizeDma"),
    "allocate-bds": ("..passes.aie.allocate_bds", "AllocateBds"),
    "gpu-place": ("..passes.gpu.place", "GpuPlace"),
    "gpu-schedule": ("..passes.gpu.schedule", "GpuSchedule"),
    "map-threads": ("..passes.gpu.mapping", "MapThreads"),
    "assign-memory-spaces": ("..passes.gpu.memory_spaces", "AssignMemorySpaces"),
    "place-barriers": ("..passes.gpu.barriers", "PlaceBarriers"),
    "annotate-arguments": ("..passes.gpu.arguments", "AnnotateArguments"),
    "cpu-schedule": ("..passes.loop.cpu_schedule", "CpuSchedule"),
    "prepack-weights": ("..passes.task.prepack", "PrepackWeights"),
    "hoist-scratch": ("..passes.task.hoist_scratch", "HoistScratch"),
    "append-in-place": ("..passes.task.appending", "AppendInPlace"),
    "update-in-place": ("..passes.task.in_place", "UpdateInPlace"),
    "assign-streams": ("..passes.task.assign_streams", "AssignStreams"),
    "order-exchanges": ("..passes.task.order_exchanges", "OrderExchanges"),
    "plan-memory": ("..passes.task.plan_memory", "PlanMemory"),
    "check-programs": ("..passes.task.check_programs", "CheckPrograms"),
    "place-tiles": ("..passes.aie.place_tiles", "PlaceTiles"),
    "lower-objectfifos": ("..passes.aie.lower_fifos", "LowerObjectFifos"),
    **tile_to_vector.STEPS,
    "unroll-loops": ("..passes.vector.unroll", "UnrollLoops"),
    **to_stablehlo.PASSES,
}
# Stock `xdsl-opt` has passes of these names already.
_XDSL_PASSES = {
    "apply-pdl": ("..passes.pdl.apply", "ApplyPdl"),
    "lower-affine": ("..lowering.lower_affine", "LowerAffine"),
    "linalg-generalize-named-ops": ("..lowering.from_linalg.generalize", "GeneralizeNamedOps"),
    "cse": ("..passes.cse", "CommonSubexpressionElimination"),
    "dce": ("xdsl.transforms.dead_code_elimination", "DeadCodeElimination"),
    "canonicalize": ("xdsl.transforms.canonicalize", "CanonicalizePass"),
}
XDSL_SUMMARIES = {
    "dce": "Erase ops that have neither a user nor an effect.",
    "canonicalize": "Apply the canonical forms of xDSL's own dialects, such as `arith` and `scf`.",
}
BUILT_IN = OWN_PASSES | _XDSL_PASSES

# A larger pipeline finds one of these in itself by its passes' names, so list no pass that also
# runs earlier there, as `cse` does.
NAMED_PIPELINES = {each.PIPELINE: tuple(each.STEPS) for each in (inputs, tile_to_vector)}

declare_own_targets()
provide([*cpu_instructions.INSTRUCTIONS, *weight_dots.INSTRUCTIONS, *amx.INSTRUCTIONS])
provide([*gpu_instructions.INSTRUCTIONS, *npu_instructions.INSTRUCTIONS])

_DISPLACED_XDSL = "xdsl-"


@functools.cache
def _stock_passes() -> dict[str, Callable[[], type[ModulePass]]]:
    """`mlir-opt` is left out: it reads the result with xDSL's parser, which misreads floats."""
    return {name: load for name, load in get_all_passes().items() if name != "mlir-opt"}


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
    return name not in RESERVED_NAMES and (name in registered() or is_installed(name))


def own_name(name: str) -> str:
    """What Tegula's pass or pipeline of this name is called beside those of users."""
    return DISPLACED + name if _is_taken(name) else name


def is_target_pipeline(name: str) -> bool:
    """Whether it means a target in a pipeline's text. Ours gives way to a user's pass."""
    return is_target(name) and (is_installed(name) or not _is_taken(name))


def _own_key(name: str) -> str | None:
    """The key in Tegula's tables that a name stands for, unless the name is a user's."""
    return None if _is_taken(name) else name.removeprefix(DISPLACED)


def is_built_in(current: ModulePass) -> bool:
    """Whether all that this pass does is Tegula's own work, so that it need not be verified."""
    if isinstance(current, Conversion) and current.added:
        return False
    package = (type(current).__module__ or "").partition(".")[0]  # `exec` may give it none.
    key = _own_key(current.name)
    return package in ("tegula", "xdsl") and key in BUILT_IN and key != "apply-pdl"


def pass_names() -> list[str]:
    return [*map(own_name, BUILT_IN), *registered()]


def xdsl_pass_names() -> list[str]:
    """Those of xDSL's own passes. One whose name is in use has a prefix, which any may have."""
    used = {*BUILT_IN, *NAMED_PIPELINES, *registered(), *target_names()}
    return sorted(_DISPLACED_XDSL + name if name in used else name for name in _stock_passes())


def pipeline_names() -> list[str]:
    return list(map(own_name, NAMED_PIPELINES))


def passes_of(name: str) -> list[str]:
    """The names of the passes in a named pipeline; none for any other name."""
    return list(map(own_name, NAMED_PIPELINES.get(_own_key(name) or "", ())))


def is_extended(pipeline: str) -> bool:
    """Whether a user has put a pass or a pattern into one of Tegula's named pipelines."""
    names = {own_name(pipeline), *passes_of(own_name(pipeline))}
    points = (entry.before or entry.after for entry in registered().values())
    return not names.isdisjoint([*points, *added_patterns()])


def pass_named(name: str) -> type[ModulePass]:
    if name in registered():
        return registered()[name].kind
    if (key := _own_key(name)) is not None and key in BUILT_IN:
        kind: type[ModulePass] = imported(*BUILT_IN[key], __package__)
        return plugins.as_pass(kind, own_name(key)) if _is_taken(key) else kind
    if load := _stock_passes().get(name.removeprefix(_DISPLACED_XDSL)):
        from ..passes.from_xdsl import adapted

        return adapted(load(), name)
    hint = suggestion(name, all_names()) or "; see tegula-opt --list-passes"
    raise TegulaError(f"unknown pass '{name}'{hint}")


def all_names() -> list[str]:
    return [*pass_names(), *pipeline_names(), *target_names(), *xdsl_pass_names()]


def is_known(name: str) -> bool:
    """Whether it can be in a pipeline's text."""
    is_ours = name.removeprefix(DISPLACED) in BUILT_IN | NAMED_PIPELINES
    return is_ours or _is_taken(name) or is_target(name) or is_from_xdsl(name)


def is_from_xdsl(name: str) -> bool:
    is_free = name not in BUILT_IN | NAMED_PIPELINES and not _is_taken(name)
    return is_free and name.removeprefix(_DISPLACED_XDSL) in _stock_passes()
