"""The contract of an operator that is written as a graph of others."""

from abc import abstractmethod
from collections.abc import Sequence

from .contract import Anchor, Contract, Fusion, Specs
from .graph import Tensor


class Composite(Contract):
    """An operator that is made of others."""

    fusion = Fusion.COMPOSITE

    @abstractmethod
    def decompose(self, operands: Sequence[Tensor]) -> Tensor | tuple[Tensor, ...]: ...

    def prefers_kernel(self, operands: Specs) -> bool:
        """Whether it has a kernel of its own that beats the decomposition for these operands."""
        return isinstance(self, Anchor)
