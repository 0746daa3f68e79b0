"""Which inputs and outputs of a model are its state, and what a program does with them."""

from collections.abc import Sequence
from dataclasses import dataclass

from .signature import Port


@dataclass(frozen=True)
class Pair:
    """An output that is an input of the next step. It grows along `axis`, or else not at all."""

    output: str
    input: str
    axis: int | None = None


@dataclass(frozen=True)
class StateLayout:
    """What all programs of a model agree on. A `capacity` of 0 sets no limit."""

    pairs: Sequence[Pair]
    capacity: int = 0
    length: str = ""
    """In a file of 0.1.0, the input that has the length. What grows is then at the capacity."""
    past: Sequence[str] = ()
    """The dimensions whose size is the length before a step."""
    total: Sequence[str] = ()
    """Those whose size is the length after it."""
    growing: Sequence[Port] = ()
    """In a file of 0.1.0, the caller's inputs that have such a dimension, as they are declared."""
    model: str = ""
    """A digest of the source, which is the same for any sizes, target and precision."""

    def held(self, inputs: Sequence[Port]) -> list[Port]:
        """Those of a model's inputs that are the state's, in the order of the pairs."""
        ports = {port.name: port for port in inputs}
        return [ports[pair.input] for pair in self.pairs]

    def given(self, inputs: Sequence[Port]) -> list[Port]:
        """Those that its caller gives."""
        held = {self.length, *(pair.input for pair in self.pairs)}
        declared = {port.name: port for port in self.growing}
        return [declared.get(port.name, port) for port in inputs if port.name not in held]

    def returned(self, outputs: Sequence[Port]) -> list[Port]:
        held = {pair.output for pair in self.pairs}
        return [port for port in outputs if port.name not in held]


@dataclass(frozen=True)
class Append:
    """A program takes this input with room along `axis`, and fills it up to the size `length`."""

    input: str
    axis: int
    length: str


@dataclass(frozen=True)
class StateAccess:
    """The parts of the state that a program returns in their own memory. It replaces the rest."""

    appends: Sequence[Append] = ()
    keeps: Sequence[str] = ()
    overwrites: Sequence[str] = ()
    lengths: Sequence[str] = ()
    """After the model's inputs, it takes an empty one of [length, 0] for each of these sizes."""
    growth: int = 0
    """How many positions a program of 0.1.0 appends."""
