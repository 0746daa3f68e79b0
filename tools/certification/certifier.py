"""A run: which trials it has, their way through a pool, and the certificate that they add up to."""

import functools
import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import TypeVar

from ...dialects.ccuo import contracts
from ...dialects.ccuo.contract import Anchor, Inlinable
from ...driver.registry import target_named
from ...passes.targets.certificate import FORMAT, FULL_RUN, CaseCount, Certificate, Speed
from ...passes.targets.choice import device_of
from ...passes.targets.declaration import Target
from ...passes.targets.hashing import source_hash, syntax_hash
from ...support.devices.listing import DeviceInfo
from ...support.errors import TegulaError, unknown
from ...support.maths.shapes import ceil_div
from ...support.storage.files import make_cache_directory
from ...support.storage.plain_data import from_plain, parse_json, to_json
from ...support.storage.versions import version
from ..jobs.pools import JobPool
from ..jobs.processes import answer_of
from ..jobs.worker import Files, Job
from .speeds import measurements
from .suites import INPUTS, PARITY, declared, large_programs
from .trials import Outcome, Trial

T = TypeVar("T")
_CASES_PER_COMPILE = 8  # At least, for parity in a partial run.


def _check_declaration(target: Target) -> None:
    known = contracts()
    for name, types in () if callable(target.operators) else target.operators.items():
        if name not in known:
            raise unknown("operator", name, known)
        names = [element.name for element in known[name].elements]
        for element in set(types).difference(names):
            raise unknown(f"type of {name}", element, names)
        if target.takes_kernels and not issubclass(known[name], Anchor | Inlinable):
            raise TegulaError(f"{name} is decomposed, so '{target.name}' must declare its parts")
    if not any(declared(target).values()):
        raise TegulaError(f"'{target.name}' declares no operator, so there is nothing to certify")
    if target.stages is not None and not target.sources:
        raise TegulaError(f"'{target.name}' names no sources, to which a certificate is bound")


