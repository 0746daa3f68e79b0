"""Rewrites of `task` programs and of the kernels' interfaces."""
