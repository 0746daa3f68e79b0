"""Winograd's algorithm stays within the tolerance of `conv`, on inputs that are made to break it."""

import functools

import numpy as np
import pytest
from harness import BASELINE, graph_module, run

import tegula
from tegula.dialects.ccuo.operators import winograd
from tegula.dialects.ccuo.operators.convolution import Conv
from tegula.driver.text import to_text
from tegula.support.maths.winograd import DEFICIT, SURPLUS, planes_of, roundings
from tegula.support.sizes import Size
from tegula.support.tensors.elements import F32, TensorSpec

CPU = "host-1cores"  # Small images do not repay the algorithm on many cores.
CONV, SHAPE = Conv(pads=(1, 1, 1, 1)), (4, 128, 11, 12)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def module_for(w, shape, conv=CONV, after=lambda y: y):
    return graph_module(
        lambda x: after(x.graph.apply(conv, x, x.graph.constant(w))), TensorSpec(shape, F32)
    )


def compiled(*arguments, cpu=CPU, typical=None, threads=1):
    model = tegula.compile(module_for(*arguments), cpu=cpu, typical=typical, threads=threads)
    tiers = [each.tier for each in model.report.launches if "winograd" in each.kernel]
    assert tiers == [3]
    return model


def is_rewritten(*arguments, cpu="x86-64-v4-2cores", skip=()):
    passes = tegula.pipeline(f"cpu{{cpu={cpu}}}").stop(before="fuse").skip(*skip)
    tegula.apply(module := module_for(*arguments), passes)
    return "winograd_conv" in to_text(module)


def of_many_scales(w):
    scales = 10 ** (normal(64, 1, 1, 1, seed=1) * 4 + normal(128, 1, 1, seed=2) / 8 - 6)
    return w * scales * (np.arange(64) % 7 > 0)[:, None, None, None]


def partly_weak(w, tap):
    """Taps of one size, which give the guard no slack. A quarter of the kernels have a hole."""
    w = np.sign(w) * (1 + normal(*w.shape, seed=1) / 100)
    w[:, :32, *tap] = 0
    return w


def repeated(w):
    """Sums of like terms, whose rounding errors lean one way, and a weak tap."""
    kernels = np.sign(w[:, :1]) + w[:, :1] / 8
    kernels[..., 2, 2] = 1 / 6  # About the least for which the pass chooses the algorithm.
    return kernels * (1 + w / 1000)


WEIGHTS = {
    "normal": lambda w: w,
    "many scales and dead filters": of_many_scales,
    "holes in a corner": lambda w: partly_weak(w, (2, 2)),
    "holes in the centre": lambda w: partly_weak(w, (1, 1)),
    "repeated": repeated,
}


@functools.cache
def layer(kind):
    w = np.float32(WEIGHTS[kind](normal(64, 128, 3, 3)))
    return w, compiled(w, SHAPE)


def sparse(rng, share, shape=SHAPE):
    return np.broadcast_to(rng.random(shape) < share, SHAPE)


def at_weak_taps(rng, w, dense):
    """In each window of a grid, one filter's weakest taps meet large pixels, of any proportion."""
    x = np.zeros(SHAPE)
    for n, row, column in np.ndindex(SHAPE[0], 2, 3):
        kernels = w[rng.integers(len(w))]
        sizes = np.abs(kernels) / (np.abs(kernels).max((1, 2), keepdims=True) + 1e-30)
        is_weak = sizes <= np.quantile(sizes, rng.choice([0, 0.01, 0.05]))
        # These signs make one of the sums that cancel as large as it can be.
        signs = np.sign(kernels[:, :1, :1]) if rng.random() < 0.5 else 1
        top, start = 1 + 4 * row + rng.integers(2), 4 * column + rng.integers(2)
        outliers = (
            is_weak * signs * 10 ** rng.uniform(0, 6) * (1 + rng.random(kernels.shape) * dense)
        )
        x[n, :, top : top + 3, start : start + 3] = outliers
    return x + dense * rng.random(SHAPE)


