"""The primitives. Each applies to all loops or buffers of the name that it is given."""

from collections import Counter
from dataclasses import dataclass

from xdsl.ir import Operation

from ...dialects.tile.instructions.catalog import instruction_named
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import LoadOp
from ...support.errors import TegulaError, unknown
from ...support.ir.ir_types import MAX_ELEMENTS
from ...support.ir.labels import name_hint
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from ...support.tensors.elements import Element
from . import (
    blocks,
    conversions,
    fusion,
    hoisting,
    in_place,
    inlining,
    marking,
    merging,
    padding,
    reorder,
    stage,
    tiling,
)
from .body import Body, local_buffers
from .editing import accesses_to, refusal
from .primitive import Primitive

TAILS = ("mask", "peel", "pad")


@dataclass(frozen=True)
class Tile(Primitive):
    """Split each loop `i` into `i.0` over the tiles and `i.1` within one.

    With several loops, all those over tiles go outside. A loop that is named twice is split into
    three. The `tail` that a size leaves is a condition (mask), gets loops of its own (peel), or
    runs whole on padded buffers (pad).
    """

    name = "loop-tile"
    loops: tuple[str, ...]
    sizes: tuple[int, ...]
    tail: str = "mask"
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        if self.tail not in TAILS:
            raise unknown("tail", self.tail, TAILS)
        if len(self.loops) != len(self.sizes) or not self.loops:
            raise TegulaError("cannot tile: give loops, and one size for each")
        splits = Counter(self.loops)
        names = sorted(splits, key=lambda name: len(loops_around(kernel.loops(name)[0])))
        between = _between(kernel, names)
        for name in names:
            sizes = [size for own, size in zip(self.loops, self.sizes, strict=True) if own == name]
            for loop in kernel.loops(name):
                tiling.tile(loop, sizes)
        if len(names) > 1:
            levels = range(max(splits.values()) + 1)
            order = [
                f"{name}.{level}" if name in splits else name
                for level in levels
                for name in between
                if (level <= splits[name] if name in splits else level == 1)
            ]
            reorder.reorder(kernel.function, order, reassociate=self.reassociate)
        for name in names:
            inner = f"{name}.{splits[name]}"
            if self.tail == "pad":
                Pad(inner).rewrite(kernel)
            elif self.tail == "peel":
                Peel(inner, f"{name}.{splits[name] - 1}").rewrite(kernel)


def _between(kernel: Body, names: list[str]) -> list[str]:
    """These loops and those that stand between them, outermost first."""
    nests = ([*loops_around(loop), loop] for loop in kernel.loops(names[-1]))
    for labels in ([loop.label.data for loop in nest] for nest in nests):
        if set(names) <= set(labels):
            return labels[min(map(labels.index, names)) :]
    raise TegulaError(f"cannot tile {', '.join(names)} together: they are not in one nest")


@dataclass(frozen=True)
class Block(Primitive):
    """Take in blocks of these sizes the axes that these loops say may be, as attention's keys."""

    name = "loop-block"
    loops: tuple[str, ...]
    sizes: tuple[int, ...]

    def rewrite(self, kernel: Body) -> None:
        if len(self.loops) != len(self.sizes) or not self.loops:
            raise TegulaError("cannot block: give loops, and one size for each")
        for name, size in zip(self.loops, self.sizes, strict=True):
            for loop in kernel.loops(name):
                blocks.block(loop, size)


@dataclass(frozen=True)
class Peel(Primitive):
    """Give the last tile of `loop` its own copy of the loop `at`, so that neither has a tail."""

    name = "loop-peel"
    loop: str
    at: str

    def rewrite(self, kernel: Body) -> None:
        inner, outer = kernel.loops(self.loop), kernel.loops(self.at)
        if not any(set(outer) & set(loops_around(loop)) for loop in inner):
            raise refusal(inner[0], "peel", f"it is not inside '{self.at}'")
        for loop in outer:
            tiling.peel(loop, self.loop)

    def _changes(self, kernel: Body) -> bool:
        return any(loop.conditions for loop in kernel.loops(self.loop))


