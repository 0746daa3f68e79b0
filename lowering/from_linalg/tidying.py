"""Brings a converted kernel into the form that analyses and schedules expect."""

import functools
import itertools

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IndexType, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.indexed import variable
from ...dialects.tile.indexing import value_of
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import ApplyOp, CheckedIndexOp
from ...dialects.tile.scalars import COMBINERS, combining_op
from ...dialects.vector.ops import op_class
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import move, ops_in
from ...support.maths.affine import Affine
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, larger, lower_bound, smaller
from .builder import UNBOUNDED
from .views import VIEWS

WITHOUT_EFFECT = ("arith.", "math.", "tensor.", *VIEWS, ApplyOp.name, BufferOp.name, LoadOp.name)


def erase_dead(root: Operation, kinds: tuple[str, ...] = WITHOUT_EFFECT) -> None:
    for op in reversed(list(root.walk())):
        is_empty = isinstance(op, ForOp) and op.block.is_empty
        if is_empty or (op.name.startswith(kinds) and not any(x.uses for x in op.results)):
            Rewriter.erase_op(op)


def tidy(kernel: func.FuncOp) -> None:
    erase_dead(kernel)
    _clear_the_way(kernel)
    for loop in reversed(ops_in(kernel, ForOp)):
        _absorb_branch(loop)
    for loop in ops_in(kernel, ForOp):
        for step in (_shorten, _bound, _inherit_ends):
            if _is_vast(loop.trips) and loop.conditions:
                step(loop)
    for store in ops_in(kernel, StoreOp):
        _accumulate(store)


def _clear_the_way(kernel: func.FuncOp) -> None:
    """Constants go to the top and indices to their users, so that neither stands between loops."""
    constants: dict[Attribute, arith.ConstantOp] = {}
    for constant in ops_in(kernel, arith.ConstantOp):
        if (first := constants.setdefault(constant.value, constant)) is constant:
            constant.detach()
        else:
            Rewriter.replace_op(constant, [], first.results)
    Rewriter.insert_op(list(constants.values()), InsertPoint.at_start(kernel.body.block))
    for op in reversed(ops_in(kernel, ApplyOp)):
        for use in [use for use in op.result.uses if use.operation.parent is not op.parent]:
            Rewriter.insert_op(copy := op.clone(), InsertPoint.before(use.operation))
            use.operation.operands[use.index] = copy.result
        if not op.result.uses:
            Rewriter.erase_op(op)


def _absorb_branch(loop: ForOp) -> None:
    """A branch that is a loop's whole body becomes its conditions."""
    branch = loop.only_loop
    if branch and branch.trips == 1 and branch.conditions and not branch.index.uses:
        own = [condition.substitute({branch.index: 0}) for condition in branch.conditions]
        loop.set_expressions([*loop.conditions, *own])
        move(branch.block.ops, InsertPoint.before(branch))
        Rewriter.erase_op(branch)


def _sign_of_step(condition: Affine, loop: ForOp) -> int | None:
    """1 if it ends the loop, -1 if it starts it, 0 if it is invariant, and else None."""
    if not (step := condition.stride(loop.index)):
        return step
    return 1 if lower_bound(step) > 0 else -1 if lower_bound(-step) > 0 else None


def _room_in(access: AccessOp, loop: ForOp) -> int | None:
    """How many iterations of `loop` can make this access and stay within the buffer."""
    inner = loops_around(access, within=loop)
    conditions = [condition for each in inner for condition in each.conditions]
    is_branch = any(each.trips == 1 and each.conditions for each in inner)
    if is_branch or not all(_sign_of_step(x, loop) in (-1, 0) for x in conditions):
        return None  # Later iterations may skip it.
    for index, extent in zip(access.expressions, spec_of(access.buffer).shape, strict=True):
        values = (value_of(var) for x in (index, *conditions) for var in x.variables())
        is_data = any(isinstance(x.owner, Operation) and loop.is_ancestor(x.owner) for x in values)
        stride = index.stride(loop.index)
        if stride and is_static(stride) and not is_data:
            rest = index - variable(loop.index) * stride
            if not isinstance(
                space := (extent - rest if stride > 0 else rest + 1).greatest(), float
            ):
                return larger(ceil_div(space, abs(stride)), 0)
    return None


