"""`tile`: kernels as named loops over buffers."""

from xdsl.ir import Dialect

from .ops import ApplyOp, BufferOp, CheckedIndexOp, ForOp, LoadOp, StoreOp

Tile = Dialect("tile", [ForOp, BufferOp, LoadOp, StoreOp, ApplyOp, CheckedIndexOp])
