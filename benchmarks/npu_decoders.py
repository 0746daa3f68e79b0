"""Decoders on the simulated npu2: how right a step is, its dispatches, and its tokens a second.

    python benchmarks/npu_decoders.py [NAME...] [--phases]

SmolLM2 reads a prompt in one call and then generates. The divergence is Kullback and Leibler's,
from the logits that `cpu` gives in f32 for the same tokens, and beside it is that of `cpu` in the
same precision. `llama` has the shape of Llama-3.2-1B, seeded int4 weights in groups of 32, and
1024 positions in its cache. It is only timed.

The host's time is measured, on one thread. The array's is simulated, and "unbacked" is the share of
it that no measurement of hardware backs. "CPU s" is what it takes to simulate one step. The exit
status is 1 if a step has over two dispatches, diverges over 1.5 times as much as on `cpu`, or if
`llama` gives under 50 tokens a second.
"""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import exports
import numpy as np
from measuring import parser_for, print_table
from models import SENTENCES, tokenizer_of
from seeded_decoder import DecoderShape, seeded_decoder

import tegula
from tegula.backends.runtime.profile import Profile

REPOSITORY, TARGET, CACHES = "HuggingFaceTB/SmolLM2-135M", "npu2", {"present.*": "past.*"}
PROMPT, STEPS, CONTEXT = 32, 8, 1024  # Tokens.
MOST_DISPATCHES, MOST_EXCESS, LEAST_RATE = 2, 1.5, 50
HEADINGS = [
    *("model", "tokens", "dispatches", "array, ms", "unbacked", "host, ms", "tokens/s"),
    *("divergence", "on cpu", "CPU s"),
]


class Step(NamedTuple):
    """One call, and the seconds that it took to simulate."""

    tokens: int
    profile: Profile
    seconds: float

    @property
    def rate(self) -> float:
        return self.tokens / (self.profile.simulated_seconds + self.profile.host_seconds)

    def row(self, name: str, divergences: Sequence[float] = ()) -> list[str]:
        profile = self.profile
        return [
            *(name, str(self.tokens), str(profile.dispatches)),
            *(f"{profile.simulated_seconds * 1e3:.2f}", f"{profile.unbacked_share:.0%}"),
            *(f"{profile.host_seconds * 1e3:.2f}", f"{self.rate:.1f}"),
            *([f"{each:.4f}" for each in divergences] or ["", ""]),
            f"{self.seconds:.0f}",
        ]


class Outcome(NamedTuple):
    rows: list[list[str]]
    last: Step
    is_met: bool


def stepped(model: tegula.Model, state: tegula.State, tokens: Sequence[int], **mode: bool) -> Step:
    start = time.process_time()
    profile = model.profile({"input_ids": np.int64([tokens])}, state=state, **mode)
    return Step(len(tokens), profile, time.process_time() - start)


def divergence(expected: np.ndarray, actual: np.ndarray) -> float:
    """The mean over the rows of logits."""
    p, q = (x - np.logaddexp.reduce(x, 1, keepdims=True) for x in np.float64([expected, actual]))
    return float((np.exp(p) * (p - q)).sum(1).mean())


def smollm2(precision: str) -> Outcome:
    path = exports.cached("smollm2", partial(exports.export_decoder, REPOSITORY))
    compiled = partial(tegula.compile, path, state=CACHES, threads=1)
    model = compiled(target=TARGET, precision=precision, dims={"tokens": [1, PROMPT]})
    tokenizer, state = tokenizer_of(REPOSITORY), model.state()
    tokens = tokenizer.encode(" ".join(SENTENCES)).ids[:PROMPT]
    steps = [stepped(model, state, tokens)]
    for _ in range(STEPS):
        tokens.append(int(steps[-1].profile.outputs["logits"][0, -1].argmax()))
        steps.append(stepped(model, state, tokens[-1:]))
    print(f"{precision}: {tokenizer.decode(tokens[:PROMPT])} | {tokenizer.decode(tokens[PROMPT:])}")

    def on_cpu(precision: str) -> np.ndarray:
        model = compiled(precision=precision)
        return model.run({"input_ids": np.int64([tokens])}, state=model.state())["logits"][0]

    exact, peer = on_cpu("keep"), on_cpu(precision)
    ours = np.concatenate([step.profile.outputs["logits"][0] for step in steps])
    errors = [
        [divergence(exact[part], logits[part]) for logits in (ours, peer)]
        for part in (slice(PROMPT), slice(PROMPT, None), slice(None))
    ]
    name, (*by_step, (whole, allowed)) = f"smollm2 {precision}", errors
    rows = [step.row(name, own) for step, own in zip((steps[0], steps[-1]), by_step, strict=True)]
    is_whole = all(0 < step.profile.dispatches <= MOST_DISPATCHES for step in steps[1:])
    return Outcome(rows, steps[-1], is_whole and whole <= MOST_EXCESS * allowed)


def llama() -> Outcome:
    """The first step also loads the array, and moves the state there."""
    graph = seeded_decoder(DecoderShape())
    model = tegula.compile(graph, target=TARGET, state=CACHES, dims={"tokens": 1}, threads=1)
    state = model.state()
    state.skip(CONTEXT - 2)
    *_, step = (stepped(model, state, [token], timing_only=True) for token in range(2))
    is_met = step.profile.dispatches <= MOST_DISPATCHES and step.rate >= LEAST_RATE
    return Outcome([step.row("llama int4")], step, is_met)


DECODERS: dict[str, Callable[[], Outcome]] = {
    "smollm2-int8": partial(smollm2, "int8"),
    "smollm2-int4": partial(smollm2, "int4"),
    "llama": llama,
}


def print_phases(profile: Profile) -> None:
    rows = (
        [" ".join(kernel.timings[0].launch.operators), kernel.device, str(len(kernel.timings))]
        + [
            f"{seconds * 1e6:.0f}"
            for seconds in (kernel.seconds / len(kernel.timings), kernel.seconds)
        ]
        for kernel in profile.kernels
    )
    print_table(["kernel", "device", "launches", "each, us", "all, us"], rows)


def main() -> int:
    parser = parser_for(__doc__, "model", DECODERS)
    parser.add_argument("--phases", action="store_true", help="also give a step by kernel")
    options = parser.parse_args()
    outcomes = [DECODERS[name]() for name in options.names]
    for outcome in outcomes if options.phases else ():
        print_phases(outcome.last.profile)
    print_table(HEADINGS, (row for outcome in outcomes for row in outcome.rows))
    return 0 if all(outcome.is_met for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
