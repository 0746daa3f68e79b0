"""ONNX's random operators: what they draw, and when that repeats."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import tegula_command

import tegula
from tegula import backend

COUNT = 20_000


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "own": 1]> g {text}')


def compiled(text, target="reference", **options):
    return tegula.compile(parsed(text), target=target, threads=1, **options)


def assert_distributed(x, cdf):
    """Kolmogorov and Smirnov's test, at the level of 0.1%."""
    steps = np.arange(1, x.size + 1) / x.size
    assert np.abs(cdf(np.sort(x.astype(np.float64), None)) - steps).max() < 1.95 / x.size**0.5


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2


def assert_independent(rows):
    correlations = np.corrcoef(rows) - np.eye(len(rows))
    assert np.abs(correlations).max() < 4.5 / len(rows[0]) ** 0.5


NOISE = "(float[n] x) => (float[n] y) { y = RandomUniformLike(x) }"
ONES = {"x": np.ones(9, np.float32)}
ALL = """(float[n, m] x, float[2, 4] logits) => (normal, uniform, coins, classes, dropped, kept) {
    normal = RandomNormalLike<mean=3.0, scale=2.0>(x)
    uniform = RandomUniformLike<low=-1.0, high=3.0>(x)
    coins = Bernoulli<dtype=9>(x)
    classes = Multinomial<sample_size=20000>(logits)
    ratio = Constant<value=float {0.25}>()
    training = Constant<value=bool {1}>()
    dropped, kept = Dropout(x, ratio, training)
}"""
LOGITS = np.array([[0, 1, -np.inf, 2], [-np.inf, 1000, 1000, -np.inf]], np.float32)