@dataclass(frozen=True)
class Pad(Primitive):
    """Run the tail of `loop` as a whole tile, on buffers that are padded for it."""

    name = "loop-pad"
    loop: str

    def rewrite(self, kernel: Body) -> None:
        for loop in kernel.loops(self.loop):
            padding.pad(kernel.function, loop)


@dataclass(frozen=True)
class Reorder(Primitive):
    """Nest loops in this order, outermost first, splitting those that hold other statements."""

    name = "loop-reorder"
    loops: tuple[str, ...]
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        for name, count in Counter(self.loops).items():
            if (loops := kernel.loops(name)) and count > 1:
                raise refusal(loops[0], "reorder", "it has two places in the order")
        reorder.reorder(kernel.function, self.loops, reassociate=self.reassociate)


@dataclass(frozen=True)
class Vectorize(Primitive):
    """Run `width` iterations at once, by default all. A loop that holds others goes inside."""

    name = "loop-vectorize"
    loop: str
    width: int | None = None
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        _make_innermost(kernel, self.loop, "vectorize", self.reassociate)
        for loop in kernel.loops(self.loop):
            if not loop.instruction:
                marking.vectorize(loop, self.width, reassociate=self.reassociate)


def _make_innermost(kernel: Body, name: str, action: str, reassociate: bool) -> None:
    first = kernel.loops(name)[0]
    try:
        reorder.make_innermost(kernel.function, name, reassociate=reassociate)
    except TegulaError as error:
        message = f"cannot {action} '{name}', which must go inside the loops that it holds"
        raise error_at(first, f"{message}: {error.message.partition(': ')[2]}") from None


@dataclass(frozen=True)
class Unroll(Primitive):
    """Repeat the body `factor` times in each turn of the loop; by default no loop remains."""

    name = "loop-unroll"
    loop: str
    factor: int | None = None

    def rewrite(self, kernel: Body) -> None:
        for loop in kernel.loops(self.loop):
            marking.unroll(loop, self.factor)


@dataclass(frozen=True)
class UnrollAndJam(Primitive):
    """Split `i` by `factor`, and unroll `i.1` inside the loops that it holds, around vectors."""

    name = "loop-unroll-and-jam"
    loop: str
    factor: int
    tail: str = "peel"
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        Tile((self.loop,), (self.factor,), self.tail).rewrite(kernel)
        inner = f"{self.loop}.1"
        try:
            while pair := next(filter(None, map(_sinkable, kernel.loops(inner))), None):
                reorder.sink(*pair, reassociate=self.reassociate)
        except TegulaError as error:
            reason = error.message.partition(": ")[2]
            raise TegulaError(f"cannot jam '{self.loop}': {reason}", error.place) from None
        Unroll(inner).rewrite(kernel)


def _sinkable(loop: ForOp) -> tuple[ForOp, ForOp] | None:
    inner = (op for op in loop.block.ops if isinstance(op, ForOp))
    return next(((loop, op) for op in inner if not (op.vector or op.instruction)), None)


@dataclass(frozen=True)
class Bind(Primitive):
    """Spread the iterations over a binding of the target, such as `threads` or an NPU's `rows`."""

    name = "loop-bind"
    knows_barriers = True
    loop: str
    to: str = "threads"

    def rewrite(self, kernel: Body) -> None:
        for loop in kernel.loops(self.loop):
            marking.bind(loop, self.to)


@dataclass(frozen=True)
class Tensorize(Primitive):
    """Run as one instruction those nests at `loop` that equal its meaning; there must be one."""

    name = "loop-tensorize"
    loop: str
    instruction: str

    def rewrite(self, kernel: Body) -> None:
        loops, instruction = kernel.loops(self.loop), instruction_named(self.instruction)
        matching = [loop for loop in loops if marking.mismatch(loop, instruction) is None]
        for loop in matching or [max(loops, key=lambda loop: len(list(loop.walk())))]:
            marking.tensorize(loop, instruction)


