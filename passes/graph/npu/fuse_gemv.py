"""Groups each product that streams its weight through the array with the work around it.

Each kernel on the array costs some microseconds to start, which is as long as a small product.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.transforms.dead_code_elimination import region_dce

from ....dialects.ccuo.constants import ConstantOp
from ....dialects.ccuo.contract import Fusion
from ....dialects.ccuo.folding import constant_source
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.casts import Cast
from ....dialects.ccuo.operators.dynamic_quantization import DynamicQuantize
from ....dialects.ccuo.operators.linear import Matmul
from ....dialects.ccuo.operators.norms import Layernorm, Rmsnorm
from ....dialects.ccuo.operators.shape import Reshape
from ....dialects.ccuo.ops import OperatorOp
from ....dialects.program.module import DEVICE
from ....dialects.program.npu_placement import may_use_overlay
from ....support.corrections.patterns import apply_patterns
from ....support.ir.ir_types import spec_of
from ....support.ir.size_attributes import size_names
from ....support.ir.watching import each_rewrite
from ....support.maths.walks import post_order
from ....support.tensors.elements import F32
from ..editing import graph_before, operands_of, user_count
from ..grouping import replace_by_fusion, sort_topologically
from ..layers import outside_fusions
from ..matching import either
from ..matching import op as pattern
from ..nests import MAX_NEST_OPS, VIEWS, fusion_class
from ..projections import FEW_ROWS
from ..rules import rule
from .sibling_products import FIRST_WEIGHT, JoinedProduct, joined_products, rows_of

_NORM = either(pattern("rmsnorm", name="norm"), pattern("layernorm", name="norm"))


def _streams_weight(op: Operation) -> bool:
    """Whether it is on the array, and its weight is packed or else meets few rows."""
    if not isinstance(op, OperatorOp) or op.CONTRACT not in FIRST_WEIGHT or size_names(op):
        return False
    if not all(spec.count and spec.rank == 2 for spec in op.operand_specs):
        return False
    is_few = op.operand_specs[0].shape[0] <= FEW_ROWS
    return DEVICE in op.attributes and may_use_overlay(op) and (op.CONTRACT is not Matmul or is_few)


def _users(op: Operation) -> set[Operation]:
    return {use.operation for result in op.results for use in result.uses}


def _is_free(op: object) -> bool:
    """Whether each user can have a copy of it for nothing."""
    if isinstance(op, ConstantOp):
        return spec_of(op.result).count == 1
    return isinstance(op, OperatorOp) and fusion_class(op) in VIEWS and not size_names(op)


def _views_behind(values: Sequence[SSAValue]) -> list[Operation]:
    def makers(values: Sequence[SSAValue]) -> Iterator[Operation]:
        return (x.owner for x in values if isinstance(x.owner, Operation) and _is_free(x.owner))

    return list(post_order(makers(values), lambda op: makers(op.operands)))


class _Grouper:
    """Groups the products of one block. No operator but a view is in two groups."""

    def __init__(self, block: Block) -> None:
        self._ops = list(block.ops)
        self._position: dict[object, int] = {op: number for number, op in enumerate(self._ops)}
        self._taken: set[Operation] = set()

    def with_epilogue(self, product: JoinedProduct) -> list[Operation]:
        """In program order, as far as only the last operator's result is needed outside."""
        group, length = list[Operation]([product.op]), 1
        waiting, seen = [self._position[product.op]], set(group)
        while waiting and len(group) < MAX_NEST_OPS // 2:
            op = self._ops[heapq.heappop(waiting)]
            if op is not product.op:
                if op not in product.sequel and not self._may_follow(op, group):
                    break
                group.append(op)
            for user in _users(op).intersection(self._position) - seen:
                seen.add(user)
                heapq.heappush(waiting, self._position[user])
            is_closed = all(_users(each) <= set(group) for each in group[:-1])
            length = len(group) if is_closed and fusion_class(op) == Fusion.POINTWISE else length
        self._taken.update(group[:length])
        return group[:length]

    def _may_follow(self, op: Operation, group: Sequence[Operation]) -> bool:
        """Its other operands must not depend on the product."""
        if op in self._taken or not isinstance(op, OperatorOp) or size_names(op):
            return False
        others = [x for x in op.operands if x.owner not in group]
        inputs = [*others, *(x for view in _views_behind(others) for x in view.operands)]
        makers = (x.owner for x in inputs if not (_is_free(x.owner) or constant_source(x)))
        first = self._position[group[0]]
        is_known = all(x not in self._position or self._position[x] < first for x in makers)
        return is_known and (op.CONTRACT is Reshape or fusion_class(op) == Fusion.POINTWISE)

    def prologue(self, product: OperatorOp) -> list[Operation]:
        """What makes its rows for it alone. Every core repeats that, so it must be little."""
        if spec_of(product.results[0]).shape[0] > FEW_ROWS:
            return []
        group = set[Operation]([product])
        makers = (x.owner for x in rows_of(product))
        waiting = [-self._position[op] for op in makers if op in self._position]
        heapq.heapify(waiting)
        while waiting and len(group) < MAX_NEST_OPS // 2:
            op = self._ops[-heapq.heappop(waiting)]
            if op in group or op in self._taken or not (_may_lead(op) and _users(op) <= group):
                continue
            group.add(op)
            for maker in (x.owner for x in op.operands if x.owner in self._position):
                heapq.heappush(waiting, -self._position[maker])
        self._taken.update(group)
        before = group - {product}
        return [] if all(map(_is_free, before)) else list(before)


