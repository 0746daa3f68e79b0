"""The names of precisions, and the types that they round to."""

from dataclasses import dataclass

from ...support.tensors.elements import BF16, ELEMENTS, I4, I8, Element

KEEP = "keep"
AUTO = "auto"  # bf16 for a layer that is placed on an NPU's array, and otherwise keep.
BFP16 = "bfp16"  # bf16 whose products round their factors to bytes with a shared exponent.
ROUNDED_TO = {"bf16": BF16, "int8": I8, "int4": I4}
PRECISIONS = (KEEP, *ROUNDED_TO, BFP16, AUTO)
FLOAT = "float"  # Activations that are left as they are.
GROUPED = "grouped"  # Bytes, with a scale for each group of a row.


@dataclass(frozen=True)
class LayerPrecision:
    """That of a layer's weights.

    `activations` are `float`, `bf16`, `dynamic`, `calibrated` or `grouped`.
    """

    name: str
    precision: str
    activations: str
    reason: str = ""

    @property
    def summary(self) -> str:
        is_plain = self.precision in (KEEP, self.activations)
        return self.precision + ("" if is_plain else f" with {self.activations} activations")


def element_of_precision(name: str) -> Element | None:
    """A user's pass may round to any type, whose name is then that of the precision."""
    return I8 if name == BFP16 else ROUNDED_TO.get(name) or ELEMENTS.get(name)


def precision_of_element(name: str) -> str:
    return next((own for own, element in ROUNDED_TO.items() if element.name == name), name)
