import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tegula.support.maths.affine import Affine, Var
from tegula.support.maths.injectivity import determined
from tegula.support.maths.row_major import delinearize, linearize
from tegula.support.maths.shapes import ceil_div

VARIABLES = [Var("i", 5), Var("j", 4), Var("k", 6)]
POINTS = [
    dict(zip("ijk", point, strict=True))
    for point in itertools.product(range(5), range(4), range(6))
]
i, j, k = map(Affine.of, VARIABLES)

# Each formula is a function, so that it can be run on expressions and on plain integers alike.
formulas = st.recursive(
    st.sampled_from("ijk").map(lambda name: lambda v: v[name]),
    lambda inner: st.one_of(
        st.builds(lambda a, b: lambda v: a(v) + b(v), inner, inner),
        st.builds(lambda a, n: lambda v: a(v) + n, inner, st.integers(-9, 9)),
        st.builds(lambda a, n: lambda v: a(v) * n, inner, st.sampled_from([-4, -1, 2, 4, 6, 24])),
        st.builds(lambda a, n: lambda v: a(v) // n, inner, st.sampled_from([1, 2, 3, 4, 8, 12])),
        st.builds(lambda a, n: lambda v: a(v) % n, inner, st.sampled_from([1, 2, 3, 4, 8, 12])),
    ),
    max_leaves=6,
)


def symbolic(formula):
    return formula({"i": i, "j": j, "k": k})


@settings(max_examples=300)
@given(formulas, formulas)
def test_simplifying_keeps_values_and_bounds_hold(formula, fact):
    expression, negative = symbolic(formula), [symbolic(fact)]
    low, high = expression.minimum(negative), expression.maximum(negative)
    for point in POINTS:
        assert expression.evaluate(lambda var, point=point: point[var.key]) == formula(point)
        assert fact(point) >= 0 or low <= formula(point) <= high


@settings(max_examples=300)
@given(st.lists(formulas, min_size=1, max_size=3), formulas, st.integers(2, 9))
def test_a_determined_variable_really_is(known, fact, divisor):
    known = [
        *known[1:],
        lambda v, f=known[0]: f(v) // divisor,
        lambda v, f=known[0]: f(v) % divisor,
    ]
    for var in determined(map(symbolic, known), negative=[symbolic(fact) - 9]):
        seen = {}
        for point in (point for point in POINTS if fact(point) < 9):
            assert seen.setdefault(tuple(f(point) for f in known), point[var.key]) == point[var.key]


def test_ranges_take_variables_out_of_divisions():
    assert (i * 4 + j) // 8 == i // 2
    assert (i * 4 + j) % 8 == i % 2 * 4 + j


def test_a_reshaped_index_is_linear_again_and_still_injective():
    position = linearize([i, j, k], (5, 4, 6))
    for shape in [(3, 40), (2, 3, 20), (3, 5, 2, 4)]:
        index = delinearize(position, shape)
        assert linearize(index, shape) == position
        assert determined(index) == set(VARIABLES)


@pytest.mark.parametrize("width", [16, 20, 32, 48, 64])
def test_a_reshaped_index_is_injective_after_its_loop_is_split(width):
    extents = {"row": 5934, "column": 48, "tile": ceil_div(48, width), "lane": width}
    row, column, tile, lane = (Affine.of(Var(*each)) for each in extents.items())
    split = tile * width + lane
    index = [x.substitute({"column": split}) for x in delinearize(row * 48 + column, (86, 92, 36))]
    assert {var.key for var in determined(index, negative=[split - 48])} >= {"row", "lane"}


def test_a_tails_condition_bounds_its_index():
    assert not (i * 4 + j).is_within(18)
    assert (i * 4 + j).is_within(18, [i * 4 + j - 18])


def test_a_tiled_and_reshaped_index_is_linear_again():
    position = Affine.of(Var("block", 8)) * 144 + Affine.of(Var("tile", 24)) * 6 + k
    index = delinearize(Affine.of(Var("row", 1152)), shape := (36, 2, 4, 4))
    assert linearize([x.substitute({"row": position}) for x in index], shape) == position
