"""What each core and channel, and the sequence, did with the time of a dispatch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ....dialects.aie.array import DeviceOp
from ....dialects.aie.dma import ShimAllocationOp
from ....dialects.aie.fifo import FIFO_NAME
from ....dialects.aie.flows import FlowOp
from ....support.devices.npu import Position
from ....support.ir.locations import source_location
from ....support.ir.records import get_text
from .critical_path import Culprit, PathReader, Stretch, cycles_by_culprit
from .engine.events import BUSY, DISPATCH, Process, Span
from .engine.locks import Lock
from .movement.dma import Channel
from .movement.strides import Stride

FINISHED = "finished"
_LONG_STRETCH = 0.25  # Of a wait.


class Period(NamedTuple):
    """Cycles from the start of a dispatch. `root` is what took most of them, if they were a wait.

    A wait that has not ended has none.
    """

    start: float
    end: float
    cause: str
    root: Culprit | None


class OpenWait(NamedTuple):
    """What a unit waits for, at which source location, and the units that could bring it about."""

    what: str
    place: str | None
    units: list[str]


@dataclass(frozen=True)
class Unit:
    """A `core`, a `channel` or the `sequence`, and its cycles by cause: `busy`, or what it awaited.

    A core's waits while the host dispatches count as `dispatch`, and its last one as `finished`.
    It has its `spans` and `roots` only if the run was recorded.
    """

    name: str
    kind: str
    tile: Position | None
    cycles: dict[str, float]
    fifo: str | None
    """What a channel carries, as `@name`."""
    stride: Stride | None
    """How most of what a channel moves lies in DRAM, if that is slower than contiguous data."""
    waits: OpenWait | None
    """When a fault ended the run."""
    spans: list[Period] = field(repr=False)
    roots: dict[str, dict[Culprit, float]]
    """For each cause of waiting, the cycles of the work that was really awaited."""

    @property
    def title(self) -> str:
        """Its name, with its FIFO's."""
        return f"{self.name}, {self.fifo}" if self.fifo else self.name


def fifos_by_channel(device: DeviceOp) -> dict[str, str]:
    """`@name` by the channel's title. A plain stream has the name of its ShimTile's end."""
    ops = list(device.block.ops)
    names = {str(op.channel): op.sym_name.data for op in ops if isinstance(op, ShimAllocationOp)}
    for flow in (op for op in ops if isinstance(op, FlowOp)):
        source, dest = map(str, flow.channels)
        if name := get_text(flow, FIFO_NAME) or names.get(source) or names.get(dest):
            names[source] = names[dest] = name
    return {channel: f"@{name}" for channel, name in names.items()}


def _lumped(cause: str, stretches: Sequence[Stretch]) -> Period:
    cycles = cycles_by_culprit(stretches)
    return Period(stretches[0].start, stretches[-1].end, cause, max(cycles, key=cycles.__getitem__))


def _periods(
    spans: Sequence[Span], reader: PathReader, ended: int
) -> tuple[list[Period], dict[str, dict[Culprit, float]]]:
    """The first `ended` of the spans have ended by themselves.

    A wait becomes a few periods: each long stretch of its path, and the short ones between those.
    """
    periods, roots = list[Period](), defaultdict[str, dict[Culprit, float]](dict)
    for number, (since, until, cause, step) in enumerate(spans):
        if cause == BUSY or number >= ended:
            periods.append(Period(since - reader.start, until - reader.start, cause, None))
            continue
        totals, long = roots[cause], (until - since) * _LONG_STRETCH
        short: list[Stretch] = []
        stretches = (
            reader.wait(spans[number - 1].step, step) if number else reader.stretches(step, since)
        )
        for stretch in stretches:
            start, end, culprit = stretch
            totals[culprit] = totals.get(culprit, 0) + end - start
            if end - start < long:
                short.append(stretch)
                continue
            if short:
                periods.append(_lumped(cause, short))
                short = []
            periods.append(Period(start, end, cause, culprit))
        if short:
            periods.append(_lumped(cause, short))
    return periods, dict(roots)


def _open_wait(process: Process) -> OpenWait | None:
    if process.waiting is None or process.cause == BUSY:
        return None
    condition, op = process.waiting
    what, wakers = condition.explain()
    if isinstance(condition, Lock) and condition.role:
        what = condition.cause  # The user knows the FIFO, not its locks.
    return OpenWait(what, source_location(op), list(dict.fromkeys(x.title for x in wakers)))


def _rename_wait(process: Process, cause: str) -> None:
    """If it is a core that waits, the time for which it has done so is put down to `cause`."""
    if process.kind == "core" and process.waiting:
        awaited, process.cause = process.cause, cause
        process.enter(awaited)


def end_dispatch(processes: Iterable[Process]) -> None:
    """The host has dispatched the sequence, before which nothing could reach the cores."""
    for process in processes:
        _rename_wait(process, DISPATCH)


def account(process: Process, reader: PathReader, *, is_aborted: bool) -> Unit:
    """Of its time since the last account."""
    ended = len(process.spans or ())
    if not is_aborted:
        _rename_wait(process, FINISHED)
    process.enter(process.cause)
    unit = Unit(
        process.title,
        process.kind,
        process.tile,
        dict(process.cycles),
        reader.fifos.get(process.title),
        process.strides.take() if isinstance(process, Channel) else None,
        _open_wait(process) if is_aborted else None,
        *_periods(process.spans or (), reader, ended),
    )
    process.cycles.clear()
    process.spans = None if process.spans is None else []
    return unit
