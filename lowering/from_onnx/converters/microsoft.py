"""The fused operators that ONNX Runtime's optimiser writes into transformers, but for attention."""

import math

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import counting, zeros
from ....dialects.ccuo.operators.experts import MoeCombine, MoeDispatch, TopkSoftmax
from ....dialects.ccuo.operators.fused import FusedAddNorm
from ....dialects.ccuo.operators.rearranging import sliced
from ....support.elements import F32, I32, I64
from ....support.errors import TegulaError
from ..node import Node, Outputs, converts
from ..protos import element_of_code
from .linear import gemm

_EPSILON = 1e-12
_GELUS = {"Gelu": "gelu", "BiasGelu": "gelu", "FastGelu": "gelu_tanh"}
# The operator, and those of its attributes that the node gives as `activation_NAME`.
_GEMM_ACTIVATIONS: dict[str, tuple[str, ...]] = {
    **{name: (name.lower(),) for name in ("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign")},
    "Elu": ("elu", "alpha"),
    "LeakyRelu": ("leaky_relu", "alpha"),
    "ThresholdedRelu": ("thresholded_relu", "alpha"),
    "Selu": ("selu", "alpha", "gamma"),
    "HardSigmoid": ("hard_sigmoid", "alpha", "beta"),
}
_EXPERT_ACTIVATIONS = {"relu": "relu", "gelu": "gelu_tanh", "silu": "silu"}


def _plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return x + bias.cast(x.element) if bias else x


@converts(*(f"com.microsoft.{name}" for name in _GELUS))
def gelu(node: Node) -> Tensor:
    x = node[0]
    return _plus(x.widened(), node.optional(1)).op(_GELUS[node.proto.op_type]).cast(x.element)


@converts("com.microsoft.QuickGelu")
def quick_gelu(node: Node) -> Tensor:
    return node[0].op("silu", alpha=node.attribute("alpha", 1.702))


@converts("com.microsoft.FusedMatMul")
def fused_matrix_product(node: Node) -> Tensor:
    def oriented(x: Tensor, name: str) -> Tensor:
        axes = list(range(x.spec.rank))
        if node.flag(f"transBatch{name}") and len(axes) > 2:
            axes.insert(-1, axes.pop(0))
        return x.transpose(axes[:-2] + axes[-2:][::-1] if node.flag(f"trans{name}") else axes)

    product, alpha = oriented(node[0], "A") @ oriented(node[1], "B"), node.attribute("alpha", 1.0)
    return product if alpha == 1 else product * alpha


@converts("com.microsoft.FusedGemm")
def fused_gemm(node: Node) -> Tensor:
    name, *options = _GEMM_ACTIVATIONS[node.choice("activation", _GEMM_ACTIVATIONS, "")]
    values = {key: node.attribute(f"activation_{key}", like=0.0) for key in options}
    return gemm(node).op(name, **values)


def _statistics(x: Tensor, axis: int, epsilon: float, *, rms: bool) -> tuple[Tensor, Tensor]:
    """The mean, which an RMS norm takes as 0, and the reciprocal of the deviation."""
    axes = tuple(range(axis, x.spec.rank))
    kept = x.shape_keeping(axes)
    mean = zeros(x, kept) if rms else x.op("reduce_mean", axes=axes).reshape(kept)
    variance = (x - mean).op("square").op("reduce_mean", axes=axes).reshape(kept)
    return mean, (variance + epsilon).op("rsqrt")


@converts("SimplifiedLayerNormalization")
def rms_normalization(node: Node) -> Outputs:
    x, scale, axis, epsilon = node[0], node[1], node.axis(-1), node.attribute("epsilon", 1e-5)
    common = x if scale.element == x.element else x.widened()
    scale = scale.cast(common.element).broadcast(x.shape[axis:])
    y = common.op("rmsnorm", scale, axis=axis, epsilon=epsilon).cast(node[1].element)
    if not node.wants(1):
        return (y,)
    stashed = x.cast(element_of_code(node.attribute("stash_type", 1)))
    return y, _statistics(stashed, axis, epsilon, rms=True)[1]


