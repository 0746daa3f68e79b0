"""Chooses Winograd's algorithm for the convolutions that it makes faster on the host."""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.transforms.dead_code_elimination import dce

from ...dialects.ccuo.folding import known_array
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.borders import Pad
from ...dialects.ccuo.operators.convolution import Conv
from ...dialects.ccuo.operators.winograd import ROWS, WinogradConv, covered, planes_by_panel
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...dialects.ccuo.windows import SlidingWindow
from ...dialects.program.module import target_cpu
from ...dialects.tile.memory import MAX_STACK_BYTES
from ...support.devices.cpu import Cpu
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import each_rewrite, explain
from ...support.maths.shapes import ceil_div, round_up
from ...support.maths.winograd import DEFICIT, LEAST_CHANNELS, PLANES, SURPLUS, is_in_range
from ...support.sizes import is_static, larger, typical
from ...support.tensors.arrays import empty
from ...support.tensors.elements import F32, Array, TensorSpec
from .editing import graph_before
from .rules import Decline

# Tiles in a block. Each block reads all planes, and the cache that holds them sets the least.
_NEAR_BLOCK, _FAR_BLOCK = 24, 48
# Measured on an Ice Lake Xeon: a transform of one vector, and weights that come from memory.
_TRANSFORM_CYCLES, _BYTES_PER_CYCLE = 110, 4.5
_LEAST_GAIN = 1.15
# Of a filter's surplus to its deficit. Below this, a third of the tiles after a ReLU are doubted.
_LEAST_MARGIN = 0.9


