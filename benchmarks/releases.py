"""The models' run times and compile times, as multiples of those of an earlier release.

    git worktree add ../earlier/tegula COMMIT
    python benchmarks/releases.py ../earlier [--only TEXT] [--seconds S] [--threads N...]

Each side runs in processes of its own, and the two alternate. A model is compiled with an empty
kernel cache and then, for each number of threads, with a full one: in a new process, from before
`import tegula`. Compiles, and runs on one thread, count CPU time.
"""

import argparse
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from cpu_models import ROWS, Row, option_for
from measuring import PAUSE, Rows, parser_for, print_table, ratios, with_quartiles
from models import MODELS, dims_of
from peer import peer_session

# It prints its compile time, and then for each line that it reads the time of some runs.
WORKER = """
import ast, sys, time
import numpy, onnx
path, inputs, options = sys.argv[1], dict(numpy.load(sys.argv[2])), ast.literal_eval(sys.argv[3])
start = time.process_time()
import tegula
model = tegula.compile(path, **options)
print(time.process_time() - start, flush=True)
clock = time.process_time if options["threads"] == 1 else time.perf_counter
for line in sys.stdin:
    model.run(inputs)
    start = clock()
    for _ in range(int(line)):
        model.run(inputs)
    print((clock() - start) / int(line), flush=True)
"""
_SAMPLE_SECONDS, _SLICE_SECONDS = 0.02, 0.05
_LEAST_PAIRS = 15


class Worker(subprocess.Popen):
    """A compiled model in another process."""

    def __init__(self, package: Path | None, cache: Path, arguments: list[str]) -> None:
        settings = {"TEGULA_CACHE": str(cache), "PYTHONPATH": str(package or "")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", WORKER, *arguments]
        super().__init__(command, cwd=cache.parent, env=os.environ | settings, **pipes)

    def seconds(self, repeats: int) -> float:
        print(repeats, file=self.stdin, flush=True)
        return float(self.stdout.readline())


def compile_seconds(workers: list[Worker]) -> list[float]:
    """A shared machine changes its speed within a compile, so they run in alternate slices."""
    waiting = list(workers)
    while waiting:
        for worker in waiting:
            worker.send_signal(signal.SIGSTOP)
        (current := waiting.pop(0)).send_signal(signal.SIGCONT)
        if not select.select([current.stdout], [], [], _SLICE_SECONDS)[0]:
            waiting.append(current)
    return [float(worker.stdout.readline()) for worker in workers]


def speed(workers: list[Worker], threads: int, budget: float) -> str:
    repeats = max(round(_SAMPLE_SECONDS / workers[0].seconds(1)), 1)
    times, end = ([], []), time.perf_counter() + budget
    while time.perf_counter() < end or len(times[0]) < _LEAST_PAIRS:
        for worker, own in zip(workers, times, strict=True):
            time.sleep(PAUSE if threads > 1 else 0)
            own.append(worker.seconds(repeats))
    return with_quartiles(ratios(*times))


def measure(row: Row, precision: str, options: argparse.Namespace, folder: Path) -> list[str]:
    case, packages = row.case(), (None, options.earlier.resolve())
    np.savez(inputs := folder / "inputs.npz", **case.inputs)
    dims = dims_of(peer_session(case.path), case.inputs)

    cells, compiles = [], []
    for threads in (1, *options.threads):
        settings = {"dims": dims, "precision": option_for(precision), "threads": threads}
        arguments = [str(case.path), str(inputs), repr(settings)]
        with ExitStack() as stack:
            sides = zip(packages, (folder / "ours", folder / "theirs"), strict=True)
            workers = [stack.enter_context(Worker(*side, arguments)) for side in sides]
            compiles.append(compile_seconds(workers))
            if len(compiles) > 1:  # The first only fills the caches.
                cells.append(speed(workers, threads, options.seconds))
    for ours, theirs in (compiles[0], np.mean(compiles[1:], axis=0)):
        cells.append(f"{ours / theirs:.2f} ({ours:.1f} s)")
    return [row.label, precision, *cells]


def table(options: argparse.Namespace) -> Rows:
    yield [
        "model",
        "precision",
        *(f"run, threads={n}" for n in options.threads),
        "cold compile",
        "warm compile",
    ]
    light = [Row(name, name) for name in MODELS if name.startswith("light-")]
    cases = [(row, precision) for row in (*ROWS, *light) for precision in row.precisions]
    for row, precision in cases:
        if options.only in f"{row.label} {precision}":
            with tempfile.TemporaryDirectory() as folder:
                cells = measure(row, precision, options, Path(folder))
            print(*cells, file=sys.stderr)
            yield cells


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("earlier", type=Path, help="a folder that holds the release as tegula/")
    parser.add_argument("--only", default="", help="the rows that have this text")
    parser.add_argument("--seconds", type=float, default=5, help="for each speed")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()
    if not (options.earlier / "tegula" / "__init__.py").exists():
        parser.error(f"{options.earlier} has no checkout called tegula")
    rows = table(options)
    print_table(next(rows), rows)


if __name__ == "__main__":
    main()
