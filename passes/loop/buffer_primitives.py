"""The primitives on buffers. Each applies to all buffers of the label that it is given."""

from dataclasses import dataclass

from xdsl.ir import Operation

from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import LoadOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import MAX_ELEMENTS
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from ...support.sizes import is_static
from ...support.tensors.elements import Element
from . import (
    conversions,
    fusion,
    hoisting,
    in_place,
    inlining,
    marking,
    stage,
)
from .body import Body, local_buffers
from .editing import accesses_to, refusal, require_label
from .primitive import Primitive


@dataclass(frozen=True)
class Stage(Primitive):
    """Copy what each iteration of `at` touches of a buffer into a local one, called `into`.

    This is packing, or cache_read and cache_write; two `copies` are double buffering.
    Without `at`, copy once for the whole kernel. The local buffer has one axis for each loop of
    `layout`. The copy has loops of those names, or with `own_loops` puts the buffer's name before
    them. The buffer is in the memory space `level`, in 1 or 2 `copies`. If several loops
    are called `at`, `around` keeps to those that hold a loop of that name. Without `at`, it keeps
    to the nests that do, and the copy is made just before them. `only` keeps to the statements of
    `at` that hold a loop of that name. With `fill_at`, each part of a buffer that is only read is
    copied in that inner loop, just before its first use (Halide's `store_at` with `compute_at`).
    """

    name = "loop-stage"
    buffer: str | int
    at: str | None = None
    layout: tuple[str, ...] = ()
    level: str | None = None
    copies: int = 1
    into: str | None = None
    own_loops: bool = False
    around: str | None = None
    only: str | None = None
    fill_at: str | None = None

    def rewrite(self, kernel: Body) -> None:
        if not (is_static(self.copies) and 0 < self.copies <= MAX_ELEMENTS):
            raise TegulaError(f"cannot stage in {self.copies} copies")
        if self.into is not None:
            require_label(self.into)
        for name in self.layout:
            kernel.loops(name)
        scopes = [kernel.function] if self.at is None else kernel.loops(self.at)
        nests: list[Operation] = []
        if self.around is not None:
            inner = kernel.loops(self.around)
            outer = () if self.at else kernel.function.body.ops
            nests = [op for op in outer if any(map(op.is_ancestor, inner))]
            scopes = [scope for scope in scopes if any(map(scope.is_ancestor, inner))] or scopes
        sites = [(s, b) for s in scopes for b in kernel.buffers(self.buffer) if accesses_to(b, s)]
        if not sites:
            where = "the kernel" if self.at is None else f"'{self.at}'"
            reason = f"nothing in {where} touches it"
            raise error_at(scopes[0], f"cannot stage {self.buffer!r}: {reason}")
        for scope, value in sites:
            layout = self.layout or None
            memory = self.level, self.copies, self.into
            if self.only is not None:
                inner = _loops_in(scope, kernel, self.only)
                nests = [op for op in scope.body.block.ops if any(map(op.is_ancestor, inner))]
            fill_at = None
            if self.fill_at is not None:
                inner = _loops_in(scope, kernel, self.fill_at)
                fill_at = next((loop for loop in inner if accesses_to(value, loop)), inner[0])
            stage.stage(scope, value, layout, *memory, self.own_loops, nests, fill_at)


def _loops_in(scope: Operation, kernel: Body, name: str) -> list[ForOp]:
    loops = kernel.loops(name)
    if inner := [loop for loop in loops if loop is not scope and scope.is_ancestor(loop)]:
        return inner
    raise refusal(loops[0], "stage by", "it is not inside the loop at which the buffer is made")


@dataclass(frozen=True)
class Hoist(Primitive):
    """Compute `before` an outer loop, into a buffer, the value that iterations of `loop` share.

    With `pad` the buffer starts as zeros, and that outer loop runs whole. With `narrow` it holds a
    float as it is before it is widened.
    """

    name = "loop-hoist"
    loop: str
    before: str
    into: str
    pad: bool = False
    narrow: bool = False

    def rewrite(self, kernel: Body) -> None:
        require_label(self.into)
        outers = kernel.loops(self.before)
        for loop in kernel.loops(self.loop):
            if not (outer := next((op for op in loops_around(loop) if op in outers), None)):
                raise refusal(loop, "hoist out of", f"it is not inside '{self.before}'")
            hoisting.hoist(loop, outer, self.into, pad=self.pad, narrow=self.narrow)


@dataclass(frozen=True)
class Prefetch(Primitive):
    """Have a buffer's loads prefetch what they read `distance` iterations of `loop` later.

    If an iteration reads its block many times, `spread` asks for the next block just once, evenly
    over the iteration.
    """

    name = "loop-prefetch"
    buffer: str | int
    loop: str
    distance: int = 1
    spread: bool = False

    def rewrite(self, kernel: Body) -> None:
        buffers, loops = kernel.buffers(self.buffer), kernel.loops(self.loop)
        loads = {op: [x for x in ops_in(op, LoadOp) if x.buffer in buffers] for op in loops}
        for loop in [op for op in loops if loads[op]] or loops:
            marking.prefetch(loop, loads[loop], self.distance, self.spread)


@dataclass(frozen=True)
class Widen(Primitive):
    """Keep a local buffer in a wider type, so that its elements are converted once."""

    name = "loop-widen"
    buffer: str
    element: str
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        for buffer in local_buffers(kernel, self.buffer):
            conversions.widen(buffer, Element.named(self.element), reassociate=self.reassociate)


@dataclass(frozen=True)
class Precompute(Primitive):
    """Move what is done to every element loaded from a local buffer to where it is stored."""

    name = "loop-precompute"
    buffer: str

    def rewrite(self, kernel: Body) -> None:
        for buffer in local_buffers(kernel, self.buffer):
            conversions.precompute(buffer)


@dataclass(frozen=True)
class Fuse(Primitive):
    """Compute a local buffer in the loop `at`, just what an iteration reads (compute_at)."""

    name = "loop-fuse"
    buffer: str
    at: str

    def rewrite(self, kernel: Body) -> None:
        # Fusing replaces the producers, with any later buffers of this name that they hold.
        for buffer in reversed(local_buffers(kernel, self.buffer)):
            fusion.fuse(buffer, kernel.loops(self.at))


@dataclass(frozen=True)
class Inline(Primitive):
    """Compute a buffer's elements where they are read, without the buffer (compute_inline)."""

    name = "loop-inline"
    buffer: str

    def rewrite(self, kernel: Body) -> None:
        for buffer in local_buffers(kernel, self.buffer):
            inlining.inline(buffer)


@dataclass(frozen=True)
class AccumulateInPlace(Primitive):
    """Replace a scalar accumulator by the element that it ends up in."""

    name = "loop-accumulate-in-place"
    buffer: str
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        for buffer in local_buffers(kernel, self.buffer):
            in_place.accumulate_in_place(buffer, reassociate=self.reassociate)
