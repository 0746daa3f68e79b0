"""Rewrites within the vector level: upstream `scf`, `arith`, `math`, `memref` and `vector`."""
