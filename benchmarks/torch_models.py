"""Real models under `torch.compile` against eager PyTorch: errors and speed, on one thread.

    pip install ".[benchmarks]"
    python benchmarks/torch_models.py [NAME...]

The error is the largest difference in the logits, relative to their largest magnitude. The exit
status is 1 if a model does not match.
"""

import sys
import time

import torch
import transformers
from measuring import interleaved, median_ms, parser_for, print_table

import tegula.pytorch

MOST_ERROR = 1e-4
TOKENS = 128
TEXT, IMAGES = "AutoModelForCausalLM", "AutoModelForImageClassification"
MODELS = {
    "distilgpt2": (TEXT, "distilbert/distilgpt2"),
    "smollm2": (TEXT, "HuggingFaceTB/SmolLM2-135M"),
    "resnet50": (IMAGES, "microsoft/resnet-50"),
    "vit": (IMAGES, "google/vit-base-patch16-224"),
}


@torch.no_grad()
def measured(name: str, *, check_weights: bool) -> tuple[float, list[str]]:
    """The error, and the model's row of the table."""
    kind, repository = MODELS[name]
    loader = getattr(transformers, kind)
    model = loader.from_pretrained(repository, dtype=torch.float32).eval()
    torch.manual_seed(0)
    if kind == TEXT:
        x = torch.randint(model.config.vocab_size, (1, TOKENS))
    else:
        x = torch.randn(1, 3, 224, 224)
    torch.compiler.reset()
    options = {"threads": 1, "check_weights": check_weights}
    fast = torch.compile(model, backend=tegula.pytorch.backend, options=options)
    start = time.process_time()
    ours, first_call = fast(x).logits, time.process_time() - start
    theirs = model(x).logits
    error = float((ours - theirs).abs().max() / theirs.abs().max())
    times = interleaved([lambda: fast(x), lambda: model(x)], budget=1, clock=time.process_time)
    counts = len(tegula.pytorch.reports()), len(tegula.pytorch.unsupported())
    milliseconds = map(median_ms, times)
    return error, [name, f"{error:.1e}", *map(str, counts), f"{first_call:.1f}", *milliseconds]


def main() -> int:
    parser = parser_for(__doc__, "model", MODELS)
    parser.add_argument("--no-check-weights", dest="check_weights", action="store_false")
    options = parser.parse_args()
    torch.set_num_threads(1)
    rows = [measured(name, check_weights=options.check_weights) for name in options.names]
    headings = "model", "error", "programs", "unsupported", "first call, s", "ms", "eager ms"
    print_table(headings, [row for _, row in rows])
    return int(not all(error <= MOST_ERROR for error, _ in rows))


if __name__ == "__main__":
    sys.exit(main())
