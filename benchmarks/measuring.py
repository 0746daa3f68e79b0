"""What the scripts share: their arguments, timing, and tables.

Engines are timed in turn, so that a noisy machine treats them alike.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

import tegula
from tegula.driver.registry import target_named
from tegula.passes.targets.standing import uncertified

Rows = Iterator[list[str]]  # The headings first.
Work = Callable[[], object]
Clock = Callable[[], float]

PAUSE = 0.06  # Longer than any engine's idle threads keep spinning.
_LEAST_ROUNDS = 15
_SAMPLE_SECONDS = 0.01  # Shorter work is repeated until a sample takes this long.


def parser_for(doc: str, what: str = "", names: Collection[str] = ()) -> argparse.ArgumentParser:
    """With `names`, it takes any of those as the option `names`, and by default has them all."""
    require_certificates()
    parser = argparse.ArgumentParser(description=doc.partition("\n")[0])

    def known(name: str) -> str:
        if name not in names:
            listed = ", ".join(names)
            raise argparse.ArgumentTypeError(f"unknown {what} '{name}'; there are: {listed}")
        return name

    if names:
        usage = {"metavar": what.upper(), "help": f"of {', '.join(names)}; by default all"}
        parser.add_argument("names", type=known, nargs="*", default=list(names), **usage)
    return parser


def seconds(work: Work, repeats: int = 1, clock: Clock = time.perf_counter) -> float:
    start = clock()
    for _ in range(repeats):
        work()
    return (clock() - start) / repeats


def interleaved(
    engines: Sequence[Work], budget: float, pause: float = 0, clock: Clock = time.perf_counter
) -> list[list[float]]:
    """Each engine's seconds in each round.

    With a pause, in which the others' threads go to sleep, an engine first runs once to warm up.
    """
    for engine in engines:
        engine()
    repeats = [max(round(_SAMPLE_SECONDS / seconds(engine)), 1) for engine in engines]
    times: list[list[float]] = [[] for _ in engines]
    end = time.perf_counter() + budget
    while time.perf_counter() < end or len(times[0]) < _LEAST_ROUNDS:
        for engine, count, own in zip(engines, repeats, times, strict=True):
            if pause:
                time.sleep(pause)
                engine()
            own.append(seconds(engine, count, clock))
    return times


def ratios(above: Sequence[float], below: Sequence[float], scale: float = 1) -> list[float]:
    return [scale * a / b for a, b in zip(above, below, strict=True)]


def median_ms(times: Sequence[float], digits: int = 1) -> str:
    return f"{statistics.median(times) * 1e3:.{digits}f}"


def with_quartiles(values: Sequence[float]) -> str:
    low, middle, high = statistics.quantiles(values)
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*headings, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    Console(width=200).print(table)


def require_no_compiler(
    file: Path, inputs: Mapping[str, np.ndarray], *, state: bool = False
) -> None:
    """Stops unless a new process runs the saved model without importing xDSL or onnx."""
    np.savez(arrays := file.with_suffix(".npz"), **inputs)
    call = f"model.run(dict(numpy.load(sys.argv[2])), state={'model.state()' if state else None})"
    program = (
        f"import sys, numpy, tegula; model = tegula.load(sys.argv[1]); {call};"
        " sys.exit('xdsl' in sys.modules or 'onnx' in sys.modules)"
    )
    if subprocess.run([sys.executable, "-c", program, file, arrays]).returncode:
        sys.exit(f"{file.name} does not run without the compiler")


def require_certificates() -> None:
    for name in ("cpu", "npu1", "npu2"):
        if gap := uncertified(target_named(name)):
            sys.exit(f"'{name}' would not run at tier 3: {gap.reason}")


def at_tier_3(model: tegula.Model) -> tegula.Model:
    """The model. Stops if it runs on generic schedules, as it does without a certificate."""
    for report in model.reports:
        heaviest = max(report.launches, key=lambda launch: launch.operations)
        if heaviest.tier != 3:
            sys.exit(f"{heaviest.kernel} is of tier {heaviest.tier}, so its time would mislead")
    return model


def on_the_gpu(model: tegula.Model) -> tegula.Model:
    """The model. It is an error if any of its kernels runs on the host."""
    launches = (launch for report in model.reports for launch in report.launches)
    if on_host := sorted({launch.kernel for launch in launches if launch.device != "gpu"}):
        raise tegula.TegulaError(f"these kernels run on the host: {', '.join(on_host)}")
    return model
