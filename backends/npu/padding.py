"""Brings each matmul on the NPU into the form that its design takes.

Its operands are padded with zeros to whole steps of the array, a weight is stored column by column,
and a product that would outlast the driver's watchdog becomes several.
"""

import dataclasses
import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.contract import Contract
from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.casts import Cast
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.operators.shape import Concat, Pad, Slice, Transpose
from ...dialects.ccuo.ops import FusionOp, OperatorOp, YieldOp
from ...support.elements import Element
from ...support.errors import TegulaError
from ...support.ir_types import spec_of
from ...support.locations import inherit_location
from ...support.patterns import apply_patterns
from ...support.programs import DEVICE, target_npu
from ...support.records import set_record
from .balance import Problem, dispatch_sizes
from .placement import NPU
from .tiling import TILING, Tiling, instruction_for, tiling_of


def transposition(rank: int) -> Transpose:
    return Transpose((*range(rank - 2), rank - 1, rank - 2))


def _applied(x: Tensor, contract: Contract) -> Tensor:
    """A constant is changed now, even if it grows, or that would be done in every run."""
    if isinstance(x.value.owner, ConstantOp):
        return x.graph.constant(contract.evaluate([x.value.owner.array])[0])
    return x.apply(contract)


def _untransposed(x: Tensor) -> Tensor | None:
    op = x.value.owner
    is_transposed = isinstance(op, OperatorOp) and op.contract == transposition(x.spec.rank)
    return x.graph.tensor(op.operands[0]) if is_transposed and isinstance(op, Operation) else None


def _parts(x: Tensor, axis: int, size: int, depth: int) -> list[Tensor]:
    """`x` in slabs of `size` along one of its last two axes, and with `depth` along the other."""
    rank, shape = x.spec.rank, list(x.shape)
    shape[axis], shape[-3 - axis] = -(-shape[axis] // size) * size, depth
    pad = Pad((0,) * rank, tuple(to - has for to, has in zip(shape, x.shape, strict=True)))
    whole, count = _applied(x, pad) if any(pad.after) else x, shape[axis] // size
    shape[axis] = size
    starts = (tuple(n * size * (at == axis % rank) for at in range(rank)) for n in range(count))
    return (
        [whole]
        if count == 1
        else [_applied(whole, Slice(tuple(shape), x, (1,) * rank)) for x in starts]
    )


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    first = parts[0]
    return first.graph.apply(Concat(axis % first.spec.rank), *parts) if parts[1:] else first


@dataclass
class PadMatmul(RewritePattern):
    module: ModuleOp

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: OperatorOp, rewriter: PatternRewriter, /) -> None:
        if DEVICE not in op.attributes:
            return
        if op.CONTRACT is not Matmul or op.attributes[DEVICE] != NPU:
            raise TegulaError(f"only a matmul can have a '{DEVICE}', which must be {NPU}")
        npu, graph = target_npu(self.module), Graph(rewriter.insert)
        a, b = map(graph.tensor, op.operands)
        tiling, columns = tiling_of(op, npu, a.element), _untransposed(b)
        is_free = columns is not None or isinstance(b.value.owner, ConstantOp)
        tiling = dataclasses.replace(tiling, b_layout=tiling.b_layout or ("row", "col")[is_free])
        last = _narrowing(op) if tiling.narrows else op
        result, (m, k) = spec_of(last.results[0]), a.shape[-2:]

        mac, batch = instruction_for(npu, a.element, tiling.instruction), math.prod(a.shape[:-2])
        problem = Problem(m, k, b.shape[-1], mac, result.element, tiling.b_layout, batch)
        rows, width = dispatch_sizes(problem, tiling, npu)
        depth, is_col = -(-k // tiling.k_mt) * tiling.k_mt, tiling.b_layout == "col"
        if is_col:
            b = _applied(b, transposition(b.spec.rank)) if columns is None else columns
        slabs = _parts(b, -2 if is_col else -1, width, depth)
        products = [
            [_product(x, y, op, tiling, result.element) for y in slabs]
            for x in _parts(a, -2, rows, depth)
        ]
        whole = _joined([_joined(row, -1) for row in products], -2)
        trimmed = whole if whole.shape == result.shape else whole.apply(Slice.leading(result.shape))
        rewriter.replace(last, [], [trimmed.value])


def _narrowing(matmul: OperatorOp) -> OperatorOp:
    user = matmul.results[0].get_user_of_unique_use()
    if not (
        isinstance(user, OperatorOp) and user.contract == Cast(spec_of(user.results[0]).element)
    ):
        raise TegulaError("a tiling that narrows needs a cast as the only user of its matmul")
    return user


def _product(a: Tensor, b: Tensor, origin: OperatorOp, tiling: Tiling, element: Element) -> Tensor:
    """One dispatch: a fusion of the matmul, B's transposition and the result's cast."""
    body = Block(arg_types=[a.value.type, b.value.type])
    x, y = map(Graph(body.add_op).tensor, body.args)
    y = y.apply(transposition(y.spec.rank)) if tiling.b_layout == "col" else y
    result = x.graph.apply(Matmul(), x, y).cast(element).value
    body.add_op(YieldOp(result))
    fusion = FusionOp([a.value, b.value], [result.type], Region(body))
    inherit_location(fusion, origin.location)
    fusion.attributes.update(origin.annotations)
    set_record(fusion, TILING, tiling)
    a.graph.insert(fusion)
    return a.graph.tensor(fusion.results[0])


@dataclass(frozen=True)
class NpuPad(ModulePass):
    """Record the tiling of each matmul on the NPU, pad it, and cut it into dispatches."""

    name = "npu-pad"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, [PadMatmul(op)])
