"""Fits the timing's parameters to the rows, by Gauss-Newton steps on the simulator itself.

Errors come from whole runs, and their slopes from runs of a small part of each problem.
"""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from tegula.support.devices.npu import npu_named

from .ir_text import toml_of
from .prediction import (
    DISPATCH,
    KERNEL_RATE,
    SETTINGS,
    Figures,
    Key,
    applies,
    changes_for,
    error,
    simulation,
)
from .rows import Row


def _timing(device: str, **figures: float) -> Figures:
    return {(device, "timing", key): value for key, value in figures.items()}


def _instruction(device: str, name: str, **figures: float) -> Figures:
    return {(device, "instructions", name, key): value for key, value in figures.items()}


# What is fitted for each device, and the round figure that a weak pull keeps it near if the rows
# say little about it.
PRIORS: dict[str, Figures] = {
    "npu1": {
        **_timing("npu1", dram_bytes_per_second=17e9, dram_write_share=0.5),
        **_timing("npu1", dram_run_seconds=16e-9),
        **_timing("npu1", dispatch_seconds=120e-6, output_byte_cycles=0.04),
        **_instruction("npu1", "mac.i8", output_cycles=0.03),
        **_instruction("npu1", "mac.bf16", output_cycles=0.01),
        ("npu1 Phoenix CI", *DISPATCH): 120e-6,
    },
    "npu2": {
        **_timing("npu2", dram_bytes_per_second=57e9, dram_write_share=0.5),
        **_timing("npu2", shim_write_run_seconds=40e-9, float_op_cycles=4),
        **_timing("npu2", dispatch_seconds=120e-6, output_byte_cycles=0.04),
        **_instruction("npu2", "mac.i8", output_cycles=0.03),
        **_instruction("npu2", "mac.bf16", macs_per_cycle=22),
        **_instruction("npu2", "mac.bf16.bfp16", macs_per_cycle=160, output_cycles=0.03),
        ("npu2 Krackan CI", *DISPATCH): 120e-6,
        ("air_gemm_external_kernel", *KERNEL_RATE): 100,
        ("air_gemm_direct_codegen", *KERNEL_RATE): 100,
    },
}
_PULL = 0.5  # A factor of e from the prior costs as much as this share of one row's scatter.
# Of a parameter's logarithm. Beyond a linear step, something else may come to bound a row.
_NUDGE, _LINEAR_STEP, _LONGEST_STEP = 0.05, 0.2, 0.7
_STEPS = 2
_SAMPLE_SHARE = 8


def scatter(row: Row) -> float:
    """How far such a measurement is taken to be from the truth. The paper's share one method."""
    if row.design.startswith("paper"):
        return 0.01 if row.design == "paper_kernel" else 0.03
    return 0.15 if row.is_microbenchmark else 0.1


def shipped(key: Key) -> float:
    if key in SETTINGS:
        return SETTINGS[key]
    npu = npu_named(key[0])
    owners = {"timing": npu.timing} | {each.name: each for each in npu.instructions}
    return getattr(owners[key[-2]], key[-1])


def _log_error(row: Row, figures: Figures) -> float:
    """Of the time, whether a time or a speed was measured."""
    is_time = row.metric.startswith(("time", "cycles"))
    return math.log1p(error(row, figures)) * (1 if is_time else -1)


