"""The declarations of `npu1` and `npu2`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...passes.targets.declaration import Schedules, Target
from ...passes.targets.search_space import SearchSpace
from ...support.devices.npu import NPUS, changes_from, npu_named
from ...support.storage.versions import SCHEMA_VERSION
from ...support.tensors.elements import U8, Element, TensorSpec
from ..sources import npu_sources

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from ...dialects.ccuo.contract import Contract

_HERE = Path(__file__).parent
_SWEPT = "POINTWISE", "REDUCTION", "LIGHT"  # Fusion classes whose kernels go through rows.
_SWEPT_TYPES = "f32", "bf16", "i32"
_ON_CODES = "pad", "concat", "bit_xor", "reduce", "reduce_window"  # Also for quantised images.
_STAGES = {
    "place": ["npu-repeat", "npu-place{narrow=$narrows}", "simplify", "npu-dedicate"],
    "shape": ["npu-pad", "npu-align", "npu-fuse-gemv"],
    "fuse": ["fuse{mask-pads=true}", "npu-divide", "npu-reuse-kernels", "npu-fuse-feed-forward"],
    "schedule": [
        *["append-in-place", "npu-schedule", "npu-offload", "group-launches", "npu-configure"],
        *["tile-to-aie", "legalize-dma", "allocate-bds"],
    ],
    "streams": ["assign-streams"],
    "finish": ["lower-objectfifos"],
}


def _types(contract: type[Contract]) -> tuple[str, ...]:
    """Other operators reach the array as far as they decompose into these."""
    if contract.name == "matmul":
        return "i8", "bf16"
    if contract.name in ("attention", "flash_attention"):
        return ("bf16",)
    if contract.name in ("weight_only_matmul", "int8_blockwise_matmul"):
        return "f32", "bf16"
    if contract.name in _ON_CODES:
        return *_SWEPT_TYPES, "i8", "ui8"
    is_swept = contract.fusion.name in _SWEPT or contract.name == "depthwise_conv"
    return _SWEPT_TYPES if is_swept else ()


def _is_of_one_type(factors: Sequence[TensorSpec]) -> bool:
    return factors[0].element == factors[1].element != U8


def _schedules() -> Schedules:
    from ...dialects.program.module import target_npu
    from ...dialects.program.npu_tiling import SPACE, TILING
    from .gemm import schedule_matmul
    from .schedules import FAMILIES
    from .schedules.windows import match_uniform

    gemm = SearchSpace("gemm", ["matmul"], SPACE, _is_of_one_type, attribute=TILING)
    return Schedules(
        schedule_matmul,
        spaces=[gemm],
        device="npu",
        machine=target_npu,
        families=FAMILIES,
        uniform=match_uniform,
    )


def _peak(name: str, element: Element) -> tuple[str, float]:
    npu = npu_named(name)
    mac = npu.instruction_for(element)
    assert mac
    return f"{mac.name} on {npu.columns * npu.compute_rows} cores", npu.peak_operations(mac)


def _describe(name: str, module: ModuleOp, file: str | None) -> None:
    from ...dialects.program.module import NPU_CHANGES
    from ...support.ir.records import to_attribute

    if file:
        module.attributes[NPU_CHANGES] = to_attribute(changes_from(name, Path(file)))


def _declared(name: str) -> Target:
    return Target(
        name=name,
        schema_version=SCHEMA_VERSION,
        operators=_types,
        layouts={"filters": 1},
        stages=_STAGES,
        schedules=_schedules,
        precision="auto",
        sources=npu_sources(name),
        certificate=_HERE / f"{name}.json",
        peak=functools.partial(_peak, name),
        simulated=True,
        describe=functools.partial(_describe, name),
    )


TARGETS = {name: _declared(name) for name in NPUS}
