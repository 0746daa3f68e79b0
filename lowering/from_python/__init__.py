"""The kernel language of users: NumPy's expressions and explicit loops, traced to `tile` IR."""
