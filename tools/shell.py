"""What both commands do around their work: errors become messages and exit statuses."""

import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ..support.errors import DesignFault, TegulaError, crash
from .interrupts import interruptible

DONE, FAILED, DESIGN_FAULT, INTERRUPTED = 0, 1, 3, 130  # argparse exits with 2.
_DISK_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
# At Python's own 700, a compile spends a fifth of its time collecting garbage.
_ALLOCATIONS_PER_COLLECTION = 200_000


def load(reference: str) -> None:
    """What `--load` names: Python, or a file of PDL patterns."""
    from ..driver.extensions import PATTERNS_SUFFIX, load_extension

    if Path(reference).suffix == PATTERNS_SUFFIX:
        from ..driver.pattern_files import load_patterns

        load_patterns(Path(reference))
    else:
        load_extension(reference)


def guarded(work: Callable[[], int], extensions: Sequence[str]) -> int:
    """Load the user's extensions and do the work."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    if not extensions:  # Only the last collection may close a file that one has left open.
        atexit.register(gc.freeze)  # Collecting at exit takes a fifth of a short command's time.
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")  # A pipe's encoding may lack a name's letters.
    try:
        with interruptible(INTERRUPTED):
            for extension in extensions:
                load(extension)
            status = work()
            sys.stdout.flush()
    except TegulaError as error:
        print(error, file=sys.stderr)
        return DESIGN_FAULT if isinstance(error, DesignFault) else FAILED
    except MemoryError:
        print("error: there is not enough memory", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # The reader has what it wants.
        _drop_output()
        return DONE
    except Exception as error:  # From a user's operator or dialect, or else a fault of ours.
        if isinstance(error, OSError) and error.errno in _DISK_FULL:
            print(TegulaError(f"cannot write: {error.strerror}", error.filename), file=sys.stderr)
            _drop_output()
        else:
            print(crash("the program", error), file=sys.stderr)
        return FAILED
    return status


def _drop_output() -> None:
    """Keep Python from failing again when it flushes at exit."""
    with suppress(io.UnsupportedOperation):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
