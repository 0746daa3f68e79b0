"""What references need to know of number types and of combiners."""

from typing import Any

import numpy as np

from ....support.elements import Element

COMBINING = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def neutral(combiner: str, dtype: np.dtype[Any]) -> float:
    """What `combiner` makes of no elements."""
    if combiner in ("add", "mul"):
        return COMBINING[combiner].identity
    least, greatest = Element.of(dtype).limits
    return least if combiner == "max" else greatest


def _facts(element: Element) -> Any:
    import ml_dtypes  # Slow to import.

    return (ml_dtypes.finfo if element.is_float else ml_dtypes.iinfo)(element.dtype)


def finite_range(element: Element) -> tuple[float, float]:
    """The least and the greatest finite value, by NumPy's and ml_dtypes' own tables."""
    facts, number = _facts(element), float if element.is_float else int
    return number(facts.min), number(facts.max)


def significand_bits(element: Element) -> int:
    return _facts(element).nmant + 1