def images(rng, w):
    x = rng.standard_normal(SHAPE)
    yield "normal", x
    yield "ones", np.ones(SHAPE)
    yield "one-hot", sparse(rng, 0.002)
    yield "masks", sparse(rng, 0.2, (4, 1, 11, 12)) * rng.random((4, 1, 11, 12))
    yield "dots", sparse(rng, 0.1, (4, 1, 11, 12)) * rng.random((4, 1, 11, 12)) + 1e-6
    yield "zero regions", x * sparse(rng, 0.5, (4, 1, 1, 12))
    yield "dead channels", x * sparse(rng, 0.03, (4, 128, 1, 1))
    yield "channels of many scales", x * 10 ** rng.uniform(-12, 12, (4, 128, 1, 1))
    yield "pixels of many scales", x * 10 ** rng.uniform(-4, 4, (4, 1, 11, 12))
    for value in (1e4, 1e30, np.inf, -np.inf, np.nan):
        yield f"outliers of {value}", np.where(sparse(rng, 0.0005), value, x)
    for dense in (0, 1):
        yield "large pixels at weak taps", at_weak_taps(rng, w, dense)


@pytest.mark.parametrize(
    "kind",
    [pytest.param(x, marks=[] if x == "repeated" else pytest.mark.full) for x in WEIGHTS],
)
@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 25), marks=pytest.mark.full)])
def test_no_image_leaves_the_tolerance(kind, seeds):
    w, model = layer(kind)
    for seed in seeds:
        for name, image in images(np.random.default_rng(seed), w):
            x = np.float32(image)
            assert CONV.violation([x, w], run(model, x)) is None, f"{name}, seed {seed}"


def test_terms_that_are_all_rounded_away_stay_within_the_tolerance():
    """The worst case: a large pixel meets a tap of 0, and its points absorb the rest of their run.

    The last channel alone sets the tolerance, which goes from far too little to ample.
    """
    w = np.ones((64, 128, 3, 3), np.float32)
    w[:, 0, 1, 1] = 0
    b = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
    sizes = np.outer(*[[1, 1.5, 0.5, 1]] * 2)  # The points of a kernel of ones.
    below_half_an_ulp = np.pad([[2, 1], [1, 0]], 1) * 0.99 * 2.0**-24
    x = np.zeros((64, 128, 4, 4))
    x[:, 0, 1, 1] = 1.01
    x[:, 1:16] = np.linalg.inv(b) @ (below_half_an_ulp / sizes) @ np.linalg.inv(b).T
    x[:, -1] = np.geomspace(1e-4, 1e-1, len(x))[:, None, None]
    x, conv = np.float32(x), Conv()
    (y,) = run(compiled(w, x.shape, conv), x)
    assert conv.violation([x, w], [y]) is None
    exact = (np.float64(x[..., :3, :3]) * w[0]).sum((1, 2, 3))
    shares = np.abs(y[:, 0, 0, 0] - exact) / (exact * 9 * 128 * 2.0**-24)
    assert shares.max() > 0.3  # So the guard could not be much more lenient.


def test_subnormal_products_are_rounded_as_in_the_direct_sum():
    w, model = layer("repeated")
    x = np.float32(sparse(np.random.default_rng(0), 0.0005) * 1e-42)
    assert CONV.violation([x, w], run(model, x)) is None


def test_an_overflow_in_the_transforms_does_not_show():
    w = normal(64, 128, 3, 3) / 4096
    x = np.full(SHAPE, 3e38, np.float32)
    (y,) = run(compiled(w, SHAPE), x)
    assert np.isfinite(y).all()
    assert CONV.violation([x, w], [y]) is None


def test_those_images_need_the_guard(monkeypatch):
    original = winograd._transform_back
    monkeypatch.setattr(winograd, "_transform_back", lambda *x: (y := original(*x)) & (y != y))
    w = normal(64, 128, 3, 3)
    model, rng = compiled(w, SHAPE), np.random.default_rng(0)
    pairs = ((name, np.float32(image)) for name, image in images(rng, w))
    broken = {name for name, x in pairs if CONV.violation([x, w], run(model, x))}
    assert {
        "one-hot",
        "outliers of 1e+30",
        "outliers of inf",
        "large pixels at weak taps",
    } <= broken
    assert "normal" not in broken


def test_activations_pass_the_guard(monkeypatch):
    def marked(x, w, panel, tile):
        for index in winograd.grid(["direct.row", "direct.column", "direct.j"], tile.shape):
            tile[index] = np.nan

    monkeypatch.setattr(winograd, "_sum_directly", marked)
    x = np.maximum(normal(1, 128, 12, 12), 0)
    model = tegula.compile(module_for(normal(64, 128, 3, 3), x.shape), cpu=CPU)
    assert not np.isnan(run(model, x)).any()
    assert not np.isnan(run(model, x * 0)).any()
    assert np.isnan(run(model, x * (np.arange(12) == 5).astype(np.float32))).any()


