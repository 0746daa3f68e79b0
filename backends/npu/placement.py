"""Decides which operators run on the array, and pads them to whole steps of it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.operators.shape import Pad, Slice
from ...dialects.ccuo.ops import FusionOp, OperatorOp, build
from ...passes.graph.precision import has_weight
from ...support.errors import TegulaError
from ...support.patterns import apply_patterns
from ...support.programs import DEVICE, target_npu
from ...support.records import set_record
from ...support.rewriting import ops_in
from ...support.watching import explain
from .tiling import TILING, instruction_for, tiling_of

NPU = StringAttr("npu")


@dataclass(frozen=True)
class NpuPlace(ModulePass):
    """Put on the NPU each matmul with a weight, if the cores have an instruction for its type."""

    name = "npu-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        npu = target_npu(op)
        for matmul in ops_in(op, OperatorOp):
            if matmul.CONTRACT is not Matmul or isinstance(matmul.parent_op(), FusionOp):
                continue
            a, b = matmul.operand_specs
            if DEVICE in matmul.attributes:
                continue
            if not has_weight(matmul):
                explain(matmul, "this matmul stays on the host: neither operand is a weight")
            elif not npu.instruction_for(a.element) or a.element != b.element:
                types = " by ".join(dict.fromkeys([a.element.name, b.element.name]))
                explain(
                    matmul, f"this matmul stays on the host: {npu.name} cannot multiply {types}"
                )
            elif a.count and b.count:
                matmul.attributes[DEVICE] = NPU


def _padded(x: Tensor, rows: int, columns: int) -> Tensor:
    """`x` with zeros that make its last axes multiples of these."""
    none = (0,) * x.spec.rank
    pad = Pad(none, (*none[2:], -x.shape[-2] % rows, -x.shape[-1] % columns))
    if pad.after == none:
        return x
    if isinstance(x.value.owner, ConstantOp):  # Larger, but it would be padded for every run.
        return x.graph.constant(pad.evaluate([x.value.owner.array])[0])
    return x.apply(pad)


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
        tiling = tiling_of(op, instruction_for(npu, op.operand_specs[0].element))
        set_record(op, TILING, tiling)
        (a, b), (m, k, n) = map(graph.tensor, op.operands), tiling.block(npu)
        operands = [_padded(a, m, k).value, _padded(b, k, n).value]
        if operands == list(op.operands):
            return
        whole = rewriter.insert(build(Matmul(), operands))
        whole.attributes.update(op.annotations)
        shape, result = (*a.shape[:-1], b.shape[-1]), graph.tensor(whole.results[0])
        trimmed = result if result.shape == shape else result.apply(Slice.leading(shape))
        rewriter.replace(op, [], [trimmed.value])


@dataclass(frozen=True)
class NpuPad(ModulePass):
    """Record the tiling of each matmul on the NPU, and pad it with zeros to whole tiles."""

    name = "npu-pad"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, [PadMatmul(op)])
