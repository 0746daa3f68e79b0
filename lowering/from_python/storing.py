"""Statements: buffers, and assignments to them."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from ...dialects.tile import dsl
from ...dialects.tile.dsl import Index
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp, LoadOp
from ...passes.plugins import members_of
from ...support.errors import TegulaError, require
from ...support.ir.labels import label_of, name_hint, set_label
from ...support.ir.rewriting import ops_in
from ...support.sizes import Size, require_at_most
from ...support.tensors.elements import Shape, TensorSpec, element_for, is_whole_number
from .arrays import Array, BufferView, Computed
from .elementwise import as_array, broadcast_index
from .sizes import broadcast_shape
from .trace_state import axis_names, state


class Intermediate(BufferView):
    """A buffer that an operation made for its result. `ops` are the statements that fill it."""

    ops: Sequence[Operation] = ()

    def rename(self, name: str | None) -> None:
        """Its loops and accumulators take the new name as their prefix, or with None have none."""
        old, new = f"{label_of(self.buffer.value)}.", f"{name}." if name else ""
        for op in (inner for outer in self.ops for inner in outer.walk()):
            if isinstance(op, ForOp):
                set_label(op.index, new + op.label.data.removeprefix(old))
            elif isinstance(op, BufferOp):
                set_label(op.result, new + (label_of(op.result) or "").removeprefix(old))
        set_label(self.buffer.value, name)


def checked_name(name: str, what: str) -> str:
    require(name, str, f"the name of {what} must be text")
    if name_hint(name) != name:
        rules = "use letters, digits, '_' and '.', and end in no '_' and digits"
        raise TegulaError(f"{what} cannot be called {name!r}: {rules}")
    return name


def checked_shape(shape: Any) -> tuple[int, ...]:
    extents: Sequence[Any] = members_of(shape)
    if not all(isinstance(x, Size) or (is_whole_number(x) and x >= 0) for x in extents):
        raise TegulaError(f"a shape is whole numbers that are known when tracing, not {shape!r}")
    for extent in (x for x in extents if isinstance(x, Size)):
        require_at_most(0, extent, f"the shape {list(extents)} has a negative extent")
    return tuple(x if isinstance(x, Size) else int(x) for x in extents)


def buffer(name: str, shape: int | Sequence[int], dtype: Any, fill: Any = None) -> Array:
    """A buffer of the kernel's own, aligned to 64 bytes. Without `fill` it is uninitialised."""
    spec = TensorSpec(checked_shape(shape), element_for(dtype))
    state().names.add(checked_name(name, "a buffer"))
    made = BufferView(dsl.Buffer.local(name, spec))
    if fill is not None:
        assign(made, fill)
    return made


def loop_prefix(target: BufferView) -> str:
    """Loops that fill one of the kernel's own buffers are named after it."""
    value = target.buffer.value
    return f"{label_of(value)}." if isinstance(value.owner, BufferOp) else ""


def assign(
    target: Array, given: Any, scatter: tuple[Shape, Callable[[Index], Index]] | None = None
) -> None:
    """As in NumPy, all of the right-hand side is read before any of `target` is written.

    `scatter` has the shape that is assigned, and says where each element goes. Some may coincide.
    """
    if not isinstance(target, BufferView):
        raise TegulaError("only an argument or a buffer can be assigned to; make one with .copy()")
    target.require_usable()
    value, shape = as_array(given, target.element), scatter[0] if scatter else target.shape
    if broadcast_shape([shape, value.shape]) != shape:
        raise TegulaError(f"cannot assign an array of shape {value.shape} to {shape}")
    block, store = dsl.current_block(), None
    for index in dsl.grid(axis_names(len(shape), loop_prefix(target)), shape):
        element = value.at(broadcast_index(value.shape, index))
        store = target.put(scatter[1](index) if scatter else index, element)
    nest = block.last_op
    assert store is not None and nest is not None
    reads = [load for load in ops_in(nest, LoadOp) if load.buffer is store.buffer]
    if any(scatter or load.expressions != store.expressions for load in reads):
        Rewriter.erase_op(nest)
        assign(target, copy(value), scatter)
    state().stores[store.buffer] += 1
    if isinstance(target.owner, BufferView) and target.owner.twin is not None:
        target.owner.twin.is_outdated = True


def replaced(number: BufferView) -> BufferView:
    """For the name of a scalar after `+=`. In NumPy, its other names keep the old value."""
    new = BufferView(number.buffer)
    new.is_number, new.identity, new.scope = True, number.identity, number.scope
    number.is_outdated = True
    return new


def intermediate(stem: str, spec: TensorSpec) -> Intermediate:
    return Intermediate(dsl.Buffer.local(state().new_name(stem), spec))


def filled(result: Intermediate) -> Intermediate:
    """Note the statements since `result` was made."""
    ops = reversed(dsl.current_block().ops)
    result.ops = list(takewhile(lambda op: op is not result.buffer.value.owner, ops))
    return result


def copy(x: Array, name: str | None = None) -> Array:
    """Compute `x` now, into a buffer. A result that has one anyway is only given the name."""
    is_number = x.is_number if isinstance(x, BufferView) else not isinstance(x, Computed)
    is_fresh = isinstance(x, Intermediate) and x.ops and x.twin is None
    if name is not None and is_fresh and x.scope is state().scope:
        assert isinstance(x, Intermediate)
        state().names.add(checked_name(name, "a buffer"))
        x.rename(name)
        result = BufferView(x.buffer)
        result.twin, x.twin = x, result
    else:
        stem = "copy" if name is None else checked_name(name, "a buffer")
        assign(result := intermediate(stem, TensorSpec(x.shape, x.element)), x)
        filled(result)
    result.is_number = is_number
    return result
