"""Translates the kernels of a GPU to OpenCL C, which a prelude also makes CUDA C."""
