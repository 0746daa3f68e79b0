"""Divides mixtures of experts among devices: rank r of their tensors is the cluster's device r."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.transforms.dead_code_elimination import dce

from ....dialects.ccuo.devices import CallOp
from ....dialects.ccuo.graph import Graph, Tensor
from ....dialects.ccuo.operators.experts import MoeCombine, MoeDispatch, MoeFfn, TopkSoftmax
from ....dialects.ccuo.operators.grouped import GroupedMatmul
from ....dialects.ccuo.operators.linear import Matmul
from ....dialects.ccuo.operators.rearranging import sliced
from ....dialects.ccuo.operators.shape import Concat, Slice
from ....dialects.ccuo.ops import OperatorOp
from ....dialects.program.module import entry_point
from ....support.devices.cluster import Cluster
from ....support.devices.npu import NPUS, npu_named
from ....support.errors import TegulaError
from ....support.ir.locations import naming
from ....support.ir.rewriting import ops_in, used_by
from ....support.ir.watching import each_rewrite, remark
from ....support.tensors.elements import Element
from ..grouping import sort_topologically
from . import token_routing
from .sharding import Parts, Ranks


class _Route(NamedTuple):
    """What it takes to send rows back the way they came. A device packed `packed` rows."""

    outgoing: Parts
    incoming: Parts
    places: Parts
    packed: int
    received: int


class _Partition:
    def __init__(self, module: ModuleOp, cluster: Cluster, block: Block) -> None:
        self._cluster, self._block = cluster, block
        self._graph = Graph(block.add_op)
        self._ranks = Ranks(module, list(cluster.devices), self._graph)
        self._count = len(cluster.devices)
        self._routes: dict[SSAValue, _Route] = {}  # By the slots of their dispatch.
        self._said: set[tuple[str, Element]] = set()

    def run(self) -> None:
        rewrites = {MoeFfn: self._ffn, MoeDispatch: self._dispatch, MoeCombine: self._combine}
        for kind, rewrite in rewrites.items():
            own = [x for x in self._block.ops if isinstance(x, OperatorOp) and x.CONTRACT is kind]
            for op in each_rewrite(kind.name, own):
                with naming(op):
                    rewrite(op)

    def _write_before(self, op: Operation) -> list[Tensor]:
        """Gives its operands."""
        self._graph.insert = lambda new: Rewriter.insert_op(new, InsertPoint.before(op))
        self._graph.location = op.location
        return list(map(self._graph.tensor, op.operands))

    def _require_ranks(self, x: Tensor) -> None:
        if x.shape[0] != self._count:
            raise TegulaError(f"has {x.shape[0]} ranks, but the cluster has {self._count} devices")

    def _ffn(self, op: OperatorOp) -> None:
        """Its ranks mean nothing to its result, so the tokens and the experts are dealt anew.

        Copies of the last token even out the shares. They displace none, and wake no other expert.
        """
        contract, (x, logits, *matrices) = op.contract, self._write_before(op)
        assert isinstance(contract, MoeFfn)
        count, tokens, experts = self._count, x.shape[0] * x.shape[1], logits.shape[2]
        if experts % count:
            raise TegulaError(f"has {experts} experts, which {count} devices cannot share equally")
        extra = -tokens % count

        def dealt(rows: Tensor) -> Tensor:
            flat = rows.reshape((tokens, width := rows.shape[2]))
            padded = (
                self._graph.apply(Concat(0), flat, *[sliced(flat, 0, tokens - 1, 1)] * extra)
                if extra
                else flat
            )
            return padded.reshape((count, (tokens + extra) // count, width))

        shares = (each.reshape((count, experts // count, *each.shape[2:])) for each in matrices)
        y = contract.decompose([dealt(x), dealt(logits), *shares])
        y = sliced(y.reshape((tokens + extra, x.shape[2])), 0, 0, tokens).reshape(x.shape)
        Rewriter.replace_op(op, [], [y.value])

    def _topk(self, op: OperatorOp) -> None:
        ranks, (logits,) = self._ranks, self._write_before(op)
        results = ranks.on_each(
            "choose", partial(token_routing.choose, op.contract), ranks.parts(logits)
        )
        Rewriter.replace_op(op, [], [ranks.whole(parts).value for parts in results])

    def _dispatch(self, op: OperatorOp) -> None:
        ranks, contract, chooser = self._ranks, op.contract, op.operands[1].owner
        assert isinstance(contract, MoeDispatch)
        self._require_ranks(self._graph.tensor(op.operands[0]))
        if isinstance(chooser, OperatorOp) and chooser.CONTRACT is TopkSoftmax:
            self._topk(chooser)
        x, choices = map(ranks.parts, self._write_before(op))
        height = self._graph.tensor(op.results[0]).shape[1]
        packed, offered, places = ranks.on_each(
            "pack", partial(token_routing.pack, contract), x, choices
        )
        route = partial(token_routing.route, min(contract.capacity, height), height)
        outgoing, incoming, counts, slots, places = ranks.on_each(
            "route", route, ranks.gathered(offered), ranks.numbers(), choices, places
        )
        rows = ranks.exchanged(packed, outgoing, incoming, height)
        results = rows, counts, slots
        wholes = [ranks.whole(parts).value for parts in results]
        self._routes[wholes[2]] = _Route(outgoing, incoming, places, packed[0].shape[0], height)
        Rewriter.replace_op(op, [], wholes)
        self._follow(dict(zip(wholes, results, strict=True)))

    def _follow(self, wholes: dict[SSAValue, Parts]) -> None:
        """What is made from one rank's slice of these, and from no more of them, goes with it."""
        rank_of = dict[SSAValue, int | None].fromkeys(wholes)  # None stands for several.
        groups = defaultdict[int, list[Operation]](list)
        for op in list(self._block.ops):
            met = {rank_of[value] for value in used_by(op) if value in rank_of}
            if met and op.operands[0] in wholes and (rank := self._rank_sliced(op)) is not None:
                self._write_before(op)
                part = token_routing.with_rank_axis(wholes[op.operands[0]][rank]).value
                Rewriter.replace_op(op, [], [part])
                rank_of[part] = rank
            elif met:
                rank = met.pop() if len(met) == 1 and isinstance(op, OperatorOp) else None
                rank_of.update(dict.fromkeys(op.results, rank))
                if rank is not None:
                    groups[rank].append(op)
        for rank, ops in groups.items():
            self._write_before(ops[-1])
            self._ranks.move("experts", ops, device := self._ranks.devices[rank])
            self._remark_on_types(ops, self._cluster.devices[device].kind)
            for op in reversed(ops):
                Rewriter.erase_op(op)
        sort_topologically(self._block)

    def _rank_sliced(self, op: Operation) -> int | None:
        if not isinstance(op, OperatorOp) or not isinstance(cut := op.contract, Slice):
            return None
        (whole,), (rank, *starts) = op.operand_specs, cut.starts
        is_one = cut.shape == (1, *whole.shape[1:]) and not any(starts)
        return rank if is_one and set(cut.steps[1:]) <= {1} else None

    def _remark_on_types(self, ops: Sequence[Operation], kind: str) -> None:
        for op in ops if kind in NPUS else ():
            if isinstance(op, OperatorOp) and op.CONTRACT in (GroupedMatmul, Matmul):
                element = op.operand_specs[0].element
                if (
                    not npu_named(kind).instruction_for(element)
                    and (kind, element) not in self._said
                ):
                    self._said.add((kind, element))
                    remark(op, f"{kind} cannot multiply {element}, so the CPU beside it does")

    def _combine(self, op: OperatorOp) -> None:
        """Slots that are not a dispatch's may name any row, so then each device gets them all."""
        ranks, (rows, slots, weights) = self._ranks, self._write_before(op)
        self._require_ranks(rows)
        route = self._routes.get(slots.value)
        if route and route.received == rows.shape[1]:
            back = ranks.exchanged(ranks.parts(rows), route.incoming, route.outgoing, route.packed)
            places = route.places
        else:
            back, places = ranks.gathered(ranks.parts(rows)), ranks.parts(slots)
        (y,) = ranks.on_each("combine", token_routing.combine, back, places, ranks.parts(weights))
        Rewriter.replace_op(op, [], [ranks.whole(y).value])


def partition(module: ModuleOp, cluster: Cluster) -> None:
    entry = entry_point(module)
    if not (operators := ops_in(entry, OperatorOp)):
        return
    for op in operators:
        if op.CONTRACT in (MoeFfn, MoeDispatch, MoeCombine) and op.parent_op() is not entry:
            remark(op, f"this {op.CONTRACT.name} stays on the host: it is within another op")
    _Partition(module, cluster, entry.body.block).run()
    dce(module)
    if not ops_in(entry, CallOp):
        remark(entry, "nothing runs on the cluster: this graph has no mixture of experts to divide")
