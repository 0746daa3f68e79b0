"""The streams between channels.

A stream moves words while its source has a BD loaded and each destination can take them: into a
BD, or else into the few words that the stream holds for it. One step moves as many as the shortest
of the loaded BDs still needs, since nothing else can change before a BD ends.
"""

from collections.abc import Sequence
from functools import partial

from .....support.devices.npu import WORD_BYTES, Npu
from ..engine.events import BUSY, CLOCKED, DRAM_TIME, STREAM, Engine
from .dma import DRAM, Channel


class Stream:
    """`ends` are the source and then the destinations."""

    def __init__(self, engine: Engine, npu: Npu, ends: Sequence[Channel]) -> None:
        self._engine, self.ends = engine, ends
        self._cycles_per_word = WORD_BYTES / npu.timing.stream_bytes_per_cycle
        self.source, *self.destinations = ends
        self._shims = [end for end in ends if end.id.reaches_dram]
        self._work, self.is_moving = (self.source, STREAM), False
        # Of the step that is under way:
        self._words = self._unfinished = 0
        self._active: Sequence[Channel] = ()

    def advance(self) -> None:
        """Take a step, if one can be taken."""
        if self.is_moving or not (words := self.source.offered):
            return
        room = None  # The least of the destinations without a BD. `min` would slow whole runs.
        for end in self.destinations:
            if not end.offered:
                if room is None or end.room < room:
                    room = end.room
            elif end.offered < words:
                words = end.offered
        if room is not None and words > room:
            return
        active = self.ends if room is None else [end for end in self.ends if end.offered]
        self.is_moving, self._words, self._active = True, words, active
        for end in active:
            end.enter(BUSY)
        cycles = words * self._cycles_per_word
        if shims := self._shims and [end for end in self._shims if end.offered]:
            self._start_with_dram(shims, cycles)
        else:
            self._engine.after(cycles, self._arrive, CLOCKED, self._work)

    def _start_with_dram(self, shims: Sequence[Channel], cycles: float) -> None:
        """The words need both DRAM's time and the stream's own."""
        words, latency, writers = self._words, 0.0, list[tuple[Channel, float]]()
        for shim in shims:
            if shim.strides.writes_short_runs:
                writers.append((shim, shim.shim_cycles(words)))
            else:
                cycles = max(cycles, shim.shim_cycles(words))
            latency = max(latency, shim.access_dram(words, self._part_done))
        self._unfinished = len(shims) + len(writers) + 1
        if latency:
            flow = partial(self._flow, cycles, writers)
            self._engine.after(latency, flow, work=(shims[0], DRAM_TIME))
        else:
            self._flow(cycles, writers)

    def _flow(self, cycles: float, writers: Sequence[tuple[Channel, float]]) -> None:
        """The `writers` of short runs take their own cycles, which are a wait for DRAM."""
        self._engine.after(cycles, self._streamed, CLOCKED, self._work)
        for shim, own in writers:
            self._engine.after(own, self._part_done, CLOCKED, (shim, DRAM_TIME))

    def _streamed(self) -> None:
        if self._unfinished > 1:
            for end in self._active:
                end.enter(DRAM)
        self._part_done()

    def _part_done(self) -> None:
        self._unfinished -= 1
        if not self._unfinished:
            self._arrive()

    def _arrive(self) -> None:
        words, active = self._words, self._active
        sent = self.source.send(words, self.destinations)
        for end in self.destinations:
            if active is self.ends or end in active:
                end.receive(sent)
            else:
                end.hold(sent)
        self.pass_on(words, active)
        self.is_moving = False
        if self.source.offered:
            self.advance()

    def pass_on(self, words: int, active: Sequence[Channel]) -> None:
        for end in active:
            end.moved(words)
