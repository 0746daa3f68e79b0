"""A back end for negotiate.mlir, which links nothing."""

import tegula

TARGET = tegula.Target(
    name="toy", schema_version=1, operators={"exp": ["f32"]}, link=lambda kernel: print
)
