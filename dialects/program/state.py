"""Which inputs and outputs of a model are its state, and which of their axes grow."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...support.tensors.elements import I64
from .signature import Port

APPENDED = "tegula.growth"  # Of a module: how many positions a run appends to the state.


@dataclass(frozen=True)
class Pair:
    """An output that is an input of the next step. It grows along `axis`, or else not at all."""

    output: str
    input: str
    axis: int | None = None


@dataclass(frozen=True)
class StateLayout:
    """A program has the `capacity` for each dimension that grows, and one more input, `length`."""

    pairs: Sequence[Pair]
    capacity: int = 0
    length: str = ""
    past: Sequence[str] = ()
    """The dimensions whose size is the length before a step."""
    total: Sequence[str] = ()
    """Those whose size is the length after it."""
    growing: Sequence[Port] = ()
    """The inputs that have such a dimension and are not of the state, as they are declared."""
    model: str = ""
    """A digest of the source, which is the same for any sizes, target and precision."""

    def at_capacity(self, inputs: Sequence[Port]) -> list[Port]:
        """A program's inputs, given those that its source declares."""
        sizes = dict.fromkeys((*self.past, *self.total), self.capacity)
        ports = [port.given(sizes) for port in inputs]
        return [*ports, Port(self.length, (), I64)] if sizes else ports

    def given(self, inputs: Sequence[Port]) -> list[Port]:
        """Those of a program's inputs that its caller gives."""
        held = {self.length, *(pair.input for pair in self.pairs)}
        declared = {port.name: port for port in self.growing}
        return [declared.get(port.name, port) for port in inputs if port.name not in held]

    def returned(self, outputs: Sequence[Port]) -> list[Port]:
        held = {pair.output for pair in self.pairs}
        return [port for port in outputs if port.name not in held]
