"""Works out the ShimTiles' tasks for one launch, by enumerating its messages and their addresses.

Tasks are listed in the order in which the cores first need them. All that one depends on is then
issued before the next of its channel, so a sequence may wait for the oldest at any time.
"""

import functools
import itertools
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from ....dialects.aie import addressing
from ....dialects.aie.addressing import Dim
from ....support.devices.npu import WORD_BYTES, Npu
from ....support.errors import TegulaError
from ....support.ir.ir_types import spec_of
from ....support.ir.labels import label_of
from ....support.maths.affine import Affine
from ....support.sizes import is_static, larger
from ....support.tensors.elements import Array
from ..dataflow import refusal
from .address_streams import JUNK, StreamPiece, as_words, folded, junk, stretches_of
from .copies import BoxCopy, OverlayChannel
from .core_functions import separated
from .packed_constants import PackedMessage
from .sequence_numbers import ITERATION
from .sized_addresses import SizedSource, sized_copy, within_buffer
from .statements import CoreStatement, CoreView, Message, Repeat

MAX_TASKS = 1 << 16
_MAX_MESSAGES = 1 << 17
_MARGIN_ELEMENTS = 1 << 16  # How far beyond a padded buffer junk may lie, besides its own length.

Indices: TypeAlias = Mapping[Any, Any]
"""The values of loops' indices."""


class ShimStream(NamedTuple):
    """That of one row or column."""

    channel: OverlayChannel
    number: int


@dataclass(eq=False)
class SequenceLoop:
    """A loop with a symbolic number of iterations, which stays one in the runtime sequence."""

    trips: int


class ShimTask(NamedTuple):
    """The source is an argument's position, a `SizedSource`, a `PackedMessage` or `JUNK`."""

    stream: ShimStream
    stretch: StreamPiece
    loop: SequenceLoop | None = None
    length: int | None = None
    """How many of its words it moves, if that depends on sizes."""

    @property
    def is_stand_in(self) -> bool:
        """Whether it only makes up for what the task before it lacks."""
        return self.length is not None and self.stretch.source == JUNK

    @property
    def runs(self) -> int:
        return 0 if self.is_stand_in else self.loop.trips if self.loop else 1


def _value(expression: Affine, indices: Indices) -> Any:
    return expression.evaluate(lambda var: indices[var.key])


