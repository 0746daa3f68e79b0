"""The scratchpad: words that the host sets for each dispatch, for cores to read and BDs to add."""

from typing import Self

from xdsl.dialects.builtin import (
    I64,
    BFloat16Type,
    FlatSymbolRefAttr,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    StringAttr,
    SymbolNameConstraint,
    SymbolRefAttr,
)
from xdsl.ir import Operation, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    attr_def,
    irdl_op_definition,
    opt_attr_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasAncestor, HasParent, SymbolOpInterface
from xdsl.utils.hints import isa

from ...support.devices.npu import WORD_BYTES
from ...support.errors import TegulaError, suggestion, unknown
from .array import CoreOp, device_of
from .raw import RawWrite
from .raw_ops import Addressed
from .sequence import Command

SCRATCHPAD_WORDS = 32
DROPPED_BITS = 2
"""The firmware clears the low bits of what it writes, so a core's parameter is stored shifted."""

_FUNCTIONS = "mul", "incr", "decr"


@irdl_op_definition
class ScratchpadParameterOp(IRDLOperation):
    """Names a word of the scratchpad, for all designs of the file. It is an input of a run."""

    name = "aiex.scratchpad_parameter"
    sym_name = prop_def(SymbolNameConstraint())
    type = prop_def(TypeAttribute)
    traits = traits_def(HasParent(ModuleOp), SymbolOpInterface())
    assembly_format = "$sym_name `:` $type attr-dict"

    def verify_(self) -> None:
        is_integer = isa(self.type, IntegerType) and self.type.bitwidth <= 32
        if not is_integer and not isinstance(self.type, BFloat16Type):
            raise TegulaError(f"must be bf16 or an integer of up to 32 bits, but is {self.type}")
        if self.attributes:
            raise TegulaError(f"has '{next(iter(self.attributes))}', which is not modelled")
        if self.word >= SCRATCHPAD_WORDS:
            raise TegulaError(f"is parameter {self.word + 1}, of at most {SCRATCHPAD_WORDS}")

    @property
    def word(self) -> int:
        """Its position in the scratchpad."""
        return parameters_in(self.parent_op()).index(self)


def parameters_in(module: Operation | None) -> list[ScratchpadParameterOp]:
    ops = module.regions[0].ops if module else ()
    return [op for op in ops if isinstance(op, ScratchpadParameterOp)]


def parameter_named(symbol: SymbolRefAttr, user: Operation) -> ScratchpadParameterOp:
    known = {op.sym_name.data: op for op in parameters_in(device_of(user).parent_op())}
    if (name := symbol.root_reference.data) not in known:
        what = f"no '{ScratchpadParameterOp.name}' of this file"
        raise TegulaError(f"names {symbol}, which is {what}{suggestion(name, known)}")
    return known[name]


@irdl_op_definition
class ReadParameterOp(IRDLOperation):
    """Gives a core a parameter of the scratchpad. The core starts once the sequence has sent it."""

    name = "aiex.read_scratchpad_parameter"
    parameter = prop_def(FlatSymbolRefAttr)
    result = result_def()
    traits = traits_def(HasAncestor(CoreOp))
    assembly_format = "$parameter `:` type($result) attr-dict"

    def verify_(self) -> None:
        if (declared := parameter_named(self.parameter, self).type) != self.result.type:
            raise TegulaError(f"gives {self.result.type}, but {self.parameter} is {declared}")


@irdl_op_definition
class SyncParametersOp(Command):
    """Sends the cores their parameters, and lets them start.

    A sequence without one does so first of all, so put one after any `aiex.npu.load_pdi`.
    """

    name = "aiex.sync_scratchpad_parameters_from_host"
    assembly_format = "attr-dict"


@irdl_op_definition
class CreateScratchpadOp(Command):
    """Fetches `size` bytes of the scratchpad from the host."""

    name = "aiex.npu.create_scratchpad"
    size = attr_def(IntegerAttr)
    usage_type = opt_attr_def(IntegerAttr)
    assembly_format = "attr-dict"

    def verify_(self) -> None:
        size, most = self.size.value.data, SCRATCHPAD_WORDS * WORD_BYTES
        if size % WORD_BYTES or not 0 < size <= most:
            raise TegulaError(f"needs a size in whole words, up to {most} bytes, but has {size}")
        if self.usage_type:
            raise TegulaError("needs a usage_type of 0")


@irdl_op_definition
class UpdateFromScratchpadOp(Addressed):
    """Adds to the 48 bits at an address, and clears the lowest two.

    What it adds is the word `state_table_idx` plus `func_arg`, or with `<mul>` times it, or with
    `<decr>` less it. The address is given as for `aiex.npu.write32`, and is of memory or of the
    address field of a ShimTile's BD.
    """

    name = "aiex.npu.update_from_scratchpad"
    function = opt_prop_def(StringAttr)
    addend = opt_prop_def(IntegerAttr[I64])
    """What it adds, once the host's words are known."""
    state_table_idx = attr_def(IntegerAttr)
    func_arg = opt_attr_def(IntegerAttr)

    def writes(self) -> list[RawWrite]:
        """The two words, of which no bit is known before the run."""
        return self.at_address([0, 0], mask=0)

    def apply(self, word: int) -> int:
        """What it adds if the scratchpad has `word`."""
        argument = self.func_arg.value.data if self.func_arg else 0
        results = {"mul": word * argument, "incr": word + argument, "decr": word - argument}
        return results[self.function.data if self.function else "incr"]

    def verify_(self) -> None:
        Addressed.verify_(self)
        if self.function and self.function.data not in _FUNCTIONS:
            raise unknown("function", self.function.data, _FUNCTIONS)
        if not 0 <= (word := self.state_table_idx.value.data) < SCRATCHPAD_WORDS:
            raise TegulaError(f"reads word {word} of a scratchpad of at most {SCRATCHPAD_WORDS}")

    def print(self, printer: Printer) -> None:
        if self.function:
            printer.print_string(f"<{self.function.data}>")
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls.create()
        if parser.parse_optional_punctuation("<"):
            op.function = StringAttr(parser.parse_identifier())
            parser.parse_punctuation(">")
        op.attributes.update(parser.parse_optional_attr_dict())
        return op
