"""The tiles of a chain of products whose rows stay in the cores, and its time, as plain maths."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ....dialects.program.npu_overlay import OBJECT_ALIGNMENT, Overlay
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.maths.shapes import ceil_div, round_up
from .dram_time import read_cycles
from .overlay_time import OBJECT_CYCLES, PhaseWork, Traffic, phase_seconds
from .product_tiles import ProductOperand
from .products import microkernel_cycles

_MOST_ROWS, _LONGEST_SIDE = 64, 128
_SUM_BYTES = 4
_BUFFERS = 16  # At most, each of which may be padded.
_CALL_CYCLES = 20  # Of the control code around one step.
_WIDE_TILES_TRIED = 3
_MOVE_CYCLES = 1 / 4  # To clear an element, or to put it in its block.


class ChainedProduct(NamedTuple):
    """It has `k` terms and `n` columns. Its epilogue takes `cycles` for each element.

    `source` is A if that is an argument, and `others` are what the epilogue reads of arguments.
    """

    k: int
    n: int
    source: ProductOperand | None
    others: tuple[ProductOperand, ...]
    cycles: float


@dataclass(frozen=True)
class ProductChain:
    """The `wide` products make the hidden values, a gate first, and `last` takes those."""

    rows: int
    wide: tuple[ChainedProduct, ...]
    last: ChainedProduct
    results: tuple[ProductOperand, ...]
    mac: MatrixInstruction


class StepTile(NamedTuple):
    """What one message has of a weight."""

    k: int
    n: int


class ChainTiling(NamedTuple):
    """Each of so many `columns` and `rows` of cores takes `m` rows at a time."""

    columns: int
    rows: int
    m: int
    wide: StepTile
    last: StepTile


class _ChainEstimate:
    """The costs of one round add up as the products are taken one after another."""

    def __init__(self, chain: ProductChain, m: int, overlay: Overlay, npu: Npu) -> None:
        self._chain, self._m, self._overlay, self._npu = chain, m, overlay, npu
        blocks = ceil_div(chain.rows, m)
        self._rows = min(npu.compute_rows, blocks)
        self._rounds = ceil_div(blocks, npu.columns * self._rows)
        self._columns = ceil_div(blocks, self._rounds * self._rows)
        self._vectors = [
            x.size * product.n
            for product in (*chain.wide, chain.last)
            for x in product.others
            if "i" not in x.axes
        ]

    def _weight_bytes(self, tile: StepTile) -> int:
        return round_up(tile.k * tile.n * self._chain.mac.input.size, self._overlay.row_bytes)

    def _cycles(self, product: ChainedProduct, tile: StepTile) -> float:
        objects = self._weight_bytes(tile) // self._overlay.row_bytes
        step = microkernel_cycles(self._m, *tile, self._chain.mac, self._npu)
        step += objects * OBJECT_CYCLES + _CALL_CYCLES
        step += 8 * self._weight_bytes(tile) / self._npu.timing.vector_bits if objects > 1 else 0
        packing = product.k * (product.source.cycles + _MOVE_CYCLES) if product.source else 0
        ends = self._m * (packing + product.n * (product.cycles + _MOVE_CYCLES))
        return _steps(product, tile) * step + ends

    def _stream_bytes(self, product: ChainedProduct, tile: StepTile) -> int:
        return _steps(product, tile) * self._weight_bytes(tile)

    def tiles(self, product: ChainedProduct) -> list[StepTile]:
        """The best for each number of columns. Sizes that are not whole blocks have none."""
        _, s, t = self._chain.mac.shape

        def cost(tile: StepTile) -> tuple[float, float]:
            streaming = self._stream_bytes(product, tile) / self._npu.timing.stream_bytes_per_cycle
            return max(streaming, cycles := self._cycles(product, tile)), cycles

        depths, widths = _divisors(product.k, s), _divisors(product.n, t)
        best = [min((StepTile(k, n) for k in depths), key=cost) for n in widths if depths]
        return sorted(best, key=cost)

    def _products(self, wide: StepTile, last: StepTile) -> list[tuple[ChainedProduct, StepTile]]:
        return [*((product, wide) for product in self._chain.wide), (self._chain.last, last)]

    def _step_bytes(self, product: ChainedProduct, tile: StepTile, *results: ProductOperand) -> int:
        """Its sums, the strips of its epilogue, and the weight unless that stays in its object."""
        strips = sum(x.size for x in (*product.others, *results) if "i" in x.axes)
        weight = self._weight_bytes(tile)
        moved = weight if weight > self._overlay.row_bytes else 0
        return self._m * tile.n * (_SUM_BYTES + strips) + moved

    def own_bytes(self, wide: StepTile, last: StepTile) -> int:
        """At the busiest of three moments: as rows land, in a wide product, in the last."""
        chain, m, size = self._chain, self._m, self._chain.mac.input.size
        packed = m * sum(x.k * size for x in chain.wide)
        landing = m * max(x.k * x.source.size for x in chain.wide if x.source)
        gate, hidden = m * wide.n * _SUM_BYTES * (len(chain.wide) - 1), m * chain.last.k * size
        first = packed + gate + max(self._step_bytes(x, wide) for x in chain.wide)
        second = self._step_bytes(chain.last, last, *chain.results)
        busiest = max(packed + landing, hidden + first, hidden + second)
        return sum(self._vectors) + busiest + _BUFFERS * OBJECT_ALIGNMENT

    def _row_traffic(self, wide: StepTile, last: StepTile) -> Traffic:
        """A gate's weight and the next one take turns, so each of their tiles is a task."""
        chain = self._chain
        once = sum(round_up(size, self._overlay.row_bytes) for size in self._vectors)
        turns = len(chain.wide) * chain.last.k // wide.n if chain.wide[1:] else 1
        weights = sum(self._stream_bytes(*each) for each in self._products(wide, last))
        tasks = len(self._vectors) + self._rounds * (turns + 1)
        return Traffic(once + self._rounds * weights, tasks, once)

    def _column_traffic(self, wide: StepTile, last: StepTile) -> Traffic:
        boxes = [(1, x.k * x.source.size) for x in self._chain.wide if x.source]
        for product, tile in self._products(wide, last):
            strips = (x for x in product.others if "i" in x.axes)
            boxes += (
                (product.n // tile.n, x.size * (tile.n if "j" in x.axes else 1)) for x in strips
            )
        return self._traffic(boxes, self._rows, self._overlay.column_bytes, 2)

    def _result_traffic(self, last: StepTile) -> Traffic:
        strips = [(self._chain.last.n // last.n, last.n * x.size) for x in self._chain.results]
        own = self._traffic(strips, 1, self._overlay.result_bytes, 2 * self._rows)
        cores = self._npu.compute_rows
        return Traffic(own.bytes * cores, own.tasks, own.first_bytes * cores)

    def seconds(self, wide: StepTile, last: StepTile) -> float:
        """A core waits for its rows, and then in each product for what is slowest."""
        chain, timing = self._chain, self._npu.timing
        column, results = self._column_traffic(wide, last), self._result_traffic(last)

        def dram_cycles(size: float) -> float:
            shared = size * self._columns * timing.clock_hz / timing.dram_bytes_per_second
            return max(shared, read_cycles(timing, size))

        def product_cycles(product: ChainedProduct, tile: StepTile) -> float:
            waiting = read_cycles(timing, self._stream_bytes(product, tile))
            return max(self._cycles(product, tile), waiting + self._m * product.n * product.cycles)

        inputs = len(chain.wide) * column.first_bytes
        runs = len(chain.results) * self._rows * self._m * chain.last.n // last.n
        writing = runs * timing.shim_write_run_seconds * timing.clock_hz
        moving = dram_cycles((column.bytes + results.bytes) / self._rounds - inputs)
        cycles = dram_cycles(inputs) + sum(product_cycles(x, wide) for x in chain.wide)
        cycles += max(product_cycles(chain.last, last), writing, moving)
        row = self._row_traffic(wide, last)
        work = PhaseWork(self._rounds * cycles, row, column, results, self._columns)
        return phase_seconds(work, self._npu)

    def _traffic(
        self, boxes: list[tuple[int, int]], cores: int, size: int, tasks_if_uneven: int
    ) -> Traffic:
        """For messages that each run so often in a round, with so many bytes of each row.

        A run that does not fill its objects takes `tasks_if_uneven`.
        """
        sizes = [(runs, cores * self._m * row_bytes) for runs, row_bytes in boxes]
        sent = sum(runs * round_up(each, size) for runs, each in sizes)
        tasks = sum(runs * tasks_if_uneven if each % size else 1 for runs, each in sizes)
        return Traffic(self._rounds * sent, self._rounds * tasks, round_up(sizes[0][1], size))

    def tilings(self) -> Iterator[tuple[float, ChainTiling]]:
        room = self._overlay.own_bytes(self._npu)
        for wide in self.tiles(self._chain.wide[-1])[:_WIDE_TILES_TRIED]:
            for last in self.tiles(self._chain.last):
                if self.own_bytes(wide, last) <= room:
                    tiling = ChainTiling(self._columns, self._rows, self._m, wide, last)
                    yield self.seconds(wide, last), tiling


def _steps(product: ChainedProduct, tile: StepTile) -> int:
    return product.k // tile.k * (product.n // tile.n)


def _divisors(extent: int, unit: int) -> list[int]:
    return [n for n in range(unit, _LONGEST_SIDE + 1, unit) if extent % n == 0]


def best_tiling(
    chain: ProductChain, overlay: Overlay, npu: Npu
) -> tuple[float, ChainTiling | None]:
    """With its estimated seconds, which are infinite if nothing fits."""
    unit, cores = chain.mac.shape[0], npu.columns * npu.compute_rows
    most = min(_MOST_ROWS, round_up(ceil_div(chain.rows, cores), unit))
    estimates = (_ChainEstimate(chain, m, overlay, npu) for m in range(unit, most + 1, unit))
    timed = (each for estimate in estimates for each in estimate.tilings())
    return min(timed, key=lambda each: each[0], default=(math.inf, None))
