"""Finds, in a kernel, where a line's least elements are, in order. Ties go to the lower position.

Elements are compared as integer keys. One of three methods runs, as the sizes decide.
"""

from collections.abc import Callable
from typing import TypeAlias

from ....support.ir.ir_types import MAX_ELEMENTS
from ....support.maths.affine import Affine
from ....support.maths.shapes import ceil_div, round_up
from ....support.sizes import at_most, is_static, typical, upper_bound
from ....support.tensors.elements import I32, I64, Element, TensorSpec
from ...tile.dsl import Accumulator, Buffer, Scalar, constant, loop, when
from ..contract import widened

Keys: TypeAlias = Callable[[Affine], Scalar]
Positions: TypeAlias = Callable[[Affine], Scalar]

_MOST_SCANNED = 4096  # Up to this many elements read, a vector pass for each rank beats merging.
_GROUP_MULTIPLE = 16  # Whole vectors.
_BLOCK = 32  # Keys that one test in vectors can rule out.


def key_type(element: Element) -> Element:
    return I64 if element.bits > 32 else I32


def key_of(value: Scalar, *, descending: bool = False) -> Scalar:
    """An integer that orders as `value` does, with -0 equal to 0 and NaN above everything."""
    element = key_type(value.element)
    least, greatest = map(int, element.limits)
    if value.element.is_float:
        bits = (wide := widened(value)).bitcast(element)
        magnitude = bits & greatest
        key = (wide != wide).select(greatest, (bits < 0).select(-magnitude, magnitude))
    else:
        key = value.to(element) ^ least if value.element.kind == "unsigned" else value.to(element)
    return ~key if descending else key


def least_positions(keys: Keys, element: Element, length: int, count: int) -> Positions:
    """From each rank below `count` to a position. `element` is the type of the keys."""
    if (is_static(count) and count * typical(length) <= _MOST_SCANNED) or count == 1:
        return _selected(keys, element, length, count)
    groups = round_up(2 * count, _GROUP_MULTIPLE)
    if is_static(groups) and at_most(4 * groups, length):
        return _filtered(keys, element, length, count, groups)
    entries = _Entries(element, length)
    for k in loop("k", length):
        entries.put(k, keys(k), Scalar.of_index(k))
    return entries.sorted(Affine.of(length))[1]


def _selected(keys: Keys, element: Element, length: int, count: int) -> Positions:
    """Takes out the least key, `count` times."""
    left, positions = (Buffer.local(n, TensorSpec((length,), element)) for n in ("keys", "places"))
    order = Buffer.local("order", TensorSpec((count,), element))
    for k in loop("k", length):
        left[k], positions[k] = keys(k), Scalar.of_index(k).to(element)
    for rank in loop("rank", count):
        least, first = (Accumulator(name, "min", element) for name in ("least", "first"))
        for k in loop("k", length):
            least.update(left[k])
        key = least.value
        for k in loop("k", length):
            first.update((left[k] == key).select(positions[k], length))
        order[rank] = position = first.value
        taken = position.index_into(length)
        left[taken], positions[taken] = element.limits[1], length
    return lambda rank: order[rank].to(I64)


def _filtered(keys: Keys, element: Element, length: int, count: int, groups: int) -> Positions:
    """Sorts only the keys up to a bound that at least `count` are known to meet.

    The bound is the least key of one of the interleaved groups: that which `count` groups reach.
    """
    row = Buffer.local("row", TensorSpec((length,), element))
    for k in loop("k", length):
        row[k] = keys(k)
    best = _Entries(element, groups)
    for group in loop("group", groups):
        best.put(group, row[group], constant(0, I64))
    for step in loop("turn", length // groups):
        for group in loop("group", groups):
            best.keys.update((0, group), "min", row[step * groups + group])
    bound = best.sorted(Affine.of(groups))[0](Affine.of(count - 1))

    candidates, found = _Entries(element, length), Accumulator("found", "add", I64)
    for block in loop("block", ceil_div(length, _BLOCK)):
        start, least = block * _BLOCK, Accumulator("least", "min", element)
        for k in loop("k", _BLOCK, below=length - start):
            least.update(row[start + k])
        with when("any", least.value <= bound):
            for k in loop("k", _BLOCK, below=length - start):
                key, so_far = row[start + k], found.value
                candidates.put(so_far.index_into(length), key, Scalar.of_index(start + k))
                # Once there are enough, a tie with the bound comes too late to count.
                is_kept = (key < bound) | ((key == bound) & (so_far < count))
                found.value = so_far + is_kept.to(I64)
    return candidates.sorted(found.value.index_into(length + 1))[1]


class _Entries:
    """Keys with their positions, and a second copy for merging into.

    Each has room for one more, which a merge reads but does not take.
    """

    def __init__(self, element: Element, capacity: int) -> None:
        self._capacity = capacity
        self.keys = Buffer.local("keys", TensorSpec((2, capacity + 1), element))
        counter = I32 if upper_bound(capacity) < 2**31 else I64
        self._positions = Buffer.local("places", TensorSpec((2, capacity + 1), counter))

    def put(self, at: Affine, key: Scalar, position: Scalar) -> None:
        self.keys[0, at], self._positions[0, at] = key, position.to(self._positions.spec.element)

    def sorted(self, count: Affine) -> tuple[Keys, Positions]:
        """A stable merge sort of the first `count`, from the bottom up, without branches."""
        keys, positions, capacity = self.keys, self._positions, self._capacity
        size = Scalar.of_index(count)
        levels = (int(min(upper_bound(capacity), MAX_ELEMENTS)) - 1).bit_length()
        side = Accumulator("side", "add", I64)
        for level in loop("level", levels):
            width = constant(1, I64) << Scalar.of_index(level)
            with when("unsorted", width < size):
                source, cursor = level % 2, Accumulator("cursor", "add", I64)
                for k in loop("k", capacity, below=count):
                    at = Scalar.of_index(k)
                    start = at & width * -2
                    middle, end = ((start + width * n).combine("min", size) for n in (1, 2))
                    left = (at == start).select(start, cursor.value)
                    right = middle + at - left
                    a, b = (keys[source, x.index_into(capacity + 1)] for x in (left, right))
                    takes_left = (right >= end) | ((left < middle) & (a <= b))
                    taken = takes_left.select(left, right).index_into(capacity + 1)
                    keys[1 - source, k] = takes_left.select(a, b)
                    positions[1 - source, k] = positions[source, taken]
                    cursor.value = left + takes_left.to(I64)
                side.value = side.value ^ 1
        last = side.value.index_into(2)
        return lambda rank: keys[last, rank], lambda rank: positions[last, rank].to(I64)
