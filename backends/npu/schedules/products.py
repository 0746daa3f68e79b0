"""The family for products of many rows: a GEMM with any pointwise epilogue.

    for i.1, j.1 across cores       A is broadcast along one side of the array, B along the other
      for the batch, i.0, j.0       a tile of sums, which stays in the core until K is done
        for k.0                     a tile of each factor comes, and is laid out in blocks
          the microkernel
        the epilogue, in strips

A factor may instead be kept in the core, for all of K, while the other's tiles pass.
"""

import dataclasses
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation

from ....dialects.program.npu_overlay import Overlay
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp, BufferOp, LoadOp
from ....passes.aie.costs.overlay_time import LANES
from ....passes.aie.costs.product_search import ProductSearch
from ....passes.aie.costs.product_tiles import ManyRows, ProductOperand
from ....passes.aie.costs.product_time import TiledProduct
from ....passes.aie.costs.products import matrix_instruction
from ....passes.loop.coalescing import Coalesce
from ....passes.loop.matmul_nest import MatmulNest, labelled_matmul, matmul_nest
from ....passes.loop.packing import PackFactor, before_extension, ops_behind
from ....passes.loop.relabeling import with_labels
from ....passes.loop.schedule import Kernel
from ....support.devices.npu import Npu
from ....support.ir.locations import blaming, error_at
from ....support.ir.rewriting import ops_in
from ....support.sizes import is_static
from .epilogues import finish_in_strips, in_whole_rows
from .microkernel import BlockProduct, cleared_in_order, multiply_in_blocks
from .product_parts import (
    argument_accesses,
    argument_position,
    constant_arguments,
    cycles_per_element,
    described,
)
from .prologues import RowPrologue, compute_rows_in_core, row_prologue, with_simple_prologue
from .steps import on_overlay, staged_in_dram_order, vectorized

_TOTAL = "total"
_SIDES = {"a": "i", "b": "j"}


def match_product(kernel: Kernel, npu: Npu) -> "ProductMapping | None":
    """For a matmul whose factors each come from one argument, or A from a prologue of its rows."""
    if not matmul_nest(kernel.function):
        return None
    matmul = labelled_matmul(with_simple_prologue(kernel), _SIDES)
    if not matmul or not _is_plain_nest(matmul[1]):
        return None
    constants = constant_arguments(kernel.function)
    kernel, nest = matmul
    *_, i, j, k = loops_around(nest.update)
    axes, product = {"i": i, "j": j, "k": k}, nest.update.value.owner
    assert isinstance(product, Operation)
    if not (found := _factors(kernel, product, axes, constants, npu)):
        return None
    factors, positions, prologue = found
    if not prologue and ops_in(kernel.function, ForOp) != loops_around(nest.update):
        return None
    epilogue = list(j.block.ops)[list(j.block.ops).index(k) + 1 :]
    others, results = dict[int, ProductOperand](), dict[int, ProductOperand]()
    for access in _distinct(argument_accesses(epilogue)):
        side = others if isinstance(access, LoadOp) else results
        side[argument_position(access)] = described(access, axes, constants)
    with blaming(nest.update):
        mac = matrix_instruction(kernel.function, before_extension(product.operands[0])[1], npu)
    vectors = [x for x in prologue.operands.values() if "i" not in x.axes] if prologue else []
    problem = ManyRows(
        *(math.prod(nest.batch.values()), nest.m, nest.k, nest.n, mac, factors["a"], factors["b"]),
        others=(*others.values(), *vectors),
        results=tuple(results.values()),
        cycles=cycles_per_element(epilogue, npu),
        prologue_bytes=prologue.scratch_bytes if prologue else None,
    )
    search = ProductSearch(problem, npu)
    return ProductMapping(kernel, list(nest.batch), positions, prologue, others | results, search)


class _ProductFactors(NamedTuple):
    """By the names `a` and `b`. An A that a `prologue` computes has no position."""

    operands: dict[str, ProductOperand]
    positions: dict[str, int]
    prologue: RowPrologue | None


