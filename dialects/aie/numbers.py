"""Numbers that mlir-aie's later spelling may give as values, where the earlier has attributes."""

from functools import lru_cache
from typing import TypeAlias

from xdsl.dialects import arith
from xdsl.dialects.builtin import I32, ArrayAttr, IntegerAttr, StringAttr, i32
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, opt_prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from ...support.corrections.parser import parse_defined_operand
from ...support.errors import TegulaError

Entry: TypeAlias = int | SSAValue


@lru_cache(maxsize=1024)
def int32(value: int) -> IntegerAttr[I32]:
    if not -(2**31) <= value < 2**32:
        raise TegulaError(f"{value} does not fit 32 bits")
    return IntegerAttr(value, i32, truncate_bits=True)


def constant_of(entry: Entry) -> int | None:
    if isinstance(entry, int):
        return entry
    owner = entry.owner
    if isinstance(owner, arith.ConstantOp) and isa(owner.value, IntegerAttr):
        return owner.value.value.data
    return None


def parse_entry(parser: Parser) -> Entry:
    value = parse_defined_operand(parser)
    return parser.parse_integer(allow_boolean=False) if value is None else value


class Deferring(IRDLOperation):
    """A number that is not a constant is an operand, and `deferred` names its field.

    :meta private:
    """

    dynamic = var_operand_def()
    """Those of its numbers that are given as values, until the sequence is unrolled."""
    deferred = opt_prop_def(ArrayAttr[StringAttr])
    """The field that each of those stands for."""

    @property
    def pending(self) -> dict[str, SSAValue]:
        names = [name.data for name in self.deferred or ()]
        if len(names) != len(self.dynamic):
            raise TegulaError(f"has {len(self.dynamic)} values for {len(names)} fields")
        return dict(zip(names, self.dynamic, strict=True))

    def set_number(self, field: str, number: int) -> None:
        self.properties[field] = int32(number)

    def give(self, field: str, entry: Entry) -> None:
        number = constant_of(entry)
        self.set_number(field, 1 if number is None else number)
        if number is None and isinstance(entry, SSAValue):
            self.operands = [*self.operands, entry]
            self.deferred = ArrayAttr([*(self.deferred or ()), StringAttr(field)])

    def settle(self) -> None:
        """Once the operands have become constants."""
        pending = self.pending
        self.operands = self.operands[: len(self.operands) - len(pending)]
        self.deferred = None
        for field, value in pending.items():
            self.give(field, value)

    def print_entry(self, printer: Printer, field: str, number: int) -> None:
        if field in self.pending:
            printer.print_ssa_value(self.pending[field])
        else:
            printer.print_int(number)