@dataclass(frozen=True)
class _Tiling:
    """`positions` and `tiles` are those of the whole batch, and may be sizes."""

    positions: int
    tiles: int
    channels: int
    filters: int
    cpu: Cpu

    @property
    def width(self) -> int:
        """Of a panel: that of the widest microkernel that divides the filters."""
        lanes = self.cpu.vector_bytes // F32.size
        for vectors in range(self.cpu.vector_registers // 8, 1, -1):
            if self.filters % (vectors * lanes) == 0:
                return vectors * lanes
        raise Decline(f"its {self.filters} filters do not fill panels of {2 * lanes} or more")

    @property
    def block(self) -> int:
        """Blocks are all whole, or else have whole microkernels."""
        tile_bytes = PLANES * (self.channels + self.width) * F32.size
        on_stack = MAX_STACK_BYTES // tile_bytes - 1
        is_near = on_stack >= _NEAR_BLOCK
        least, most = (_NEAR_BLOCK, on_stack) if is_near else (_FAR_BLOCK, 2 * _FAR_BLOCK)
        if not is_static(self.tiles):
            return least + ROWS  # So that an image of 14x14, with its 49 tiles, is one block.
        if self.tiles < least:
            return self.tiles
        return next((n for n in range(least, most + 1) if self.tiles % n == 0), least)

    def gain(self) -> float:
        """The time of the direct sum over Winograd's, at the typical sizes."""
        lanes, tiles = self.cpu.vector_bytes // F32.size, typical(self.tiles)

        def cycles(planes: int, rows: int) -> float:
            per_weight = max(rows / (2 * lanes), F32.size / _BYTES_PER_CYCLE)
            return planes * self.channels * self.filters * per_weight

        transforms = tiles * (self.channels + self.filters) / lanes * _TRANSFORM_CYCLES
        items = max(ceil_div(tiles, self.block), self.filters // self.width)
        busy = items / round_up(items, self.cpu.cores)
        own = cycles(PLANES, round_up(tiles, ROWS)) + transforms
        return cycles(9, typical(self.positions)) / own * busy


def _aligned(array: Array) -> Array:
    """Nothing packs these weights again, and a vector across two cache lines takes two loads."""
    copy = empty(TensorSpec.of(array))
    copy[...] = array
    copy.flags.writeable = False
    return copy


def _weights(w: Array, width: int) -> tuple[Array, Array]:
    if not is_in_range(w):
        raise Decline("some weights are huge, tiny or not finite")
    panels = _aligned(w.reshape(-1, width, *w.shape[1:]).transpose(0, 3, 4, 2, 1))
    planes = planes_by_panel(panels)
    surplus, deficit = (planes[:, n].sum(1, np.float64) for n in (SURPLUS, DEFICIT))
    if (surplus < _LEAST_MARGIN * deficit).any():
        raise Decline("a filter has so many taps near zero that its guard would often fail")
    return panels, _aligned(planes)


def _covering(x: Tensor, window: SlidingWindow) -> Tensor:
    """Padded to whole tiles. If that varies by call, to as much as they can need."""
    before, after = [0, 0], [0, 0]
    for sweep in window.sweeps:
        missing = covered(sweep.positions) - sweep.before - sweep.extent
        before.append(sweep.before)
        after.append(missing if is_static(missing) else larger(sweep.after + 1, 2 - sweep.before))
    return x.apply(Pad(tuple(before), tuple(after))) if any(before + after) else x


def _window_of(op: OperatorOp) -> SlidingWindow | None:
    """If it is a convolution of the kind that the algorithm is for."""
    conv = op.contract
    if not isinstance(conv, Conv) or op.annotations or isinstance(op.parent_op(), FusionOp):
        return None
    x, w = op.operand_specs
    if x.element != F32 or not w.is_static or w.shape[2:] != (3, 3) or conv.groups > 1:
        return None
    window = conv.window(x.shape, w.shape)
    is_dense = {*window.strides, *window.dilations} == {1}
    return window if is_dense and is_static(*window.pads) and x.count and w.count else None


def _tiling(op: OperatorOp, window: SlidingWindow, cpu: Cpu) -> _Tiling:
    (batch, *_), (filters, channels, *_) = (spec.shape for spec in op.operand_specs)
    if channels < LEAST_CHANNELS:
        raise Decline(f"the tolerance needs {LEAST_CHANNELS} channels, and it has {channels}")
    tiles = batch * math.prod(ceil_div(n, 2) for n in window.positions)
    tiling = _Tiling(batch * math.prod(window.positions), tiles, channels, filters, cpu)
    if not typical(tiles) or tiling.gain() < _LEAST_GAIN:
        raise Decline(f"{typical(tiles)} tiles on {cpu.cores} cores do not repay the transforms")
    return tiling


def winograd_gain(op: OperatorOp, cpu: Cpu) -> float:
    """How many times faster this pass makes an operator, if its weights allow."""
    try:
        return _tiling(op, window, cpu).gain() if (window := _window_of(op)) else 1
    except Decline:
        return 1


def _rewritten(op: OperatorOp, window: SlidingWindow, cpu: Cpu) -> Tensor:
    graph = graph_before(op)
    x, w = map(graph.tensor, op.operands)
    if (weights := known_array(w.value)) is None:
        raise Decline("its weights are not constant")
    tiling = _tiling(op, window, cpu)
    operands = [graph.constant(each) for each in _weights(weights, tiling.width)]
    return graph.apply(
        WinogradConv(window.positions, tiling.block), _covering(x, window), *operands
    )


@dataclass(frozen=True)
class UseWinograd(ModulePass):
    """Make a `winograd_conv` of each 3x3 convolution in f32 that the host then runs faster."""

    name = "winograd"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        convolutions = (each for each in ops_in(op, OperatorOp) if each.CONTRACT is Conv)
        windows = {each: window for each in convolutions if (window := _window_of(each))}
        for conv in each_rewrite("convolution", list(windows)):
            try:
                made = _rewritten(conv, windows[conv], target_cpu(op))
            except Decline as reason:
                explain(conv, f"this convolution is summed directly: {reason}")
            else:
                made.value.name_hint = conv.results[0].name_hint
                Rewriter.replace_op(conv, [], [made.value])
        if windows:
            dce(op)
