"""Real models on `cpu` against ONNX Runtime: errors, compile time and speed, on one thread.

    pip install ".[benchmarks]"
    python benchmarks/models.py [NAME...]

Models are fetched from the Hugging Face Hub, or made by `exports.py`, once. The error is the
largest over all outputs, relative to the output's largest magnitude. The exit status is 1 if a
model does not match.
"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import exports
import numpy as np
from huggingface_hub import hf_hub_download
from measuring import (
    at_tier_3,
    interleaved,
    median_ms,
    parser_for,
    print_table,
    ratios,
    with_quartiles,
)
from peer import peer_session
from tokenizers import Tokenizer

import tegula

Arrays = dict[str, np.ndarray]

MOST_ERROR = 1e-4
LEAST_COSINE = 0.995
MINILM = "Xenova/all-MiniLM-L6-v2"
LIGHT_MODELS = (
    *("bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50"),
    *("shufflenet", "squeezenet", "vgg19", "zfnet512"),
)
SENTENCES = Path(__file__).with_name("sentences.txt").read_text(encoding="utf-8").splitlines()
TOKENS = 128


@dataclass(frozen=True)
class Case:
    """`is_quantised` models round activations, so that a tiny difference can become a whole step.

    Their outputs are compared as sentence embeddings.
    """

    name: str
    path: Path
    inputs: Arrays
    is_quantised: bool = False


@dataclass(frozen=True)
class Outcome:
    matches: bool
    error: float
    cosine: float | None
    compile_seconds: float
    engines: tuple[Callable[[], object], Callable[[], object]]


@cache
def tokenizer_of(repository: str) -> Tokenizer:
    return Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))


def encoded(texts: list[str], most: int = TOKENS) -> Arrays:
    """MiniLM's inputs, padded to the longest text."""
    tokenizer = tokenizer_of(MINILM)
    tokenizer.enable_padding()
    tokenizer.enable_truncation(most)
    rows = tokenizer.encode_batch(texts)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.int64([getattr(row, x) for row in rows]) for name, x in fields.items()}


def minilm(file: str, name: str, *, is_quantised: bool = False) -> Iterator[Case]:
    yield Case(name, Path(hf_hub_download(MINILM, file)), encoded(SENTENCES[:6]), is_quantised)


def image() -> np.ndarray:
    """Patches of colour under noise. Pooling would average plain noise away."""
    rng = np.random.default_rng(0)
    patches = rng.standard_normal((1, 3, 7, 7), np.float32).repeat(32, 2).repeat(32, 3)
    return patches + rng.standard_normal(patches.shape, np.float32) / 2


def classifier(repository: str, name: str) -> Iterator[Case]:
    path = exports.cached(name, partial(exports.export_classifier, repository))
    yield Case(name, path, {"image": image()})


def light_model(original: str, name: str) -> Iterator[Case]:
    path = exports.cached(name, partial(exports.seed_light_model, original))
    yield Case(name, path, {"image": image()})


def decoder(repository: str, name: str) -> Iterator[Case]:
    """A prompt with an empty cache, and then the likeliest token with the prompt's cache."""
    path = exports.cached(name, partial(exports.export_decoder, repository))
    session = peer_session(path)
    caches = session.get_inputs()[1:]
    prompt = np.int64([tokenizer_of(repository).encode(" ".join(SENTENCES)).ids[:TOKENS]])
    empty = {x.name: np.zeros((*x.shape[:2], 0, x.shape[3]), np.float32) for x in caches}
    logits, *present = session.run(None, prefill := {"input_ids": prompt} | empty)
    yield Case(f"{name}, prefill", path, prefill)
    past = dict(zip(empty, present, strict=True))
    yield Case(f"{name}, decode", path, {"input_ids": logits[:, -1:].argmax(-1)} | past)


MODELS: dict[str, Callable[[str], Iterator[Case]]] = {
    "minilm": partial(minilm, "onnx/model.onnx"),
    "minilm-quantised": partial(minilm, "onnx/model_quantized.onnx", is_quantised=True),
    "resnet50": partial(classifier, "microsoft/resnet-50"),
    "mobilenetv2": partial(classifier, exports.MOBILENET_V2),
    "vit": partial(classifier, "google/vit-base-patch16-224"),
    "distilgpt2": partial(decoder, "distilbert/distilgpt2"),
    "smollm2": partial(decoder, "HuggingFaceTB/SmolLM2-135M"),
    **{f"light-{name}": partial(light_model, name) for name in LIGHT_MODELS},
}


@cache
def cases_of(name: str) -> list[Case]:
    return list(MODELS[name](name))


def dims_of(session, inputs: Arrays) -> dict[str, int]:
    ports = session.get_inputs()
    sizes = (pair for x in ports for pair in zip(x.shape, inputs[x.name].shape, strict=True))
    return {name: size for name, size in sizes if isinstance(name, str)}


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return np.inf
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def pooled_cosines(actual: np.ndarray, expected: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """For each sentence, between the means of their tokens."""
    a, b = ((states * mask[..., None]).sum(1) for states in (actual, expected))
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def check(case: Case) -> Outcome:
    session = peer_session(case.path)
    dims = dims_of(session, case.inputs)
    start = time.process_time()
    model = at_tier_3(tegula.compile(case.path, dims=dims, threads=1))
    compile_seconds = time.process_time() - start
    engines = partial(model.run, case.inputs), partial(session.run, None, case.inputs)
    pairs = list(zip(engines[0]().values(), engines[1](), strict=True))
    error = float(np.max([relative_error(*pair) for pair in pairs]))  # NaN wins, and fails.
    if not case.is_quantised:
        return Outcome(error <= MOST_ERROR, error, None, compile_seconds, engines)
    cosine = pooled_cosines(*pairs[0], case.inputs["attention_mask"]).min()
    return Outcome(cosine >= LEAST_COSINE, error, cosine, compile_seconds, engines)


def measure(case: Case, budget: float) -> tuple[bool, list[str]]:
    try:
        outcome = check(case)
    except tegula.TegulaError as error:
        print(error, file=sys.stderr)
        return False, [case.name, "REFUSED"]
    cosine = "" if outcome.cosine is None else f"{outcome.cosine:.4f}"
    row = [case.name, "yes" if outcome.matches else "NO", f"{outcome.error:.1e}", cosine]
    row.append(f"{outcome.compile_seconds:.1f}")
    if budget:
        times = interleaved(outcome.engines, budget, clock=time.process_time)
        row += map(median_ms, times)
        row.append(with_quartiles(ratios(*times[::-1])))
    return outcome.matches, row


def main() -> int:
    parser = parser_for(__doc__, "model", MODELS)
    help = "the least time spent on timing each model; 0 only checks; default: 2"
    parser.add_argument("--seconds", type=float, default=2, help=help)
    options = parser.parse_args()
    results: list[tuple[bool, list[str]]] = []
    for name in options.names:
        for case in cases_of(name):
            print(f"checking {case.name}", file=sys.stderr)
            results.append(measure(case, options.seconds))
    headings = ["model", "matches", "error", "pooled cosine", "compile, s"]
    if options.seconds:
        headings += ["Tegula, ms", "ONNX Runtime, ms", "our speed as a multiple"]
    print_table(headings, (row for _, row in results))
    return 0 if all(matches for matches, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
