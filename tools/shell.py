"""What both commands do around their work: errors become messages and exit statuses."""

import argparse
import errno
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from ..support.errors import DesignFault, TegulaError, crash
from ..support.versions import version
from .interrupts import interruptible

DONE, FAILED, DESIGN_FAULT, INTERRUPTED = 0, 1, 3, 130  # argparse exits with 2.
_DISK_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_ALLOCATIONS_PER_COLLECTION = (
    200_000  # At Python's 700, a compile spends a fifth of its time there.
)


def guarded(work: Callable[[], int], extensions: Sequence[str]) -> int:
    """Load the user's extensions and do the work."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")  # A pipe's encoding may lack a name's letters.
    try:
        from ..driver.extensions import load_extension  # Not before `--help` has had its turn.

        with interruptible(INTERRUPTED):
            for extension in extensions:
                load_extension(extension)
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


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise argparse.ArgumentTypeError(f"'{text}' needs a name, '=' and a value")
    return name, value


def natural(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    if int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text} is too large")
    return int(text)


def positive(text: str) -> int:
    if natural(text) == 0:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def dimension(text: str) -> tuple[str, int]:
    name, size = assignment(text)
    return name, natural(size)


def add_dim_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dim",
        type=dimension,
        action="append",
        default=[],
        metavar="NAME=N",
        help="the size of one of an ONNX model's named dimensions",
    )


def add_cpu_option(parser: argparse.ArgumentParser) -> None:
    help = "build for this CPU, such as x86-64-v3, apple-m1 or x86-64-windows; default: the host"
    parser.add_argument("--cpu", metavar="NAME", help=help)


def add_cluster_option(parser: argparse.ArgumentParser) -> None:
    help = "TOML with simulated devices and their links, to divide mixtures of experts among"
    parser.add_argument("--cluster", metavar="FILE", help=help)


def add_load_option(parser: argparse.ArgumentParser) -> None:
    help = "a Python file or module with passes, patterns, operators or dialects"
    parser.add_argument("--load", action="append", default=[], metavar="FILE.py", help=help)


class Version(argparse.Action):
    """Like argparse's own, but it looks the version up only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"{parser.prog} {version()}")
        parser.exit()
