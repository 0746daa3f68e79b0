"""The primitives as one chainable interface that addresses loops and buffers by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.task import ops as task
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp
from ...support.errors import unknown
from ...support.locations import blaming, error_at
from ...support.printer import to_text
from ...support.rewriting import ops_in
from . import in_place, marking, reorder, stage, tensorize, tiling
from .editing import MARKS, accesses_to


@dataclass(frozen=True)
class Kernel:
    """Each step returns a new kernel, so a refused step changes nothing and any can be undone.

    A step applies to every loop of the name that it is given. A buffer is an argument's position,
    or a name.
    """

    function: func.FuncOp

    def __str__(self) -> str:
        return to_text(self.function)

    def loops(self, name: str) -> list[ForOp]:
        loops = ops_in(self.function, ForOp)
        if found := [loop for loop in loops if loop.label.data == name]:
            return found
        with blaming(self.function):
            raise unknown("loop", name, dict.fromkeys(loop.label.data for loop in loops))

    def buffers(self, key: int | str) -> Sequence[SSAValue]:
        if isinstance(key, int):
            return [self.function.args[key]]
        buffers = [*self.function.args, *(op.result for op in ops_in(self.function, BufferOp))]
        if found := [buffer for buffer in buffers if buffer.name_hint == key]:
            return found
        with blaming(self.function):
            raise unknown("buffer", key, filter(None, (buffer.name_hint for buffer in buffers)))

    def _copy(self) -> "Kernel":
        return Kernel(self.function.clone())

    def _each(self, name: str, step: Callable[[ForOp], None]) -> "Kernel":
        kernel = self._copy()
        for loop in kernel.loops(name):
            step(loop)
        return kernel

    def tile(self, sizes: Mapping[str, int | Sequence[int]]) -> "Kernel":
        kernel = self._copy()
        for name, size in sizes.items():
            for loop in kernel.loops(name):
                tiling.tile(loop, [size] if isinstance(size, int) else size)
        return kernel

    def peel(self, inner: str, *, at: str) -> "Kernel":
        self.loops(inner)
        return self._each(at, lambda loop: tiling.peel(loop, inner))

    def reorder(self, *order: str, reassociate: bool = False) -> "Kernel":
        kernel = self._copy()
        for name in order:
            kernel.loops(name)
        reorder.reorder(kernel.function, order, reassociate=reassociate)
        return kernel

    def vectorize(
        self, name: str, width: int | None = None, *, reassociate: bool = False
    ) -> "Kernel":
        return self._each(name, lambda op: marking.vectorize(op, width, reassociate=reassociate))

    def unroll(self, name: str, factor: int | None = None) -> "Kernel":
        return self._each(name, lambda loop: marking.unroll(loop, factor))

    def bind(self, name: str, to: str) -> "Kernel":
        return self._each(name, lambda loop: marking.bind(loop, to))

    def tensorize(self, name: str, instruction: tensorize.Instruction) -> "Kernel":
        """Applies to the loops of this name that match, of which there must be one."""
        kernel = self._copy()
        loops = kernel.loops(name)
        matching = [loop for loop in loops if tensorize.mismatch(loop, instruction) is None]
        for loop in matching or [max(loops, key=lambda loop: len(list(loop.walk())))]:
            tensorize.tensorize(loop, instruction)
        return kernel

    def stage(
        self,
        buffer: int | str,
        *,
        at: str | None,
        layout: Sequence[str] | None = None,
        level: str | None = None,
        copies: int = 1,
    ) -> "Kernel":
        """Stage in each iteration of the loop `at`, or with None once for the whole kernel."""
        kernel = self._copy()
        scopes = [kernel.function] if at is None else kernel.loops(at)
        sites = [(s, b) for s in scopes for b in kernel.buffers(buffer) if accesses_to(b, s)]
        if not sites:
            where = "the kernel" if at is None else f"'{at}'"
            raise error_at(scopes[0], f"cannot stage {buffer!r}: nothing in {where} touches it")
        for scope, value in sites:
            stage.stage(scope, value, layout, level, copies)
        return kernel

    def accumulate_in_place(self, buffer: str) -> "Kernel":
        kernel = self._copy()
        for value in kernel.buffers(buffer):
            if not isinstance(value.owner, BufferOp):
                raise error_at(
                    kernel.function, f"cannot accumulate the argument %{buffer} in place"
                )
            in_place.accumulate_in_place(value.owner)
        return kernel


def unscheduled_kernels(module: ModuleOp) -> list[func.FuncOp]:
    """Those that no pass has scheduled, and on whose loops nobody has put a mark."""
    return [
        kernel
        for kernel in task.kernels(module)
        if task.TIER not in kernel.attributes
        and not any(mark in loop.properties for loop in ops_in(kernel, ForOp) for mark in MARKS)
    ]


def install(kernel: Kernel, original: func.FuncOp, tier: int) -> None:
    """Put a scheduled kernel in the place of the function that it was made from."""
    kernel.function.attributes[task.TIER] = IntegerAttr(tier, i64)
    Rewriter.replace_op(original, kernel.function)
