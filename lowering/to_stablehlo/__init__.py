"""Exports graphs as StableHLO."""

PASSES: dict[str, tuple[str, str]] = {
    "ccuo-to-stablehlo": ("..lowering.to_stablehlo.conversion", "CcuoToStablehlo")
}
"""Each with its module and class, which are imported only when they are needed."""
