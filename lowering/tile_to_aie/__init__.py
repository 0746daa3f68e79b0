"""Derives an NPU design from a scheduled kernel.

Bound loops say which cores take part, and staged copies become object FIFOs:

- a copy's indices give the DMA dimensions on both sides of its stream;
- a bound index that a copy does not use gives a broadcast;
- a bound index that picks a part of an L2 buffer gives a split or a join;
- a buffer's number of copies gives the FIFO's depth.

The loops around the copies from and to DRAM get their trip counts at run time, so problem sizes
appear only in the runtime sequence, and kernels with the same FIFOs share one configuration. If
their compute differs, the cores have a program for each, and the sequence sends its number.

A kernel with the attribute `npu.overlay` gets no FIFOs of its own; `overlay` lowers those.
"""

from .convert import TileToAie, is_for_npu

__all__ = ["TileToAie", "is_for_npu"]
