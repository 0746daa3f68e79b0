"""When a call can know its sizes, and a fast way to evaluate many."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from .polynomial import Factor, Polynomial
from .size import is_static, names_in, polynomial_of

FROM_INPUTS = ""  # In place of a name from data, for the sizes that the inputs' shapes give.
_FORMS = {"//": "{} // max({}, 1)", "min": "min({}, {})", "max": "max({}, {})"}


def last_bound(sizes: Iterable[int], bound: Sequence[str]) -> str:
    """Which of the names from data, in the order of their binding, these sizes must wait for."""
    names = names_in(sizes) if bound else ()
    return next((name for name in reversed(bound) if name in names), FROM_INPUTS)


def evaluator(sizes: Sequence[int]) -> Callable[[Mapping[str, int]], tuple[int, ...]]:
    """It computes each distinct factor once. No text of a size gets into its code, not a name."""
    if is_static(*sizes):
        return lambda _: tuple(sizes)
    variables: dict[Factor, str] = {}
    names: list[str] = []
    lines: list[str] = []

    def variable(factor: Factor) -> str:
        if factor not in variables:
            if factor.kind == "name":
                value = f"values[names[{len(names)}]]"
                names.append(factor.name)
            else:
                value = _FORMS[factor.kind].format(*map(code, factor.operands))
            variables[factor] = f"x{len(variables)}"
            lines.append(f"{variables[factor]} = {value}")
        return variables[factor]

    def code(polynomial: Polynomial) -> str:
        terms = (
            "*".join([*map(variable, monomial), *([] if monomial and c == 1 else [f"{c:d}"])])
            for monomial, c in polynomial.terms.items()
        )
        return f"({' + '.join(terms) or 0})"

    results = "".join(f"{code(polynomial_of(size))}, " for size in sizes)
    scope: dict[str, Callable[[Mapping[str, int]], tuple[int, ...]]] = {}
    source = "\n    ".join(["def evaluate(values):", *lines, f"return ({results})"])
    exec(source, {"names": names}, scope)
    return scope["evaluate"]
