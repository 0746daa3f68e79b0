"""Writes branches, loops and fusions from Python functions of tensors."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Region

from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of, tensor_type
from ...support.sizes import larger, names_in
from ...support.tensors.elements import BOOL, I64
from .bindings import bound_in
from .graph import Graph, Tensor
from .region_ops import DIVISIBLE, FusionOp, IfOp, WhileOp, YieldOp, yielded_by

Tensors: TypeAlias = Sequence[Tensor]
LoopBody: TypeAlias = Callable[[Tensor, Tensors], Tensors]
"""From the number of the iteration and the state, to the next state and then the rows to stack."""


class ShapeChange(TegulaError):
    """The branches differ in their types, or an iteration changes those of the state."""


def _region(graph: Graph, like: Tensors, write: Callable[[Tensors], Tensors]) -> Region:
    block, location = Block(arg_types=[tensor.value.type for tensor in like]), graph.location
    graph.open_blocks.append(block)
    try:
        results = write([graph.tensor(argument) for argument in block.args])
        graph.location = location
        graph.add(YieldOp(*(tensor.value for tensor in results)))
    except BaseException:
        block.drop_all_references()
        raise
    finally:
        graph.open_blocks.pop()
    return Region(block)


def _checked(graph: Graph, op: IfOp | WhileOp) -> Tensors:
    try:
        op.verify_()
        names = names_in(extent for result in op.results for extent in spec_of(result).shape)
        if names := names and names.intersection(bound_in(op)):
            raise TegulaError(f"cannot give results of {min(names)}, which it binds itself")
    except TegulaError as error:
        op.drop_all_references()
        raise ShapeChange(f"'{op.name}' {error.message}") from None
    return graph.add(op)


def as_condition(x: Tensor) -> Tensor:
    if x.element != BOOL or x.spec.count != 1:
        raise TegulaError(f"a condition must be one bool, but is {x.spec}")
    return x.reshape(())


def branch(
    condition: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
) -> Tensors:
    graph, value = condition.graph, as_condition(condition).value
    first = _region(graph, [], lambda _: then())
    try:
        return _checked(graph, IfOp(value, first, _region(graph, [], lambda _: otherwise())))
    except BaseException:
        first.drop_all_references()
        raise


def repeat_while(state: Tensors, body: Callable[[Tensors], Tensors], capacity: int) -> Tensors:
    """The last state, and stacks of `capacity` rows. See `WhileOp`."""
    graph = state[0].graph
    region = _region(graph, state, body)
    rows = map(spec_of, yielded_by(region)[len(state) :])
    stacks = [tensor_type(row.reshaped((capacity, *row.shape))) for row in rows]
    values = [tensor.value for tensor in state]
    return _checked(graph, WhileOp(values, [*(value.type for value in values), *stacks], region))


def repeat(graph: Graph, iterations: int, state: Tensors, body: LoopBody) -> Tensors:
    """The state after so many iterations, and then the stacks."""

    def counted(parts: Tensors) -> Tensors:
        _, iteration, *own = parts
        following = iteration + 1
        return [
            following.op("compare", iterations, relation="lt"),
            following,
            *body(iteration, own),
        ]

    start = graph.scalar(larger(iterations, 0), BOOL), graph.scalar(0, I64)
    return repeat_while([*start, *state], counted, iterations)[2:]


def fused(operands: Tensors, write: Callable[[Tensors], Tensor | Tensors]) -> tuple[Tensor, ...]:
    """One fusion of what `write` makes from the operands, and from no other tensors.

    It is divisible: `fuse` regroups it if that lets each of several anchors have its own schedule.
    """
    graph, block = operands[0].graph, Block(arg_types=[x.value.type for x in operands])
    inner = Graph(block.add_op, graph.location)
    made = write([inner.tensor(argument) for argument in block.args])
    results = [tensor.value for tensor in ([made] if isinstance(made, Tensor) else made)]
    inner.add(YieldOp(*results))
    op = FusionOp([x.value for x in operands], [value.type for value in results], Region(block))
    op.attributes[DIVISIBLE] = UnitAttr()
    return graph.add(op)
