"""The instructions by name: Tegula's own, and those that users have registered."""

from collections.abc import Iterable

from ....support.errors import TegulaError, unknown
from .record import Instruction

_OWN: dict[str, Instruction] = {}
_USERS: dict[str, Instruction] = {}

# The names of the first release, which no user can have had. Never add to them: any later name of
# Tegula's gives way to a user's, and is then written with the prefix.
_RESERVED = frozenset({
    "dot.i8", "dot.i8.ui8", "dot.ui8.i8", "dot.i16", "dot.bf16",
    "mac.i8", "mac.bf16", "mac.bf16.bfp16", "round.bfp16",
})  # fmt: skip
_DISPLACED = "tegula-"


def _with_brackets(instruction: Instruction) -> list[Instruction]:
    return [instruction, *(x for registers in instruction.registers for x in registers.brackets)]


def provide(instructions: Iterable[Instruction]) -> None:
    """Add Tegula's own. The driver does this, since the back ends are built on the dialects."""
    _OWN.update((x.name, x) for each in instructions for x in _with_brackets(each))


def register_instruction(instruction: Instruction) -> None:
    """Add a user's, in the place of any earlier one of theirs with that name."""
    theirs = [each for each in _with_brackets(instruction) if not is_own(each)]
    for each in theirs:
        if each.name in _RESERVED or each.name.startswith(_DISPLACED):
            raise TegulaError(f"cannot register '{each.name}': that name is Tegula's own")
        if each.meaning is not None:
            _ = each.nest  # A mistake in the record shows here, not at its first use.
    _USERS.update((each.name, each) for each in theirs)


def is_own(instruction: Instruction) -> bool:
    return _OWN.get(instruction.name) is instruction


def name_of(instruction: Instruction) -> str:
    """What the IR calls it."""
    is_displaced = is_own(instruction) and instruction.name in _USERS
    return _DISPLACED + instruction.name if is_displaced else instruction.name


def known_instructions() -> list[Instruction]:
    return [*_USERS.values(), *_OWN.values()]


def instruction_memories() -> set[str]:
    """The names of the memories that any instruction's operands are in."""
    operands = (operand for each in known_instructions() for operand in each.operands)
    return {operand.memory_name for operand in operands if operand.memory_name}


def find_instruction(name: str) -> Instruction | None:
    return _USERS.get(name) or _OWN.get(name.removeprefix(_DISPLACED))


def instruction_named(name: str) -> Instruction:
    if found := find_instruction(name):
        return found
    error = unknown("instruction", name, map(name_of, known_instructions()))
    raise TegulaError(error.message, notes=["if it is yours, load the file that registers it"])
