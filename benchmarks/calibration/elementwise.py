"""The published elementwise designs: one core in each column, fed straight from DRAM.

Their sources do not give the size of a block, so it is the one that a closed form finds fastest.
"""

from dataclasses import dataclass
from pathlib import Path

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

import tegula
from tegula.dialects.aie.sequence import SequenceOp
from tegula.driver.npu.designs import Design
from tegula.driver.text import read_text
from tegula.passes.aie.costs.core_cycles import cycles_of
from tegula.passes.aie.costs.dram_time import mixed_seconds, read_cycles, write_cycles
from tegula.passes.aie.costs.overlay_time import OBJECT_CYCLES
from tegula.support.devices.npu import WORD_BYTES, Npu
from tegula.support.errors import TegulaError
from tegula.support.ir.rewriting import ops_in
from tegula.support.tensors.elements import Element

_LANES = 32
_OPERANDS = "abc"
_SLACK_BYTES = 512  # Of L1, for alignment and for the core's counters.


@dataclass(frozen=True)
class Elementwise:
    """`c = a + b` or `c = a * b`, on `count` elements."""

    operator: str
    element: Element
    count: int
    npu: Npu

    @property
    def columns(self) -> int:
        return max(n for n in range(1, self.npu.columns + 1) if self.count % n == 0)

    def design(self) -> Design:
        block, module = self._block(), self._kernel()
        stages = (f"loop-stage{{buffer={x} at=i.0 level=l1 copies=2}}" for x in _OPERANDS)
        passes = [
            f"loop-tile{{loops=i sizes={self.columns * block}}}",
            f"loop-tile{{loops=i.1 sizes={block}}}",
            "loop-reorder{loops=i.1.0,i.0}",
            f"loop-vectorize{{loop=i.1.1 width={min(block, _LANES)}}}",
            "loop-bind{loop=i.1.0 to=columns}",
        ]
        tegula.apply(module, ",".join([*passes, *stages, "tile-to-aie"]))
        return Design(ops_in(module, SequenceOp)[0], is_ours=True)

    def _kernel(self, marks: str = "") -> ModuleOp:
        buffer, kind = f"memref<{self.count}x{self.element}>", "f" if self.element.is_float else "i"
        text = f"""module attributes {{tegula.target = "{self.npu.name}"}} {{
          func.func @sweep(%a: {buffer}, %b: {buffer}, %c: {buffer}) {{
            tile.for %i to {self.count} {marks} {{
              %x = tile.load %a[%i] : {buffer}
              %y = tile.load %b[%i] : {buffer}
              %z = arith.{self.operator}{kind} %x, %y : {self.element}
              tile.store %z, %c[%i] : {buffer}
            }}
            return
          }}
        }}"""
        return read_text(text, "<calibration>", Path())

    def _block(self) -> int:
        """A large one saves control code, and a small one starts and ends sooner."""
        timing, size, own = self.npu.timing, self.element.size, self.count // self.columns
        (kernel,) = ops_in(self._kernel(f"vector {_LANES}"), func.FuncOp)
        compute = cycles_of(kernel, self.npu) / self.columns
        each = self.count * size / timing.dram_bytes_per_second
        dram = mixed_seconds(timing, 2 * each, each) * timing.clock_hz

        def cycles(block: int) -> float:
            steps, run = own // block, block * size
            read, write = read_cycles(timing, run), write_cycles(timing, run, run)
            core = compute + steps * len(_OPERANDS) * OBJECT_CYCLES
            return max(core, steps * read, steps * write, dram) + 2 * read + write

        room = self.npu.tiles["compute"].usable_bytes - _SLACK_BYTES
        most = room // (2 * len(_OPERANDS) * size)
        blocks = [n for n in range(1, most + 1) if own % n == 0 and n * size % WORD_BYTES == 0]
        if not blocks:
            raise TegulaError(f"{self.count} elements of {self.element} make no blocks of words")
        return min(blocks, key=cycles)
