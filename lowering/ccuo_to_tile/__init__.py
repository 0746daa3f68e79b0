"""Turns graphs into `task` programs over buffers, with a `tile` kernel for each kind of launch."""

from .bufferize import CcuoToTile

__all__ = ["CcuoToTile"]
