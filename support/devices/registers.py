"""A tile's address space as data. The figures, and their sources, are in `aie2_registers.toml`."""

import functools
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from ..errors import TegulaError
from .npu import WORD_BYTES, Position, TileKind

WORD_MASK = 0xFFFF_FFFF
_ROW_SHIFT, _COLUMN_SHIFT = 20, 25  # Of an address in the array; the rest is an offset in a tile.
OFFSET_MASK = (1 << _ROW_SHIFT) - 1
CONTROLLER_IDS = 15, 26, 27, 29, 30, 31  # The packet id that mlir-aie gives each row's tiles.
LOCK_VALUES = 128  # A BD holds the amounts for its locks in 7 bits, in two's complement.

Role: TypeAlias = Literal[
    "memory", "lock", "bd", "s2mm_control", "mm2s_control", "s2mm_queue", "mm2s_queue",
    "pad_value", "core_control", "processor_bus", "ignored",
]  # fmt: skip


class BitField(NamedTuple):
    word: int
    shift: int
    bits: int

    @property
    def largest(self) -> int:
        return (1 << self.bits) - 1

    @property
    def mask(self) -> int:
        return self.largest << self.shift

    def of(self, word: int) -> int:
        return word >> self.shift & self.largest


@dataclass(frozen=True, eq=False)
class RegisterBank:
    """`count` registers of one layout, each of `words` words, which are `stride` bytes apart."""

    role: Role
    name: str
    offset: int
    count: int = 1
    stride: int = 0
    words: int = 1
    fields: Mapping[str, BitField] = field(default_factory=dict[str, BitField])
    unmodelled: Sequence[str] = ()
    """The fields that must be 0."""

    def offset_of(self, number: int) -> int:
        return self.offset + number * self.stride

    def pack(self, values: Mapping[str, int]) -> list[int]:
        """The words of one register. A field that it lacks may be given as 0."""
        words = [0] * self.words
        for name, value in values.items():
            bits = self.fields.get(name, BitField(0, 0, 0))
            if not 0 <= value <= bits.largest:
                limit = f"holds 0 to {bits.largest}" if bits.bits else "does not exist"
                raise TegulaError(f"has {name} = {value}, but on this tile that field {limit}")
            words[bits.word] |= value << bits.shift
        return words

    def unpack(self, words: Sequence[int]) -> dict[str, int]:
        return {name: bits.of(words[bits.word]) for name, bits in self.fields.items()}


class Register(NamedTuple):
    """A place in the address space: the word `word` of the register `number` of a bank."""

    tile: Position
    bank: RegisterBank
    number: int
    word: int

    def __str__(self) -> str:
        return f"{self.bank.name.replace('#', str(self.number))} of {self.tile}"

    def check(self, value: int) -> None:
        """Refuse a word with bits that mean nothing, or something that is not modelled."""
        own = {name: bits for name, bits in self.bank.fields.items() if bits.word == self.word}
        for name, bits in own.items():
            if name in self.bank.unmodelled and bits.of(value):
                raise TegulaError(f"sets {name} in {self}, which is not modelled")
        if own and (stray := value & ~sum(bits.mask for bits in own.values())):
            word = f"word {self.word} of " if self.bank.words > 1 else ""
            raise TegulaError(f"sets the bits {stray:#x} of {word}{self}, which are in no field")


@dataclass(frozen=True)
class RegisterMap:
    banks: Mapping[Role, RegisterBank]
    ignored: Sequence[RegisterBank]
    """Those of the trace, events, timers and counters, which cannot change a result."""
    unmodelled: Mapping[str, Sequence[int]]
    """Ranges of offsets, by what is there."""


@functools.cache
def _maps() -> dict[TileKind, RegisterMap]:
    text = Path(__file__).with_name("aie2_registers.toml").read_text("utf-8")
    maps: dict[TileKind, RegisterMap] = {}
    kind: TileKind
    for kind, table in dict(tomllib.loads(text)).items():  # pyright: ignore[reportAssignmentType]
        ignored = [
            RegisterBank("ignored", name, start, words=(stop - start) // WORD_BYTES)
            for name, (start, stop) in table.pop("ignored").items()
        ]
        unmodelled, banks = table.pop("unmodelled"), dict[Role, RegisterBank]()
        for role, facts in table.items():
            fields = {name: BitField(*bits) for name, bits in facts.pop("fields", {}).items()}
            banks[role] = RegisterBank(role, fields=fields, **facts)
        maps[kind] = RegisterMap(banks, ignored, unmodelled)
    return maps


def bank_of(kind: TileKind, role: Role) -> RegisterBank:
    return _maps()[kind].banks[role]


def split_address(address: int) -> tuple[Position, int]:
    """An address in the array, as a tile and an offset in it."""
    column, rest = divmod(address, 1 << _COLUMN_SHIFT)
    return Position(column, rest >> _ROW_SHIFT), address & OFFSET_MASK


def register_at(tile: Position, offset: int) -> Register:
    """An offset at which nothing is modelled is refused."""
    where, known = f"{offset:#x} of {tile}", _maps()[tile.kind]
    if offset % WORD_BYTES:
        raise TegulaError(f"addresses {where}, which is not a multiple of {WORD_BYTES}")
    for bank in (*known.banks.values(), *known.ignored):
        size = bank.words * WORD_BYTES
        number, within = divmod(offset - bank.offset, bank.stride or size)
        if 0 <= number < bank.count and within < size:
            return Register(tile, bank, number, within // WORD_BYTES)
    for name, (start, stop) in known.unmodelled.items():
        if start <= offset < stop:
            raise TegulaError(f"addresses {name}, at {where}, which is not modelled")
    raise TegulaError(f"addresses {where}, where no memory or register is modelled")
