"""Rewrites of `aie` designs."""
