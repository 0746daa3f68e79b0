"""The compiled model that users hold."""

import functools
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from ...dialects.program.randomness import STREAM_PORT, checked_seed, with_stream, without_stream
from ...dialects.program.signature import Port, bind
from ...dialects.program.state import StateLayout
from ...support.errors import TegulaError, require, unknown
from ...support.python.arguments import checks_arguments
from ...support.python.locks import OnDemand
from ...support.storage.signing import KeyFile, signer
from ...support.tensors.elements import Array
from .archive import write_archive
from .bucket_padding import Padding, fixed_sizes
from .dispatch import MAX_ON_DEMAND, Dispatcher
from .frames import RunMode
from .profile import Profile
from .programs import Program
from .report import Report, Timing
from .state import State
from .stepper import stepper_for


class Model:
    """A compiled model. Any number of threads may call it at once.

    Its dispatcher has the programs. A call that gives an `optional` input, which is otherwise a
    constant, gets others. With `padding`, a call whose sizes are those of no bucket takes the next
    larger one. With a `layout`, some of the programs' inputs and outputs are not the caller's, but
    those of a `State`.
    """

    def __init__(
        self,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        dispatcher: Dispatcher,
        optional: Sequence[str] = (),
        overriding: Callable[[frozenset[str]], "Model"] | None = None,
        padding: Padding | None = None,
        layout: StateLayout | None = None,
    ) -> None:
        self._optional, self._overriding = frozenset(optional), overriding if optional else None
        self._overridden = OnDemand[frozenset[str], Model](MAX_ON_DEMAND)
        self._declared, self._declared_outputs = inputs, outputs
        self._dispatcher, self._padding = dispatcher, padding
        fixed = fixed_sizes(dispatcher.buckets, padding)
        self._inputs = [port.given(fixed) for port in inputs]
        own = [x.outputs for x in dispatcher.ahead if x.report.dims == fixed]
        self._outputs = own[0] if own else [port.given(fixed) for port in outputs]
        self._layout = layout
        self._stepper = layout and stepper_for(layout, inputs, outputs, fixed)
        if layout:
            self._inputs = [port.given(fixed) for port in layout.given(inputs)]
            self._outputs = layout.returned(self._outputs)
        self._calls = itertools.count() if STREAM_PORT in inputs else None
        self._mode = RunMode(designs={})

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self._outputs))
        return f"<tegula.Model ({inputs}) -> ({outputs})>"

    def __reduce__(self) -> NoReturn:
        message = "a model holds native code, so it cannot be pickled or copied"
        raise TegulaError(message, notes=["share it among threads, or save it and tegula.load it"])

    @property
    def inputs(self) -> list[Port]:
        """Each has a `name`, a `dtype` and a `shape`, where a dimension that varies is text."""
        return without_stream(self._inputs)

    @property
    def outputs(self) -> list[Port]:
        return list(self._outputs)

    @property
    def report(self) -> Report:
        """The facts of the latest compile."""
        return self._latest().facts

    @property
    def reports(self) -> list[Report]:
        """One for each program."""
        return [program.facts for program in self._dispatcher.programs()]

    def state(self, arrays: Mapping[str, Any] | None = None) -> State:
        """A new state: empty or of zeros, or else with these arrays, as `State.arrays` gives."""
        if not self._stepper:
            raise TegulaError("this model has no state: it was compiled without state=")
        return self._stepper.new_state(arrays)

    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] | None = None,
        *,
        state: State | None = None,
        seed: int | None = None,
        strict: bool = False,
    ) -> dict[str, Array]:
        """All outputs in the graph's order, or those named. No later call overwrites them.

        A model with a state is given one, and advances it. A model that draws random numbers draws
        others in each call, and the same in all calls with the same `seed`. If `strict`, the
        simulator looks for hazards in each dispatch of an NPU, and any is an error.
        """
        require(strict, bool, "strict must be True or False")
        mode = replace(self._mode, strict=True) if strict else self._mode
        if outputs is None:
            return self._run(inputs, state, seed, mode)[0]
        if isinstance(outputs, Mapping):
            raise TegulaError("run takes the inputs first, and then the names of the outputs")
        names = [port.name for port in self._outputs]
        wanted = [outputs] if isinstance(outputs, str) else outputs
        require(wanted, list | tuple, "outputs must be a list of names")
        for name in wanted:
            if name not in names:
                raise unknown("output", name, names)
        results = self._run(inputs, state, seed, mode)[0]
        return {name: results[name] for name in wanted}

    def profile(
        self,
        inputs: Mapping[str, Any],
        *,
        state: State | None = None,
        seed: int | None = None,
        strict: bool = False,
        timing_only: bool = False,
    ) -> Profile:
        """Run once, and return the outputs with the time of each launch.

        With `timing_only` the simulator of an NPU moves no data, and its times are the same. There
        are then no outputs, and a state advances but is of no use for any other kind of run.
        """
        require(strict, bool, "strict must be True or False")
        require(timing_only, bool, "timing_only must be True or False")
        if strict and timing_only:
            raise TegulaError("a timing-only run looks for no hazards, so it cannot be strict")
        mode = replace(self._mode, timed=True, timing_only=timing_only, strict=strict)
        outputs, timings = self._run(inputs, state, seed, mode)
        return Profile({} if timing_only else outputs, timings)

    @checks_arguments
    def save(self, path: str | os.PathLike[str], *, sign: KeyFile | None = None) -> None:
        """Write one `.tgm` file, for `tegula.load`. A failure leaves an older file whole.

        `sign` is the PEM file of an Ed25519 private key.
        """
        signing = None if sign is None else signer(sign)
        programs = [program.contents() for program in self._dispatcher.to_save()]
        signature = self._declared, self._declared_outputs
        write_archive(Path(path), *signature, self._padding, self._layout, programs, signing)

    def _run(
        self, inputs: Mapping[str, Any], state: State | None, seed: int | None, mode: RunMode
    ) -> tuple[dict[str, Array], list[Timing]]:
        if self._optional and self._overriding and (given := self._optional.intersection(inputs)):
            model = self._overridden.get(given, functools.partial(self._overriding, given))
            return model._run(inputs, state, seed, mode)
        if seed is not None:
            inputs = with_stream(self._inputs, inputs, checked_seed(seed), offset=seed)
        elif self._calls:  # The system's entropy differs even in a forked process.
            fresh = int.from_bytes(os.urandom(8), "little")
            inputs = with_stream(self._inputs, inputs, fresh, offset=next(self._calls))
        try:
            if stepper := self._stepper:
                results, timings = stepper.step(inputs, state, self._dispatcher.running, mode)
            elif state is None:
                results, timings = self._run_in_bucket(*bind(self._declared, inputs), mode)
            else:
                raise TegulaError("this model takes no state: it was compiled without state=")
        except MemoryError as error:
            raise TegulaError(f"there is not enough memory to run the model: {error}") from None
        return {port.name: x for port, x in zip(self._outputs, results, strict=True)}, timings

    def _run_in_bucket(
        self, arrays: list[Array], dims: dict[str, int], mode: RunMode
    ) -> tuple[list[Array], list[Timing]]:
        padding, dispatcher = self._padding, self._dispatcher
        if not padding or (sizes := padding.nearest(dispatcher.buckets, dims)) in (None, dims):
            return dispatcher.running(dims, lambda program: program.run(arrays, mode, dims))
        assert sizes
        padding.check(self._declared, arrays, dims, sizes)
        padded = padding.padded(self._declared, arrays, sizes)
        results, timings = dispatcher.running(sizes, lambda program: program.run(padded, mode))
        return padding.trimmed(results, dims, sizes), timings

    def _latest(self) -> Program:
        if not (programs := self._dispatcher.programs()):
            cause = self._dispatcher.why_static()
            message = "nothing is compiled yet: pass dims= to compile, or run the model"
            raise TegulaError(message, cause and cause.place, [cause.message] if cause else [])
        return programs[-1]
