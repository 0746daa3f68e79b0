"""Explains a hang."""

from ....support.errors import DesignFault
from ....support.locations import place_of
from .events import Process


def deadlock(sequence: Process) -> DesignFault:
    """Follow the waits from the runtime sequence until they close a circle or lead nowhere."""
    chain: list[Process] = []
    notes: list[str] = []
    process: Process | None = sequence
    while process is not None and process.waiting is not None and process not in chain:
        chain.append(process)
        condition, op = process.waiting
        what, wakers = condition.explain()
        place = place_of(op)
        notes.append(f"{f'{place}: ' if place else ''}{process.title} waits for {what}")
        process = next((waker for waker in wakers if waker not in chain), next(iter(wakers), None))
    if process in chain:
        notes.append(f"and that is up to {process.title}, which closes the circle")
    elif process is not None:
        notes.append(f"and that is up to {process.title}, which has nothing more to do")
    assert sequence.waiting is not None
    message = f"deadlock at cycle {sequence.engine.now:.0f}: nothing in the design can move"
    return DesignFault(message, place_of(sequence.waiting[1]), notes)
