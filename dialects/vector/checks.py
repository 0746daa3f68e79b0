"""What a `cf.assert` tells the caller when it fails."""

from typing import TYPE_CHECKING, cast

from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from ...support.devices.abi import RuntimeCheck
from ...support.ir.locations import source_location
from ...support.ir.records import plain_value
from .values import EXTENT

if TYPE_CHECKING:
    from xdsl.dialects import cf


def check_of(op: "cf.AssertOp") -> tuple[RuntimeCheck, SSAValue | None]:
    """The check, and the index that its message shows, if it is the check of one."""
    extent, test = op.attributes.get(EXTENT), op.operands[0].owner
    has_extent = isa(extent, IntegerAttr) or isinstance(extent, StringAttr)
    is_comparison = isinstance(test, Operation) and test.name == "arith.cmpi"
    if extent is not None and has_extent and is_comparison:
        return RuntimeCheck(source_location(op), plain_value(extent)), cast(
            Operation, test
        ).operands[0]
    return RuntimeCheck(source_location(op), 0, op.msg.data or "an assertion failed"), None
