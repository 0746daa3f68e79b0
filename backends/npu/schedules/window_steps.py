"""The steps that schedule a convolution or a pooling, once its tiles are chosen.

    for tiles, across cores         a box of pixels, for some filters
      for patches                   some channels and taps of the image come to L1, with a halo
        for steps                   their weights come
          the terms                 for a product: its windows as a matrix, and the microkernel
      the epilogue

The core writes the padding. If a patch has just one tap, it is the DMA that makes the windows.
"""

from collections.abc import Mapping, Sequence

from ....passes.aie.costs.overlay_time import LANES
from ....passes.aie.costs.window_tiling import WindowOperand, product_of
from ....passes.aie.costs.window_time import TiledWindows
from ....passes.loop.coalescing import Coalesce, MergeAxes
from ....passes.loop.packing import PackFactor
from ....passes.loop.patches import StagePatch
from ....passes.loop.relabeling import with_labels
from ....passes.loop.schedule import Kernel
from ....support.devices.npu import WORD_BYTES, MatrixInstruction
from .microkernel import BlockProduct, cleared_in_order, multiply_in_blocks
from .steps import vectorized
from .window_parts import TOTAL, WindowParts

_CLEAR, _TERMS, _FINISH = "clear.", "", "finish."  # How the labels of a tile's three nests start.


def schedule_windows(parts: WindowParts, tiled: TiledWindows) -> Kernel:
    return _WindowSchedule(parts, tiled).scheduled()


