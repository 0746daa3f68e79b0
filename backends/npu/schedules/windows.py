"""The families for convolutions and for pooling, which need no im2col in DRAM.

    for tiles, across cores             a box of pixels, for some filters
      for patches                       some channels and taps of the image come to L1, with a halo
        for steps                       their weights come
          the terms                     for a product: its windows as a matrix, and the microkernel
      the epilogue

Padding is written in the core. If a patch has just one tap, it is the DMA that makes the windows.
"""

import math
from collections.abc import Iterable, Sequence

from xdsl.ir import Operation

from ....dialects.program.npu_overlay import Overlay
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import BufferOp, LoadOp
from ....passes.aie.costs.products import matrix_instruction
from ....passes.aie.costs.window_search import WindowSearch
from ....passes.aie.costs.window_time import TiledWindows, WindowOperand
from ....passes.loop.coalescing import Coalesce, MergeAxes
from ....passes.loop.matmul_nest import matmul_nest
from ....passes.loop.packing import PackFactor, before_extension, ops_behind
from ....passes.loop.patches import StagePatch
from ....passes.loop.relabeling import with_labels
from ....passes.loop.schedule import Kernel
from ....passes.loop.window_nest import window_nests
from ....support.devices.npu import WORD_BYTES, MatrixInstruction, Npu
from ....support.ir.locations import blaming, error_at
from ....support.ir.rewriting import ops_in
from ....support.sizes import is_static
from .microkernel import BlockProduct, multiply_in_blocks
from .product_parts import argument_accesses, constant_arguments
from .steps import on_overlay, vectorized
from .window_parts import TOTAL, WindowLoops, WindowParts, position_of, unflattened


def match_convolution(kernel: Kernel, npu: Npu) -> "WindowMapping | None":
    """For a kernel that is one matmul, whose A is a view of the windows of an image."""
    if (nest := matmul_nest(kernel.function)) is None:
        return None
    *batch, i, j, k = loops_around(nest.update)
    product = nest.update.value.owner
    assert isinstance(product, Operation)
    factors = [argument_accesses(ops_behind(factor, k)) for factor in product.operands]
    if any(len(loads) != 1 for loads in factors) or nest.loops[2] != k.label.data:
        return None
    (image,), (weights,) = factors[:: 1 if factors[0][0].is_invariant_in(j) else -1]
    if not (isinstance(image, LoadOp) and image.is_invariant_in(j) and weights.is_invariant_in(i)):
        return None
    loops = WindowLoops(batch, [i], [j], [k], image, nest.update)
    if not (_is_one_nest(kernel, loops) and _has_windows(image, i, k)):
        return None
    with blaming(nest.update):
        mac = matrix_instruction(kernel.function, before_extension(product.operands[0])[1], npu)
    return WindowMapping(kernel, loops, mac, npu)


def match_pooling(kernel: Kernel, npu: Npu) -> "WindowMapping | None":
    """For a kernel that is one pooling or depthwise convolution, with the channels last."""
    for nest in window_nests(kernel.function)[:1]:
        pixels = [*nest.rows, nest.column]
        loops = WindowLoops([], pixels, [nest.channel], nest.taps, nest.image, nest.update)
        if _is_one_nest(kernel, loops) and argument_accesses([nest.image]):
            return WindowMapping(kernel, loops, None, npu)
    return None


def _is_one_nest(kernel: Kernel, loops: WindowLoops) -> bool:
    """Whether it has no other loops, all are of fixed extents, and the accumulator is a scalar."""
    around, total = loops_around(loops.update), loops.update.buffer.owner
    if ops_in(kernel.function, ForOp) != around or any(loop.conditions for loop in around):
        return False
    is_scalar = isinstance(total, BufferOp) and total.parent_op() is loops.filters[-1]
    return is_scalar and is_static(*(x.trips for x in around), *loops.image.position.numbers())


