"""A decoder in int8 and int4 against llama.cpp's Q8_0 and Q4_0: speed and perplexity.

    pip install ".[benchmarks]"
    python benchmarks/decoders.py [PRECISION...] [--threads 1 2]

Tegula runs one saved program for any length, with a state. Both engines read a prompt of 128 tokens
and give the logits of all, and then take one token at a time. llama.cpp runs with flash attention
and without, and the faster counts. The text is Python's own reference manual. The divergence is
Kullback and Leibler's from our f32, and is much less noisy than the perplexity.
"""

import statistics
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import exports
import machine
import numpy as np
from llama_peer import LlamaDecoder, quantized_file
from measuring import (
    Work,
    at_tier_3,
    interleaved,
    parser_for,
    print_table,
    ratios,
    seconds,
    with_quartiles,
)
from models import tokenizer_of

import tegula

NAME, REPOSITORY = "smollm2", "HuggingFaceTB/SmolLM2-135M"
FILE_TYPES = {"int8": "Q8_0", "int4": "Q4_0"}
PROMPT, STEPS, PASSAGE = 128, 8, 384  # Tokens.
TOPICS = "objects", "naming", "exceptions", "types", "import", "try", "function", "class"
_TRIALS = 3
_BUDGET = 8  # Seconds for each comparison.
_PAUSE = 0.02  # Seconds, in which the other engine's threads stop spinning.


class TegulaDecoder:
    def __init__(self, file: Path, threads: int) -> None:
        self._model = at_tier_3(tegula.load(file, threads=threads))
        self._state = self._model.state()
        step = self._model.profile({"input_ids": np.int64([[0]])}, state=self._state)
        launches = (timing.launch for timing in step.timings)
        self.weight_bytes = sum(x.bytes for x in launches if "matmul" in " ".join(x.operators))

    def feed(self, tokens: Sequence[int]) -> np.ndarray:
        return self._model.run({"input_ids": np.int64([tokens])}, state=self._state)["logits"][0]

    def rewind(self, length: int) -> None:
        self._state.rewind(length)


Decoder = TegulaDecoder | LlamaDecoder


def saved(precision: str, folder: Path) -> Path:
    path = exports.cached(NAME, partial(exports.export_decoder, REPOSITORY))
    file = folder / f"{precision}.tgm"
    tegula.compile(path, state={"present.*": "past.*"}, precision=precision).save(file)
    return file


def passages() -> list[list[int]]:
    tokenizer = tokenizer_of(REPOSITORY)
    return [tokenizer.encode(" ".join(topics[name].split())).ids[:PASSAGE] for name in TOPICS]


def prefill(decoder: Decoder, tokens: Sequence[int]) -> np.ndarray:
    decoder.rewind(0)
    return decoder.feed(tokens)


def decode(decoder: Decoder, tokens: Sequence[int]) -> None:
    decoder.rewind(PROMPT)
    for token in tokens:
        decoder.feed([token])


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def quality(decoders: Sequence[Decoder], texts: Iterable[list[int]]) -> list[list[str]]:
    """The perplexity of each, and its divergence from the first."""
    surprises, divergences = ([list[float]() for _ in decoders] for _ in range(2))
    for tokens in texts:
        found = [log_probabilities(prefill(decoder, tokens)[:-1]) for decoder in decoders]
        for logs, surprise, divergence in zip(found, surprises, divergences, strict=True):
            surprise.extend(-logs[np.arange(len(logs)), tokens[1:]])
            divergence.extend((np.exp(found[0]) * (found[0] - logs)).sum(1))
    pairs = zip(surprises, divergences, strict=True)
    return [[f"{np.exp(np.mean(a)):.3f}", f"{np.mean(b):.4f}"] for a, b in pairs]


def fastest(works: Iterable[Work]) -> Work:
    return min(works, key=lambda work: min(seconds(work) for _ in range(_TRIALS)))


def speeds(file: Path, theirs: Path, threads: int, tokens: list[int]) -> Iterator[list[str]]:
    ours = TegulaDecoder(file, threads)
    peers = [LlamaDecoder(theirs, threads, PASSAGE, flash_attention=x) for x in (True, False)]
    prompt, following = tokens[:PROMPT], tokens[PROMPT : PROMPT + STEPS]
    for name, work, part in ("prefill", prefill, prompt), ("decode", decode, following):
        best = fastest(partial(work, each, part) for each in peers)
        mine, peer = interleaved([partial(work, ours, part), best], _BUDGET, _PAUSE)
        rates = [len(part) / statistics.median(times) for times in (mine, peer)]
        row = [name, *(f"{rate:.0f}" for rate in rates), with_quartiles(ratios(peer, mine))]
        for decoder, rate in zip((ours, peers[0]), rates, strict=True):
            read = decoder.weight_bytes * rate
            share = f"{read / 1e9:.1f} ({read / machine.bandwidth(threads):.0%})"
            row.append(share if work is decode else "")
        yield row


def int4_over_int8(files: dict[str, Path], threads: int, tokens: list[int]) -> list[str]:
    """Of our own speeds."""
    decoders = [TegulaDecoder(files[precision], threads) for precision in ("int8", "int4")]
    row = [str(threads)]
    for work, part in (prefill, tokens[:PROMPT]), (decode, tokens[PROMPT : PROMPT + STEPS]):
        times = interleaved([partial(work, each, part) for each in decoders], _BUDGET, _PAUSE)
        row.append(with_quartiles(ratios(*times)))
    return row


def main() -> None:
    parser = parser_for(__doc__, "precision", FILE_TYPES)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    options, texts = parser.parse_args(), passages()
    print(machine.description())
    with tempfile.TemporaryDirectory() as folder:
        most, rows = max(options.threads), list[list[str]]()
        decoders: dict[str, Decoder] = {"f32": TegulaDecoder(saved("keep", Path(folder)), most)}
        files = {precision: saved(precision, Path(folder)) for precision in options.names}
        for precision, file in files.items():
            kind = FILE_TYPES[precision]
            theirs = quantized_file(NAME, REPOSITORY, kind)
            decoders[precision] = TegulaDecoder(file, most)
            decoders[kind] = LlamaDecoder(theirs, most, PASSAGE, flash_attention=True)
            for threads in options.threads:
                found = speeds(file, theirs, threads, texts[0])
                rows += ([f"{precision}, {kind}", str(threads), *row] for row in found)
        if len(files) == len(FILE_TYPES):
            own = [int4_over_int8(files, threads, texts[0]) for threads in options.threads]
            print_table(["threads", "int4's speed over int8's: prefill", "decode"], own)
        scores = quality(list(decoders.values()), texts)
    headings = ["weights", "threads", "work", "tokens/s", "llama.cpp's", "ratio (quartiles)"]
    print_table([*headings, "GB/s (of the limit)", "llama.cpp's"], rows)
    sizes = (f"{decoder.weight_bytes / 1e6:.0f}" for decoder in decoders.values())
    rows = [[name, size, *score] for name, size, score in zip(decoders, sizes, scores, strict=True)]
    print_table(["weights", "MB read in a step", "perplexity", "divergence"], rows)


if __name__ == "__main__":
    main()
