"""Which of a sequence's loads the firmware carries out, and what the commands after one may use."""

from collections.abc import Iterable, Iterator

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation

from .....dialects.aie.array import DeviceOp, device_of
from .....dialects.aie.reconfiguration import DesignLoad, name_of
from .....dialects.aie.resources import BufferOp, Resource
from .....dialects.aie.scratchpad import CreateScratchpadOp
from .....dialects.aie.tasks import Configure, FreeTaskOp
from .....support.ir.rewriting import ops_in
from ..engine.events import fault
from ..engine.hazards import located

_FORCING = "load an empty design in between to reset the array"


def opening_load(commands: Iterable[Operation]) -> DesignLoad | None:
    """The load that comes before anything that touches the array, if there is one."""
    first = next((op for op in commands if not isinstance(op, CreateScratchpadOp)), None)
    return first if isinstance(first, DesignLoad) else None


class LoadHistory:
    """`design` is the one in the array, which the driver has put there if `latest` is None."""

    def __init__(self, design: DeviceOp) -> None:
        self.design = design
        self.latest: DesignLoad | None = None
        self.due: DesignLoad | None = None
        """The load at which the commands have stopped."""
        self._skipped: DesignLoad | None = None
        self._tasks: set[Operation] = set()
        """Those that were configured since the latest load."""

    def skips(self, load: DesignLoad) -> bool:
        """The firmware remembers the last image that it loaded. An expanded load has no image."""
        latest = self.latest
        if latest is None or latest.is_expanded or load.is_expanded:
            return False
        return load.design is self.design

    def record(self, load: DesignLoad) -> None:
        self.design, self.latest, self.due, self._skipped = load.design, load, None, None
        self._tasks.clear()

    def until_due(self, commands: Iterator[Operation]) -> Iterator[Operation]:
        """The commands up to the next load that is carried out."""
        for op in commands:
            if not isinstance(op, DesignLoad):
                if self.latest is None or self._applies(op):
                    yield op
            elif self.skips(op):
                self._skipped = op
            else:
                self.due = op
                return

    def _applies(self, op: Operation) -> bool:
        """Refuses a command that needs what the latest load has taken away."""
        if isinstance(op, Configure):
            self._tasks.add(op)
        for task in (value.owner for value in op.operands):
            if isinstance(task, Configure) and task not in self._tasks:
                if isinstance(op, FreeTaskOp):
                    return False
                note = located(task, "it was configured here, before the load")
                raise fault(op, f"'{op.name}' uses a task whose BDs a load has reset", [note])
        if (own := device_of(op)) is not self.design and (used := next(_resources(op), None)):
            absent = f"@{name_of(own)}, which is not loaded"
            raise fault(op, f"'{op.name}' uses {used.title} in {absent}")
        return True

    @property
    def notes(self) -> list[str]:
        """For the message of a fault."""
        if self.latest is None:
            return []
        notes = [located(self.latest, f"the array has @{name_of(self.design)}, loaded here")]
        if self._skipped:
            skipped = f"the firmware skipped this load, since that design was there; {_FORCING}"
            notes.append(located(self._skipped, skipped))
        return notes


def _resources(command: Operation) -> Iterator[Resource]:
    """The buffers and locks that it uses, as values or by name."""
    for op in command.walk():
        yield from (x.owner for x in op.operands if isinstance(x.owner, Resource))
        if isinstance(symbol := op.get_attr_or_prop("buffer"), SymbolRefAttr):
            buffers = ops_in(device_of(op), BufferOp)
            yield from (x for x in buffers if x.sym_name == symbol.root_reference)
