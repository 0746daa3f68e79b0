"""What moves data: DMA channels, streams, cascades and DRAM."""
