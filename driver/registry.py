"""The passes and pipelines, by name. A pass's module is imported only when it is asked for."""

import importlib

from xdsl.passes import ModulePass

from ..support.devices.npu import NPUS
from ..support.errors import TegulaError, suggestion

_PASSES = {
    "set-target": ".targets:SetTarget",
    "decompose": "..passes.graph.decompose:Decompose",
    "simplify": "..passes.graph.simplify:Simplify",
    "fold-constants": "..passes.graph.fold_constants:FoldConstants",
    "use-bf16": "..passes.graph.precision:UseBf16",
    "npu-place": "..backends.npu.placement:NpuPlace",
    "npu-pad": "..backends.npu.placement:NpuPad",
    "fuse": "..passes.graph.fuse:Fuse",
    "ccuo-to-tile": "..lowering.ccuo_to_tile:CcuoToTile",
    "npu-schedule": "..backends.npu.gemm:NpuSchedule",
    "cpu-schedule": "..backends.cpu.schedule:CpuSchedule",
    "tile-to-aie": "..lowering.tile_to_aie:TileToAie",
    "prepack-weights": "..passes.task.prepack:PrepackWeights",
    "hoist-scratch": "..passes.task.hoist_scratch:HoistScratch",
    "plan-memory": "..passes.task.plan_memory:PlanMemory",
    "lower-objectfifos": "..passes.aie.lower_fifos:LowerObjectFifos",
    "cse": "xdsl.transforms.common_subexpression_elimination:CommonSubexpressionElimination",
    "dce": "xdsl.transforms.dead_code_elimination:DeadCodeElimination",
    "canonicalize": "xdsl.transforms.canonicalize:CanonicalizePass",
}


def pass_names() -> list[str]:
    return list(_PASSES)


def pass_named(name: str) -> type[ModulePass]:
    if name not in _PASSES:
        hint = suggestion(name, [*_PASSES, *PIPELINES]) or "; see tegula-opt --list-passes"
        raise TegulaError(f"unknown pass '{name}'{hint}")
    module, _, attribute = _PASSES[name].partition(":")
    return getattr(importlib.import_module(module, __package__), attribute)


def standard_pipeline(target: str, precision: str) -> list[str]:
    """Every pass leaves alone what is already lowered, so this takes a module from any level."""
    on_npu, narrowing = target in NPUS, ["use-bf16"] * (precision == "bf16")
    choosing = [f"set-target{{target={target}}}"]
    if target == "reference":
        return choosing + narrowing
    return [
        *choosing,
        *["decompose", "simplify", "fold-constants", *narrowing],
        *["npu-place", "npu-pad"] * on_npu,
        *["cse", "fuse", "ccuo-to-tile"],
        *["npu-schedule", "tile-to-aie"] * on_npu,
        *["cpu-schedule", "prepack-weights", "hoist-scratch", "plan-memory"],
        *["lower-objectfifos"] * on_npu,
    ]


def default_precision(target: str) -> str:
    return "bf16" if target in NPUS else "keep"


PIPELINES = {name: standard_pipeline(name, default_precision(name)) for name in ("cpu", *NPUS)}
