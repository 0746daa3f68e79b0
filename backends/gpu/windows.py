"""The GPU's schedule for depthwise and small-group convolutions and pooling, with channels last.

for n, y.0, x.0, c.0 as work-groups                 a patch of the image, which stays in L1
  for y.1, x.1, c.1 as threads                      neighbours take neighbouring channels
    for ky, kx unrolled
      for x.2 unrolled: for c.2 as a vector         a weight is loaded once for all columns
    whatever is fused after it, and the store
"""

import math
from dataclasses import dataclass

from ...passes.loop.relabeling import with_labels
from ...passes.loop.schedule import Kernel
from ...passes.loop.window_nest import WindowNest, window_nests
from ...support.devices.gpu import THREAD, WORKGROUP, Gpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.watching import remark
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, typical
from .gemm_tiling import VECTOR_BYTES

_THREADS = 128
_THREADS_PER_UNIT = 512  # Enough to hide the latency of memory.
_MOST_LANES = 4
_COLUMNS = 4, 3, 2, 5, 7  # Of one thread, in the order of preference.
_UNROLLED_TAPS = 12
_MOST_TAPS = 1024  # A longer sum is better shared among threads.


@dataclass(frozen=True)
class WindowTiling:
    """Each thread has an accumulator of `lanes` channels for each of its `columns`."""

    lanes: int
    columns: int
    threads: tuple[int, int, int]
    """Of a work-group: along the image's rows, its columns and its channels."""


def _even_share(extent: int, most: int) -> int:
    """The size of the fewest equal tiles that have no more than so many."""
    return ceil_div(extent, ceil_div(extent, max(most, 1)))


def window_tiling(shape: tuple[int, int, int, int], element_bytes: int, gpu: Gpu) -> WindowTiling:
    """For a result of images, rows, columns and channels, of which the last is static."""
    images, height, width, channels = (max(typical(extent), 1) for extent in shape)
    lanes = math.gcd(channels, VECTOR_BYTES // element_bytes, _MOST_LANES)
    spare = images * height * width * channels // (lanes * gpu.compute_units * _THREADS_PER_UNIT)
    even = (n for n in _COLUMNS if n <= spare and is_static(shape[2]) and width % n == 0)
    columns, threads = next(even, 1), min(_THREADS, gpu.max_threads)
    deep = _even_share(channels // lanes, min(gpu.subgroup_threads, threads))
    positions = threads // deep
    across = _even_share(width // columns, max(math.isqrt(positions), positions // height))
    down = _even_share(height, threads // (deep * across))
    return WindowTiling(lanes, columns, (down, across, deep))


def schedule_windows(kernel: Kernel, gpu: Gpu) -> Kernel | None:
    """Each window nest. Other nests are left as they are."""
    result = kernel
    for number in reversed(range(len(window_nests(kernel.function)))):
        nest = window_nests(result.function)[number]
        if math.prod(tap.trips for tap in nest.taps) > _MOST_TAPS:
            continue
        try:
            result = _schedule_window(result, nest, gpu, f"window{number or ''}")
        except TegulaError as refusal:  # What is fused around it may be beyond the analysis.
            message = f"this window gets only the generic schedule: {refusal.message}"
            remark(kernel.function, message)
    return None if result is kernel else result


def _schedule_window(kernel: Kernel, nest: WindowNest, gpu: Gpu, stem: str) -> Kernel:
    """Its loops get labels that start with `stem`."""
    rows, x, c = [f"{stem}.d{axis}" for axis in range(len(nest.rows))], f"{stem}.x", f"{stem}.c"
    taps = [f"{stem}.k{axis}" for axis in range(len(nest.taps))]
    labels = zip(nest.loops, [*rows, x, c, *taps], strict=True)
    kernel = with_labels(kernel, {loop.index: label for loop, label in labels})

    *images, height = [1, *(loop.trips for loop in nest.rows)]
    shape = math.prod(images), height, nest.column.trips, nest.channel.trips
    tiling = window_tiling(shape, spec_of(nest.update.buffer).element.size, gpu)
    down, across, deep = tiling.threads
    sizes = {y: [down] for y in rows[-1:]} | {x: [across, tiling.columns], c: [deep, tiling.lanes]}
    kernel = kernel.tile(sizes).reorder(*taps, f"{x}.2", f"{c}.2")
    for name in *rows[:-1], *(f"{loop}.0" for loop in sizes):
        kernel = kernel.bind(name, WORKGROUP)
    for loop in sizes:
        kernel = kernel.bind(f"{loop}.1", THREAD)
    kernel = kernel.vectorize(f"{c}.2").unroll(f"{x}.2")
    unrolled = 1
    for name, tap in reversed(list(zip(taps, nest.taps, strict=True))):
        if (unrolled := unrolled * tap.trips) <= _UNROLLED_TAPS:
            kernel = kernel.unroll(name)
    return kernel
