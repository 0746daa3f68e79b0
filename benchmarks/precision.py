"""MiniLM's pooled sentence embeddings in each precision, against ONNX Runtime's in f32.

    pip install ".[benchmarks]"
    python benchmarks/precision.py

Each row has the mean and the least of the sentences' cosines.
"""

from measuring import print_table
from models import SENTENCES, cases_of, encoded, pooled_cosines
from peer import peer_session

import tegula

_CALIBRATED_ON = 6  # Sentences, which are then left out of the comparison.


def row(label: str, precision: str | tegula.Precision, texts: list[str]) -> list[str]:
    path, inputs = cases_of("minilm")[0].path, encoded(texts)
    ours = tegula.compile(path, precision=precision, threads=1).run(inputs).values()
    found = pooled_cosines(*ours, *peer_session(path).run(None, inputs), inputs["attention_mask"])
    return [label, str(len(texts)), f"{found.mean():.5f}", f"{found.min():.5f}"]


def main() -> None:
    samples, others = [encoded(SENTENCES[:_CALIBRATED_ON])], SENTENCES[_CALIBRATED_ON:]
    calibrated = tegula.Precision("int8", activations="calibrated", samples=samples)
    everywhere = tegula.Precision("bf16", overrides={"*": "bf16"})  # Also where it is slower.
    rows = [row("bf16", everywhere, SENTENCES), *(row(x, x, SENTENCES) for x in ("int8", "int4"))]
    rows.append(row("int8, grouped", tegula.Precision("int8", activations="grouped"), SENTENCES))
    weights = tegula.Precision("int8", activations="float")
    rows.append(row("int8, float activations", weights, SENTENCES))
    rows.append(row("int8, calibrated", calibrated, others))
    print_table(["precision", "sentences", "mean cosine", "least cosine"], rows)


if __name__ == "__main__":
    main()
