"""Whole models: every table of docs/benchmarks.md that is about them.

    pip install ".[benchmarks]"
    python benchmarks/speed.py [TABLE...] [--only TEXT] [--seconds S]

A speed is the median over pairs of runs, one of each engine, with its quartiles. With two threads,
a timed run follows a pause, in which the other engine's threads go to sleep, and a run to warm up.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import contention
import cpu_models
import footprint
import machine
import npu_models
import partitions
from measuring import (
    PAUSE,
    Rows,
    at_tier_3,
    interleaved,
    median_ms,
    parser_for,
    print_table,
    ratios,
    with_quartiles,
)
from models import SENTENCES, cases_of, encoded
from peer import peer_session

import tegula

BUCKETS = [16, 32, 64, 128]
STARTS = 9
FIRST_RESULT = """
import sys, time, numpy, tegula
model, ones = tegula.load(sys.argv[1], mapped=True), numpy.ones((1, 128), numpy.int64)
model.run({port.name: ones for port in model.inputs})
print(time.time())
"""


def race(engines: list, threads: int, budget: float) -> list[str]:
    ours, theirs = interleaved(engines, budget, PAUSE if threads > 1 else 0)
    times = " / ".join(map(median_ms, (ours, theirs)))
    return [times, with_quartiles(ratios(theirs, ours))]


def buckets(options: argparse.Namespace) -> Rows:
    """One call for each text. ONNX Runtime takes each at its own length."""
    path = cases_of("minilm")[0].path
    calls = [encoded([" ".join(SENTENCES[n : n + 1 + n % 5])]) for n in range(len(SENTENCES))]
    lengths = [call["input_ids"].size for call in calls]
    padded = sum(min(size for size in BUCKETS if size >= length) for length in lengths)
    label = f"{len(calls)} texts of {min(lengths)} to {max(lengths)} tokens"
    dims, pad = {"batch_size": 1, "sequence_length": BUCKETS}, dict.fromkeys(calls[0], 0)
    yield ["MiniLM", "padding", "threads", "ms, ours / theirs", "our speed as a multiple"]
    for threads in 1, 2:
        model = at_tier_3(tegula.compile(path, dims=dims, pad=pad, threads=threads))
        runs = model.run, partial(peer_session(path, threads).run, None)
        engines = [lambda run=run: list(map(run, calls)) for run in runs]
        waste = f"{padded / sum(lengths) - 1:.0%}"
        yield [label, waste, str(threads), *race(engines, threads, options.seconds)]


def files(options: argparse.Namespace) -> Rows:
    """The time counts from before Python starts, with the file in the system's cache."""
    yield ["MiniLM's buckets", "file, MB", "first result in a new process, s"]
    for lengths in [128], [32, 64, 128]:
        dims = {"batch_size": 1, "sequence_length": lengths}
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "minilm.tgm"
            tegula.compile(cases_of("minilm")[0].path, dims=dims).save(file)
            cached = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
            command = [sys.executable, "-c", FIRST_RESULT, file]
            child = partial(subprocess.check_output, command, env=cached)
            child()  # Writes the bytecode, as pip does.
            spans = [(time.time(), float(child())) for _ in range(STARTS)]
            megabytes = f"{file.stat().st_size / 1e6:.1f}"
        seconds = with_quartiles([end - start for start, end in spans])
        yield [", ".join(map(str, lengths)), megabytes, seconds]


def main() -> None:
    tables = {
        "cpu": lambda options: cpu_models.rows(options.only, options.seconds),
        "buckets": buckets,
        "files": files,
        "busy": lambda _: contention.rows(),
        "partitions": lambda _: partitions.rows(),
        "compile": lambda _: footprint.times(),
        "memory": lambda _: footprint.memory(),
        "npu": lambda _: [npu_models.HEADINGS, *npu_models.rows()],
    }
    parser = parser_for(__doc__, "table", tables)
    parser.add_argument("--only", default="", metavar="TEXT", help="in the name of a cpu model")
    parser.add_argument("--seconds", type=float, default=3, help="the least spent on each figure")
    options = parser.parse_args()
    print(machine.description())
    for name in options.names:
        headings, *rows = tables[name](options)
        print_table(headings, rows)


if __name__ == "__main__":
    main()
