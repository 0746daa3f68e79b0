"""What goes on inside a pass: its rewrites, one by one, its remarks and its findings.

A pass reports to the watch that is current, if there is one. A watch can also cut a pass short
after some number of rewrites, which is how a fault is traced to a single one.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TypeVar

from xdsl.ir import Operation

from ..sizes.guards import asking_for
from .locations import source_location

OpT = TypeVar("OpT", bound=Operation)


@dataclass(frozen=True)
class Remark:
    message: str
    place: str | None

    def __str__(self) -> str:
        return f"{f'{self.place}: ' if self.place else ''}remark: {self.message}"


@dataclass(frozen=True)
class Rewrite:
    """One change by a pattern or a pass, and the op that it was made at."""

    name: str
    op_name: str
    location: str | None


@dataclass
class Tally:
    tried: int = 0
    applied: int = 0
    seconds: float = 0


@dataclass
class Watch:
    """Over one run of one pass. `after_rewrite` is called with the number made so far."""

    explains: bool = False
    limit: int | None = None
    after_rewrite: Callable[[int], None] | None = None
    rewrites: list[Rewrite] = field(default_factory=list[Rewrite])
    tallies: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    remarks: list[Remark] = field(default_factory=list[Remark])
    reasons: dict[Operation, dict[Remark, None]] = field(default_factory=dict)
    findings: list[object] = field(default_factory=list[object])

    @property
    def is_spent(self) -> bool:
        return self.limit is not None and len(self.rewrites) >= self.limit

    def record(self, rewrite: Rewrite) -> None:
        self.rewrites.append(rewrite)
        self.tallies[rewrite.name].applied += 1
        if self.after_rewrite:
            self.after_rewrite(len(self.rewrites))

    def all_remarks(self) -> list[Remark]:
        reasons = (reason for of_op in self.reasons.values() for reason in of_op)
        return [*self.remarks, *dict.fromkeys(reasons)]


_CURRENT = ContextVar[Watch | None]("watch", default=None)


def current_watch() -> Watch | None:
    return _CURRENT.get()


@contextmanager
def watched(watch: Watch) -> Generator[Watch]:
    token = _CURRENT.set(watch)
    try:
        yield watch
    finally:
        _CURRENT.reset(token)


@contextmanager
def as_one_rewrite() -> Generator[None]:
    """For rewrites between which the IR is not valid: they are tallied, but never cut short."""
    outer = current_watch() or Watch()
    with watched(replace(outer, limit=None, after_rewrite=None, rewrites=[])):
        yield


def remark(op: Operation, message: str) -> None:
    """Tell the user something about `op`."""
    if watch := current_watch():
        watch.remarks.append(Remark(message, source_location(op)))


def report_findings(findings: Iterable[object]) -> None:
    """Records for a program's report. They stay out of the IR, since they name locations."""
    if watch := current_watch():
        watch.findings.extend(findings)


def explain(op: Operation, reason: str) -> None:
    """Say why `op` is left as it is. `--explain` shows it, unless `op` is rewritten later."""
    if (watch := current_watch()) and watch.explains:
        watch.reasons.setdefault(op, {})[Remark(reason, source_location(op))] = None


def each_rewrite(name: str, ops: Iterable[OpT]) -> Iterator[OpT]:
    """For a pass without patterns: makes each iteration of a loop over `ops` count as one rewrite.

    The module must be valid between iterations, since the loop may be ended after any of them.
    """
    watch = current_watch() or Watch()
    for op in ops:
        if watch.is_spent:
            return
        rewrite, start = Rewrite(name, op.name, source_location(op)), time.perf_counter()
        watch.reasons.pop(op, None)
        with asking_for(lambda location=rewrite.location: location):
            yield op
        watch.tallies[name].tried += 1
        watch.tallies[name].seconds += time.perf_counter() - start
        watch.record(rewrite)