def test_the_guard_bounds_the_terms_that_cancel():
    """E is taken here from the textbook's matrices, and not from the exposures."""
    b = np.abs([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
    a = np.abs([[1, 1, 1, 0], [0, 1, -1, -1]])
    rng, channels = np.random.default_rng(0), 200
    w, d = (
        normal(3, 3, channels, 20) ** 3,
        rng.random((4000, 4, 4)) ** rng.choice([1, 30], (4000, 1, 1)),
    )
    planes = planes_of(w).astype(np.float64).reshape(-1, 4000)
    cancelling = a @ (np.abs(planes[:16].T.reshape(-1, 4, 4)) * (b @ d @ b.T)) @ a.T
    errors = cancelling * roundings(channels).repeat(20)[:, None, None]
    windows = np.lib.stride_tricks.sliding_window_view(d, (3, 3), (1, 2))
    tolerances = np.einsum("cabij,ijc->cab", windows, np.abs(w).reshape(3, 3, -1)) * 9 * channels
    promised = planes[SURPLUS] * windows.sum((3, 4)).min((1, 2)) - planes[DEFICIT] * d.max((1, 2))
    slack = (tolerances - errors).min((1, 2)) - promised
    assert (slack >= -1e-5 * np.abs(promised)).all()


@pytest.mark.parametrize(
    ("shape", "filters", "pads", "cpu"),
    [
        ((1, 128, 17, 23), 64, (0, 2, 1, 0), CPU),
        pytest.param((1, 256, 14, 14), 128, (1, 1, 1, 1), CPU, marks=pytest.mark.full),
        pytest.param((3, 260, 19, 20), 96, (0, 0, 0, 0), CPU, marks=pytest.mark.full),
        pytest.param(
            (2, 134, 13, 9), 96, (1, 1, 1, 1), f"{BASELINE}-1cores", marks=pytest.mark.full
        ),
    ],
)
def test_any_size_on_threads(shape, filters, pads, cpu):
    conv, x, w = Conv(pads=pads), normal(*shape), normal(filters, shape[1], 3, 3)
    x[0, 3, 5, 6] = np.inf
    assert conv.violation([x, w], run(compiled(w, shape, conv, cpu=cpu, threads=2), x)) is None


def test_one_program_takes_every_size():
    w, shape = normal(64, 128, 3, 3), (Size.named("n"), 128, Size.named("h"), Size.named("w"))
    typical = {"n": 1, "h": 28, "w": 28}
    model = compiled(w, shape, CONV, lambda y: y + 0, typical=typical, threads=2)
    for n, height, width in (1, 1, 1), (2, 7, 10), (1, 28, 27), (0, 3, 3), (5, 2, 9), (1, 0, 4):
        x = normal(n, 128, height, width)
        assert CONV.violation([x, w], run(model, x)) is None
    assert not model.report.guards


def changed(w, index, value):
    w[index] = value
    return w


@pytest.mark.parametrize(
    "change",
    [
        lambda w: w * (np.abs(w) > 0.5),
        lambda w: w * np.float32([[1, 0, -1], [2, 0, -2], [1, 0, -1]]),
        lambda w: np.float32(np.eye(64, 128)[..., None, None] * np.pad([[1]], 1)),
        lambda w: changed(w, (5, 5, 1, 1), np.nan),
        lambda w: changed(w, (5, 5, 1, 1), 1e38),
        lambda w: changed(w, (5, 5, 1, 1), 1e-40),
    ],
    ids=["pruned", "Sobel", "identity", "NaN", "huge", "subnormal"],
)
def test_doubtful_weights_are_summed_directly(change):
    assert not is_rewritten(change(normal(64, 128, 3, 3)), (1, 128, 28, 28))


def test_it_is_chosen_only_where_it_pays():
    w, shape = normal(64, 128, 3, 3), (1, 128, 28, 28)
    assert is_rewritten(w, shape)
    assert not is_rewritten(w, shape, skip=["winograd"])
    assert not is_rewritten(w, shape, cpu="x86-64-v4-64cores")
    assert not is_rewritten(w, (1, 128, 3, 3))
    assert not is_rewritten(w, shape, Conv(dilations=(2, 2)))
    assert not is_rewritten(w[:, :96], (1, 96, 28, 28))


@pytest.mark.full
def test_each_pass_is_checked_and_a_saved_model_agrees(tmp_path):
    w, x = normal(64, 128, 3, 3), normal(1, 128, 12, 12)
    model = tegula.compile(module_for(w, x.shape), cpu=CPU, check_each=True)
    model.save(tmp_path / "model.tgm")
    assert CONV.violation([x, w], run(tegula.load(tmp_path / "model.tgm"), x)) is None
