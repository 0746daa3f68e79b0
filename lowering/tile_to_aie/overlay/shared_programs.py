"""Merges the steps of similar kernels into one program, since a core has little room for code.

Two lists of steps are aligned like two sequences of letters. A call or a loop that only some of
the kernels have becomes optional, and so may an object that is held for one call. Other
handovers must agree.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ....support.sizes import is_static
from .core_steps import CallStep, CoreStep, FifoStep, LoopStep

# Rough bytes of code, which only decide what is merged.
_STEP_BYTES, _ARGUMENT_BYTES, _OPTION_BYTES = 36, 12, 30
_PROGRAM_BYTES = 38  # To choose one, even if it is empty.


class _Merged(NamedTuple):
    saved_bytes: int
    steps: tuple[CoreStep, ...]


def _pair(a: CoreStep, b: CoreStep) -> _Merged | None:
    match a, b:
        case FifoStep(), FifoStep() if a == b:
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
    return None if isinstance(step, FifoStep) else _Merged(-_OPTION_BYTES, (step,))


def _units(steps: Sequence[CoreStep], at: int) -> Iterator[tuple[CoreStep, int]]:
    """The step at `at`, and the next position. An object held for one call is also a unit."""
    if at < len(steps):
        yield steps[at], at + 1
    match steps[at : at + 3]:
        case [FifoStep(taken, True), CallStep() as call, FifoStep(given, False)] if taken is given:
            once, always = dict.fromkeys(call.arguments, 1), dict.fromkeys(call.arguments, ())
            yield LoopStep("once", once, always, steps[at : at + 3]), at + 3
        case _:
            pass


def _merged(a: Sequence[CoreStep], b: Sequence[CoreStep]) -> _Merged | None:
    def heads(i: int, j: int) -> Iterator[tuple[_Merged | None, int, int]]:
        for (x, after_x), (y, after_y) in itertools.product(_units(a, i), _units(b, j)):
            if after_x == i + 1 or after_y == j + 1:  # Otherwise they pair without a loop.
                yield _pair(x, y), after_x, after_y
        yield from ((_alone(x), after, j) for x, after in _units(a, i))
        yield from ((_alone(y), i, after) for y, after in _units(b, j))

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
        if isinstance(step, FifoStep):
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
        if merged and merged.saved_bytes + _PROGRAM_BYTES > 0:
            static[number] = SharedProgram([*static[number].kernels, kernel], merged.steps)
        else:
            static.append(SharedProgram([kernel], steps))
    return [*static, *sized]
