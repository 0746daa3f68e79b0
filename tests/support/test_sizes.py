"""The algebra of sizes against Python's integers."""

import itertools
import operator
import pickle
import random

import numpy as np
import pytest

from tegula.support.errors import TegulaError
from tegula.support.maths.affine import Affine, Var
from tegula.support.maths.constraints import is_satisfiable
from tegula.support.maths.injectivity import determined
from tegula.support.maths.row_major import delinearize, linearize
from tegula.support.maths.shapes import ceil_div
from tegula.support.sizes import (
    Size,
    at_most,
    evaluated,
    larger,
    lower_bound,
    require_at_most,
    smaller,
    upper_bound,
)
from tegula.support.sizes.guards import Assumptions, Guard, assuming
from tegula.support.sizes.refusals import refusal
from tegula.support.sizes.text import parse_condition, parse_size

n, m, k = map(Size.named, "nmk")
POINTS = [
    dict(zip("nm", point, strict=True)) for point in itertools.product((0, 1, 2, 7, 64), repeat=2)
]


def random_function(rng, depth):
    """Of a mapping from names to integers or sizes."""
    if depth == 0:
        leaf = rng.choice(["n", "m", "n", "m", rng.randint(-4, 9)])
        return lambda sizes: sizes.get(leaf, leaf)
    a, b, d = random_function(rng, depth - 1), random_function(rng, depth - 1), rng.randint(1, 8)
    if rng.random() < 0.4:
        divide = rng.choice([operator.floordiv, operator.mod, ceil_div])
        name = rng.choice([None, None, "n", "m"])
        return lambda sizes: divide(a(sizes), sizes.get(name, 0) + d)
    combine = rng.choice([operator.add, operator.sub, operator.mul, smaller, larger])
    return lambda sizes: combine(a(sizes), b(sizes))


def test_random_expressions_have_the_values_and_bounds_of_integers():
    rng = random.Random(0)
    for _ in range(300):
        function = random_function(rng, rng.randint(1, 3))
        size, fact = function({"n": n, "m": m}), random_function(rng, 1)({"n": n, "m": m})
        assert parse_size(str(size)) == size == pickle.loads(pickle.dumps(size))
        low, high = lower_bound(size, [fact]), upper_bound(size, [fact])
        for point in POINTS:
            assert evaluated(size, point) == function(point), (size, point)
            assert evaluated(fact, point) < 0 or low <= function(point) <= high, (size, fact, point)


@pytest.mark.parametrize(
    ("text", "simplest"),
    [
        ("(n * m * 384) // (32 * m)", "12 * n"),
        ("((n - 1) // 2 + 1 - 1) // 2 + 1", "(n + 3) // 4"),
        ("-(-n // 6)", "(n + 5) // 6"),
        ("(2 * n + 1) // 4", "n // 2"),
        ("min(n + m, n)", "n"),
        ("(n - 2) * (m + 1) // (n - 2)", "m + 1"),
        ("'image.2' + 1", "'image.2' + 1"),
    ],
)
def test_equal_sizes_look_alike(text, simplest):
    assert str(parse_size(text)) == simplest


@pytest.mark.parametrize("text", ["n +", "n / 2", "f(n)", "n // 0", "1.5", "n ** 2", "(" * 999])
def test_bad_text_is_refused(text):
    with pytest.raises(TegulaError, match="is not a size"):
        parse_size(text)


@pytest.mark.parametrize(
    ("question", "answer", "guard"),
    [
        (lambda: n > 16, True, "n >= 17"),
        (lambda: n + 1 > 0, True, None),
        (lambda: n == 1, False, "n != 1"),
        (lambda: bool(n % 4), False, "n == 4 * (n // 4)"),
        (lambda: len(range(n)), 20, "n == 20"),
        (lambda: np.zeros(n).size, 20, "n == 20"),
        (lambda: 1 / n, 0.05, "n == 20"),
        (lambda: str(np.int64(2) * n), "2 * n", None),
        (lambda: at_most(n, 100), False, None),
    ],
)
def test_an_open_question_is_answered_by_the_typical_size_and_guarded(question, answer, guard):
    with assuming(assumptions := Assumptions({"n": 20})):
        assert question() == question() == answer
    assert [str(each.condition) for each in assumptions.guards] == ([guard] if guard else [])
    assert all(parse_condition(guard) == each.condition for each in assumptions.guards)
    assert all("test_sizes" in each.asker for each in assumptions.guards)


