"""Finds the weakest preconditions under which padding one dimension passes its trial.

Even a masked model needs some. Attention over a row that is wholly masked averages all positions,
those of the padding too, and a length that exceeds the true size reaches into the padding.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ...backends.runtime.preconditions import Precondition
from .inputs import Input
from .trial import PaddingTrial, refusal

_MAGNITUDES = 10.0, 1e2, 1e4, 1e8, 1e16, 1e30
_ORDINARY = 1e4  # Data of up to this magnitude must be free, unless a mask hides the padding.


def weakest_preconditions(trials: Sequence[PaddingTrial]) -> list[Precondition]:
    """That pass all these trials of one dimension, of which the last is blamed if none do.

    Nor do they count if hardly any call would meet them.
    """
    trial = trials[-1]
    (dimension,) = trial.padded

    def problem_under(rules: Iterable[Precondition]) -> str | None:
        stated = list(rules)
        return next(filter(None, (each.value_problem(stated) for each in reversed(trials))), None)

    if not (problem := problem_under([])):
        return []
    # Masks and lengths come last, so that it is they that stay restricted.
    inputs = sorted(trial.inputs, key=lambda x: (not x.table, not x.port.element.is_float))
    rules = {each.port.name: _strictest(each, dimension) for each in inputs}
    if problem_under(rules.values()):
        raise refusal(trial, problem)

    def adopted(rule: Precondition) -> bool:
        if problem_under((rules | {rule.input: rule}).values()):
            return False
        rules[rule.input] = rule
        return True

    for each in inputs:
        if adopted(Precondition(dimension, name := each.port.name)):
            continue
        for *steps, loosest in _ladders(each, dimension):
            if not adopted(replace(rules[name], **loosest)):
                all(adopted(replace(rules[name], **step)) for step in steps)
    if not _leaves_data_free(inputs, list(rules.values()), dimension):
        raise refusal(trial, problem)
    return [rule for rule in rules.values() if not rule.is_trivial]


def _has_rows(each: Input, dimension: str) -> bool:
    return each.filler is not None and dimension in each.port.shape


def _strictest(each: Input, dimension: str) -> Precondition:
    bound = None if each.table else each.unmasked
    occupancy = "all" if _has_rows(each, dimension) and each.table != 1 else "none"
    return Precondition(dimension, each.port.name, bound, bound, occupancy=occupancy)


def _ladders(each: Input, dimension: str) -> list[list[dict[str, Any]]]:
    """For each field of the strictest precondition, its ever weaker values."""
    ladders: list[list[dict[str, Any]]] = []
    if not each.table:
        sizes = [-1.0, 0.0] if each.is_position else []
        highs = [{"high": x, "is_relative": True} for x in sizes]
        highs += [{"high": x, "is_relative": False} for x in (*_MAGNITUDES[bool(sizes) :], None)]
        ladders += [highs, [{"low": x} for x in (0.0, *(-x for x in _MAGNITUDES), None)]]
    if _has_rows(each, dimension):
        ladders.append([{"occupancy": x} for x in ("first", "some", "none")])
    return ladders


def _spans(rule: Precondition, magnitude: float) -> bool:
    has_low = rule.low is None or rule.low <= -magnitude
    return has_low and (rule.high is None or (not rule.is_relative and rule.high >= magnitude))


def _leaves_data_free(
    inputs: Sequence[Input], rules: Sequence[Precondition], dimension: str
) -> bool:
    """Some padded input must be data rather than a mask."""
    pairs = zip(inputs, rules, strict=True)
    padded = [rule for each, rule in pairs if dimension in each.port.shape]
    has_mask = any(not _spans(rule, _MAGNITUDES[0]) or rule.occupancy != "none" for rule in rules)
    magnitude = _MAGNITUDES[0] if has_mask and len(rules) > 1 else _ORDINARY
    return any(_spans(rule, magnitude) for rule in padded)
