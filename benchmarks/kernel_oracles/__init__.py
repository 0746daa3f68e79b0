"""What each of mlir-aie's C++ kernels is for, in NumPy."""

from . import activations, convolutions, elementwise, images, matrices
from .checks import ORACLES, Check, Expected

__all__ = [
    "ORACLES",
    "Check",
    "Expected",
    "activations",
    "convolutions",
    "elementwise",
    "images",
    "matrices",
]
