"""The parameters of an overlay: one configuration of the array that runs many kernels in turn."""

from dataclasses import dataclass

from ...support.devices.npu import Npu
from ...support.errors import TegulaError

OVERLAY = "npu.overlay"  # The attribute of a kernel that runs on one.
CALLS_BODY = "npu.calls_body"  # Of a loop whose body is a function, which kernels can then share.
UNPIPELINED = "npu.unpipelined"  # Of an innermost loop or a microkernel, to make its code smaller.
OBJECT_ALIGNMENT = 32  # Bytes.
INPUT_DEPTH = 2  # Double buffering.
JOIN_DEPTH = 2  # The objects of each core's results that its MemTile holds.
TABLE_BYTES = 3072  # Of L1: the order and the parameters of the kernels, and the FIFOs' counters.


@dataclass(frozen=True)
class Overlay:
    """Three channels connect the cores with DRAM, each in objects of a fixed number of bytes.

    All cores of a row get the same objects, and so do all cores of a column. Each core gives
    objects of results, and a MemTile joins those of its column.
    """

    row_bytes: int = 4096
    column_bytes: int = 8192
    result_bytes: int = 1024
    result_depth: int = 2
    number: int = 0
    """Kernels that differ only in this get separate configurations, as programs are limited."""
    product_tile: tuple[int, ...] = ()
    """The m, k and n that products take unless it is much slower, so that they share their code."""
    window_tile: tuple[int, ...] = ()
    """The rows, columns, channels and filters that all convolutions take, where each one's own
    tile would make the programs too large."""

    def __post_init__(self) -> None:
        if len(tile := self.window_tile) not in (0, 4) or min(tile, default=1) < 1:
            raise TegulaError(
                f"a convolution's tile must have four positive sizes, but is {list(tile)}"
            )
        if len(tile := self.product_tile) not in (0, 3) or min(tile, default=1) < 1:
            raise TegulaError(
                f"a product's tile must have three positive sizes, but is {list(tile)}"
            )
        for size in self.row_bytes, self.column_bytes, self.result_bytes:
            if size < 1 or size % OBJECT_ALIGNMENT:
                unit = f"a positive multiple of {OBJECT_ALIGNMENT} bytes"
                raise TegulaError(f"an overlay's objects must have {unit}, but one has {size}")
        if self.result_depth < 1:
            raise TegulaError(f"results need at least one buffer, but have {self.result_depth}")

    def free_bytes(self, npu: Npu) -> int:
        """What the channels leave of a core's memory."""
        inputs = INPUT_DEPTH * (self.row_bytes + self.column_bytes)
        objects = inputs + self.result_depth * self.result_bytes
        return npu.tiles["compute"].usable_bytes - objects

    def own_bytes(self, npu: Npu) -> int:
        """What a kernel may take for the buffers that are not objects of a channel."""
        return self.free_bytes(npu) - TABLE_BYTES
