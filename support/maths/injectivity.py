"""Which variables of index expressions can be told from their values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..sizes import is_static
from ..sizes.size import magnitude
from .affine import Affine, Atom, FloorMod, Var

_MOST_EQUATIONS = 64  # Where it gives up deriving more.


def determined(
    known: Iterable[Affine], given: Iterable[Var] = (), negative: Sequence[Affine] = ()
) -> set[Var]:
    """Variables that can be recovered from the values of `known` and of `given`.

    Two points that agree in those, and where all of `negative` are, agree in each one returned.
    """
    known = list(known)
    still = {var.key: 0 for each in known for var in each.variables() if var.extent == 1}
    if still:  # They would hide that two quotients are the same.
        known, negative = ([each.substitute(still) for each in part] for part in (known, negative))
    equations, solved = dict.fromkeys(known), set[Atom](given)

    def is_solved(atom: Atom) -> bool:
        if isinstance(atom, Var):
            return atom in solved or atom.extent == 1
        return atom in solved or all(map(is_solved, atom.operand.terms))

    while True:
        progress = len(solved), len(equations)
        for equation in equations:
            open_terms = {atom: c for atom, c in equation.terms.items() if not is_solved(atom)}
            solved.update(_digits(open_terms, negative))
        for atom in [atom for atom in solved if isinstance(atom, FloorMod)]:
            # With its remainder known, a quotient can be multiplied out.
            quotient = atom.quotient
            # What a loop's extent once simplified may take its tail's condition now.
            forms = quotient, atom.operand.quotient(atom.divisor, negative)
            if any(all(map(is_solved, form.terms)) for form in forms):
                equations[atom.operand] = None
            for term in quotient.terms if len(quotient.terms) == 1 else ():
                for equation in [e for e in equations if term in e.terms]:
                    c = equation.terms[term] // quotient.terms[term]
                    whole = (equation - quotient * c) * atom.divisor + atom.operand * c
                    equations.update({} if term in whole.terms else {whole: None})
        if progress == (len(solved), len(equations)) or len(equations) > _MOST_EQUATIONS:
            return {atom for atom in solved if isinstance(atom, Var)}


def _digits(terms: Mapping[Atom, int], negative: Sequence[Affine]) -> Iterator[Atom]:
    """The leading atoms of a sum whose steps are too large for the other terms to make up."""
    rest = dict(terms)

    def leads(atom: Atom) -> bool:
        step = -rest[atom] if magnitude(rest[atom]) < 0 else rest[atom]
        others = {other: c for other, c in rest.items() if other != atom}
        return Affine(others).varies_less_than(step, negative)

    while rest:
        # Terms come largest first, but that order is only a guess for steps that are sizes.
        first, *later = rest
        candidates = first, *(atom for atom in later if not is_static(rest[atom]))
        if (atom := next(filter(leads, candidates), None)) is None:
            return
        del rest[atom]
        yield atom
