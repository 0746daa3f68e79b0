"""Lets a step return its state in the memory that it came in.

A cache whose next value is itself with more appended becomes a buffer with spare room:

    %present = concat %past, %new          %buffer = dynamic_update_slice %past, %new, at "past"
    return %present                  ->    %present = slice %buffer, up to "past + tokens"
                                           return %buffer

The buffer's extent is `past + tokens + spare`, with a name of its own for the room that is left. So
every access is within it at any size, and the program does not depend on a capacity.
"""

from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Attribute, BlockArgument, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.transforms.dead_code_elimination import dce

from ...dialects.ccuo.bindings import bound_in
from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.borders import Pad
from ...dialects.ccuo.operators.caches import KvCacheAppend
from ...dialects.ccuo.operators.rearranging import sliced
from ...dialects.ccuo.operators.scattering import DynamicUpdateSlice, Scattering
from ...dialects.ccuo.operators.shape import Concat, Slice
from ...dialects.ccuo.ops import OperatorOp, contract_of
from ...dialects.program.module import (
    NAME,
    UPDATES,
    entry_point,
    inputs_of,
    is_graph,
    outputs_of,
    updated_inputs,
)
from ...dialects.program.state_attributes import (
    APPENDS,
    KEEPS,
    LENGTH,
    Filled,
    fed_inputs,
    with_entries,
)
from ...support.ir.assumptions import assumptions_of, set_assumptions, specialize
from ...support.ir.ir_types import spec_of, tensor_type
from ...support.ir.records import to_attribute, to_attributes
from ...support.ir.rewriting import fresh_name
from ...support.ir.size_attributes import size_names
from ...support.ir.watching import explain
from ...support.maths.shapes import with_axis
from ...support.sizes import Size, at_most, evaluated, is_static, names_in, require_equal
from ...support.tensors.elements import I8, I64, TensorSpec
from .editing import graph_before


def _is_retyping(value: SSAValue) -> bool:
    """Whether it is a slice that only gives other names to the same extents."""
    contract = contract_of(value)
    if not isinstance(contract, Slice) or contract != Slice.leading(contract.shape):
        return False
    return all(map(at_most, spec_of(_source(value)).shape, contract.shape))


def _source(value: SSAValue) -> SSAValue:
    """The operand that a step of a chain goes on from."""
    result = cast(OpResult, value)
    return result.op.operands[result.index]


def _appended_axis(value: SSAValue) -> int | None:
    """The axis along which it is its source and then more, if there is one."""
    match contract_of(value):
        case Concat(axis=axis):
            return axis
        case Pad(mode="constant") as pad if not any(pad.before):
            axes = [axis for axis, count in enumerate(pad.after) if count]
            return axes[0] if len(axes) == 1 and at_most(0, pad.after[axes[0]]) else None
        case KvCacheAppend(circular=False) if cast(OpResult, value).index < 2:
            return 2 if isinstance(contract_of(_source(value)), Pad) else None
        case _:
            return None


def _chain_to(present: SSAValue) -> list[SSAValue]:
    """Values that each start with the one before, the last of which is `present`."""
    chain = [present]
    while _is_retyping(chain[0]) or _appended_axis(chain[0]) is not None:
        chain.insert(0, _source(chain[0]))
    return chain


def _appended(graph: Graph, buffer: Tensor, value: SSAValue, axis: int) -> Tensor:
    """A buffer that starts with `value`, from one that starts with its source."""
    op, update = cast(OperatorOp, value.owner), DynamicUpdateSlice(axis)
    operands, source = list(map(graph.tensor, op.operands)), graph.tensor(_source(value))
    length, parts = source.shape[axis], list[Tensor]()
    match op.contract:
        case Concat():
            parts = operands[1:]
        case Pad() as pad:
            shape = with_axis(source.shape, axis, pad.after[axis])
            parts = [graph.scalar(float(pad.value), source.element).broadcast(shape)]
        case KvCacheAppend():
            new, start = operands[2 + cast(OpResult, value).index], operands[4]
            start = (start < 0).where(start + length, start)
            fits = (start >= 0) & (start <= length - new.shape[axis])
            start = fits.where(start, buffer.shape[axis])  # Overflow stays an error.
            return graph.apply(update, buffer, _fitted(new, buffer, axis), start)
        case _:
            pass
    for part in parts:
        buffer = graph.apply(update, buffer, _fitted(part, buffer, axis), graph.scalar(length, I64))
        length += part.shape[axis]
    return buffer