@dataclass(frozen=True)
class Stage(Primitive):
    """Copy what each iteration of `at` touches of a buffer into a local one, called `into`.

    Without `at`, copy once for the whole kernel. The local buffer has one axis for each loop of
    `layout`. The copy has loops of those names, or with `own_loops` puts the buffer's name before
    them. The buffer is in the memory space `level`, in 1 or 2 `copies`. If several loops
    are called `at`, `around` keeps to those that hold a loop of that name. Without `at`, it keeps
    to the nests that do, and the copy is made just before them.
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

    def rewrite(self, kernel: Body) -> None:
        if not 0 < self.copies <= MAX_ELEMENTS:
            raise TegulaError(f"cannot stage in {self.copies} copies")
        if self.into is not None:
            _require_label(self.into)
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
            stage.stage(scope, value, layout, *memory, self.own_loops, nests)


def _require_label(label: str) -> None:
    if name_hint(label) != label:
        raise TegulaError(f"cannot name a buffer {label!r}: use letters, digits, _ and .")


@dataclass(frozen=True)
class Hoist(Primitive):
    """Compute `before` an outer loop, into a buffer, the value that iterations of `loop` share.

    With `pad` the buffer starts as zeros, and that outer loop runs whole.
    """

    name = "loop-hoist"
    loop: str
    before: str
    into: str
    pad: bool = False

    def rewrite(self, kernel: Body) -> None:
        _require_label(self.into)
        outers = kernel.loops(self.before)
        for loop in kernel.loops(self.loop):
            if not (outer := next((op for op in loops_around(loop) if op in outers), None)):
                raise refusal(loop, "hoist out of", f"it is not inside '{self.before}'")
            hoisting.hoist(loop, outer, self.into, pad=self.pad)


@dataclass(frozen=True)
class Prefetch(Primitive):
    """Have a buffer's loads ask the cache for what they read `distance` turns of `loop` later.

    If a turn reads its block many times, `spread` asks for the next block once, evenly over a turn.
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
    """Compute a local buffer inside the loop `at`, just the part that each iteration reads."""

    name = "loop-fuse"
    buffer: str
    at: str

    def rewrite(self, kernel: Body) -> None:
        # Fusing replaces the producers, with any later buffers of this name that they hold.
        for buffer in reversed(local_buffers(kernel, self.buffer)):
            fusion.fuse(buffer, kernel.loops(self.at))


@dataclass(frozen=True)
class Inline(Primitive):
    """Compute a local buffer's elements where they are read, and do without the buffer."""

    name = "loop-inline"
    buffer: str

    def rewrite(self, kernel: Body) -> None:
        for buffer in local_buffers(kernel, self.buffer):
            inlining.inline(buffer)


@dataclass(frozen=True)
class Merge(Primitive):
    """Make one loop, called `into`, of `loop` and the loop of that name which follows it."""

    name = "loop-merge"
    loop: str
    into: str

    def rewrite(self, kernel: Body) -> None:
        firsts, seconds = kernel.loops(self.loop), kernel.loops(self.into)
        pairs = (pair for op in firsts if op.parent for pair in merging.neighbours(op.parent))
        if not (found := next(((a, b) for a, b in pairs if a in firsts and b in seconds), None)):
            raise refusal(firsts[0], "merge", f"no loop '{self.into}' follows it")
        merging.merge(*found)


@dataclass(frozen=True)
class AccumulateInPlace(Primitive):
    """Replace a scalar accumulator by the element that it ends up in."""

    name = "loop-accumulate-in-place"
    buffer: str
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        for buffer in local_buffers(kernel, self.buffer):
            in_place.accumulate_in_place(buffer, reassociate=self.reassociate)
