"""Says where an element of an output came from: the transfers that moved it, back to its source."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...backends.npu.simulator.engine.hazards import located
from ...backends.npu.simulator.engine.journal import AccessJournal, CoreEntry, Passage, Trail
from ...backends.npu.simulator.engine.memory import Memory
from ...support.errors import TegulaError, out_of_range, unknown
from ...support.tensors.elements import TensorSpec

_MOST_OPERANDS = 4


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
        return [*map(self._passage, trail.passages), *self._store(self._journal, trail)]

    def _passage(self, passage: Passage, subject: str = "it") -> str:
        transfer, position, address = passage
        memory, bd = transfer.access.memory, f"BD {transfer.bd} of {transfer.channel}"
        if address is None:
            what = "padding" if position >= 0 else "a packet's header"
            return located(transfer.op, f"{bd} sent {subject} as {what}")
        unit, size = ("element", self._sizes[memory]) if memory in self._sizes else ("byte", 1)
        deed = f"wrote {subject} to" if transfer.is_write else f"read {subject} from"
        where = f"{unit} {address // size} of {memory.title}"
        within = f"{unit} {position // size} of the transfer"
        return located(transfer.op, f"{bd} {deed} {where} ({within})")

    def _store(self, journal: AccessJournal, trail: Trail) -> Iterator[str]:
        """What a core computes cannot be followed, so this goes on from the start of each read."""
        if trail.store is None:
            return
        store = journal.entries[trail.store]
        assert isinstance(store, CoreEntry)
        yield located(store.op, f"{store.process.title} stored it there")
        reads = {read.memory: (n, read) for n, read in journal.reads_beside(trail.store).items()}
        for number, read in list(reads.values())[:_MOST_OPERANDS]:
            operand = journal.trail(read.memory, read.bytes.start, number)
            if operand.passages:
                yield located(read.op, f"while it held the same locks, it read {read.memory.title}")
                yield self._passage(operand.passages[-1], "the start of that")