class _WindowSchedule:
    """Each step changes `kernel`. A loop `x` becomes `x.0` over tiles, and `x.1` within one."""

    def __init__(self, parts: WindowParts, tiled: TiledWindows) -> None:
        self.kernel, self._parts, self._tiled = parts.kernel, parts, tiled
        self._problem, self._tiling = tiled.problem, tiled.tiling
        self._pixels = [f"{loop}.1" for loop in tiled.problem.pixels]
        self._filters = [f"{loop}.1" for loop in tiled.problem.filters]

    def scheduled(self) -> Kernel:
        core = self._spread()
        patches, steps, taps = self._nest_terms()
        self._label_nests()
        layouts = self._stage_epilogue(core)
        self._stage_image(patches)
        if mac := self._problem.mac:
            self._multiply(mac, taps)
        else:
            self._combine_along_channels(steps)
        self._finish(layouts)
        return vectorized(self.kernel, self._tiled.npu)

    def _spread(self) -> str:
        """Gives the inner one of the bound loops."""
        kernel, tiling = self.kernel, self._tiling
        tiles = {loop: loop for loop in self._problem.batch}
        for loop in *self._problem.pixels, *self._problem.filters:
            kernel, tiles[loop] = kernel.tile({loop: tiling.sizes[loop]}), f"{loop}.0"
        shared: tuple[list[str], list[str]] = [], []
        for shares, parts in zip((tiling.rows, tiling.columns), shared, strict=True):
            for loop, cores in shares.items():
                kernel = kernel.tile({tiles[loop]: cores})
                parts.append(f"{tiles[loop]}.1")
                tiles[loop] += ".0"
        (row,), columns = shared
        kernel = kernel.reorder(*tiles.values(), *columns, row, *self._pixels, *self._filters)
        kernel = kernel.apply(Coalesce(tuple(columns), "column"))
        self.kernel = kernel.bind("column", "columns").bind(row, "rows")
        return row

    def _nest_terms(self) -> tuple[str, str, list[str]]:
        """Gives the innermost loop over patches, that over steps, and the taps within a step."""
        kernel, patch, step = self.kernel, self._tiling.patch, self._tiling.step
        for tap in self._problem.taps:
            kernel = kernel.tile({tap: (patch[tap] // step[tap], step[tap])})
        outer, middle, inner = ([f"{x}.{level}" for x in self._problem.taps] for level in range(3))
        order = *outer, *middle, *self._pixels, *inner, *self._filters
        self.kernel = kernel.reorder(*order, reassociate=True)
        return outer[-1], middle[-1], inner

    def _label_nests(self) -> None:
        labels = {
            loop.index: f"{stem}{name}"
            for name in (*self._pixels, *self._filters)
            for stem, loop in zip((_CLEAR, _TERMS, _FINISH), self.kernel.loops(name), strict=True)
        }
        self.kernel = with_labels(self.kernel, labels)

    def _layout(self, operand: WindowOperand) -> list[str]:
        """The loops within a tile that move it, in the order of DRAM."""
        strides = {x: abs(n) for x, n in operand.strides.items() if x not in self._problem.batch}
        return [f"{loop}.1" for loop in sorted(strides, key=lambda loop: -strides[loop])]

    def _stage_epilogue(self, at: str) -> dict[int, list[str]]:
        """Gives the layout of each argument that it reads or writes."""
        parts, problem = self._parts, self._problem
        keys, operands = (*parts.others, *parts.results), (*problem.others, *problem.results)
        layouts = {key: self._layout(x) for key, x in zip(keys, operands, strict=True)}
        for key, layout in layouts.items():
            self.kernel = self.kernel.stage(
                key,
                at=at,
                only=f"{_FINISH}{self._filters[-1]}",
                level="l1",
                layout=[f"{_FINISH}{loop}" for loop in layout],
                into=f"operand{key}",
                own_loops=True,
            )
        return layouts

    def _stage_image(self, at: str) -> None:
        """If it has no windows, it is a matrix, whatever the shape of its buffer."""
        problem, key = self._problem, self._parts.image
        if not self._parts.is_matrix:
            self._stage_patch(key, problem.image, at, "patch")
            return
        depth = [f"{tap}.{level}" for tap in problem.taps for level in (1, 2)]
        self.kernel = self.kernel.stage(
            key, at=at, level="l1", layout=[*self._pixels, *depth], into="patch", own_loops=True
        )
        self.kernel = self.kernel.apply(MergeAxes("patch", len(self._pixels), len(depth)))
        self.kernel = self.kernel.apply(MergeAxes("patch", 0, len(self._pixels)))

    def _stage_patch(self, key: int, operand: WindowOperand, at: str, name: str) -> None:
        word = 1 if operand.is_constant else WORD_BYTES // operand.size
        step = StagePatch(key, at, name, "l1", narrow=self._problem.mac is not None, word=word)
        self.kernel = self.kernel.apply(step)

    def _round_up(self, stems: Sequence[str], loops: Sequence[str]) -> None:
        self.kernel = self.kernel.round_up(*(f"{stem}{loop}" for stem in stems for loop in loops))

    def _coalesce(self, stem: str, loops: Sequence[str], into: str, multiple: int = 1) -> None:
        names = tuple(f"{stem}{loop}" for loop in loops)
        self.kernel = self.kernel.apply(Coalesce(names, f"{stem}{into}", multiple))

    def _flatten_sums(self, *stems: str) -> None:
        """They become a matrix of whole instructions, and these nests get its loops `i` and `j`."""
        problem, (m, _, n) = self._problem, self._tiled.shape
        r, _, t = problem.mac.shape if problem.mac else (1, 1, 1)
        for axis, (loops, size) in enumerate([(problem.pixels, m), (problem.filters, n)]):
            padding = size - product_of(self._tiling.sizes, loops)
            self.kernel = self.kernel.apply(MergeAxes(TOTAL, axis, len(loops), padding))
        for stem in stems:
            self._coalesce(stem, self._pixels, "i", r)
            self._coalesce(stem, self._filters, "j", t)

    def _combine_along_channels(self, steps: str) -> None:
        """For a pooling or a depthwise convolution, which has no matrix instruction."""
        for key, operand in zip(self._parts.weights, self._problem.weights, strict=True):
            self._stage_patch(key, operand, steps, f"weights{key}")
        self._round_up([_CLEAR, _TERMS], [*self._pixels, *self._filters])
        self._flatten_sums(_CLEAR)
        self._coalesce(_CLEAR, ["i", "j"], "all")
        self._coalesce(_TERMS, self._filters, "j")

    def _multiply(self, mac: MatrixInstruction, taps: Sequence[str]) -> None:
        _, s, t = mac.shape
        _, depth, _ = self._tiled.shape
        self._round_up([_CLEAR, _TERMS], self._pixels)
        self._flatten_sums(_CLEAR, _TERMS)
        self._coalesce(_TERMS, taps, "part", depth)
        kernel = self.kernel.tile({"part": depth}).reorder("part.0", "i", "part.1")
        kernel = with_labels(kernel, {kernel.loops("part.1")[0].index: "k"})
        kernel = kernel.apply(PackFactor("i", "i", "windows"))
        kernel = kernel.apply(PackFactor("j", "i", "weights"))
        kernel = kernel.round_up("i", "j", f"{_CLEAR}i", f"{_CLEAR}j").pad_with_zeros("k")
        product = BlockProduct("i", "j", "k", "windows", "weights", TOTAL)
        kernel = cleared_in_order(multiply_in_blocks(kernel, product, mac), mac)
        # Block by block, the weights are a plain copy.
        kernel = kernel.tile({"weights.j": t}).tile({"weights.k": s})
        self.kernel = kernel.reorder("weights.j.0", "weights.k.0", "weights.k.1", "weights.j.1")

    def _finish(self, layouts: Mapping[int, list[str]]) -> None:
        """The epilogue runs over matrices, so that boxes of any shape share its code."""
        self._round_up([_FINISH], [*self._pixels, *self._filters])
        for key, layout in layouts.items():
            axes = [axis for axis, loop in enumerate(layout) if loop in self._pixels]
            are_adjacent = axes and axes[-1] - axes[0] == len(axes) - 1
            if are_adjacent:
                self.kernel = self.kernel.apply(MergeAxes(f"operand{key}", axes[0], len(axes)))
        self._coalesce(_FINISH, self._pixels, "i")
        self._coalesce(_FINISH, self._filters, "j")
        lanes = min(LANES, product_of(self._tiling.sizes, self._problem.filters))
        self.kernel = self.kernel.vectorize(f"{_FINISH}j", lanes)
