"""`tegula gemm`: derive the NPU design for one matrix product, simulate it and check it."""

import argparse
import dataclasses

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...backends.npu.export import stock_multiples
from ...backends.npu.export_limits import with_export_limits
from ...backends.npu.simulator.settings import Settings
from ...dialects.aie.array import DeviceOp
from ...dialects.program.npu_tiling import Tiling, instruction_for
from ...driver.checking.sampling import random_array
from ...driver.npu.designs import Simulation
from ...driver.text import write_text
from ...passes.aie.costs.balance import Problem, Sizes, estimate, kernel_cycles
from ...passes.aie.costs.tiling_search import ranked, single_core_tile
from ...support.devices.npu import Npu, changes_from, npu_named
from ...support.errors import TegulaError
from ...support.ir.rewriting import ops_in
from ...support.tensors.elements import BF16, F32, I8, I16, I32, Element, TensorSpec
from ..checks import OutputCheck
from ..gemm.check import checked
from ..gemm.design import GemmDesign, best_gemm, with_tiling
from ..options import require_directories
from ..reports.roofline import Roofline
from ..reports.simulation import facts_of, report_simulation, rows_of
from ..results import print_ir
from .gemm_export import export
from .gemm_sweep import sweep

_OUTPUTS = {I8: (I8, I16, I32), BF16: (BF16, F32)}


def _problem(options: argparse.Namespace, npu: Npu) -> Problem:
    """`bfp16` is bf16 that the cores round so, which is also the default where they can."""
    asks_bfp16 = options.types[0] == "bfp16"
    element, output = (
        BF16 if asks_bfp16 else Element.named(options.types[0]),
        Element.named(options.types[1]),
    )
    emulating = [each.name for each in npu.instructions if each.is_bfp16]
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


def _gemm(options: argparse.Namespace, problem: Problem, npu: Npu) -> GemmDesign:
    k_mt, c_buffers, overlaps = options.k_mt, options.c_buffers, not options.no_bd_overlap
    a_parts = options.a_parts or (1 if options.tile or options.export else 0)
    if not options.tile:
        units = stock_multiples(problem, npu) if options.export else ()
        return best_gemm(
            problem,
            npu,
            k_mt=k_mt,
            c_buffers=c_buffers,
            a_parts=a_parts,
            overlaps_bds=overlaps,
            units=units,
        )
    tiling = Tiling(
        *options.tile,
        k_mt=k_mt,
        c_buffers=c_buffers or 1,
        swapped=options.swap_binds,
        a_parts=a_parts,
    )
    gemm = with_tiling(problem, npu, tiling, overlaps)  # Refuses a tile of the wrong shape.
    if k_mt or tiling.is_gemv or tiling.swapped:
        return gemm
    (best,) = ranked(problem, npu, 1, tile=options.tile, c_buffers=c_buffers, a_parts=a_parts)
    return with_tiling(problem, npu, best, overlaps)


def _simulate(
    options: argparse.Namespace, gemm: GemmDesign
) -> tuple[Simulation, list[OutputCheck]]:
    """One dispatch, and the check of the whole product."""
    problem, records = gemm.problem, bool(options.trace or options.report or options.details)
    if options.timing_only:
        recorded = Settings(timing_only=True, records=True)
        return gemm.design.run({}, recorded) if records else gemm.timing, []
    rng, element = np.random.default_rng(options.seed), problem.instruction.input
    shapes = (problem.batch, problem.m, problem.k), (problem.batch, problem.k, problem.n)
    a, b = (random_array(TensorSpec(shape, element), rng) for shape in shapes)
    c, dispatch = gemm.run(a, b, records=records)
    return dispatch, [OutputCheck("C", "reference", checked(gemm, a, b, c))]


def main(options: argparse.Namespace) -> int:
    changes = changes_from(
        options.target,
        options.device,
        options.kernel_rate,
        options.dispatch_us,
        columns=options.columns,
    )
    npu = npu_named(options.target, changes)
    if options.spelling and not options.export:
        raise TegulaError("--spelling needs --export; tegula-opt has it for any design")
    npu = with_export_limits(npu) if options.export else npu
    problem = _problem(options, npu)
    require_directories(options.trace, options.report)
    if options.sweep:
        return sweep(options, problem, lambda smaller: _gemm(options, smaller, npu))
    gemm = _gemm(options, problem, npu)
    if options.emit in ("ccuo", "tile"):
        return print_ir(options, write_text(gemm.module(options.emit)))
    if options.export:
        return export(options, gemm)
    if not (options.timing_only or options.emit):
        gemm.require_room_for_data()
    design = gemm.design  # Refuses what is too large, or beyond the array's limits.
    if options.emit:
        devices = [op.clone() for op in ops_in(gemm.module("aie"), DeviceOp)]
        return print_ir(options, write_text(ModuleOp(devices)))
    dispatch, checks = _simulate(options, gemm)
    whole = gemm.in_all(dispatch)
    roofline = Roofline.of(gemm, whole)
    tops, extent = roofline.simulated_tops, {"padded": gemm.padded, "dispatches": gemm.dispatches}
    schedule = dataclasses.asdict(gemm.tiling) | extent
    facts = facts_of(whole) | {"simulated_tops": tops, "schedule": schedule} | _model_facts(gemm)
    rows = [*_rows(gemm), ("speed", f"{tops:.3g} TOPS simulated"), *rows_of(whole)]
    return report_simulation(options, design, dispatch, facts, rows, checks, roofline)


def _model_facts(gemm: GemmDesign) -> dict[str, object]:
    problem, npu, tile = gemm.dispatched, gemm.npu, Sizes.of(gemm.tiling)
    if gemm.tiling.is_gemv:
        return {}
    rate = tile.m * tile.k * tile.n / kernel_cycles(problem, tile, npu)
    times = {
        name: float(x) * gemm.dispatches
        for name, x in estimate(problem, tile, npu)._asdict().items()
    }
    return {
        "model": times | {"kernel_rate": rate, "single_core_tile": single_core_tile(problem, npu)}
    }


def _rows(gemm: GemmDesign) -> list[tuple[str, str]]:
    problem, tiling, count = gemm.problem, gemm.tiling, gemm.dispatches
    sizes = [problem.m, problem.k, problem.n]
    what = "x".join(map(str, sizes))
    if problem.batch > 1:
        what = f"{problem.batch} of {what}"
    layout = "columns" if problem.b_layout == "col" else "rows"
    types = f"{problem.instruction.input} to {problem.output}, B by {layout}"
    padding = f", padded to {'x'.join(map(str, gemm.padded))}" if gemm.padded != sizes else ""
    tile = f"{tiling.m}x{tiling.k}x{tiling.n} in each of {tiling.along_m}x{tiling.along_n} cores"
    how = "in vectors" if tiling.is_gemv else f"k_mt {tiling.k_mt}, with {tiling.instruction}"
    if tiling.a_parts > 1:
        how += f", A in {tiling.a_parts} parts"
    if tiling.c_buffers == 2:
        how += ", two buffers for C"
    if count > 1:
        how += f", in {count} dispatches"
    return [("gemm", f"{what}, {types}{padding}"), ("schedule", f"{tile}, {how}")]