class _Addresses:
    """Those of a copy's box. Runs of the copy that differ only by their start share the work."""

    def __init__(
        self,
        copy: BoxCopy,
        message: Message,
        view: CoreView,
        npu: Npu,
        padded: Container[int],
        *,
        is_bounded: bool = True,
    ) -> None:
        self._copy, self._spec, self._is_bounded = copy, spec_of(copy.argument), is_bounded
        self._is_result = copy.channel is OverlayChannel.RESULT
        is_padded = copy.argument.index in padded and not self._is_result
        self._margin = self._spec.count + _MARGIN_ELEMENTS if is_padded else 0
        self._per_word = WORD_BYTES // self._spec.element.size
        self._object_words = message.object_bytes // WORD_BYTES
        axes: dict[SSAValue, int] = {}
        if copy.channel is not OverlayChannel.ROW:
            axes[view.bound["rows"].index] = npu.compute_rows if self._is_result else copy.boxes
        axes |= {loop.index: loop.trips for loop in copy.axes}
        self._shape = tuple(axes.values())
        self._grid = dict[Hashable, Any](
            zip(axes, np.indices(self._shape, sparse=True), strict=True)
        )
        # An input's junk is harmless wherever it comes from, so only results have conditions.
        conditions = [*copy.conditions, *message.masks] if self._is_result else []
        conditions = dict.fromkeys([copy.tail.condition, *conditions] if copy.tail else conditions)
        self._parts = [
            separated(each.substitute(copy.unused), lambda var: var.key not in axes)
            for each in (copy.position, *conditions)
        ]
        variables = (var.key for _, inner in self._parts for var in inner.variables())
        self._coupled = [key for key in dict.fromkeys(variables) if key not in axes]
        self._inner = functools.cache(self._inner_parts)
        self._relative = functools.cache(self._stretches)

    def _inner_parts(self, coupled: tuple[int, ...]) -> list[tuple[Array, int, int]]:
        """The values within the box of the position and of each condition, and their ranges."""
        indices = self._grid | dict(zip(self._coupled, coupled, strict=True))
        values = (np.asarray(_value(inner, indices)) for _, inner in self._parts)
        return [(each, int(each.min()), int(each.max())) for each in values]

    def at(self, indices: Indices) -> Iterator[StreamPiece]:
        coupled = tuple(indices[key] for key in self._coupled)
        (_, low, high), *conditions = self._inner(coupled)
        start, *offsets = (_value(outer, indices) for outer, _ in self._parts)
        limits = tuple(
            min(max(-offset, least), most + 1)
            for offset, (_, least, most) in zip(offsets, conditions, strict=True)
        )
        first, end = -self._margin, self._spec.count + self._margin
        inside = low, high + self._per_word
        if self._is_bounded:
            inside = max(first - start, low), min(end - start, inside[1])
        word, misalignment = divmod(start, self._per_word)
        for each in self._relative(coupled, misalignment, inside, limits):
            yield each if each.source == JUNK else each._replace(start=each.start + word)

    def _stretches(
        self, coupled: tuple[int, ...], shift: int, inside: tuple[int, int], limits: tuple[int, ...]
    ) -> Sequence[StreamPiece]:
        position, *conditions = (values for values, _, _ in self._inner(coupled))
        valid = (inside[0] <= position) & (position < inside[1])
        for condition, limit in zip(conditions, limits, strict=True):
            valid = valid & (condition < limit)
        cores = 1 if self._copy.channel is OverlayChannel.ROW else self._shape[0]

        def by_core(values: Array) -> Array:
            return np.broadcast_to(values, self._shape).reshape(cores, -1)

        position, valid = by_core(position + shift), by_core(valid)
        if self._copy.tail:
            order = np.argsort(by_core(conditions[0] >= limits[0]), kind="stable")
            position, valid = (np.take_along_axis(each, order, -1) for each in (position, valid))
        spare = shift + inside[1 if self._is_result else 0]
        try:
            words, is_used = as_words(position, valid, spare, self._per_word)
        except TegulaError as error:
            name = f"%{label_of(self._copy.argument)}"
            raise refusal(self._copy.nest, f"the DMA for {name} {error.message}") from None
        if self._is_result:
            words, is_used = map(self._joined, (words, is_used))
        return stretches_of(self._copy.argument.index, words.ravel(), is_used.ravel())

    def _joined(self, by_core: Array) -> Array:
        """In whole objects, of which the MemTile takes one from each core in turn."""
        filled = np.pad(by_core, [(0, 0), (0, -by_core.shape[1] % self._object_words)])
        return filled.reshape(len(filled), -1, self._object_words).swapaxes(0, 1)


class _MessageRun(NamedTuple):
    message: Message
    indices: Indices
    loop: SequenceLoop | None


def _runs(
    body: Sequence[CoreStatement], indices: Indices, loop: SequenceLoop | None = None
) -> Iterator[_MessageRun]:
    for statement in body:
        if isinstance(statement, Message):
            yield _MessageRun(statement, indices, loop)
        elif isinstance(statement, Repeat) and not is_static(trips := statement.loop.trips):
            inner = {**indices, statement.loop.index: ITERATION}
            if all(_value(each, inner) < 0 for each in statement.conditions):
                yield from _runs(statement.body, inner, SequenceLoop(larger(trips, 0)))
        elif isinstance(statement, Repeat):
            for iteration in range(statement.loop.trips):
                inner = {**indices, statement.loop.index: iteration}
                if all(_value(each, inner) < 0 for each in statement.conditions):
                    yield from _runs(statement.body, inner, loop)


class _StreamLog:
    """What one stream carries, and when in the kernel each message's first word is needed."""

    def __init__(self) -> None:
        self.stretches, self._times, self._firsts = list[StreamPiece](), list[int](), list[int]()
        self._words = 0

    def add(self, time: int, stretches: Sequence[StreamPiece]) -> None:
        self.stretches += stretches
        self._times.append(time)
        self._firsts.append(self._words)
        self._words += sum(addressing.length(each.pattern) for each in stretches)

    def time_of(self, word: int) -> tuple[int, int]:
        message = bisect_right(self._firsts, word) - 1
        return self._times[message], word - self._firsts[message]


