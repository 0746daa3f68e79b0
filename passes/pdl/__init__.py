"""Patterns in MLIR's pattern description language, PDL.

xDSL's interpreter is not used. It takes any result of an op for the one that `pdl.result` names,
ignores benefits and all ops that are not above the root, and knows neither ranges nor inference.
"""
