"""The sentence embeddings of Xenova/all-MiniLM-L6-v2 in lower precisions, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from harness import ROOT

import tegula

pytestmark = pytest.mark.full

_FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}


def encoded(sentences):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.enable_padding()  # To the longest sentence.
    rows = tokenizer.encode_batch(sentences)
    return {name: np.int64([getattr(row, x) for row in rows]) for name, x in _FIELDS.items()}


def pooled(states, mask):
    sums = (states * mask[..., None]).sum(1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


@pytest.mark.parametrize(("precision", "mean", "least"), [("bf16", 0.999, 0.999), ("int8", 0.995, 0.97)])  # fmt: skip
def test_pooled_embeddings_keep_their_direction(minilm, precision, mean, least):
    sentences = (ROOT / "benchmarks" / "sentences.txt").read_text(encoding="utf-8").splitlines()
    inputs = encoded(sentences)
    in_every_layer = tegula.Precision(precision, overrides={"*": precision})
    (actual,) = tegula.compile(minilm, precision=in_every_layer).run(inputs).values()
    (expected,) = onnxruntime.InferenceSession(minilm).run(None, inputs)
    mask = inputs["attention_mask"]
    cosines = (pooled(actual, mask) * pooled(expected, mask)).sum(1)
    assert cosines.mean() >= mean
    assert least <= cosines.min() < 1 - 1e-6
