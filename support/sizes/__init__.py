"""Symbolic sizes: extents that are expressions in names, such as `batch * tokens`.

A `Size` stands wherever an `int` does. Arithmetic gives another size. A question that the algebra
cannot decide is answered from the names' typical values, and the answer is recorded as a guard.
The functions here ask no such question, and take plain integers too.
"""

from .size import (
    Size,
    at_most,
    evaluated,
    exact_quotient,
    is_static,
    larger,
    lower_bound,
    names_in,
    require_at_most,
    require_equal,
    smaller,
    typical,
    upper_bound,
)

__all__ = [
    "Size",
    "at_most",
    "evaluated",
    "exact_quotient",
    "is_static",
    "larger",
    "lower_bound",
    "names_in",
    "require_at_most",
    "require_equal",
    "smaller",
    "typical",
    "upper_bound",
]