@converts("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization")
def skip_normalization(node: Node) -> Outputs:
    rms, epsilon = "Simplified" in node.proto.op_type, node.attribute("epsilon", _EPSILON)
    x, scale = _plus(node.ranked(0, 2, 3), node.optional(3 if rms else 4)), node[2]
    shift, skip = None if rms else node.optional(3), node[1].broadcast(x.shape)
    axis = x.spec.rank - 1
    if node.wants(3):
        operands = [x, skip, scale, shift or zeros(x, scale.shape)]
        y, total = node.graph.apply_all(FusedAddNorm(epsilon, rms), operands)
    else:
        total = x + skip
        affine = [scale] if rms else [scale, shift or zeros(x, scale.shape)]
        y = total.op("rmsnorm" if rms else "layernorm", *affine, axis=axis, epsilon=epsilon)
    if not (node.wants(1) or node.wants(2)):
        return y, None, None, total
    return y, *_statistics(total.cast(F32), axis, epsilon, rms=rms), total


@converts("com.microsoft.EmbedLayerNormalization")
def embed_normalization(node: Node) -> Outputs:
    tokens = node.ranked(0, 2)
    positions = node.optional(8) or counting(tokens, tokens.shape[1])
    total = node[2].op("gather", tokens, axis=0) + node[3].op("gather", positions, axis=0)
    if node.optional(1):
        total += node[4].op("gather", node[1], axis=0)
    y = total.op("layernorm", node[5], node[6], axis=2, epsilon=node.attribute("epsilon", _EPSILON))
    mask = node.optional(7) or zeros(tokens, tokens.shape)
    return y, mask.compare("eq", 1).cast(I32).reduce("add", [1]), total


def _clamped_swiglu(node: Node, x: Tensor) -> Tensor:
    if node.attribute("swiglu_fusion", 0) != 1:
        raise TegulaError("swiglu is supported with interleaved weights only: swiglu_fusion = 1")
    gate, value = (sliced(x, 1, start, x.shape[1] // 2, step=2) for start in (0, 1))
    limit = node.attribute("swiglu_limit", math.inf)
    value = value.op("clamp", -limit, limit) + node.attribute("activation_beta", 0.0)
    return gate.op("minimum", limit).op(
        "swiglu", value, alpha=node.attribute("activation_alpha", 1.0)
    )


@converts("com.microsoft.MoE")
def mixture_of_experts(node: Node) -> Tensor:
    node.refuse_options(
        {6: "fc3_experts_weights"}, "use_sparse_mixer", "swiglu_limit_after_activation"
    )
    activation = node.choice(
        "activation_type", (*_EXPERT_ACTIVATIONS, "identity", "swiglu"), "relu"
    )
    x, logits, graph = node.ranked(0, 2, 3), node.ranked(1, 2), node.graph
    tokens, experts = logits.shape
    routing = TopkSoftmax(node.attribute("k", 1), node.flag("normalize_routing_weights"))
    weights, choices = graph.apply_all(routing, [logits.reshape((1, tokens, experts))])
    everyone = x.reshape((1, tokens, x.shape[-1]))
    rows, counts, slots = graph.apply_all(MoeDispatch(experts, tokens), [everyone, choices])
    sizes = counts.reshape((experts,))
    row_numbers = counting(x, rows.shape[1]).reshape((rows.shape[1], 1))
    owners = (sizes.op("cumsum", axis=0) <= row_numbers).cast(I64).reduce("add", [1])

    def layer(x: Tensor, position: int) -> Tensor:
        bias, matrices = node.optional(position + 1), node.ranked(position, 3).transpose((0, 2, 1))
        return _plus(
            x.op("grouped_matmul", matrices, sizes), bias and bias.op("gather", owners, axis=0)
        )

    hidden = layer(rows.reshape(rows.shape[1:]), 2)
    if activation == "swiglu":
        hidden = _clamped_swiglu(node, hidden)
    elif activation != "identity":
        hidden = hidden.op(_EXPERT_ACTIVATIONS[activation])
    outputs = layer(hidden.cast(x.element), 4).cast(x.element).reshape(rows.shape)
    return graph.apply(MoeCombine(), outputs, slots, weights).reshape(x.shape)