def _has_windows(image: LoadOp, i: ForOp, k: ForOp) -> bool:
    """Whether it is padded, its rows overlap or are not evenly spaced, or they have seams."""
    down, along = (image.position.stride(loop.index) for loop in (i, k))
    if down is None or along is None:
        return True
    step, length = min((abs(down), i.trips), (abs(along), k.trips))
    return image.mask is not None or 0 < max(abs(down), abs(along)) < step * length


class WindowMapping:
    def __init__(
        self, kernel: Kernel, loops: WindowLoops, mac: MatrixInstruction | None, npu: Npu
    ) -> None:
        constants, image = constant_arguments(kernel.function), position_of(loops.image)
        self._kernel, names = unflattened(kernel, loops)
        self._parts = WindowParts(self._kernel, names, image, constants)
        self.search = WindowSearch(self._parts.problem(mac, npu), npu)
        if not self.search.is_aligned:
            reason = "no tile of these windows is whole 32-bit words, which is what a DMA moves"
            raise error_at(loops.image, reason)

    def overlays(self) -> Iterable[Overlay]:
        return self.search.overlays()

    def seconds(self, overlay: Overlay) -> float:
        return self.search.best(overlay)[0]

    def scheduled(self, overlay: Overlay) -> Kernel:
        if (tiled := self.search.best(overlay)[1]) is None:
            raise error_at(self._kernel.function, "no tile of these windows fits a core's memory")
        return on_overlay(WindowSchedule(self._kernel, self._parts, tiled).kernel, overlay)


