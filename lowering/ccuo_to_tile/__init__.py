"""Turns graphs into `task` programs over buffers, with a `tile` kernel for each kind of launch."""

from .conversion import CcuoToTile

__all__ = ["CcuoToTile"]
