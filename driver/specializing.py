"""Decides in which named dimensions a program is static, and keeps it general in all others."""

import dataclasses
import logging
import time
from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..backends.runtime.bucket_padding import Padding
from ..backends.runtime.guards import check_guards
from ..backends.runtime.programs import Program
from ..dialects.ccuo.bindings import bound_in
from ..dialects.program.signature import dimension_names, require_solvable
from ..lowering.deciding_values import NeedsValues
from ..support.errors import TegulaError
from ..support.ir.assumptions import GUARDS, assumptions_of
from ..support.ir.watching import Watch
from ..support.python.heap import compiling
from ..support.sizes.guards import Guard
from .by_value import program_by_value
from .opened import BindsSizes, Opened, WrongAtAnySize
from .padding.planning import verify_bucket
from .single_pass import Instrument

_log = logging.getLogger("tegula")


class _Pinned(Exception):
    def __init__(self, guards: Mapping[str, Guard]) -> None:
        self.guards = guards


@dataclasses.dataclass(frozen=True)
class StopAtPin(Instrument):
    """Ends a compile as soon as it can serve only one value of one of these names."""

    names: Collection[str] = ()

    def check(self, module: ModuleOp) -> None:
        guards = assumptions_of(module).guards if self.names and GUARDS in module.attributes else ()
        pins = {x.pinned or "": x for x in reversed(guards) if not x.message}
        if own := {name: pins[name] for name in self.names if name in pins}:
            raise _Pinned(own)

    def after(self, current: ModulePass, module: ModuleOp, watch: Watch, seconds: float) -> None:
        self.check(module)


@dataclasses.dataclass(frozen=True)
class Attempt:
    """A compile that began at the time `start`, of a module that was made for these `dims`."""

    dims: Mapping[str, int] = dataclasses.field(default_factory=dict[str, int])
    start: float = dataclasses.field(default_factory=time.perf_counter)
    stop: StopAtPin = StopAtPin()


Lowering: TypeAlias = Callable[[ModuleOp, Attempt], Program]


@dataclasses.dataclass(frozen=True)
class SizeChoices:
    typical: Mapping[str, int] = dataclasses.field(default_factory=dict[str, int])
    why_static: str | None = None
    """If no dimension can stay symbolic, as on the NPU."""
    falls_back: bool = True
    """Whether static programs stand in when the passes fail. Else that is the caller's error."""


class Specializer:
    """A name that must be static gets a program for each size that a call has."""

    def __init__(
        self,
        source: Opened,
        lower: Lowering,
        choices: SizeChoices,
        padding: Padding | None = None,
        always_general: Collection[str] = (),
    ) -> None:
        self._source, self._lower, self._choices, self._padding = source, lower, choices, padding
        self._names = [x for x in dimension_names(source.inputs) if x not in always_general]
        reason = choices.why_static or ("padding is tried at each size" if padding else None)
        self._static = dict.fromkeys(self._names, TegulaError(reason)) if reason else {}
        self._failure: TegulaError | None = None
        self._warned: set[str] = set()
        self._unbound = source.without_bindings() if isinstance(source, BindsSizes) else None
        if choices.why_static and self._unbound:
            self._source, self._unbound = self._unbound, None

    def why_static(self) -> TegulaError | None:
        return next(iter(self._static.values()), self._failure)

    def ahead(self, bucket: Mapping[str, int]) -> Program | None:
        """None if that must wait for a call. Its sizes may suit the model where ours do not."""
        if not self._static.keys() <= bucket.keys():
            return None
        require_solvable([port.given(bucket) for port in self._source.inputs])
        match self._attempt(bucket, self._choices.typical):
            case Program() as program:
                return program
            case TegulaError() as failure:
                self._failure = _because("no program for all sizes is compiled yet", failure)
                self._warn(self._failure)
            case None:
                pass
        return None

    def for_call(self, bucket: Mapping[str, int], sizes: Mapping[str, int]) -> Program:
        failure = None
        while True:
            static = self._names if failure else [x for x in self._names if x in self._static]
            dims = {**bucket, **{name: sizes[name] for name in static}}
            if self._padding and dims != bucket:
                verify_bucket(self._source, self._padding, dims)
            outcome = self._attempt(dims, {**self._choices.typical, **sizes}, sizes)
            if isinstance(outcome, Program):
                break
            failure = outcome or failure
        if failure:  # Only now is it known that these sizes are not at fault.
            reason = _because("each new size is compiled for", failure)
            self._static = dict.fromkeys(self._names, reason) | self._static
            self._warn(reason)
        causes = dict.fromkeys(_line(self._static[name]) for name in dims if name not in bucket)
        report = dataclasses.replace(outcome.report, why_static=tuple(causes))
        return dataclasses.replace(outcome, report=report)

    @compiling()
    def _attempt(
        self,
        dims: Mapping[str, int],
        typical: Mapping[str, int],
        sizes: Mapping[str, int] | None = None,
    ) -> Program | TegulaError | None:
        """An error is returned if it may be for want of static sizes, and None for a new pin."""
        open_names, bound = [x for x in self._names if x not in dims], list[str]()
        attempt, module = Attempt(dims), None
        try:
            module = self._source.module(dims, {k: v for k, v in typical.items() if k not in dims})
            bound = list(bound_in(module)) if self._unbound else []
            attempt = dataclasses.replace(attempt, stop=StopAtPin([*open_names, *bound]))
            attempt.stop.check(module)
            program = self._lower(module, attempt)
            if sizes and not program.takes(sizes):  # As when a branch that is not taken assumes so.
                check_guards(program.guards, sizes)
            return program
        except _Pinned as pinned:
            if from_data := [name for name in bound if name in pinned.guards]:
                error = _pinning(from_data[0], pinned.guards[from_data[0]])
                return error if open_names else self._by_value(dims, error)
            for name, guard in pinned.guards.items():
                self._static = self._static | {name: _pinning(name, guard)}
                self._warn(self._static[name])
            return None
        except WrongAtAnySize:
            raise
        except TegulaError as error:
            if module is not None and not self._choices.falls_back:
                raise
            if open_names:
                return error
            if isinstance(error, NeedsValues) or (self._unbound and (bound or module is None)):
                return self._by_value(dims, error)
            raise

    def _by_value(self, dims: Mapping[str, int], cause: TegulaError) -> Program:
        """Static in the sizes that come from data too, and in any value that decides a rank."""

        def lower(module: ModuleOp) -> Program:
            return self._lower(module, Attempt(dims))

        need = None if self._unbound or not isinstance(cause, NeedsValues) else cause
        try:
            if need is None:
                return lower((self._unbound or self._source).module(dims))
        except NeedsValues as error:
            need = error
        self._warn(_because("each new value is compiled for", cause))
        return program_by_value(self._source, dims, need, lower, cause)

    def _warn(self, reason: TegulaError) -> None:
        if (line := _line(reason)) not in self._warned:
            self._warned.add(line)
            _log.warning("%s", line)


def _pinning(name: str, guard: Guard) -> TegulaError:
    message = f"each new size of {name} is compiled for, since this needs it as a number"
    notes = [f"{guard.asker} asked for that"] if guard.asker else []
    return TegulaError(message, guard.origin or None, notes)


def _because(effect: str, cause: TegulaError) -> TegulaError:
    return TegulaError(f"{effect}: {cause.message}", cause.place, cause.notes)


def _line(reason: TegulaError) -> str:
    place = f"{reason.place}: " if reason.place else ""
    return "; ".join([place + reason.message, *reason.notes])
