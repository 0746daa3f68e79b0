"""The buffers of a program as plain data: where each lies, and what it holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ...support.maths.stream_ordering import HOST
from ...support.sizes import Size, evaluated, is_static, larger
from ...support.tensors.elements import I64, TensorSpec

ArenaKey: TypeAlias = tuple[str, int | str, str]  # The `kind`, `where` and `device` of its slots.


@dataclass(frozen=True)
class Slot:
    """A buffer, which starts `offset` bytes into some memory. Its `kind` says what `where` is:

    - `input`, `constant`: its number among those.
    - `arena`: the device whose arena it is in.
    - `fresh`: the first slot in memory that each run allocates for that slot, as for an output.
    - `stacked`: the size from data that its arena waits for, or "". It lies `above` other slots.
    - `view`: an earlier slot. A static view of a static buffer has the kind of that instead.
    - `size`: a name. This is no buffer: in place of an address, kernels get that size.

    Its `device` is the host, unless it is in the memory of an `Accelerator`. A constant is the
    host's, and is uploaded if a device uses it.
    """

    spec: TensorSpec
    kind: Literal["input", "constant", "arena", "fresh", "stacked", "view", "size"]
    where: int | str
    offset: int = 0
    above: tuple[int, ...] = ()
    device: str = HOST

    @staticmethod
    def of_size(name: str) -> "Slot":
        return Slot(TensorSpec((), I64), "size", name)

    def spec_at(self, sizes: Mapping[str, int]) -> TensorSpec:
        spec = self.spec
        return spec if spec.is_static else spec.reshaped(evaluated(x, sizes) for x in spec.shape)

    @property
    def arena(self) -> ArenaKey:
        return self.kind, self.where, self.device

    @property
    def end(self) -> int:
        return self.offset + self.spec.nbytes

    @property
    def sizes(self) -> tuple[int, ...]:
        if self.kind == "size":
            return (Size.named(str(self.where)),)
        return *self.spec.shape, self.offset

    @property
    def is_static(self) -> bool:
        return self.kind not in ("stacked", "view") and is_static(*self.sizes)


def arena_sizes(slots: Sequence[Slot]) -> dict[str, int]:
    """In bytes, by device. Stacked buffers are not counted."""
    sizes: dict[str, int] = {}
    for slot in (slot for slot in slots if slot.kind == "arena"):
        sizes[str(slot.where)] = larger(slot.end, sizes.get(str(slot.where), 0))
    return sizes


def sources_of(slots: Sequence[Slot]) -> list[int | None]:
    """For each slot, the one that it is a view of, if that may lie elsewhere in each run."""
    firsts: dict[tuple[str, int | str], int] = {}
    sources: list[int | None] = []
    for number, slot in enumerate(slots):
        if slot.kind in ("input", "fresh"):
            first = firsts.setdefault((slot.kind, slot.where), number)
            sources.append(None if first == number else first)
        else:
            sources.append(int(slot.where) if slot.kind == "view" else None)
    return sources


def root_slot(slots: Sequence[Slot], number: int) -> Slot:
    """That which says whose memory it is."""
    while slots[number].kind == "view":
        number = int(slots[number].where)
    return slots[number]
