"""Times functions written in JAX, compiled from their StableHLO, against `jax.jit` on one core.

    python benchmarks/jax_peer.py [PROGRAM ...]

Both are given the weights in each call, unless a row says that they are constants.
"""

import os
import sys
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import jax
import jax_programs as programs
import numpy as np
from measuring import (
    at_tier_3,
    interleaved,
    median_ms,
    parser_for,
    print_table,
    ratios,
    with_quartiles,
)

import tegula

rng = np.random.default_rng(0)


def block(tokens, width, heads, *, has_constants=False):
    x, p = rng.standard_normal((1, tokens, width), np.float32), programs.block_weights(rng, width)
    function = partial(programs.block, heads=heads)
    return (partial(function, p=p), x) if has_constants else (function, x, p)


def gradient():
    function, x, p = block(128, 384, 6)
    return jax.grad(lambda p, x: (function(x, p) ** 2).mean()), p, x


def scan():
    shapes = (64, 8, 128), (128, 256), (256, 256)
    return programs.recurrent, *(programs.weights(rng, *shape) for shape in shapes)


PROGRAMS = {
    "block-128x384": partial(block, 128, 384, 6),
    "block-128x384-constants": partial(block, 128, 384, 6, has_constants=True),
    "block-512x768": partial(block, 512, 768, 12),
    "block-16x256": partial(block, 16, 256, 4),
    "block-gradient": gradient,
    "cnn": lambda: (programs.cnn, programs.weights(rng, 8, 64, 64, 3), programs.cnn_weights(rng)),
    "scan": scan,
}


def row(name):
    function, *arguments = PROGRAMS[name]()
    model = at_tier_3(tegula.compile(programs.text_of(function, *arguments), threads=1))
    programs.assert_matches_jax(model, function, *arguments, tolerance=1e-4)
    inputs = dict(zip((x.name for x in model.inputs), jax.tree.leaves(arguments), strict=True))
    compiled, on_device = jax.jit(function), jax.device_put(arguments)
    engines = [lambda: model.run(inputs), lambda: jax.block_until_ready(compiled(*on_device))]
    ours, theirs = interleaved(engines, budget=3)
    return [name, median_ms(ours, 2), median_ms(theirs, 2), with_quartiles(ratios(theirs, ours))]


if __name__ == "__main__":
    names = parser_for(__doc__, "program", PROGRAMS).parse_args().names
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # XLA sizes its thread pool by this.
    print_table(["program", "Tegula, ms", "jax.jit, ms", "times as fast"], map(row, names))
