"""Lower precisions on `cpu` against ONNX Runtime on the same file: error and speed, on one thread.

    pip install ".[benchmarks]"
    python benchmarks/precision.py [MODEL:PRECISION...]

The cosine is that of the first output, as one vector. MiniLM takes 128 tokens of real text, and a
decoder one token after 64. `--embeddings` prints the cosines of pooled sentence embeddings instead.
"""

import argparse
import statistics
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from models import MINILM, MODELS, Arrays, Case, tokenizer_of
from pairs import interleaved, print_table, ratios, with_quartiles
from peer import peer_session

import tegula

ROWS = (
    *("minilm:bf16", "minilm:int8", "minilm-quantised:keep", "resnet50:bf16", "resnet50:int8"),
    *("distilgpt2:int8", "distilgpt2:int4", "smollm2:int8", "smollm2:int4"),
)
SENTENCES = Path(__file__).with_name("sentences.txt").read_text(encoding="utf-8").splitlines()
_TOKENS = 128
_CALIBRATED_ON = 6  # Sentences, which are then left out of the comparison.


def encoded(texts: list[str]) -> Arrays:
    tokenizer = tokenizer_of(MINILM)
    tokenizer.enable_padding()
    tokenizer.enable_truncation(_TOKENS)
    rows = tokenizer.encode_batch(texts)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.int64([getattr(row, x) for row in rows]) for name, x in fields.items()}


def cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def case_named(name: str) -> Case:
    *_, case = MODELS[name](name)
    is_minilm = name.startswith("minilm")
    return replace(case, inputs=encoded([" ".join(SENTENCES)])) if is_minilm else case


def speed_row(name: str, precision: str, budget: float) -> list[str]:
    case = case_named(name)
    model, session = (
        tegula.compile(case.path, precision=precision, threads=1),
        peer_session(case.path),
    )
    engines = partial(model.run, case.inputs), partial(session.run, None, case.inputs)
    cosine = cosines(next(iter(engines[0]().values())).ravel(), engines[1]()[0].ravel())
    times = interleaved(engines, budget, clock=time.process_time)
    row = [case.name, precision, f"{cosine:.5f}", f"{model.report.weight_bytes / 1e6:.0f}"]
    row += [f"{statistics.median(own) * 1e3:.1f}" for own in times]
    return [*row, with_quartiles(ratios(*times[::-1]))]


def embedding_row(label: str, precision: str | tegula.Precision, texts: list[str]) -> list[str]:
    path, inputs = case_named("minilm").path, encoded(texts)
    ours = tegula.compile(path, precision=precision, threads=1).run(inputs).values()
    states, mask = [*ours, *peer_session(path).run(None, inputs)], inputs["attention_mask"]
    found = cosines(*((each * mask[..., None]).sum(1) for each in states))
    return [label, str(len(texts)), f"{found.mean():.5f}", f"{found.min():.5f}"]


def print_embeddings() -> None:
    samples, others = [encoded(SENTENCES[:_CALIBRATED_ON])], SENTENCES[_CALIBRATED_ON:]
    calibrated = tegula.Precision("int8", activations="calibrated", samples=samples)
    rows = [embedding_row(name, name, SENTENCES) for name in ("bf16", "int8", "int4")]
    weights = tegula.Precision("int8", activations="float")
    rows.append(embedding_row("int8, float activations", weights, SENTENCES))
    rows.append(embedding_row("int8, calibrated", calibrated, others))
    print_table(["precision", "sentences", "mean cosine", "least cosine"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", default=ROWS, metavar="MODEL:PRECISION")
    parser.add_argument("--seconds", type=float, default=2, help="spent on timing each row")
    parser.add_argument("--embeddings", action="store_true", help="compare MiniLM's embeddings")
    options = parser.parse_args()
    if options.embeddings:
        return print_embeddings()
    asked = [row.partition(":")[::2] for row in options.rows]
    if wrong := [name for name, _ in asked if name not in MODELS]:
        parser.error(f"unknown model '{wrong[0]}'; there are: {', '.join(MODELS)}")
    rows = []
    for name, precision in asked:
        print(f"measuring {name} in {precision}", file=sys.stderr)
        rows.append(speed_row(name, precision, options.seconds))
    headings = ["model", "precision", "cosine", "weights, MB", "Tegula, ms", "ONNX Runtime, ms"]
    return print_table([*headings, "our speed as a multiple (quartiles)"], rows)


if __name__ == "__main__":
    main()
