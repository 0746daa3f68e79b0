"""Puts kernels on an NPU: it chooses their design, their overlay, their schedules and places."""
