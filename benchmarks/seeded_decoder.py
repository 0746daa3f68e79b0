"""A decoder of Llama's kind as an ONNX model, with seeded codes for weights."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_BYTE_ACCURACY = 4  # The `accuracy_level` that lets activations be rounded to bytes.
_ROPE_BASE = 500_000


@dataclass(frozen=True)
class DecoderShape:
    """By default that of Llama-3.2-1B, whose last layer has the embedding's weights."""

    layers: int = 16
    width: int = 2048
    hidden: int = 8192
    heads: int = 32
    key_heads: int = 8
    head_width: int = 64
    vocabulary: int = 128_256
    bits: int = 4
    group: int = 32


class _Writer:
    def __init__(self, shape: DecoderShape, seed: int) -> None:
        self.shape, self._rng = shape, np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, array: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, kind: str, *inputs: str, outputs: tuple[str, ...] = (), **attributes) -> str:
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, outputs or [name], name, **attributes))
        return self.nodes[-1].output[0]

    def weight(self, k: int, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Codes, scales and zero points, of a matrix that keeps a row's size."""
        bits, groups = self.shape.bits, k // self.shape.group
        codes = np.frombuffer(self._rng.bytes(n * k * bits // 8), np.uint8).reshape(n, -1)
        scales = self._rng.uniform(0.5, 1.5, (n, groups)) * (12 / k) ** 0.5 / 2**bits
        zeros = (2 ** (bits - 1) - self._rng.integers(0, 2, (n, groups))).astype(np.uint8)
        if bits == 4:
            zeros = np.pad(zeros, [(0, 0), (0, groups % 2)])
            zeros = zeros[:, ::2] | zeros[:, 1::2] << 4
        return codes, scales.astype(np.float16), zeros

    def parameters(self, codes: np.ndarray, scales: np.ndarray, zeros: np.ndarray) -> list[str]:
        """The scales are stored in half precision, as in published models."""
        wide = self.node("Cast", self.constant(scales), to=TensorProto.FLOAT)
        return [self.constant(codes), wide, self.constant(zeros)]

    def product(self, x: str, k: int, n: int, weight: tuple[np.ndarray, ...] = ()) -> str:
        codes, scales, zeros = weight or self.weight(k, n)
        operands = self.parameters(codes.reshape(*scales.shape, -1), scales, zeros)
        packing = {"bits": self.shape.bits, "block_size": self.shape.group, "K": k, "N": n}
        options = {"accuracy_level": _BYTE_ACCURACY, "domain": "com.microsoft"}
        return self.node("MatMulNBits", x, *operands, **packing, **options)

    def embedded(self, table: tuple[np.ndarray, ...]) -> str:
        codes, *others = self.parameters(*table)
        packing = {"bits": self.shape.bits, "block_size": self.shape.group}
        inputs = codes, "input_ids", *others
        return self.node("GatherBlockQuantized", *inputs, **packing, domain="com.microsoft")

    def norm(self, x: str) -> str:
        scales = self._rng.uniform(0.5, 1.5, self.shape.width).astype(np.float32)
        return self.node("RMSNormalization", x, self.constant(scales))

    def rope_tables(self) -> tuple[str, str]:
        past = self.node("Squeeze", self.node("Shape", "past.0.key", start=2, end=3))
        tokens = self.node("Squeeze", self.node("Shape", "input_ids", start=1))
        end, one = self.node("Add", past, tokens), self.constant(np.array(1))
        positions = self.node("Cast", self.node("Range", past, end, one), to=TensorProto.FLOAT)
        column = self.node("Reshape", positions, self.constant(np.array([1, -1, 1])))
        pairs = self.shape.head_width // 2
        frequencies = np.float32(_ROPE_BASE ** -(np.arange(pairs) / pairs))
        angles = self.node("Mul", column, self.constant(frequencies))
        return self.node("Cos", angles), self.node("Sin", angles)

    def heads(self, x: str, count: int) -> str:
        y = self.product(x, self.shape.width, count * self.shape.head_width)
        apart = self.node("Reshape", y, self.constant(np.array([0, 0, count, -1])))
        return self.node("Transpose", apart, perm=[0, 2, 1, 3])

    def layer(self, x: str, number: int, tables: tuple[str, str]) -> str:
        shape, normed = self.shape, self.norm(x)
        q, k, v = (self.heads(normed, n) for n in (shape.heads, shape.key_heads, shape.key_heads))
        q, k = (self.node("RotaryEmbedding", each, *tables) for each in (q, k))
        past, present = (_caches(stage, number) for stage in ("past", "present"))
        outputs = f"attended{number}", *present
        attended = self.node("Attention", q, k, v, "", *past, outputs=outputs, is_causal=1)
        by_token = self.node("Transpose", attended, perm=[0, 2, 1, 3])
        joined = self.node("Reshape", by_token, self.constant(np.array([0, 0, -1])))
        x = self.node("Add", x, self.product(joined, shape.heads * shape.head_width, shape.width))
        normed = self.norm(x)
        gate, up = (self.product(normed, shape.width, shape.hidden) for _ in range(2))
        hidden = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
        return self.node("Add", x, self.product(hidden, shape.hidden, shape.width))


def _caches(stage: str, layer: int) -> list[str]:
    return [f"{stage}.{layer}.{kind}" for kind in ("key", "value")]


def seeded_decoder(shape: DecoderShape, seed: int = 0) -> onnx.ModelProto:
    """From `input_ids` and each layer's `past.*` to `logits` and `present.*`."""
    writer = _Writer(shape, seed)
    table = writer.weight(shape.width, shape.vocabulary)
    x, tables = writer.embedded(table), writer.rope_tables()
    for number in range(shape.layers):
        x = writer.layer(x, number, tables)
    logits = writer.product(writer.norm(x), shape.width, shape.vocabulary, table)
    writer.node("Identity", logits, outputs=("logits",))

    def caches(stage: str) -> list[onnx.ValueInfoProto]:
        names = (name for layer in range(shape.layers) for name in _caches(stage, layer))
        extents = [1, shape.key_heads, stage, shape.head_width]
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, extents) for name in names]

    ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])
    scores = [1, "tokens", shape.vocabulary]
    output = helper.make_tensor_value_info("logits", TensorProto.FLOAT, scores)
    ports = [ids, *caches("past")], [output, *caches("present")]
    graph = helper.make_graph(writer.nodes, "decoder", *ports, writer.constants)
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets)
