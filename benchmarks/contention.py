"""Two threads against one, alone on two cores and while another process keeps one of them busy.

    python benchmarks/contention.py [MODEL...]

A sample lasts many of the scheduler's time slices, so that it has its share of interruptions.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from footprint import dims_of, path_of
from measuring import Work, at_tier_3, print_table, ratios, with_quartiles
from single_kernels import gemm

import tegula

ROUNDS = 15
SAMPLE_SECONDS = 0.15


def mean_seconds(work: Work) -> float:
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SAMPLE_SECONDS:
        work()
        count += 1
    return elapsed / count


def speed_up(one: Work, two: Work) -> str:
    _, *rounds = [(mean_seconds(one), mean_seconds(two)) for _ in range(ROUNDS + 1)]
    return with_quartiles(ratios(*zip(*rounds, strict=True)))


@contextmanager
def a_busy_core() -> Generator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            yield
        finally:
            other.kill()


@contextmanager
def two_cores() -> Generator[None]:
    """For all of this process's threads, and for those and the processes that it starts."""

    def allow(cores: Iterable[int]) -> None:
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), cores)

    usual = os.sched_getaffinity(0)
    allow(sorted(usual)[:2])
    try:
        yield
    finally:
        allow(usual)


def runs_of(name: str, folder: str) -> list[Work]:
    path, saved = path_of(name), Path(folder) / f"{name}.tgm"
    tegula.compile(path, dims=dims_of(path)).save(saved)
    models = [at_tier_3(tegula.load(saved, threads=threads)) for threads in (1, 2)]
    inputs = {port.name: np.ones(port.shape, port.dtype) for port in models[0].inputs}
    return [partial(model.run, inputs) for model in models]


def rows(names: Iterable[str] = ("minilm", "resnet50")) -> Iterator[list[str]]:
    yield ["two threads, times one", "alone", "with a core kept busy"]
    with tempfile.TemporaryDirectory() as folder:
        cases = {"f32 GEMM, 256x256x256": gemm(256, 256, 256, [1, 2])[:2]}
        for label, runs in (cases | {name: runs_of(name, folder) for name in names}).items():
            with two_cores():
                alone = speed_up(*runs)
                with a_busy_core():
                    contended = speed_up(*runs)
            yield [label, alone, contended]


if __name__ == "__main__":
    headings, *body = rows(sys.argv[1:]) if sys.argv[1:] else rows()
    print_table(headings, body)
