"""The search over one subject's space, within a time."""

import functools
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

from ...passes.loop.tuning.store import Results, TunedCandidate
from ...passes.loop.tuning.tunables import Point
from ...support.errors import TegulaError
from ..jobs.pools import JobPool
from ..jobs.processes import answer_of
from ..jobs.worker import Job
from .bench import Setup, tried
from .search import next_point

_SEARCHING = 0.8  # The share of the time before the best are measured again.
_TICK_SECONDS = 0.25


@dataclass(frozen=True)
class Tuner:
    """`on_progress` is called several times a second."""

    pool: JobPool
    setup: Setup
    timeout_seconds: float
    on_progress: Callable[[Results], None]

    def tune(self, results: Results, seconds: float, most_trials: int | None) -> None:
        """Go on from the trials that `results` has. The defaults are tried, whatever the time."""
        start, running = time.monotonic(), dict[Future[TunedCandidate | str], Point]()
        defaults = (0,) * len(results.subject.space)
        if defaults in results.trials and results.trials[defaults].problem:
            del results.trials[defaults]  # The user has been told, and may have mended it.
        while (spent := time.monotonic() - start) < seconds or defaults not in results.trials:
            if spent > seconds + 2 * self.timeout_seconds:
                raise TegulaError("no worker has answered")
            is_searching = spent < seconds * _SEARCHING or defaults not in results.trials
            size = self.pool.size() if defaults in results.trials else 1
            while len(running) < size:
                taken = {*results.trials, *running.values()}
                has_room = is_searching and len(taken) < (most_trials or len(taken) + 1)
                point = self._next(results, taken) if has_room else None
                if point is None and (running or (point := _unconfirmed(results)) is None):
                    break
                running[self._submit(results, point)] = point
            if not running:
                return
            for future in wait(running, _TICK_SECONDS, FIRST_COMPLETED).done:
                point = running.pop(future)
                results.record(point, _outcome(future, results, point))
            if problem := results.trials.get(defaults, TunedCandidate({})).problem:
                raise TegulaError(
                    f"the default schedule of {results.subject.title} fails: {problem}"
                )
            self.on_progress(results)
        for future in running:
            future.cancel()

    def _next(self, results: Results, taken: set[Point]) -> Point | None:
        sizes = [len(values) for values in results.subject.space.values()]
        return next_point(sizes, results.scores, taken, step=len(taken))

    def _submit(self, results: Results, point: Point) -> Future[TunedCandidate | str]:
        subject, confirming = results.subject, point in results.trials
        work = functools.partial(tried, subject, self.setup, subject.parameters(point), confirming)
        return self.pool.submit(Job(work, self.setup.files, self.timeout_seconds))


def _unconfirmed(results: Results) -> Point | None:
    """The best of many noisy measurements is likely a lucky one."""
    best = results.best
    return best if best and any(best) and not results.trials[best].is_confirmed else None


def _outcome(
    future: Future[TunedCandidate | str], results: Results, point: Point
) -> TunedCandidate:
    if isinstance(answer := answer_of(future), str):
        return TunedCandidate(results.subject.parameters(point), problem=answer)
    return answer
