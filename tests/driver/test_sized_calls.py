"""Kernels that are traced with symbolic sizes: one compile, and arrays of any size."""

import numpy as np
import pytest

from tegula import TegulaError, kernel

MATRIX = "[m]x[n]xf32"
SHAPES = [(0, 0), (0, 3), (2, 0), (1, 1), (2, 2), (5, 19), (3, 70)]


def matrix(shape, seed=0):
    return np.random.default_rng(seed).integers(-9, 9, shape).astype(np.float32)


def assert_like_numpy(function, runs, shapes):
    for shape in shapes:
        x, y = matrix(shape), matrix(shape, 1)
        for run in runs:
            for actual, wanted in zip(run(x, y), function(x, y), strict=True):
                assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
                np.testing.assert_allclose(actual, wanted, rtol=3e-6, atol=3e-6)


AT_ANY_SIZE = {
    "slices": lambda x, y: (x[1:] - y[:-1], x[1:-1, ::2], x[::-1, -2::-3], x[:2, -3:], x[:, 4:1:-1], x[: x.shape[0] // 2]),
    "views": lambda x, y: (x.T.reshape(-1), (x + y).reshape(x.shape[::-1]), x[None].transpose(2, 0, 1), np.stack([x, y], -1)),
    "sizes as data": lambda x, y: (x * x.shape[0], x.sum(0) / (x.size + 1), np.full_like(x, x.shape[1])),
    "joins": lambda x, y: (np.concatenate([x, y[1:]]), np.pad(x, (1, 2)), x @ y.T),
}  # fmt: skip
IF_NOT_EMPTY = {
    "reductions": lambda x, y: (x.max(1), x.mean(0), x.var(1), x.argmin(0)),
    "indices": lambda x, y: (x[0] * y[-1], x[:, x.shape[1] - 1], np.pad(x, 3, "reflect"), np.pad(x, 2, "wrap")),
}  # fmt: skip


@pytest.mark.parametrize("name", [*AT_ANY_SIZE, *IF_NOT_EMPTY])
def test_an_expression_gives_what_numpy_does_at_every_size(name):
    function, shapes = (AT_ANY_SIZE | IF_NOT_EMPTY)[name], SHAPES[3 * (name in IF_NOT_EMPTY) :]
    traced = kernel.trace(function, MATRIX, MATRIX)
    assert ("tegula.guards" in str(traced)) == (name in IF_NOT_EMPTY)
    assert_like_numpy(function, [traced.interpret, traced.auto_schedule(reassociate=True)], shapes)


def differences(x):
    out = kernel.buffer("out", x.shape, x.dtype, fill=0)
    for i in kernel.loop("i", x.shape[0]):
        for j in kernel.loop("j", 1, x.shape[1]):
            out[i, j] = x[i, j] - x[i, j - 1]
    return out


def test_loops_take_sizes_and_need_no_checks():
    scheduled = kernel.trace(differences, "?x?xf32").tile({"i": 2}).vectorize("j", 8).bind("i.0")
    assert "tile.check" not in str(scheduled.lower("check-bounds"))
    assert "define" in scheduled.emit("llvm")
    for run in scheduled, scheduled.lower(), kernel.read(str(scheduled)):
        for x in map(matrix, SHAPES):
            np.testing.assert_array_equal(run(x), np.diff(x, prepend=x[:, :1]))
    out = np.ones((2, 3), np.float32)
    assert scheduled([[1, 2, 4], [0, 0, 5]], out=out) is out
    assert out.tolist() == [[0, 1, 2], [0, 0, 5]]


def test_extents_that_must_be_equal_get_one_name():
    traced = kernel.trace(lambda x, y: x + y, "?x8xf32", "?x?xf32")
    assert str(traced).count('memref<?x8xf32, "x_0">') == 6


def test_scratch_in_a_grid_is_bounded():
    def reverse(x, y):
        for i, j in kernel.grid(i=x.shape[0], j=x.shape[1]):
            y[i, j] = x[i, j].copy()[::-1]

    scheduled = kernel.trace(reverse, *["[a]x[b]x[c]xf32"] * 2).bind("i").bind("j")
    assert '"min(a * b, 64), c"' in str(scheduled.lower())
    for shape in (0, 2, 3), (3, 0, 3), (1, 1, 1), (5, 13, 7), (37, 11, 300):
        scheduled(x := matrix(shape), y := np.zeros(shape, np.float32))
        np.testing.assert_array_equal(y, x[..., ::-1])


def test_one_long_row_is_shared_among_threads():
    scheduled = kernel.trace(lambda x: x * 2, MATRIX).auto_schedule()
    assert [loop.binding for loop in scheduled.loops("j.0")] == ["threads"]
    for x in map(matrix, [(1, 4096), (1, 30_001), (3, 5)]):
        np.testing.assert_array_equal(scheduled(x), x * 2)


def test_a_barrier_orders_a_loop_of_any_length():
    def mirrored(x, y, *, keeps_a_value):
        shared = kernel.buffer("shared", x.shape, x.dtype)
        for i in kernel.loop("i", x.size):
            shared[i] = own = x[i] * 2
            kernel.barrier("i")
            y[i] = shared[x.size - 1 - i] + (own if keeps_a_value else 0)

    def traced(**options):
        return kernel.trace(lambda x, y: mirrored(x, y, **options), "[n]xf32", "[n]xf32")

    traced(keeps_a_value=False)(x := matrix(37), y := np.empty(37, np.float32))
    np.testing.assert_array_equal(y, x[::-1] * 2)
    with pytest.raises(TegulaError, match=r"across the barriers of 'i' .* varies by call"):
        traced(keeps_a_value=True).compile()


def branching(x):
    return x * 2 if x.shape[0] > 4 else x


@pytest.mark.parametrize(
    ("function", "types", "shapes", "message"),
    [
        (lambda x, y: x + y, [MATRIX] * 2, [(2, 3), (2, 4)], r"'y' .* \(2, 4\), but must have \(2, 3\), since m=2, n=3"),
        (lambda x: x + 1, [MATRIX], [(2,)], r"'x' .* has the shape \(2,\)"),
        (lambda x: x + 1, ["[2 * n]xf32"], [(3,)], r"must have \(2,\), since n=1"),
        (lambda x: x + 1, ["[n + 2]xf32"], [(1,)], "fit no value of n"),
        (lambda x: x + 1, [MATRIX], [], "takes 1 arrays, but has 0"),
        (lambda x: x.max(), ["?xf32"], [(0,)], "test_sized_calls.py.*no elements have a max.*x_0 is 0"),
        (lambda x: x.reshape(-1, 2), ["[n]xf32"], [(3,)], "cannot reshape.*n is 3"),
        (lambda x: x[4], ["[n]xf32"], [(3,)], "index 4 is out of range for an axis of 3"),
        (branching, ["[n]xf32"], [(3,)], "only for sizes with n >= 5, but n is 3"),
    ],
)  # fmt: skip
def test_a_call_is_refused_with_the_reason(function, types, shapes, message):
    traced = kernel.trace(function, *types)
    for run in traced, traced.interpret:
        with pytest.raises(TegulaError, match=message):
            run(*map(matrix, shapes))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: kernel.trace(lambda x: x * len(x), MATRIX), "the size m varies by call"),
        (lambda: kernel.trace(lambda x: x / np.sqrt(x.shape[1]), MATRIX), "the size n varies by call"),
        (lambda: kernel.trace(lambda x: x, "[n +]xf32"), "is not a size"),
        (lambda: kernel.trace(differences, MATRIX).vectorize("j"), "varies by call, so give a width"),
        (lambda: kernel.trace(differences, MATRIX).unroll("j"), "varies by call, so give a factor"),
    ],
)  # fmt: skip
def test_what_needs_a_number_is_refused(attempt, message):
    with pytest.raises(TegulaError, match=message):
        attempt()


