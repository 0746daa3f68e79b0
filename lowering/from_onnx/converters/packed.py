"""Codes that are packed into words."""

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.packing import PackBits, UnpackBits
from ....support.errors import TegulaError
from ....support.tensors.elements import U8
from ..node import Node, Outputs, converts
from ..protos import element_of_code


def _bits(node: Node) -> int | None:
    """None for codes in another radix, which ONNX's own function packs."""
    bits, radix, size = (
        node.attribute(name, None, like=0) for name in ("bits", "radix", "group_size")
    )
    if (radix is None) != (size is None) or (bits is None) == (radix is None):
        raise TegulaError("give either 'bits', or both 'radix' and 'group_size'")
    return bits


@converts("Pack")
def pack(node: Node) -> Tensor | Outputs:
    if (bits := _bits(node)) is None:
        return node.expanded()
    code = node.attribute("output_type", 0)
    return node[0].apply(PackBits(bits, node.axis(-1), element_of_code(code) if code else U8))


@converts("Unpack")
def unpack(node: Node) -> Tensor | Outputs:
    if (bits := _bits(node)) is None:
        return node.expanded()
    return node[0].apply(UnpackBits(bits, node.axis(-1), int(node.number(1))))
