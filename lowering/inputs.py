"""The pipeline `convert-inputs`, with which every target starts: from other dialects to ours."""

from . import from_linalg, from_users

PIPELINE = "convert-inputs"
STEPS = {
    "inline": ("tegula.passes.graph.inline", "Inline"),
    **from_users.STEPS,
    **from_linalg.STEPS,
}
"""In order, each pass with its module and class, which are imported only when they are needed."""
