"""The functions that an overlay's cores call: a kernel's compute, and the moves of bytes."""

from collections.abc import Callable, Container, Hashable, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IndexType, IntegerAttr, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ....dialects.program.npu_overlay import OBJECT_ALIGNMENT
from ....dialects.tile.indexed import IndexedOp, variable
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ....dialects.tile.scalars import constant_op
from ....support.ir.ir_types import memref_type, spec_of
from ....support.ir.labels import label_of
from ....support.ir.locations import inherit_location
from ....support.ir.rewriting import free_values, ops_in
from ....support.ir.size_attributes import size_names
from ....support.maths.affine import Affine, Var
from ....support.maths.row_major import linearize
from ....support.tensors.elements import I8, TensorSpec
from ..dataflow import refusal
from .sized_kernels import is_sized


class BufferSlice(NamedTuple):
    """The part of a buffer that starts so many bytes into it."""

    buffer: SSAValue
    start: Affine


Argument: TypeAlias = SSAValue | BufferSlice | Affine
"""A buffer, a part of one, or an expression in the indices of the loops around the call."""

_VECTOR_BYTES, _UNROLL = 64, 4


def separated(expression: Affine, is_outer: Callable[[Var], bool]) -> tuple[Affine, Affine]:
    """Its constant with the terms that have only outer variables, and the other terms."""
    terms = expression.terms.items()
    outer = {x: c for x, c in terms if all(map(is_outer, Affine.of(x).variables()))}
    return Affine(outer, expression.constant), Affine({x: c for x, c in terms if x not in outer})


def outlined(ops: Sequence[Operation]) -> tuple[func.FuncOp, list[Argument]]:
    """A function with copies of `ops`, and what to call it with.

    The caller works out the outer part of each condition, so problem sizes stay out of it. It
    also applies the outer indices of buffers.
    """
    indices = {loop.index for loop in loops_around(ops[0])}
    body, arguments = Block(), list[Argument]()
    constants = [x.owner for x in free_values(ops) if isinstance(x.owner, arith.ConstantOp)]
    copies: dict[SSAValue, SSAValue] = {}
    body.add_ops([op.clone(copies) for op in (*constants, *ops)])

    def parameter(argument: Argument, type: Attribute | None = None) -> SSAValue:
        if argument not in arguments:
            arguments.append(argument)
            value = body.insert_arg(type or IndexType(), len(body.args))
            buffer = argument.buffer if isinstance(argument, BufferSlice) else argument
            value.name_hint = label_of(buffer) if isinstance(buffer, SSAValue) else "at"
        return body.args[arguments.index(argument)]

    def lifted(expression: Affine) -> Affine:
        outer, inner = separated(expression, lambda var: var.key in indices)
        return inner + variable(parameter(outer)) if outer.terms or is_sized(outer) else expression

    for op in ops_in(body, IndexedOp):
        is_outer = not indices.isdisjoint(op.operands) or any(map(is_sized, op.expressions))
        if is_outer and not isinstance(op, AccessOp):
            op.set_expressions(list(map(lifted, op.expressions)))
    for value in free_values(body.ops):
        if isinstance(value.owner, BufferOp):
            accesses = [op for op in ops_in(body, AccessOp) if op.buffer is value]
            leading, spec = _outer_indices(accesses, indices), spec_of(value)
            part = spec.reshaped(spec.shape[len(leading) :])
            start = linearize(leading, spec.shape[: len(leading)]) * part.nbytes
            within = [access.expressions[len(leading) :] for access in accesses]
            if window := _window(within, part, indices):
                start += window.start * part.element.size
                part, within = part.reshaped((window.extent,)), [[x] for x in window.positions]
            own = parameter(
                BufferSlice(value, start) if start != Affine() else value, memref_type(part)
            )
            for access, index in zip(accesses, within, strict=True):
                access.redirect(own, index)
    for value in free_values(body.ops):
        if value.owner is body:
            continue
        if value not in indices:
            raise refusal(
                ops[0], "a scalar would have to pass from one stretch of compute to another"
            )
        own = parameter(variable(value))
        value.replace_uses_with_if(own, lambda use: body.is_ancestor(use.operation))
    if names := size_names(function := function_of("compute", body, ops[0])):
        raise refusal(ops[0], f"an index within a core depends on the size '{names[0]}'")
    return function, arguments


