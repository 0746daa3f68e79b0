"""Runs steps on their streams: the host's in the calling thread, and each other in its own."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from ...support.maths.stream_ordering import HOST
from .frames import RunFrame
from .plan import Routine, Step
from .report import Timing, starts_of


class _EventMarker:
    """The executor of a step whose `kernel` is an event. In the steps' own order it has no work."""

    def run(self, steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
        return []


RECORD, WAIT = _EventMarker(), _EventMarker()


def routine_of(steps: Sequence[Step]) -> Routine:
    """Steps that are all the host's cost no thread and no event."""
    return (Routine if all(step.launch.stream == HOST for step in steps) else Streams)(steps)


class Streams(Routine):
    """When a stream fails or the caller is interrupted, the others end before their next stage."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self._queues = defaultdict[str, list[list[Step]]](list)
        starting: dict[int, list[Step]] = {}
        for stream in dict.fromkeys([HOST, *(step.launch.stream for step in steps)]):
            own = [(n, step) for n, step in enumerate(steps) if step.launch.stream == stream]
            for _, run in groupby(own, lambda entry: _stage_key(*entry)):
                numbers, stage = zip(*run, strict=True)
                starting[numbers[0]] = list(stage)
                self._queues[stream].append(starting[numbers[0]])
        self._stages = [starting[number] for number in sorted(starting)]

    def __call__(self, frame: RunFrame) -> list[Timing]:
        if frame.timed:
            return self._profiled(frame)
        run = _Run(frame)
        threads = [
            threading.Thread(target=run.work, args=[stages], name=f"tegula {stream}", daemon=True)
            for stream, stages in self._queues.items()
            if stream != HOST
        ]
        try:
            for thread in threads:
                thread.start()
            run.work(self._queues.get(HOST, []))
            for thread in threads:
                thread.join()
        except BaseException as interruption:
            run.fail(interruption)
        if run.failures:
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
            raise next((x for x in run.failures if not isinstance(x, Exception)), run.failures[0])
        return []

    def _profiled(self, frame: RunFrame) -> list[Timing]:
        """Runs one stage at a time, so that no simulator disturbs a measurement."""
        timings: list[Timing] = []
        now, events, horizon = defaultdict[str, float](float), dict[int, float](), 0.0
        for stage in self._stages:
            step, stream = stage[0], stage[0].launch.stream
            if step.executor is RECORD:
                events[step.kernel] = now[stream]
            elif step.executor is WAIT:
                now[stream] = max(now[stream], events[step.kernel])
            own, begin = step.executor.run(stage, frame), now[stream]
            for timing, start in zip(own, starts_of(own), strict=True):
                timing.overlap = horizon - (begin + start)
                now[stream] = max(now[stream], begin + start + timing.duration)
                horizon = max(horizon, now[stream])
            timings += own
        return timings


def _stage_key(number: int, step: Step) -> object:
    """Only the host runs several steps at a go, since only its thread sees Ctrl-C."""
    is_grouped = step.launch.stream == HOST and step.executor not in (RECORD, WAIT)
    return step.executor if is_grouped else number


class _Run:
    """What the streams of one run share."""

    def __init__(self, frame: RunFrame) -> None:
        self.failures: list[BaseException] = []
        self._frame, self._happened, self._changed = frame, set[int](), threading.Condition()

    def work(self, stages: Sequence[Sequence[Step]]) -> None:
        try:
            for stage in stages:
                if not self.failures:
                    self._run(stage)
        except BaseException as failure:
            self.fail(failure)

    def fail(self, failure: BaseException) -> None:
        with self._changed:
            self.failures.append(failure)
            self._changed.notify_all()

    def _run(self, stage: Sequence[Step]) -> None:
        executor, event = stage[0].executor, stage[0].kernel
        if executor is RECORD:
            with self._changed:
                self._happened.add(event)
                self._changed.notify_all()
        elif executor is WAIT:
            with self._changed:
                self._changed.wait_for(lambda: event in self._happened or self.failures)
        else:
            executor.run(stage, self._frame)
