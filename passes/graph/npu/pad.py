"""Brings each matmul on the NPU into the form that its design takes.

Its operands are padded with zeros to whole steps of the array, a weight is stored column by column,
its epilogue joins it, and a product that would outlast the driver's watchdog becomes several.
"""

import dataclasses
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ....dialects.ccuo.constants import ConstantOp
from ....dialects.ccuo.contract import Contract
from ....dialects.ccuo.graph import Graph, Tensor
from ....dialects.ccuo.operators.borders import Pad
from ....dialects.ccuo.operators.casts import Cast
from ....dialects.ccuo.operators.linear import Matmul
from ....dialects.ccuo.operators.shape import Broadcast, Concat, Slice, Transpose
from ....dialects.ccuo.ops import OperatorOp
from ....dialects.ccuo.region_ops import FusionOp, YieldOp
from ....dialects.program.module import DEVICE, target_npu
from ....dialects.program.npu_tiling import TILING, Tiling, completed, instruction_for
from ....dialects.program.size_scopes import require_static
from ....dialects.task.workload import OPERATIONS
from ....support.corrections.patterns import apply_patterns
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.errors import TegulaError
from ....support.ir.ir_types import spec_of
from ....support.ir.locations import blaming, inherit_location, joint_location
from ....support.ir.records import get_record, set_record, to_attribute
from ....support.ir.rewriting import ops_in
from ....support.maths.shapes import round_up
from ....support.tensors.elements import Element
from ...aie.costs.balance import Problem, Sizes, dispatch_sizes
from ...aie.costs.tiling_search import has_room_for_epilogue, lent_bytes, shared_tilings
from .epilogue import BroadcastVector, Epilogue, epilogue_of
from .place import FORCE_NPU, NPU, problems_of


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
    shape[axis], shape[-3 - axis] = round_up(shape[axis], size), depth
    pad = Pad((0,) * rank, tuple(to - has for to, has in zip(shape, x.shape, strict=True)))
    whole, count = _applied(x, pad) if any(pad.after) else x, shape[axis] // size
    shape[axis] = size
    starts = (
        tuple(n * size if at == axis % rank else 0 for at in range(rank)) for n in range(count)
    )
    if count == 1:
        return [whole]
    return [_applied(whole, Slice(tuple(shape), start, (1,) * rank)) for start in starts]


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    first = parts[0]
    return first.graph.apply(Concat(axis % first.spec.rank), *parts) if parts[1:] else first


def _vector_parts(x: Tensor, axis: int, extent: int, size: int) -> list[Tensor]:
    """One for each slab of C, as a row or a column."""
    line = x.reshape((x.spec.count,))
    line = _applied(line, Broadcast((extent,))) if x.spec.count != extent else line
    return _parts(line.reshape((1, extent) if axis == -1 else (extent, 1)), axis, size, 1)


