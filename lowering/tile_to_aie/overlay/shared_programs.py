"""Merges the steps of similar kernels into one program, since a core has little room for code.

Two lists of steps are aligned like two sequences of letters. A call or a loop that only some of
the kernels have becomes optional, and the handovers must agree.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ....support.sizes import is_static
from .core_steps import CallStep, CoreStep, Handover, LoopStep

# Rough bytes of code, which only decide what is merged.
_STEP_BYTES, _ARGUMENT_BYTES, _OPTION_BYTES = 36, 12, 30


class _Merged(NamedTuple):
    saved_bytes: int
    steps: tuple[CoreStep, ...]


def _pair(a: CoreStep, b: CoreStep) -> _Merged | None:
    match a, b:
        case Handover(), Handover() if a == b:
            return _Merged(_STEP_BYTES, (a,))
        case CallStep(), CallStep() if (a.callee, a.memories) == (b.callee, b.memories):
            arguments, conditions = {**a.arguments, **b.arguments}, {**a.conditions, **b.conditions}
            call = replace(a, arguments=arguments, conditions=conditions)
            return _Merged(_STEP_BYTES + _ARGUMENT_BYTES * len(a.memories), (call,))
        case LoopStep(), LoopStep() if body := _merged(a.body, b.body):
            trips, conditions = {**a.trips, **b.trips}, {**a.conditions, **b.conditions}
            loop = LoopStep(a.label, trips, conditions, body.steps)
            return _Merged(_STEP_BYTES + body.saved_bytes, (loop,))
        case _:
            return None


def _alone(step: CoreStep) -> _Merged | None:
    return None if isinstance(step, Handover) else _Merged(-_OPTION_BYTES, (step,))


def _merged(a: Sequence[CoreStep], b: Sequence[CoreStep]) -> _Merged | None:
    def heads(i: int, j: int) -> Iterator[tuple[_Merged | None, int, int]]:
        if i < len(a) and j < len(b):
            yield _pair(a[i], b[j]), i + 1, j + 1
        if i < len(a):
            yield _alone(a[i]), i + 1, j
        if j < len(b):
            yield _alone(b[j]), i, j + 1

    @functools.cache
    def best(i: int, j: int) -> _Merged | None:
        """For the steps from these on."""
        if (i, j) == (len(a), len(b)):
            return _Merged(0, ())
        options = (
            _Merged(head.saved_bytes + rest.saved_bytes, head.steps + rest.steps)
            for head, *further in heads(i, j)
            if head and (rest := best(*further))
        )
        return max(options, key=lambda each: each.saved_bytes, default=None)

    return best(0, 0)


def _is_static(steps: Iterable[CoreStep]) -> bool:
    for step in steps:
        if isinstance(step, Handover):
            continue
        if isinstance(step, LoopStep) and not (
            is_static(*step.trips.values()) and _is_static(step.body)
        ):
            return False
        lists = [
            *step.conditions.values(),
            *(step.arguments.values() if isinstance(step, CallStep) else ()),
        ]
        if not is_static(*(n for each in lists for x in each for n in x.numbers())):
            return False
    return True


class SharedProgram(NamedTuple):
    kernels: list[int]
    steps: Sequence[CoreStep]


def shared_programs(kernels: Sequence[Sequence[CoreStep]]) -> list[SharedProgram]:
    """Each kernel joins the program with which it saves the most. A table holds no sizes."""
    static, sized = list[SharedProgram](), list[SharedProgram]()
    for kernel, steps in enumerate(kernels):
        if not _is_static(steps):
            sized.append(SharedProgram([kernel], steps))
            continue
        options = ((n, x) for n, other in enumerate(static) if (x := _merged(other.steps, steps)))
        number, merged = max(options, key=lambda x: x[1].saved_bytes, default=(0, None))
        if merged and merged.saved_bytes > 0:
            static[number] = SharedProgram([*static[number].kernels, kernel], merged.steps)
        else:
            static.append(SharedProgram([kernel], steps))
    return [*static, *sized]
