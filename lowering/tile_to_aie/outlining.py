"""Moves a kernel's compute into functions, so that only its loops, buffers and copies are left."""

from collections.abc import Hashable, Iterator
from itertools import groupby

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp
from ...dialects.tile.ops import CallOp
from ...support.ir.ir_types import is_buffer
from ...support.ir.labels import label_of
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import free_values
from .dataflow import Dataflow, refusal

_Declaration = BufferOp | arith.ConstantOp


def _structure(function: func.FuncOp) -> Hashable:
    """Equal for functions that differ only in their labels."""
    ops = list(function.body.walk())
    blocks = (block for op in (function, *ops) for region in op.regions for block in region.blocks)
    places = [
        *(x for block in blocks for x in (block, *block.args)),
        *(x for op in ops for x in op.results),
    ]
    number: dict[object, int] = {place: position for position, place in enumerate(places)}

    def form(op: Operation) -> Hashable:
        own = frozenset(x for x in (op.attributes | op.properties).items() if x[0] != "label")
        return (
            op.name,
            own,
            *op.result_types,
            *map(number.get, [*op.operands, *filter(None, [op.parent])]),
        )

    return function.sym_name, function.function_type, *map(form, ops)


class Library:
    """The functions that a configuration's cores call, each once."""

    def __init__(self) -> None:
        self.functions: dict[Hashable, func.FuncOp] = {}

    def shared(self, function: func.FuncOp) -> func.FuncOp:
        """The library's own, which does the same."""
        if (key := _structure(function)) not in self.functions:
            function = function.clone()
            function.sym_name = StringAttr(f"{function.sym_name.data}{len(self.functions)}")
            function.sym_visibility = StringAttr("private")
            self.functions[key] = function
        return self.functions[key]


def stretches_of(flow: Dataflow) -> dict[Operation, list[Operation]]:
    """Each run of statements that touch no lock, by its first."""

    def is_compute(op: Operation) -> bool:
        is_structure = isinstance(op, _Declaration | func.ReturnOp)
        return not (is_structure or op in flow.control or op in flow.hops)

    def within(block: Block) -> Iterator[list[Operation]]:
        for computes, run in groupby(block.ops, is_compute):
            if computes:
                yield list(run)
                continue
            for op in run:
                if isinstance(op, ForOp) and op in flow.control:
                    yield from within(op.block)

    stretches = {ops[0]: ops for ops in within(flow.kernel.body.block)}
    for ops in [*stretches.values(), *([copy] for copy in flow.hops)]:
        for value in free_values(ops):
            if not isinstance(value.owner, Block | _Declaration):
                raise refusal(ops[0], "a scalar is computed before a transfer and used after it")
            if value in flow.kernel.args and not is_buffer(value):
                raise refusal(ops[0], "an argument is a scalar, but only buffers reach the cores")
    return stretches


def outline(ops: list[Operation], library: Library) -> None:
    """Replace a stretch by a call."""
    needed = free_values(ops)
    constants = [value.owner for value in needed if isinstance(value.owner, arith.ConstantOp)]
    arguments = [value for value in needed if value.owner not in constants]
    function = func.FuncOp("compute", ([value.type for value in arguments], []))
    inside = dict[SSAValue, SSAValue](zip(arguments, function.args, strict=True))
    for outer, inner in inside.items():
        inner.name_hint = label_of(outer)
    function.body.block.add_ops([*(op.clone(inside) for op in (*constants, *ops)), func.ReturnOp()])
    inherit_location(function, ops[0].location)
    call = CallOp(library.shared(function).sym_name.data, arguments)
    call.location = ops[0].location
    Rewriter.insert_op(call, InsertPoint.before(ops[0]))
    for op in reversed(ops):
        Rewriter.erase_op(op)
