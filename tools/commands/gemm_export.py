"""`tegula gemm --export`: the design as mlir-aie text, with the steps to build it."""

import argparse
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from xdsl.dialects.builtin import ModuleOp

from ...backends.npu.export import exported, stock_defines, stock_multiples
from ...dialects.aie.array import DeviceOp
from ...dialects.aie.sequence import SequenceOp
from ...driver.npu.designs import Design
from ...lowering.to_mlir_aie import Spelling, mlir_aie_text
from ...passes.aie.costs.balance import Sizes, l1_bytes
from ...passes.aie.costs.tiling_search import ranked
from ...support.errors import TegulaError
from ...support.ir.rewriting import ops_in
from ...support.storage.files import make_directory, write_bytes
from ..gemm.build_guide import build_guide, define_flags
from ..gemm.design import GemmDesign, with_tiling
from ..results import finish

_OTHER_TILES = 4  # That are tried if mlir-aie would refuse the best.


def _require_stock(gemm: GemmDesign) -> None:
    tile, units = (
        (gemm.tiling.m, gemm.tiling.k, gemm.tiling.n),
        stock_multiples(gemm.problem, gemm.npu),
    )
    if gemm.tiling.is_gemv:
        raise TegulaError("the stock kernel multiplies matrices, so M and N must be more than 1")
    if gemm.tiling.a_parts > 1:
        raise TegulaError("the stock kernel takes whole tiles, so A cannot be in parts")
    if any(side % unit for side, unit in zip(tile, units, strict=True)):
        has, needs = ("x".join(map(str, sides)) for sides in (tile, units))
        raise TegulaError(f"the stock kernel needs a tile that is a multiple of {needs}, not {has}")
    needed, core = l1_bytes(gemm.problem, Sizes.of(gemm.tiling)), gemm.npu.tiles["compute"]
    if needed >= core.usable_bytes:  # Its trip counts need a few more.
        stack = f"the stock kernel's stack takes {core.stack_bytes} of its {core.memory_bytes}"
        raise TegulaError(
            f"the tile {'x'.join(map(str, tile))} needs {needed} bytes for A, B and C, and some for"
            f" counters, but a core has {core.usable_bytes}: {stack}"
        )


def _candidates(options: argparse.Namespace, best: GemmDesign) -> Iterator[GemmDesign]:
    """The best, then with less of K in the MemTiles, then other tiles. What was given stays."""
    problem, npu, tilings = best.problem, best.npu, [best.tiling]
    if not options.tile:
        units, k_mt, buffers = stock_multiples(problem, npu), options.k_mt, options.c_buffers
        tilings += ranked(
            problem, npu, _OTHER_TILES, k_mt=k_mt, c_buffers=buffers, a_parts=1, units=units
        )
    for tiling in tilings:
        steps = tiling.k_mt // tiling.k
        for halvings in range(1 if options.k_mt else steps.bit_length()):
            shallower = dataclasses.replace(tiling, k_mt=(steps >> halvings) * tiling.k)
            yield with_tiling(problem, npu, shallower, best.overlaps_bds)


def _first_accepted(
    options: argparse.Namespace, best: GemmDesign, spelling: Spelling
) -> tuple[GemmDesign, ModuleOp, Design]:
    refusals: list[TegulaError] = []
    for gemm in _candidates(options, best):
        try:
            module = exported(ops_in(gemm.module("aie"), DeviceOp)[0], gemm.problem, spelling)
            return gemm, module, Design(ops_in(module.clone(), SequenceOp)[0], is_ours=True)
        except TegulaError as refusal:
            refusals.append(refusal)
    tiling, first = best.tiling, refusals[0]
    which = f"the tile {tiling.m}x{tiling.k}x{tiling.n} with k_mt {tiling.k_mt}"
    raise TegulaError(f"{which} cannot be exported: {first.message}", notes=first.notes)


def export(options: argparse.Namespace, best: GemmDesign) -> int:
    _require_stock(best)
    folder, spelling = cast(Path, options.export), cast(Spelling, options.spelling or "april")
    gemm, module, design = _first_accepted(options, best, spelling)
    defines = stock_defines(gemm.problem, gemm.tiling)
    files = {
        folder / "aie.mlir": mlir_aie_text(module, spelling),
        folder / "README.md": build_guide(gemm, design.arguments, defines, spelling),
    }
    make_directory(folder)
    for path, text in files.items():
        write_bytes(path, text.encode())
    facts = {"files": list(map(str, files)), "defines": defines, "tried_on_hardware": False}
    facts |= {"spelling": spelling, "schedule": dataclasses.asdict(gemm.tiling)}
    tiling = gemm.tiling
    tile = f"{tiling.m}x{tiling.k}x{tiling.n} in each of {tiling.along_m}x{tiling.along_n} cores"
    rows = [
        ("schedule", f"{tile}, k_mt {tiling.k_mt}"),
        ("wrote", f"{' and '.join(map(str, files))}, never built and not tried on hardware"),
        ("for", f"mlir-aie of {spelling.title()} 2026"),
        ("defines", define_flags(defines)),
    ]
    return finish(options, facts, rows)
