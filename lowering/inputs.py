"""The pipeline `convert-inputs`, with which every target starts: from other dialects to ours."""

from . import from_linalg, from_users

DIALECTS = frozenset(["stablehlo", "chlo", "sdy", "linalg", "tensor", "bufferization", "affine"])
"""Those that Tegula converts by itself."""
PIPELINE = "convert-inputs"
STEPS = {
    **from_users.STEPS,
    "stablehlo-to-ccuo": ("tegula.lowering.from_stablehlo", "StablehloToCcuo"),
    "inline": ("tegula.passes.graph.inline", "InlineCalls"),
    **from_linalg.STEPS,
}
"""In order, each pass with its module and class, which are imported only when they are needed."""
