"""What a model carries from one run to the next, such as a cache of keys and values."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from ...support.errors import TegulaError
from ...support.maths.shapes import with_axis
from ...support.python.lazy import cached_property
from ...support.python.locks import new_lock
from ...support.sizes import evaluated, is_static, names_in
from ...support.tensors.arrays import ALIGNMENT, address_of
from ...support.tensors.elements import Array, Shape, TensorSpec, is_whole_number
from .device_memory import DeviceArray, DeviceMemory, Resident

History: TypeAlias = Literal["new", "kept", "appended", "replaced"]
"""The most that any step has done to a part."""


def zeros(spec: TensorSpec) -> Array:
    """The system provides their pages only once they are written."""
    try:
        memory = np.zeros(spec.nbytes + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise TegulaError(f"there is not enough memory for a state of {spec}") from None
    start = -address_of(memory) % ALIGNMENT
    return np.ndarray(spec.shape, spec.element.dtype, memory, start)


@dataclass(frozen=True)
class Held:
    """An array of some `shape`, as the start of a buffer on the host or on a device."""

    buffer: Resident
    shape: Shape
    history: History = "new"

    @property
    def home(self) -> DeviceMemory | None:
        return self.buffer.home if isinstance(self.buffer, DeviceArray) else None

    @property
    def array(self) -> Array:
        """A view if it is on the host, and otherwise a copy."""
        if isinstance(self.buffer, DeviceArray):
            return _fitted(self.buffer, self.shape).downloaded()
        return self.buffer[(*map(slice, self.shape), ...)]

    def moved(self, room: Shape, home: DeviceMemory | None) -> Held:
        """In a new buffer of that shape, on that device or else on the host."""
        if home is None:
            array = self.array
            moved = Held(zeros(TensorSpec.of(array).reshaped(room)), self.shape, self.history)
            moved.array[...] = array
            return moved
        if isinstance(self.buffer, DeviceArray) and self.home is home:
            buffer = _fitted(self.buffer, self.shape).resized(room)
        else:
            buffer = _fitted(home.holding(self.array), room)
        return Held(buffer, self.shape, self.history)


def _fitted(array: DeviceArray, shape: Shape) -> DeviceArray:
    return array if array.shape == shape else array.resized(shape)


@dataclass(frozen=True)
class StatePart:
    """One array of a state. It grows along `axis`, where `spec` has any capacity."""

    name: str
    spec: TensorSpec
    axis: int | None

    @cached_property
    def capacity(self) -> int | None:
        extent = None if self.axis is None else self.spec.shape[self.axis]
        return extent if extent is not None and is_static(extent) else None

    def zeros(self, shape: Shape) -> Held:
        room = shape
        if self.axis is not None and self.capacity:
            room = with_axis(shape, self.axis, self.capacity)
        return Held(zeros(self.spec.reshaped(room)), shape)

    def empty_shape(self) -> Shape:
        """Every size that varies is 0."""
        sizes = dict.fromkeys(names_in(self.spec.shape), 0)
        shape = tuple(max(evaluated(extent, sizes), 0) for extent in self.spec.shape)
        return shape if self.axis is None else with_axis(shape, self.axis, 0)

    def copy_of(self, array: Array | None, history: History = "new") -> Held:
        if array is None:
            return self.zeros(self.empty_shape())
        held = self.zeros(array.shape)
        held.array[...] = array
        return dataclasses.replace(held, history=history)


@dataclass(frozen=True)
class StateKind:
    """What a state must agree on with a model. `model` is the digest of its source."""

    model: str
    parts: Sequence[StatePart]
    capacity: int

    def difference(self, other: StateKind) -> str | None:
        """Sizes may differ, since one compile may fix what another leaves open."""
        own, others = ([(x.name, x.axis, x.spec.element) for x in k.parts] for k in (self, other))
        if own != others or self.capacity != other.capacity:
            return "arrays"
        return "graph or weights" if self.model != other.model else None


@dataclass
class Store:
    """A state's contents. Replacing `held` is the one change that a step makes to them."""

    held: Sequence[Held]
    lacks_data: bool = False
    """Whether only the lengths are right."""
    _spares: dict[int, Array] = field(default_factory=dict[int, Array])

    def require_data(self) -> None:
        if self.lacks_data:
            cause = "it has skipped positions, or been through a timing-only run"
            notes = ["reset() it, or go on with profile(..., timing_only=True)"]
            raise TegulaError(f"the contents of this state are not known: {cause}", None, notes)

    @contextmanager
    def protecting(self, numbers: Collection[int]) -> Generator[None]:
        """While the buffers of these parts may be overwritten, the store holds copies."""
        spares, self._spares, held = self._spares, {}, list(self.held)
        for number in numbers:
            if (own := held[number]).home:
                held[number] = own.moved(own.shape, own.home)
                continue
            array, spare = own.array, spares.get(number)
            if spare is None or spare.shape != array.shape:
                spare = spares[number] = zeros(TensorSpec.of(array))
            spare[...] = array
            held[number] = Held(spare, spare.shape, own.history)
        self.held = held
        yield
        self._spares = spares


