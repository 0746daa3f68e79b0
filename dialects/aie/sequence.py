"""The runtime sequence, which the NPU's command processor runs for each dispatch, and `aiex`."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I32,
    I64,
    ArrayAttr,
    BoolAttr,
    DenseArrayBase,
    FlatSymbolRefAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    StringAttr,
    SymbolRefAttr,
    UnrankedMemRefType,
    i64,
)
from xdsl.ir import Attribute, Block, BlockArgument, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    attr_def,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasAncestor, HasParent, NoTerminator, OptionalSymbolOpInterface
from xdsl.utils.hints import isa

from ...support.errors import TegulaError
from ...support.ir.ir_types import has_named_sizes, spec_of
from ...support.ir.size_attributes import SizeAttr, size_attribute, size_in
from ..task.ops import SIZE_ARGUMENTS
from .addressing import TASK_DIMENSIONS, AccessPattern, Dim
from .array import DeviceOp
from .attributes import PacketAttr
from .numbers import Deferring, Entry, constant_of, int32, parse_entry
from .resources import lock_of
from .windows import viewed_argument

PHASE = "npu.phase"  # The attribute that numbers the kernel of a chain that a command belongs to.

# A sequence has thousands of commands with the same few attributes, which are slow to make.
symbol_named = lru_cache(maxsize=1024)(SymbolRefAttr)
_TRUE = BoolAttr.from_bool(True)


@lru_cache(maxsize=1024)
def int64(value: int) -> IntegerAttr[I64]:
    return IntegerAttr(value, i64)


def _split(entries: Sequence[Entry]) -> tuple[DenseArrayBase[I64], list[SSAValue]]:
    """The numbers, with a mark for each value, and those values."""
    static = [entry if isinstance(entry, int) else DYNAMIC_INDEX for entry in entries]
    dynamic = [entry for entry in entries if not isinstance(entry, int)]
    return DenseArrayBase.from_list(i64, static), dynamic


@irdl_op_definition
class SequenceOp(IRDLOperation):
    """What the command processor does in one dispatch. It takes buffers in DRAM, and integers."""

    name = "aie.runtime_sequence"
    sym_name = opt_prop_def(StringAttr)
    emit_parameter_sync_preamble = opt_attr_def(BoolAttr)
    """Whether it begins by sending the cores their parameters of the scratchpad."""
    body = region_def("single_block")
    traits = traits_def(HasParent(DeviceOp), OptionalSymbolOpInterface(), NoTerminator())

    def __init__(self, name: StringAttr | str | None, body: Region) -> None:
        symbol = StringAttr(name) if isinstance(name, str) else name
        super().__init__(properties={"sym_name": symbol}, regions=[body])

    @property
    def block(self) -> Block:
        """The block of its commands, which has its arguments."""
        return self.body.block

    @property
    def integers(self) -> list[BlockArgument]:
        """Those of its arguments that are no buffers."""
        return [x for x in self.block.args if isinstance(x.type, IntegerType | IndexType)]

    @property
    def sizes(self) -> list[int]:
        """What a `task.launch` gives it as its `integers`."""
        sizes = self.attributes.get(SIZE_ARGUMENTS, ArrayAttr([]))
        if not isa(sizes, ArrayAttr[SizeAttr | IntegerAttr]):
            raise TegulaError(f"needs a list of sizes as its '{SIZE_ARGUMENTS}', but has {sizes}")
        return list(map(size_in, sizes))

    @sizes.setter
    def sizes(self, sizes: Sequence[int]) -> None:
        self.attributes[SIZE_ARGUMENTS] = ArrayAttr(map(size_attribute, sizes))

    def verify_(self) -> None:
        integers = self.integers
        for argument in self.block.args:
            if argument not in integers:
                spec_of(argument)
        if SIZE_ARGUMENTS in self.attributes and len(self.sizes) != len(integers):
            raise TegulaError(f"has {len(self.sizes)} sizes for {len(integers)} integer arguments")

    def print(self, printer: Printer) -> None:
        if self.sym_name:
            printer.print_string(" ")
            printer.print_symbol_name(self.sym_name)
        with printer.in_parens():
            printer.print_list(self.block.args, printer.print_block_argument)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_argument() -> Parser.Argument:
            argument = parser.parse_argument()
            if isa(argument.type, UnrankedMemRefType):
                raise TegulaError(f"an argument without a size, {argument.type}, is not modelled")
            argument.location = parser.parse_optional_location()
            return argument

        name = parser.parse_optional_symbol_name()
        arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        op = cls(name, parser.parse_region(arguments))
        op.attributes.update(attributes.data if attributes else {})
        return op


class Command(IRDLOperation):
    traits = traits_def(HasAncestor(SequenceOp))

    @property
    def phase(self) -> int | None:
        """Which of a chain of kernels in one sequence it belongs to, if it says so."""
        phase = self.attributes.get(PHASE)
        return phase.value.data if isinstance(phase, IntegerAttr) else None

    @phase.setter
    def phase(self, phase: int | None) -> None:
        if phase is None:
            self.attributes.pop(PHASE, None)
        else:
            self.attributes[PHASE] = int64(phase)


@irdl_op_definition
class MemcpyOp(Command):
    """Writes the ShimTile's BD `id`, and queues it on the channel `metadata`.

    The offsets, sizes and strides have four entries each, in elements, outermost first. The
    outermost dimension runs the BD again: with a stride of 0 on the same data. A transfer to DRAM
    issues a token when it is done; one from DRAM only with `issue_token`, which the constructor
    sets.
    """

    name = "aiex.npu.dma_memcpy_nd"
    buffer = operand_def(MemRefType)
    dynamic = var_operand_def(i64)
    """The entries that are given as values."""
    static = prop_def(DenseArrayBase[I64])
    """The offsets, the sizes and the strides. Read them by `access`."""
    id = attr_def(IntegerAttr)
    metadata = attr_def(FlatSymbolRefAttr)
    issue_token = opt_attr_def(BoolAttr)
    packet = opt_attr_def(PacketAttr)
    offset_parameter = opt_attr_def(FlatSymbolRefAttr)
    """A parameter of the scratchpad that is added to the offset, in elements."""
    burst_length = opt_attr_def(IntegerAttr)
    """Of its accesses to DRAM, in bytes. It changes no result, and the timing does not use it."""

    def __init__(
        self,
        buffer: SSAValue,
        start: Entry,
        pattern: Sequence[tuple[Entry, Entry]],
        channel: str,
        bd: int,
    ) -> None:
        """`pattern` has up to four dimensions. `channel` names a FIFO or an allocation."""
        sizes, strides = zip(*[Dim(1, 0)] * (TASK_DIMENSIONS - len(pattern)), *pattern, strict=True)
        static, dynamic = _split([*[0] * (TASK_DIMENSIONS - 1), start, *sizes, *strides])
        super().__init__(
            operands=[buffer, dynamic],
            properties={"static": static},
            attributes={
                "id": int64(bd),
                "metadata": symbol_named(channel),
                "issue_token": _TRUE,
            },
        )

    def _lists(self) -> list[list[int | SSAValue]]:
        dynamic = iter(self.dynamic)
        entries = [next(dynamic) if n == DYNAMIC_INDEX else n for n in self.static.get_values()]
        return [entries[n : n + TASK_DIMENSIONS] for n in range(0, len(entries), TASK_DIMENSIONS)]

    @property
    def is_constant(self) -> bool:
        """Whether all its offsets, sizes and strides are constants."""
        return None not in map(constant_of, self.dynamic)

    @property
    def varies(self) -> bool:
        """Whether its numbers or the size of its buffer are known only when it runs."""
        return not self.is_constant or has_named_sizes(self.buffer.type)

    def settle(self) -> None:
        """Once the operands have become constants.

        :meta private:
        """
        numbers = [constant_of(entry) or 0 for part in self._lists() for entry in part]
        self.operands, self.static = [self.buffer], DenseArrayBase.from_list(i64, numbers)

    @property
    def access(self) -> tuple[int, AccessPattern]:
        """The first element, and the four dimensions."""
        if not self.is_constant:
            raise TegulaError("needs constants for its offsets, sizes and strides")
        return self.access_with(lambda entry: constant_of(entry) or 0)

    def access_with(self, number_of: Callable[[Entry], int]) -> tuple[int, AccessPattern]:
        """The same, given the numbers that its operands have."""
        offsets, sizes, strides = (list(map(number_of, part)) for part in self._lists())
        start = sum(offset * stride for offset, stride in zip(offsets, strides, strict=True))
        return start, tuple(map(Dim, sizes, strides))

    def verify_(self) -> None:
        values = self.static.get_values()
        if len(values) != 3 * TASK_DIMENSIONS or values.count(DYNAMIC_INDEX) != len(self.dynamic):
            raise TegulaError(f"needs {TASK_DIMENSIONS} offsets, sizes and strides")
        if viewed_argument(self.buffer) is None:
            raise TegulaError("needs an argument of the runtime sequence as its buffer")

    def print(self, printer: Printer) -> None:
        def print_entry(entry: int | SSAValue) -> object:
            is_number = isinstance(entry, int)
            return printer.print_int(entry) if is_number else printer.print_ssa_value(entry)

        with printer.in_parens():
            printer.print_ssa_value(self.buffer)
            for entries in self._lists():
                with printer.in_square_brackets():
                    printer.print_list(entries, print_entry)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.buffer.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            buffer = parser.parse_unresolved_operand()
            square, entry = parser.Delimiter.SQUARE, partial(parse_entry, parser)
            lists = [parser.parse_comma_separated_list(square, entry) for _ in range(3)]
            attributes: dict[str, Attribute] = {}
            if parser.parse_optional_punctuation(","):
                parser.parse_keyword("packet")
                parser.parse_punctuation("=")
                attributes["packet"] = PacketAttr.parse_bare(parser)
        if any(len(entries) != TASK_DIMENSIONS for entries in lists):
            raise TegulaError(f"expected {TASK_DIMENSIONS} offsets, sizes and strides")
        attributes.update(parser.parse_optional_attr_dict())
        parser.parse_punctuation(":")
        entries: Sequence[int | SSAValue] = [entry for part in lists for entry in part]
        static, dynamic = _split(entries)
        return cls.create(
            operands=[parser.resolve_operand(buffer, parser.parse_type()), *dynamic],
            properties={"static": static},
            attributes=attributes,
        )


@irdl_op_definition
class WaitOp(Command):
    """Waits for one completion token of a channel, whichever task issued it."""

    name = "aiex.npu.dma_wait"
    symbol = attr_def(FlatSymbolRefAttr)
    assembly_format = "attr-dict"

    def __init__(self, channel: str) -> None:
        super().__init__(attributes={"symbol": symbol_named(channel)})


@irdl_op_definition
class RtpWriteOp(Command, Deferring):
    """Writes a run-time parameter: one 32-bit word of a buffer in the array."""

    name = "aiex.npu.rtp_write"
    buffer = prop_def(FlatSymbolRefAttr)
    index = prop_def(IntegerAttr[I32])
    value = prop_def(IntegerAttr[I32])

    def __init__(self, buffer: str, index: int, value: int) -> None:
        properties = {"buffer": symbol_named(buffer), "index": int32(index), "value": int32(value)}
        super().__init__(operands=[[]], properties=properties)

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            printer.print_string(f"{self.buffer}, {self.index.value.data}, ")
            self.print_entry(printer, "value", self.value.value.data)
        printer.print_op_attributes(self.attributes)
        if self.dynamic:
            printer.print_string(" : i32")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            buffer = parser.parse_symbol_name().data
            parser.parse_punctuation(",")
            op = cls(buffer, parser.parse_integer(), 0)
            parser.parse_punctuation(",")
            op.give("value", parse_entry(parser))
        op.attributes.update(parser.parse_optional_attr_dict())
        if parser.parse_optional_punctuation(":"):
            parser.parse_type()
        return op


@irdl_op_definition
class SetLockOp(Command, Deferring):
    """Gives a lock in the array a value."""

    name = "aiex.set_lock"
    lock = operand_def(IndexType)
    value = prop_def(IntegerAttr[I32])

    def __init__(self, lock: SSAValue, value: int) -> None:
        super().__init__(operands=[lock, []], properties={"value": int32(value)})

    def verify_(self) -> None:
        lock_of(self.lock)

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            printer.print_ssa_value(self.lock)
            printer.print_string(", ")
            self.print_entry(printer, "value", self.value.value.data)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            op = cls(parser.parse_operand(IndexType()), 0)
            parser.parse_punctuation(",")
            op.give("value", parse_entry(parser))
        op.attributes.update(parser.parse_optional_attr_dict())
        return op