class WindowSchedule:
    """Each step changes `kernel`. A loop `x` becomes `x.0` over tiles, and `x.1` within one."""

    def __init__(self, kernel: Kernel, parts: WindowParts, tiled: TiledWindows) -> None:
        self.kernel, self._parts, self._tiled = kernel, parts, tiled
        self._problem, self._tiling = problem, _ = tiled.problem, tiled.tiling
        self._pixels, self._filters = (
            [f"{x}.1" for x in own] for own in (problem.pixels, problem.filters)
        )
        core = self._spread()
        patches, steps, taps = self._nest_terms()
        self._label_nests()
        self._stage_epilogue(core)
        self._stage_patch(parts.image, problem.image, patches, "patch")
        if problem.mac:
            self._round_up(["clear.", ""], self._pixels)
            self._multiply(problem.mac, taps)
        else:
            for key, operand in zip(parts.weights, problem.weights, strict=True):
                self._stage_patch(key, operand, steps, f"weights{key}")
            self._round_up(["clear.", ""], [*self._pixels, *self._filters])
        self._round_up(["finish."], [*self._pixels, *self._filters])
        for stem in ("clear.", "", "finish.") if self._filters[1:] else ():
            self._coalesce(stem, self._filters, "j")
        self.kernel = vectorized(self.kernel, tiled.npu)

    def _spread(self) -> str:
        """Gives the inner one of the bound loops."""
        kernel, tiling = self.kernel, self._tiling
        tiles = {loop: loop for loop in self._problem.batch}
        for loop in *self._problem.pixels, *self._problem.filters:
            kernel, tiles[loop] = kernel.tile({loop: tiling.sizes[loop]}), f"{loop}.0"
        shares, bound = (tiling.columns, tiling.rows), list[str]()
        for loop in dict.fromkeys(share.loop for share in shares):
            cores = [share.cores for share in shares if share.loop == loop]
            kernel = kernel.tile({tiles[loop]: cores})
            bound += (f"{tiles[loop]}.{level + 1}" for level in range(len(cores)))
            tiles[loop] += ".0"
        kernel = kernel.reorder(*tiles.values(), *bound, *self._pixels, *self._filters)
        self.kernel = kernel.bind(bound[0], "columns").bind(bound[1], "rows")
        return bound[1]

    def _nest_terms(self) -> tuple[str, str, list[str]]:
        """Gives the innermost loop over patches, that over steps, and the taps within a step."""
        (*taps, last), patch, step = self._problem.taps, self._tiling.patch, self._tiling.step
        inner = [*(x for x in taps if step[x] > 1), f"{last}.2"]
        middle = [*(x for x in taps if patch[x] > step[x]), f"{last}.1"]
        outer = [*(x for x in taps if patch[x] == 1), f"{last}.0"]
        kernel = self.kernel.tile({last: (patch[last] // step[last], step[last])})
        order = *outer, *middle, *self._pixels, *inner, *self._filters
        self.kernel = kernel.reorder(*order, reassociate=True)
        return outer[-1], middle[-1], inner

    def _label_nests(self) -> None:
        """Those that clear the accumulators and that finish them get labels of their own."""
        labels = {
            loop.index: f"{stem}{name}"
            for name in (*self._pixels, *self._filters)
            for stem, loop in zip(("clear.", "", "finish."), self.kernel.loops(name), strict=True)
        }
        self.kernel = with_labels(self.kernel, labels)

    def _stage_epilogue(self, at: str) -> None:
        parts, problem = self._parts, self._problem
        keys, operands = (*parts.others, *parts.results), (*problem.others, *problem.results)
        for key, operand in zip(keys, operands, strict=True):
            strides = {x: n for x, n in operand.strides.items() if x not in problem.batch}
            layout = [f"finish.{x}.1" for x in sorted(strides, key=lambda x: -abs(strides[x]))]
            only, name = f"finish.{self._filters[-1]}", f"operand{key}"
            self.kernel = self.kernel.stage(
                key, at=at, only=only, level="l1", layout=layout, into=name, own_loops=True
            )

    def _stage_patch(self, key: int, operand: WindowOperand, at: str, name: str) -> None:
        word = 1 if operand.is_constant else WORD_BYTES // operand.size
        step = StagePatch(key, at, name, "l1", narrow=self._problem.mac is not None, word=word)
        self.kernel = self.kernel.apply(step)

    def _round_up(self, stems: Sequence[str], loops: Sequence[str]) -> None:
        self.kernel = self.kernel.round_up(*(f"{stem}{loop}" for stem in stems for loop in loops))

    def _coalesce(self, stem: str, loops: Sequence[str], into: str, multiple: int = 1) -> None:
        names = tuple(f"{stem}{loop}" for loop in loops)
        self.kernel = self.kernel.apply(Coalesce(names, f"{stem}{into}", multiple))

    def _multiply(self, mac: MatrixInstruction, taps: Sequence[str]) -> None:
        """The tile's pixels, a step's taps and the filters become the axes of matrices."""
        (r, s, t), (m, _, n), sizes = mac.shape, self._tiled.shape, self._tiling.sizes
        pixels = math.prod(sizes[loop] for loop in self._problem.pixels)
        self.kernel = self.kernel.apply(MergeAxes(TOTAL, 0, len(self._pixels), m - pixels))
        self.kernel = self.kernel.apply(MergeAxes(TOTAL, 1, 1, n - sizes[self._problem.filters[0]]))
        for stem in "clear.", "":
            self._coalesce(stem, self._pixels, "i", r)
            self._coalesce(stem, self._filters, "j", t)
        self._coalesce("", taps, "k", s)
        kernel = self.kernel.apply(PackFactor("i", "i", "windows"))
        kernel = kernel.apply(PackFactor("j", "i", "weights"))
        kernel = kernel.round_up("i", "j", "clear.i", "clear.j").pad_with_zeros("k")
        product = BlockProduct("i", "j", "k", "windows", "weights", TOTAL)
        kernel = multiply_in_blocks(kernel, product, mac)
        # Block by block, the weights are a plain copy.
        kernel = kernel.tile({"weights.j": t}).tile({"weights.k": s})
        self.kernel = kernel.reorder("weights.j.0", "weights.k.0", "weights.k.1", "weights.j.1")
