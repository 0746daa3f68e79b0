"""The families for convolutions and for pooling, which need no im2col in DRAM."""

import functools
import itertools
import math
from collections.abc import Callable

from xdsl.ir import Operation

from ....dialects.program.npu_overlay import OBJECT_ALIGNMENT, Overlay
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import BufferOp, LoadOp
from ....passes.aie.costs.products import matrix_instruction
from ....passes.aie.costs.window_search import UniformSearch, WindowSearch
from ....passes.aie.costs.window_time import TiledWindows
from ....passes.loop.matmul_nest import matmul_nest
from ....passes.loop.packing import before_extension, ops_behind
from ....passes.loop.schedule import Kernel
from ....passes.loop.window_nest import window_nests
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.ir.locations import blaming, error_at
from ....support.ir.rewriting import ops_in
from ....support.maths.shapes import round_up
from ....support.sizes import is_static
from .product_parts import argument_accesses, constant_arguments
from .steps import on_overlay
from .window_parts import WindowLoops, WindowParts, has_windows
from .window_steps import schedule_windows

_OVERLAYS = (
    Overlay(4096, 4096, 512),
    Overlay(4096, 4096, 256),
    Overlay(4096, 8192, 1024),
    Overlay(2048, 2048, 512),
)
_OFFERED = 2  # Of those, the fastest for a kernel.
_BOXES = (4, 7), (4, 8)  # The sides of most images are multiples of 7, or powers of two.
_UNIFORM_SIZES = (64, 64), (64, 32), (32, 32)  # Channels and filters.


def match_convolution(kernel: Kernel, npu: Npu) -> "WindowMapping | None":
    """For a kernel that is one matmul, whose A is a view of the windows of an image."""
    loops = _product_loops(kernel)
    return _in_words(kernel, loops, npu) if loops and has_windows(loops) else None


def match_pooling(kernel: Kernel, npu: Npu) -> "WindowMapping | None":
    """For a kernel that is one pooling or depthwise convolution, with the channels last."""
    loops = _pooling_loops(kernel)
    return _in_words(kernel, loops, npu) if loops else None


def match_uniform(kernel: Kernel, npu: Npu) -> "UniformMapping | None":
    """For either kind, and for a plain product, as a convolution of 1x1 is."""
    loops = _product_loops(kernel) or _pooling_loops(kernel)
    return UniformMapping(kernel, loops, npu) if loops else None


def _in_words(kernel: Kernel, loops: WindowLoops, npu: Npu) -> "WindowMapping":
    mapping = WindowMapping(kernel, loops, npu)
    if not mapping.search.is_aligned:
        reason = "no tile of these windows is whole 32-bit words, which is what a DMA moves"
        raise error_at(loops.image, reason)
    return mapping


def _product_loops(kernel: Kernel) -> WindowLoops | None:
    if (nest := matmul_nest(kernel.function)) is None:
        return None
    *batch, i, j, k = loops_around(nest.update)
    product = nest.update.value.owner
    assert isinstance(product, Operation)
    factors = [argument_accesses(ops_behind(factor, k)) for factor in product.operands]
    if any(len(loads) != 1 for loads in factors) or nest.loops[2] != k.label.data:
        return None
    (image,), (weights,) = factors
    if not image.is_invariant_in(j):
        image, weights = weights, image
    if not (isinstance(image, LoadOp) and image.is_invariant_in(j) and weights.is_invariant_in(i)):
        return None
    element = before_extension(product.operands[0])[1]
    loops = WindowLoops(batch, [i], [j], [k], image, nest.update, element)
    return loops if _is_one_nest(kernel, loops) else None


def _pooling_loops(kernel: Kernel) -> WindowLoops | None:
    if not (nests := window_nests(kernel.function)):
        return None
    nest = nests[0]
    pixels = [*nest.rows, nest.column]
    loops = WindowLoops([], pixels, [nest.channel], nest.taps, nest.image, nest.update)
    return loops if _is_one_nest(kernel, loops) and argument_accesses([nest.image]) else None


def _is_one_nest(kernel: Kernel, loops: WindowLoops) -> bool:
    """Whether it has no other loops, all are of fixed extents, and the accumulator is a scalar."""
    around, total = loops_around(loops.update), loops.update.buffer.owner
    if ops_in(kernel.function, ForOp) != around or any(loop.conditions for loop in around):
        return False
    is_scalar = isinstance(total, BufferOp) and total.parent_op() is loops.filters[-1]
    return is_scalar and is_static(*(x.trips for x in around), *loops.image.position.numbers())


class WindowMapping:
    """It takes the tile that is fastest on an overlay."""

    _RANK = 1

    def __init__(self, kernel: Kernel, loops: WindowLoops, npu: Npu) -> None:
        mac: MatrixInstruction | None = None
        if loops.factor:
            with blaming(loops.update):
                mac = matrix_instruction(kernel.function, loops.factor, npu)
        constants, self._npu = constant_arguments(kernel.function), npu
        self._parts = WindowParts(kernel, loops, constants, self._RANK)
        self.problem = self._parts.problem(mac, npu)
        self.search = WindowSearch(self.problem, npu)

    def best(self, overlay: Overlay) -> TiledWindows | None:
        return self.search.best(overlay)

    def overlays(self) -> list[Overlay]:
        return sorted(_OVERLAYS, key=self.seconds)[:_OFFERED]

    def seconds(self, overlay: Overlay) -> float:
        return tiled.seconds(overlay) if (tiled := self.best(overlay)) else math.inf

    def scheduled(self, overlay: Overlay) -> Kernel:
        if (tiled := self.best(overlay)) is None:
            raise error_at(
                self._parts.kernel.function, "no tile of these windows fits a core's memory"
            )
        return on_overlay(schedule_windows(self._parts, tiled), overlay)


class UniformMapping(WindowMapping):
    """It takes an overlay's `window_tile`, so that a whole network shares a few functions.

    The kernels also get the same nest of loops, so they share their control code.
    """

    _RANK = 3  # A batch of images, and a window of their channels.

    def best(self, overlay: Overlay) -> TiledWindows | None:
        return self._search_for(overlay.window_tile).best(overlay)

    @functools.cached_property
    def _search_for(self) -> Callable[[tuple[int, ...]], UniformSearch]:
        return functools.cache(functools.partial(UniformSearch, self.problem, self._npu))

    def overlays(self) -> list[Overlay]:
        """A tile of the image is one object, and so is one of results."""
        problem = self.problem
        if not problem.mac or self._parts.is_matrix:
            return []
        found: list[Overlay] = []
        for (h, w), (k, n) in itertools.product(_BOXES, _UNIFORM_SIZES):
            sizes = h * w * k * problem.mac.input.size, h * w * n * problem.mac.input.size
            inputs, results = (round_up(size, OBJECT_ALIGNMENT) for size in sizes)
            found.append(Overlay(inputs, inputs, results, window_tile=(h, w, k, n)))
        return found
