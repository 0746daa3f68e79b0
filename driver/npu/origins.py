"""Says where an element of an output came from: the transfers that moved it, back to its source."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...backends.npu.simulator.engine.access import Actor
from ...backends.npu.simulator.engine.hazards import located
from ...backends.npu.simulator.engine.journal import AccessJournal, CoreEntry, Passage, Trail
from ...backends.npu.simulator.engine.memory import Memory
from ...dialects.aie.flows import DMA
from ...support.errors import TegulaError, out_of_range, unknown
from ...support.tensors.elements import TensorSpec

_MOST_OPERANDS = _MOST_STORES = 4


class Origins:
    """`arguments` are those of the runtime sequence, by name."""

    def __init__(
        self, journal: AccessJournal | None, arguments: Mapping[str, tuple[Memory, TensorSpec]]
    ) -> None:
        self._journal, self._arguments = journal, arguments
        self._sizes = {memory: spec.element.size for memory, spec in arguments.values()}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a result leaves the log behind, since that holds the whole simulator."""
        return Origins, (None, {})

    def of(self, output: str, index: int) -> list[str]:
        if self._journal is None:
            raise TegulaError("only the result of a run with data knows where values came from")
        if output not in self._arguments:
            raise unknown("argument", output, self._arguments)
        memory, spec = self._arguments[output]
        if not 0 <= index < spec.count:
            raise TegulaError(out_of_range(index, spec.count))
        trail = self._journal.trail(memory, index * spec.element.size)
        if not trail.passages:
            return [f"no transfer wrote element {index} of {output}"]
        lines = [self._passage(passage) for passage in trail.passages]
        if trail.store is not None:
            store = self._journal.core_entry(trail.store)
            lines.append(located(store.op, f"{store.process.title} stored it there"))
            lines += self._beyond_store(self._journal, trail.store, set())
        return lines

    def _passage(self, passage: Passage, subject: str = "it") -> str:
        transfer, position, address = passage
        memory, bd = transfer.access.memory, f"BD {transfer.bd} of {transfer.channel}"
        if transfer.channel.bundle != DMA:
            return located(transfer.op, f"{transfer.channel} sent {subject}")
        if address is None:
            what = "padding" if position >= 0 else "a packet's header"
            return located(transfer.op, f"{bd} sent {subject} as {what}")
        unit, size = ("element", self._sizes[memory]) if memory in self._sizes else ("byte", 1)
        deed = f"wrote {subject} to" if transfer.is_write else f"read {subject} from"
        where = f"{unit} {address // size} of {memory.title}"
        within = f"{unit} {position // size} of the transfer"
        return located(transfer.op, f"{bd} {deed} {where} ({within})")

    def _beyond_store(
        self, journal: AccessJournal, store: int, seen: set[tuple[Actor, int]]
    ) -> Iterator[str]:
        """What a core computes cannot be followed, so this goes on from the start of each read.

        `seen` has the stretches of cores' code whose reads have been followed.
        """
        reads = {read.memory: (n, read) for n, read in journal.reads_beside(store).items()}
        seen.update((read.process, read.stamp) for _, read in reads.values())
        for number, read in list(reads.values())[:_MOST_OPERANDS]:
            operand = journal.trail(read.memory, read.bytes.start, number)
            if _is_own_state(journal, read, operand):
                continue
            if lines := list(self._operand(journal, operand, seen)):
                yield located(read.op, f"while it held the same locks, it read {read.memory.title}")
                yield from (f"  {line}" for line in lines)

    def _operand(
        self, journal: AccessJournal, trail: Trail, seen: set[tuple[Actor, int]]
    ) -> Iterator[str]:
        """Only the BDs that may have chosen or reordered its elements, and where it began."""
        for passage in trail.passages:
            is_source = passage is trail.passages[-1] and trail.store is None
            if is_source or passage.transfer.channel.reaches_dram or _reorders(passage):
                pattern = ", through a pattern" if _reorders(passage) else ""
                yield self._passage(passage, "the start of that") + pattern
        if trail.store is None:
            return
        store = journal.core_entry(trail.store)
        if (store.process, store.stamp) not in seen:
            yield located(store.op, f"{store.process.title} stored the start of that")
            if len(seen) < _MOST_STORES:
                yield from self._beyond_store(journal, trail.store, seen)


def _is_own_state(journal: AccessJournal, read: CoreEntry, trail: Trail) -> bool:
    """Whether a core reads back what it stored itself, such as a FIFO's counter."""
    if trail.store is None or trail.passages:
        return False
    return journal.core_entry(trail.store).process is read.process


def _reorders(passage: Passage) -> bool:
    access = passage.transfer.access
    return bool(access.padding) or access.run < access.length
