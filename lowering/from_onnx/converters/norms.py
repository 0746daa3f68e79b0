"""Softmax, normalisation and losses."""

import math
from collections.abc import Sequence

import onnx

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import zeros
from ....dialects.ccuo.operators.norms import moments
from ....support.errors import TegulaError
from ....support.maths.shapes import normalized_axis
from ....support.tensors.elements import F32, F64
from ..node import Node, Outputs, converts
from ..protos import element_of_code

_ALONG_AXIS = {"Softmax": "softmax", "LogSoftmax": "log_softmax", "Hardmax": "hardmax"}
_NEVER_A_CLASS = -(2**62)


def along_axis(name: str, x: Tensor, axis: int, opset: int) -> Tensor:
    """Before opset 13, the operator runs over all axes from `axis` on."""
    rows = x if opset >= 13 else x.reshape((*x.shape[:axis], math.prod(x.shape[axis:])))
    return rows.op(name, axis=axis).reshape(x.shape)


@converts(*_ALONG_AXIS)
def softmax(node: Node) -> Tensor:
    axis = node.axis(-1 if node.opset >= 13 else 1)
    return along_axis(_ALONG_AXIS[node.proto.op_type], node[0], axis, node.opset)


def _epsilon(node: Node) -> float:
    return node.attribute("epsilon", 1e-5)


def _of_one_type(tensors: Sequence[Tensor]) -> list[Tensor]:
    elements = {tensor.element for tensor in tensors}
    element = tensors[0].element if len(elements) == 1 else F64 if F64 in elements else F32
    return [tensor.cast(element) for tensor in tensors]


def _normalized(node: Node, name: str, operands: Sequence[Tensor]) -> Tensor:
    """With a scale and perhaps a bias, which may also vary along the axes before `axis`."""
    (x, *affine), axis = _of_one_type(operands), node.axis(-1)
    inner, settings = x.shape[axis:], {"axis": axis, "epsilon": _epsilon(node)}
    if all(math.prod(part.shape[: -len(inner)]) == 1 for part in affine):
        parts = (part.reshape(part.shape[-len(inner) :]).broadcast(inner) for part in affine)
        return x.op(name, *parts, **settings)
    wide, (scale, *bias) = x.widened(), (part.widened().broadcast(x.shape) for part in affine)
    neutral = (node.graph.scalar(n, wide.element).broadcast(inner) for n in (1, 0)[: len(affine)])
    return sum(bias, wide.op(name, *neutral, **settings) * scale).cast(x.element)


def statistics(x: Tensor, axis: int, epsilon: float, *, rms: bool) -> tuple[Tensor, Tensor]:
    """The mean, which an RMS norm takes as 0, and the reciprocal of the deviation."""
    axes = tuple(range(axis, x.spec.rank))
    if rms:
        mean = zeros(x, x.shape_keeping(axes))
        variance = x.op("square").op("reduce_mean", axes=axes).reshape(mean.shape)
    else:
        mean, variance = moments(x, axes)
    return mean, (variance + epsilon).op("rsqrt")


def _stashed(node: Node, x: Tensor) -> Tensor:
    """In the type that `stash_type` asks for the statistics, if that is more than x's own has."""
    return x.cast(F64) if node.attribute("stash_type", 1) == onnx.TensorProto.DOUBLE else x


@converts("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_normalization(node: Node) -> Outputs:
    """The last is ONNX Runtime's RMS norm. The result has the type of the scale."""
    x, scale, rms = _stashed(node, node[0]), node[1], node.proto.op_type != "LayerNormalization"
    bias = [] if rms else [node.optional(2) or node.graph.scalar(0, scale.element)]
    y = _normalized(node, "rmsnorm" if rms else "layernorm", [x, scale, *bias]).cast(scale.element)
    if not any(node.proto.output[1:]):
        return (y,)
    stash = element_of_code(node.attribute("stash_type", 1))
    mean, inverse = (
        each.cast(stash) for each in statistics(x.widened(), node.axis(-1), _epsilon(node), rms=rms)
    )
    return (y, inverse) if rms else (y, mean, inverse)


@converts("BatchNormalization")
def batch_normalization(node: Node) -> Outputs:
    x, *vectors = _of_one_type([node[position] for position in range(5)])
    if not node.flag("spatial", True) or x.spec.rank == 1:  # Each feature is its own channel.
        x = x.reshape((*x.shape[:1], math.prod(x.shape[1:])))
        vectors = [vector.reshape((vector.spec.count,)) for vector in vectors]
    running: list[Tensor] = []
    momentum, given = node.attribute("momentum", 0.9), (node[3], node[4])
    if node.flag("training_mode"):
        x, *vectors = map(Tensor.widened, (x, *vectors))
        seen = [m.reshape(x.shape[1:2]) for m in moments(x, [0, *range(2, x.spec.rank)])]
        for old, new, typed in zip(vectors[2:], seen, given, strict=True):
            running.append((old * momentum + new * (1 - momentum)).cast(typed.element))
        vectors[2:] = seen
    elif any(node.proto.output[1:]):
        raise TegulaError("gives more than one output only with 'training_mode', from opset 14 on")
    y = x.op("batchnorm", *vectors, epsilon=_epsilon(node))
    return y.reshape(node[0].shape).cast(node[0].element), *running


@converts("InstanceNormalization")
def instance_normalization(node: Node) -> Tensor:
    return node[0].op("instancenorm", node[1], node[2], epsilon=_epsilon(node))


@converts("GroupNormalization")
def group_normalization(node: Node) -> Tensor:
    x, *affine = _of_one_type([_stashed(node, node[0]), node[1], node[2]])
    groups = node.attribute("num_groups")
    if node.opset < 21 and groups > 0:  # The scale and the bias were then given for each group.
        shape = groups, math.prod(x.shape[1:2]) // groups
        affine = [part.reshape((groups, 1)).broadcast(shape).reshape((-1,)) for part in affine]
    return x.op("groupnorm", *affine, groups=groups, epsilon=_epsilon(node)).cast(node[0].element)


@converts("LpNormalization")
def lp_normalization(node: Node) -> Tensor:
    return node[0].op("lp_normalize", axis=node.axis(-1), p=node.attribute("p", 2))


@converts("MeanVarianceNormalization")
def mean_variance_normalization(node: Node) -> Tensor:
    rank = node[0].spec.rank
    axes = {
        normalized_axis(axis, rank) for axis in node.attribute("axes", [0, 2, 3]) or range(rank)
    }
    epsilon = node.attribute("epsilon", 1e-9)
    return node[0].op("mean_variance_norm", axes=sorted(axes), epsilon=epsilon)


@converts("LRN")
def local_response_normalization(node: Node) -> Tensor:
    defaults = {"alpha": 1e-4, "beta": 0.75, "bias": 1.0}
    settings = {name: node.attribute(name, default) for name, default in defaults.items()}
    return node[0].op("lrn", size=node.attribute("size"), **settings)


@converts("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(node: Node) -> Outputs:
    x, takes_scores = node[0], node.proto.op_type == "SoftmaxCrossEntropyLoss"
    result = x.op(
        "cross_entropy" if takes_scores else "nll_loss",
        node[1],
        node.optional(2) or node.graph.scalar(1, x.element).broadcast(x.shape[1:2]),
        reduction=node.text("reduction", "mean"),
        ignore_index=node.attribute("ignore_index", _NEVER_A_CLASS),
    )
    return (result, x.op("log_softmax", axis=1)) if node.wants(1) else (result,)
