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
        self._work, self._is_moving = (self.source, STREAM), False
        # Of the step that is under way:
        self._words = self._unfinished = 0
        self._active: Sequence[Channel] = ()

    def advance(self) -> None:
        """Take a step, if one can be taken."""
        if self._is_moving or not self.source.offered:
            return
        active = [end for end in self.ends if end.offered]
        words = min([end.offered for end in active])
        if len(active) < len(self.ends):
            for end in self.destinations:
                if not end.offered and words > end.room:
                    return
        self._is_moving, self._words, self._active = True, words, active
        for end in active:
            end.enter(BUSY)
        cycles = words * self._cycles_per_word
        if shims := [end for end in self._shims if end.offered]:
            self._start_with_dram(shims, cycles)
        else:
            self._engine.after(cycles, self._arrive, CLOCKED, self._work)

    def _start_with_dram(self, shims: Sequence[Channel], cycles: float) -> None:
        """The words need both DRAM's time and the stream's own."""
        engine, self._unfinished = self._engine, len(shims) + 1
        cycles = max(cycles, *[shim.shim_cycles(self._words) for shim in shims])
        latency = max([shim.access_dram(self._words, self._part_done) for shim in shims])
        stream = partial(engine.after, cycles, self._streamed, CLOCKED, self._work)
        if latency:
            engine.after(latency, stream, work=(shims[0], DRAM_TIME))
        else:
            stream()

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
            if end in active:
                end.receive(sent)
            else:
                end.hold(sent)
        self.pass_on(words, active)
        self._is_moving = False
        self.advance()

    def pass_on(self, words: int, active: Sequence[Channel]) -> None:
        for end in active:
            end.moved(words)
