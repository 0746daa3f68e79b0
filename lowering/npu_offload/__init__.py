"""Moves kernels other than matrix products to an NPU's array, where `tile-to-aie` can map them."""
