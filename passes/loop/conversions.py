"""Doing once, as a local buffer is filled, what would be done at each load from it."""

from collections.abc import Container, Hashable, Sequence

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...support.ir.ir_types import element_of, scalar_type, spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import signature_of
from ...support.tensors.elements import Element
from .editing import accesses_to, insert_before, retype

TRUNCATIONS = arith.TruncFOp | arith.TruncIOp
_EXTENSIONS: dict[str, type[Operation]] = {
    "float": arith.ExtFOp,
    "signed": arith.ExtSIOp,
    "unsigned": arith.ExtUIOp,
}


def widen(buffer: BufferOp, element: Element, *, reassociate: bool = False) -> None:
    """Convert values as they are stored, and not each time that they are loaded.

    t : bf16; t[k] = a[k]                 t : f32; t[k] = f32(a[k])
    for ...: f32(t[k]) * ...      ->      for ...: t[k] * ...
    """
    spec, scope, name = spec_of(buffer.result), buffer.parent_op(), label_of(buffer.result)
    assert scope is not None
    narrow, accesses = spec.element, accesses_to(buffer.result, scope)
    kinds = {narrow.kind, "signed"} if narrow.is_integer else {narrow.kind}
    if element.bits <= narrow.bits or element.kind not in kinds:
        raise error_at(buffer, f"cannot widen %{name}: {element} is not a wider kind of {narrow}")
    updates = [op for op in accesses if isinstance(op, StoreOp) and op.combiner]
    require_same_sums(updates, narrow, f"cannot widen %{name}", reassociate)

    wide = retype(buffer, spec.retyped(element)).result
    for access in accesses:
        if isinstance(access, StoreOp):
            source = access.value.owner
            if (
                access.combiner
                and isinstance(source, TRUNCATIONS)
                and element_of(source.input.type) == element.signless
            ):
                access.operands[0] = source.input
                if not source.result.uses:
                    Rewriter.erase_op(source)
            else:
                access.operands[0] = converted(access, access.value, narrow, element)
            continue
        insert_before(access, load := LoadOp(wide, access.expressions).masked(access.mask))
        for user in dict.fromkeys(use.operation for use in access.results[0].uses):
            to = element_of(user.results[0].type) if user.results else narrow
            if (
                isinstance(user, _EXTENSIONS[narrow.kind])
                and to.bits >= element.bits
                and not updates
            ):
                Rewriter.replace_op(user, [], [converted(user, load.result, element, to)])
        original = converted(access, load.result, element, narrow)
        Rewriter.replace_op(access, [], [original])
        if not original.uses and isinstance(original.owner, Operation):
            Rewriter.erase_op(original.owner)


def require_same_sums(
    updates: Sequence[StoreOp], narrow: Element, refusal: str, reassociate: bool
) -> None:
    """Integer sums and products wrap alike in any width. Those of floats round differently."""
    for update in updates:
        if update.combiner not in ("add", "mul"):
            raise error_at(update, f"{refusal}: it is updated by '{update.combiner}'")
        if narrow.is_float and not reassociate:
            reason = "its updates would round differently; pass reassociate=True to allow that"
            raise error_at(update, f"{refusal}: {reason}")


def converted(anchor: Operation, value: SSAValue, source: Element, to: Element) -> SSAValue:
    if source.bits == to.bits:
        return value
    truncation = arith.TruncFOp if source.is_float else arith.TruncIOp
    kind = _EXTENSIONS[source.kind] if to.bits > source.bits else truncation
    op = kind.create(operands=[value], result_types=[scalar_type(to.signless)])
    insert_before(anchor, op)
    return op.results[0]


def precompute(buffer: BufferOp) -> None:
    """Move to the stores the ops that every load goes through, if they keep its type.

    t[k] = a[k]                           t[k] = exp(a[k]) * 2
    for ...: exp(t[k]) * 2 * ...  ->      for ...: t[k] * ...
    """
    scope = buffer.parent_op()
    assert scope is not None
    accesses = accesses_to(buffer.result, scope)
    loads = [op for op in accesses if isinstance(op, LoadOp)]
    stores = [op for op in accesses if isinstance(op, StoreOp)]
    is_plain = not any(op.combiner for op in stores) and not any(op.mask for op in loads)
    moved: set[Operation] = set()
    if not (is_plain and _shared_user(loads, moved)):
        reason = "its loads do not all go through one op of the element and constants"
        raise error_at(buffer, f"cannot precompute %{label_of(buffer.result)}: {reason}")
    while model := _shared_user(loads, moved):
        for store in stores:
            operands = dict[SSAValue, SSAValue]({loads[0].result: store.value})
            constants = [x.owner for x in model.operands if isinstance(x.owner, arith.ConstantOp)]
            insert_before(store, *(op.clone(operands) for op in (*constants, model)))
            store.operands[0] = operands[model.results[0]]
            moved.update(filter(None, [store.prev_op]))
        for load in loads:
            Rewriter.replace_op(next(iter(load.result.uses)).operation, [], [load.result])


def _shared_user(loads: list[LoadOp], moved: Container[Operation]) -> Operation | None:
    """The first load's only user, if that of each is the same function of it alone.

    An op that was `moved` stays, or in a recurrence it would go round for ever.
    """

    def function(load: LoadOp) -> Hashable:
        users = {use.operation for use in load.result.uses}
        if len(users) != 1 or (user := users.pop()).result_types != load.result_types:
            return None
        owners = [None if x is load.result else x.owner for x in user.operands]
        constants = [op for op in owners if isinstance(op, arith.ConstantOp)]
        is_pure = user.dialect_name() in ("arith", "math")
        if user in moved or not is_pure or len(constants) + owners.count(None) < len(owners):
            return None
        positions = tuple(op is None for op in owners)
        return signature_of(user), positions, tuple(map(signature_of, constants))

    functions = set(map(function, loads))
    is_shared = len(functions) == 1 and None not in functions
    return next(iter(loads[0].result.uses)).operation if is_shared else None
