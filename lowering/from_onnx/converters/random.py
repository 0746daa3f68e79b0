"""Converters for the operators that draw random numbers."""

import math

from ....dialects.ccuo.folding import known_scalar
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.random import Dropout, RandomBits, RandomUniform
from ....dialects.ccuo.tolerance import working_type
from ....support.errors import TegulaError
from ....support.sizes import require_at_most
from ....support.tensors.elements import BOOL, F32, F64, FLOATS, I32, I64, Element, Shape
from ..node import Node, converts
from ..protos import element_of_code

_DEFAULT_RATIO = 0.5


def _stream(node: Node) -> Tensor:
    return node.site.stream(node.attribute("seed", None, like=0.0))


def _element(node: Node, default: Element) -> Element:
    code = node.attribute("dtype", None)
    return default if code is None else element_of_code(code)


def _shape_and_element(node: Node) -> tuple[Shape, Element]:
    if like := node.optional(0):
        shape, element = like.shape, _element(node, like.element)
    else:
        shape, element = tuple(node.attribute("shape")), _element(node, F32)
    if element not in FLOATS:
        raise TegulaError(f"it makes {', '.join(map(str, FLOATS))}, but not {element}")
    return shape, element


@converts("RandomUniform", "RandomUniformLike")
def random_uniform(node: Node) -> Tensor:
    shape, element = _shape_and_element(node)
    low, high = node.attribute("low", 0.0), node.attribute("high", 1.0)
    unit = _stream(node).apply(RandomUniform(shape, element)).widened()
    return (unit * (high - low) + low).cast(element)


@converts("RandomNormal", "RandomNormalLike")
def random_normal(node: Node) -> Tensor:
    """By the Box-Muller transform, with a radius and an angle from the halves of each draw."""
    shape, element = _shape_and_element(node)
    bits, wide = _stream(node).apply(RandomBits(shape)), working_type(element)
    digits, signed = (32, I64) if wide == F64 else (24, I32)
    high, low = (x.cast(signed).cast(wide) for x in (bits >> 64 - digits, bits & 2**digits - 1))
    radius = (((high + 1) * 2.0**-digits).op("log") * -2).op("sqrt")
    normal = radius * (low * (math.tau * 2.0**-digits)).op("cos")
    return (normal * node.attribute("scale", 1.0) + node.attribute("mean", 0.0)).cast(element)


@converts("Bernoulli")
def bernoulli(node: Node) -> Tensor:
    chance = node[0].widened()
    drawn = _stream(node).apply(RandomUniform(chance.shape, chance.element))
    return (drawn < chance).cast(_element(node, node[0].element))


@converts("Multinomial")
def multinomial(node: Node) -> Tensor:
    """Inverts the cumulative distribution. In f32 that would lose the rare among many classes."""
    logits, samples = node.ranked(0, 2).cast(F64), node.attribute("sample_size", 1)
    if (element := _element(node, I32)) not in (I32, I64):
        raise TegulaError(f"it makes {I32} or {I64}, but not {element}")
    batch, classes = logits.shape
    require_at_most(1, classes, "there is no class to draw")
    weights = (logits - logits.reduce("max", [1], keepdims=True)).op("exp")
    sums = weights.op("cumsum", axis=1).reshape((batch, 1, classes))
    drawn = _stream(node).apply(RandomUniform((batch, samples, 1), F64))
    return (sums <= drawn * sums.reduce("max", [2], keepdims=True)).cast(element).reduce("add", [2])


@converts("Dropout")
def dropout(node: Node) -> tuple[Tensor, ...]:
    x, graph = node[0], node.graph
    node.ignore(1, "ratio", "seed")  # They are for training.
    if not node.optional(2) or known_scalar((is_training := node.scalar(2)).value) == 0:
        return x, graph.scalar(1, BOOL if node.opset >= 10 else x.element).broadcast(x.shape)
    asked = node.scalar(1) if node.optional(1) else graph.scalar(_DEFAULT_RATIO, F32)
    ratio = is_training.where(asked, 0)
    if (known := known_scalar(ratio.value)) is not None:
        return graph.apply_all(Dropout(known), [x, _stream(node)])
    refusal = "the ratio to drop must be from 0 to below 1"
    ratio = ratio.op("check", (ratio >= 0) & (ratio < 1), message=refusal)
    kept = _stream(node).apply(RandomUniform(x.shape, F32)) >= ratio.cast(F32)
    wide = x.widened()
    return kept.where(wide / (1 - ratio.cast(wide.element)), 0).cast(x.element), kept
