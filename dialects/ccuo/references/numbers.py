"""What references need to know of number types and of combiners."""

from typing import Any, cast

import numpy as np

from ....support.tensors.elements import Element

COMBINING: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def neutral(ufunc: np.ufunc, dtype: np.dtype[Any]) -> float:
    """What it makes of no elements."""
    least, greatest = Element.of(dtype).limits
    if ufunc is np.maximum:
        return least
    return greatest if ufunc is np.minimum else ufunc.identity


def _facts(element: Element) -> Any:
    import ml_dtypes  # Slow to import.

    tables = cast(Any, ml_dtypes)
    return tables.finfo(element.dtype) if element.is_float else tables.iinfo(element.dtype)


def finite_range(element: Element) -> tuple[float, float]:
    """The least and the greatest finite value, by NumPy's and ml_dtypes' own tables."""
    facts, number = _facts(element), float if element.is_float else int
    return number(facts.min), number(facts.max)


def significand_bits(element: Element) -> int:
    return _facts(element).nmant + 1
