"""Exports graphs as StableHLO."""

PASSES: dict[str, tuple[str, str]] = {}
"""Each with its module and class, which are imported only when they are needed."""
