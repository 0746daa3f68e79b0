"""Tegula for PyTorch. Importing this defines `torch.ops.ccuo`, an operator for each contract."""

from .driver.pytorch.backend import backend, reports, unsupported
from .driver.pytorch.operators import define_operators

__all__ = ["backend", "reports", "unsupported"]

define_operators()
