"""What a model carries from one run to the next, such as a cache of keys and values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...dialects.program.signature import Port, bind, dimension_names
from ...dialects.program.state import StateLayout
from ...support.errors import TegulaError, require
from ...support.python.locks import new_lock
from ...support.tensors.arrays import ALIGNMENT, address_of
from ...support.tensors.elements import Array, TensorSpec, is_whole_number
from .programs import Program
from .report import Timing


@dataclass(frozen=True)
class _Part:
    """One buffer of a state. It grows along `axis`, or else not at all."""

    name: str
    spec: TensorSpec
    axis: int | None

    def zeros(self) -> Array:
        """The system provides their pages only once they are written."""
        try:
            memory = np.zeros(self.spec.nbytes + ALIGNMENT, np.uint8)
        except (MemoryError, ValueError):
            raise TegulaError(f"there is not enough memory for a state of {self.spec}") from None
        start = -address_of(memory) % ALIGNMENT
        return np.ndarray(self.spec.shape, self.spec.element.dtype, memory, start)

    def filled(self, buffer: Array, length: int) -> Array:
        return buffer if self.axis is None else buffer[(*[slice(None)] * self.axis, slice(length))]


@dataclass(frozen=True)
class _Kind:
    """What a state must agree on with a model. `model` is the digest of its source."""

    model: str
    parts: Sequence[_Part]
    capacity: int


class State:
    """The tensors that a model carries from one run to the next. `Model.state` makes one.

    Those that grow have room for `capacity` positions, of which the first `length` are filled.
    Calls that share a state run one at a time, and one that fails does not advance it.
    """

    def __init__(self, kind: _Kind, arrays: Sequence[Array] | None = None, length: int = 0) -> None:
        """It has copies of the `arrays`, which have `length` positions, or else zeros."""
        self._kind, self._parts, self._capacity = kind, kind.parts, kind.capacity
        self._buffers, self._length = [part.zeros() for part in kind.parts], length
        for part, buffer, array in zip(kind.parts, self._buffers, arrays or (), strict=False):
            part.filled(buffer, length)[...] = array
        self._spares: dict[int, Array] = {}
        self._lock = new_lock()

    def __repr__(self) -> str:
        filled = f", {self._length} of {self._capacity} positions filled" if self._capacity else ""
        return f"<tegula.State of {len(self._parts)} arrays{filled}>"

    @property
    def length(self) -> int:
        return self._length

    @property
    def capacity(self) -> int:
        return self._capacity

    def arrays(self) -> dict[str, Array]:
        """Copies, up to the length, by the names of their inputs."""
        with self._lock:
            pairs = zip(self._parts, self._filled(), strict=True)
            return {part.name: array.copy() for part, array in pairs}

    def copy(self) -> State:
        """A state that goes on from here by itself."""
        with self._lock:
            return State(self._kind, self._filled(), self._length)

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> State:
        return self.copy()

    def __reduce__(self) -> tuple[type[State], tuple[_Kind, list[Array], int]]:
        with self._lock:
            return State, (self._kind, [x.copy() for x in self._filled()], self._length)

    def reset(self) -> None:
        """Empty what grows, and zero the rest."""
        with self._lock:
            self._length = 0
            for part, buffer in zip(self._parts, self._buffers, strict=True):
                if part.axis is None:
                    buffer[...] = 0

    def rewind(self, length: int) -> None:
        """Forget all but the first `length` positions."""
        if fixed := [part.name for part in self._parts if part.axis is None]:
            message = f"this state cannot be rewound: each step overwrites {fixed[0]!r}"
            raise TegulaError(message, notes=["keep a copy() of the state to come back to"])
        with self._lock:
            if not (is_whole_number(length) and 0 <= length <= self._length):
                message = f"a state of length {self._length} cannot be rewound to {length!r}"
                raise TegulaError(message)
            self._length = int(length)

    def _filled(self) -> list[Array]:
        pairs = zip(self._parts, self._buffers, strict=True)
        return [part.filled(buffer, self._length) for part, buffer in pairs]

    def _advance(self, run: Callable[[list[Array], int], tuple[list[Array], int]]) -> None:
        """`run` may write into the buffers, and then fail.

        In a buffer that grows it writes only past the length. For any other, the state holds a copy
        until the run has succeeded.
        """
        with self._lock:
            buffers, spares, self._spares = self._buffers, self._spares, {}
            for number, part in enumerate(self._parts):
                if part.axis is None:
                    if number not in spares:
                        spares[number] = part.zeros()
                    spares[number][...] = buffers[number]
            self._buffers = [spares.get(number, x) for number, x in enumerate(buffers)]
            self._buffers, self._length = run(buffers, self._length)
            self._spares = spares


class Stepper:
    """Puts a call's inputs and a state's buffers together for a program, and takes them apart.

    `sizes` are those that all buckets agree on.
    """

    def __init__(
        self,
        layout: StateLayout,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        sizes: Mapping[str, int],
    ) -> None:
        self._layout, self._given = layout, layout.given(inputs)
        ports, names = {port.name: port for port in inputs}, [port.name for port in outputs]
        held = [ports[pair.input] for pair in layout.pairs]
        self._sizes = {name: sizes[name] for name in dimension_names(held)}
        self._parts = [
            _Part(x.name, TensorSpec(tuple(map(int, x.given(sizes).shape)), x.element), pair.axis)
            for x, pair in zip(held, layout.pairs, strict=True)
        ]
        self._kind = _Kind(layout.model, self._parts, layout.capacity)
        gathered = [*(port.name for port in (*self._given, *held)), layout.length]
        self._order = [gathered.index(name) for name in ports]
        self._kept = [names.index(pair.output) for pair in layout.pairs]
        self._returned = [number for number in range(len(names)) if number not in self._kept]

    def new_state(self, arrays: Mapping[str, Any] | None) -> State:
        parts, capacity = self._parts, self._layout.capacity
        if arrays is None:
            return State(self._kind)
        ports = [
            Port(
                part.name,
                tuple("length" if n == part.axis else e for n, e in enumerate(part.spec.shape)),
                part.spec.element,
            )
            for part in parts
        ]
        given, dims = bind(ports, arrays)
        if (length := dims.get("length", 0)) > capacity:
            raise TegulaError(f"the arrays have {length} positions, but the capacity is {capacity}")
        return State(self._kind, given, length)

    def step(
        self,
        inputs: Mapping[str, Any],
        state: State | None,
        program_for: Callable[[dict[str, int]], Program],
        timed: bool,
    ) -> tuple[list[Array], list[Timing]]:
        if state is None:
            raise TegulaError("this model has a state: make one with model.state(), and pass it")
        require(state, State, "a state must be one from model.state()")
        if (kind := state._kind) is not self._kind and kind != self._kind:  # pyright: ignore[reportPrivateUsage]
            cause = "graph or weights" if kind.parts == self._parts else "arrays"
            notes = ["to carry its contents over, make a state with model.state(other.arrays())"]
            raise TegulaError(f"this state is another model's, with other {cause}", None, notes)
        layout, (arrays, dims) = self._layout, bind(self._given, inputs)
        grown = {name: dims.pop(name) for name in (*layout.past, *layout.total) if name in dims}
        program = program_for(self._sizes | dims)
        results, timings = list[Array](), list[Timing]()

        def run(buffers: list[Array], length: int) -> tuple[list[Array], int]:
            self._check(length, program.appended, grown)
            gathered = [*self._at_capacity(arrays), *buffers, np.array(length, np.int64)]
            results[:], timings[:] = program.run([gathered[n] for n in self._order], timed)
            return self._next_buffers(results), length + program.appended

        state._advance(run)  # pyright: ignore[reportPrivateUsage]
        return [results[number] for number in self._returned], timings

    def _check(self, length: int, appended: int, grown: Mapping[str, int]) -> None:
        layout = self._layout
        if length + appended > layout.capacity:
            held = f"it holds {length} of {layout.capacity} positions"
            notes = ["rewind or reset it, or compile the model with a larger capacity"]
            raise TegulaError(
                f"the state is full: {held}, and this step adds {appended}", None, notes
            )
        for name, size in grown.items():
            wanted = length + appended if name in layout.total else length
            if size != wanted:
                port = next(port for port in layout.growing if name in port.shape)
                why = f"the state holds {length} positions, and this step adds {appended}"
                has = f"input {port.name!r} has {size} along {name!r}"
                raise TegulaError(f"{has}, but must have {wanted}: {why}")

    def _at_capacity(self, arrays: list[Array]) -> list[Array]:
        layout, results = self._layout, list(arrays)
        for port in layout.growing:
            array = arrays[number := self._given.index(port)]
            sizes = zip(port.shape, array.shape, strict=True)
            shape = [layout.capacity if d in (*layout.past, *layout.total) else n for d, n in sizes]
            results[number] = np.zeros(shape, array.dtype)
            results[number][tuple(map(slice, array.shape))] = array
        return results

    def _next_buffers(self, results: Sequence[Array]) -> list[Array]:
        """Where values decide a model's shapes, the compile could not check these."""
        buffers = [results[number] for number in self._kept]
        for part, buffer in zip(self._parts, buffers, strict=True):
            if part.axis is None and (spec := TensorSpec.of(buffer)) != part.spec:
                raise TegulaError(f"the state's {part.name!r} would become {spec}, not {part.spec}")
        return buffers
