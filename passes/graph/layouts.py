"""Chooses how each image is stored, with the fewest conversions.

The back end names the layout that its convolutions want. Inputs and outputs are plain, and so are
the operands of operators that have no other form. All others may take either side, though a
depthwise or grouped convolution has a preference.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.transforms.dead_code_elimination import dce

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.contract import Fusion
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.channel_views import SplitChannels
from ...dialects.ccuo.operators.convolution import Conv
from ...dialects.ccuo.operators.layouts import BLOCKED, CHANNELS_LAST, PLAIN
from ...dialects.ccuo.operators.shape import Broadcast, Transpose
from ...dialects.ccuo.operators.winograd import WinogradConv
from ...dialects.ccuo.ops import OperatorOp, contract_of
from ...dialects.ccuo.region_ops import FusionOp
from ...dialects.program.module import TARGET
from ...support.devices.cpu import WORD_BYTES
from ...support.errors import TegulaError, unknown
from ...support.ir.ir_types import spec_of
from ...support.ir.records import get_text
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import each_rewrite
from ...support.sizes import typical
from .channels_last import ChannelLayout, StoredForm, form_of, has_few_filters, is_the_same_in_all
from .editing import graph_before, operands_of
from .layout_copies import copy_if_better
from .min_cut import least_cut

_CONVERSION = 1 << 64  # One weighs more than any number of bytes, which only decide ties.
_OUTSIDE = None  # Whatever needs the plain layout.
_INSIDE = "stored"  # Whatever needs the other.
_LEAST_CHANNELS = 8  # To fill a vector.
_LARGE_WINDOW = 32  # With more taps, a depthwise convolution is several times slower by planes.


def _is_free(value: SSAValue) -> bool:
    """Whether it can be had in any layout at no cost."""
    if isinstance(value.owner, Operation) and isinstance(contract_of(value), Broadcast):
        shape = spec_of(source := value.owner.operands[0]).shape
        aligned = (1,) * (spec_of(value).rank - len(shape)) + shape
        return isinstance(source.owner, ConstantOp) or is_the_same_in_all(aligned)
    rank = spec_of(value).rank
    if contract_of(value) == Transpose((0, rank - 1, *range(1, rank - 1))):
        return True  # Its conversion undoes it.
    return isinstance(value.owner, ConstantOp) or is_the_same_in_all(spec_of(value).shape)


class _Assignment:
    def __init__(self, block: Block, storage: ChannelLayout) -> None:
        self._storage, self._forms = storage, dict[Operation, StoredForm]()
        self._stored: dict[SSAValue, Tensor] = {}
        for op in (op for op in block.ops if isinstance(op, OperatorOp) and not op.annotations):
            if form := form_of(op.contract, op.operand_specs, storage):
                self._forms[op] = form

    def chosen(self, wanting: list[Operation], gains: Mapping[Operation, int]) -> list[Operation]:
        """The operators that work on the other layout, in program order."""
        preferences = [({op, _INSIDE}, gains[op]) for op in gains if op in self._forms]
        groups: list[tuple[Collection[object], int]] = [*self._groups(), *preferences]
        inside = least_cut(groups, {_INSIDE, *self._forms.keys() & wanting}, {_OUTSIDE})
        return [op for op in self._forms if op in inside]

    def _groups(self) -> Iterator[tuple[set[Operation | None], int]]:
        """For each value, the operators that need a conversion unless they agree."""
        values = {op.operands[n]: None for op, form in self._forms.items() for n in form.stored}
        values |= {op.results[0]: None for op, form in self._forms.items() if not form.gives_plain}
        for value in (value for value in values if not _is_free(value)):
            maker = value.owner if isinstance(value.owner, Operation) else _OUTSIDE
            form = self._forms.get(maker) if maker else None
            ends = {maker if form and not form.gives_plain else _OUTSIDE}
            for use in value.uses:
                form = self._forms.get(use.operation)
                ends.add(use.operation if form and use.index in form.stored else _OUTSIDE)
            yield ends, _CONVERSION + typical(spec_of(value).nbytes)

    def rewrite(self, op: Operation) -> None:
        """Its users get a conversion back, which dies unless one of them stays plain."""
        graph = graph_before(op)
        form, (old,) = self._forms[op], op.results
        operands = [graph.tensor(operand) for operand in op.operands]
        made = form.write([self._in(x) if n in form.stored else x for n, x in enumerate(operands)])
        plain = made if form.gives_plain else self._storage.out_of(made, spec_of(old).shape)
        if not form.gives_plain:
            self._stored[plain.value] = made
        plain.value.name_hint = plain.value.name_hint or old.name_hint
        Rewriter.replace_op(op, [], [plain.value])

    def _in(self, x: Tensor) -> Tensor:
        if x.value not in self._stored:
            self._stored[x.value] = self._converted(x)
        return x.graph.tensor(self._stored[x.value].value)

    def _converted(self, x: Tensor) -> Tensor:
        if not (isinstance(x.contract, Broadcast) and _is_free(x.value)):
            return self._storage.into(x)
        (source,) = operands_of(x)
        source = source.reshape((1,) * (x.spec.rank - source.spec.rank) + source.shape)
        return self._storage.into(source).broadcast(self._storage.shape(x.shape))


@dataclass(frozen=True)
class AssignLayouts(ModulePass):
    """Store images as convolutions want them, with `trans_data` only where it must be.

    `layout` is NHWC, NC1HWC0 with channels in blocks of `block`, or ND. It is asked for by each
    convolution with at least `filters` filters in a group, which then is a matmul of its windows.
    Groups of no more filters than that are instead computed side by side, as depthwise ones are.
    """

    name = "assign-layouts"
    layout: str = CHANNELS_LAST
    block: int = 16
    filters: int = 8

    def __post_init__(self) -> None:
        if self.layout not in (known := (CHANNELS_LAST, BLOCKED, PLAIN)):
            raise unknown("layout", self.layout, known)
        if self.block < 1:
            raise TegulaError(f"a block needs at least 1 channel, not {self.block}")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        convolutions: dict[Block, list[OperatorOp]] = {}
        for each in ops_in(op, OperatorOp) if self.layout != PLAIN else ():
            is_convolution = each.CONTRACT in (Conv, WinogradConv)
            if is_convolution and each.parent and not isinstance(each.parent_op(), FusionOp):
                convolutions.setdefault(each.parent, []).append(each)
        is_for_cpu = get_text(op, TARGET) == "cpu"
        word = WORD_BYTES if is_for_cpu else 1
        storage = ChannelLayout(self.block if self.layout == BLOCKED else 0, self.filters, word)
        for block, own in convolutions.items():
            wanting: list[Operation] = [x for x in own if _filters(x) >= max(self.filters, 1)]
            gains: dict[Operation, int] = {x: _gain(x, storage) for x in own if x not in wanting}
            gains |= dict.fromkeys(_interleaving(block), 1)
            assignment = _Assignment(block, storage)
            chosen = assignment.chosen(wanting, gains)
            for each in each_rewrite("convert", chosen):
                assignment.rewrite(each)
        if convolutions:
            dce(op)
        for block in convolutions if is_for_cpu else ():
            for each in list(block.ops):
                copy_if_better(each)


def _interleaving(block: Block) -> set[Operation]:
    """The views that spread channels over the image. In a tie, the conversion goes after them."""
    found = set[Operation]()
    for op in (op for op in block.ops if isinstance(op, OperatorOp)):
        goes_on = op.CONTRACT.fusion == Fusion.RELAYOUT and op.operands[0].owner in found
        if op.CONTRACT is SplitChannels or goes_on:
            found.add(op)
    return found


def _filters(op: OperatorOp) -> int:
    """In each group; 0 for a depthwise convolution."""
    conv, (filters, channels, *_) = op.contract, op.operand_specs[1].shape
    if not isinstance(conv, Conv):
        panels, *_, width = op.operand_specs[1].shape
        return panels * width
    return 0 if conv.groups > 1 and channels == 1 else typical(filters) // conv.groups


def _gain(op: OperatorOp, storage: ChannelLayout) -> int:
    """What vectors of channels are worth to it: a tie, or else a conversion on each side."""
    filters, *window = map(typical, op.operand_specs[1].shape)
    if has_few_filters(op.contract, op.operand_specs[1], storage):  # By planes it would unfold.
        return _CONVERSION // 2 + (2 * _CONVERSION if math.prod(window[1:]) > 1 else 0)
    if filters < _LEAST_CHANNELS:
        return 0
    return _CONVERSION // 2 + (2 * _CONVERSION if math.prod(window) > _LARGE_WINDOW else 0)
