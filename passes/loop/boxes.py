"""Copying the box of a buffer that an iteration reads, in vectors."""

from dataclasses import dataclass

from ...dialects.tile.dependence import describe_access, is_defined_in
from ...dialects.tile.memory import StoreOp
from ...support.errors import TegulaError
from ...support.ir.labels import name_hint
from .body import Body
from .editing import accesses_to, refusal, require_plain_scope
from .primitive import Primitive
from .stage import stage_box

_ACTION = "stage a box in"


@dataclass(frozen=True)
class StageBox(Primitive):
    """Copy the box around what each iteration of `at` reads of a buffer into one called `into`.

    Unlike `stage`, this keeps the buffer's own layout, whatever loops index it. The copy's loops
    are `INTO.0`, `INTO.1`, ..., and the last runs in vectors.

        for g                                       for g
          for word to 4: for k to 4         ->        for t.0 to 16 vector 16: t[t.0] = ...
            ... b[g * 16 + word * 4 + k]              for word: for k: ... t[word * 4 + k]
    """

    name = "loop-stage-box"
    buffer: str | int
    at: str
    into: str

    def rewrite(self, kernel: Body) -> None:
        if name_hint(self.into) != self.into:
            raise TegulaError(f"cannot name a buffer {self.into!r}: use letters, digits, _ and .")
        loops, buffers = kernel.loops(self.at), kernel.buffers(self.buffer)
        sites = [(loop, x) for loop in loops for x in buffers if accesses_to(x, loop)]
        if not sites:
            raise refusal(loops[0], _ACTION, f"nothing there touches {self.buffer!r}")
        for loop, buffer in sites:
            require_plain_scope(loop, _ACTION)
            reads = accesses_to(buffer, loop)
            if is_defined_in(buffer, loop):
                raise refusal(loop, _ACTION, "the buffer is made there")
            if stores := [access for access in reads if isinstance(access, StoreOp)]:
                raise refusal(loop, _ACTION, f"it has {describe_access(stores[0])}")
            stage_box(loop, next(iter(loop.block.ops)), reads, self.into, None, 1)
