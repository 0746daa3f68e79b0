"""Networks written in plain JAX, and a way to run any JAX function through its StableHLO."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import tegula


def text_of(function, *arguments):
    return jax.jit(function, keep_unused=True).lower(*arguments).as_text()


def text_for_any_sizes(function, shapes, *arguments, constraints=()):
    """`shapes` has one such as "b, t, _" for each of the first arguments."""
    scope = jax.export.SymbolicScope(constraints)
    specs = [
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, like=x.shape, scope=scope), x.dtype)
        for shape, x in zip(shapes, arguments, strict=False)
    ]
    export = jax.export.export(jax.jit(function, keep_unused=True))
    return export(*specs, *arguments[len(specs) :]).mlir_module()


def call(model, *arguments):
    arrays = map(np.asarray, jax.tree.leaves(arguments))
    return list(model.run(dict(zip((x.name for x in model.inputs), arrays, strict=True))).values())


def assert_matches_jax(model, function, *arguments, tolerance=2e-5):
    expected = jax.tree.leaves(jax.jit(function)(*arguments))
    for ours, theirs in zip(call(model, *arguments), map(np.asarray, expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if jnp.issubdtype(ours.dtype, jnp.floating):
            ours, theirs = ours.astype(float), theirs.astype(float)
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)


def operators_after_recognition(text):
    module = tegula.apply(tegula.read(text), "convert-inputs,recognize")
    return [op.name.removeprefix("ccuo.") for op in module.walk()]


def weights(rng, *shape):
    return (rng.standard_normal(shape) / np.sqrt(np.prod(shape[:-1]))).astype(np.float32)


def _layernorm(x, scale, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * scale + bias


def block_weights(rng, width):
    square = {name: weights(rng, width, width) for name in "qkvo"}
    norms = {name: weights(rng, 2, width) for name in ("norm1", "norm2")}
    return (
        square
        | norms
        | {"up": weights(rng, width, 4 * width), "down": weights(rng, 4 * width, width)}
    )


def block(x, p, heads=4):
    """A decoder's: causal attention and a feed-forward layer, each after a norm."""
    batch, tokens, width = x.shape
    h = _layernorm(x, *p["norm1"])
    q, k, v = ((h @ p[name]).reshape(batch, tokens, heads, -1) for name in "qkv")
    scores = jnp.einsum("bthd,bshd->bhts", q, k) / np.sqrt(width // heads)
    scores = jnp.where(jnp.tril(jnp.ones((tokens, tokens), bool)), scores, -1e30)
    mixed = jnp.einsum("bhts,bshd->bthd", jax.nn.softmax(scores), v)
    x = x + mixed.reshape(x.shape) @ p["o"]
    return x + jax.nn.gelu(_layernorm(x, *p["norm2"]) @ p["up"]) @ p["down"]


def cnn_weights(rng):
    shapes = {
        "first": (3, 3, 3, 16),
        "depthwise": (3, 3, 1, 16),
        "second": (3, 3, 16, 8),
        "head": (8, 10),
    }
    return {name: weights(rng, *shape) for name, shape in shapes.items()}


def cnn(images, p):
    def conv(x, w, stride=1, groups=1):
        layouts = "NHWC", "HWIO", "NHWC"
        options = {"dimension_numbers": layouts, "feature_group_count": groups}
        return jax.nn.relu(lax.conv_general_dilated(x, w, (stride, stride), "SAME", **options))

    x = conv(images, p["first"])
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    x = conv(conv(x, p["depthwise"], groups=16), p["second"], stride=2)
    return jax.nn.log_softmax(x.mean((1, 2)) @ p["head"])


def recurrent(xs, w, u):
    def step(h, x):
        h = jnp.tanh(x @ w + h @ u)
        return h, h

    return lax.scan(step, jnp.zeros((xs.shape[1], u.shape[0])), xs)
