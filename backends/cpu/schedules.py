"""Chooses among the CPU's own schedules."""

import functools
from collections.abc import Container

from ...dialects.program.module import target_cpu
from ...passes.loop.matmul_nest import labelled_matmul, matmul_nest
from ...passes.loop.schedule import Kernel
from ...passes.loop.schedule_catalog import PARAMETERS
from ...passes.loop.window_nest import window_nests
from ...passes.targets.declaration import Schedules
from ...passes.targets.search_space import SearchSpace
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.records import get_record
from ...support.ir.watching import remark
from .attention import block_attention, is_blocked_attention, schedule_attention
from .bands import schedule_in_bands
from .blocking import SPACE, Blocking
from .blockwise import is_blockwise_product, schedule_blockwise
from .gemm import schedule_gemm
from .gemm_steps import BUFFERS
from .multiplying import product_rate, tile_unit_for
from .tile_gemm import schedule_tile_gemm
from .transposes import has_transposition, schedule_transpositions
from .weight_only import is_weight_only_product, schedule_weight_only
from .windows import schedule_windows
from .winograd import is_winograd, schedule_winograd


def _covers(kernel: Kernel) -> bool:
    kernel = block_attention(kernel, Cpu())
    kinds = is_blocked_attention, is_weight_only_product, is_blockwise_product, is_winograd
    has_nest = matmul_nest(kernel.function) or window_nests(kernel.function)
    return bool(has_nest) or any(is_kind(kernel) for is_kind in (*kinds, has_transposition))


def _scheduled(
    kernel: Kernel, cpu: Cpu, *, reassociate: bool, weights: Container[int | str]
) -> Kernel | None:
    main = functools.partial(_with_main_stage, cpu=cpu, reassociate=reassociate, weights=weights)
    result = schedule_in_bands(kernel, cpu, main) or main(kernel) or kernel
    result = schedule_transpositions(schedule_windows(result, cpu))
    return None if result is kernel else result


def _with_main_stage(
    kernel: Kernel, *, cpu: Cpu, reassociate: bool, weights: Container[int | str]
) -> Kernel | None:
    function = kernel.function
    if is_blocked_attention(kernel):
        try:
            return schedule_attention(kernel, cpu)
        except TegulaError as refusal:
            remark(function, f"this attention gets only the generic schedule: {refusal.message}")
    elif (is_blockwise := is_blockwise_product(kernel)) or is_weight_only_product(kernel):
        try:
            schedule = schedule_blockwise if is_blockwise else schedule_weight_only
            return schedule(kernel, cpu, weights)
        except TegulaError as refusal:
            remark(function, f"this product gets only the generic schedule: {refusal.message}")
    elif is_winograd(kernel):
        try:
            return schedule_winograd(kernel, cpu)
        except TegulaError as refusal:
            remark(function, f"this convolution gets only the generic schedule: {refusal.message}")
    elif matmul := labelled_matmul(kernel, BUFFERS):
        asked = get_record(function, PARAMETERS, Blocking)
        # Parameters are those of vectors, so a tuned matmul stays what was measured.
        if asked in (None, Blocking()) and (unit := tile_unit_for(matmul[1], cpu, reassociate)):
            try:
                return schedule_tile_gemm(*matmul, unit, cpu, weights, reassociate)
            except TegulaError as refusal:
                remark(function, f"this matmul runs without tile registers: {refusal.message}")
        try:
            return schedule_gemm(*matmul, cpu, asked or Blocking(), weights, reassociate)
        except TegulaError as refusal:  # What is fused around it may be beyond the analysis.
            if asked:
                raise
            remark(function, f"this matmul gets only the generic schedule: {refusal.message}")
    return None


SCHEDULES = Schedules(
    _scheduled,
    _covers,
    block_attention,
    product_rate,
    spaces=[SearchSpace("gemm", ["matmul"], SPACE)],
    device="cpu",
    machine=target_cpu,
)
