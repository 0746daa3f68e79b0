"""Puts a call's inputs and a state's arrays together for a program, and takes them apart."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...dialects.program.signature import Port, bind, bind_expressions, bind_shape, dimension_names
from ...dialects.program.state import Append, StateAccess, StateLayout
from ...support.errors import TegulaError, require
from ...support.maths.shapes import with_axis
from ...support.sizes import Size, evaluated
from ...support.sizes.text import parse_size
from ...support.tensors.elements import Array, Shape, TensorSpec
from .device_memory import DeviceArray, DeviceMemory, Resident, on_host
from .frames import RunMode
from .programs import Program
from .report import Timing
from .state import Held, State, StateKind, StatePart

_LEAST_ROOM = 256  # Positions, in a cache without a capacity. Its room then doubles.

Outcome: TypeAlias = tuple[list[Array], list[Timing]]
Dispatch: TypeAlias = Callable[[dict[str, int], Callable[[Program], Outcome]], Outcome]
"""Calls the function with the program for those sizes."""


class Stepper:
    """`sizes` are those that all buckets agree on."""

    def __init__(
        self,
        layout: StateLayout,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        sizes: Mapping[str, int],
    ) -> None:
        self._layout, self._given = layout, layout.given(inputs)
        self._held = layout.held(inputs)
        limits = dict.fromkeys(layout.past if layout.capacity else (), layout.capacity)
        self._parts = [
            StatePart(port.name, port.given({**sizes, **limits}).spec, pair.axis)
            for port, pair in zip(self._held, layout.pairs, strict=True)
        ]
        self._kind = StateKind(layout.model, self._parts, layout.capacity)
        self._sizes = {name: sizes[name] for name in dimension_names(self._held) if name in sizes}
        self._numbers = {port.name: number for number, port in enumerate(self._held)}
        gathered = [*(port.name for port in (*self._given, *self._held)), layout.length]
        self._order = [gathered.index(port.name) for port in inputs]
        self._positions = [[x.name for x in inputs].index(port.name) for port in self._held]
        names = [port.name for port in outputs]
        self._kept = [names.index(pair.output) for pair in layout.pairs]
        self._returned = [number for number in range(len(names)) if number not in self._kept]

    def new_state(self, arrays: Mapping[str, Any] | None) -> State:
        """A part may be left out if it grows, and no array that is given tells its length."""
        if arrays is None:
            return State(self._kind, [None] * len(self._parts))
        require(arrays, Mapping, "inputs must map names to arrays")
        told = dimension_names([port for port in self._held if port.name in arrays])
        ports = [
            port.given(self._sizes)
            for port, part in zip(self._held, self._parts, strict=True)
            if part.axis is None or port.shape[part.axis] in told
        ]
        given, dims = bind(ports, arrays)
        length = max((dims.get(name, 0) for name in self._layout.past), default=0)
        if 0 < (capacity := self._kind.capacity) < length:
            raise TegulaError(f"the arrays have {length} positions, but the capacity is {capacity}")
        by_name = {port.name: array for port, array in zip(ports, given, strict=True)}
        return State(self._kind, [by_name.get(part.name) for part in self._parts])

    def step(
        self, inputs: Mapping[str, Any], state: State | None, dispatch: Dispatch, mode: RunMode
    ) -> Outcome:
        if state is None:
            raise TegulaError("this model has a state: make one with model.state(), and pass it")
        require(state, State, "a state must be one from model.state()")
        with state._stepping(self._kind) as store:  # pyright: ignore[reportPrivateUsage]
            if not mode.timing_only:
                store.require_data()
            arrays, called = bind(self._given, inputs)
            called = self._sizes | called
            held = [self._suited(*row, called) for row in enumerate(store.held)]
            dims = self._with_sizes_of(held, called)

            def run(program: Program) -> Outcome:
                access = self._access(program, dims)
                shapes = self._grown_shapes(access.appends, held, dims)
                ready = self._with_room(access.appends, held, shapes, self._homes(program))
                with store.protecting([self._numbers[name] for name in access.overwrites]):
                    gathered = self._inputs(arrays, [x.buffer for x in ready], access, dims)
                    results, timings = program.run_resident(gathered, mode)
                    store.held = self._next(ready, results, access, shapes, called)
                    store.lacks_data = mode.timing_only
                return [on_host(results[number]) for number in self._returned], timings

            return dispatch(dims, run)

    def _access(self, program: Program, dims: Mapping[str, int]) -> StateAccess:
        return program.access

    def _homes(self, program: Program) -> list[DeviceMemory | None]:
        """Where the program takes each part."""
        homes = program.homes()
        return [homes.get(position) for position in self._positions]

    def _inputs(
        self,
        given: list[Array],
        buffers: list[Resident],
        access: StateAccess,
        dims: Mapping[str, int],
    ) -> list[Resident]:
        gathered, lengths = [*given, *buffers], map(parse_size, access.lengths)
        empty = [np.empty((evaluated(length, dims), 0), np.int8) for length in lengths]
        return [*(gathered[number] for number in self._order), *empty]

    def _wanted(self, number: int, shape: Shape, called: Mapping[str, int]) -> Shape:
        """`shape`, but with the extents that the caller's inputs decide, such as the batch."""
        sizes = [evaluated(size, called) for size in self._held[number].spec.shape]
        axis, pairs = self._parts[number].axis, enumerate(zip(sizes, shape, strict=True))
        return tuple(own if n == axis or isinstance(x, Size) else x for n, (x, own) in pairs)

    def _suited(self, number: int, held: Held, called: Mapping[str, int]) -> Held:
        """An array without elements takes its shape from the call."""
        shape = held.shape
        if math.prod(shape) or (wanted := self._wanted(number, shape, called)) == shape:
            return held
        return self._parts[number].zeros(wanted)

    def _with_sizes_of(self, held: Sequence[Held], called: Mapping[str, int]) -> dict[str, int]:
        dims, shapes = dict(called), [each.shape for each in held]
        for port, shape in zip(self._held, shapes, strict=True):
            try:
                bind_shape(port, shape, dims)
            except TegulaError:
                has = f"the state's {port.name!r} is {list(shape)}"
                raise TegulaError(f"{has}, but this call needs {port.given(dims)}") from None
        bind_expressions(self._held, shapes, dims)
        return dims

    def _grown_shapes(
        self, appends: Sequence[Append], held: Sequence[Held], dims: Mapping[str, int]
    ) -> dict[int, Shape]:
        """After this step, by the parts' numbers."""
        lengths = {x: evaluated(parse_size(x), dims) for x in {each.length for each in appends}}
        shapes: dict[int, Shape] = {}
        for append in appends:
            shape = held[number := self._numbers[append.input]].shape
            shapes[number] = with_axis(shape, append.axis, lengths[append.length])
            self._require_room(self._parts[number], shape, shapes[number])
        for name in self._layout.total if appends else ():
            if dims[name] not in lengths.values():
                first, port = appends[0], next(x for x in self._given if name in x.shape)
                old = held[self._numbers[first.input]].shape[first.axis]
                why = f"the state holds {old} positions, and this step adds"
                has = f"input {port.name!r} has {dims[name]} along {name!r}"
                new = lengths[first.length]
                raise TegulaError(f"{has}, but must have {new}: {why} {new - old}")
        return shapes

    @staticmethod
    def _require_room(part: StatePart, old: Shape, new: Shape) -> None:
        if (axis := part.axis) is not None and (capacity := part.capacity) and new[axis] > capacity:
            held = f"it holds {old[axis]} of {capacity} positions"
            notes = ["rewind or reset it, or compile the model with a larger capacity"]
            message = f"the state is full: {held}, and this step adds {new[axis] - old[axis]}"
            raise TegulaError(message, None, notes)

    def _with_room(
        self,
        appends: Sequence[Append],
        held: Sequence[Held],
        shapes: Mapping[int, Shape],
        homes: Sequence[DeviceMemory | None],
    ) -> list[Held]:
        """Buffers that are filled to the same length need the same room, and the others none."""
        rooms, wanted = dict[str, int](), [each.shape for each in held]
        for append in appends:
            number = self._numbers[append.input]
            room, needed = held[number].buffer.shape[append.axis], shapes[number][append.axis]
            if room < needed:
                room = self._parts[number].capacity or max(2 * needed, _LEAST_ROOM)
            rooms[append.length] = max(room, rooms.get(append.length, 0))
        for append in appends:
            number = self._numbers[append.input]
            wanted[number] = with_axis(wanted[number], append.axis, rooms[append.length])
        return [
            own if own.buffer.shape == room and own.home is home else own.moved(room, home)
            for own, room, home in zip(held, wanted, homes, strict=True)
        ]

    def _next(
        self,
        held: Sequence[Held],
        results: Sequence[Resident],
        access: StateAccess,
        shapes: Mapping[int, Shape],
        called: Mapping[str, int],
    ) -> list[Held]:
        """The `reference` target updates nothing in place, so even a buffer is read back."""
        following: list[Held] = []
        for number, own in enumerate(held):
            result = results[self._kept[number]]
            if number in shapes:
                history = "replaced" if own.history == "replaced" else "appended"
                following.append(Held(result, shapes[number], history))
            elif self._parts[number].name in access.keeps:
                is_new = own.history == "new"
                following.append(dataclasses.replace(own, history="kept") if is_new else own)
            else:
                following.append(self._replaced(number, own, result, called))
        return following

    def _replaced(
        self, number: int, held: Held, result: Resident, called: Mapping[str, int]
    ) -> Held:
        part = self._parts[number]
        if result.shape == (wanted := self._wanted(number, result.shape, called)):
            self._require_room(part, held.shape, wanted)
            return Held(result, result.shape, "replaced")
        if not math.prod(result.shape):  # A placeholder, from a branch that does not compute it.
            return held
        spec = result.spec if isinstance(result, DeviceArray) else TensorSpec.of(result)
        message = f"the state's {part.name!r} would become {spec}, not {spec.reshaped(wanted)}"
        raise TegulaError(message)


