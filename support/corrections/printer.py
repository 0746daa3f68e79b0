"""xDSL's printer, corrected so that floats survive a round trip bit for bit."""

import io
import math

from xdsl.dialects.builtin import AnyFloat, DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Operation
from xdsl.printer import Printer
from xdsl.utils.hints import isa


def _text_would_lose_bits(dense: DenseIntOrFPElementsAttr) -> bool:
    """Whether `dense` has a NaN's payload, or zeros of both signs that would print as a splat."""
    element, data = dense.get_element_type(), dense.data.data
    if not isinstance(element, AnyFloat):
        return False
    values = element.unpack(data, len(dense))
    if values and dense.is_splat():
        return element.pack(values[:1]) * len(values) != data
    return any(map(math.isnan, values)) and element.pack(values) != data


class ExactPrinter(Printer):
    def print_attribute(self, attribute: Attribute) -> None:
        if isa(attribute, DenseIntOrFPElementsAttr) and _text_would_lose_bits(attribute):
            self.print_string(f'dense<"0x{attribute.data.data.hex().upper()}"> : {attribute.type}')
        else:
            super().print_attribute(attribute)


def to_text(op: Operation, *, generic: bool = False, locations: bool = False) -> str:
    stream = io.StringIO()
    ExactPrinter(stream, print_generic_format=generic, print_debuginfo=locations).print_op(op)
    return stream.getvalue() + "\n"
