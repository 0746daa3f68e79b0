"""Loop-invariant code motion into a buffer: packing an operand, however it is computed."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.tile.dependence import describe_access, is_defined_in
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp
from ...support.ir.ir_types import element_of
from ...support.ir.rewriting import ops_in
from ...support.sizes import larger, lower_bound
from ...support.tensors.elements import TensorSpec
from .editing import (
    insert_before,
    is_in_range,
    nest,
    refusal,
    require_plain_scope,
    zero_fill,
)

_ACTION = "hoist out of"


def hoist(
    loop: ForOp, outer: ForOp, label: str, *, pad: bool = False, narrow: bool = False
) -> None:
    """Compute before `outer`, into a buffer, the value that all iterations of `loop` share.

        for j: for i: for d                     for t.j: for t.d: t[j, d] = f32(k[j, d])
          s[j, i] += f32(k[j, d]) * q[d, i]  ->   for j: for i: for d: s[j, i] += t[j, d] * q[d, i]

    With `pad` the buffer starts as zeros, and `outer` loses its conditions. With `narrow` it holds
    the value as it is before a final extension.
    """
    require_plain_scope(loop.parent_op() or loop, _ACTION)
    if loop.conditions or lower_bound(loop.trips) < 1:
        raise refusal(loop, _ACTION, "it may have no iterations")
    innermost = ops_in(loop, ForOp)[-1]
    around = [*loops_around(innermost, outer.parent_op()), innermost]
    axes = [each for each in around if each is not loop]
    value, ops = _shared_value(loop, axes, innermost, outer)
    if (
        narrow
        and isinstance(extension := value.owner, arith.ExtFOp)
        and extension.input.owner in ops
    ):
        value = extension.input
        ops = ops[: 1 + next(n for n, op in enumerate(ops) if op is value.owner)]

    spec = TensorSpec(tuple(larger(each.trips, 0) for each in axes), element_of(value.type))
    buffer, copies = BufferOp(label, spec), nest((f"{label}.{x.label.data}", x.trips) for x in axes)
    own = {old.index: new.index for old, new in zip(axes, copies, strict=True)}
    for old, new in zip(axes, copies, strict=True):
        if any(x not in own and is_defined_in(x, outer) for x in old.operands):
            raise refusal(loop, _ACTION, f"the bound of '{old.label.data}' changes in the nest")
        variables = {index: variable(copy) for index, copy in own.items()}
        new.set_expressions([condition.substitute(variables) for condition in old.conditions])
    copies[-1].block.add_ops([op.clone(own) for op in ops])
    copies[-1].block.add_op(StoreOp(own[value], buffer.result, [variable(x.index) for x in copies]))
    insert_before(outer, copies[0])
    # The zeros are needed only once: what an earlier iteration leaves is as harmless.
    parent = outer.parent_op()
    is_kept = pad and isinstance(parent, ForOp) and not parent.bind
    insert_before(parent if is_kept and parent else copies[0], buffer)

    insert_before(ops[-1], load := LoadOp(buffer.result, [variable(x.index) for x in axes]))
    value.replace_all_uses_with(load.result)
    for op in reversed(ops):
        if not any(result.uses for result in op.results):
            Rewriter.erase_op(op)
    if pad:
        zero_fill(buffer)
        _drop_conditions(outer)


def _shared_value(
    loop: ForOp, axes: list[ForOp], innermost: ForOp, outer: ForOp
) -> tuple[SSAValue, list[Operation]]:
    """The value, and the ops that compute it."""
    written = {store.buffer for store in ops_in(outer, StoreOp)}
    known: set[SSAValue] = {each.index for each in axes}
    shared: list[Operation] = []
    for op in innermost.block.ops:
        inputs = (x in known or not is_defined_in(x, outer) for x in op.operands)
        is_scalar = op.results and not isinstance(op, BufferOp)
        if is_scalar and all(inputs) and written.isdisjoint(op.operands):
            shared.append(op)
            known.update(op.results)
    values = [
        value
        for op in shared
        for value in op.results
        if not isinstance(value.type, IndexType)
        and any(use.operation not in shared for use in value.uses)
    ]
    if len(values) != 1:
        raise refusal(loop, _ACTION, f"its iterations must share one value, not {len(values)}")
    (value,) = values
    assert isinstance(value.owner, Operation)
    return value, shared[: shared.index(value.owner) + 1]


def _drop_conditions(loop: ForOp) -> None:
    """The further iterations may write only elements that nothing else touches."""
    counts = {variable(loop.index) - condition for condition in loop.conditions}
    loop.set_expressions([])
    if ops_in(loop, CheckedIndexOp):
        raise refusal(loop, "pad", "data decide what it reads")

    def ends_alike(access: AccessOp, axis: int) -> bool:
        index = access.expressions[axis]
        return any(
            index == variable(each.index)
            and (each is loop or counts <= {index - condition for condition in each.conditions})
            for each in loops_around(access)
        )

    for access in ops_in(loop, AccessOp):
        is_harmless = is_in_range(access)
        if isinstance(access, StoreOp) and not is_defined_in(access.buffer, loop):
            users = [x.operation for x in access.buffer.uses if isinstance(x.operation, AccessOp)]
            axes = [n for n, each in enumerate(access.expressions) if each == variable(loop.index)]
            is_unseen = any(all(ends_alike(user, axis) for user in users) for axis in axes)
            is_harmless = is_harmless and is_unseen and isinstance(access.buffer.owner, BufferOp)
        if not is_harmless:
            raise refusal(loop, "pad", f"{describe_access(access)} needs its condition")
