"""The kernel language means what NumPy means."""

import ml_dtypes
import numpy as np
import pytest

from tegula import TegulaError, kernel

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 5, 19), np.float32)
N, M = RNG.integers(-20, 20, (2, 5, 19), np.int32)
ROWS, COLUMNS = np.int64([4, -1, 0, 2]), np.uint8([[3], [18]])

EXPRESSIONS = {
    "arithmetic": lambda x, y, n, m: (x * y + 2 - x / 3, -abs(x) ** 3, x**2.5 * 0 + 2**y, n * m - 7),
    "promotion": lambda x, y, n, m: (x * n, n / 2, n * 0.5, n.astype("int8") + 1, x > n, x.astype(np.float16) * 3),
    "rounding": lambda x, y, n, m: (n // m, n % m, x // 0.5, x % 0.5, np.floor(x), np.ceil(x), np.trunc(x), np.rint(x * 2), np.sign(x), np.sign(n)),
    "functions": lambda x, y, n, m: (np.exp(x), np.log(x), np.tanh(x), np.sin(x), np.cos(n), np.sqrt(x), np.square(x), np.reciprocal(x)),
    "bits": lambda x, y, n, m: (n & m | 3, ~n ^ m, n << 2, n >> 1, ~(x > 0), (x > 0) + (y > 0), np.logical_xor(n, x > 0), np.logical_not(n)),
    "choices": lambda x, y, n, m: (np.where(x > y, x, 0), np.maximum(np.log(x), y), np.minimum(n, 3), x.clip(-1, None), np.isnan(np.log(x)), np.isfinite(x / n), np.isinf(x / n)),
    "slices": lambda x, y, n, m: (x[1:-1, ::2], x[::-1, -2::-3], x[2], x[..., 3], x[:, None, 4:6], x[1, 2], x[3:3]),
    "views": lambda x, y, n, m: (x.T * 2, x.reshape(19, -1), x.T.reshape(-1)[::7], np.broadcast_to(x[0], (2, 19)), x[None].transpose(2, 0, 1), np.swapaxes(x, 0, -1)),
    "broadcasting": lambda x, y, n, m: (x + y[0], x[:, :1] * y[:1], x * np.arange(19, dtype=np.float32), x + np.float32(1), x[0, 0] * y),
    "gathers": lambda x, y, n, m: (x[ROWS], x[ROWS, COLUMNS], x[:, n % 19], x[None][0, :, ROWS], y.take(abs(n)), x[n[0, 0] % 5], np.take(x, ROWS, axis=1)),
    "reductions": lambda x, y, n, m: (x.sum(), n.sum(0), x.max(1, keepdims=True), np.min(n, (0, 1)), x[:, :3].prod(-1), n.mean(1), x.var(0), (x > 2).any(0), (n != 0).all(1), (x > 0).sum()),
    "products": lambda x, y, n, m: (x @ y.T, x[0] @ y.T, x @ y[0], np.dot(x[0], y[0]), n[None] @ m.T + 1, np.exp(x) @ y.T),
    "padding": lambda x, y, n, m: (np.pad(x, 2), np.pad(n, ((0, 1), (3, 0)), constant_values=7), np.pad(x, (1, 2), "edge"), np.pad(x, 3, mode="wrap")),
    "joins": lambda x, y, n, m: (np.concatenate([x, n], 1), np.stack([x, y], -1), np.outer(x[0], n[:, 0]), np.full_like(n, 3), np.pad(x, (7, 2), "reflect")),
    "helpers": lambda x, y, n, m: (x.T.ravel(), np.expand_dims(x, (0, -1)).squeeze(), np.flip(x, 1), x.round(), x.std(0, ddof=1), n.argmax(1), np.log(x).argmin(0), x.argmax()),
    "deep": lambda x, y, n, m: sum(x[i % 3 : i % 3 + 2, i % 7 : i % 7 + 9] * 0.5 for i in range(400)),
    "softmax": lambda x, y, n, m: (e := np.exp(x - x.max(1, keepdims=True))) / e.sum(1, keepdims=True),
    "returned twice": lambda x, y, n, m: (s := x.sum(1), s, s * 2, x, np.zeros_like(n)),
}  # fmt: skip


@pytest.mark.parametrize("function", EXPRESSIONS.values(), ids=EXPRESSIONS)
def test_an_expression_gives_what_numpy_does(function):
    def results(*arrays):
        made = function(*arrays)
        return made if isinstance(made, tuple) else (made, made)

    traced = kernel.trace(lambda x, y, n, m: results(x, y, n, m), X, Y, N, M)
    with np.errstate(all="ignore"):
        expected = results(X, Y, N, M)
    for run in (traced.interpret, traced.auto_schedule(reassociate=True)):
        for actual, wanted in zip(run(X, Y, N, M), expected, strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(actual, wanted, rtol=3e-6, atol=3e-6)


def statements(x, y, n):
    x[1:] = x[:-1] + 1
    x[0] += y[1]
    x[:, ::2] -= y[:, :1]
    x *= x.sum(0)
    y[y < 0] = 0
    y[ROWS] += 1
    y[:5, :5] = y[:5, :5].T
    y[...] = y[0]
    n[2] = x[3] * 0.01
    copied = x.T.reshape(-1)
    copied *= 2
    n[0, :4] = np.int32([1, 2, 3, 0])
    n[0, n[0, :4]] = np.arange(4, dtype=np.int32)


def test_an_assignment_reads_before_it_writes():
    expected, actual = ([X.copy(), Y.copy(), N.copy()] for _ in range(2))
    statements(*expected)
    kernel.trace(statements, *actual).auto_schedule()(*actual)
    assert all(map(np.array_equal, actual, expected))


def test_loops_with_bounds_masks_windows_and_gathers():
    def f(x, n, scale, out, counts):
        for i in kernel.loop("i", 5):
            for j in kernel.loop("j", i, 19, 2):
                out[i, j] = scale * i + j / 4
            for j in kernel.loop("j", 18, -1, -1):
                with kernel.when((n[i, j] >= 0) & (n[i, j] < 8)):
                    counts[n[i, j]] += 1
                with kernel.when(j < 17):
                    out[i, j] += x[i, j : j + 3].max()

    out, counts = np.zeros_like(X), np.zeros(8, np.int64)
    traced = kernel.trace(f, X, N, 0.5, out, counts)
    assert "tile.store add" in str(traced)
    traced.auto_schedule()(X, N, 0.5, out, counts)
    i, j = np.indices(X.shape)
    expected = np.where((j >= i) & ((j - i) % 2 == 0), 0.5 * i + j / 4, 0)
    expected[:, :17] += np.maximum.reduce([X[:, :17], X[:, 1:18], X[:, 2:]])
    np.testing.assert_allclose(out, expected, rtol=1e-6)
    assert np.array_equal(counts, np.bincount(N[(N >= 0) & (N < 8)], minlength=8))


def test_a_python_number_takes_the_type_of_what_it_meets():
    for array, number in ((X, 2), (X.astype(np.float64), 0.1), (N.astype(np.uint8), 250)):
        result = kernel.trace(lambda x, s: x + s, array, number)(array, number)
        assert result.dtype == array.dtype and np.array_equal(result, array + number)


def test_a_loop_may_take_its_bounds_from_data():
    def row_sums(starts, values, sums):
        for i in kernel.loop("i", 3):
            for j in kernel.loop("j", starts[i], starts[i + 1], within=19):
                sums[i] += values[j]

    starts, plain = np.int32([0, 4, 4, 19]), kernel.trace(row_sums, "4xi32", N[0], "3xi32")
    for run in (plain.interpret, plain, plain.vectorize("j", 8)):
        run(starts, N[0], sums := np.zeros(3, np.int32))
        assert list(sums) == [N[0, :4].sum(), 0, N[0, 4:].sum()]
    with pytest.raises(TegulaError, match="index 23 is out of range"):
        plain(starts + 4, N[0], sums)


def test_bf16_and_erf():
    x = X.astype(ml_dtypes.bfloat16)
    doubled, erf = kernel.trace(lambda x: (x + x, kernel.erf(x.astype("f32") * 0 + 1)), x)(x)
    assert np.array_equal(doubled, x + x)
    np.testing.assert_allclose(erf, 0.8427008, rtol=1e-6)


def python_sum(x):
    total = 0
    for i in kernel.loop("i", 5):
        total = total + x[i, 0]
        x[i, 1] = total


def counter(x):
    count = 0
    for i in kernel.loop("i", 5):
        x[i, 0] = (count := count + 1)


def escaping(x):
    for i in kernel.loop("i", 5):
        last = x[i, 0]
    return last


def stale(x):
    doubled = x * 2
    for i in kernel.loop("i", 4):
        x[i + 1, 0] = doubled[i, 0]


def mean_by_counter(x):
    count = 0
    for i in kernel.loop("i", 5):
        x[0, 0] += x[i, 1]
        count += 1
    x[0, 0] /= count


def aliased(x):
    doubled = x * 2
    row = doubled[0]
    row += 1
    return doubled


def conditional(x):
    value = x[0, 0]
    with kernel.when(value > 0):
        value += 100
    x[0, 0] = value


def leaving(x):
    for _ in kernel.loop("i", 4):
        break


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (python_sum, "uses a value after the iteration that made it"),
        (counter, "the loop 'i' carries a Python variable"),
        (mean_by_counter, "the loop 'i' carries a Python variable"),
        (aliased, "updated in place under another name"),
        (conditional, "after the kernel.when that it was made in"),
        (lambda x: x.astype("u8"), "did you mean 'ui8'"),
        (lambda x: np.pad(x, 1, constant_values=(1, 2)), "pads with a single value"),
        (escaping, "after the iteration that made it"),
        (stale, "an expression of 'x', written since"),
        (leaving, "leaves a loop early"),
        (lambda x: x if x[0, 0] > 0 else -x, r"test_from_python.py:\d+:\d+: error: .* cannot branch"),
        (lambda x: float(x[0, 0]), "Python cannot use one"),
        (lambda x: X[x[0, 0].astype("i32")], "Python cannot use one"),
        (lambda x: x + x.T, r"shapes \[5, 19\] and \[19, 5\] do not broadcast"),
        (lambda x: x[5], "index 5 is out of range for an axis of 5"),
        (lambda x: x[0, 0, 0], "3 indices for an array of 2 axes"),
        (lambda x: x[x > 0], "use np.where"),
        (lambda x: x.sum(2), "does not name different axes of 2"),
        (lambda x: x.summ(), "has no 'summ'; it has sum"),
        (lambda x: np.sort(x), "a kernel has no np.sort"),
        (lambda x: x & 1, "np.bitwise_and does not take float32"),
        (lambda x: x.astype("i8") + 300, "300 does not fit i8"),
        (lambda x: x + np.ones((5, 5, 19)), "pass it as an argument"),
        (lambda x: x @ x, "cannot multiply"),
        (lambda x: (x + 1).__setitem__(0, 1), "only an argument or a buffer"),
        (lambda x: [list(kernel.loop("i", 2)) for _ in kernel.loop("i", 2)], "already a loop 'i'"),
        (lambda x: kernel.buffer("a b", 3, "f32"), "cannot be called 'a b'"),
        (lambda x, y: x, "missing a required argument: 'y'"),
    ],
)  # fmt: skip
def test_what_a_trace_cannot_record_is_refused(function, message):
    with pytest.raises(TegulaError, match=message):
        kernel.trace(function, X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floor_division_and_remainder_of_floats_are_numpys(dtype):
    a, b = np.array([[1, 1e10, -7.5, 5, 0.3], [0.1, 3, 2, -np.inf, 0.1]], dtype)
    results = kernel.trace(lambda a, b: (a // b, a % b), a, b)(a, b)
    np.testing.assert_array_equal(results, [a // b, a % b])


def test_a_long_sum_keeps_its_small_terms():
    x = np.full(1 << 20, 0.1, np.float32)
    results = kernel.trace(lambda x: (x.sum(), x.mean(), x @ x), x)(x)
    np.testing.assert_allclose(results, [104857.6, 0.1, 10485.76], 1e-6)