def _sample(row: Row) -> Row:
    """A product with some of its rows of blocks, or another design with fewer elements."""
    m, k, n = row.sizes
    if not m:
        is_long = n % _SAMPLE_SHARE == 0 and n > 1 << 20
        return dataclasses.replace(row, sizes=(m, k, n // _SAMPLE_SHARE)) if is_long else row
    block = row.tile[0] * (row.columns if row.design.startswith("air") else 4) or 1024
    part = max(m // _SAMPLE_SHARE // block, 1) * block
    return dataclasses.replace(row, sizes=(min(m, part), k, n))


def _seconds(row: Row, figures: Figures) -> tuple[float, float]:
    """Of the dispatch, and of the rest."""
    changes = changes_for(row, figures)
    dispatch = npu_named(row.device, toml_of(changes)).timing.dispatch_seconds
    return dispatch, simulation(row, changes).simulated_seconds - dispatch


def _may_matter(key: Key, row: Row, figures: Figures) -> bool:
    """Saves runs. A matrix instruction's figures matter only where it is used."""
    if key[1] == "instructions" and any(row.sizes):
        return key[2] in simulation(row, changes_for(row, figures)).multiply_adds
    if key[1] == "instructions" or key[-1] == "output_byte_cycles":
        return any(row.tile)
    return applies(key, row)


def _change(row: Row, figures: Figures, moved: Figures) -> float:
    """About how much the row's `_log_error` grows from one set of figures to the other."""
    if not any(row.sizes):
        return _log_error(row, moved) - _log_error(row, figures)
    dispatch, rest = _seconds(row, figures)
    (_, before), (new_dispatch, after) = (_seconds(_sample(row), x) for x in (figures, moved))
    return math.log((new_dispatch + rest * after / before) / (dispatch + rest))


def _slope(row: Row, figures: Figures, key: Key) -> float:
    nudged = {**figures, key: figures[key] * math.exp(_NUDGE)}
    return _change(row, figures, nudged) / _NUDGE if _may_matter(key, row, figures) else 0


@dataclass(frozen=True)
class Linearisation:
    """The rows' errors near `figures`, as a function of those figures' logarithms."""

    rows: list[Row]
    priors: Figures
    figures: Figures
    slopes: np.ndarray

    @staticmethod
    def at(rows: list[Row], priors: Figures, figures: Figures) -> "Linearisation":
        slopes = [[_slope(row, figures, key) for key in figures] for row in rows]
        return Linearisation(rows, priors, figures, np.array(slopes))

    def _pulls(self, figures: Figures) -> list[float]:
        return [_PULL * math.log(figures[key] / self.priors[key]) for key in figures]

    def residuals(self, figures: Figures) -> np.ndarray:
        errors = [_log_error(row, figures) / scatter(row) for row in self.rows]
        return np.array(errors + self._pulls(figures))

    def step(self, without: Row | None = None) -> np.ndarray:
        weights = np.array([[(row != without) / scatter(row)] for row in self.rows])
        matrix = np.vstack([weights * self.slopes, _PULL * np.eye(len(self.figures))])
        return np.linalg.lstsq(matrix, -self.residuals(self.figures))[0]

    def moved(self, step: np.ndarray) -> Figures:
        factors = np.exp(step.clip(-_LONGEST_STEP, _LONGEST_STEP)).tolist()
        return {key: x * by for (key, x), by in zip(self.figures.items(), factors, strict=True)}

    def improved(self) -> Figures:
        """A step, shortened until the simulator agrees that it is better."""
        misfit = np.linalg.norm(self.residuals(self.figures))
        trials = (self.moved(share * self.step()) for share in (1, 1 / 3))
        return next((x for x in trials if np.linalg.norm(self.residuals(x)) < misfit), self.figures)

    def left_out(self, row: Row) -> float | None:
        """Its error once its pull on the figures is taken back, in one step.

        None if it alone tells of a machine or a kernel.
        """
        for key in self.figures:
            if [each for each in self.rows if applies(key, each)] == [row]:
                return None
        step = (self.step(without=row) - self.step()).clip(-_LONGEST_STEP, _LONGEST_STEP)
        if np.abs(step).max() < _LINEAR_STEP:
            return error(row, self.moved(step))
        trials = (self.moved(share * step) for share in (1, 0.7, 0.5, 0.35, 0.25))
        return error(row, min(trials, key=lambda figures: self._misfit_without(row, figures)))

    def _misfit_without(self, left: Row, figures: Figures) -> float:
        errors = (
            (_log_error(row, self.figures) + _change(row, self.figures, figures)) / scatter(row)
            for row in self.rows
            if row != left
        )
        return math.hypot(*errors, *self._pulls(figures))


def fit(device: str, rows: list[Row]) -> Linearisation:
    """Starts from the shipped figures."""
    priors = PRIORS[device]
    near = Linearisation.at(rows, priors, {key: shipped(key) for key in priors})
    for _ in range(_STEPS):
        if (figures := near.improved()) is near.figures:
            break
        near = Linearisation.at(rows, priors, figures)
    return near
