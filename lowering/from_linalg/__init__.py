"""Lowers `linalg`, and loop nests in `affine` or `scf`, to `ccuo` and `tile`.

There is one way down. An op on tensors is outlined into a kernel of its own and bufferized there,
a structured op on buffers becomes loops, and loops become `tile`. Later, `raise-kernels` finds the
operators of `ccuo` in those kernels, however they were written.
"""

IMPORTED = "tile.imported"  # Of a kernel that these passes made, and that nobody has scheduled.

STEPS: dict[str, tuple[str, str]] = {
    "tensors-to-ccuo": ("tegula.lowering.from_linalg.steps", "TensorsToCcuo"),
    "loops-to-tile": ("tegula.lowering.from_linalg.steps", "LoopsToTile"),
}
"""In order, each pass with its module and class, which are imported only when they are needed."""
