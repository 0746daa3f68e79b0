"""What `gpu_speed.py` times: PyTorch modules in real shapes, with seeded weights and inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch.nn import functional

Tensors = tuple[torch.Tensor, ...]

TOKENS = 128
_VOCABULARY = 49152


@dataclass(frozen=True)
class Case:
    """`make` gives a module and its inputs. A decoder's are a prompt, and then one token.

    A kernel is timed by the device's events, and a model from host arrays to host arrays.
    """

    make: Callable[[], tuple[torch.nn.Module, Tensors]]
    kind: str = "kernel"
    precision: str = "keep"
    """Ours. PyTorch keeps the module's own type."""
    with_graphs: bool = False

    @property
    def has_codes(self) -> bool:
        """Whether our weights are integers, so that PyTorch's result is not the one to expect."""
        return self.precision in ("int8", "int4")

    def made(self) -> tuple[torch.nn.Module, Tensors]:
        torch.manual_seed(0)
        module, inputs = self.make()
        return module.eval().requires_grad_(False), inputs


class Applied(torch.nn.Module):
    """A function as a module."""

    def __init__(self, function: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.function(*inputs)


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(*inputs)[0]


class DecoderStep(torch.nn.Module):
    """With the cache as plain tensors, for export."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, past: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        from transformers import DynamicCache

        cache = DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        logits = self.model(input_ids, past_key_values=cache, use_cache=True).logits
        present = (x for layer in cache.layers for x in (layer.keys, layer.values))
        return {"logits": logits} | {f"present_{n}": x for n, x in enumerate(present)}

    def exported(self) -> torch.export.ExportedProgram:
        config, dimension = self.model.config, torch.export.Dim
        shape = 1, config.num_key_value_heads, 3, config.head_dim
        past = [torch.zeros(shape) for _ in range(2 * config.num_hidden_layers)]
        sizes = {1: dimension("tokens")}, [{2: dimension("past")}] * len(past)
        return torch.export.export(self, (torch.arange(5)[None], past), dynamic_shapes=sizes)


def linear(m: int, k: int, n: int, dtype=torch.float32) -> tuple[torch.nn.Module, Tensors]:
    return torch.nn.Linear(k, n, bias=False, dtype=dtype), (torch.randn(m, k, dtype=dtype),)


def attention(*shape: int) -> tuple[torch.nn.Module, Tensors]:
    return Applied(functional.scaled_dot_product_attention), tuple(torch.randn(3, *shape))


def softmax(*shape: int) -> tuple[torch.nn.Module, Tensors]:
    return torch.nn.Softmax(-1), (torch.randn(shape),)


def layer_norm(*shape: int) -> tuple[torch.nn.Module, Tensors]:
    norm = torch.nn.LayerNorm(shape[-1])
    for parameter in norm.parameters():
        torch.nn.init.normal_(parameter)
    return norm, (torch.randn(shape),)


def minilm(batch: int) -> tuple[torch.nn.Module, Tensors]:
    """The last quarter of each text is padding."""
    from transformers import BertConfig, BertModel

    config = BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    ids = torch.randint(config.vocab_size, (batch, TOKENS))
    mask = (torch.arange(TOKENS) < TOKENS * 3 // 4).repeat(batch, 1).long()
    return FirstOutput(BertModel(config, add_pooling_layer=False)), (ids, mask, 0 * ids)


def resnet50(batch: int) -> tuple[torch.nn.Module, Tensors]:
    from transformers import ResNetConfig, ResNetForImageClassification

    model = ResNetForImageClassification(ResNetConfig(num_labels=1000))
    return FirstOutput(model), (torch.randn(batch, 3, 224, 224),)


def smollm2() -> tuple[torch.nn.Module, Tensors]:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=_VOCABULARY,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        max_position_embeddings=8192,
        tie_word_embeddings=True,
    )
    return LlamaForCausalLM(config), torch.randint(_VOCABULARY, (1, TOKENS + 1)).split(TOKENS, 1)


_GEMMS = (
    (1024, 1024, 1024),
    (2048, 2048, 2048),
    (4096, 4096, 4096),
    (128, 384, 1536),
    (4096, 384, 1536),
)
_STREAMED = 8192, 16384  # Even in int4 this is more than the L2 of any GPU up to the H100.

CASES = {
    **{"gemm-{}x{}x{}".format(*sizes): Case(partial(linear, *sizes)) for sizes in _GEMMS},
    "gemm-bf16-4096x4096x4096": Case(
        partial(linear, 4096, 4096, 4096, torch.bfloat16), precision="bf16"
    ),
    "gemv-f32": Case(partial(linear, 1, *_STREAMED)),
    "gemv-f32-8-rows": Case(partial(linear, 8, *_STREAMED)),
    "gemv-bf16": Case(partial(linear, 1, *_STREAMED, torch.bfloat16)),
    "gemv-int8": Case(partial(linear, 1, *_STREAMED), precision="int8"),
    "gemv-int4": Case(partial(linear, 1, *_STREAMED), precision="int4"),
    "attention-32x12x128x32": Case(partial(attention, 32, 12, 128, 32)),
    "attention-4x16x1024x64": Case(partial(attention, 4, 16, 1024, 64)),
    "softmax-16384x1024": Case(partial(softmax, 16384, 1024)),
    "layernorm-16384x1024": Case(partial(layer_norm, 16384, 1024)),
    **{f"minilm-{n}": Case(partial(minilm, n), "model", with_graphs=True) for n in (1, 8, 32)},
    **{f"resnet50-{n}": Case(partial(resnet50, n), "model", with_graphs=True) for n in (1, 16)},
    "smollm2-f32": Case(smollm2, "decoder"),
    **{f"smollm2-{name}": Case(smollm2, "decoder", name) for name in ("int8", "int4")},
}