class State:
    """The tensors that a model carries from one run to the next. `Model.state` makes one.

    Those that grow have `length` positions, and never more than a `capacity`.
    Calls that share a state run one at a time, and one that fails does not advance it.
    """

    def __init__(
        self, kind: StateKind, arrays: Sequence[Array | None], histories: Sequence[History] = ()
    ) -> None:
        """It has copies of the `arrays`. A part for which there is none is empty, or zeros."""
        self._kind, self._parts, self._lock = kind, kind.parts, new_lock()
        new: list[History] = ["new"] * len(arrays)
        rows = zip(kind.parts, arrays, histories or new, strict=True)
        self._store = Store([part.copy_of(array, history) for part, array, history in rows])

    def __repr__(self) -> str:
        limit = f" of {self.capacity}" if self.capacity else ""
        filled = f", {self.length}{limit} positions filled" if self._growing() else ""
        return f"<tegula.State of {len(self._parts)} arrays{filled}>"

    @property
    def length(self) -> int:
        """That of the first array that grows."""
        return next((held.shape[part.axis or 0] for part, held in self._growing()), 0)

    @property
    def capacity(self) -> int:
        """0 if the model was compiled without one."""
        return self._kind.capacity

    def arrays(self) -> dict[str, Array]:
        """Copies, up to the length, by the names of their inputs."""
        with self._lock:
            self._store.require_data()
            return {part.name: held.array.copy() for part, held in self._pairs()}

    def copy(self) -> State:
        """A state that goes on from here by itself."""
        with self._lock:
            copy = State(self._kind, [None] * len(self._parts))
            copy._store.held = [
                x.moved(x.buffer.shape, x.home) if x.home else part.copy_of(x.array, x.history)
                for part, x in self._pairs()
            ]
            copy._store.lacks_data = self._store.lacks_data
            return copy

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> State:
        return self.copy()

    def __reduce__(self) -> tuple[type[State], tuple[StateKind, list[Array], list[History]]]:
        with self._lock:
            self._store.require_data()
            held = self._store.held
            return State, (self._kind, [x.array.copy() for x in held], [x.history for x in held])

    def reset(self) -> None:
        """Empty what grows or has a size that varies, and zero the rest."""
        with self._lock:
            self._store = Store([part.copy_of(None) for part in self._parts])

    def rewind(self, length: int) -> None:
        """Forget all but the first `length` positions."""
        with self._lock:
            self._require_only_appended()
            if not (is_whole_number(length) and 0 <= length <= self.length):
                message = f"a state of length {self.length} cannot be rewound to {length!r}"
                raise TegulaError(message)

            def rewound(part: StatePart, held: Held) -> Held:
                if part.axis is None or held.history == "kept":
                    return held
                shape = with_axis(held.shape, part.axis, int(length))
                return Held(held.buffer, shape, held.history)

            self._store.held = [rewound(part, held) for part, held in self._pairs()]

    def skip(self, positions: int) -> None:
        """Add so many positions without computing them, for timing-only runs from there on."""
        with self._lock:
            if not (is_whole_number(positions) and positions >= 0):
                raise TegulaError(f"a state cannot skip {positions!r} positions")
            if not (growing := [part.name for part, _ in self._growing()]):
                raise TegulaError("this state has nothing that grows, so it has no positions")
            if 0 < self.capacity < self.length + positions:
                held = f"it holds {self.length} of {self.capacity}"
                raise TegulaError(f"the state cannot skip {positions} positions: {held}")

            def longer(part: StatePart, held: Held) -> Held:
                if part.axis is None or part.name not in growing:
                    return held
                shape = with_axis(held.shape, part.axis, held.shape[part.axis] + int(positions))
                return dataclasses.replace(part.zeros(shape), history=held.history)

            self._store = Store([longer(*pair) for pair in self._pairs()], lacks_data=True)

    def _require_only_appended(self) -> None:
        notes, length = ["keep a copy() of the state to come back to"], self.length
        for part, held in self._pairs():
            if held.history == "kept":
                continue
            if part.axis is None or held.history == "replaced":
                cause = f"each step overwrites {part.name!r}"
            elif (own := held.shape[part.axis]) != length:
                cause = f"{part.name!r} has {own} positions, and not {length}"
            else:
                continue
            raise TegulaError(f"this state cannot be rewound: {cause}", notes=notes)

    def _pairs(self) -> list[tuple[StatePart, Held]]:
        return list(zip(self._parts, self._store.held, strict=True))

    def _growing(self) -> list[tuple[StatePart, Held]]:
        with_axes = ((part, held) for part, held in self._pairs() if part.axis is not None)
        return [(part, held) for part, held in with_axes if held.history != "kept"]

    @contextmanager
    def _stepping(self, kind: StateKind) -> Generator[Store]:
        """For a model of that kind."""
        if self._kind is not kind and (cause := self._kind.difference(kind)):
            notes = ["to carry its contents over, make a state with model.state(other.arrays())"]
            raise TegulaError(f"this state is another model's, with other {cause}", None, notes)
        with self._lock:
            yield self._store
