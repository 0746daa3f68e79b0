"""Brings each matmul that gets the NPU's GEMM design into the form that this takes.

Its operands are padded with zeros to whole steps of the array, a weight is stored column by column,
and a product that would outlast the driver's watchdog becomes several.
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
from ....dialects.ccuo.operators.shape import Concat, Slice, Transpose
from ....dialects.ccuo.ops import OperatorOp
from ....dialects.ccuo.region_ops import FusionOp, YieldOp
from ....dialects.program.module import DEVICE, target_npu
from ....dialects.program.npu_placement import DEDICATED, NPU, SECONDS
from ....dialects.program.npu_tiling import TILING, Tiling, completed, instruction_for
from ....dialects.program.size_scopes import require_static
from ....dialects.task.workload import HOST_SECONDS, OPERATIONS
from ....support.corrections.patterns import apply_patterns
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.errors import TegulaError
from ....support.ir.ir_types import spec_of
from ....support.ir.locations import blaming, inherit_location
from ....support.ir.records import get_record, set_record, to_attribute
from ....support.maths.shapes import round_up
from ....support.tensors.elements import U8, Element
from ...aie.costs.balance import Problem, Sizes, dispatch_sizes, estimate
from ...aie.costs.profitability import Option
from ...aie.costs.tiling_search import shared_tilings
from ...loop.schedule_catalog import scheduled_by_users
from ..layers import outside_fusions
from .products import PRODUCTS, problems_of, seconds_on_host, seconds_on_overlay

_LONGEST = 0.25  # Of the watchdog's time, for one product on an overlay by its rough estimate.


def transposition(rank: int) -> Transpose:
    return Transpose((*range(rank - 2), rank - 1, rank - 2))


def applied_now(x: Tensor, contract: Contract) -> Tensor:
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
    whole, count = applied_now(x, pad) if any(pad.after) else x, shape[axis] // size
    shape[axis] = size
    starts = (
        tuple(n * size if at == axis % rank else 0 for at in range(rank)) for n in range(count)
    )
    if count == 1:
        return [whole]
    return [applied_now(whole, Slice(tuple(shape), start, (1,) * rank)) for start in starts]


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    first = parts[0]
    return first.graph.apply(Concat(axis % first.spec.rank), *parts) if parts[1:] else first


def fits_gemm_design(op: OperatorOp, element: Element, npu: Npu) -> bool:
    a, b, *_ = op.operand_specs
    is_plain = op.CONTRACT is Matmul and a.element == b.element and a.count and b.count
    return bool(is_plain and npu.instruction_for(element))


def is_dedicated(op: OperatorOp, element: Element, module: ModuleOp) -> bool:
    """Whether a product with factors of this type gets the GEMM design, if it is placed.

    A user's tiling or schedule is for that, and only there is a product cut into dispatches.
    """
    if {TILING, DEDICATED} & op.attributes.keys():
        return True
    npu = target_npu(module)
    if not fits_gemm_design(op, element, npu):
        return False
    is_too_long = seconds_on_overlay(op, element, npu) > _LONGEST * npu.timing.watchdog_seconds
    return is_too_long or Matmul.name in scheduled_by_users(module, "npu")


def dedicated_option(op: OperatorOp, element: Element, module: ModuleOp) -> Option | None:
    """Its time in the GEMM design, if it gets that."""
    if not is_dedicated(op, element, module):
        return None
    npu, given = target_npu(module), get_record(op, TILING, Tiling)
    problem, *_ = problems_of(op, element, npu)
    with blaming(op):
        tiling = given or shared_tilings([problem], npu)[problem.instruction]
        seconds = design_seconds(problem, completed(tiling, npu, problem.instruction.input), npu)
    return Option(0, seconds, (given, problem.instruction), alone=True)


def design_seconds(problem: Problem, tiling: Tiling, npu: Npu) -> float:
    """Without the dispatch."""
    return float(estimate(problem, Sizes.of(tiling), npu).seconds) - npu.timing.dispatch_seconds


@dataclass
class PadMatmul(RewritePattern):
    npu: Npu
    matmuls: set[Operation]
    shared: dict[MatrixInstruction, Tiling]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: OperatorOp, rewriter: PatternRewriter, /) -> None:
        if op not in self.matmuls:
            return
        problem, tiling = self._problem(op)
        last = _narrowing(op) if tiling.narrows else op
        graph = Graph(lambda new: rewriter.insert(new, InsertPoint.before(last)), op.location)
        a, b = map(graph.tensor, op.operands)
        m, n = dispatch_sizes(problem, tiling, self.npu)
        depth, is_col = round_up(problem.k, tiling.k_mt), tiling.b_layout == "col"
        if is_col:
            b = _untransposed(b) or applied_now(b, transposition(b.spec.rank))
        slabs, strips = _parts(b, -2 if is_col else -1, n, depth), _parts(a, -2, m, depth)
        count = len(strips) * len(slabs)
        seconds = design_seconds(dataclasses.replace(problem, m=m, n=n), tiling, self.npu)
        workload = {
            OPERATIONS: to_attribute(problem.operations // count),  # Padding is not counted.
            SECONDS: to_attribute(seconds),
            HOST_SECONDS: to_attribute(seconds_on_host(op, self.npu) / count),
        }
        rows: list[Tensor] = []
        for x in strips:
            products: list[Tensor] = []
            for y in slabs:
                fusion = _product(x, y, op, tiling, problem.output)
                fusion.attributes.update(workload)
                products += graph.add(fusion)
            rows.append(_joined(products, -1))
        whole, shape = _joined(rows, -2), spec_of(op.results[0]).shape
        trimmed = whole if whole.shape == shape else whole.apply(Slice.leading(shape))
        rewriter.replace(last, [], [trimmed.value])
        if last is not op:
            rewriter.erase(op)

    def _problem(self, op: OperatorOp) -> tuple[Problem, Tiling]:
        (a, _), b = op.operand_specs, Graph(lambda _: None).tensor(op.operands[1])
        (problem,) = problems_of(op, a.element, self.npu)
        given = get_record(op, TILING, Tiling) or self.shared[problem.instruction]
        name = given.instruction or problem.instruction.name
        tiling = completed(dataclasses.replace(given, instruction=name), self.npu, a.element)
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
    a: Tensor, b: Tensor, origin: OperatorOp, tiling: Tiling, element: Element
) -> FusionOp:
    """One dispatch: a fusion of the matmul, B's transposition, and the cast that narrows."""
    body = Block(arg_types=[a.value.type, b.value.type])
    x, y = map(Graph(body.add_op).tensor, body.args)
    y = y.apply(transposition(y.spec.rank)) if tiling.b_layout == "col" else y
    body.add_op(YieldOp(result := x.graph.apply(origin.contract, x, y).cast(element).value))
    fusion = FusionOp([a.value, b.value], [result.type], Region(body))
    inherit_location(fusion, origin.location)
    fusion.attributes.update(origin.annotations)
    fusion.attributes.pop(DEDICATED, None)
    set_record(fusion, TILING, tiling)
    return fusion