class StepperAtCapacity(Stepper):
    """For a file of 0.1.0, whose programs have the capacity for every dimension that grows."""

    def __init__(
        self,
        layout: StateLayout,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        sizes: Mapping[str, int],
    ) -> None:
        axes = {pair.input: pair.axis for pair in layout.pairs if pair.axis is not None}

        def declared(port: Port) -> Port:
            dims = enumerate(port.shape)
            shape = tuple(layout.past[0] if n == axes.get(port.name) else x for n, x in dims)
            return dataclasses.replace(port, shape=shape)

        super().__init__(layout, list(map(declared, inputs)), outputs, sizes)

    def _access(self, program: Program, dims: Mapping[str, int]) -> StateAccess:
        length = str(dims[self._layout.past[0]] + program.access.growth)
        return StateAccess(
            [Append(x.name, x.axis, length) for x in self._parts if x.axis is not None],
            overwrites=[x.name for x in self._parts if x.axis is None],
        )

    def _inputs(
        self,
        given: list[Array],
        buffers: list[Resident],
        access: StateAccess,
        dims: Mapping[str, int],
    ) -> list[Resident]:
        layout, given = self._layout, list(given)
        limits = dict.fromkeys((*layout.past, *layout.total), layout.capacity)
        for port in layout.growing:
            array = given[number := self._given.index(port)]
            room = port.given({**dims, **limits}).spec.shape
            given[number] = on_host(Held(array, array.shape).moved(room, None).buffer)
        length = np.array(dims[layout.past[0]], np.int64)
        return super()._inputs(given, [*buffers, length], access, dims)


def stepper_for(
    layout: StateLayout, inputs: Sequence[Port], outputs: Sequence[Port], sizes: Mapping[str, int]
) -> Stepper:
    return (StepperAtCapacity if layout.length else Stepper)(layout, inputs, outputs, sizes)
