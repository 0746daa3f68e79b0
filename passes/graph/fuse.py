"""Groups operators into fusions, each of which becomes one kernel.

A fusion is one nest, or several that hand their results on within the kernel: a chain of
reductions, or a contraction with the norm before it and the rope or the pooling after it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects.ccuo.contract import Fusion
from ...dialects.ccuo.operators.borders import Pad
from ...dialects.ccuo.operators.casts import Cast
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.operators.patches import SlidingWindows
from ...dialects.ccuo.operators.shape import Concat, Transpose
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import DIVISIBLE, FusionOp, IfOp, WhileOp
from ...dialects.program.module import DEVICE, functions
from ...dialects.program.npu_placement import may_use_overlay
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in, used_by
from ...support.ir.watching import each_rewrite, explain
from ...support.sizes import typical
from ..loop.schedule_catalog import PARAMETERS, scheduled_by_users
from .editing import graph_before
from .grouping import dissolve, replace_by_fusion, sort_topologically
from .nests import (
    MASKED,
    MAX_NEST_OPS,
    VIEWS,
    Nest,
    Nesting,
    frame_of,
    fusion_class,
    masked_pad,
    reduces_windows,
)
from .rules import Switched

_MOST_STAGES = 8
_MOST_PARTS = MAX_NEST_OPS - 1  # Of one concatenation; each may then bring a view into its kernel.
_FEWEST_BUFFERS = 3  # Those of a binary operator.
_FEW_CHANNELS = 8
_CHAINED = Fusion.REDUCTION, Fusion.LIGHT


def _class_of(op: Operation) -> Fusion | None:
    """What is on another device stays by itself, unless that is an NPU's overlay."""
    return fusion_class(op) if may_use_overlay(op) else None


def _is_matmul(op: Operation) -> bool:
    return isinstance(op, OperatorOp) and op.CONTRACT is Matmul


def _is_read_in_windows(op: Operation) -> bool:
    """Whether all its users take windows of it, directly or through other views."""
    users = [use.operation for use in op.results[0].uses]
    return bool(users) and all(
        isinstance(user, OperatorOp)
        and _class_of(user) in VIEWS
        and (user.CONTRACT is SlidingWindows or _is_read_in_windows(user))
        for user in users
    )


def _input_conversions(matmul: Operation) -> list[Operation]:
    """The casts and transpositions that make an input the image of a first convolution.

    With few channels they cost little in its loads, and the input's rows are whole words.
    """
    chain, x = list[OperatorOp](), matmul.operands[0]
    while isinstance(op := x.owner, OperatorOp) and x.has_one_use():
        if _class_of(op) not in VIEWS and op.CONTRACT is not Cast:
            break
        chain.insert(0, op)
        x = op.operands[0]
    conversions = list(takewhile(lambda op: op.CONTRACT in (Cast, Transpose), chain))
    following = [op for op in chain[len(conversions) :] if not masked_pad(op)]
    if not (isinstance(x.owner, Block) and any(op.CONTRACT is SlidingWindows for op in following)):
        return []
    channels = spec_of(following[0].operands[0]).shape[-1]
    return list(conversions) if typical(channels) < _FEW_CHANNELS else []


def _divide(fusion: FusionOp) -> None:
    """Of several contractions in one kernel, none gets a schedule of its own."""
    if fusion.attributes.pop(DIVISIBLE, None) is None:
        return
    if sum(fusion_class(op) == Fusion.CONTRACTION for op in fusion.block.ops) > 1:
        explain(fusion, "this fusion is divided, so that each anchor gets a schedule of its own")
        dissolve(fusion)


def _split(concat: OperatorOp, width: int) -> None:
    """Make a tree of a wide concatenation. The analysis of a kernel is quadratic in its nests."""
    while len(parts := concat.operands) > width:
        groups = [parts[n : n + width] for n in range(0, len(parts), width)]
        graph = graph_before(concat)
        joined = (graph.apply(concat.contract, *map(graph.tensor, group)) for group in groups)
        concat.operands = [x.value for x in joined]


