"""Lowers `linalg`, and loop nests in `affine` or `scf`, to `ccuo` and `tile`."""

STEPS: dict[str, tuple[str, str]] = {}
"""In order, each pass with its module and class, which are imported only when they are needed."""
