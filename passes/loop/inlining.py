"""Computing a buffer's elements where they are read, so that the buffer goes."""

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import describe_access
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine
from .editing import accesses_to, insert_before, is_in_range, substitute


def inline(buffer: BufferOp) -> None:
    """Replace each load from `buffer` by the ops that computed that element.

    for p: t[p] = exp(a[p])
    for i: b[i] = t[i + 1]      ->      for i: b[i] = exp(a[i + 1])
    """
    scope = buffer.parent_op()
    assert scope is not None
    accesses = accesses_to(buffer.result, scope)
    store, loads = next(iter(accesses), None), accesses[1:]
    if not isinstance(store, StoreOp) or not (loops := _sweep_of(store, buffer)):
        raise _refusal(buffer, "one nest of loops must store each element once, and do no more")
    *body, _ = loops[-1].block.ops
    inputs = {load.buffer for load in ops_in(loops[0], LoadOp)}
    statements = list(scope.regions[0].ops)
    for op in statements[statements.index(loops[0]) :]:
        for later in (each for each in ops_in(op, StoreOp) if each.buffer in inputs):
            raise _refusal(buffer, f"{describe_access(later)} changes what it is computed from")
    for load in loads:
        held = [condition for loop in loops_around(load) for condition in loop.conditions]
        if any(condition not in held for loop in loops for condition in loop.conditions):
            raise _refusal(buffer, f"{describe_access(load)} runs also when nothing was stored")
        if not isinstance(load, LoadOp) or load.mask or not is_in_range(load):
            raise _refusal(buffer, f"{describe_access(load)} is not a plain load within range")

    for load in loads:
        copied: dict[SSAValue, SSAValue] = {}
        insert_before(load, *(copies := [op.clone(copied) for op in body]))
        index = dict(zip(store.expressions, load.expressions, strict=True))
        for op in copies:
            substitute(
                op, {loop.index: index.get(variable(loop.index), Affine()) for loop in loops}
            )
        Rewriter.replace_op(load, [], [copied.get(store.value, store.value)])
    for op in loops[0], buffer:
        Rewriter.erase_op(op)


def _refusal(buffer: BufferOp, reason: str) -> TegulaError:
    return error_at(buffer, f"cannot inline %{label_of(buffer.result)}: {reason}")


def _sweep_of(store: StoreOp, buffer: BufferOp) -> list[ForOp]:
    """The perfect nest in which `store` is all that happens, with a loop for each axis.

    Further loops of one iteration may guard it, as those of a kernel's versions do.
    """
    loops = loops_around(store, buffer.parent_op())
    if not loops or perfect_nest(loops[0]) != loops or store is not loops[-1].block.last_op:
        return []
    effects = [op for op in loops[0].walk() if isinstance(op, StoreOp | BufferOp | CheckedIndexOp)]
    sweeping = [loop for loop in loops if not (loop.trips == 1 and loop.conditions)]
    is_plain = not (store.combiner or store.mask or any(loop.conditions for loop in sweeping))
    axes = list(zip(store.expressions, spec_of(buffer.result).shape, strict=True))
    is_whole = len(axes) == len(sweeping) and all(
        (variable(x.index), x.trips) in axes for x in sweeping
    )
    return loops if effects == [store] and is_plain and is_whole else []
