"""The barrier, and the loops whose iterations wait at it."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from ...support.errors import TegulaError
from ...support.ir.rewriting import ops_in
from .loops import ForOp, loops_around


@irdl_op_definition
class BarrierOp(IRDLOperation):
    """`tile.barrier threads`: the loops around it that have these bindings wait here.

    All their iterations reach it before any goes on, so one may read what another wrote before it.
    An iteration that such a loop's own condition skips takes no part.
    """

    name = "tile.barrier"
    among = prop_def(ArrayAttr[StringAttr])
    """`bindings` as they are stored."""
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())  # No access may move across it.

    def __init__(self, bindings: Sequence[str]) -> None:
        super().__init__()
        self.bindings = bindings

    @property
    def bindings(self) -> Sequence[str]:
        """The bindings whose loops wait here. They may be set."""
        return [name.data for name in self.among]

    @bindings.setter
    def bindings(self, names: Sequence[str]) -> None:
        self.among = ArrayAttr([StringAttr(name) for name in dict.fromkeys(names)])

    @property
    def nest(self) -> list[ForOp]:
        """The outermost loop that waits here, and all loops from there down to the barrier."""
        return list(dropwhile(lambda x: x.binding not in self.bindings, loops_around(self)))

    @property
    def waiting(self) -> list[ForOp]:
        """The loops whose iterations wait here, outermost first."""
        return [loop for loop in loops_around(self) if loop.binding in self.bindings]

    def verify_(self) -> None:
        if not self.bindings:
            raise TegulaError("needs a binding, to say which loops wait at it")
        for name in self.bindings:
            if not any(loop.binding == name for loop in self.waiting):
                raise TegulaError(f"waits for '{name}', but no loop around it is bound to that")
        for loop in loops_around(self):
            if loop.vector or loop.instruction:
                how = "as vectors" if loop.vector else "as one instruction"
                raise TegulaError(f"is in '{loop.label.data}', which runs {how}")
        self._verify_uniform()

    def _verify_uniform(self) -> None:
        """Every iteration that waits must reach it equally often."""
        outermost, *inner = self.nest
        uniform = {loop.index for loop in inner if not loop.bind}
        for loop, held in zip([outermost, *inner], [*inner, self], strict=True):
            if held.parent_op() is not loop:
                raise TegulaError(f"may have only loops between it and '{outermost.label.data}'")
        for loop in (loop for loop in inner if loop.binding not in self.bindings):
            label = loop.label.data
            if loop.binding:
                raise TegulaError(f"is in '{label}', so it must wait for '{loop.binding}' too")
            if any(x not in uniform and outermost.is_ancestor(x.owner) for x in loop.indices):
                reason = f"the condition of '{label}' may differ between them"
                raise TegulaError(f"must be reached by all iterations that wait, but {reason}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.bindings, printer.print_identifier_or_string_literal)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        read = parser.parse_identifier_or_str_literal
        op = cls(parser.parse_comma_separated_list(parser.Delimiter.NONE, read))
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


def holds_barrier(op: Operation) -> bool:
    """Of either kind."""
    return any(inner.name in (BarrierOp.name, "gpu.barrier") for inner in op.walk())


def barriers_of(loop: ForOp) -> list[BarrierOp]:
    """Those at which the iterations of this loop wait for each other."""
    if loop.binding is None:
        return []
    return [barrier for barrier in ops_in(loop, BarrierOp) if loop.binding in barrier.bindings]


def waiting_around(loop: ForOp) -> list[ForOp]:
    """The outer loops that wait at a barrier in `loop`. Their iterations go through it together."""
    bound = [outer for outer in loops_around(loop) if outer.bind]
    names = {x for op in ops_in(loop, BarrierOp) for x in op.bindings} if bound else set[str]()
    return [outer for outer in bound if outer.binding in names]
