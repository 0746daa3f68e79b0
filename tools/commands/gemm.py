"""`tegula gemm`: derive the NPU design for one matrix product, simulate it and check it."""

import argparse
import dataclasses
import math

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...backends.npu.balance import Problem, Sizes, estimate, kernel_cycles
from ...backends.npu.export import stock_multiples
from ...backends.npu.search import ranked, single_core_tile
from ...backends.npu.simulator.settings import Settings
from ...backends.npu.tiling import Tiling, instruction_for
from ...dialects.aie.array import DeviceOp
from ...driver.checking.sampling import random_array
from ...driver.npu.gemm import Gemm, best_gemm, with_tiling
from ...driver.npu.gemm_check import checked
from ...support.devices.npu import Npu, changes_from, npu_named
from ...support.elements import BF16, F32, I8, I16, I32, Element, TensorSpec
from ...support.errors import TegulaError
from ...support.rewriting import ops_in
from ..reports.roofline import Roofline, sweep
from ..results import Check, print_ir
from .gemm_export import export
from .sim import check_destinations, facts_of, reported, rows_of

_OUTPUTS = {I8: (I8, I16, I32), BF16: (BF16, F32)}


def _problem(options: argparse.Namespace, npu: Npu) -> Problem:
    """`bfp16` is bf16 that the cores round so, which is also the default where they can."""
    asks_bfp16 = options.types[0] == "bfp16"
    element, output = (
        BF16 if asks_bfp16 else Element.named(options.types[0]),
        Element.named(options.types[1]),
    )
    emulating = [each.name for each in npu.instructions if each.name.endswith("bfp16")]
    if asks_bfp16 and (options.exact or not emulating):
        raise TegulaError("bfp16 is not exact" if emulating else f"{npu.name} has no bfp16")
    name = emulating[0] if emulating and element == BF16 and not options.exact else ""
    instruction = instruction_for(npu, element, name)
    if output not in _OUTPUTS[element]:
        allowed = ", ".join(map(str, _OUTPUTS[element]))
        raise TegulaError(f"a product of {element} is one of {allowed}, but not {output}")
    return Problem(
        options.M, options.K, options.N, instruction, output, options.b_layout, options.batch
    )


def _gemm(options: argparse.Namespace, problem: Problem, npu: Npu) -> Gemm:
    k_mt, c_buffers, overlaps = options.k_mt, options.c_buffers, not options.no_bd_overlap
    if not options.tile:
        units = stock_multiples(problem, npu) if options.export else ()
        return best_gemm(
            problem, npu, k_mt=k_mt, c_buffers=c_buffers, overlaps_bds=overlaps, units=units
        )
    tiling = Tiling(*options.tile, k_mt=k_mt, c_buffers=c_buffers or 1, swapped=options.swap_binds)
    gemm = with_tiling(problem, npu, tiling, overlaps)  # Refuses a tile of the wrong shape.
    if k_mt or tiling.is_gemv or tiling.swapped:
        return gemm
    (best,) = ranked(problem, npu, 1, tile=options.tile, c_buffers=c_buffers)
    return with_tiling(problem, npu, best, overlaps)


def main(options: argparse.Namespace) -> int:
    npu = npu_named(
        options.target, changes_from(options.target, options.device, options.kernel_rate)
    )
    problem = _problem(options, npu)
    check_destinations(options)
    if options.sweep:
        return sweep(options, problem, lambda smaller: _gemm(options, smaller, npu))
    gemm = _gemm(options, problem, npu)
    if not (options.timing_only or options.emit or options.export):
        gemm.require_room_for_data()
    if options.emit in ("ccuo", "tile"):
        return print_ir(options, gemm.module(options.emit))
    if options.export:
        return export(options, gemm)
    design, records = gemm.design, bool(options.trace or options.report)  # Refuses what is too big.
    if options.emit:
        return print_ir(
            options, ModuleOp([op.clone() for op in ops_in(gemm.module("aie"), DeviceOp)])
        )

    checks: list[Check] = []
    if options.timing_only:
        result = (
            design.run({}, Settings(timing_only=True, records=True)) if records else gemm.timing
        )
    else:
        rng, element = np.random.default_rng(options.seed), problem.instruction.input
        shapes = (problem.batch, problem.m, problem.k), (problem.batch, problem.k, problem.n)
        a, b = (random_array(TensorSpec(shape, element), rng) for shape in shapes)
        c, result = gemm.run(a, b, records=records)
        checks.append(Check("C", "reference", checked(gemm, a, b, c)))

    count = math.prod(gemm.grid)
    totals = {"cycles": result.cycles * count, "dram_bytes": result.dram_bytes * count}
    whole = dataclasses.replace(
        result, simulated_seconds=result.simulated_seconds * count, **totals
    )
    tops = problem.operations / whole.simulated_seconds / 1e12
    schedule = dataclasses.asdict(gemm.tiling) | {"padded": gemm.padded, "dispatches": count}
    facts = facts_of(whole) | {"simulated_tops": tops, "schedule": schedule} | _model_facts(gemm)
    rows = [*_rows(gemm), ("speed", f"{tops:.3g} TOPS simulated"), *rows_of(whole)]
    return reported(options, design, result, facts, rows, checks, Roofline.of(gemm, whole))


def _model_facts(gemm: Gemm) -> dict[str, object]:
    problem, npu, tile = gemm.dispatched, gemm.npu, Sizes.of(gemm.tiling)
    if gemm.tiling.is_gemv:
        return {}
    rate = tile.m * tile.k * tile.n / kernel_cycles(problem, tile, npu)
    times = {
        name: float(x) * math.prod(gemm.grid)
        for name, x in estimate(problem, tile, npu)._asdict().items()
    }
    return {
        "model": times | {"kernel_rate": rate, "single_core_tile": single_core_tile(problem, npu)}
    }


def _rows(gemm: Gemm) -> list[tuple[str, str]]:
    problem, tiling, count = gemm.problem, gemm.tiling, math.prod(gemm.grid)
    sizes = [problem.m, problem.k, problem.n]
    what = f"{problem.batch} of " * (problem.batch > 1) + "x".join(map(str, sizes))
    layout = "columns" if problem.b_layout == "col" else "rows"
    types = f"{problem.instruction.input} to {problem.output}, B by {layout}"
    padding = f", padded to {'x'.join(map(str, gemm.padded))}" * (gemm.padded != sizes)
    tile = f"{tiling.m}x{tiling.k}x{tiling.n} in each of {tiling.along_m}x{tiling.along_n} cores"
    how = "in vectors" if tiling.is_gemv else f"k_mt {tiling.k_mt}, with {tiling.instruction}"
    rest = ", two buffers for C" * (tiling.c_buffers == 2) + f", in {count} dispatches" * (
        count > 1
    )
    return [("gemm", f"{what}, {types}{padding}"), ("schedule", f"{tile}, {how}{rest}")]