class _BufferWindow(NamedTuple):
    """Consecutive elements of a buffer, and the position in them of each access."""

    start: Affine
    extent: int
    positions: list[Affine]


def _window(
    accesses: Sequence[Sequence[Affine]], spec: TensorSpec, indices: Container[Hashable]
) -> _BufferWindow | None:
    """What the accesses can reach in one call, if that is in range whatever the conditions."""
    starts, positions = set[Affine](), list[Affine]()
    for index in accesses:
        if any(is_sized(x) or not x.is_within(n) for x, n in zip(index, spec.shape, strict=True)):
            return None
        position = linearize(index, spec.shape)
        position = position.substitute({x.key: 0 for x in position.variables() if x.extent == 1})
        outer, inner = separated(position, lambda var: var.key in indices)
        starts.add(outer - outer.constant)
        positions.append(inner + outer.constant)
    start, count = starts.pop(), int(max(x.maximum() for x in positions)) + 1
    is_inside = min(x.minimum() for x in (start, *positions)) >= 0
    fits = is_inside and start.maximum() + count <= spec.count
    return _BufferWindow(start, count, positions) if fits and not starts else None


def _outer_indices(accesses: Sequence[AccessOp], indices: Container[Hashable]) -> list[Affine]:
    """The leading ones that the caller can apply, if the part that they leave is whole vectors."""
    spec, leading = spec_of(accesses[0].buffer), list[Affine]()
    for axis, (index, *others) in enumerate(zip(*(x.expressions for x in accesses), strict=True)):
        is_outer = all(var.key in indices for var in index.variables()) and not is_sized(index)
        is_aligned = spec.reshaped(spec.shape[axis + 1 :]).nbytes % OBJECT_ALIGNMENT == 0
        if not (is_outer and is_aligned and set(others) <= {index}):
            break
        if not index.is_within(spec.shape[axis]):
            break
        leading.append(index)
    return leading


def function_of(name: str, body: Block, origin: Operation | None = None) -> func.FuncOp:
    body.add_op(func.ReturnOp())
    function = func.FuncOp(name, (body.arg_types, []), Region(body))
    if origin:
        inherit_location(function, origin.location)
    return function


def bytes_spec(size: int) -> TensorSpec:
    return TensorSpec((size,), I8)


def over_bytes(size: int) -> ForOp:
    loop = ForOp("byte", size)
    loop.lanes, loop.unroll = _VECTOR_BYTES, IntegerAttr(_UNROLL, i64)
    return loop


def mover(object_bytes: int, own_bytes: int, *, inwards: bool) -> func.FuncOp:
    """Copies a box's part in an object. The object starts `skipped` bytes into the box."""
    memories = [memref_type(bytes_spec(size)) for size in (object_bytes, own_bytes)]
    body, loop = Block(arg_types=[*memories, *[IndexType()] * 3]), over_bytes(object_bytes)
    for value, name in zip(body.args, ("object", "own", "skipped", "size", "box"), strict=True):
        value.name_hint = name
    byte, (skipped, size, box) = variable(loop.index), map(variable, body.args[2:])
    loop.conditions = [-byte - skipped - 1, byte + skipped - size]
    ends = [(body.args[0], [byte]), (body.args[1], [box + skipped + byte])]
    source, destination = ends if inwards else reversed(ends)
    loop.block.add_ops([value := LoadOp(*source), StoreOp(value.result, *destination)])
    body.add_op(loop)
    return function_of("unpack" if inwards else "pack", body)


def clearer(object_bytes: int) -> func.FuncOp:
    """For an object of results that the core may not fill."""
    body, loop = Block(arg_types=[memref_type(bytes_spec(object_bytes))]), over_bytes(object_bytes)
    body.args[0].name_hint, zero = "object", constant_op(0, I8)
    loop.block.add_op(StoreOp(zero.result, body.args[0], [variable(loop.index)]))
    body.add_ops([zero, loop])
    return function_of("clear", body)
