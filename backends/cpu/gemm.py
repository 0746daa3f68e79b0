"""The CPU's schedule for the three-loop matmul.

    for i.0, j.0 on threads                         a block of A's rows, and one panel of B
      for k.0                                       as much of the panel as stays in L2
        for i.1                                     a tile of the result, in registers
          for k.1: for i.2: for j.1 as vectors      multiply and add, or a dot product over k.2
      whatever is fused after the matmul, and the store

A is read in place, unless it must be converted. B is packed into panels: each just before its use,
or all at the start if they are used again. For a weight, that start is at compile time.
"""

import math
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass

from ...lowering.tile_to_llvm.dots import accumulates, has_instruction
from ...passes.loop.generic import MIN_THREADED_WORK
from ...passes.loop.matmul_nest import MatmulNest
from ...passes.loop.schedule import Kernel
from ...support.devices.cpu import Cpu
from ...support.elements import BF16, F32, I8, I16, U8, Element
from ...support.errors import TegulaError
from ...support.ir_types import spec_of
from .blocking import Blocking, Problem, derived
from .signs import OFFSETS, FlipSign

_BATCH_FOR_THREADS = 8  # From this many matrices on, each thread packs and multiplies its own.
# A panel of so large a B comes from memory, in more streams than the hardware follows.
_FAR_BYTES, _PANELS_AHEAD = 16 << 20, 2
_A, _B, _TILE = "a.packed", "b.packed", "registers"


@dataclass(frozen=True)
class _Method:
    """How the factors are multiplied: in which type, and by which instruction."""

    element: Element
    instruction: str | None = None
    flips_sign: bool = False

    @property
    def group(self) -> int:
        return 4 // self.element.size if self.instruction else 1


def _method(nest: MatmulNest, cpu: Cpu, reassociate: bool) -> _Method:
    total = nest.total.element
    factors = (nest.a[0].element, nest.b[0].element) if nest.is_direct and total.bits == 32 else ()
    candidates: list[_Method] = []
    if factors == (BF16, BF16) and total == F32 and reassociate:
        candidates.append(_Method(BF16, "dot.bf16"))
    if factors and set(factors) <= {I8, U8}:
        candidates += [_Method(I8, "dot.i8")] * (factors == (I8, I8))
        mixed = "dot.i8.ui8" if factors[0] == I8 else "dot.ui8.i8"
        candidates.append(_Method(I8, mixed, flips_sign=factors[0] == factors[1]))
    if factors and set(factors) <= {I8, U8, I16}:
        candidates.append(_Method(I16, "dot.i16"))
    usable = (each for each in candidates if has_instruction(cpu, each.instruction or ""))
    return next(usable, _Method(total))


def _spare_registers(method: _Method, cpu: Cpu) -> int:
    if method.instruction:
        return int(not accumulates(cpu, method.instruction))
    return int(not (cpu.architecture == "arm64" or (method.element.is_float and cpu.has("fma"))))


def schedule_gemm(
    kernel: Kernel,
    nest: MatmulNest,
    cpu: Cpu,
    asked: Blocking,
    weights: Container[int | str],
    reassociate: bool,
) -> Kernel:
    method, matrices = _method(nest, cpu, reassociate), math.prod(nest.batch.values())
    lanes = cpu.vector_bytes // nest.total.element.size
    spare, has_weight = _spare_registers(method, cpu), any(b.key in weights for b in nest.b)
    problem = Problem(nest.m, nest.k, nest.n, lanes, method.element.size, spare, has_weight)
    blocking = derived(asked, problem, cpu, method.group, matrices)
    is_threaded = matrices * nest.m * nest.k * nest.n >= MIN_THREADED_WORK * blocking.rows
    gemm = _Gemm(kernel, nest, method, blocking, lanes, is_threaded)
    gemm.prepare_a()
    gemm.block()
    gemm.pack_b(weights)
    gemm.fill_registers()
    return gemm.kernel