@pytest.mark.parametrize(
    "count",
    [lambda n, m: -(n // -m), lambda n, m: -(n % -m), lambda n, m: divmod(n, 3 - m)[0] + 9],
)
def test_a_divisor_may_be_negative(count):
    def marks(x, y, out):
        for i in kernel.loop("i", count(x.shape[0], y.shape[0])):
            out[i] = 1

    traced = kernel.trace(marks, "[n]xf32", "[m]xf32", "16xf32")
    for n, m in (7, 4), (8, 4), (0, 5), (9, 7):
        traced.interpret(matrix(n), matrix(m), out := np.zeros(16, np.float32))
        assert out.sum() == count(n, m)


def test_a_divisor_of_either_sign_leaves_a_guard():
    traced = kernel.trace(lambda x: x + 8 // (x.shape[0] - 3), "[n]xf32")
    with pytest.raises(TegulaError, match="only for sizes with n >= 3, but n is 1"):
        traced.interpret(matrix(1))


def test_a_negative_size_counts_from_the_end():
    traced = kernel.trace(lambda x, y: y + x[-y.shape[0]], "[n]xf32", "[m]xf32")
    np.testing.assert_array_equal(traced.interpret(x := matrix(5), y := matrix(2)), y + x[-2])


@pytest.mark.parametrize("buffer", ["x", "y"])
def test_nothing_is_staged_for_a_loop_that_does_not_run(buffer):
    def first_rows(x, y):
        for i, j in kernel.grid(i=x.shape[0], j=4):
            y[0, j] += x[0, j] * i

    staged = kernel.trace(first_rows, *["[n]x4xf32"] * 2).stage(buffer, layout=["j"])
    for n in 0, 2:
        staged.interpret(x := matrix((n, 4)), y := np.zeros((n, 4), np.float32))
        np.testing.assert_array_equal(y[:1], x[:1])
