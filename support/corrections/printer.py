"""xDSL's printer, corrected so that floats survive a round trip bit for bit."""

import io
import math
from collections.abc import Mapping
from typing import Any

from xdsl.dialects.builtin import AnyFloat, DenseIntOrFPElementsAttr, StringAttr, VectorType, i1
from xdsl.ir import Attribute, BlockArgument, Operation
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from ..ir.labels import ARGUMENT_LABEL

_MOST_SPELLED_OUT = 100  # xDSL prints more elements than this as bytes.


def _text_would_lose_bits(dense: DenseIntOrFPElementsAttr) -> bool:
    """Whether `dense` has a NaN's payload, or zeros of both signs that would print as a splat."""
    element, data = dense.get_element_type(), dense.data.data
    if not isinstance(element, AnyFloat):
        return False
    values = element.unpack(data, len(dense))
    if values and dense.is_splat():
        return element.pack(values[:1]) * len(values) != data
    return any(map(math.isnan, values)) and element.pack(values) != data


def _is_wide_mask(dense: DenseIntOrFPElementsAttr) -> bool:
    """xDSL would print a byte for each of its lanes, where MLIR reads a bit."""
    is_wide = len(dense) > _MOST_SPELLED_OUT
    return is_wide and dense.type == VectorType(i1, [len(dense)]) and not dense.is_splat()


class ExactPrinter(Printer):
    _argument_name: str | None = None

    def print_block_argument(self, arg: BlockArgument, print_type: bool = True) -> None:
        self._argument_name = arg.name_hint
        super().print_block_argument(arg, print_type)

    def print_op_attributes(self, attributes: Mapping[str, Attribute], **options: Any) -> bool:
        """A function's argument needs no label beside a name that spells it."""
        label = attributes.get(ARGUMENT_LABEL)
        if isinstance(label, StringAttr) and label.data == self._argument_name:
            attributes = {key: x for key, x in attributes.items() if key != ARGUMENT_LABEL}
        return super().print_op_attributes(attributes, **options)

    def print_op_with_default_format(self, op: Operation) -> None:
        """In MLIR 19 a shuffle's mask is a plain array, and an `affine.if` has no properties."""
        if op.name not in ("affine.if", "vector.shuffle"):
            super().print_op_with_default_format(op)
            return
        self.print_operands(op.operands)
        if op.name == "affine.if":
            self.print_regions(op.regions)
            self.print_op_attributes(op.properties | op.attributes)
        else:
            mask: Any = op.properties["mask"]
            self.print_string(f" <{{mask = {list(mask.get_values())}}}>")
            self.print_op_attributes(op.attributes)
        self.print_string(" : ")
        self.print_operation_type(op)

    def print_attribute(self, attribute: Attribute) -> None:
        if not isa(attribute, DenseIntOrFPElementsAttr):
            super().print_attribute(attribute)
        elif _text_would_lose_bits(attribute):
            self.print_string(f'dense<"0x{attribute.data.data.hex().upper()}"> : {attribute.type}')
        elif _is_wide_mask(attribute):
            lanes = ", ".join("true" if lane else "false" for lane in attribute.get_values())
            self.print_string(f"dense<[{lanes}]> : {attribute.type}")
        else:
            super().print_attribute(attribute)


def attribute_text(attribute: Attribute) -> str:
    stream = io.StringIO()
    ExactPrinter(stream).print_attribute(attribute)
    return stream.getvalue()


def to_text(op: Operation, *, generic: bool = False, locations: bool = False) -> str:
    stream = io.StringIO()
    ExactPrinter(stream, print_generic_format=generic, print_debuginfo=locations).print_op(op)
    return stream.getvalue() + "\n"
