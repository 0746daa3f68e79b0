"""Vector IR: MLIR's `scf`, `arith`, `math`, `memref`, `vector` and `cf`, as of MLIR 19.

xDSL has most of these ops. Here are those that it lacks, and subclasses of those that it gets
wrong, so that a pattern which matches xDSL's class matches ours.
"""
