"""A design that moves its data as mlir-aie's whole-array GEMM does, and calls the stock kernels.

Every FIFO holds two tiles, and a MemTile no more of K than a core. The sequence sets up two rows of
blocks at a time, or one if C is by columns, and waits for those that it set up the time before.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from tegula.backends.npu.simulator.compute.stock import instruction_shape
from tegula.support.devices.npu import Npu
from tegula.support.errors import TegulaError
from tegula.support.tensors.elements import Element

from .ir_text import device, fifo, link, memcpy, tile_name, wait

_ROWS, _FIRST_ROW = 4, 2
_BDS_PER_BATCH = 8


@dataclass(frozen=True)
class StockGemm:
    npu: Npu
    sizes: tuple[int, ...]
    tile: tuple[int, ...]
    columns: int
    input: str
    output: str
    b_by_columns: bool = False
    c_by_columns: bool = False
    through_bfp16: bool = False

    @property
    def defines(self) -> dict[str, str]:
        flags = {
            "B_COL_MAJ": self.b_by_columns,
            "C_COL_MAJ": self.c_by_columns,
            "AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16": self.through_bfp16,
        }
        sides = {f"DIM_{side}": str(size) for side, size in zip("MKN", self.tile, strict=True)}
        return sides | {name: "1" for name, is_set in flags.items() if is_set}

    @property
    def text(self) -> str:
        m, k, n = self.tile
        block = _ROWS * m, k, self.columns * n
        if self.columns not in (1, 2, 4, 8):
            raise TegulaError(f"the stock GEMM has 1, 2, 4 or 8 columns, but not {self.columns}")
        if any(size % unit for size, unit in zip(self.sizes, block, strict=True)):
            raise TegulaError(f"the stock GEMM needs multiples of {'x'.join(map(str, block))}")
        a, b, c = self._types(*self.tile).values()
        body = [
            f"func.func private @zero_{self.output}({c})",
            f"func.func private @matmul_{self.input}_{self.output}({a}, {b}, {c})",
            *self._fifos(),
            *(self._core(*at) for at in product(range(self.columns), range(_ROWS))),
        ]
        tiles = product(range(self.columns), range(_FIRST_ROW + _ROWS))
        return device(self.npu.name, tiles, body, self._types(*self.sizes), self._sequence())

    def _types(self, m: int, k: int, n: int) -> dict[str, str]:
        shapes = f"{m * k}x{self.input}", f"{k * n}x{self.input}", f"{m * n}x{self.output}"
        return {name: f"memref<{shape}>" for name, shape in zip("abc", shapes, strict=True)}

    @property
    def _feeders(self) -> int:
        """The columns through which A comes, each for an equal share of the rows."""
        return min(self.columns, _ROWS)

    def _fifos(self) -> Iterator[str]:
        (m, k, n), share = self.tile, _ROWS // self._feeders
        r, s, t = instruction_shape(self.npu, Element.named(self.input), self.defines)
        a, b, c = self._types(m, k, n).values()
        a_order = (m // r, r * k), (k // s, s), (r, k), (s, 1)
        b_order = (k // s, s * n), (n // t, t), (s, n), (t, 1)
        c_order = (m // r, r * n), (r, t), (n // t, r * t), (t, 1)
        if self.b_by_columns:
            b_order = (n // t, t * k), (k // s, s), (t, k), (s, 1)
        if self.c_by_columns:
            c_order = (n // t, t * m), (t, r), (m // r, r * t), (r, 1)
        for feeder in range(self._feeders):
            shim, memory = (tile_name(feeder * self.columns // self._feeders, x) for x in (0, 1))
            yield fifo(f"a_in{feeder}", shim, [memory], self._types(share * m, k, n)["a"])
            for row in (rows := range(feeder * share, (feeder + 1) * share)):
                cores = (tile_name(column, _FIRST_ROW + row) for column in range(self.columns))
                yield fifo(f"a{row}", memory, cores, a, a_order)
            yield link([f"a_in{feeder}"], [f"a{row}" for row in rows], m * k)
        for column in range(self.columns):
            shim, memory, *cores = (tile_name(column, row) for row in range(_FIRST_ROW + _ROWS))
            yield fifo(f"b_in{column}", shim, [memory], b)
            yield fifo(f"b{column}", memory, cores, b, b_order)
            yield link([f"b_in{column}"], [f"b{column}"])
            parts = {f"c{column}_{row}": core for row, core in enumerate(cores)}
            yield from (fifo(name, core, [memory], c) for name, core in parts.items())
            yield fifo(f"c_out{column}", memory, [shim], self._types(_ROWS * m, k, n)["c"], c_order)
            yield link(list(parts), [f"c_out{column}"], m * n)

    def _core(self, column: int, row: int) -> str:
        a, b, c = self._types(*self.tile).values()
        return f"""aie.core({tile_name(column, _FIRST_ROW + row)}) {{
          %0 = arith.constant 0 : index
          %1 = arith.constant 1 : index
          %steps = arith.constant {self.sizes[1] // self.tile[1]} : index
          %forever = arith.constant 4294967295 : index
          scf.for %round = %0 to %forever step %1 {{
            %c = aie.objectfifo.acquire @c{column}_{row}(Produce, 1) : {c}
            func.call @zero_{self.output}(%c) : ({c}) -> ()
            scf.for %step = %0 to %steps step %1 {{
              %a = aie.objectfifo.acquire @a{row}(Consume, 1) : {a}
              %b = aie.objectfifo.acquire @b{column}(Consume, 1) : {b}
              func.call @matmul_{self.input}_{self.output}(%a, %b, %c) : ({a}, {b}, {c}) -> ()
              aie.objectfifo.release @a{row}(Consume, 1)
              aie.objectfifo.release @b{column}(Consume, 1)
            }}
            aie.objectfifo.release @c{column}_{row}(Produce, 1)
          }}
          aie.end
        }}"""

    def _sequence(self) -> Iterator[str]:
        blocks, at_once = (
            range(self.sizes[0] // (_ROWS * self.tile[0])),
            1 if self.c_by_columns else 2,
        )
        waits = [wait(f"c_out{column}") for column in range(self.columns)]
        for number, first in enumerate(blocks[::at_once]):
            for column in range(self.columns):
                bd = number % 2 * _BDS_PER_BATCH
                yield from self._transfers(column, blocks[first : first + at_once], bd)
            yield from waits if number else ()
        yield from waits

    def _transfers(self, column: int, blocks: range, bd: int) -> Iterator[str]:
        """One column's for these rows of blocks, with the BDs from `bd` on."""
        (height, depth, width), (m, k, n) = self.sizes, self.tile
        a, b, c = self._types(*self.sizes).values()
        rows, own_rows, across = _ROWS * m, _ROWS * m // self._feeders, self.columns * n
        rounds, steps = width // across, depth // k
        if self.c_by_columns:
            offset = blocks[0] * rows + column * n * height
            dims = (rounds, across * height), (_ROWS, m), (n, height), (m, 1)
        else:
            offset = blocks[0] * rows * width + column * n
            dims = (len(blocks), rows * width), (rounds, across), (rows, width), (n, 1)
        yield memcpy("c", c, f"c_out{column}", bd, offset, dims)
        for number, block in enumerate(blocks):
            if column < self._feeders:
                offset = (block * rows + column * own_rows) * depth
                dims = (rounds, 0), (steps, k), (own_rows, depth), (k, 1)
                yield memcpy("a", a, f"a_in{column}", bd + 2 * number + 1, offset, dims)
            if self.b_by_columns:
                offset = column * n * depth
                dims = (rounds, across * depth), (steps, k), (n, depth), (k, 1)
            else:
                offset, dims = (
                    column * n,
                    ((rounds, across), (steps, k * width), (k, width), (n, 1)),
                )
            yield memcpy("b", b, f"b_in{column}", bd + 2 * number + 2, offset, dims)
