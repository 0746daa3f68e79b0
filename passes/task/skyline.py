"""Searches for a placement of buffers within a capacity, from the bottom up.

Any placement can be let fall until each buffer rests on another, or on 0. So the search takes a
buffer that no unplaced one can get under, and either puts it as low as it can go or decides that it
rests on one that is yet to come. Time is cut into sections, the largest sets of buffers that are
live together. A branch fails when what is left of a section does not fit above its floor, and the
search then jumps back to the last decision that raised one of those buffers.

Such searches tend to end soon or never. So there are many short ones, with different preferences,
and each attends first to the sections in which those before it failed.
"""

import random
from itertools import count
from typing import NamedTuple

import numpy as np

from ...support.tensors.elements import Array

UNBOUNDED = 1 << 62

_STEPS_PER_BUFFER = 4  # Of one attempt.
_ELEMENTS_PER_STEP = 15_000  # NumPy gets through these in the time of a step's own overhead.
_REDUCTIONS = (1, 1 / 2, 1, 1 / 8, 1, 1 / 4, 1, 1 / 32)  # The share of the excess to remove.
_DECAY = 0.8  # The share of a section's count of failures that the next attempt inherits.
_NOISE = 1.5  # A buffer's priority is multiplied by up to 1 plus this.


class _Sections:
    def __init__(self, starts: Array, ends: Array, sizes: Array) -> None:
        openings = np.unique(starts)
        times = np.unique(openings[np.searchsorted(openings, ends) - 1])
        self.first, self.stop = np.searchsorted(times, starts), np.searchsorted(times, ends)
        changes = np.zeros(len(times) + 1, np.int64)
        np.add.at(changes, self.first, sizes)
        np.subtract.at(changes, self.stop, sizes)
        self.sizes, self.totals = sizes, changes.cumsum()[:-1]


class _SectionTables:
    """Who is in each section, and who meets each buffer."""

    def __init__(self, sections: _Sections) -> None:
        first, stop, numbers = sections.first, sections.stop, np.arange(len(sections.sizes))
        self.members = [numbers[(first <= n) & (n < stop)] for n in range(len(sections.totals))]
        self.neighbours = [
            numbers[(first < stop[n]) & (first[n] < stop) & (numbers != n)] for n in numbers
        ]
        self.in_a_row = np.concatenate(self.members)
        self.row_starts = np.cumsum([0, *map(len, self.members[:-1])])


class _Decision(NamedTuple):
    """What it takes to undo one. `conflict` is None for a placing, and else why that failed."""

    buffer: int
    changed: Array
    lowest: Array
    support: Array | None
    conflict: Array | None


