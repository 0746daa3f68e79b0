"""Random ONNX graphs, of single operators and of the spellings that passes look for.

A motif takes a draft and a value of its pool, and returns a value or several, of the same type.
Nothing branches on a computed float, so that rounding cannot change a result by much.
"""

import contextlib
import random

import numpy as np

from . import basics, control, images, integers, quantized, transformers
from .dimensions import NamedDraft
from .drafts import Draft, Unfit

_MOVES = {basics.transpose: 3, basics.reshape: 2, basics.cut: 2, basics.concat: 2}
_MOVES |= dict.fromkeys([basics.expand, basics.split, basics.pad, basics.gather, basics.scatter], 1)
_MOVES |= {basics.views: 0.3}
_CONTROL = {control.branch: 0.4, control.loop: 0.4, control.scan: 0.2}
_FLOATS = {basics.unary: 4, basics.binary: 6, basics.reduce: 2, basics.product: 3}
_FLOATS |= {basics.along_lines: 1, basics.siblings: 1, basics.through_doubles: 0.3, transformers.norm: 1}  # fmt: skip
_LAYERS = {basics.product: 10, basics.siblings: 5, transformers.norm: 4, transformers.activation: 3}
_ATTENTION = {transformers.attention: 14, transformers.rope: 6, transformers.norm: 3}
_IMAGES = {images.convolution: 22, images.pool: 7, images.resize: 3, images.channelwise: 5, basics.concat: 4}  # fmt: skip
_VIEWS = {motif: 3 * weight for motif, weight in _MOVES.items()} | {basics.views: 8}
_NESTED = {control.branch: 4, control.loop: 5, control.scan: 3, basics.scatter: 4}
_EXACT = {integers.convert: 3, integers.reduce: 3, integers.triangle: 1, integers.look_up: 2, integers.positions: 1}  # fmt: skip
_INTEGERS = {integers.unary: 4, integers.binary: 10, integers.divide: 4, integers.select: 5}
_INTEGERS |= {integers.shift: 2, integers.rank: 3, integers.product: 2}
_QDQ = {quantized.qdq: 5, quantized.qdq_moved: 3, quantized.qlinear: 4}
_QUANTIZED = [
    _QDQ | {quantized.qdq_product: 20},
    _QDQ | _IMAGES | {images.convolution: 1, quantized.qdq_convolution: 25, quantized.dynamic_convolution: 5},
    {quantized.dynamic_products: 20, transformers.norm: 4, transformers.activation: 3},
    {quantized.weights_only: 20, transformers.norm: 4, transformers.activation: 3},
]  # fmt: skip


def _singles(rng):
    theme = rng.choice([{}, _LAYERS, _ATTENTION, _IMAGES, _VIEWS, _NESTED])
    return np.float32, _MOVES | _CONTROL | _FLOATS | theme


def _halves(rng):
    return np.float16, _singles(rng)[1] | {basics.in_singles: 2}


def _exact(rng):
    dtype, theme = (bool, {integers.logic: 12}) if rng.random() < 0.25 else (rng.choice(integers.TYPES), _INTEGERS)  # fmt: skip
    return dtype, _MOVES | _CONTROL | _EXACT | theme


def _quantized(rng):
    """Without subgraphs, whose codes could not be shown."""
    return np.float32, _MOVES | _FLOATS | rng.choice(_QUANTIZED)


KINDS = _singles, _halves, _exact, _quantized
"""Seeds take them in turn. Each gives a type, and motifs with their weights."""


def _first_shape(g):
    shape = [g.extent() for _ in range(g.randint(2, 3))]
    if images.convolution in g.motifs:
        sides = (min(n + 2, 33) for n in shape[: g.choice([1, 2, 2, 2, 2, 3])])
        return [g.randint(1, 2), g.choice([1, 3, 8, 12, 16, 24]), *sides]
    if transformers.attention in g.motifs or g.chance(0.3):
        return [g.randint(1, 2), g.choice([1, 2, 3, 4, 6]), *shape[:2]]
    return shape


def random_graph(seed):
    """A `Case`. Every third has named dimensions."""
    kind = KINDS[seed % len(KINDS)](random.Random(f"kind {seed}"))
    g = (NamedDraft if seed % 3 == 2 else Draft)(seed, *kind)
    while len(g.pool) < 2:
        with contextlib.suppress(Unfit):
            g.pool = [g.start(_first_shape(g))]
            for _ in range(g.randint(2, 10)):
                g.attempt(g.pool[-1] if g.chance(0.7) else g.choice(g.pool))
    read = {name for node in g.nodes for name in node.input}
    inner = [g.values[node.output[0]] for node in g.nodes if g.chance(0.03)]
    ends = [x for x in g.pool[1:] if g.chance(0.1 if x.name in read else 0.9)]
    return g.finished(list(dict.fromkeys([g.pool[-1], *ends, *inner, *g.shown])))
