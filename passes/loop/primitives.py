"""The primitives on loops. Each applies to all loops of the label that it is given."""

from collections import Counter
from dataclasses import dataclass

from ...dialects.tile.instructions.catalog import instruction_named
from ...dialects.tile.loops import ForOp, loops_around
from ...support.devices.gpu import WORKGROUP
from ...support.errors import TegulaError, unknown
from ...support.ir.locations import error_at
from ...support.ir.records import to_attribute
from ...support.sizes import is_static
from ..gpu.phases import THREADS
from . import blocks, marking, merging, reorder, tail_padding, tiling
from .body import Body
from .editing import refusal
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
        sizes: dict[ForOp, int] = {}
        for name, size in zip(self.loops, self.sizes, strict=True):
            for loop in kernel.loops(name):
                blocks.block(loop, size)
                sizes[loop] = size
        blocks.skip_outside_band(sizes)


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
            tail_padding.pad(kernel.function, loop)


@dataclass(frozen=True)
class Reorder(Primitive):
    """Interchange loops into this order, outermost first, distributing any that hold more."""

    name = "loop-reorder"
    loops: tuple[str, ...]
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        for name, count in Counter(self.loops).items():
            if (loops := kernel.loops(name)) and count > 1:
                raise refusal(loops[0], "reorder", "it is named twice in the order")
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
    """Repeat the body `factor` times in each iteration; by default no loop remains."""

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
    """Spread the iterations over a binding of the target, such as `threads` or an NPU's `rows`.

    On a GPU's outermost loop over work-groups, `threads` is the size of each.
    """

    name = "loop-bind"
    knows_barriers = True
    loop: str
    to: str = "threads"
    threads: int | None = None

    def rewrite(self, kernel: Body) -> None:
        for loop in kernel.loops(self.loop):
            marking.bind(loop, self.to)
            if self.threads is None:
                continue
            if self.to != WORKGROUP:
                raise refusal(loop, "bind", f"only a '{WORKGROUP}' has a number of threads")
            if not is_static(self.threads) or self.threads < 1:
                raise refusal(loop, "bind", f"a work-group cannot have {self.threads} threads")
            loop.attributes[THREADS] = to_attribute(self.threads)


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
class Merge(Primitive):
    """Loop fusion: make one loop, called `into`, of `loop` and the one so called after it."""

    name = "loop-merge"
    loop: str
    into: str

    def rewrite(self, kernel: Body) -> None:
        firsts, seconds = kernel.loops(self.loop), kernel.loops(self.into)
        pairs = (pair for op in firsts if op.parent for pair in merging.neighbours(op.parent))
        if not (found := next(((a, b) for a, b in pairs if a in firsts and b in seconds), None)):
            raise refusal(firsts[0], "merge", f"no loop '{self.into}' follows it")
        merging.merge(*found)
