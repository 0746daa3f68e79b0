"""`tile`: kernels as named loops over buffers."""

from xdsl.ir import Dialect

from .ops import ApplyOp, BufferOp, CallOp, CheckedIndexOp, ForOp, LoadOp, StoreOp

__all__ = ["ApplyOp", "BufferOp", "CallOp", "CheckedIndexOp", "ForOp", "LoadOp", "StoreOp"]

Tile = Dialect("tile", [ForOp, BufferOp, LoadOp, StoreOp, ApplyOp, CheckedIndexOp, CallOp])