def _factors(
    kernel: Kernel,
    product: Operation,
    axes: Mapping[str, ForOp],
    constants: Collection[int],
    npu: Npu,
) -> _ProductFactors | None:
    """None unless each is made of one unmasked load of a matrix."""
    operands, positions, prologue = dict[str, ProductOperand](), dict[str, int](), None
    for value, _ in map(before_extension, product.operands):
        ops = ops_behind(value, axes["k"])
        loads = [op for op in ops if isinstance(op, LoadOp)]
        if len(loads) != 1 or (load := loads[0]).mask:
            return None
        name = "b" if load.is_invariant_in(axes["i"]) else "a"
        if load.buffer in kernel.function.args:
            positions[name] = argument_position(load)
            operand = described(load, axes, constants)
            cycles = 0 if value is load.result else cycles_per_element(ops, npu)
        elif name == "a" and value is load.result and (prologue := row_prologue(kernel, load, npu)):
            operand, cycles = prologue.operands[prologue.source], prologue.cycles
        else:
            return None
        operands[name] = dataclasses.replace(operand, cycles=cycles)
    if {name: set(x.axes) for name, x in operands.items()} != {"a": {"i", "k"}, "b": {"j", "k"}}:
        return None
    return _ProductFactors(operands, positions, prologue)


def _is_plain_nest(nest: MatmulNest) -> bool:
    """Whether it has only the matmul's loops, sums in a scalar, and reads no other local buffer."""
    loops, accumulator = loops_around(nest.update), nest.update.buffer.owner
    if ops_in(loops[0], ForOp) != loops or not is_static(*(x.trips for x in loops)):
        return False
    if nest.loops != ("i", "j", "k") or loops[-1].label.data != "k" or nest.is_guarded:
        return False
    finishing = (x for x in loops[-2].block.ops if isinstance(x, AccessOp))
    local = {x.buffer.owner for x in finishing if isinstance(x.buffer.owner, BufferOp)}
    return local == {accumulator} and accumulator.parent_op() is loops[-2]


def _distinct(accesses: Iterable[AccessOp]) -> list[AccessOp]:
    """One for each argument."""
    first: dict[int, AccessOp] = {}
    for access in accesses:
        earlier = first.setdefault(argument_position(access), access)
        if earlier.position != access.position or access.mask:
            raise error_at(access, "an epilogue must take one element of each argument, unmasked")
    return list(first.values())


