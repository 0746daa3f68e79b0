"""Cuts a fusion into parts that each become a kernel. A cut is the position of an op in it."""

from collections.abc import Collection, Container, Iterable

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.ccuo.region_ops import FusionOp
from .grouping import fusion_of, is_anchor, operands_first
from .nests import VIEWS, fusion_class, masked_pad


def _makers(values: Iterable[SSAValue], among: Container[Operation]) -> list[Operation]:
    return [x.owner for x in values if isinstance(x.owner, Operation) and x.owner in among]


def _is_free(op: Operation) -> bool:
    """Whether each part that needs it can have a copy."""
    return fusion_class(op) in VIEWS or not op.operands


def cutting_points(fusion: FusionOp) -> list[int]:
    """Its anchors, what makes their operands, and what makes those before any views."""
    *ops, _ = fusion.block.ops
    # A mask needs a buffer, so the operand of such a pad may have to be stored.
    points = set(_makers((op.operands[0] for op in ops if masked_pad(op)), ops))
    for anchor in filter(is_anchor, ops):
        points.add(anchor)
        for maker in _makers(anchor.operands, ops):
            points.add(maker)
            while _is_free(maker) and (sources := _makers(maker.operands, ops)):
                maker = sources[0]
            points.add(maker)
    return [position for position, op in enumerate(ops[:-1]) if op in points and op.operands]


def cut_fusion(fusion: FusionOp, cuts: Collection[int]) -> list[FusionOp]:
    """Replace it by its parts, and return them.

    Each cut ends a part, which has all that it needs and that no earlier part has computed.
    """
    *ops, _ = fusion.block.ops
    left, groups = set(ops), list[set[Operation]]()
    for values in [*(ops[cut].results for cut in sorted(cuts)), fusion.yielded]:
        ends = _makers(values, left)
        groups.append(members := set(operands_first(values, left)))
        left -= {op for op in members if op in ends or not _is_free(op)}
    stored = {x for group in groups for op in group for x in op.operands if x.owner not in group}
    stored.update(fusion.yielded)
    outside = dict[SSAValue, SSAValue](zip(fusion.block.args, fusion.operands, strict=True))
    parts: list[FusionOp] = []
    for number, group in enumerate(groups):
        own = group.difference(*groups[number + 1 :])  # The last part that has a view stores it.
        if results := [x for op in ops if op in own for x in op.results if x in stored]:
            parts.append(part := fusion_of(operands_first(results, group), results))
            part.operands = [outside[x] for x in part.operands]
            outside.update(zip(results, part.results, strict=True))
    Rewriter.replace_op(fusion, parts, [outside[x] for x in fusion.yielded])
    return parts
