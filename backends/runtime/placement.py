"""Where a program's buffers lie at the sizes of one call."""

import graphlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ...support.errors import TegulaError
from ...support.maths.shapes import round_up
from ...support.sizes import evaluated, lower_bound
from ...support.sizes.evaluation import FROM_INPUTS, evaluator, last_bound
from ...support.sizes.guards import Guard
from ...support.sizes.size import size_of
from ...support.tensors.arrays import ALIGNMENT
from ...support.tensors.elements import TensorSpec
from .guards import check_guards
from .slots import ArenaKey, Slot, sources_of

MAX_RUN_BYTES = 1 << 40

PlacedArena: TypeAlias = tuple[ArenaKey, int, Sequence[tuple[int, int]], Sequence[int]]
"""With its height, its slots with a position each, and the offsets by those positions."""


class Placed(NamedTuple):
    """Each list has the number of a slot first."""

    arenas: list[PlacedArena]
    fresh: list[tuple[int, TensorSpec]]
    views: list[tuple[int, int, int]]
    """With the source and the offset."""
    sizes: list[tuple[int, int]]

    @property
    def arena_bytes(self) -> int:
        return sum(height for _, height, _, _ in self.arenas)


class _BufferStack:
    """An arena's stacked buffers. Those alike in their size and in what they lie on are one layer.

    `position_of` gives a size's position in a call's table.
    """

    def __init__(self, stacked: Mapping[int, Slot], position_of: Callable[[int], int]) -> None:
        layers: dict[tuple[frozenset[int], int], int] = {}
        layer_of: dict[int, int] = {}
        order = graphlib.TopologicalSorter({n: slot.above for n, slot in stacked.items()})
        for number in order.static_order():
            below = frozenset(map(layer_of.__getitem__, stacked[number].above))
            size = position_of(stacked[number].spec.nbytes)
            layer_of[number] = layers.setdefault((below, size), len(layers))
        self._layers = [(tuple(below), size) for below, size in layers]
        self.members = list(layer_of.items())
        self._layer_sizes = list({size for _, size in layers})
        self._last: tuple[dict[int, int], list[int], int] = {}, [], 0

    def floors(self, table: Sequence[int]) -> tuple[list[int], int]:
        """Each layer's offset, and the height of all. Most steps of a decoder change neither."""
        heights = {size: round_up(table[size], ALIGNMENT) for size in self._layer_sizes}
        if (last := self._last)[0] == heights:
            return last[1], last[2]
        floors, tops = list[int](), list[int]()
        for below, size in self._layers:
            floor = 0
            for layer in below:
                if tops[layer] > floor:
                    floor = tops[layer]
            floors.append(floor)
            tops.append(floor + heights[size])
        self._last = heights, floors, (height := max(tops))
        return floors, height


