"""What generated code and its caller agree on. Saved code relies on it: see `CODE_VERSION`."""

from dataclasses import dataclass

# The functions of the native runtime; `lowering/to_llvm/runtime.py` says what each does.
RUN, CLOCK, RESET, GROW = "tegula.run", "tegula.clock", "tegula.reset", "tegula.grow"

# What it needs of CPython's stable ABI, which has these on every system. Locks need no GIL.
THREAD_API = (
    "PyThread_start_new_thread",
    "PyThread_allocate_lock",
    "PyThread_acquire_lock",
    "PyThread_release_lock",
)

# A script is 64-bit words: the threads to use, the most arguments that a step has, and the steps,
# followed by 0. A step is a kernel's address, the number of its arguments, and the slot of each.
FIRST_STEP = 2

# Functions after the kernels that check an instruction against its meaning. The linker runs them.
PROBE_PREFIX = "probe."

CHECK_BITS = 20  # A failed check returns its number in these bits, and the index in the others.
INDEX_LIMIT = 2 ** (63 - CHECK_BITS) - 1  # An index that is further from 0 is returned as this far.


@dataclass(frozen=True)
class RuntimeCheck:
    """A run-time test that an index is within `extent`. An assertion has its own `message`."""

    place: str | None
    extent: int | str
    """A number, or a size as text."""
    message: str | None = None
