"""The entry for each op that a launch may hold."""

from . import arithmetic, control, instructions, lanes, memory
from .frame import Entry

ENTRIES: dict[str, Entry] = {
    **arithmetic.ENTRIES,
    **memory.ENTRIES,
    **lanes.ENTRIES,
    **control.ENTRIES,
    **instructions.ENTRIES,
}