class Placement:
    """The slots that can be placed once one more name is known, and the guards on that name.

    A call evaluates a table with each distinct size once. All else refers to positions in that.
    """

    def __init__(self, slots: Sequence[Slot], own: Sequence[int], guards: Sequence[Guard]) -> None:
        self.own, self._slots, self._guards = own, slots, guards
        self._table: dict[int, int] = {}
        sources = sources_of(slots)
        by_kind = defaultdict[str, list[tuple[int, Slot]]](list)
        for number in own:
            slot = slots[number]
            by_kind[slot.kind if sources[number] is None else "view"].append((number, slot))
        self._views = [(n, sources[n] or 0, self._position(x.offset)) for n, x in by_kind["view"]]
        self._fresh = [
            (n, x.spec, () if x.spec.is_static else self._positions(x.spec.shape))
            for n, x in by_kind["fresh"]
        ]
        self._sizes = [(n, self._position(*x.sizes)) for n, x in by_kind["size"]]
        self._arenas = defaultdict[ArenaKey, tuple[list[tuple[int, int]], set[int]]](
            lambda: ([], set())
        )
        for number, slot in by_kind["arena"]:
            members, ends = self._arenas[slot.arena]
            members.append((number, self._position(slot.offset)))
            ends.add(self._position(slot.end))
        stacked = defaultdict[ArenaKey, dict[int, Slot]](dict)
        for number, slot in by_kind["stacked"]:
            stacked[slot.arena][number] = slot
        self._stacks = {key: _BufferStack(own, self._position) for key, own in stacked.items()}
        varying = [slots[number] for number in own if not slots[number].is_static]
        rooms = (
            slots[int(x.where)].spec.nbytes - x.end for _, x in by_kind["view"] if x.kind == "view"
        )
        sizes = {size for slot in varying for size in slot.sizes}.union(rooms)
        self._nonnegative = self._positions(x for x in sizes if lower_bound(x) < 0)
        self._extents = {self._positions(slot.spec.shape) for slot in varying}
        self._buffers = set(self._positions(slot.spec.nbytes for slot in varying))
        self._differences = self._positions(size_of(x.condition.difference) for x in guards)
        self._evaluate = evaluator(tuple(self._table))

    def _position(self, size: int) -> int:
        return self._table.setdefault(size, len(self._table))

    def _positions(self, sizes: Iterable[int]) -> tuple[int, ...]:
        return tuple(map(self._position, sizes))

    def at(self, sizes: Mapping[str, int]) -> Placed:
        """Refuses sizes that the program cannot run."""
        try:
            table = self._evaluate(sizes)
        except KeyError as missing:
            raise TegulaError(f"nothing gives the size {missing} a value") from None
        self._check(table, sizes)
        placed = self._placed(table)
        if (total := placed.arena_bytes) > MAX_RUN_BYTES:
            limit = f"a run's buffers may take {MAX_RUN_BYTES} bytes"
            raise TegulaError(f"{limit}, but these take {total}{_at(sizes)}")
        return placed

    def arena_bytes(self, sizes: Mapping[str, int]) -> int:
        return self._placed(self._evaluate(sizes)).arena_bytes

    def _placed(self, table: Sequence[int]) -> Placed:
        arenas: list[PlacedArena] = [
            (key, max(map(table.__getitem__, ends)), members, table)
            for key, (members, ends) in self._arenas.items()
        ]
        for key, stack in self._stacks.items():
            floors, height = stack.floors(table)
            arenas.append((key, height, stack.members, floors))
        fresh = [
            (number, spec.reshaped(map(table.__getitem__, shape)) if shape else spec)
            for number, spec, shape in self._fresh
        ]
        views = [(number, source, table[offset]) for number, source, offset in self._views]
        return Placed(arenas, fresh, views, [(number, table[size]) for number, size in self._sizes])

    def _check(self, table: Sequence[int], sizes: Mapping[str, int]) -> None:
        for guard, position in zip(self._guards, self._differences, strict=True):
            value, relation = table[position], guard.condition.relation
            if value > 0 if relation == "<=" else (value == 0) != (relation == "=="):
                check_guards(self._guards, sizes)
        value_at = table.__getitem__
        if (
            min(map(value_at, self._nonnegative), default=0) < 0
            or max(map(value_at, self._buffers), default=0) > MAX_RUN_BYTES
            # NumPy and native code multiply the other extents of an empty buffer too.
            or (
                0 in map(value_at, self._buffers)
                and any(_span(map(value_at, shape)) > MAX_RUN_BYTES for shape in self._extents)
            )
        ):
            causes = (self._why_impossible(self._slots[number], sizes) for number in self.own)
            raise TegulaError(f"{next(filter(None, causes))}{_at(sizes)}")

    def _why_impossible(self, slot: Slot, sizes: Mapping[str, int]) -> str | None:
        spec = slot.spec_at(sizes)
        if min(spec.shape, default=0) < 0:
            return f"an extent cannot be negative, but {slot.spec} would be {spec}"
        if max(spec.nbytes, _span(spec.shape)) > MAX_RUN_BYTES:
            return f"a buffer may take {MAX_RUN_BYTES} bytes, but {slot.spec} would be {spec}"
        source = self._slots[int(slot.where)].spec if slot.kind == "view" else None
        is_past_end = source and evaluated(source.nbytes - slot.end, sizes) < 0
        if is_past_end or evaluated(slot.offset, sizes) < 0:
            return f"{slot.spec} at byte {slot.offset} would lie outside {source or 'its arena'}"
        return None


def _span(shape: Iterable[int]) -> int:
    return math.prod(extent or 1 for extent in shape)


def _at(sizes: Mapping[str, int]) -> str:
    return f" at {', '.join(f'{name}={size}' for name, size in sizes.items())}" if sizes else ""


def placements_of(
    slots: Sequence[Slot], guards: Sequence[Guard], bound: Sequence[str]
) -> dict[str, Placement]:
    """By the name from data that each waits for."""
    order, awaited = [FROM_INPUTS, *bound], list[str]()
    for slot, source in zip(slots, sources_of(slots), strict=True):
        name = last_bound(slot.sizes, bound)
        awaited.append(name if source is None else max(name, awaited[source], key=order.index))
    guarded = [last_bound([size_of(guard.condition.difference)], bound) for guard in guards]
    return {
        name: Placement(
            slots,
            [number for number, each in enumerate(awaited) if each == name],
            [guard for guard, each in zip(guards, guarded, strict=True) if each == name],
        )
        for name in order
    }