class _Gemm:
    """The steps of the schedule, each of which leaves its result in `kernel`."""

    def __init__(
        self,
        kernel: Kernel,
        nest: MatmulNest,
        method: _Method,
        blocking: Blocking,
        lanes: int,
        is_threaded: bool,
    ) -> None:
        self.kernel, self._nest, self._method, self._blocking = kernel, nest, method, blocking
        self._lanes, self._is_threaded = lanes, is_threaded
        self._by_matrix = nest.is_guarded or math.prod(nest.batch.values()) >= _BATCH_FOR_THREADS
        self._start = list(nest.batch)[-1] if self._by_matrix else None  # Of one thread's work.
        self._is_deep = blocking.depth < nest.k
        i, j, k = nest.loops
        self._block, self._tile, self._row = (f"{i}.{level}" for level in range(3))
        self._panel, self._column = f"{j}.0", f"{j}.1"
        self._sizes_of_k = [blocking.depth // method.group] * self._is_deep
        self._sizes_of_k += [method.group] * bool(method.instruction)
        self._ks = (
            [f"{k}.{n}" for n in range(len(self._sizes_of_k) + 1)] if self._sizes_of_k else [k]
        )
        self._step = self._ks[self._is_deep]

    def _batch_of(self, operand: list[str]) -> list[str]:
        return [] if self._by_matrix else operand

    def _share(self, *loops: str) -> None:
        for loop in loops if self._is_threaded else ():
            self.kernel = self.kernel.bind(loop)

    def prepare_a(self) -> None:
        nest, method, (i, _, k) = self._nest, self._method, self._nest.loops
        if method.flips_sign:
            self.kernel = self.kernel.reorder(*nest.loops).apply(FlipSign())
            self.kernel = self.kernel.vectorize(f"{OFFSETS}.{k}", 4 * self._lanes)
        if not nest.is_direct:
            return
        (a,) = nest.a
        is_narrow = a.element.bits < method.element.bits
        if is_narrow or (method.instruction and not a.is_contiguous):
            layout = [*self._batch_of(a.batch), i, k]
            kernel = self.kernel.stage(
                a.key, at=self._start, layout=layout, into=_A, own_loops=True
            )
            kernel = kernel.widen(_A, method.element.name) if is_narrow else kernel
            self.kernel = kernel.vectorize(f"{_A}.{k}", 4 * self._lanes)
            self._share(*(f"{_A}.{name}" for name in layout[:-1] if not self._by_matrix))

    def block(self) -> None:
        (i, j, k), blocking = self._nest.loops, self._blocking
        kernel = self.kernel.tile({i: (blocking.block_rows // blocking.rows, blocking.rows)})
        kernel = kernel.tile({j: min(blocking.vectors * self._lanes, self._nest.n)})
        kernel = kernel.tile({k: self._sizes_of_k}) if self._sizes_of_k else kernel
        depths, steps = self._ks[: self._is_deep], self._ks[self._is_deep :]
        tile = self._tile, steps[0], self._row, self._column, *steps[1:]
        self.kernel = kernel.reorder(self._block, self._panel, *depths, *tile)

    def pack_b(self, weights: Container[int | str]) -> None:
        nest, blocking = self._nest, self._blocking
        depths, steps = self._ks[: self._is_deep], self._ks[self._is_deep :]
        panel = [steps[0], self._column, *steps[1:]]
        for number, b in enumerate(nest.b):
            name, is_weight = f"{_B}{number or ''}", b.key in weights and not self._by_matrix
            is_reused = blocking.block_rows < nest.m or len(b.batch) < len(nest.batch)
            at, layout = [self._panel, *depths][-1], panel
            if is_weight or is_reused:
                at, layout = self._start, [*self._batch_of(b.batch), self._panel, *depths, *panel]
            kernel = self.kernel.stage(b.key, at=at, layout=layout, into=name, own_loops=True)
            if self._method.flips_sign:
                kernel = kernel.precompute(name)
            # A weight that only one tile reads is bound by memory, so it stays narrow if it can.
            stays = is_weight and nest.m <= blocking.rows and not self._method.instruction
            if nest.is_direct and b.element.bits < self._method.element.bits and not stays:
                kernel = kernel.widen(name, self._method.element.name)
            if not (is_weight or is_reused) and nest.k * nest.n * b.element.size >= _FAR_BYTES:
                with suppress(TegulaError):  # A view of B need not advance evenly.
                    kernel = kernel.prefetch(b.key, self._panel, _PANELS_AHEAD)
            kernel = kernel.vectorize(f"{name}.{self._column}")
            self.kernel = kernel.unroll(f"{name}.{steps[1]}") if steps[1:] else kernel
            if at is None:
                self._share(*(f"{name}.{loop}" for loop in layout[: layout.index(self._panel) + 1]))

    def fill_registers(self) -> None:
        nest, method = self._nest, self._method
        self._share(*nest.batch, *[self._block, self._panel] * (not self._by_matrix))
        kernel = self.kernel
        if self._is_deep or spec_of(nest.update.buffer).rank:  # Otherwise the totals are the tile.
            layout = [self._row, self._column]
            kernel = kernel.stage(nest.total.key, at=self._tile, layout=layout, into=_TILE)
        kernel = kernel.peel(self._row, at=self._tile).peel(self._column, at=self._tile)
        if method.instruction:
            kernel = kernel.peel(self._ks[-1], at=self._step)
            if nest.k >= method.group:
                kernel = kernel.tensorize(self._column, method.instruction)
            kernel = kernel.vectorize(self._column, self._lanes).unroll(self._column)
        else:
            kernel = kernel.vectorize(self._column)
        kernel, factor = kernel.unroll(self._row), self._blocking.unroll
        self.kernel = kernel.unroll(self._step, factor) if factor > 1 else kernel
