"""The primitives as one chain of calls."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.rewriter import Rewriter

from ...dialects.task import ops as task
from ...dialects.tile.instructions.catalog import name_of, register_instruction
from ...dialects.tile.instructions.record import Instruction
from ...dialects.tile.levels import first_lowered_op
from ...dialects.tile.spaces import check_kernel
from ...support.errors import TegulaError, require
from . import (
    axis_splitting,
    buffer_primitives,
    code_motion,
    cooperation,
    distribution,
    factors,
    pipelining,
    primitives,
    rounding_up,
    sinking,
    skewing,
    storage,
    versioning,
    zero_padding,
)
from .body import Body
from .editing import is_plain
from .primitive import Primitive
from .split_reduction import SplitReduction


@dataclass(frozen=True, eq=False, repr=False)
class Kernel(Body):
    """Each step returns a new kernel, so a refused step changes nothing and any can be undone."""

    _history: tuple[tuple[func.FuncOp, Primitive], ...] = ()
    """Each step so far, with the function that it was applied to."""

    @property
    def steps(self) -> list[Primitive]:
        return [step for _, step in self._history]

    def apply(self, step: Primitive, /) -> Self:
        history = *self._history, (self.function, step)
        return dataclasses.replace(self, function=step.rewritten(self.function), _history=history)

    def undo(self, steps: int = 1) -> Self:
        """The kernel as it was before its last steps."""
        if steps not in range(1, len(self._history) + 1):
            raise TegulaError(f"cannot undo {steps} of {len(self._history)} steps")
        function, _ = self._history[-steps]
        return dataclasses.replace(self, function=function, _history=self._history[:-steps])

    def _step(self, kind: type[Primitive], **options: Any) -> Self:
        return self.apply(kind.of(options))

    def tile(
        self,
        sizes: Mapping[str, int | Sequence[int]],
        *,
        tail: str = "mask",
        reassociate: bool = False,
    ) -> Self:
        """Split each loop `i` into `i.0` over the tiles and `i.1` within one.

        With several loops, all those over tiles go outside. With `{"i": (4, 8)}`, `i.1` has 4
        iterations and `i.2` has 8. `tail` is `mask`, `peel` or `pad`.
        """
        require(sizes, Mapping, "tile needs a mapping from loops to sizes")
        lists = {name: n if isinstance(n, list | tuple) else [n] for name, n in sizes.items()}
        loops = [name for name, each in lists.items() for _ in each]
        flat = [size for each in lists.values() for size in each]
        options = {"tail": tail, "reassociate": reassociate}
        return self._step(primitives.Tile, loops=loops, sizes=flat, **options)

    def block(self, sizes: Mapping[str, int]) -> Self:
        """Take in blocks the axes that these loops say may be, as attention's queries and keys."""
        require(sizes, Mapping, "block needs a mapping from loops to sizes")
        return self._step(primitives.Block, loops=list(sizes), sizes=list(sizes.values()))

    def peel(self, loop: str, *, at: str) -> Self:
        """Give the last tile of `loop` its own copy of the loop `at`."""
        return self._step(primitives.Peel, loop=loop, at=at)

    def pad(self, loop: str) -> Self:
        """Run the tail of `loop` as a whole tile, on buffers that are padded for it."""
        return self._step(primitives.Pad, loop=loop)

    def round_up(self, *loops: str) -> Self:
        """Run whole those of these loops whose further iterations write only unread elements."""
        return self._step(rounding_up.RoundUp, loops=loops)

    def pad_with_zeros(self, loop: str) -> Self:
        """Run a sum of products whole, on zeros where the buffers of its factors hold nothing."""
        return self._step(zero_padding.PadWithZeros, loop=loop)

    def multiversion(self, loop: str, *, around: str, step: int = 1) -> Self:
        """Give the nest `around` a version for each length that the tail of `loop` may have."""
        return self._step(versioning.Multiversion, loop=loop, around=around, step=step)

    def specialize(self, condition: str, *, into: str) -> Self:
        """Give the sizes that meet `condition` a copy of the kernel, to be scheduled apart."""
        return self._step(versioning.Specialize, condition=condition, into=into)

    def reorder(self, *loops: str, reassociate: bool = False) -> Self:
        """Interchange loops into this order, outermost first."""
        return self._step(primitives.Reorder, loops=loops, reassociate=reassociate)

    def skew(self, loop: str, *, by: str, factor: int = 1) -> Self:
        """Shift the iterations of `loop` by `factor` for each iteration of the outer loop `by`."""
        return self._step(skewing.Skew, loop=loop, by=by, factor=factor)

    def distribute(self, loop: str, *, reassociate: bool = False) -> Self:
        """Loop fission: split `i` into `i.part0`, `i.part1`, ..., as far as dependences allow."""
        return self._step(distribution.Distribute, loop=loop, reassociate=reassociate)

    def licm(self, loop: str | None = None) -> Self:
        """Move invariant arithmetic and loads out of the nest `loop`, or out of all loops."""
        return self._step(code_motion.Licm, loop=loop)

    def pipeline(
        self,
        loop: str,
        stages: Sequence[int] = (),
        *,
        distance: int = 1,
        reassociate: bool = False,
        order: Sequence[int] = (),
    ) -> Self:
        """Software pipelining: run each statement as many iterations late as its stage says.

        By default the copies of `stage` run `distance` iterations ahead of the other statements.
        """
        options = {"stages": stages, "distance": distance, "reassociate": reassociate}
        return self._step(pipelining.SoftwarePipeline, loop=loop, order=order, **options)

    def sink_ops(self, loop: str, *, into: str) -> Self:
        """Make the nest from `loop` to `into` perfect, by moving its scalar ops inside."""
        return self._step(sinking.SinkOps, loop=loop, into=into)

    def vectorize(self, loop: str, width: int | None = None, *, reassociate: bool = False) -> Self:
        """Run `width` iterations at once, by default all."""
        return self._step(primitives.Vectorize, loop=loop, width=width, reassociate=reassociate)

    def unroll(self, loop: str, factor: int | None = None) -> Self:
        """Repeat the body `factor` times in each iteration; by default no loop remains."""
        return self._step(primitives.Unroll, loop=loop, factor=factor)

    def unroll_and_jam(
        self, loop: str, factor: int, *, tail: str = "peel", reassociate: bool = False
    ) -> Self:
        """Split `i` by `factor`, and unroll `i.1` inside the loops that it holds."""
        options = {"tail": tail, "reassociate": reassociate}
        return self._step(primitives.UnrollAndJam, loop=loop, factor=factor, **options)

    def bind(self, loop: str, to: str = "threads", *, threads: int | None = None) -> Self:
        """Spread the iterations over a binding of the target, as `threads` or an NPU's `rows`.

        On a GPU's outermost loop over work-groups, `threads` is the size of each.
        """
        return self._step(primitives.Bind, loop=loop, to=to, threads=threads)

    def tensorize(self, loop: str, instruction: str | Instruction) -> Self:
        """Run the nest at `loop` as the instruction whose meaning it is. A record is registered."""
        if isinstance(instruction, Instruction):
            register_instruction(instruction)
            instruction = name_of(instruction)
        return self._step(primitives.Tensorize, loop=loop, instruction=instruction)

    def stage(
        self,
        buffer: str | int,
        *,
        at: str | None = None,
        layout: Sequence[str] = (),
        level: str | None = None,
        copies: int = 1,
        into: str | None = None,
        own_loops: bool = False,
        around: str | None = None,
        only: str | None = None,
        fill_at: str | None = None,
    ) -> Self:
        """Copy what each iteration of `at` touches into a buffer with an axis for each loop."""
        options = {
            "layout": layout,
            "level": level,
            "copies": copies,
            "into": into,
            "around": around,
            "only": only,
            "fill_at": fill_at,
        }
        return self._step(
            buffer_primitives.Stage, buffer=buffer, at=at, own_loops=own_loops, **options
        )

    def hoist(
        self, loop: str, *, before: str, into: str, pad: bool = False, narrow: bool = False
    ) -> Self:
        """Compute before an outer loop, into a buffer, what all iterations of `loop` share."""
        return self._step(
            buffer_primitives.Hoist, loop=loop, before=before, into=into, pad=pad, narrow=narrow
        )

    def pack_factors(self, into: Mapping[str, str], *, before: str, narrow: bool = False) -> Self:
        """Compute a product's factors into buffers, with zeros in the tails, and run it whole.

        `into` has two loops, each with a name for the buffer of the factor that varies in it.
        """
        require(into, Mapping, "pack_factors needs a mapping from two loops to buffers")
        options = {"loops": list(into), "into": list(into.values()), "narrow": narrow}
        return self._step(factors.PackFactors, before=before, **options)

    def cooperate(
        self,
        *loops: str,
        threads: int,
        width: int = 1,
        through: str | None = None,
        to: str = "thread",
    ) -> Self:
        """Share a copy among `threads`, of which neighbours take neighbouring vectors."""
        options = {"threads": threads, "width": width, "through": through, "to": to}
        return self._step(cooperation.Cooperate, loops=loops, **options)

    def split_axis(self, buffer: str, axis: int, sizes: Sequence[int]) -> Self:
        """Give a local buffer several axes for one. The inner ones have these sizes."""
        return self._step(axis_splitting.SplitAxis, buffer=buffer, axis=axis, sizes=sizes)

    def lay_out(self, buffer: str, order: Sequence[int] = (), *, padding: int = 0) -> Self:
        """Store a local buffer with its axes in this order, and `padding` after each row."""
        return self._step(storage.LayOut, buffer=buffer, order=order, padding=padding)

    def prefetch(
        self, buffer: str | int, loop: str, distance: int = 1, *, spread: bool = False
    ) -> Self:
        """Have a buffer's loads prefetch what they read `distance` iterations of `loop` later."""
        return self._step(
            buffer_primitives.Prefetch, buffer=buffer, loop=loop, distance=distance, spread=spread
        )

    def widen(self, buffer: str, element: str, *, reassociate: bool = False) -> Self:
        """Keep a local buffer in a wider type, so that its elements are converted once."""
        return self._step(
            buffer_primitives.Widen, buffer=buffer, element=element, reassociate=reassociate
        )

    def precompute(self, buffer: str) -> Self:
        """Move what is done to every element loaded from a local buffer to where it is stored."""
        return self._step(buffer_primitives.Precompute, buffer=buffer)

    def fuse(self, buffer: str, *, at: str) -> Self:
        """Compute a local buffer in the loop `at`, just what an iteration reads (compute_at)."""
        return self._step(buffer_primitives.Fuse, buffer=buffer, at=at)

    def inline(self, buffer: str) -> Self:
        """Compute a local buffer's elements where they are read, and do without the buffer."""
        return self._step(buffer_primitives.Inline, buffer=buffer)

    def split_reduction(
        self, loop: str, parts: int, *, interleave: bool = False, reassociate: bool = False
    ) -> Self:
        """Give a reduction independent partial results, and then combine them (rfactor)."""
        options = {"interleave": interleave, "reassociate": reassociate}
        return self._step(SplitReduction, loop=loop, parts=parts, **options)

    def merge(self, loop: str, *, into: str) -> Self:
        """Make one loop of two neighbours, and shrink the buffers that pass between them."""
        return self._step(primitives.Merge, loop=loop, into=into)

    def accumulate_in_place(self, buffer: str, *, reassociate: bool = False) -> Self:
        """Replace a scalar accumulator by the element that it ends up in."""
        return self._step(
            buffer_primitives.AccumulateInPlace, buffer=buffer, reassociate=reassociate
        )


def unscheduled_kernels(module: ModuleOp) -> list[func.FuncOp]:
    """Those that no pass has scheduled, and on whose loops nobody has put a mark."""
    return [
        kernel
        for kernel in task.kernels(module)
        if task.TIER not in kernel.attributes and is_plain(kernel) and not first_lowered_op(kernel)
    ]


def install(kernel: Body, original: func.FuncOp, tier: int) -> None:
    """Put a scheduled kernel in the place of the function that it was made from."""
    kernel.function.attributes[task.TIER] = IntegerAttr(tier, i64)
    if kernel.function is not original:
        if isinstance(module := original.parent_op(), ModuleOp):
            check_kernel(kernel.function, module, original)
        Rewriter.replace_op(original, kernel.function)
