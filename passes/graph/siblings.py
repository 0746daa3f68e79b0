"""Merges matmuls that share their first operand, so that it is read once and threads share more."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.transforms.dead_code_elimination import dce

from ...dialects.ccuo.bindings import is_bound_after
from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.contract import Elementwise
from ...dialects.ccuo.folding import constant_source
from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.operators.shape import Broadcast, Reshape, Slice
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import each_rewrite, explain
from ...support.maths.shapes import with_axis
from ...support.maths.walks import post_order
from ...support.tensors.elements import Array, Shape
from .editing import operands_of, user_count
from .nests import MAX_NEST_OPS
from .rules import Decline
from .views import is_view


def _users(x: Tensor) -> Iterator[Tensor]:
    ops = dict.fromkeys(use.operation for use in x.value.uses)
    return (x.graph.tensor(result) for op in ops for result in op.results[:1])


def _tail(product: Tensor) -> list[Tensor]:
    """The product, and the elementwise operators and reshapes of rows after it in its block."""
    tail, length = [product], 1
    while user_count(tail[-1].value) == 1 and len(tail) < MAX_NEST_OPS:  # No more would be fused.
        user = next(_users(tail[-1]), None)
        is_elementwise = user and isinstance(user.contract, Elementwise)
        if not user or user.shape[-1:] != product.shape[-1:]:
            break
        if not is_elementwise and not isinstance(user.contract, Reshape):
            break
        if user.value.owner.parent is not product.value.owner.parent:
            break
        if is_bound_after(cast(Operation, product.value.owner), user.shape):
            break
        tail.append(user)
        length = len(tail) if is_elementwise else length
    return tail[:length]


def _feeds_elementwise(x: Tensor) -> bool:
    views = post_order([x], lambda each: filter(is_view, _users(each)))
    return any(isinstance(user.contract, Elementwise) for each in views for user in _users(each))


_Parts: TypeAlias = tuple[Tensor, ...]


class _Recipe(NamedTuple):
    """How to compute some tensors side by side, from other tensors that are so already."""

    needs: Sequence[_Parts]
    write: Callable[..., Tensor]


class _Merger:
    """Computes tensors side by side along their last axis, before the op `first`."""

    def __init__(self, first: Operation, products: Sequence[Tensor]) -> None:
        self._first, self._products = first, tuple(products)

    def joined(self, ends: _Parts) -> Tensor:
        recipe_for, made = cache(self._recipe), dict[_Parts, Tensor]()
        for parts in post_order([ends], lambda each: recipe_for(each).needs):
            needs, write = recipe_for(parts)
            made[parts] = write(*(made[each] for each in needs))
        return made[ends]

    def _recipe(self, parts: _Parts) -> _Recipe:
        x, contract = parts[0], parts[0].contract
        if any((each.shape[:-1], each.element) != (x.shape[:-1], x.element) for each in parts):
            raise Decline("they differ in more than their columns")
        shape = (*x.shape[:-1], sum(each.shape[-1] for each in parts))
        columns = list(zip(*map(operands_of, parts), strict=False))
        if parts == self._products:
            return _Recipe(
                columns[1:], partial(x.graph.apply, cast(Matmul, contract), columns[0][0])
            )
        if all(constant_source(each.value) for each in parts):
            return _Recipe((), lambda: x.graph.constant(_side_by_side(parts)).broadcast(shape))
        if all(isinstance(each.contract, Broadcast | Reshape) for each in parts):
            return self._viewed(parts, columns[0], shape)
        if isinstance(contract, Elementwise) and all(each.contract == contract for each in parts):
            return _Recipe(columns, partial(x.graph.apply, contract))
        raise Decline("what follows them has operands that cannot be joined")

    def _viewed(self, parts: _Parts, sources: _Parts, shape: Shape) -> _Recipe:
        kind, source = type(parts[0].contract), sources[0]
        is_alike = all(type(each.contract) is kind for each in parts)
        if is_alike and all(
            a.shape[-1:] == b.shape[-1:] for a, b in zip(parts, sources, strict=True)
        ):
            view = Tensor.broadcast if kind is Broadcast else Tensor.reshape
            return _Recipe([sources], partial(view, shape=shape))
        is_shared = set(sources) == {source} and source.shape[-1:] in ((), (1,))
        if is_alike and kind is Broadcast and is_shared and self._is_earlier(source.value):
            return _Recipe((), partial(source.broadcast, shape))
        raise Decline("what follows them has operands that cannot be joined")

    def _is_earlier(self, value: SSAValue) -> bool:
        owner = value.owner
        if not isinstance(owner, Operation) or owner.parent is not self._first.parent:
            return True
        return owner.is_before_in_block(self._first)


def _side_by_side(parts: Sequence[Tensor]) -> Array:
    """Constants, with no more than the largest of them has of each leading axis."""
    stored = [each.stored for each in parts]
    if all(x.size == 1 and x.tobytes() == stored[0].tobytes() for x in stored):
        return stored[0].reshape(())
    rows = np.broadcast_shapes(*(x.shape[:-1] for x in stored))
    whole = (
        np.broadcast_to(x, (*rows, each.shape[-1])) for x, each in zip(stored, parts, strict=True)
    )
    array = np.concatenate(list(whole), -1)
    array.flags.writeable = False
    return array


def _merge(first: Operation, tails: list[list[Tensor]], written: list[Operation]) -> None:
    ends = tuple(tail[-1] for tail in tails)
    whole = _Merger(first, [tail[0] for tail in tails]).joined(ends)
    start, rank = 0, whole.spec.rank
    for end in ends:
        part = whole.apply(Slice(end.shape, with_axis((0,) * rank, rank - 1, start), (1,) * rank))
        end.value.replace_all_uses_with(part.value)
        start += end.shape[-1]
    Rewriter.insert_op(written, InsertPoint.before(first))


def _families(module: ModuleOp, graph: Graph) -> dict[Operation, list[list[Tensor]]]:
    """By the first of each, the matmuls with one first operand and like tails."""
    families: dict[tuple[Block | None, SSAValue, object], list[list[Tensor]]] = {}
    for op in ops_in(module, OperatorOp):
        if op.CONTRACT is not Matmul or op.annotations or isinstance(op.parent_op(), FusionOp):
            continue
        tail = _tail(graph.tensor(op.results[0]))
        # Merged, it would leave an elementwise operator a pass over memory to itself.
        if isinstance(op.operands[1].owner, ConstantOp) and not _feeds_elementwise(tail[-1]):
            steps = tuple(x.shape[:-1] if is_view(x) else x.contract for x in tail)
            families.setdefault((op.parent, op.operands[0], steps), []).append(tail)
    firsts = ((tails[0][0].value.owner, tails) for tails in families.values() if len(tails) > 1)
    return {first: tails for first, tails in firsts if isinstance(first, Operation)}


@dataclass(frozen=True)
class MergeSiblings(ModulePass):
    """Make one matmul of those that multiply the same tensor by weights, with their biases."""

    name = "merge-siblings"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        written: list[Operation] = []
        graph = Graph(written.append)
        families = _families(op, graph)
        for first in each_rewrite("merge", list(families)):
            graph.location = first.location
            try:
                _merge(first, families[first], written)
            except Decline as reason:
                explain(first, f"this matmul and its siblings stay apart: {reason}")
                for abandoned in reversed(written):
                    abandoned.erase()
            written.clear()
        if families:
            dce(op)
