"""One program for all sizes: against ONNX Runtime, and against programs for one size.

    pip install ".[benchmarks]"
    python benchmarks/sizes.py [--threads N] [NAME...]

Each general program is saved before it has run, and loaded again. The error is the largest over
all outputs, relative to the output's largest magnitude. The exit status is 1 if one is too large.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import exports
import numpy as np
from huggingface_hub import hf_hub_download
from measuring import (
    PAUSE,
    at_tier_3,
    interleaved,
    median_ms,
    parser_for,
    print_table,
    ratios,
    require_no_compiler,
    seconds,
    with_quartiles,
)
from models import MINILM, SENTENCES, Arrays, dims_of, relative_error
from peer import peer_session

import tegula

REQUESTS = 200
MOST_ERROR = 1e-3  # A waveform's phase adds up the errors of many samples.
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_COMPILE = (
    "import json, sys, time, tegula; start = time.perf_counter();"
    " tegula.compile(sys.argv[1], dims=json.loads(sys.argv[2])); print(time.perf_counter() - start)"
)


@dataclass(frozen=True)
class Workload:
    """`points` are timed one by one, and `requests` as a stream."""

    path: Path
    points: Sequence[Arrays]
    requests: Sequence[Arrays] = ()


def minilm() -> Workload:
    rng = np.random.default_rng(0)

    def request(batch: int, tokens: int) -> Arrays:
        lengths = np.append(rng.integers(1, tokens + 1, batch - 1), tokens)
        mask = np.int64(np.arange(tokens) < lengths[:, None])
        ids = rng.integers(1000, 30000, mask.shape) * mask
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}

    points = (1, 4), (1, 17), (1, 128), (3, 50), (8, 64), (16, 7), (16, 256)
    sizes = zip(rng.integers(1, 17, REQUESTS), rng.integers(4, 257, REQUESTS), strict=True)
    path = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
    return Workload(path, [request(*x) for x in points], [request(*x) for x in sizes])


def resnet50() -> Workload:
    export = partial(exports.export_classifier, "microsoft/resnet-50", any_size=True)
    rng, points = np.random.default_rng(0), [(1, 224, 224), (1, 97, 161), (4, 128, 128)]
    images = (rng.standard_normal((n, 3, h, w), np.float32) for n, h, w in points)
    return Workload(exports.cached("resnet50-any-size", export), [{"image": x} for x in images])


def piper() -> Workload:
    """Letters stand for phonemes, and the noise is scaled to 0, so that the waveforms compare."""
    repository, file = PIPER
    settings = json.loads(Path(hf_hub_download(repository, f"{file}.json")).read_bytes())
    numbers = settings["phoneme_id_map"]

    def request(text: str) -> Arrays:
        spoken = "^_" + "".join(f"{x}_" for x in text.lower() if x in numbers) + "$"
        ids = np.int64([[numbers[symbol][0] for symbol in spoken]])
        scales = np.float32([0, 1, 0])
        return {"input": ids, "input_lengths": np.int64([ids.size]), "scales": scales}

    texts = "hello", SENTENCES[0], " ".join(SENTENCES[:3])
    return Workload(Path(hf_hub_download(repository, file)), list(map(request, texts)))


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "minilm": minilm,
    "resnet50": resnet50,
    "piper": piper,
}


def saved_and_loaded(workload: Workload, threads: int) -> tegula.Model:
    """A loaded file has no source, so it could not compile again even if it wanted to."""
    with tempfile.TemporaryDirectory() as folder:
        at_tier_3(tegula.compile(workload.path)).save(file := Path(folder, "model.tgm"))
        require_no_compiler(file, workload.points[0])
        return tegula.load(file, threads=threads)


def cold_compile_seconds(path: Path, dims: dict[str, int]) -> float:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", _COMPILE, path, json.dumps(dims)]
        return float(subprocess.check_output(command, env=os.environ | {"TEGULA_CACHE": cache}))


def error_of(model: tegula.Model, session, inputs: Arrays) -> float:
    pairs = zip(model.run(inputs).values(), session.run(None, inputs), strict=True)
    return max(relative_error(actual, expected) for actual, expected in pairs)


def stream(
    engines: Sequence[Callable[[Arrays], object]], requests: Sequence[Arrays], pause: float
) -> str:
    """Each request goes once to each engine, which take turns to be first."""
    times: list[list[float]] = [[], []]
    for number, request in enumerate(requests):
        for side in (number % 2, 1 - number % 2):
            time.sleep(pause)
            times[side].append(seconds(partial(engines[side], request)))
    ours, theirs = map(sum, times)
    each = with_quartiles(ratios(times[1], times[0]))
    totals = f"{ours:.1f} s against {theirs:.1f} s, {theirs / ours:.2f} times its speed"
    return f"{len(requests)} requests: {totals}; by request {each}"


def rows_of(
    name: str, threads: int, budget: float, notes: list[str]
) -> Iterator[tuple[list[str], float]]:
    workload, pause = WORKLOADS[name](), PAUSE if threads > 1 else 0
    general, session = (
        saved_and_loaded(workload, threads),
        peer_session(workload.path, threads),
    )
    if workload.requests:
        engines = general.run, partial(session.run, None)
        notes.append(f"{name}, {stream(engines, workload.requests, pause)}")
    for inputs in workload.points:
        dims = dims_of(session, inputs)
        static = tegula.compile(workload.path, dims=dims, threads=threads)
        runs = (
            partial(general.run, inputs),
            partial(static.run, inputs),
            partial(session.run, None, inputs),
        )
        ours, fixed, theirs = interleaved(runs, budget, pause)
        error = error_of(general, session, inputs)
        speeds = with_quartiles(ratios(theirs, ours)), with_quartiles(ratios(ours, fixed))
        yield (
            [name, " x ".join(map(str, dims.values())), median_ms(ours), *speeds, f"{error:.0e}"],
            error,
        )


def compile_note(name: str, pairs: int) -> str:
    """Against the static program of the middle one of its points."""
    workload = WORKLOADS[name]()
    dims = dims_of(peer_session(workload.path), workload.points[len(workload.points) // 2])
    general, static = zip(
        *([cold_compile_seconds(workload.path, x) for x in ({}, dims)] for _ in range(pairs)),
        strict=True,
    )
    ratio = statistics.median(ratios(general, static))
    return f"{name}, cold compile: {statistics.median(general):.1f} s, {ratio:.2f} of the static"


def main() -> None:
    parser = parser_for(__doc__, "model", WORKLOADS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=3, help="for each size")
    parser.add_argument("--compiles", type=int, default=3, help="pairs of cold compiles")
    options, notes = parser.parse_args(), list[str]()
    results = [
        row
        for name in options.names
        for row in rows_of(name, options.threads, options.seconds, notes)
    ]
    headings = "model", "sizes", "ms", "speed against ONNX Runtime", "time against static", "error"
    print_table(headings, [row for row, _ in results])
    notes += [compile_note(name, options.compiles) for name in options.names if options.compiles]
    print(*notes, sep="\n")
    sys.exit(any(error > MOST_ERROR for _, error in results))


if __name__ == "__main__":
    main()