def _is_vast(extent: int) -> bool:
    """Whether it stems from a loop that nothing has bounded."""
    return lower_bound(extent) > UNBOUNDED // 2


def _shorten(loop: ForOp) -> None:
    """An outer loop that ends this one, as in a triangle, may have been bounded since."""
    ends = (x for x in loop.conditions if x.stride(loop.index) == 1)
    stops = ((variable(loop.index) - end).greatest() for end in ends)
    if known := [stop for stop in stops if not isinstance(stop, float)]:
        loop.trips = larger(functools.reduce(smaller, known), 0)


def _inherit_ends(loop: ForOp) -> None:
    """`j < i` and `i < n` give `j < n - 1`, which still ends this loop after an interchange."""
    implied = [
        end + fact + 1
        for outer in loops_around(loop)
        for end, fact in itertools.product(loop.conditions, outer.conditions)
        if (end.stride(loop.index), end.stride(outer.index), fact.stride(outer.index)) == (1, -1, 1)
    ]
    loop.set_expressions(list(dict.fromkeys([*loop.conditions, *implied])))


def _bound(loop: ForOp) -> None:
    """Data end this loop. Its extent is what its accesses allow, and a check says if they lie."""
    ends = [x for x in loop.conditions if _sign_of_step(x, loop) == 1]
    if not ends:
        return
    is_plain = all(_sign_of_step(x, loop) for x in loop.conditions)
    rooms = [_room_in(access, loop) for access in ops_in(loop, AccessOp)] if is_plain else []
    known = [room for room in rooms if room is not None and not _is_vast(room)]
    loop.trips = functools.reduce(smaller, known) if known else UNBOUNDED
    # The iteration after the last would run if all its conditions were negative.
    ops: list[Operation] = [ApplyOp(x.substitute({loop.index: loop.trips})) for x in ends]

    def add(name: str, type: Attribute, *operands: SSAValue) -> SSAValue:
        ops.append(op_class(name).create(operands=operands, result_types=[type]))
        return ops[-1].results[0]

    ops.append(zero := ApplyOp(Affine()))
    slack = functools.reduce(
        functools.partial(add, "arith.maxsi", IndexType()), [op.results[0] for op in ops[:-1]]
    )
    shortfall = add("arith.index_cast", i64, add("arith.minsi", IndexType(), slack, zero.result))
    limit = "its buffers have room for" if known else str(UNBOUNDED)
    message = f"the loop '{loop.label.data}' has more iterations than {limit}"
    ops.append(CheckedIndexOp(shortfall, 1, message, nonnegative=True))
    for op in ops:
        inherit_location(op, loop.location)
    Rewriter.insert_op(ops, InsertPoint.before(loop))


def _accumulate(store: StoreOp) -> None:
    """A load, an addition and a store become `store add`, which schedules may reorder.

    Sums of floats narrower than f32 stay as they are, since their order matters far more.
    """
    op, element = store.value.owner, spec_of(store.buffer).element
    combiner = next(
        (x for x in COMBINERS if combining_op(x, element) == getattr(op, "name", "")), None
    )
    if store.combiner or not combiner or not isinstance(op, Operation) or element.bits == 1:
        return
    is_narrow = element.is_float and element.bits < 32 and combiner in ("add", "mul")
    is_repeated = any(loop.index not in store.indices for loop in loops_around(store))
    if is_narrow or not is_repeated or not store.value.has_one_use():
        return
    for old, term in (op.operands, op.operands[::-1]):
        if isinstance(load := old.owner, LoadOp) and old.has_one_use() and _is_update(load, store):
            update = StoreOp(term, store.buffer, store.expressions, combiner)
            update.location = store.location
            Rewriter.replace_op(store, update)
            Rewriter.erase_op(op)
            Rewriter.erase_op(load)
            return


def _is_update(load: LoadOp, store: StoreOp) -> bool:
    """Whether `store` is the next to write what `load` has read."""
    is_same = load.buffer is store.buffer and load.expressions == store.expressions
    if not is_same or load.parent is not store.parent or load.mask or store.mask:
        return False
    op = load.next_op
    while op is not None and op is not store:
        if any(other.buffer is store.buffer for other in ops_in(op, StoreOp)):
            return False
        op = op.next_op
    return True