def planned(target: Target, cases: int | None, seed: int, device: str | None = None) -> list[Trial]:
    """All trials, or a seeded choice with about so many cases, of which half are large."""
    _check_declaration(target)
    types = declared(target)
    large = [
        Trial(target.name, each.suite, each.subject, element.name, place, seed, device)
        for place, each in enumerate(large_programs())
        for element in each.types
        if element in types[each.needs] and (target.takes_any_size or not each.is_general)
    ]
    pairs = [(name, element.name) for name in types for element in types[name]]
    if cases is not None:
        chance = random.Random(seed)
        large = _spread(large, ceil_div(cases, 2 * len(INPUTS)), chance)
        count = max((cases - len(INPUTS) * len(large)) // _CASES_PER_COMPILE, 1)
        pairs = chance.sample(pairs, min(count, len(pairs)))
    share = ceil_div((cases or FULL_RUN) - len(INPUTS) * len(large), len(pairs))
    return [*large, *(Trial(target.name, PARITY, *pair, share, seed, device) for pair in pairs)]


def _spread(trials: Sequence[Trial], count: int, chance: random.Random) -> list[Trial]:
    """The pointwise operators are most of them, and would crowd out the heavy ones."""
    known, shuffled = contracts(), chance.sample(trials, len(trials))
    light = [x for x in shuffled if x.subject in known and issubclass(known[x.subject], Inlinable)]
    heavy = [x for x in shuffled if x not in light][: count - min(count // 4, len(light))]
    return [*heavy, *light[: count - len(heavy)]]


@dataclass(frozen=True)
class _Entry:
    key: str
    outcome: Outcome


class Journal:
    """The trials that are done, a line each, so that a run that is cut short can go on."""

    def __init__(self, path: Path) -> None:
        self._path, self.outcomes = path, dict[str, Outcome]()
        with suppress(OSError):
            for line in path.read_bytes().splitlines():
                with suppress(TegulaError):  # The run ended within this line.
                    entry = from_plain(_Entry, parse_json(line))
                    self.outcomes[entry.key] = entry.outcome

    def record(self, trial: Trial, outcome: Outcome) -> None:
        self.outcomes[trial.key] = outcome
        make_cache_directory(self._path.parent)
        try:
            with self._path.open("ab") as file:
                file.write(b"\n" + to_json(_Entry(trial.key, outcome)))
        except OSError as error:
            raise TegulaError(f"cannot write the file: {error.strerror}", str(self._path)) from None

    def discard(self) -> None:
        self.outcomes = {}
        self._path.unlink(missing_ok=True)


def _hash_of(target: str) -> str:
    return source_hash(target_named(target))


def _device_of(name: str, choice: str | None) -> DeviceInfo | None:
    device = device_of(target_named(name), choice)
    return device and replace(device, peak=None)


@dataclass(frozen=True)
class Certifier:
    target: Target
    pool: JobPool
    files: Files
    timeout_seconds: float
    choice: str | None = None
    """Of the device, as the user wrote it."""

    def _submit(self, work: Callable[[], T]) -> Future[T | str]:
        return self.pool.submit(Job(work, self.files, self.timeout_seconds))

    def require_source(self, ours: str) -> None:
        """A cluster's workers have an installation of their own."""
        theirs = answer_of(self._submit(functools.partial(_hash_of, self.target.name)))
        if theirs != ours:
            raise TegulaError(
                f"the workers do not have this source of '{self.target.name}': {theirs}"
            )

    def device(self) -> DeviceInfo | None:
        """The one that the workers use. Those of a cluster must all have the same."""
        if not self.target.devices:
            return None
        ask = functools.partial(_device_of, self.target.name, self.choice)
        answer = answer_of(self._submit(ask))
        if isinstance(answer, str):
            raise TegulaError(answer)
        return answer

    def outcomes(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        """As they come. Each worker has one trial in hand and one waiting."""
        waiting, running = iter(trials), dict[Future[Outcome | str], Trial]()
        while True:
            room = max(2 * self.pool.size() - len(running), 0)
            running |= {self._submit(trial): trial for trial in islice(waiting, room)}
            if not running:
                return
            if not (done := wait(running, 3 * self.timeout_seconds, FIRST_COMPLETED).done):
                raise TegulaError("no worker has answered")
            for future in done:
                trial, answer = running.pop(future), answer_of(future)
                yield trial, trial.lost(answer) if isinstance(answer, str) else answer

    def speeds(self, on_problem: Callable[[str], None]) -> Iterator[Speed]:
        """One at a time, so that none disturbs another."""
        for each in measurements(self.target, self.choice):
            answer: Speed | str = answer_of(self._submit(each))
            if isinstance(answer, str):
                on_problem(f"{each.operator} in {each.type} is not measured: {answer}")
            else:
                yield answer

    def certificate(
        self,
        outcomes: Sequence[Outcome],
        speeds: Sequence[Speed],
        *,
        is_full: bool,
        seed: int,
        watts: float | None,
        device: DeviceInfo | None,
    ) -> Certificate:
        target, tallies = self.target, [outcome.tally for outcome in outcomes]
        if len(used := {outcome.device for outcome in outcomes if outcome.device}) > 1:
            raise TegulaError(f"the workers have different devices: {', '.join(sorted(used))}")
        return Certificate(
            format=FORMAT,
            target=target.name,
            source_hash=source_hash(target),
            schema_version=target.schema_version,
            release=version(),
            machine=self.pool.machine,
            simulated=target.simulated,
            watts=watts,
            seed=seed,
            complete=is_full and not self.files,
            programs=sum(x.programs for x in tallies),
            cases=sum(x.cases for x in tallies),
            tier3_cases=sum(x.tier3_cases for x in tallies),
            speeds=speeds,
            failures=[outcome.failure for outcome in outcomes if outcome.failure],
            tallies=list(_lines(tallies)),
            syntax_hash=syntax_hash(target),
            device=device and device.identity,
            device_kind=device and device.kind,
            device_cases=sum(x.device_cases for x in tallies),
            host_cases=sum(x.host_cases for x in tallies),
        )


def _lines(tallies: Sequence[CaseCount]) -> Iterator[str]:
    def heading(tally: CaseCount) -> str:
        return f"{tally.suite} {tally.subject}"

    for text, own in groupby(sorted(tallies, key=heading), heading):
        counts: dict[str, tuple[int, int]] = {}
        for tally in own:
            passed, cases = counts.get(tally.type, (0, 0))
            counts[tally.type] = passed + tally.cases - tally.failures, cases + tally.cases
        yield f"{text}: {' '.join(f'{name}:{n}/{of}' for name, (n, of) in counts.items())}"
