"""The buffer descriptor (BD): one transfer between a buffer and a stream."""

from functools import partial
from itertools import dropwhile
from typing import Self

from xdsl.dialects.builtin import (
    I32,
    FlatSymbolRefAttr,
    IntegerAttr,
    MemRefType,
)
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_prop_def,
    prop_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasAncestor

from ...support.devices.npu import WORD_BYTES
from ...support.errors import TegulaError
from ...support.ir.rewriting import ancestors
from .addressing import TASK_DIMENSIONS, AccessPattern, Dim, length
from .array import DeviceOp, MemOp, MemTileDmaOp, TileProgram, device_of, tile_kind
from .attributes import DimsAttr, IterationAttr, PacketAttr, PadsAttr
from .dma import DmaOp
from .numbers import Deferring, Entry, int32, parse_entry
from .resources import BufferOp
from .sequence import Command
from .windows import window_spec


@irdl_op_definition
class DmaBdOp(Deferring):
    """A buffer descriptor (BD): an offset, a length, dimensions and padding, all in elements.

    The length includes padding. If it exceeds the pattern's, the outermost dimension goes on; but
    a BD with fewer dimensions than its tile has starts again, one word further. In a task, the
    outermost of four dimensions is the iteration, which the length does not cover.
    """

    name = "aie.dma_bd"
    buffer = operand_def(MemRefType)
    offset = prop_def(IntegerAttr[I32])
    len = prop_def(IntegerAttr[I32])
    dimensions = opt_prop_def(DimsAttr)
    pad_dimensions = opt_prop_def(PadsAttr)
    bd_id = opt_attr_def(IntegerAttr[I32])
    next_bd_id = opt_attr_def(IntegerAttr[I32])
    """The `bd_id` of the BD that follows it, which must be one of its own chain."""
    burst_length = opt_attr_def(IntegerAttr)
    """Of its accesses to DRAM, in bytes. It changes no result, and the timing does not use it."""
    pad_value = opt_attr_def(IntegerAttr)
    """Only 0, as mlir-aie once printed it. Any other belongs to the channel."""
    packet = opt_attr_def(PacketAttr)
    iteration = opt_attr_def(IterationAttr)
    offset_parameter = opt_attr_def(FlatSymbolRefAttr)
    """A parameter of the scratchpad that is added to the offset, in elements."""
    traits = traits_def(HasAncestor(DeviceOp))

    def __init__(
        self, buffer: SSAValue, offset: int, count: int, pattern: AccessPattern = ()
    ) -> None:
        dimensions = DimsAttr(pattern) if pattern else None
        properties = {"offset": int32(offset), "len": int32(count), "dimensions": dimensions}
        super().__init__(operands=[buffer, []], properties=properties)

    @property
    def number(self) -> int | None:
        """`bd_id` as a number."""
        return None if self.bd_id is None else self.bd_id.value.data

    @property
    def _all_dims(self) -> AccessPattern:
        return self.dimensions.pattern if self.dimensions else ()

    @property
    def _iterates(self) -> bool:
        return len(self._all_dims) == TASK_DIMENSIONS and isinstance(self.parent_op(), Command)

    @property
    def dims(self) -> AccessPattern:
        """The dimensions as they are written, without the iteration."""
        return self._all_dims[1:] if self._iterates else self._all_dims

    @property
    def iteration_fields(self) -> tuple[int, ...]:
        """The iteration's size and stride, and the step that it starts at."""
        if self.iteration:
            return self.iteration.data
        return (*self._all_dims[0], 0) if self._iterates else (1, 0, 0)

    @property
    def padding(self) -> tuple[tuple[int, int], ...]:
        """The zeros before and after each of `dims`; empty if there is no padding."""
        pads = self.pad_dimensions.data if self.pad_dimensions else ()
        return ((0, 0),) * (len(self.dims) - len(pads)) + pads if pads else ()

    @property
    def _tile_dimensions(self) -> int:
        program = next(op for op in ancestors(self) if isinstance(op, TileProgram))
        return device_of(program).npu.tiles[tile_kind(program.tile)].dimensions

    @property
    def pattern(self) -> AccessPattern:
        """The dimensions, with the outermost as long as the length makes it."""
        total, dims = self.len.value.data, self.dims
        if self.padding and dims:
            return dims
        if not dims or total <= length(dims) or isinstance(self.parent_op(), Command):
            dims = tuple(dropwhile(lambda dim: dim.size == 1, dims)) or (Dim(1, 1),)
        elif len(dims) < self._tile_dimensions:
            # The hardware's dimensions that are not given have no wrap, and steps of one word.
            if (per_word := WORD_BYTES // window_spec(self.buffer).element.size) < 1:
                raise TegulaError("starts again within an element, which is not modelled")
            dims = (Dim(1, per_word), *dims)
        outermost, *inner = dims
        if total % (per_step := max(length(inner), 1)):
            has = f"its pattern has {length(dims)} in steps of {per_step}"
            raise TegulaError(f"has a length of {total} elements, but {has}")
        return (Dim(total // per_step, outermost.stride), *inner)

    def set_number(self, field: str, number: int) -> None:
        part, _, position = field.partition(".")
        if position:
            dims = list(self._all_dims)
            dims[int(position)] = dims[int(position)]._replace(**{part: number})
            self.dimensions = DimsAttr(tuple(dims))
        else:
            Deferring.set_number(self, field, number)

    def verify_(self) -> None:
        parent = self.parent_op()
        if not isinstance(parent, Command | MemOp | MemTileDmaOp | DmaOp):
            raise TegulaError("must be in a tile's DMA program, or in a task")
        if not isinstance(self.buffer.owner, BufferOp) and not isinstance(parent, Command):
            raise TegulaError("needs an 'aie.buffer' as its buffer")
        if self.pad_value:
            raise TegulaError(
                "has a 'pad_value', but the hardware has one for each channel, not for each BD",
                notes=["give it to the channel's 'aie.dma' or 'aie.dma_start'"],
            )

    def print(self, printer: Printer, *, names_numbers: bool = False) -> None:
        with printer.in_parens():
            printer.print_ssa_value(self.buffer)
            printer.print_string(f" : {self.buffer.type}")
            if self.dynamic or names_numbers:
                self._print_named(printer)
            else:
                self._print_listed(printer)
        printer.print_op_attributes(self.attributes)

    def _print_listed(self, printer: Printer) -> None:
        printer.print_string(f", {self.offset.value.data}, {self.len.value.data}")
        for part in filter(None, (self.dimensions, self.pad_dimensions)):
            printer.print_string(", ")
            part.print_parameter(printer)

    def _print_named(self, printer: Printer) -> None:
        for field, number in (("offset", self.offset), ("len", self.len)):
            printer.print_string(f" {field} = ")
            self.print_entry(printer, field, number.value.data)
        for part in Dim._fields if self._all_dims else ():
            entries = [(f"{part}.{n}", getattr(dim, part)) for n, dim in enumerate(self._all_dims)]
            printer.print_string(f" {part}s = ")
            with printer.in_square_brackets():
                printer.print_list(entries, lambda entry: self.print_entry(printer, *entry))
        if self.pad_dimensions:
            printer.print_string(" pad ")
            self.pad_dimensions.print_parameter(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            operand = parser.parse_unresolved_operand()
            parser.parse_punctuation(":")
            buffer = parser.resolve_operand(operand, parser.parse_type())
            op = cls(buffer, 0, window_spec(buffer).count)
            op._parse_listed(parser)
            op._parse_named(parser)
        op.attributes.update(parser.parse_optional_attr_dict())
        for field in ("offset", "len"):  # As an attribute, only mlir-aie's earlier trees heed one.
            if field not in op.pending and op.attributes.get(field) == op.properties[field]:
                del op.attributes[field]
        return op

    def _parse_listed(self, parser: Parser) -> None:
        def has_more() -> bool:
            if not parser.parse_optional_punctuation(","):
                return False
            if not parser.parse_optional_keyword("pad_value"):
                return True
            parser.parse_punctuation("=")
            self.pad_value = int32(parser.parse_integer())
            return False

        for field in ("offset", "len"):
            if has_more():
                self.give(field, parser.parse_integer())
        if has_more():
            self.dimensions = DimsAttr.parse_bare(parser)
        if has_more():
            self.pad_dimensions = PadsAttr.parse_bare(parser)
        if has_more():
            parser.raise_error("expected 'pad_value'")

    def _parse_named(self, parser: Parser) -> None:
        """The later spelling: `offset = N len = N sizes = [...] strides = [...] pad [...]`."""

        def has(keyword: str) -> bool:
            return bool(parser.parse_optional_keyword(keyword) and parser.parse_punctuation("="))

        def entries(keyword: str) -> list[Entry]:
            square, entry = parser.Delimiter.SQUARE, partial(parse_entry, parser)
            return parser.parse_comma_separated_list(square, entry) if has(keyword) else []

        for field in filter(has, ("offset", "len")):
            self.give(field, parse_entry(parser))
        sizes, strides = entries("sizes"), entries("strides")
        if len(sizes) != len(strides):
            raise TegulaError(f"expected {len(sizes)} strides, one for each size")
        if sizes:
            self.dimensions = DimsAttr(((1, 1),) * len(sizes))
        for position, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
            self.give(f"size.{position}", size)
            self.give(f"stride.{position}", stride)
        if parser.parse_optional_keyword("pad"):
            self.pad_dimensions = PadsAttr.parse_bare(parser)
