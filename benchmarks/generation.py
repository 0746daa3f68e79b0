"""Generation with a state: its tokens against PyTorch's, and its times against other engines'.

    pip install ".[benchmarks]"
    python benchmarks/generation.py [NAME...]

The model is saved once, for any length, and `examples/generate.py` takes greedy tokens from the
file. The exit status is 1 if the first of those are not PyTorch's. The time to the first token is
compared with ONNX Runtime's, and a later step with a static program's. All runs on one thread, in
f32.
"""

import runpy
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import exports
import numpy as np
from measuring import (
    at_tier_3,
    interleaved,
    median_ms,
    parser_for,
    print_table,
    ratios,
    require_no_compiler,
    with_quartiles,
)
from models import SENTENCES, tokenizer_of
from peer import peer_session

import tegula

REPOSITORIES = {"smollm2": "HuggingFaceTB/SmolLM2-135M", "distilgpt2": "distilbert/distilgpt2"}
GENERATED, COMPARED = 512, 64
TIMED_PROMPT, TIMED_LENGTH = 62, 64
EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "generate.py"))


def pytorch_tokens(repository: str, prompt: list[int]) -> list[int]:
    import torch
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(1)
    load = AutoModelForCausalLM.from_pretrained
    model, ids, cache, tokens = load(repository, dtype=torch.float32), prompt, None, []
    with torch.no_grad():
        for _ in range(COMPARED):
            step = model(torch.tensor([ids]), past_key_values=cache, use_cache=True)
            ids, cache = [int(step.logits[0, -1].argmax())], step.past_key_values
            tokens += ids
    return tokens


def first_token_ratio(model: tegula.Model, path: Path, tokens: list[int]) -> list[str]:
    """From a prompt to the likeliest token after it, with a new state each time."""
    prompt, session = tokens[:TIMED_PROMPT], peer_session(path)
    inputs = {"input_ids": np.int64([prompt])} | model.state().arrays()

    def ours() -> int:
        return next(EXAMPLE["greedy"](model, prompt))

    def theirs() -> int:
        return int(session.run(None, inputs)[0][0, -1].argmax())

    times = interleaved((ours, theirs), 5, clock=time.process_time)
    return [*map(median_ms, times), with_quartiles(ratios(*times))]


def step_ratio(model: tegula.Model, path: Path, tokens: list[int]) -> list[str]:
    """Against the same graph compiled for that one length, which copies its past at each step."""
    plain = at_tier_3(tegula.compile(path, dims={"tokens": 1, "past": TIMED_LENGTH}, threads=1))
    state, token = model.state(), {"input_ids": np.int64([[tokens[TIMED_LENGTH]]])}
    EXAMPLE["feed"](model, state, tokens[:TIMED_LENGTH])

    def step() -> None:
        model.run(token, state=state)
        state.rewind(TIMED_LENGTH)

    engines = step, partial(plain.run, token | state.arrays())
    times = interleaved(engines, 3, clock=time.process_time)
    return [*map(median_ms, times), with_quartiles(ratios(*times))]


def measure(name: str, folder: Path) -> tuple[bool, list[str]]:
    repository, file = REPOSITORIES[name], folder / f"{name}.tgm"
    path = exports.cached(name, partial(exports.export_decoder, repository))
    tegula.compile(path, state={"present.*": "past.*"}).save(file)
    model = at_tier_3(tegula.load(file, threads=1))
    prompt = tokenizer_of(repository).encode(" ".join(SENTENCES[:2])).ids
    require_no_compiler(file, {"input_ids": np.int64([prompt])}, state=True)
    start = time.process_time()
    tokens = list(islice(EXAMPLE["greedy"](model, prompt), GENERATED))
    rate = GENERATED / (time.process_time() - start)
    equal = sum(map(int.__eq__, tokens, pytorch_tokens(repository, prompt)))
    row = [name, f"{equal} of {COMPARED}", f"{rate:.1f}"]
    row += first_token_ratio(model, path, prompt + tokens)
    row += step_ratio(model, path, prompt + tokens)
    return equal == COMPARED, row


def main() -> int:
    names = parser_for(__doc__, "model", REPOSITORIES).parse_args().names
    with tempfile.TemporaryDirectory() as folder:
        results = [measure(name, Path(folder)) for name in names]
    headings = ["model", "tokens as PyTorch's", f"tokens/s over {GENERATED}"]
    headings += [f"first after {TIMED_PROMPT}, ms", "ONNX Runtime, ms", "ratio (quartiles)"]
    headings += [f"step at {TIMED_LENGTH}, ms", "stateless, ms", "ratio (quartiles)"]
    print_table(headings, (row for _, row in results))
    return 0 if all(matches for matches, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