def test_a_requirement_holds_whatever_is_typical_and_decides_later_questions():
    with assuming(assumptions := Assumptions({"n": 1000})):
        require_at_most(n, 512, "there are 512 positions")
        assert n < 600 and at_most(n // 2, 256)
        with pytest.raises(TegulaError, match="too few"):
            require_at_most(513, n, "too few")
    (guard,) = assumptions.guards
    message = "there are 512 positions: n <= 512 must hold, but n is 513"
    assert guard.failure({"n": 513}).message == message


@pytest.mark.parametrize(
    ("conditions", "given", "nearest"),
    [
        (["n % 2 == 0", "n % 32 == 0", "m == 0"], 33, "32 or 64"),
        (["n <= 500", "n % 32 == 0"], 10**6, "480"),
        (["n // 320 >= 400"], 40, "128000"),
        (["n == 5000"], 3, "5000"),
        (["n != 1"], 1, "0 or 2"),
        (["n % 2 == 0", "n % 4 == 1"], 3, None),
    ],
)
def test_a_refusal_gives_the_nearest_sizes_that_would_do(conditions, given, nearest):
    guards = [Guard(parse_condition(text), "no") for text in conditions]
    notes = refusal(guards[0], guards, {"n": given, "m": 1}).notes
    assert notes == ((f"the nearest n that would do is {nearest}",) if nearest else ())


def test_a_refusal_has_numbers_for_formulas():
    a, odd = Size.named("a"), Size.named("x.1")
    rows = larger(n // 5 - 1, 0) // 4
    message = f"a row of [{a}]x[{rows + 2}]xf32 has {rows}, not {[2 * (odd // 2), a]}"
    guard = Guard(parse_condition(f"4 * min({rows}, 1) <= {rows}"), message)
    error = refusal(guard, [guard], {"n": 40, "a": 7, "x.1": 5})
    assert error.message == "a row of 7x3xf32 has 1, not [4, 7], when n is 40"
    assert error.notes == ("the nearest n that would do is 24 or 85",)


def test_a_requirement_may_spare_what_is_empty():
    with assuming(assumptions := Assumptions()):
        rest = larger(n - 1, 0)
        require_at_most(1 + rest, n, "proved by cases", unless_empty=[rest])
        require_at_most(m, 512, "holds for 0 anyway", unless_empty=[m])
        require_at_most(3, k, "the window must fit", unless_empty=[k])
        require_at_most(3, 2, "is empty", unless_empty=[n, 0])
    plain, window = (guard.condition for guard in assumptions.guards)
    assert str(plain) == "m <= 512"
    assert [window.holds({"k": size}.get) for size in range(4)] == [True, False, False, True]


def test_no_guard_is_lost_outside_a_compile():
    with pytest.raises(TegulaError, match="whether n <= 3"):
        _ = n < 4


def test_a_reshape_and_its_inverse_cancel():
    shape = (n, m - 2, 12, k)
    index = tuple(Affine.of(Var(axis, extent)) for axis, extent in enumerate(shape))
    assert delinearize(linearize(index, shape), shape) == index
    row = Affine.of(Var("row", n * m))
    assert linearize(delinearize(row, (n, m)), (n, m)) == row


def test_a_tiled_window_is_proved_in_bounds_and_free_of_conflicts():
    rows, columns = (m + 1) // 2, (k + 1) // 2
    count = n * rows * columns
    outer, inner, tap = Var("outer", ceil_div(count, 6)), Var("inner", 6), Var("tap", 3)
    pixel = Affine.of(outer) * 6 + Affine.of(inner)
    image, row, column = index = delinearize(pixel, (n, rows, columns))
    tail = [pixel - count]
    assert image.is_within(n, tail) and not image.is_within(n)
    assert (row * 2 + Affine.of(tap)).is_within(m + 2, tail)
    assert not (column * 2 + Affine.of(tap)).is_within(k + 1, tail)
    assert determined(index, (), tail) >= {outer, inner}
    assert not determined(index[1:], (), tail)


def test_a_stride_that_is_a_size_may_exceed_a_larger_looking_number():
    width = larger(m + 1 - k, 0)
    row, chunk, lane = Var("row", n), Var("chunk", ceil_div(width, 4096)), Var("lane", 4096)
    column = Affine.of(chunk) * 4096 + Affine.of(lane)
    position = [Affine.of(row) * width + column]
    assert determined(position, (), [column - width]) == {row, chunk, lane}
    assert not determined(position)


def test_sizes_are_unknowns_of_the_solver():
    i, j = Affine.of(Var("i", n)), Affine.of(Var("j", m))
    assert not is_satisfiable([i - (j + n)], [])
    assert is_satisfiable([i - j], []) and is_satisfiable([i * m - j - 5], [])


def test_random_indices_with_sizes_have_the_values_and_bounds_of_integers():
    rng, numbers = random.Random(1), [1, 2, 3, 6, n, m, n * m, 2 * n, n + 1, (m + 1) // 2]
    for _ in range(200):
        i, j = Var("i", rng.choice(numbers)), Var("j", rng.choice(numbers))
        a, b, c, d, e = (rng.choice(numbers) for _ in range(5))
        f, g = (rng.choice([operator.floordiv, operator.mod]) for _ in range(2))
        offset = rng.choice([0, 0, -1, 5, n, -m])
        index = g(f(Affine.of(i) * a + Affine.of(j) * b + offset, c), d)
        fact = Affine.of(i) * a + Affine.of(j) - e
        low, high, fits = index.minimum([fact]), index.maximum([fact]), index.is_within(e, [fact])
        for sizes in ({"n": 1, "m": 1}, {"n": 2, "m": 3}, {"n": 4, "m": 1}):
            a1, b1, c1, d1, e1, o, *extents = (
                evaluated(x, sizes) for x in (a, b, c, d, e, offset, i.extent, j.extent)
            )
            for x, y in itertools.product(*map(range, extents)):
                value = g(f(x * a1 + y * b1 + o, c1), d1)
                assert evaluated(index.substitute({"i": x, "j": y}).constant, sizes) == value
                if x * a1 + y < e1:
                    assert low <= value <= high and (not fits or 0 <= value < e1), index


def test_many_maxima_are_bounded_without_trying_each_case():
    clamped = [larger(Size.named(f"n{n}") - 3, 0) for n in range(40)]
    assert upper_bound(7 - sum(clamped)) == 7


def test_a_window_over_a_flattened_axis_is_within_its_input():
    rows = larger(n - 2, 0)
    assert (Affine.of(Var("i", m * rows)) % rows + Affine.of(Var("tap", 3))).is_within(n)