def test_distributions():
    inputs = {"x": np.full((COUNT // 50, 50), 0.3, np.float32), "logits": LOGITS}
    drawn = compiled(ALL).run(inputs, seed=1)
    assert_distributed((drawn["normal"] - 3) / 2, normal_cdf)
    assert_distributed(drawn["uniform"], lambda x: (x + 1) / 4)
    assert drawn["coins"].dtype == bool and drawn["coins"].mean() == pytest.approx(0.3, abs=0.01)
    assert drawn["kept"].mean() == pytest.approx(0.75, abs=0.01)
    np.testing.assert_allclose(drawn["dropped"], drawn["kept"] * 0.4, rtol=1e-6)
    weights = np.exp(LOGITS - LOGITS.max(1, keepdims=True))
    for row, wanted in zip(drawn["classes"], weights / weights.sum(1, keepdims=True), strict=True):
        found = np.bincount(row, minlength=4) / COUNT
        np.testing.assert_allclose(found, wanted, atol=0.01)
        assert row.dtype == np.int32 and not found[wanted == 0].any()
    assert_independent([drawn[name].ravel() for name in ("normal", "uniform", "coins", "kept")])


@pytest.mark.parametrize("code", [1, 10, 11])
def test_types(code):
    both = f"<dtype={code}, shape=[{COUNT}]>()"
    drawn = compiled(f"() => (a, b) {{ a = RandomNormal{both}\n b = RandomUniform{both} }}")
    normal, uniform = drawn.run({}, seed=2).values()
    assert normal.dtype == uniform.dtype == onnx.helper.tensor_dtype_to_np_dtype(code)
    assert_distributed(normal, normal_cdf)
    assert_distributed(uniform, lambda x: x)


@pytest.mark.full
def test_a_seed_gives_the_same_everywhere(tmp_path):
    general, reference = compiled(ALL, "cpu"), compiled(ALL)
    general.save(tmp_path / "m.tgm")
    others = general, tegula.load(tmp_path / "m.tgm"), compiled(ALL, dims={"n": [0, 3], "m": 37})
    assert not general.report.guards
    for rows in (0, 3):
        inputs = {"x": np.full((rows, 37), 0.5, np.float32), "logits": LOGITS}
        wanted = reference.run(inputs, seed=2**64 - 1)
        for model in others:
            assert [port.name for port in model.inputs] == ["x", "logits"]
            for name, x in model.run(inputs, seed=2**64 - 1).items():
                np.testing.assert_allclose(x, wanted[name], atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_calls_differ_unless_they_are_seeded():
    model = compiled(NOISE)

    def draw(seed=None):
        return model.run(ONES, seed=seed)["y"].tobytes()

    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writing, draw())
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with ThreadPoolExecutor(2) as pool, open(reading, "rb") as pipe:
        draws = [pipe.read(), *pool.map(draw, [None] * 8), draw(0), draw(1)]
    assert all(draws) and len(set(draws)) == len(draws)
    assert draw(1) == draws[-1]
    assert backend.prepare(parsed(NOISE), target="reference").run(ONES, seed=1)[
        0
    ].tobytes() == draw(1)


def test_a_node_with_a_seed_repeats_in_each_fresh_model():
    def draws(seed):
        model = compiled(NOISE.replace("(x) }", f"<seed={seed}>(x) }}"))
        return [model.run(ONES)["y"].tobytes() for _ in range(3)]

    assert draws(1.0) == draws(1.0)
    assert len({*draws(1.0), *draws(1.5)}) == 6


def test_iterations_and_calls_of_a_function_are_independent():
    def rows(grown):
        text = f"""(float[n] x) => (a, b, c) {{
            three = Constant<value=int64 {{3}}>()
            s, a, b, c = Loop(three, "", x) <body = body (i, go, old) => (go, new, p, q, r) {{
                new = Concat<axis=0>({grown})
                p = own.Noise(x)
                q = own.Noise(x)
                r = RandomNormalLike<seed=1.0>(x)
            }}>
        }}
        <domain: "own", opset_import: ["": 21]> Noise (x) => (y) {{ y = RandomNormalLike(x) }}"""
        return np.concatenate([*compiled(text).run({"x": np.ones(4000, "f")}, seed=3).values()])

    assert_independent(in_a_region := rows("old"))
    np.testing.assert_array_equal(rows("old, x"), in_a_region)  # This one is unrolled.


def test_dropout_with_a_mode_and_a_ratio_from_the_call():
    model = compiled("(float[n] x, float r, bool t) => (y, kept) { y, kept = Dropout(x, r, t) }")
    x = np.ones(COUNT, np.float32)
    y, kept = model.run({"x": x, "r": 0.75, "t": True}, seed=4).values()
    assert kept.mean() == pytest.approx(0.25, abs=0.01) and (y == 4 * kept).all()
    y, kept = model.run({"x": x, "r": 0.75, "t": False}).values()
    assert kept.all() and (y == x).all()
    with pytest.raises(tegula.TegulaError, match="from 0 to below 1"):
        model.run({"x": x, "r": 1.0, "t": True})


def test_dropout_at_inference_needs_no_stream():
    text = "(float[2] x) => (y) <float r = {0.5}, bool t = {0}> { y = Dropout(x, r, t) }"
    assert "tegula.random" not in str(tegula.read(parsed(text)))
    assert "tegula.random" in str(tegula.read(parsed(text.replace("{0}", "{1}"))))


def test_a_state_and_checks_of_each_pass():
    text = "(float[9] x) => (float[9] y, z) { z = RandomNormalLike(x)\n y = Add(x, z) }"
    model = compiled(text, state={"y": "x"}, check_each=True)
    state = model.state()
    first, second = (model.run({}, state=state)["z"] for _ in range(2))
    assert not model.inputs and (first != second).all()
    np.testing.assert_allclose(state.arrays()["x"], first + second, atol=1e-6)


def test_refusals():
    model = compiled(NOISE)
    for seed in (-1, 2**64, 0.5, "1"):
        with pytest.raises(tegula.TegulaError, match="a seed must be an integer"):
            model.run(ONES, seed=seed)
    with pytest.raises(tegula.TegulaError, match="'x' is missing") as caught:
        model.run({})
    assert "tegula.random" not in f"{caught.value} {model}"
    with pytest.raises(tegula.TegulaError, match="there is no class to draw"):
        compiled("(float[2, 0] x) => (y) { y = Multinomial(x) }")
    with pytest.raises(tegula.TegulaError, match=r"RandomNormalLike: it makes .*but not i32"):
        compiled("(int32[2] x) => (y) { y = RandomNormalLike(x) }")


@pytest.mark.full
def test_commands(tmp_path):
    onnx.save(parsed(NOISE), tmp_path / "m.onnx")
    (model := compiled(NOISE)).save(tmp_path / "m.tgm")
    options = "--dim", "n=9", "--seed", "5", "--check", "--output", tmp_path / "y.npy"
    for file, *target in (["m.onnx", "--target", "reference"], ["m.tgm"]):
        (tmp_path / "y.npy").unlink(missing_ok=True)
        assert tegula_command("run", tmp_path / file, *target, *options).status == 0
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), model.run(ONES, seed=5)["y"])
