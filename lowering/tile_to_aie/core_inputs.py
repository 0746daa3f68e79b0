"""The values that a program does not define, and that each core supplies in its own way.

Problem sizes and a core's place are among them, so that kernels and cores can share a program.
"""

from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.ir import Block, SSAValue

from ...support.ir.ir_types import memref_type
from ...support.tensors.elements import TensorSpec


@dataclass(frozen=True)
class Own:
    """A part of the core's own memory, which all its programs share."""

    offset: int
    spec: TensorSpec


@dataclass(frozen=True)
class Coordinate:
    """The core's column or row."""

    axis: str


@dataclass(frozen=True)
class Parameter:
    """A number that the runtime sequence sends."""

    slot: int


Input: TypeAlias = int | Own | Coordinate | Parameter


class Inputs:
    """One value for each input of a configuration's programs, so that equal programs look equal."""

    def __init__(self) -> None:
        self._block, self._values = Block(), dict[Input, SSAValue]()
        self.meanings: dict[SSAValue, Input] = {}

    def value_of(self, meaning: Input) -> SSAValue:
        if meaning not in self._values:
            if isinstance(meaning, int):
                self._block.add_op(constant := arith.ConstantOp(IntegerAttr(meaning, IndexType())))
                value = constant.result
            else:
                type = memref_type(meaning.spec) if isinstance(meaning, Own) else IndexType()
                value = self._block.insert_arg(type, len(self._block.args))
            self._values[meaning], self.meanings[value] = value, meaning
        return self._values[meaning]
