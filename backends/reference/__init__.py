"""Runs `ccuo`, `task` and `tile` IR with NumPy."""
