"""StableHLO as JAX prints it gives what JAX gives."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import parse, tegula_command
from jax import lax
from jax.interpreters.mlir import ir, make_ir_context
from jax.scipy import special
from jax_programs import (
    assert_matches_jax,
    block,
    block_weights,
    call,
    cnn,
    cnn_weights,
    operators_after_recognition,
    recurrent,
    text_for_any_sizes,
    text_of,
    weights,
)

import tegula
from tegula.support.corrections.printer import to_text

pytestmark = pytest.mark.full

rng = np.random.default_rng(0)
X = rng.standard_normal((5, 6)).astype(np.float32)
EDGES = np.array([[0, -0.0, np.nan, np.inf, -np.inf, 0.5], [-2.5, 1e-30, 3e38, 1, 1, -0.5]], np.float32)  # fmt: skip
I = np.array([[7, -7, 0, 3, -(2**31), 2**31 - 1], [0, 2, 0, 40, -1, 31]], np.int32)  # noqa: E741
IMAGES = rng.standard_normal((2, 12, 10, 3)).astype(np.float32)
WILD = np.array([4, -1, 9, 0, 4, -20], np.int32)


def _window_max(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (2, 3), (2, 1), "SAME")


def _conv(x, w, **options):
    settings = {
        "window_strides": (1, 1),
        "padding": "SAME",
        "dimension_numbers": ("NHWC", "HWIO", "NHWC"),
    }
    return lax.conv_general_dilated(x, w, **settings | options)


# fmt: off
CASES = {
    "division": (lambda i: (lax.div(*i), lax.rem(*i), i[0] // 3, i[0] % -3), I),
    "shifts": (lambda i: [f(*j) for f in (lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic) for j in (i, i.astype("uint8"))], I),
    "bits": (lambda i: (lax.clz(i), lax.population_count(i), lax.clz(i.astype("int8")), i.view("uint8"), i.astype("int16").view("int32")), I),
    "signs": (lambda x: [y.view("int32")[~np.isnan(EDGES)] for y in (jnp.sign(x), lax.round(x), jnp.round(x), jnp.nextafter(x, 1), lax.reduce_precision(x, 5, 2))], EDGES),
    "casts": (lambda x: [x.astype(t) for t in ("int8", "uint16", bool, "bfloat16", "float16")] + [x.astype("float8_e4m3fn") * 2], EDGES),
    "special": (lambda x: [f(x) for f in (special.erfc, special.gammaln, special.digamma, special.i1e, jnp.cbrt)] + [special.erfinv(jnp.tanh(x))], X),
    "sort": (lambda x: (jnp.sort(x), jnp.argsort(x, 0, descending=True), lax.top_k(x, 3), jnp.lexsort((x[1], x[0] > 0))), EDGES),
    "argmax": (lambda x: (x.argmax(1), x.argmin(0), (x > 0).argmax(1), jnp.nanargmax(x, 1)), EDGES),
    "reductions": (lambda x: (x.sum(0), x.prod(), (x > 0).any(0), (x > -1).all(1), lax.reduce(x, 2.0, lax.max, (1,)), lax.reduce(x.view("int32"), 0, lax.bitwise_xor, (0, 1))), X),
    "cumulative": (lambda x: (x.cumsum(0), lax.cummax(x, 1, reverse=True), x.cumprod(1), lax.cumlogsumexp(x, 1)), X),
    "windows": (lambda x: (_window_max(x), jax.grad(lambda x: (_window_max(x) ** 2).sum())(x), lax.reduce_window(x, 0.0, lax.add, (2, 2), (1, 2), ((1, -1), (0, 2)), (2, 1), (1, 2))), X),
    "gather": (lambda x, i: (x[i], x[:, i], x[i, i], x.at[i].get(mode="fill", fill_value=9), jax.vmap(lambda row, n: lax.dynamic_slice(row, (n,), (3,)))(x, i[:5])), X, WILD),
    "scatter": (lambda x, i: (x.at[i].add(1.5), x.at[i[1:4], 2].set(7), x.at[i, i].max(0.25), x.at[i].apply(jnp.sin), x.at[:, i].subtract(2), x.at[1:3, ::2].mul(3)), X, WILD),
    "slices": (lambda x, i: [(lax.dynamic_slice(x, (n, 1), (2, 3)), lax.dynamic_update_slice(x, -x[:2, :3], (n, n))) for n in i[:3]], X, WILD),
    "pad": (lambda x: (lax.pad(x, x[0, 0], ((1, -2, 1), (-1, 3, 2))), jnp.pad(x, 2, constant_values=-1), x[::-1, 4:0:-2]), X),
    "products": (lambda x: (jnp.einsum("ab,cb,a->bc", x, x, x[:, 0]), jnp.outer(x[0], x[1]), jnp.dot(y := (x * 50).astype("int8"), y.T, preferred_element_type="int32"), y @ y.T, (x > 0) @ (x.T > 1)), X),
    "convolutions": (lambda x, w: (_conv(x, w, lhs_dilation=(2, 3), padding=((2, 0), (-1, 3))), _conv(x, w, window_strides=(2, 1), lhs_dilation=(2, 2), rhs_dilation=(1, 2), padding=((1, 1), (0, 0))), jax.grad(lambda w: _conv(x, w, feature_group_count=3).sum())(w[:, :, :1])), IMAGES, weights(rng, 3, 2, 3, 6)),
    "control": (lambda x, i: ([lax.switch(n, [jnp.sin, jnp.cos, jnp.exp], x) for n in i[:4]], lax.while_loop(lambda y: y.sum() < 99, lambda y: abs(y) * 2, x), lax.fori_loop(0, i[3], lambda n, y: y + n, x)), X, WILD),
    "random": (lambda i: (jax.random.normal(key := jax.random.key(i[0]), (3, 4)), jax.random.randint(key, (5,), 0, 99), jax.random.permutation(key, 9)), WILD),
    "sharding": (lambda x: lax.with_sharding_constraint(x * 2, jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:1], "d"), jax.P("d"))), X),
    "composite": (lambda x: lax.optimization_barrier(lax.composite(lambda y: y * 2 + 1, name="my.affine")(x)), X),
    "empty": (lambda x: (x[:0].sum(0), x[:, :0] @ x[:0], jnp.concatenate([x[:0], x]), jnp.sort(x[:0])), X),
    "cnn": (cnn, IMAGES, cnn_weights(rng)),
    "cnn gradient": (jax.grad(lambda p, x: cnn(x, p)[:, 0].sum()), cnn_weights(rng), IMAGES),
    "scan": (recurrent, weights(rng, 7, 2, 5), weights(rng, 5, 8), weights(rng, 8, 8)),
    "scan gradient": (jax.grad(lambda *x: recurrent(*x)[1].sum(), (1, 2)), weights(rng, 7, 2, 5), weights(rng, 5, 8), weights(rng, 8, 8)),
    "block": (block, weights(rng, 2, 9, 32), block_weights(rng, 32)),
    "block gradient": (jax.grad(lambda p, x: (block(x, p) ** 2).mean()), block_weights(rng, 16), weights(rng, 2, 5, 16)),
}

SIZED = {
    "block": (block, ["b, t, _"], lambda n: (weights(rng, n % 3 + 1, n, 32), block_weights(rng, 32))),
    "cnn": (cnn, ["b, 4 * h, 4 * h, _"], lambda n: (weights(rng, n, 4 * n, 4 * n, 3), cnn_weights(rng))),
    "scan": (recurrent, ["t, b, _"], lambda n: (weights(rng, n, 2, 5), weights(rng, 5, 8), weights(rng, 8, 8))),
    "gradient": (jax.grad(lambda x, y: jnp.tanh(x @ y).mean()), ["m, k", "k, m"], lambda n: (weights(rng, n, 3), weights(rng, 3, n))),
    "views": (lambda x, y: (jnp.concatenate([x, y])[1:], x.reshape(2, -1).T, jnp.pad(y, ((0, y.shape[0]), (1, 0))), x[::-2], x[::2] + y), ["2 * n, _", "n, _"], lambda n: (weights(rng, 2 * n, 3), weights(rng, n, 3))),
    "scan gradient": (jax.grad(lambda *x: recurrent(*x)[1].sum(), (0, 2)), ["_, b, _"], lambda n: (weights(rng, 4, n, 5), weights(rng, 5, 8), weights(rng, 8, 8))),
    "top k": (lambda x: lax.top_k(x, 2), ["b, _"], lambda n: (weights(rng, n, 4),)),
    "odd sizes": (lambda x, y: (x[1::2] + y[:-3], x + 1), ["2 * n + 1, _", "n + 3, _"], lambda n: (weights(rng, 2 * n + 1, 3), weights(rng, n + 3, 3))),
    "indices": (lambda x: (x.argmax(0), jnp.sort(x, 0), x[x.argmin(0)], x.at[0].set(1), x[-1], jnp.arange(x.shape[0]) / x.shape[0], lax.top_k(x.T, x.shape[0]), x.cumsum(0), _window_max(x)), ["n, _"], lambda n: (weights(rng, n, 3),)),
}
# fmt: on


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("name", CASES)
def test_it_matches_jax(name, target):
    function, *arguments = CASES[name]
    assert_matches_jax(
        tegula.compile(text_of(function, *arguments), target=target), function, *arguments
    )


@pytest.mark.parametrize("name", SIZED)
def test_one_program_serves_all_sizes(name):
    function, shapes, arguments = SIZED[name]
    model = tegula.compile(text_for_any_sizes(function, shapes, *arguments(2)))
    for n in (1, 2, 5):
        assert_matches_jax(model, function, *arguments(n))
    assert len(model.reports) == 1


def test_sizes_have_the_names_that_jax_gave_them():
    function, shapes, arguments = SIZED["gradient"]
    text = text_for_any_sizes(function, shapes, *arguments(2))
    model = tegula.compile(text)
    assert [str(port) for port in model.inputs] == ["arg0: f32[m, k]", "arg1: f32[k, m]"]
    with pytest.raises(tegula.TegulaError, match="arg1"):
        call(model, X, X)
    with pytest.raises(tegula.TegulaError, match="Expected value >= 1 for dimension variable 'm'"):
        call(model, X[:0], X[:0].T)
    assert_matches_jax(tegula.compile(text, dims={"m": 5, "k": 6}), function, X, X.T)


def test_the_command_runs_a_file_at_its_typical_sizes(tmp_path):
    (path := tmp_path / "m.mlir").write_text(text_for_any_sizes(jnp.tanh, ["b, _"], X))
    assert "out0: 128x6xf32" in tegula_command("run", path, "--check").out


def test_a_block_runs_on_the_npu():
    arguments = weights(rng, 1, 128, 128) * 10, block_weights(rng, 128)
    model = tegula.compile(text_of(block, *arguments), target="npu2", force_npu=True)
    assert_matches_jax(model, block, *arguments, tolerance=0.03)
    assert sum(launch.device == "npu2" for launch in model.reports[0].launches) >= 4


def _flax_norm(x, scale, bias):
    mean = x.mean(-1)
    variance = jnp.maximum(0, (x * x).mean(-1) - mean * mean)
    factor = lax.rsqrt(variance[..., None] + 1e-6) * scale.reshape(1, -1)
    return (x - mean[..., None]) * factor + bias.reshape(1, -1)


Q = weights(rng, 2, 7, 4, 8) * 8
RECOGNISED = [
    ("layernorm attention layernorm gelu_tanh", *CASES["block"]),
    ("layernorm", _flax_norm, X, X[0], X[1]),
    (
        "rmsnorm",
        lambda x, g: x * lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-6) * g,
        X,
        X[0],
    ),
    ("attention", lambda *x: jax.nn.dot_product_attention(*x, is_causal=True), Q, -Q, Q[::-1]),
    ("gelu", lambda x: jax.nn.gelu(jax.nn.silu(x) * 9, approximate=False), X),
]


@pytest.mark.parametrize("case", RECOGNISED, ids=lambda case: case[0])
def test_layers_are_recognised(case):
    wanted, function, *arguments = case
    found = operators_after_recognition(text := text_of(function, *arguments))
    assert [name for name in found if name in wanted.split()] == wanted.split()
    assert "reduce" not in found
    assert_matches_jax(tegula.compile(text, check_each=True), function, *arguments)


def test_what_we_print_is_what_jax_printed():
    def canonical(text):
        with make_ir_context():
            return str(ir.Module.parse(text))

    static = (text_of(*case) for case in CASES.values())
    sized = (text_for_any_sizes(f, shapes, *given(2)) for f, shapes, given in SIZED.values())
    for text in itertools.chain(static, sized):
        module = parse(text)
        assert (
            canonical(to_text(module))
            == canonical(to_text(module, generic=True))
            == canonical(text)
        )


def test_errors_point_at_the_line_of_python():
    text = jax.jit(jnp.linalg.cholesky).lower(X[:, :5]).as_text(debug_info=True)
    with pytest.raises(
        tegula.TegulaError, match=r'(?s)test_stablehlo_jax.py:\d+.*custom call "lapack'
    ):
        tegula.compile(text)
