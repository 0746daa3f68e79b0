"""Runs steps on their streams.

The host's runs in the calling thread. Each other is a queue of a device, or else has a thread.
"""

import threading
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from ...support.errors import TegulaError
from ...support.maths.stream_ordering import HOST
from .device_executor import DeviceExecutor
from .device_frames import DeviceFrame
from .frames import RunFrame
from .plan import Routine, Step, run_stage
from .report import Timing, starts_of


class _EventMarker:
    """The executor of a step whose `kernel` is an event. In the steps' own order it has no work."""

    def run(self, steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
        return []


RECORD, WAIT = _EventMarker(), _EventMarker()


def routine_of(steps: Sequence[Step]) -> Routine:
    """Steps that are all the host's cost no thread and no event."""
    if any(isinstance(step.executor, DeviceExecutor) for step in steps):
        return QueuedStreams(steps)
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
        if frame.mode.timed:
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
            own, begin = run_stage(stage, frame), now[stream]
            for timing, start in zip(own, starts_of(own), strict=True):
                timing.overlap = horizon - (begin + start)
                now[stream] = max(now[stream], begin + start + timing.duration)
                horizon = max(horizon, now[stream])
            timings += own
        return timings


class QueuedStreams(Streams):
    """The calling thread enqueues the device's work in the order of the text, between its own.

    It waits where the host's stream does, and once at the end for what is then still under way.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        super().__init__(steps)
        runs = groupby(steps, lambda step: (step.executor, step.launch.stream))
        self._runs = [(executor, stream, list(run)) for (executor, stream), run in runs]
        self._unawaited = _unawaited_streams(steps)

    def __call__(self, frame: RunFrame) -> list[Timing]:
        assert isinstance(frame, DeviceFrame)
        try:
            if frame.mode.timed:
                return self._profiled(frame)
            self._enqueue(frame)
            frame.finish(self._unawaited)
        except BaseException as failure:
            try:
                frame.finish(self._queues)  # Nothing may use the call's memory afterwards.
            except TegulaError as earlier:
                if isinstance(failure, Exception):
                    raise earlier from None
            raise
        return []

    def _enqueue(self, frame: DeviceFrame) -> None:
        """An event of the host's has happened by the time that anything waits for it."""
        queues, events = frame.queues, dict[int, Any]()
        for executor, stream, steps in self._runs:
            if executor is RECORD:
                if stream != HOST:
                    events.update((step.kernel, queues.record(stream)) for step in steps)
            elif executor is WAIT:
                awaited = [events[step.kernel] for step in steps if step.kernel in events]
                if stream == HOST and awaited:
                    queues.synchronize(awaited)
                for event in awaited if stream != HOST else ():
                    queues.wait(stream, event)
            else:
                is_enqueued = isinstance(executor, DeviceExecutor)
                if stream != HOST and not is_enqueued:
                    frame.finish([stream])
                executor.run(steps, frame)
                if stream == HOST and is_enqueued:
                    frame.finish([stream])


def _unawaited_streams(steps: Sequence[Step]) -> list[str]:
    """Those that the host must wait for at the end. Their ends imply the others'."""
    streams, covered, awaited = list[str](), {HOST}, set[int]()
    for step in reversed(steps):
        stream = step.launch.stream
        if step.executor is WAIT:
            awaited.update([step.kernel] if stream in covered else [])
        elif step.executor is RECORD:
            covered.update([stream] if step.kernel in awaited else [])
        elif stream not in covered:
            covered.add(stream)
            streams.append(stream)
    return streams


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
