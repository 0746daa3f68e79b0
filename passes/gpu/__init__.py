"""Passes that fit kernels to the work-groups, threads and memories of a GPU."""
