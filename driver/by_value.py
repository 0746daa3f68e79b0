"""Compiles a model again for each value that decides a rank, an attribute or a static shape."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn, TypeAlias

from xdsl.dialects.builtin import ModuleOp, StringAttr

from ..backends.runtime.dispatch import MAX_ON_DEMAND
from ..backends.runtime.frames import PLAIN, RunMode
from ..backends.runtime.programs import Program
from ..backends.runtime.report import Report, Timing
from ..dialects.ccuo.evaluate import evaluate
from ..dialects.program.module import SUBGRAPH, entry_point
from ..lowering.deciding_values import NeedsValues
from ..support.errors import TegulaError
from ..support.python.heap import compiling
from ..support.python.locks import OnDemand
from ..support.tensors.elements import Array
from .opened import Opened

_Lower: TypeAlias = Callable[[ModuleOp], Program]

_log = logging.getLogger("tegula")


class _Choice:
    """Finds the values for a call, and from those a program or the next choice."""

    def __init__(self, need: NeedsValues, lower: _Lower) -> None:
        self._need, self._lower = need, lower
        self._probe = need.probe and lower(_as_part(need.probe, "later"))
        self._known = OnDemand[tuple[bytes, ...], Program | _Choice](MAX_ON_DEMAND)

    def following(self, inputs: Mapping[str, Array]) -> Program | _Choice:
        if self._probe:
            values = self._probe.runnable.run(list(inputs.values()))[0]
        else:
            values = [inputs[name] for name in self._need.deciding]
        key = tuple(value.tobytes() for value in values)
        return self._known.get(key, functools.partial(self._compile, values))

    @compiling()
    def _compile(self, values: Sequence[Array]) -> Program | _Choice:
        pairs = zip(self._need.deciding, values, strict=True)
        listed = ", ".join(f"{name}={value.tolist()}" for name, value in pairs)
        _log.info("%s: compiling for %s", self._need.place, listed)
        try:
            module = self._need.resume([value.copy() for value in values])
        except NeedsValues as need:
            return _Choice(need, self._lower)
        return self._lower(_as_part(module, "first"))


def _as_part(module: ModuleOp, which: str) -> ModuleOp:
    module.attributes[SUBGRAPH] = StringAttr(which)
    return module


class _ByValue:
    launches = ()
    arena_bytes = weight_bytes = 0

    def __init__(self, names: Sequence[str], first: _Choice) -> None:
        self._names, self._first = names, first
        self._latest: Program | None = None

    def report(self) -> Report:
        if self._latest is None:
            raise TegulaError("nothing is compiled yet: values decide the shapes, so run the model")
        return self._latest.report

    def run(
        self, inputs: Sequence[Array], mode: RunMode = PLAIN, sizes: Mapping[str, int] | None = None
    ) -> tuple[list[Array], list[Timing]]:
        step, named = self._first, dict(zip(self._names, inputs, strict=True))
        while isinstance(step, _Choice):
            step = step.following(named)
        self._latest = step
        return step.run(inputs, mode)


def program_by_value(
    source: Opened, dims: Mapping[str, int], need: NeedsValues, lower: _Lower, cause: TegulaError
) -> Program:
    """`cause` is why no one program will do."""

    def contents() -> NoReturn:
        note = "make that value a constant of the model, or compile the model where it runs"
        raise TegulaError(f"this model cannot be saved: {cause.message}", cause.place, [note])

    runnable = _ByValue([port.name for port in source.inputs], _Choice(need, lower))
    outputs = [port.given(dims) for port in source.outputs]
    blank = Report("", "", dict(dims), 0, (), 0, 0)
    return Program(runnable, outputs, blank, contents, latest=runnable.report)


def module_for_call(make: Callable[[], ModuleOp], inputs: Mapping[str, Array]) -> ModuleOp:
    """The module that `make` gives, or that for the values which these inputs lead to."""
    while True:
        try:
            return make()
        except NeedsValues as need:
            if need.probe:
                values = evaluate(entry_point(need.probe).body.block, list(inputs.values()))
            else:
                values = [inputs[name] for name in need.deciding]
            make = functools.partial(need.resume, values)
