"""Finds the program for a call's sizes, or has one compiled."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeVar

from ...dialects.program.signature import Port, dimension_names, listed
from ...support.errors import TegulaError
from ...support.python.locks import OnDemand
from ...support.sizes.guards import Guard, NeedsAnotherProgram
from .guards import check_guards
from .programs import Program

MAX_ON_DEMAND = 16  # Programs kept that were compiled for a call.
_MANY_MILLIONS = 8_000_000
_LARGE_SIZE = 4096  # Such as an image's side. A limit on a product of three is soon reached.

T = TypeVar("T")
_log = logging.getLogger("tegula")


class ProgramMaker(Protocol):
    def for_call(self, bucket: Mapping[str, int], sizes: Mapping[str, int]) -> Program:
        """One that takes these sizes, and is as general as the bucket and the model allow."""
        ...

    def why_static(self) -> TegulaError | None:
        """Why a bucket has no program before it is called."""
        ...


class Dispatcher:
    """A bucket gives sizes to some of the named dimensions: to all, or to none."""

    def __init__(
        self,
        inputs: Sequence[Port],
        buckets: Sequence[Mapping[str, int]],
        ahead: Sequence[Program],
        maker: ProgramMaker | None = None,
    ) -> None:
        self.buckets, self.ahead = buckets, ahead
        self._inputs, self._names = inputs, dimension_names(inputs)
        self._static: dict[tuple[int, ...], Program] = {}
        self._general: list[Program] = []
        for program in ahead:
            if len(program.report.dims) == len(self._names) and not program.assumed:
                self._static[self._key(program.report.dims)] = program
            else:
                self._general.append(program)
        is_complete = len(ahead) == len(buckets) and not any(x.assumed for x in ahead)
        # It holds on to the source, with a second copy of the weights.
        self._maker = None if is_complete else maker
        self._only = ahead[0] if is_complete and list(buckets) == [{}] else None
        self._on_demand = OnDemand[object, tuple[object, Program]](MAX_ON_DEMAND)

    def _key(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(map(sizes.__getitem__, self._names))

    def programs(self) -> list[Program]:
        """The most recently used of those for calls is the last."""
        return [*self.ahead, *(program for _, program in self._on_demand.values())]

    def program_for(self, sizes: Mapping[str, int]) -> Program:
        """`sizes` has all named dimensions, and may have sizes from data."""
        if self._only:
            return self._only
        if self._static and (program := self._static.get(self._key(sizes))):
            return program
        for program in self._general:
            if program.takes(sizes):
                return program
        for entry in reversed(self._on_demand.values()):
            if entry[1].takes(sizes):
                return self._on_demand.get(entry[0], lambda entry=entry: entry)[1]
        return self._compiled_for(sizes)

    def _compiled_for(self, sizes: Mapping[str, int]) -> Program:
        fitting = [bucket for bucket in self.buckets if bucket.items() <= sizes.items()]
        if not (fitting and (maker := self._maker)):
            raise self._refusal(sizes)

        def compile() -> tuple[object, Program]:
            unmet = self._unmet(sizes)
            cause = f": {unmet.place or 'the model'}: {unmet.message}" if unmet else ""
            _log.info("compiling for %s%s", listed(sizes), cause)
            return key, maker.for_call(max(fitting, key=len), sizes)

        return self._on_demand.get(key := frozenset(sizes.items()), compile)[1]

    def running(self, sizes: Mapping[str, int], run: Callable[[Program], T]) -> T:
        """If a size from data fails a guard, the run starts again with another program."""
        program = self.program_for(sizes)
        tried: list[int] = []
        while True:
            try:
                return run(program)
            except NeedsAnotherProgram as unmet:
                tried.append(id(program))
                program = self.program_for(unmet.sizes | dict(sizes))
                if id(program) in tried or len(tried) == MAX_ON_DEMAND:  # As in a loop.
                    raise

    def why_static(self) -> TegulaError | None:
        return self._maker.why_static() if self._maker else None

    def to_save(self) -> list[Program]:
        """Each bucket's own programs, without those that are static in more dimensions."""
        own = [program for program in self.programs() if program.report.dims in self.buckets]
        if any(all(x.report.dims != bucket for x in own) for bucket in self.buckets):
            open_ = [name for name in self._names if any(name not in b for b in self.buckets)]
            example = ", ".join(f'"{name}": [...]' for name in open_)
            message = f"this model cannot be saved: it has no sizes for {', '.join(open_)}"
            cause = self.why_static()
            notes = [cause.message, *cause.notes] if cause else []
            notes.append(f"compile it with dims={{{example}}}, and pad= for the sizes in between")
            raise TegulaError(message, cause and cause.place, notes)
        for program in own:
            _warn_of([guard for guard in program.assumed if not _is_remote_limit(guard)])
        return own

    def _unmet(self, sizes: Mapping[str, int]) -> TegulaError | None:
        """The guard that keeps the first program of their bucket from taking these sizes."""
        try:
            for program in self.programs():
                if program.report.dims.items() <= sizes.items():
                    check_guards(program.guards, sizes)
        except TegulaError as error:
            return TegulaError(error.message, error.place, error.notes)
        return None

    def _refusal(self, sizes: Mapping[str, int]) -> TegulaError:
        if unmet := self._unmet(sizes):
            advice = "if the model takes such sizes, call it with them once before it is saved"
            unmet.notes += (f"a saved model compiles nothing: {advice}",)
            return unmet
        buckets = self.buckets
        off = {name for bucket in buckets for name in bucket if bucket[name] != sizes[name]}
        port = next(port for port in self._inputs if off.intersection(dimension_names([port])))
        given = f"input {port.name!r} has shape {list(port.given(sizes).shape)}"
        compiled = " or ".join(dict.fromkeys(map(listed, buckets)))
        message = f"{given}, but the model was compiled for {compiled}"
        return TegulaError(message, notes=[f"expected {port}"])


def _is_remote_limit(guard: Guard) -> bool:
    """Such as that up to which floats are exact."""
    condition = guard.condition
    is_high = condition.relation == "<=" and -condition.difference.constant >= _MANY_MILLIONS
    return is_high and condition.holds(lambda _: _LARGE_SIZE)


def _warn_of(assumed: Sequence[Guard]) -> None:
    """Of them all, since the one that a call will fail need not be the first."""
    by_place: dict[str, list[str]] = {}
    for guard in assumed:
        by_place.setdefault(guard.origin or guard.asker, []).append(str(guard.condition))
    lines = [
        f"{place}: a saved program takes only sizes with {' and '.join(conditions)}"
        for place, conditions in by_place.items()
    ]
    if lines:
        _log.warning("%s", "\n".join(lines))
