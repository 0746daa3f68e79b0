"""The compiled model that users hold."""

import functools
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from ...dialects.program.signature import Port, bind, dimension_names, listed
from ...dialects.program.state import StateLayout
from ...support.errors import TegulaError, require, unknown
from ...support.python.arguments import checks_arguments
from ...support.python.locks import OnDemand
from ...support.storage.signing import KeyFile, signer
from ...support.tensors.elements import Array
from .archive import write_archive
from .bucket_padding import Padding
from .profile import Profile
from .programs import Specialized
from .report import Report, Timing
from .state import State, Stepper

MAX_ON_DEMAND = 16  # Programs kept for shapes that were first seen in a call.

_log = logging.getLogger("tegula")


class Model:
    """A compiled model. Any number of threads may call it at once.

    It has a program for each combination of the sizes that it was compiled for. Dimensions that
    were given no size are specialised at the first call that has a new one. So is a call that
    gives an `optional` input, which is otherwise a constant. With `padding`, a call whose sizes are
    those of no bucket takes the next larger one. With a `layout`, some of the programs' inputs and
    outputs are not the caller's, but those of a `State`.
    """

    def __init__(
        self,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        buckets: Sequence[Mapping[str, int]],
        specialize: Callable[[Mapping[str, int]], Specialized],
        optional: Sequence[str] = (),
        overriding: Callable[[frozenset[str]], "Model"] | None = None,
        padding: Padding | None = None,
        layout: StateLayout | None = None,
    ) -> None:
        self._optional, self._overriding = frozenset(optional), overriding if optional else None
        self._overridden = OnDemand[frozenset[str], Model](MAX_ON_DEMAND)
        self._declared, self._declared_outputs = inputs, outputs
        self._names, self._buckets, self._padding = dimension_names(inputs), buckets, padding
        complete = [dims for dims in buckets if len(dims) == len(self._names)]
        self._ahead = {self._key(dims): specialize(dims) for dims in complete}
        # It holds on to the source, with a second copy of the weights.
        self._specialize = specialize if len(complete) < len(buckets) else None
        self._on_demand = OnDemand[tuple[int, ...], Specialized](MAX_ON_DEMAND)
        fixed = {k: v for k, v in buckets[0].items() if all(b.get(k) == v for b in buckets)}
        fixed = {k: v for k, v in fixed.items() if not (padding and k in padding.dimensions)}
        self._inputs = [port.given(fixed) for port in inputs]
        is_static = len(fixed) == len(self._names)
        self._outputs = self._latest().outputs if is_static else [p.given(fixed) for p in outputs]
        self._layout = layout
        self._stepper = layout and Stepper(layout, inputs, outputs, fixed)
        if layout:
            self._inputs = [port.given(fixed) for port in layout.given(inputs)]
            self._outputs = layout.returned(self._outputs)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self._inputs, self._outputs))
        return f"<tegula.Model ({inputs}) -> ({outputs})>"

    def __reduce__(self) -> NoReturn:
        message = "a model holds native code, so it cannot be pickled or copied"
        raise TegulaError(message, notes=["share it among threads, or save it and tegula.load it"])

    @property
    def inputs(self) -> list[Port]:
        """Each has a `name`, a `dtype` and a `shape`, where a dimension that varies is a name."""
        return list(self._inputs)

    @property
    def outputs(self) -> list[Port]:
        return list(self._outputs)

    @property
    def report(self) -> Report:
        """The facts of the latest compile."""
        return self._latest().report

    @property
    def reports(self) -> list[Report]:
        """One for each set of sizes that is compiled, which are its `dims`."""
        return [program.report for program in self._programs()]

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
    ) -> dict[str, Array]:
        """All outputs in the graph's order, or those named. No later call overwrites them.

        A model with a state is given one, and advances it.
        """
        if outputs is None:
            return self._run(inputs, state)[0]
        if isinstance(outputs, Mapping):
            raise TegulaError("run takes the inputs first, and then the names of the outputs")
        names = [port.name for port in self._outputs]
        wanted = [outputs] if isinstance(outputs, str) else outputs
        require(wanted, list | tuple, "outputs must be a list of names")
        for name in wanted:
            if name not in names:
                raise unknown("output", name, names)
        results = self._run(inputs, state)[0]
        return {name: results[name] for name in wanted}

    def profile(self, inputs: Mapping[str, Any], *, state: State | None = None) -> Profile:
        """Run once, and return the outputs with the time of each launch."""
        return Profile(*self._run(inputs, state, timed=True))

    @checks_arguments
    def save(self, path: str | os.PathLike[str], *, sign: KeyFile | None = None) -> None:
        """Write one `.tgm` file, for `tegula.load`. A failure leaves an older file whole.

        `sign` is the PEM file of an Ed25519 private key.
        """
        signing = None if sign is None else signer(sign)
        if open_ := [name for name in self._names if any(name not in b for b in self._buckets)]:
            example = ", ".join(f'"{name}": [...]' for name in open_)
            message = f"this model cannot be saved: it has no sizes for {', '.join(open_)}"
            notes = [f"compile it with dims={{{example}}}, and pad= for the sizes in between"]
            raise TegulaError(message, notes=notes)
        programs = [program.contents() for program in self._ahead.values()]
        signature = self._declared, self._declared_outputs
        write_archive(Path(path), *signature, self._padding, self._layout, programs, signing)

    def _run(
        self, inputs: Mapping[str, Any], state: State | None, timed: bool = False
    ) -> tuple[dict[str, Array], list[Timing]]:
        if self._optional and self._overriding and (given := self._optional.intersection(inputs)):
            model = self._overridden.get(given, functools.partial(self._overriding, given))
            return model._run(inputs, state, timed)
        try:
            if stepper := self._stepper:
                results, timings = stepper.step(inputs, state, self._program_for, timed)
            elif state is None:
                results, timings = self._run_in_bucket(*bind(self._declared, inputs), timed)
            else:
                raise TegulaError("this model takes no state: it was compiled without state=")
        except MemoryError as error:
            raise TegulaError(f"there is not enough memory to run the model: {error}") from None
        return {port.name: x for port, x in zip(self._outputs, results, strict=True)}, timings

    def _run_in_bucket(
        self, arrays: list[Array], dims: dict[str, int], timed: bool
    ) -> tuple[list[Array], list[Timing]]:
        padding = self._padding
        if not padding or (sizes := padding.nearest(self._buckets, dims)) in (None, dims):
            return self._program_for(dims).run(arrays, timed)
        assert sizes
        padding.check(self._declared, arrays, dims, sizes)
        padded = padding.padded(self._declared, arrays, sizes)
        results, timings = self._program_for(sizes).run(padded, timed)
        return padding.trimmed(results, dims, sizes), timings

    def _key(self, dims: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(map(dims.__getitem__, self._names))

    def _programs(self) -> list[Specialized]:
        return [*self._ahead.values(), *self._on_demand.values()]

    def _latest(self) -> Specialized:
        if not (programs := self._programs()):
            raise TegulaError("nothing is compiled yet: pass dims= to compile, or run the model")
        return programs[-1]

    def _program_for(self, dims: dict[str, int]) -> Specialized:
        key = self._key(dims)
        if key in self._ahead:
            return self._ahead[key]
        specialize = self._specialize
        if not (specialize and any(b.items() <= dims.items() for b in self._buckets)):
            raise self._no_bucket(dims)

        def compile() -> Specialized:
            _log.info("compiling for %s", listed(dims))
            return specialize(dims)

        return self._on_demand.get(key, compile)

    def _no_bucket(self, dims: dict[str, int]) -> TegulaError:
        off = {name for bucket in self._buckets for name in bucket if bucket[name] != dims[name]}
        port = next(port for port in self._declared if off.intersection(port.shape))
        given = f"input {port.name!r} has shape {list(port.given(dims).shape)}"
        compiled = " or ".join(dict.fromkeys(map(listed, self._buckets)))
        message = f"{given}, but the model was compiled for {compiled}"
        return TegulaError(message, notes=[f"expected {port}"])
