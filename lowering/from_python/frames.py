"""Questions about the Python code that is being traced, answered from its frames."""

import gc
import inspect
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from types import FrameType, GeneratorType
from typing import Any

import numpy as np
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, StringAttr, UnknownLoc

from ...support.errors import PACKAGES
from . import bytecode

_ROOT = Path(__file__).parents[2]
_NOT_THE_USERS = (*(str(_ROOT / name) for name in PACKAGES), str(Path(np.__file__).parent))
_TRACER = str(Path(__file__).with_name("tracing.py"))


def is_users(file: str) -> bool:
    return not file.startswith(_NOT_THE_USERS) and not file.endswith("contextlib.py")


def users_frames() -> Iterator[FrameType]:
    """From the innermost one to that of the traced function."""
    frame = inspect.currentframe()
    while frame:
        code = frame.f_code
        if (code.co_filename, code.co_name) == (_TRACER, "body"):
            return
        if is_users(code.co_filename):
            yield frame
        frame = frame.f_back


def users_location() -> LocationAttr:
    frame = inspect.currentframe()
    while frame and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    if frame is None:
        return UnknownLoc()
    *_, column, _ = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    file = StringAttr(frame.f_code.co_filename)
    return FileLineColLoc(file, IntAttr(frame.f_lineno), IntAttr((column or 0) + 1))


def _running(frame: FrameType) -> str:
    return bytecode.instruction_at(frame.f_code, frame.f_lasti).opname


def is_starting_a_loop() -> bool:
    """Whether `for` or `yield from` asks for an iterator, rather than a function such as `zip`."""
    frame = next(users_frames(), None)
    return not frame or _running(frame) in ("GET_ITER", "GET_YIELD_FROM_ITER", "FOR_ITER")


def is_in_for_statement() -> bool:
    """Whether one asks for the next item, directly or through nothing but generators."""
    generators: list[FrameType] = []
    for frame in users_frames():
        if _running(frame) not in ("SEND", "RESUME"):  # Those of `yield from`.
            if (body := bytecode.for_body(frame.f_code, frame.f_lasti)) is None:
                return False
            if "YIELD_VALUE" not in body:
                break
        generators.append(frame)
    return not (generators and _is_any_wrapped(generators))


def _is_any_wrapped(generators: list[FrameType]) -> bool:
    """Whether an iterator such as `zip` holds one of them.

    It has no frame, and need not be in a variable, so only the garbage collector can find it.
    """
    held: list[Any] = [x for x in gc.get_referrers(*generators) if type(x) is GeneratorType]
    held = [generator for generator in held if generator.gi_frame in generators]
    holders = gc.get_referrers(*held)
    tuples: list[Any] = [x for x in holders if type(x) is tuple]  # As `zip` and `map` keep theirs.
    if tuples:
        holders += gc.get_referrers(*tuples)
    harmless = GeneratorType, chain, type(iter(()))
    return any(isinstance(x, Iterator) and not isinstance(x, harmless) for x in holders)


def offsets() -> dict[FrameType, int]:
    """Where each of the user's frames is in its bytecode."""
    return {frame: frame.f_lasti for frame in users_frames()}


def is_jumping_out_of_with(entries: Mapping[FrameType, int]) -> bool:
    """Whether `return`, `break` or `continue` ends the `with` that began at these offsets."""
    return any(
        bytecode.jumps_out_of_with(frame.f_code, entries[frame], offset)
        for frame, offset in offsets().items()
        if entries.get(frame, offset) != offset
    )
