"""Questions about the Python code that is being traced, answered from its frames."""

import ast
import dis
import functools
import inspect
import linecache
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType

import numpy as np
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, StringAttr, UnknownLoc

from ...support.errors import PACKAGES

_ROOT = Path(__file__).parents[2]
_NOT_THE_USERS = (*(str(_ROOT / name) for name in PACKAGES), str(Path(np.__file__).parent))
_TRACER = str(Path(__file__).with_name("tracing.py"))

# Prefixes of the names of CPython's instructions.
_ENDS_OF_BLOCKS = "RETURN_", "RAISE_", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD"
_WRITES = "STORE_FAST", "STORE_DEREF", "DELETE_FAST", "DELETE_DEREF"
_LOOP_EPILOGUE = "JUMP_", "EXTENDED_ARG", "END_FOR", "POP_TOP", "POP_ITER"
_COLLECTING = "LIST_APPEND", "SET_ADD", "MAP_ADD"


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


@functools.lru_cache
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _position(code: CodeType, offset: int) -> int:
    """Of the instruction that this byte belongs to."""
    return sum(instruction.offset <= offset for instruction in _instructions(code)) - 1


def _running(frame: FrameType) -> dis.Instruction:
    return _instructions(frame.f_code)[_position(frame.f_code, frame.f_lasti)]


def is_live(frame: FrameType, name: str) -> bool:
    """Whether the frame may read this variable before it assigns to it again."""
    code = frame.f_code
    if name not in (*code.co_varnames, *code.co_cellvars):
        return True
    waiting, seen = [_position(code, frame.f_lasti)], set[int]()
    while waiting:
        if (position := waiting.pop()) in seen:
            continue
        seen.add(position)
        instruction = _instructions(code)[position]
        if instruction.opcode in (*dis.haslocal, *dis.hasfree):
            # Since Python 3.13, one instruction may stand for two, as STORE_FAST_LOAD_FAST does.
            is_pair = instruction.opname.count("FAST") == 2
            names: tuple[str, ...] = instruction.argval if is_pair else (instruction.argval,)
            if name in names:
                is_read = name != names[0] and "LOAD" in instruction.opname
                if is_read or not instruction.opname.startswith(_WRITES):
                    return True
                continue
        if instruction.opcode in dis.hasjrel:
            waiting.append(_position(code, instruction.argval))
        if not instruction.opname.startswith(_ENDS_OF_BLOCKS):
            waiting.append(position + 1)
    return False


def is_starting_a_loop() -> bool:
    """Whether `for` or `yield from` asks for an iterator, rather than a function such as `zip`."""
    frame = next(users_frames(), None)
    return not frame or _running(frame).opname in ("GET_ITER", "GET_YIELD_FROM_ITER", "FOR_ITER")


def is_in_for_statement() -> bool:
    """Whether one asks for the next item, perhaps through generators. A comprehension is none."""
    plain = (x for x in users_frames() if not x.f_code.co_flags & inspect.CO_GENERATOR)
    if (frame := next(plain, None)) is None:
        return True
    if (running := _running(frame)).opname != "FOR_ITER":
        return False
    body = _instructions(frame.f_code)[: _position(frame.f_code, running.argval)]
    last = next(x for x in reversed(body) if not x.opname.startswith(_LOOP_EPILOGUE))
    return last.opname not in _COLLECTING


def jump_out_of_with() -> str | None:
    """The `return`, `break` or `continue` in the `with` that starts, if its source is known."""
    if (frame := next(users_frames(), None)) is None:
        return None
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    return _jumps_by_line(source).get(frame.f_lineno)


@functools.lru_cache(maxsize=8)
def _jumps_by_line(source: str) -> dict[int, str]:
    try:
        statements = [x for x in ast.walk(ast.parse(source)) if isinstance(x, ast.With)]
    except SyntaxError:  # The file has been edited since it was imported.
        return {}
    return {
        line: jump
        for statement in statements
        for jump in _jumps_out_of(statement, (ast.Return, ast.Break, ast.Continue))
        for line in range(statement.lineno, max(statement.body[0].lineno, statement.lineno + 1))
    }


def _jumps_out_of(node: ast.AST, kinds: tuple[type[ast.stmt], ...]) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, kinds):
            yield type(child).__name__.lower()
        elif not isinstance(child, ast.expr | ast.FunctionDef):
            is_loop = isinstance(child, ast.For | ast.While)
            yield from _jumps_out_of(child, (ast.Return,) if is_loop else kinds)