def _fitted(part: Tensor, buffer: Tensor, axis: int) -> Tensor:
    """With the buffer's names for its other extents, which are equal."""
    return _leading(part, with_axis(buffer.shape, axis, part.shape[axis]))


def _leading(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return x if x.shape == shape else x.apply(Slice.leading(shape))


def _expect_total(module: ModuleOp, present: SSAValue, past: SSAValue) -> None:
    """`GroupQueryAttention` may be told its total length as data. A call must know it ahead."""
    chain = _chain_to(present)
    if chain[0] is not past or not isinstance(contract_of(present), KvCacheAppend):
        return
    length, new = spec_of(past).shape[2], cast(OperatorOp, present.owner).operands[2]
    total, told = length + spec_of(new).shape[2], spec_of(present).shape[2]
    names = names_in([told]).intersection(bound_in(module))
    if len(names) == 1 and not is_static(length):
        (name,) = names
        if evaluated(told, {name: total}) == total:
            specialize(module, {name: total})
            require_equal(Size.named(name), total, "a cache must grow by the tokens of its step")


def _name_by_past(module: ModuleOp, present: SSAValue, past: SSAValue) -> None:
    """A cache may have got the name of its mask's length, which hides where the new rows go."""
    first, *chain = _chain_to(present)
    steps = [x for x in chain if _appended_axis(x) is not None]
    axis, *others = set(map(_appended_axis, steps)) or [None]
    if first is not past or axis is None or others:
        return
    added = (spec_of(x).shape[axis] - spec_of(_source(x)).shape[axis] for x in steps)
    total, told = spec_of(past).shape[axis] + sum(added), spec_of(present).shape[axis]
    for name in names_in([told]) - names_in([total]) - set(bound_in(module)):
        if told == Size.named(name) and at_most(told, total) and at_most(total, told):
            _rename_within(module, name, total)


def _rename_within(module: ModuleOp, name: str, size: int) -> None:
    """The inputs keep the name, and the guards that make it equal to `size` stay."""
    entry, assumptions = entry_point(module), assumptions_of(module)
    declared = [argument.type for argument in entry.args]
    specialize(module, {name: size})
    set_assumptions(module, assumptions)
    graph = graph_before(next(iter(entry.body.ops)))
    for argument, type in zip(entry.args, declared, strict=True):
        if argument.type != type:
            shape, uses = spec_of(argument).shape, list(argument.uses)
            given = graph.tensor(Rewriter.replace_value_with_new_type(argument, type))
            renamed = _leading(given, shape).value
            for use in uses:
                use.operation.operands[use.index] = renamed
    entry.update_function_type()


class _Step:
    """The function of one step, as its pairs are rewritten."""

    def __init__(self, function: func.FuncOp) -> None:
        end = function.get_return_op()
        assert end
        self._function, self._end = function, end
        self._from_inputs = names_in(x for arg in function.args for x in spec_of(arg).shape)
        self._size_names = set(size_names(function))
        self._spares: dict[int, int] = {}
        self._lengths: list[int] = []

    def rewrite(self) -> None:
        function, updated = self._function, updated_inputs(self._function)
        marks: dict[int, dict[str, Attribute]] = {}
        for output, position in fed_inputs(function).items():
            if output in updated or position in updated.values():
                continue
            if (own := self._in_place(output, function.args[position])) is not None:
                marks[output] = {UPDATES: to_attribute(position), **own}
        function.res_attrs = with_entries(function.res_attrs, len(self._end.operands), marks)
        self._take_lengths()
        function.update_function_type()

    def _in_place(self, output: int, past: BlockArgument) -> dict[str, Attribute] | None:
        """What to say of that result, if it can be returned in the memory of `past`."""
        present = self._end.operands[output]
        if isinstance(contract_of(present), DynamicUpdateSlice | Scattering):
            return {} if present.type == past.type else None
        chain = _chain_to(present)
        axes = {axis for value in chain[1:] if (axis := _appended_axis(value)) is not None}
        if chain[0] is not past or len(axes) > 1:
            reason = "is not its input with more appended along one axis"
        elif not names_in(spec_of(present).shape) <= self._from_inputs:
            reason = "has a length that depends on data"
        elif not axes:
            self._end.operands[output] = past
            return {KEEPS: UnitAttr()}
        else:
            filled = Filled(axis := axes.pop(), spec_of(present).shape[axis])
            self._end.operands[output] = self._append(past, chain[1:], filled)
            return {APPENDS: DictionaryAttr(to_attributes(filled))}
        name = list(outputs_of(self._function))[output]
        explain(self._end, f"{name!r} is made anew in each step: it {reason}")
        return None

    def _append(self, past: BlockArgument, chain: list[SSAValue], filled: Filled) -> SSAValue:
        """Makes `past` a buffer with room, and returns it as the chain leaves it."""
        spec, axis, uses = spec_of(past), filled.axis, list(past.uses)
        if isinstance(length := spec.shape[axis], Size) and length not in self._lengths:
            self._lengths.append(length)
        room = spec.reshaped(with_axis(spec.shape, axis, filled.length + self._spare(filled)))
        argument = Rewriter.replace_value_with_new_type(past, tensor_type(room))
        graph = graph_before(self._function.body.block.first_op or self._end)
        buffer = graph.tensor(argument)
        start = sliced(buffer, axis, 0, length).value
        for use in uses:
            use.operation.operands[use.index] = start
        for value in chain:
            graph = graph_before(cast(OperatorOp, value.owner))
            buffer = _appended(graph, graph.tensor(buffer.value), value, axis)
            view = _leading(buffer, spec_of(value).shape).value
            view.name_hint = value.name_hint
            value.replace_all_uses_with(view)
        return buffer.value

    def _spare(self, filled: Filled) -> int:
        """Buffers of one length have the same room, so that they can share kernels."""
        if filled.length not in self._spares:
            self._size_names.add(name := fresh_name("spare", self._size_names))
            self._spares[filled.length] = Size.named(name)
        return self._spares[filled.length]

    def _take_lengths(self) -> None:
        """The buffers' shapes no longer tell them, so each is the extent of an empty input."""
        function, names = self._function, set(inputs_of(self._function))
        marks: dict[int, dict[str, Attribute]] = {}
        for length in self._lengths:
            names.add(name := fresh_name("length", names))
            type = tensor_type(TensorSpec((length, 0), I8))
            argument = function.body.block.insert_arg(type, len(function.args))
            argument.name_hint = name
            marks[argument.index] = {NAME: StringAttr(name), LENGTH: UnitAttr()}
        if marks:
            function.arg_attrs = with_entries(function.arg_attrs, len(function.args), marks)


@dataclass(frozen=True)
class KeepStateInPlace(ModulePass):
    """Append to a cache in place, where a result with `tegula.feeds` is its argument and more.

    Such a result that is unchanged, or written in part, is also returned in its argument's memory.
    """

    name = "keep-state-in-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        entry = entry_point(op)
        if is_graph(entry) and (end := entry.get_return_op()) and (feeds := fed_inputs(entry)):
            for output, position in feeds.items():
                _expect_total(op, end.operands[output], entry.args[position])
                _name_by_past(op, end.operands[output], entry.args[position])
            _Step(entry).rewrite()
            dce(op)
