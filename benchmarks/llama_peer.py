"""llama.cpp as a peer, through its C API, on GGUF files that are made here from a checkpoint.

`pip install llama-cpp-python` builds it for this machine.
"""

import ctypes
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import exports
import gguf
import llama_cpp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

_FILE_TYPES = {
    "Q8_0": llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0,
    "Q4_0": llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0,
}
_NO_LOG = llama_cpp.llama_log_callback(lambda level, text, data: None)


@cache
def _start() -> None:
    llama_cpp.llama_log_set(_NO_LOG, None)
    llama_cpp.llama_backend_init()


def _with_adjacent_pairs(weight: np.ndarray, heads: int) -> np.ndarray:
    """llama.cpp's rope turns neighbours, and that of transformers the two halves of a head."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def _write_f32(repository: str, path: Path) -> None:
    """Of a model of Llama's architecture. It gets token numbers, and so needs no tokenizer."""
    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(repository, "model.safetensors")).items():
        weight, layer = tensor.float().numpy(), name.split(".")[-2]
        weight = _with_adjacent_pairs(weight, heads[layer]) if layer in heads else weight
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantized_file(name: str, repository: str, file_type: str) -> Path:
    """As llama.cpp's own quantiser makes it by default, which keeps the output layer wider."""

    def make(path: Path) -> None:
        _write_f32(repository, plain := path.with_name("f32.gguf"))
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = _FILE_TYPES[file_type]
        if llama_cpp.llama_model_quantize(bytes(plain), bytes(path), ctypes.byref(options)):
            raise RuntimeError(f"llama.cpp cannot quantise {repository}")
        plain.unlink()

    _start()
    return exports.cached(f"{name}-{file_type}", make, "model.gguf")


class LlamaDecoder:
    """One sequence of up to `capacity` tokens, each of which gets its logits."""

    def __init__(self, path: Path, threads: int, capacity: int, *, flash_attention: bool) -> None:
        _start()
        defaults = llama_cpp.llama_model_default_params()
        self._model = llama_cpp.llama_model_load_from_file(bytes(path), defaults)
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = options.n_batch = options.n_ubatch = capacity
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(flash_attention)
        self._context = llama_cpp.llama_init_from_model(self._model, options)
        self._batch, self._length = llama_cpp.llama_batch_init(capacity, 0, 1), 0
        for slot in range(capacity):
            self._batch.n_seq_id[slot], self._batch.seq_id[slot][0] = 1, 0
            self._batch.logits[slot] = True
        self._words = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(self._model))
        self.weight_bytes = llama_cpp.llama_model_size(self._model)

    def feed(self, tokens: Sequence[int]) -> np.ndarray:
        """Their logits, which last until the next call."""
        self._batch.n_tokens = len(tokens)
        for slot, token in enumerate(tokens):
            self._batch.token[slot], self._batch.pos[slot] = token, self._length + slot
        if status := llama_cpp.llama_decode(self._context, self._batch):
            raise RuntimeError(f"llama_decode failed with {status}")
        self._length += len(tokens)
        logits = llama_cpp.llama_get_logits(self._context)
        return np.ctypeslib.as_array(logits, (len(tokens), self._words))

    def rewind(self, length: int) -> None:
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self._context), 0, length, -1)
        self._length = length
