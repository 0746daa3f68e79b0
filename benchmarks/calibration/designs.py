"""For each published design, one that does the same on the simulator.

A row's `design` is told by the words in its name, so that other sizes and variants need no code.
"""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product

from tegula.dialects.program.npu_tiling import Tiling, instruction_for
from tegula.driver.npu.designs import Design
from tegula.passes.aie.costs.balance import Problem
from tegula.support.devices.npu import Npu, npu_named
from tegula.support.errors import TegulaError
from tegula.support.tensors.elements import BF16, Element
from tegula.tools.gemm.design import GemmDesign, best_gemm, with_tiling

from .elementwise import Elementwise
from .ir_text import device, fifo, link, memcpy, parsed, tile_name, wait
from .rows import Row
from .stock_gemm import StockGemm

_COPIED_ELEMENTS = 1024  # In each object of a copy's FIFOs.


@dataclass(frozen=True)
class Experiment:
    """`operations` and `size`, which is in bytes, are the work that a speed is counted in."""

    design: Design
    operations: int
    size: int
    dispatches: int = 1
    defines: Mapping[str, str] = field(default_factory=dict)


def _types(row: Row) -> tuple[Element, Element]:
    input = Element.named(row.input or "bf16")
    return input, Element.named(row.output) if row.output else input


def _npu(row: Row) -> Npu:
    """With only the columns that the row uses."""
    whole = npu_named(row.device)
    if row.columns > whole.columns:
        raise TegulaError(f"{row.device} has only {whole.columns} columns")
    return npu_named(row.device, f"columns = {row.columns}") if row.columns else whole


def _product_work(row: Row) -> tuple[int, int]:
    (m, k, n), (input, output) = (size or 1 for size in row.sizes), _types(row)
    return 2 * m * k * n, (m + n) * k * input.size + m * n * output.size


def problem_of(row: Row, *, is_exact: bool = False) -> Problem:
    """Unless it `is_exact`, bf16 goes through bfp16 where the device has that."""
    npu, (input, output) = _npu(row), _types(row)
    rounds = input == BF16 and not is_exact and npu.offers("mac.bf16.bfp16")
    mac = instruction_for(npu, input, "mac.bf16.bfp16" if rounds else "")
    return Problem(*(size or 1 for size in row.sizes), mac, output, row.b_layout or "row")


def _require_tile(row: Row) -> None:
    if not all(row.sizes + row.tile):
        raise TegulaError("a GEMM needs M, K, N, m_ct, k_ct and n_ct")


def _derived(row: Row, gemm: GemmDesign) -> Experiment:
    return Experiment(gemm.design, *_product_work(row), gemm.dispatches)


def _gemm(row: Row) -> Experiment:
    """That of `tegula gemm`. mlir-air's spreads M over the columns."""
    _require_tile(row)
    tiling = Tiling(*row.tile, k_mt=row.k_mt, swapped=row.design.startswith("air"))
    overlaps = "no_overlap" not in row.design
    return _derived(row, with_tiling(problem_of(row), _npu(row), tiling, overlaps))


def _gemv(row: Row) -> Experiment:
    if cores := re.search(r"(\d+)_cores?", row.design):
        row = dataclasses.replace(row, columns=row.columns or int(cores[1]))
    return _derived(row, best_gemm(problem_of(row, is_exact=True), _npu(row)))


def stock_gemm_of(row: Row) -> StockGemm:
    _require_tile(row)
    return StockGemm(
        npu_named(row.device),
        row.sizes,
        row.tile,
        _npu(row).columns,
        *map(str, _types(row)),
        b_by_columns=row.b_layout == "col" or "b_col_maj" in row.design,
        c_by_columns="c_col_maj" in row.design,
        through_bfp16="bfp16" in row.design,
    )


def _stock_gemm(row: Row) -> Experiment:
    gemm = stock_gemm_of(row)
    return Experiment(parsed(gemm.text), *_product_work(row), defines=gemm.defines)


def _count(row: Row) -> int:
    return math.prod(size or 1 for size in row.sizes)


def _elementwise(row: Row) -> Experiment:
    (element, _), operator = _types(row), "mul" if "mul" in row.design else "add"
    design = Elementwise(operator, element, count := _count(row), _npu(row)).design()
    return Experiment(design, count, 3 * count * element.size)


def _copy(row: Row) -> Experiment:
    """Through the MemTiles, on one channel of each ShimTile, or with `2ch` in its name on both."""
    (element, _), columns = _types(row), range(_npu(row).columns)
    lanes = list(product(columns, range(2 if "2ch" in row.design else 1)))
    part, whole = _count(row) // len(lanes), f"memref<{_count(row)}x{element}>"
    objects = f"memref<{math.gcd(part, _COPIED_ELEMENTS)}x{element}>"
    body, transfers, waits = [], [], []
    for number, (column, channel) in enumerate(lanes):
        shim, memory = tile_name(column, 0), tile_name(column, 1)
        inward, outward, place = f"in{number}", f"out{number}", (number * part, [(part, 1)])
        body += [fifo(inward, shim, [memory], objects), fifo(outward, memory, [shim], objects)]
        body.append(link([inward], [outward]))
        transfers.append(memcpy("x", whole, inward, 2 * channel, *place))
        transfers.append(memcpy("y", whole, outward, 2 * channel + 1, *place))
        waits.append(wait(outward))
    arguments = dict.fromkeys("xy", whole)
    text = device(row.device, product(columns, (0, 1)), body, arguments, transfers + waits)
    return Experiment(parsed(text), _count(row), 2 * _count(row) * element.size)


_BUILDERS: dict[str, Callable[[Row], Experiment]] = {
    "gemv|matrix_vector": _gemv,
    "^(paper|air)_(gemm|matmul)": _gemm,
    "gemm|matmul|whole_array": _stock_gemm,
    "(^|_)(add|mul)($|_)": _elementwise,
    "memcpy": _copy,
}


@functools.cache
def experiment_of(row: Row) -> Experiment:
    for pattern, build in _BUILDERS.items():
        if re.search(pattern, row.design):
            return build(row)
    raise TegulaError("its name has none of gemm, gemv, add, mul and memcpy")