class _Chains:
    """Joins nests. An operator in `apart` has a schedule of its user's, and so its own kernel."""

    def __init__(self, nesting: Nesting, apart: Iterable[str]) -> None:
        self._nesting, self._apart = nesting, set(apart)
        self._chain_of = {nest: [nest] for nest in nesting.nests}
        self._maker = {result: nest for nest in self._chain_of for result in nest.results}

    @property
    def chains(self) -> list[list[Nest]]:
        return [chain for nest, chain in self._chain_of.items() if nest is chain[-1]]

    def join_windows(self) -> None:
        """A reduction of windows follows the matmul whose image only it reads.

        A schedule can then compute that image in bands, which stay in the cache.
        """
        for nest in (each for each in self._chain_of if _is_matmul(each.own[0])):
            user, *others = self._consumers(nest) or [None]
            if others or not user or not reduces_windows(user.own[0]):
                continue
            if len(self._chain_of[user]) == 1 and self._is_open([nest], user):
                self._join([nest], [user])

    def join_users(self) -> None:
        """A nest goes before its users if they are all in one chain."""
        for nest in [each for each, chain in reversed(self._chain_of.items()) if len(chain) == 1]:
            first, *others = self._consumers(nest) or [None]
            if first and self._are_together(first, others) and self._may_lead(nest, first):
                self._join([nest], self._chain_of[first])

    def join_contractions(self) -> None:
        """A light nest goes after a contraction, if it needs nothing that could depend on that."""
        order = {nest: position for position, nest in enumerate(self._chain_of)}
        for nest, chain in self._chain_of.items():
            if nest.kind != Fusion.LIGHT or len(chain) > 1:
                continue
            makers = (self._maker[x] for x in nest.inputs if x in self._maker)
            maker = max(makers, key=order.__getitem__, default=None)
            before = self._chain_of[maker] if maker and maker.kind == Fusion.CONTRACTION else []
            if before and self._is_open(before, nest) and not self._is_reached(nest, before):
                self._join(before, [nest])

    def _is_reached(self, nest: Nest, chain: list[Nest]) -> bool:
        """Whether something outside the chain needs its results, and is needed by the nest."""
        own = {result for each in chain for result in each.results}
        waiting, seen = [*nest.inputs - own, *self._sizes_of(nest.ops)], set[SSAValue]()
        while waiting:
            if (value := waiting.pop()) in own:
                return True
            if value not in seen and isinstance(op := value.owner, Operation):
                seen.add(value)
                others = self._chain_of[self._maker[value]] if value in self._maker else []
                waiting += [x for each in others for x in each.inputs] or used_by(op)
                waiting += self._sizes_of([x for each in others for x in each.ops] or [op])
        return False

    def _sizes_of(self, ops: Iterable[Operation]) -> list[SSAValue]:
        """The tensors whose values they use as sizes."""
        return [x.value for op in ops for x in self._nesting.bindings.needed_by(op)]

    def _consumers(self, nest: Nest) -> list[Nest | None]:
        return list({each for x in nest.results for each in self._nesting.consumers(x)} - {nest})

    def _are_together(self, first: Nest, others: list[Nest | None]) -> bool:
        return all(each in self._chain_of[first] for each in others)

    def _may_lead(self, nest: Nest, user: Nest) -> bool:
        chain = self._chain_of[user]
        is_anchored = any(each.kind in (*_CHAINED, Fusion.CONTRACTION) for each in chain)
        is_useful = nest.kind in _CHAINED or (nest.kind == Fusion.POINTWISE and is_anchored)
        return is_useful and self._is_open(chain, nest)

    def _is_open(self, chain: list[Nest], nest: Nest) -> bool:
        nests = [*chain, nest]
        anchors = [op for each in nests if isinstance(op := each.own[0], OperatorOp)]
        own = [op for each in nests for op in each.own]
        is_small = len(nests) <= _MOST_STAGES and sum(len(x.ops) for x in nests) <= 2 * MAX_NEST_OPS
        return (
            is_small
            and self._nesting.fits(own, [op for each in nests for op in each.inlined])
            and not any(each.kind in (Fusion.ANCHOR, Fusion.REVISITING) for each in nests)
            and not any(op.CONTRACT.name in self._apart for op in anchors)
            and not any(
                PARAMETERS in op.attributes and op.CONTRACT.fusion in _CHAINED for op in anchors
            )
        )

    def _join(self, first: list[Nest], second: list[Nest]) -> None:
        self._chain_of.update(dict.fromkeys(chain := [*first, *second], chain))


