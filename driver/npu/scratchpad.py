"""The words that the host puts in the scratchpad, from the inputs of a run."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Operation

from ...dialects.aie.scratchpad import (
    DROPPED_BITS,
    ReadParameterOp,
    ScratchpadParameterOp,
    UpdateFromScratchpadOp,
    parameters_in,
)
from ...dialects.aie.sequence import SequenceOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in

_WORD_BITS = 32


class Scratchpad:
    """A parameter goes by its name, and a word without one as `scratchpad0`, `scratchpad1`, ..."""

    def __init__(self, sequence: SequenceOp) -> None:
        module = sequence.get_toplevel_object()
        assert isinstance(module, Operation)
        self._users: dict[int, Operation] = {
            op.state_table_idx.value.data: op for op in ops_in(module, UpdateFromScratchpadOp)
        }
        self._users.update(enumerate(parameters_in(module)))
        self.names = {
            word: op.sym_name.data if isinstance(op, ScratchpadParameterOp) else f"scratchpad{word}"
            for word, op in self._users.items()
        }
        self._for_cores = {op.parameter.string_value() for op in ops_in(module, ReadParameterOp)}

    def word(self, inputs: Mapping[str, Any], position: int) -> int:
        name, user = self.names[position], self._users[position]
        if name not in inputs:
            raise error_at(user, f"{name} is a word of the scratchpad, and needs a value")
        shift = DROPPED_BITS if name in self._for_cores else 0
        type = user.type if isinstance(user, ScratchpadParameterOp) else IntegerType(_WORD_BITS)
        if not isinstance(type, IntegerType):
            try:
                number = np.array(float(inputs[name]), element_of(type).dtype)
            except (TypeError, ValueError):
                raise TegulaError(f"{name} must be a number, but is {inputs[name]!r}") from None
            return int(number.view(np.uint16)) << shift
        bits = min(type.bitwidth, _WORD_BITS - shift)
        least, most = 0 if bits < type.bitwidth else -(1 << bits - 1), (1 << bits) - 1
        text = str(inputs[name])
        if not re.fullmatch(r"-?\d{1,18}", text) or not least <= int(text) <= most:
            notes = [f"a core gets {bits} bits of a parameter"] if bits < type.bitwidth else []
            problem = f"{name} must be an integer from {least} to {most}, but is {inputs[name]!r}"
            raise TegulaError(problem, notes=notes)
        return (int(text) & most) << shift
