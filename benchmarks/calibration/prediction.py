"""What the simulator gives for a row, in the row's own metric."""

import dataclasses
import functools
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

from tegula.driver.npu.results import Simulation
from tegula.passes.aie.costs.balance import Sizes, kernel_cycles
from tegula.support.devices.npu import npu_named
from tegula.support.errors import TegulaError, unknown

from .designs import experiment_of, problem_of
from .ir_text import Changes, timed, toml_of
from .probes import PROBES
from .rows import Row

Key = tuple[str, ...]
"""A device, a machine or a kernel, and then the path of a key in a device's file."""
Figures = Mapping[Key, float]

DISPATCH, KERNEL_RATE = ("timing", "dispatch_seconds"), ("timing", "kernel_rate")


def _settings() -> Iterator[tuple[Key, float]]:
    file = Path(__file__).parents[1] / "npu-settings.toml"
    for owner, tables in tomllib.loads(file.read_text()).items():
        yield from (((owner, "timing", key), value) for key, value in tables["timing"].items())


SETTINGS = dict(_settings())


def applies(key: Key, row: Row) -> bool:
    return key[0] in (row.device, row.machine) or bool(re.match(f"{key[0]}($|_)", row.design))


def changes_for(row: Row, figures: Figures) -> Changes:
    """What is said of a machine or of a kernel overrides what is said of its device."""
    own = {key: value for key, value in (SETTINGS | dict(figures)).items() if applies(key, row)}
    return {key[1:]: own[key] for key in sorted(own, key=lambda key: key[0] != row.device)}


@functools.cache
def _simulation(row: Row, changes: frozenset) -> Simulation:
    experiment = experiment_of(row)
    return timed(experiment.design, dict(changes), defines=experiment.defines)


def simulation(row: Row, changes: Changes) -> Simulation:
    """Of one dispatch of a row's design."""
    return _simulation(row, frozenset(changes.items()))


def _kernel_rate(row: Row, changes: Changes) -> float:
    """Of one core, which its two streams feed."""
    npu, (m, k, n) = npu_named(row.device, toml_of(changes)), row.tile
    problem = problem_of(row)
    (changed,) = (each for each in npu.instructions if each.name == problem.instruction.name)
    problem = dataclasses.replace(problem, instruction=changed)
    arriving = max(m, n) * k * problem.instruction.input.size / npu.timing.stream_bytes_per_cycle
    return m * k * n / max(kernel_cycles(problem, Sizes(m, k, n, k, 1, 1, 1), npu), arriving)


def predicted(row: Row, changes: Changes) -> float:
    if row.metric == "macs_per_cycle" and not any(row.sizes):
        return _kernel_rate(row, changes)
    if not row.is_microbenchmark:
        experiment = experiment_of(row)
        seconds = simulation(row, changes).simulated_seconds * experiment.dispatches
        operations, size = experiment.operations, experiment.size
    elif row.design in PROBES:
        seconds, operations, size = PROBES[row.design](row.device, changes), 0, 1
    else:
        raise unknown("microbenchmark", row.design, PROBES)
    cycles = seconds * npu_named(row.device).timing.clock_hz
    values = {"time_us": seconds * 1e6, "time_ms": seconds * 1e3, "gb_s": size / seconds / 1e9}
    values |= dict.fromkeys(["cycles", "cycles_per_word"], cycles)
    if operations:
        values |= dict.fromkeys(["gflops", "gops"], operations / seconds / 1e9)
        values |= dict.fromkeys(["tflops", "tops"], operations / seconds / 1e12)
    if row.metric not in values:
        raise TegulaError(f"its metric is '{row.metric}', and not one of {', '.join(values)}")
    return values[row.metric]


def error(row: Row, figures: Figures) -> float:
    """Relative, in what was measured."""
    return predicted(row, changes_for(row, figures)) / row.value - 1
