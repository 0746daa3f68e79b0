"""Lowers the ops of users' dialects."""

STEPS = {"lower-custom-ops": ("tegula.lowering.from_users.conversion", "LowerCustomOps")}
"""In order, each pass with its module and class, which are imported only when they are needed."""
