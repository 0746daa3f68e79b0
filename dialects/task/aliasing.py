"""Whether a kernel may be given the same memory as a source and as a destination.

It may if no load can see a store: each element is read only in the iteration that writes it, of
all the loops that the two share, and earlier in that iteration. Then threads, vectors and
unrolling cannot change the result either.
"""

from collections.abc import Collection
from itertools import product

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ...support.ir.ir_types import spec_of
from ...support.maths.affine import Affine, Var
from ...support.maths.constraints import is_satisfiable
from ...support.maths.injectivity import determined
from ...support.sizes import upper_bound
from ..tile.dependence import describe_access
from ..tile.indexed import variable
from ..tile.levels import first_lowered_op
from ..tile.loops import loops_around
from ..tile.memory import AccessOp, LoadOp, StoreOp


def why_not_in_place(
    kernel: Operation, source: int, destination: int, ignored: Collection[Operation] = ()
) -> str | None:
    """Why a kernel cannot get one buffer as two of its arguments, or None if it can.

    `source` and `destination` are their positions. `ignored` accesses do not count.
    """
    if not isinstance(kernel, func.FuncOp):
        return "it is not a kernel of the host's"
    read, written = kernel.args[source], kernel.args[destination]
    if spec_of(read).element.size != spec_of(written).element.size:
        return "their elements differ in size"
    if lowered := first_lowered_op(kernel):
        return f"it has been lowered to '{lowered.name}'"
    users = (use.operation for buffer in (read, written) for use in buffer.uses)
    if other := next((op for op in users if not isinstance(op, AccessOp)), None):
        return f"it passes one of them to '{other.name}'"
    accesses = [op for op in kernel.walk() if isinstance(op, AccessOp) and op not in ignored]
    loads = [(n, x) for n, x in enumerate(accesses) if x.buffer is read]
    stores = [(n, x) for n, x in enumerate(accesses) if x.buffer is written]
    for (loaded, load), (stored, store) in product(loads, stores):
        if isinstance(store, StoreOp) and _may_see(load, store, is_earlier=loaded < stored):
            return f"{describe_access(load)} may come after {describe_access(store)}"
    return None


def _may_see(load: AccessOp, store: AccessOp, *, is_earlier: bool) -> bool:
    around_load, around_store = loops_around(load), loops_around(store)
    common = (loop for loop in around_load if loop in around_store)
    shared = [variable(loop.index) for loop in common if upper_bound(loop.trips) > 1]
    guards = [
        [c for loop in loops for c in loop.conditions] for loops in (around_load, around_store)
    ]
    indices = [(load.position, store.position)]
    if spec_of(load.buffer).shape == spec_of(store.buffer).shape:
        indices = [*zip(load.expressions, store.expressions, strict=True)]
    if is_earlier:
        # This settles most questions quickly, and sees through reshapes.
        alike = [a for a, b in [*indices, (load.position, store.position)] if a == b]
        equal = determined(alike, negative=[c for c in guards[0] if c in guards[1]])
        shared = [index for index in shared if not equal.issuperset(index.variables())]
    zero = [a - _in_another_iteration(b) for a, b in indices]
    negative = [*guards[0], *map(_in_another_iteration, guards[1])]
    if not is_earlier:
        return is_satisfiable(zero, negative)
    steps = (index - _in_another_iteration(index) for index in shared)
    return any(is_satisfiable(zero, [*negative, way]) for step in steps for way in (step, -step))


def _in_another_iteration(expression: Affine) -> Affine:
    return Affine.of(expression.evaluate(lambda var: Affine.of(Var((var.key,), var.extent))))


def only_copies(nest: Operation, source: SSAValue, destination: SSAValue) -> bool:
    """Whether all that `nest` does is to put elements of `source` in the same places."""

    def keeps(store: Operation) -> bool:
        if not isinstance(store, StoreOp) or store.combiner or store.buffer is not destination:
            return False
        load = store.value.owner
        if not isinstance(load, LoadOp) or load.buffer is not source or load.mask:
            return False
        return load.position == store.position

    acting = [op for op in nest.walk() if not op.regions and not isinstance(op, LoadOp)]
    return bool(acting) and all(map(keeps, acting))