def _filled_up(task: ShimTask) -> Iterator[ShimTask]:
    """Where an input runs beyond the end of its buffer, filler follows in a task of its own."""
    if task.stream.channel is OverlayChannel.RESULT or not isinstance(
        task.stretch.source, SizedSource
    ):
        yield task
        return
    for stretch, length in within_buffer(task.stretch):
        yield task._replace(stretch=stretch, length=length)
        if length is not None:
            (filler,) = junk(words := addressing.length(stretch.pattern))
            yield task._replace(stretch=filler, length=words - length)


class TaskPlanner:
    """Junk may be read from beyond the ends of the `padded` arguments, which spares tasks."""

    def __init__(
        self,
        view: CoreView,
        packed: Mapping[Message, PackedMessage],
        padded: Container[int],
        npu: Npu,
    ) -> None:
        self._view, self._packed, self._npu = view, packed, npu
        self._addresses = functools.cache(
            functools.partial(_Addresses, view=view, npu=npu, padded=padded)
        )
        self._sized = functools.cache(functools.partial(sized_copy, view=view))
        self._as_tasks = functools.cache(
            functools.partial(addressing.as_tasks, element_bytes=WORD_BYTES, npu=npu)
        )

    def streams(self, channel: OverlayChannel) -> Iterator[tuple[ShimStream, Indices]]:
        """An idle row gets what the first does."""
        rows, columns = self._view.bound["rows"], self._view.bound["columns"]
        if channel is OverlayChannel.ROW:
            for row in range(self._npu.compute_rows):
                yield ShimStream(channel, row), {rows.index: row if row < rows.trips else 0}
        else:
            yield from ((ShimStream(channel, n), {columns.index: n}) for n in range(columns.trips))

    def stretches(self, message: Message, indices: Indices) -> list[StreamPiece]:
        """Of one run of a message on one stream."""
        whole = message.objects * message.object_bytes // WORD_BYTES
        if packed := self._packed.get(message):
            return [StreamPiece(packed, _value(packed.number, indices) * whole, (Dim(whole, 1),))]
        own = [x for copy in message.copies for x in self._box(copy, message, indices)]
        is_result = message.channel is OverlayChannel.RESULT
        return own if is_result else [*own, *junk(whole - message.size // WORD_BYTES)]

    def _box(self, copy: BoxCopy, message: Message, indices: Indices) -> Iterator[StreamPiece]:
        if not (sized := self._sized(copy, message)):
            return self._addresses(copy, message).at(indices)
        static = self._addresses(sized.static, message, is_bounded=False)
        return sized.placed(static.at(indices), indices)

    def tasks(self, body: Sequence[CoreStatement]) -> list[ShimTask]:
        """Nothing folds across the ends of a loop of the sequence."""
        return [
            part
            for loop, runs in itertools.groupby(_runs(body, {}), lambda run: run.loop)
            for task in self._folded_tasks(runs)
            for part in _filled_up(task._replace(loop=loop))
        ]

    def _folded_tasks(self, runs: Iterable[_MessageRun]) -> list[ShimTask]:
        logs = defaultdict[ShimStream, _StreamLog](_StreamLog)
        for time, (message, indices, _) in enumerate(runs):
            if time > _MAX_MESSAGES:
                raise refusal(message.copies[0].nest, f"it has over {_MAX_MESSAGES} messages")
            for stream, place in self.streams(message.channel):
                logs[stream].add(time, self.stretches(message, {**indices, **place}))
        timed = (each for stream, log in logs.items() for each in self._tasks_of(stream, log))
        tasks = sorted(itertools.islice(timed, MAX_TASKS + 1), key=lambda each: each[0])
        if len(tasks) > MAX_TASKS:
            raise TegulaError(f"its runtime sequence needs over {MAX_TASKS} transfers")
        return [task for _, task in tasks]

    def _tasks_of(
        self, stream: ShimStream, log: _StreamLog
    ) -> Iterator[tuple[tuple[int, int], ShimTask]]:
        word = 0
        for source, start, whole in folded(log.stretches):
            for offset, pattern in self._as_tasks(whole):
                yield (
                    log.time_of(word),
                    ShimTask(stream, StreamPiece(source, start + offset, pattern)),
                )
                word += addressing.length(pattern)