def _results(chain: list[Nest], nesting: Nesting) -> list[SSAValue]:
    made = (result for nest in chain for result in nest.results)
    return [x for x in made if nesting.consumers(x).difference(chain) or not x.uses]


@dataclass(frozen=True)
class FuseOperators(Switched):
    """Group operators into `ccuo.fusion` regions, as their contracts allow.

    The rules are `epilogues` and `prologues`, which join an anchor's stores and loads; `pads`, by
    which a store goes to the interior of a pad; `chains`, by which nests go before their users; and
    `sequels`, by which they follow a contraction. With `mask_pads`, the padding of a convolution or
    a pooling is never stored: each load of a window has a mask. With `max_buffers`, no group grows
    beyond that many operands and results.
    """

    name = "fuse"
    mask_pads: bool = False
    max_buffers: int | None = None

    @classmethod
    def rule_names(cls) -> list[str]:
        return ["epilogues", "prologues", "pads", "chains", "sequels"]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.max_buffers is not None and self.max_buffers < _FEWEST_BUFFERS:
            problem = f"max-buffers must be at least {_FEWEST_BUFFERS}, but is {self.max_buffers}"
            raise TegulaError(problem)
        apart = scheduled_by_users(op)
        for function in functions(op):
            for fusion in ops_in(function, FusionOp):
                _divide(fusion)
            owners = [x for x in function.walk() if isinstance(x, FuncOp | IfOp | WhileOp)]
            for block in (b for owner in owners for region in owner.regions for b in region.blocks):
                self._fuse(block, apart)

    def _fuse(self, block: Block, apart: Iterable[str]) -> None:
        width = min(self.max_buffers - 1, _MOST_PARTS) if self.max_buffers else _MOST_PARTS
        for op in list(block.ops):
            if isinstance(op, OperatorOp) and op.CONTRACT is Concat and _class_of(op):
                _split(op, width)
            is_frame = self.mask_pads and _class_of(op) and frame_of(op)
            if is_frame and Pad.name not in apart and _is_read_in_windows(op):
                op.attributes[MASKED] = UnitAttr()
            if self.mask_pads and _is_matmul(op) and _class_of(op) and DEVICE in op.attributes:
                for conversion in _input_conversions(op):
                    conversion.attributes[MASKED] = UnitAttr()
        inlining = {rule: rule not in self.skip for rule in ("epilogues", "prologues")}
        pads = "pads" not in self.skip and Pad.name not in apart
        nesting = Nesting(
            list(block.ops), _class_of, (), pads=pads, max_buffers=self.max_buffers, **inlining
        )
        joined = _Chains(nesting, apart)
        if "sequels" not in self.skip:
            joined.join_windows()
        if "chains" not in self.skip:
            joined.join_users()
        if "sequels" not in self.skip:
            joined.join_contractions()
        groups = {
            chain[-1].own[-1]: (members, _results(chain, nesting))
            for chain in reversed(joined.chains)
            if len(members := {op for nest in chain for op in nest.ops}) > 1
        }
        for last in each_rewrite("group", list(groups)):
            if last.parent:  # A view is gone once all its users' fusions have copies of it.
                replace_by_fusion(last, *groups[last])
        sort_topologically(block)
