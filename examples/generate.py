"""Generates text with a decoder, from one `.tgm` file whose state is its cache of keys and values.

    tegula compile smollm2.onnx -o smollm2.tgm --state 'present.*=past.*'
    python examples/generate.py smollm2.tgm HuggingFaceTB/SmolLM2-135M "Once upon a time"

The model goes from `input_ids` to `logits`, as those of `benchmarks/exports.py` do. The tokenizer
is a `tokenizer.json`, or a repository on the Hugging Face Hub that has one.
"""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

import tegula


def feed(model: tegula.Model, state: tegula.State, tokens: Sequence[int]) -> np.ndarray:
    """The logits after these tokens: one call, or by the largest buckets if the model has any."""
    while True:
        sizes = (report.dims.get("tokens", len(tokens)) for report in model.reports)
        size = max(size for size in sizes if size <= len(tokens))
        logits = model.run({"input_ids": np.int64([tokens[:size]])}, state=state)["logits"]
        if not (tokens := tokens[size:]):
            return logits[0, -1]


def greedy(model: tegula.Model, prompt: Sequence[int]) -> Iterator[int]:
    """The likeliest token each time."""
    state, tokens = model.state(), prompt
    while True:
        tokens = [int(feed(model, state, tokens).argmax())]
        yield tokens[0]


def main() -> int:
    from tokenizers import Tokenizer
    from tokenizers.decoders import DecodeStream

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", help="a .tgm file")
    parser.add_argument("tokenizer")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=512, help="how many; default: 512")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    read = Tokenizer.from_file if Path(options.tokenizer).is_file() else Tokenizer.from_pretrained
    tokenizer, stream = read(options.tokenizer), DecodeStream(skip_special_tokens=False)
    if not (prompt := tokenizer.encode(options.prompt).ids):
        parser.error("the prompt is empty")
    try:
        model = tegula.load(options.model, threads=options.threads)
        print(options.prompt, end="")
        start = time.perf_counter()
        for token in islice(greedy(model, prompt), options.tokens):
            print(stream.step(tokenizer, token) or "", end="", flush=True)
    except tegula.TegulaError as error:
        print(f"\n{error}", file=sys.stderr)
        return 1
    seconds = time.perf_counter() - start
    print(flush=True)
    print(f"{options.tokens} tokens in {seconds:.1f} s", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
