"""The schedules for an overlay, in families."""

from collections.abc import Callable, Sequence

from ....passes.aie.costs.mapping import OverlayMapping
from ....passes.loop.schedule import Kernel
from ....support.devices.npu import Npu
from .attention import match_attention
from .feed_forward import match_feed_forward
from .gemv import match_gemv
from .products import match_product
from .sweep import SweepMapping
from .windows import match_convolution, match_pooling

FAMILIES: Sequence[Callable[[Kernel, Npu], OverlayMapping | None]] = [
    match_convolution,
    match_pooling,
    match_attention,
    match_feed_forward,
    match_gemv,
    match_product,
    SweepMapping,
]
"""Each gives None for a kernel that is not of its kind, and refuses one that it cannot take."""
