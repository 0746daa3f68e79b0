"""Has a launch use the kernel of others, where that only also stores a converted copy.

In a stack of layers, each hands its result to the next in two types. The last has no next, and
would take a kernel of its own, for which a core's program memory may have no room.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ....dialects.ccuo.operators.casts import Cast
from ....dialects.ccuo.operators.shape import Reshape
from ....dialects.ccuo.ops import OperatorOp
from ....dialects.ccuo.region_ops import FusionOp
from ....dialects.program.npu_overlay import OVERLAY
from ....support.ir.rewriting import signature_of
from ....support.ir.watching import each_rewrite
from ..grouping import operands_first
from ..layers import outside_fusions

_LEAST_SHARERS = 2  # With fewer, the copy would be a large part of a model's time.


@dataclass(frozen=True)
class _Computation:
    """One result of a launch. Equal `form`s compute the same from their `inputs`."""

    launch: Operation
    result: int
    form: Hashable
    inputs: Sequence[SSAValue]


def _computation(launch: Operation, result: int, ops: Sequence[Operation]) -> _Computation:
    inputs = list(dict.fromkeys(x for op in ops for x in op.operands if x.owner not in ops))
    number = {x: n for n, x in enumerate([*inputs, *(x for op in ops for x in op.results)])}
    steps = ((signature_of(op), *map(number.get, op.operands)) for op in ops)
    form = frozenset(launch.attributes.items() if isinstance(launch, FusionOp) else ()), *steps
    return _Computation(launch, result, (form, *(x.type for x in inputs)), inputs)


def _main_result(launch: OperatorOp | FusionOp) -> _Computation | None:
    """That of which any others are only conversions."""
    if isinstance(launch, OperatorOp):
        return None if launch.results[1:] else _computation(launch, 0, [launch])
    *body, _ = launch.block.ops
    for position, value in enumerate(launch.yielded):
        ops = operands_first([value], set(body))
        others = (op for op in body if op not in ops)
        if ops and all(isinstance(x, OperatorOp) and x.CONTRACT in (Cast, Reshape) for x in others):
            found = _computation(launch, position, ops)
            return found if len(found.inputs) == len(launch.operands) else None
    return None


def _replace(lone: _Computation, shared: _Computation) -> None:
    def outside(value: SSAValue) -> SSAValue:
        if isinstance(lone.launch, FusionOp) and isinstance(value, BlockArgument):
            return lone.launch.operands[value.index]
        return value

    given = dict(zip(shared.inputs, map(outside, lone.inputs), strict=True))
    copy = shared.launch.clone()
    copy.operands = [given[argument] for argument in shared.launch.regions[0].block.args]
    for op in copy.walk():
        op.location = lone.launch.location
    Rewriter.replace_op(lone.launch, copy, [copy.results[shared.result]])


@dataclass(frozen=True)
class NpuReuseKernels(ModulePass):
    """Replace a lone launch by a fusion that several others are, if that only adds a conversion.

    The converted copy is not used. A module that has no `npu.overlay` stays as it is.
    """

    name = "npu-reuse-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = outside_fusions(op) if OVERLAY in op.attributes else ()
        launches = (x for x in ops if isinstance(x, OperatorOp | FusionOp))
        alike = defaultdict[Hashable, list[_Computation]](list)
        for computation in filter(None, map(_main_result, launches)):
            alike[computation.form].append(computation)
        pairs: dict[Operation, tuple[_Computation, _Computation]] = {}
        for group in alike.values():
            lone = [x for x in group if len(x.launch.results) == 1]
            sharers = [x for x in group if x not in lone]
            if len(lone) == 1 and len(sharers) >= _LEAST_SHARERS:
                pairs[lone[0].launch] = lone[0], sharers[0]
        for launch in each_rewrite("launch", pairs):
            _replace(*pairs[launch])