@dataclass(frozen=True)
class ProductMapping:
    """`factors` has the positions of A and B. The `epilogue`'s operands are by position."""

    kernel: Kernel
    batch: list[str]
    factors: dict[str, int]
    prologue: RowPrologue | None
    epilogue: dict[int, ProductOperand]
    search: ProductSearch

    def overlays(self) -> Iterable[Overlay]:
        return self.search.overlays()

    def seconds(self, overlay: Overlay) -> float:
        return self.search.seconds(overlay)

    def scheduled(self, overlay: Overlay) -> Kernel:
        if (tiled := self.search.best(overlay)) is None:
            raise error_at(self.kernel.function, "no tile of this product fits a core's memory")
        return self.scheduled_as(tiled)

    def scheduled_as(self, tiled: TiledProduct) -> Kernel:
        tile, problem = tiled.tile, tiled.problem
        kernel = self._with_factors(self._spread(tiled), tiled)
        kernel = kernel.round_up("j.2", "i.2", "clear.j", "clear.i").pad_with_zeros("k.1")
        for key, operand in self.epilogue.items():
            if (level := tiled.level_of(operand)) != "strip":
                kernel = staged_in_dram_order(kernel, key, f"{level}.0", f"vector{key}")
        matrices = {key: x for key, x in self.epilogue.items() if tiled.level_of(x) == "strip"}
        kernel = finish_in_strips(kernel, "row", "column", tile.strip, matrices)
        product = BlockProduct("i.2", "j.2", "k.1", "a", "b", _TOTAL)
        steps = None
        if tile.kept and not self.prologue and not tiled.is_plain(tiled.factors[tile.kept].operand):
            steps = {tile.kept: f"{tile.kept}.k.0"}
        kernel = multiply_in_blocks(kernel, product, problem.mac, steps)
        kernel = cleared_in_order(kernel, problem.mac)
        for name, operand in ("a", problem.a), ("b", problem.b):
            if name == "a" and self.prologue:
                kernel = kernel.vectorize("a.k.1", problem.mac.shape[1])
            else:
                kernel = _in_vectors(kernel, name, operand, tiled)
        return on_overlay(vectorized(kernel, tiled.npu), tiled.overlay)

    def _spread(self, tiled: TiledProduct) -> Kernel:
        """The nests that clear the sums and that finish them get labels of their own."""
        tile, spreads = tiled.tile, tiled.spreads
        column, row = ("i.1", "j.1") if tile.swapped else ("j.1", "i.1")
        tiles = (f"{axis}.0" for axis in tile.order)
        kernel = (
            self.kernel.tile({"i": (spreads["i"].cores, tile.m)})
            .tile({"j": (spreads["j"].cores, tile.n)})
            .tile({"k": tile.k})
            .reorder(column, row, *self.batch, *tiles, "k.0", "i.2", "j.2", "k.1")
            .bind(column, "columns")
            .bind(row, "rows")
        )
        loops = [*kernel.loops("i.2"), *kernel.loops("j.2")]
        labels = "clear.i", "i.2", "row", "clear.j", "j.2", "column"
        return with_labels(kernel, {x.index: label for x, label in zip(loops, labels, strict=True)})

    def _with_factors(self, kernel: Kernel, tiled: TiledProduct) -> Kernel:
        tile, problem = tiled.tile, tiled.problem
        for name, operand in ("a", problem.a), ("b", problem.b):
            before = f"{tile.order[1]}.0" if name == tile.kept else "i.2"
            kernel = kernel.apply(PackFactor(f"{_SIDES[name]}.2", before, name))
            if name == "a" and self.prologue:
                kernel = kernel.tile({"a.i.2": tiled.group}).reorder("a.i.2.0", "a.k.0")
                kernel = compute_rows_in_core(kernel, self.prologue, "a.i.2.0", "i.0")
                continue
            if tiled.is_plain(operand):
                continue
            # It comes step by step, as it lies in DRAM.
            layout, step = [_packing_loop(name, axis) for axis in operand.axes], f"{name}.step"
            at = f"{name}.k.0" if name == tile.kept else "k.0"
            kernel = kernel.stage(
                self.factors[name], at=at, only=layout[0], layout=layout, into=step, own_loops=True
            )
            if not operand.in_words:
                kernel = in_whole_rows(kernel, step)
        return kernel


def _packing_loop(name: str, axis: str) -> str:
    return f"{name}.k.1" if axis == "k" else f"{name}.{axis}.2"


def _in_vectors(kernel: Kernel, name: str, operand: ProductOperand, tiled: TiledProduct) -> Kernel:
    """The nest that lays a factor out in blocks goes along its runs, a block's row at a time."""
    across, along = (_packing_loop(name, axis) for axis in operand.axes)
    side = dict(zip("ikj", tiled.problem.mac.shape, strict=True))
    lanes = LANES if operand.cycles else side[operand.axes[1]]
    kernel = kernel.tile({across: side[operand.axes[0]]}).tile({along: lanes})
    kernel = kernel.reorder(f"{across}.0", f"{along}.0", f"{across}.1", f"{along}.1")
    if operand.cycles:
        return kernel.vectorize(f"{along}.1")
    block = f"{name}.block"
    kernel = kernel.apply(Coalesce((f"{across}.1", f"{along}.1"), block))
    return kernel.vectorize(block, lanes).unroll(block)