@dataclass
class PadMatmul(RewritePattern):
    npu: Npu
    shared: dict[MatrixInstruction, Tiling]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: OperatorOp, rewriter: PatternRewriter, /) -> None:
        if DEVICE not in op.attributes:
            return
        problem, tiling = self._problem(op)
        last, epilogue = op, Epilogue([op], {})
        if tiling.narrows:
            last = _narrowing(op)
        elif not tiling.is_gemv and has_room_for_epilogue(problem, Sizes.of(tiling), self.npu):
            last = (epilogue := epilogue_of(op)).ops[-1]
        location = joint_location(epilogue.ops)
        graph = Graph(lambda new: rewriter.insert(new, InsertPoint.before(last)), location)
        a, b = map(graph.tensor, op.operands)
        sizes = dispatch_sizes(problem, tiling, self.npu)
        depth, is_col = round_up(problem.k, tiling.k_mt), tiling.b_layout == "col"
        shape = spec_of(op.results[0]).shape
        if is_col:
            b = _untransposed(b) or _applied(b, transposition(b.spec.rank))
        slabs = _parts(b, -2 if is_col else -1, sizes[-1], depth)
        lines = {
            x: _vector_parts(graph.tensor(x.source), x.axis, shape[x.axis], sizes[x.axis])
            for x in epilogue.vectors
        }
        strips, rows = _parts(a, -2, sizes[-2], depth), list[Tensor]()
        useful = sum(each.contract.operations(each.operand_specs) for each in epilogue.ops)
        count = to_attribute(useful // (len(strips) * len(slabs)))  # Padding is not counted.
        for down, x in enumerate(strips):
            products: list[Tensor] = []
            for across, y in enumerate(slabs):
                vectors = {v: parts[(down, across)[v.axis]] for v, parts in lines.items()}
                fusion = _product(x, y, vectors, epilogue, tiling, problem.output)
                fusion.attributes[OPERATIONS] = count
                products += graph.add(fusion)
            rows.append(_joined(products, -1))
        whole = _joined(rows, -2)
        trimmed = whole if whole.shape == shape else whole.apply(Slice.leading(shape))
        rewriter.replace(last, [], [trimmed.reshape(spec_of(last.results[0]).shape).value])
        for dead in reversed(epilogue.ops[: -1 if last in epilogue.ops else None]):
            rewriter.erase(dead)

    def _problem(self, op: OperatorOp) -> tuple[Problem, Tiling]:
        (a, _), b = op.operand_specs, Graph(lambda _: None).tensor(op.operands[1])
        (problem,) = problems_of(op, a.element, self.npu)
        given = get_record(op, TILING, Tiling) or self.shared[problem.instruction]
        tiling = completed(given, self.npu, a.element)
        is_free = _untransposed(b) is not None or isinstance(b.value.owner, ConstantOp)
        if not tiling.b_layout:
            tiling = dataclasses.replace(tiling, b_layout="col" if is_free else "row")
        instruction = instruction_for(self.npu, a.element, tiling.instruction)
        output = spec_of((_narrowing(op) if tiling.narrows else op).results[0]).element
        chosen = {"instruction": instruction, "output": output, "b_layout": tiling.b_layout}
        return dataclasses.replace(problem, **chosen), tiling


def _narrowing(matmul: OperatorOp) -> OperatorOp:
    user = matmul.results[0].get_user_of_unique_use()
    if not (
        isinstance(user, OperatorOp) and user.contract == Cast(spec_of(user.results[0]).element)
    ):
        raise TegulaError("a tiling that narrows needs a cast as the only user of its matmul")
    return user


def _product(
    a: Tensor,
    b: Tensor,
    vectors: dict[BroadcastVector, Tensor],
    epilogue: Epilogue,
    tiling: Tiling,
    element: Element,
) -> FusionOp:
    """One dispatch: a fusion of the matmul, B's transposition, and the epilogue or the cast."""
    operands, origin = [x.value for x in (a, b, *vectors.values())], epilogue.ops[0]
    body = Block(arg_types=[operand.type for operand in operands])
    x, y, *lines = map(Graph(body.add_op).tensor, body.args)
    y = y.apply(transposition(y.spec.rank)) if tiling.b_layout == "col" else y
    c = epilogue.applied(x.graph.apply(Matmul(), x, y), dict(zip(vectors, lines, strict=True)))
    body.add_op(YieldOp(result := c.cast(element).value))
    fusion = FusionOp(operands, [result.type], Region(body))
    inherit_location(fusion, origin.location)
    fusion.attributes.update(origin.annotations)
    set_record(fusion, TILING, tiling)
    return fusion


@dataclass(frozen=True)
class NpuPad(ModulePass):
    """Give the NPU's matmuls a tiling and their epilogues, pad them, and cut them into dispatches.

    Those without a tiling share the one that is best for them all.
    """

    name = "npu-pad"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (placed := [x for x in ops_in(op, OperatorOp) if DEVICE in x.attributes]):
            return
        require_static(op, "an NPU")
        npu, problems = target_npu(op), list[Problem]()
        for matmul in placed:
            with blaming(matmul):
                if matmul.CONTRACT is not Matmul or matmul.attributes[DEVICE] != NPU:
                    raise TegulaError(f"only a matmul can have a '{DEVICE}', which must be {NPU}")
                if not all(spec.count for spec in matmul.operand_specs):
                    raise TegulaError("the NPU cannot multiply an empty matrix")
                own = problems_of(matmul, matmul.operand_specs[0].element, npu)
                if TILING not in matmul.attributes:
                    problems += own
        reserved = lent_bytes(npu) if FORCE_NPU in op.attributes else 0
        apply_patterns(op, [PadMatmul(npu, shared_tilings(problems, npu, reserved))])