class _Attempt:
    def __init__(
        self,
        sections: _Sections,
        tables: _SectionTables,
        capacity: int,
        priority: Array,
        failures: Array,
    ) -> None:
        self._sections, self._tables, self._capacity = sections, tables, capacity
        self._priority, self._failures = priority, failures
        self._offsets = np.zeros_like(sections.sizes)
        self._lowest = np.zeros_like(sections.sizes)  # Possible offset; UNBOUNDED once placed.
        self._support = np.zeros_like(sections.sizes)  # The top of the placed neighbours.
        self._room = capacity - sections.totals  # What the unplaced buffers leave free.
        self._trail: list[_Decision] = []
        self.steps = 0

    def run(self, steps: int, *, level: bool) -> Array | None:
        """If `level`, it builds where the floor is lowest, and otherwise where room is short."""
        tables = self._tables
        for self.steps in range(1, steps + 1):
            floors = np.minimum.reduceat(self._lowest[tables.in_a_row], tables.row_starts)
            slack = np.where(floors < UNBOUNDED, self._room - floors, UNBOUNDED)
            tightest = int(slack.argmin())
            if slack[tightest] == UNBOUNDED:
                return self._offsets
            if slack[tightest] < 0:
                self._failures[tightest] += 1
                if not self._jump_back(tables.members[tightest]):
                    return None
                continue
            ease = (slack + self._capacity / 10) / self._failures
            urgent = np.where(floors == floors.min() if level else floors < UNBOUNDED, ease, np.inf)
            buffer = self._candidate(int(urgent.argmin()), floors)
            if self._lowest[buffer] == self._support[buffer]:
                self._place(buffer)
            else:
                self._postpone(buffer, tables.neighbours[buffer][:0])
        return None

    def _candidate(self, section: int, floors: Array) -> int:
        """A buffer that has nothing unplaced under it, found by walking downhill."""
        while True:
            members, floor = self._tables.members[section], floors[section]
            priorities = np.where(self._lowest[members] == floor, self._priority[members], 0)
            buffer = members[priorities.argmax()]
            first = self._sections.first[buffer]
            section = int(first + floors[first : self._sections.stop[buffer]].argmin())
            if floors[section] == floor:
                return int(buffer)

    def _place(self, buffer: int) -> None:
        sections, neighbours = self._sections, self._tables.neighbours[buffer]
        self._offsets[buffer] = self._lowest[buffer]
        top = self._offsets[buffer] + sections.sizes[buffer]
        lowest, support = self._lowest[neighbours], self._support[neighbours]
        self._trail.append(_Decision(buffer, neighbours[lowest < top], lowest, support, None))
        self._lowest[neighbours] = np.maximum(lowest, top)
        self._support[neighbours] = np.maximum(support, top)
        self._lowest[buffer] = UNBOUNDED
        self._room[sections.first[buffer] : sections.stop[buffer]] += sections.sizes[buffer]

    def _postpone(self, buffer: int, conflict: Array) -> None:
        neighbours = self._tables.neighbours[buffer]
        self._trail.append(
            _Decision(buffer, np.array([buffer]), self._lowest[buffer], None, conflict)
        )
        tops = self._lowest[neighbours] + self._sections.sizes[neighbours]
        self._lowest[buffer] = tops.min(initial=self._capacity)

    def _jump_back(self, members: Array) -> bool:
        """Undo decisions up to a placing that had a part in the conflict, and postpone that."""
        sections, involved = self._sections, np.zeros(len(self._lowest), np.bool_)
        involved[members] = self._lowest[members] < UNBOUNDED
        while self._trail:
            buffer, changed, lowest, support, conflict = self._trail.pop()
            neighbours = self._tables.neighbours[buffer]
            if conflict is not None:
                self._lowest[buffer] = lowest
                if involved[buffer]:
                    involved[conflict] = involved[neighbours] = True
                    involved &= self._lowest < UNBOUNDED
                continue
            self._lowest[neighbours], self._support[neighbours] = lowest, support
            self._lowest[buffer] = self._offsets[buffer]
            self._room[sections.first[buffer] : sections.stop[buffer]] -= sections.sizes[buffer]
            if involved[changed].any():
                self._postpone(buffer, involved.nonzero()[0])
                return True
        return False


def lowered(starts: Array, ends: Array, sizes: Array, offsets: Array, work: int) -> Array:
    """The offsets of the smallest arena that about `work` steps find, which may be those given.

    Sizes must be above 0, and each buffer must be live at some time.
    """
    sections = _Sections(starts, ends, sizes)
    widths, least = sections.stop - sections.first, int(sections.totals.max())
    work -= len(sizes) ** 2 // _ELEMENTS_PER_STEP  # For the tables.
    steps = int(work / (1 + widths.sum() / _ELEMENTS_PER_STEP))
    if steps < len(sizes):  # Too few to place each buffer once.
        return offsets
    tables, rng = _SectionTables(sections), random.Random(0)
    all_failures = {reduction: np.ones(len(sections.totals)) for reduction in _REDUCTIONS}
    lengths = (ends - starts).astype(np.float64)
    for number in count():
        height = int((offsets + sizes).max())
        if steps <= 0 or height == least:
            break
        reduction = _REDUCTIONS[number % len(_REDUCTIONS)]
        capacity, failures = (
            height - max(int((height - least) * reduction), 1),
            all_failures[reduction],
        )
        noise = np.array([1 + _NOISE * rng.random() for _ in sizes])
        priority = rng.choice([lengths, lengths, widths, lengths * sizes]) * noise
        attempt = _Attempt(sections, tables, capacity, priority, failures)
        found = attempt.run(_STEPS_PER_BUFFER * len(sizes), level=rng.random() < 0.5)
        offsets, steps = offsets if found is None else found, steps - attempt.steps
        failures += (1 - failures) * (1 - _DECAY)
    return offsets
