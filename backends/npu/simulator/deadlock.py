"""Explains a hang, and what a run leaves behind for the next."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from ....dialects.aie.resources import FifoRole
from ....support.devices.npu import WORD_BYTES, Position
from ....support.errors import DesignFault
from ....support.ir.locations import source_location
from ....support.units import counted
from .engine.events import Process
from .engine.hazards import located
from .engine.locks import Lock
from .machine import NpuMachine
from .movement.dma import Channel
from .sequence.queues import AssumedWait

_MOST_LISTED = 12


class Deadlock(DesignFault):
    """`full` names the FIFOs that something waits for room in, those of the circle first."""

    full: Sequence[str] = ()


def is_stuck(processes: Sequence[Process]) -> bool:
    """Whether all are blocked, but for streams that move for ever and that no lock ties to them."""

    def spins(process: Process) -> bool:
        stream = process.stream if isinstance(process, Channel) else None
        return stream is not None and all(end.runs_freely for end in stream.ends)

    return all(process.is_blocked or spins(process) for process in processes)


def _wait_of(process: Process) -> tuple[str, Sequence[Process]]:
    """A note on what it waits for, and those who could end the wait."""
    assert process.waiting is not None
    condition, op = process.waiting
    what, wakers = condition.explain()
    at = f", at BD {process.bd.id}," if isinstance(process, Channel) else ""
    return located(op, f"{process.title}{at} waits for {what}"), wakers


def _dead_end(process: Process) -> str:
    """A note on one that is waited for, and that does not wait itself."""
    subject = f"and that is up to {process.title}, which"
    if process.cause != "idle":
        return f"{subject} is busy"
    if not isinstance(process, Channel):
        return f"{subject} has nothing more to do"
    if process.last_task is None:
        return f"{subject} was never started"
    return located(process.last_task.op, f"{subject} has finished its last task, started here")


def _unconnected(processes: Sequence[Process]) -> list[Process]:
    """Channels that wait for a stream which they lack. No chain of waits may lead to them."""
    return [x for x in processes if isinstance(x, Channel) and x.left and not x.is_connected]


def waits_from(first: Process) -> tuple[list[str], list[Process]]:
    """Follow the waits until they close a circle or lead nowhere: the notes, and who waits."""
    chain: list[Process] = []
    notes: list[str] = []
    process: Process | None = first
    while process is not None and process.waiting is not None and process not in chain:
        chain.append(process)
        note, wakers = _wait_of(process)
        notes.append(note)
        process = next((waker for waker in wakers if waker not in chain), next(iter(wakers), None))
    if process in chain:
        notes.append(f"and that is up to {process.title}, which closes the circle")
    elif process is not None:
        notes.append(_dead_end(process))
    return notes, chain


def _role_awaited(process: Process) -> FifoRole | None:
    condition = process.waiting and process.waiting[0]
    return condition.role if isinstance(condition, Lock) else None


def _counts(locks: Sequence[Lock]) -> dict[tuple[str, Position, int], Counter[str]]:
    """By FIFO, tile and depth: the objects that became `full`, and `free` again."""
    counts = defaultdict[tuple[str, Position, int], Counter[str]](Counter)
    for lock in locks:
        if role := lock.role:
            own, first = counts[role.fifo, lock.op.position, role.depth], lock.op.initial
            objects = (lock.released + (first if role.counts == "full" else 0)) // role.weight
            own[role.counts] = min(own.get(role.counts, objects), objects)  # Of a link's parts.
    return counts


def _listed(lines: Sequence[str]) -> list[str]:
    rest = len(lines) - _MOST_LISTED
    return [*lines[:_MOST_LISTED], f"and {rest} more"] if rest > 0 else list(lines)


def deadlock(sequence: Process, locks: Sequence[Lock]) -> Deadlock:
    assert sequence.waiting is not None
    (notes, chain), (condition, op) = waits_from(sequence), sequence.waiting
    message = f"deadlock at cycle {math.ceil(sequence.engine.now)}: nothing in the design can move"
    if isinstance(condition, AssumedWait):
        message = condition.loss.message
        notes = [*condition.loss.notes, "it is so with any timing, because:", *notes[1:]]
    strays = [x for x in _unconnected(sequence.engine.processes) if x not in chain]
    notes += _listed([_wait_of(stray)[0] for stray in strays])
    met = [role.fifo for role in map(_role_awaited, chain) if role]
    counts = sorted(_counts(locks).items(), key=lambda item: item[0][0] not in met)
    notes += _listed(
        [
            f"FIFO @{fifo} on {tile}, of depth {depth}: {n['full']} produced, {n['free']} consumed"
            for (fifo, tile, depth), n in counts
        ]
    )
    error = Deadlock(message, source_location(op), notes)
    roles = map(_role_awaited, (*chain, *sequence.engine.processes))
    error.full = list(dict.fromkeys(role.fifo for role in roles if role and role.counts == "free"))
    return error


def leftovers(machine: NpuMachine) -> list[str]:
    found = [f"{core.process.title} has ended" for core in machine.cores if core.process.finished]
    for channel in machine.wiring.channels.values():
        if count := len(channel.tokens.clocks):
            found.append(f"{channel.id} has {counted(count, 'token')} that nothing took")
        if channel.id.reaches_dram and channel.tasks:
            found.append(located(channel.tasks[0].op, f"{channel.id} has not finished this task"))
        elif channel.left and (moved := channel.bd.length - channel.left) > 1:
            found.append(f"{channel.id} is {moved * WORD_BYTES} bytes into BD {channel.bd.id}")
        if channel.held:
            found.append(f"{counted(channel.held, 'word')} still in the stream to {channel.id}")
    found += machine.wiring.cascades.leftovers()
    for (fifo, tile, _), counts in _counts(machine.locks).items():
        if (count := counts["full"] - counts["free"]) > 0:
            found.append(f"FIFO @{fifo} on {tile} still has {counted(count, 'object')}")
    for lock in machine.locks:
        if lock.role is None and lock.value > lock.op.initial:
            found.append(f"{lock.op.title} is at {lock.value}, and began at {lock.op.initial}")
    return _listed(found)
