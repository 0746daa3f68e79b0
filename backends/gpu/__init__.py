"""The back end `gpu`, which runs kernels through OpenCL."""
