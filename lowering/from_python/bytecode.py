"""Control flow and liveness in CPython's bytecode, which a function has even without a source file.

An offset is in bytes, as a frame's `f_lasti` is. A position counts instructions.
"""

import dis
import functools
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from types import CodeType
from typing import Any, cast

# Prefixes of the names of instructions.
_JUMPS = "JUMP_FORWARD", "JUMP_BACKWARD"
_EXITS = "RETURN_", "RAISE_", "RERAISE"
_WITHOUT_EFFECT = "NOP", "EXTENDED_ARG", "NOT_TAKEN", "PRECALL"
_WRITES = "STORE_FAST", "STORE_DEREF", "DELETE_FAST", "DELETE_DEREF"
_LOOP_EPILOGUE = "JUMP_", "EXTENDED_ARG", "END_FOR", "POP_TOP", "POP_ITER"
_COLLECTING = "LIST_APPEND", "SET_ADD", "MAP_ADD"

# The instructions with which the handler of a `with` clears the stack.
_HANDLER_POPS = 5 if "LOAD_SPECIAL" in dis.opmap else 4


@functools.lru_cache
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _position(code: CodeType, offset: int) -> int:
    """Of the instruction that this byte belongs to."""
    return bisect_right(_instructions(code), offset, key=lambda x: x.offset) - 1


def instruction_at(code: CodeType, offset: int) -> dis.Instruction:
    return _instructions(code)[_position(code, offset)]


def is_live(code: CodeType, offset: int, name: str) -> bool:
    """Whether the code from here on may read this variable before it assigns to it again."""
    if name not in (*code.co_varnames, *code.co_cellvars):
        return True
    waiting, seen = [_position(code, offset)], set[int]()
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
        if not instruction.opname.startswith(_EXITS + _JUMPS):
            waiting.append(position + 1)
    return False


def for_body(code: CodeType, offset: int) -> list[str] | None:
    """Its instructions' names, if a `for` statement takes an item here. A comprehension is none."""
    if (head := instruction_at(code, offset)).opname != "FOR_ITER":
        return None
    loop = _instructions(code)[_position(code, offset) : _position(code, head.argval)]
    names = [instruction.opname for instruction in loop]
    last = next(name for name in reversed(names) if not name.startswith(_LOOP_EPILOGUE))
    return None if last in _COLLECTING else names


def jumps_out_of_with(code: CodeType, entry: int, departure: int) -> bool:
    """Whether a `with` that was entered at one offset is left by a jump at the other.

    Each way out has its own call of `__exit__`. It is a jump if other code follows that than
    follows the statement, which is where the statement's handler goes on after an exception.
    """
    instructions, call = _instructions(code), _position(code, departure)
    first = instructions[_position(code, entry) + 1].offset
    table = cast(Any, dis.Bytecode(code)).exception_entries
    handlers = [_position(code, x.target) for x in table if x.start <= first < x.end]
    if not handlers or instructions[handlers[0] + 1].opname != "WITH_EXCEPT_START":
        return False
    passed = [x for x in instructions[:call] if not x.opname.startswith(_WITHOUT_EFFECT)][-3:]
    if any((x.opname, x.argval) != ("LOAD_CONST", None) for x in passed):
        return False  # This is not the call `__exit__(None, None, None)`.
    is_swallowed = next(x for x in instructions[handlers[0] :] if x.opname.endswith("IF_TRUE"))
    usual, taken = _path(code, _position(code, is_swallowed.argval)), _path(code, call)
    after_call, after_handler = islice(taken, 2, None), islice(usual, _HANDLER_POPS, None)
    for ours, theirs in zip(after_call, after_handler, strict=False):
        if ours is theirs:
            break
        if _meaning(ours) != _meaning(theirs):  # The compiler copies short blocks.
            return True
    return False


def _path(code: CodeType, position: int) -> Iterator[dis.Instruction]:
    """The instructions that run from here on if no conditional jump is taken, each once."""
    seen = set[int]()
    while position not in seen:
        seen.add(position)
        instruction = _instructions(code)[position]
        is_jump = instruction.opname.startswith(_JUMPS)
        position = _position(code, instruction.argval) if is_jump else position + 1
        if not (is_jump or instruction.opname.startswith(_WITHOUT_EFFECT)):
            yield instruction
        if instruction.opname.startswith(_EXITS):
            return


def _meaning(instruction: dis.Instruction) -> tuple[str, str]:
    """Copies of a load differ in whether they check the variable, or borrow its reference."""
    name = instruction.opname.replace("_CHECK", "").replace("_BORROW", "")
    return name, repr(instruction.argval)
