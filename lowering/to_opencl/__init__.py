"""Translates the kernels of a GPU to OpenCL C 1.2, which a prelude also makes CUDA C.

It has one entry for each op. Each `gpu.launch` becomes a function, with the parameters that
`support/devices/gpu_abi.py` describes, and each lane of a vector becomes a scalar.
"""