def _may_lead(op: Operation) -> bool:
    is_stage = isinstance(op, OperatorOp) and op.CONTRACT in (Rmsnorm, Layernorm, DynamicQuantize)
    is_pointwise = fusion_class(op) == Fusion.POINTWISE and not _follows_anchor(op)
    return (is_stage or is_pointwise or fusion_class(op) in VIEWS) and not size_names(op)


def _follows_anchor(op: Operation) -> bool:
    """Whether it can join the final store of a kernel on the array, which computes it just once."""
    views = _views_behind(op.operands)
    makers = {x.owner for each in (op, *views) for x in each.operands}
    placed = (x for x in makers if isinstance(x, OperatorOp) and DEVICE in x.attributes)
    return any(_users(x) <= {op, *views} for x in placed)


def _widenings(product: OperatorOp) -> list[Operation]:
    """Those of its weight's operands, which stay narrow in memory."""
    makers = (x.owner for x in product.operands[len(rows_of(product)) :])
    return [op for op in makers if isinstance(op, OperatorOp) and op.CONTRACT is Cast]


def _as_matrix(last: Operation, rows: int) -> Operation:
    """A view of its result as a matrix, through which all its users then go."""
    assert last.next_op is not None
    uses, result = list(last.results[0].uses), graph_before(last.next_op).tensor(last.results[0])
    matrix = result.graph.apply(Reshape((rows, result.spec.count // rows)), result)
    restored = result.graph.apply(Reshape(result.shape), matrix)
    for use in uses:
        use.operation.operands[use.index] = restored.value
    assert isinstance(matrix.value.owner, Operation)
    return matrix.value.owner


@rule(pattern("mul", either(_NORM, pattern("reshape", _NORM)), "factors"))
def scale_norm(norm: Tensor, factors: Tensor) -> Tensor | None:
    """Constant factors for the channels join the norm's own, and so need no room in a core."""
    (x, *parameters), contract, channels = operands_of(norm), norm.contract, factors.shape[-1:]
    if not all(constant_source(each.value) for each in (factors, *parameters)):
        return None
    if contract is None or parameters[0].shape != channels or norm.element != F32:
        return None
    if user_count(norm.value) > 1 or factors.stored.shape[-1:] != (factors.stored.size,):
        return None
    scaled = (each * factors.stored.reshape(-1) for each in parameters)
    return x.graph.apply(contract, x, *scaled).reshape(factors.shape)


def _fuse(block: Block, products: Sequence[JoinedProduct]) -> None:
    sort_topologically(block)
    grouper = _Grouper(block)
    epilogues = [grouper.with_epilogue(product) for product in products]
    prologues = [grouper.prologue(product.op) for product in products]
    groups = zip(products, prologues, epilogues, strict=True)
    for product, before, after in groups:
        if product.sequel and len(after) > 1:
            after.append(_as_matrix(after[-1], spec_of(product.op.results[0]).shape[0]))
        own = [*before, *_widenings(product.op), *after]
        inputs = [x for op in own for x in op.operands if x not in rows_of(product.op)]
        replace_by_fusion(after[-1], {*own, *_views_behind(inputs)}, list(after[-1].results))
    sort_topologically(block)


@dataclass(frozen=True)
class NpuFuseGemv(ModulePass):
    """Make one kernel of a product with a packed weight or few rows, and of the work around it.

    Products of the same rows become one, as q, k and v do, or a gate and what it gates. Rope and
    pointwise operators follow in the same kernel. With few rows, so do the norm and the
    quantisation that come before.
    """

    name = "npu-fuse-gemv"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        blocks: dict[Block, list[OperatorOp]] = {}
        for each in filter(_streams_weight, outside_fusions(op)):
            assert isinstance(each, OperatorOp) and each.parent
            blocks.setdefault(each.parent, []).append(each)
        if blocks:
            apply_patterns(op, [scale_norm])
        for block in blocks:
            for _ in each_rewrite("group", blocks[block][:1]):
                products = list(joined_products(blocks[block]))
                region_dce(op.body)
                _fuse(block, [each for each in products if each.op.parent])
