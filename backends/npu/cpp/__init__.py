"""Runs a design's C++ kernels on the host: compiled by the system's compiler, in child processes.

`include/` has the headers that kernels see, and `host/` the program that loads and watches them.
"""
