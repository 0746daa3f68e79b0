"""Lowers the ops of users' dialects."""

STEPS: dict[str, tuple[str, str]] = {}
"""In order, each pass with its module and class, which are imported only when they are needed."""
