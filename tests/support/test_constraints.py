from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from tegula.support.maths.affine import Affine, Var
from tegula.support.maths.constraints import is_satisfiable, least

VARIABLES = [Affine.of(Var(name, extent)) for name, extent in zip("xyz", (7, 5, 4), strict=True)]
X, Y, Z = VARIABLES


@st.composite
def expressions(draw):
    linear = sum(
        (x * draw(st.integers(-4, 4)) for x in VARIABLES), Affine.of(draw(st.integers(-9, 9)))
    )
    return draw(st.sampled_from([linear, linear, linear // 3 - Z, linear % 4 - Y]))


def test_no_solution_is_missed_and_few_are_invented():
    invented = []

    @settings(max_examples=300)
    @given(st.lists(expressions(), max_size=2), st.lists(expressions(), max_size=3))
    def check(zero, negative):
        points = (dict(zip("xyz", at, strict=True)) for at in product(range(7), range(5), range(4)))
        solutions = [
            at
            for at in points
            if not any(e.evaluate(lambda var, at=at: at[var.key]) for e in zero)
            and all(e.evaluate(lambda var, at=at: at[var.key]) < 0 for e in negative)
        ]
        if solutions:
            assert is_satisfiable(zero, negative)
            assert least(X, zero, negative) <= min(at["x"] for at in solutions)
        else:
            invented.append(is_satisfiable(zero, negative))

    check()
    assert len(invented) > 50 and sum(invented) < len(invented) / 20


def test_integers_rule_out_what_fractions_would_allow():
    assert not is_satisfiable([X * 2 - Y * 4 - 1], [])
    assert not is_satisfiable([], [-X * 3 + 3, X * 3 - 6])
    assert least(X, [X * 2 - Y * 3 - 1], []) == 2