@dataclass(frozen=True)
class NpuPad(ModulePass):
    """Pad the matmuls that get the NPU's GEMM design, and cut them into dispatches.

    Those are the ones with an `npu.tiling`, a user's schedule or `npu.dedicated`, and any that
    would outlast the watchdog. Those without a tiling share the one that is best for them all.
    """

    name = "npu-pad"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        operators = (x for x in outside_fusions(op) if isinstance(x, OperatorOp))
        if not (placed := [x for x in operators if DEVICE in x.attributes]):
            return
        require_static(op, "an NPU")
        npu, problems, matmuls = target_npu(op), list[Problem](), set[Operation]()
        for product in placed:
            with blaming(product):
                if product.CONTRACT not in PRODUCTS or product.attributes[DEVICE] != NPU:
                    which = "only a matmul or another product can have a"
                    raise TegulaError(f"{which} '{DEVICE}', which must be {NPU}")
                if not all(spec.count for spec in product.operand_specs[:2]):
                    raise TegulaError("the NPU cannot multiply an empty matrix")
                element = product.operand_specs[0].element
                if product.CONTRACT is Matmul and element != U8:
                    instruction_for(npu, element)
                if not is_dedicated(product, element, op):
                    continue
                if not fits_gemm_design(product, element, npu):
                    raise TegulaError("the NPU's GEMM design takes only a matmul of i8 or of bf16")
                matmuls.add(product)
                if TILING not in product.attributes:
                    problems += problems_of(product, element, npu)
        apply_patterns(op, [PadMatmul(npu, matmuls, shared_tilings(problems, npu))])
