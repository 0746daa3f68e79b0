"""What decides how a design runs, but is in its build's flags or its host program, not its text."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.dialects.builtin import MemRefType, StringAttr
from xdsl.rewriter import Rewriter
from xdsl.utils.hints import isa

from ...dialects.aie.array import BANK_AWARE, SEQUENTIAL, AnyTile, device_of, tile_kind
from ...dialects.aie.sequence import SequenceOp
from ...passes.aie.control_overlay import add_control_overlay
from ...support.errors import TegulaError, require, unknown
from ...support.ir.rewriting import ops_in


@dataclass(frozen=True)
class BuildOptions:
    alloc_scheme: str | None = None
    ctrl_pkt_overlay: bool = False
    host_buffers: Mapping[str, int] = field(default_factory=dict[str, int])
    """The elements that the host allocates for an argument, whatever its type declares."""

    def __post_init__(self) -> None:
        if self.alloc_scheme not in (None, BANK_AWARE, SEQUENTIAL):
            raise unknown("allocation scheme", str(self.alloc_scheme), (BANK_AWARE, SEQUENTIAL))
        require(self.host_buffers, Mapping, "host_buffers must map names to numbers of elements")
        for name, count in self.host_buffers.items():
            if type(count) is not int or count < 1:
                raise TegulaError(f"the host's buffer for {name} needs a size, but has {count!r}")

    def resize_arguments(self, sequence: SequenceOp) -> None:
        """Before it is verified, since that holds each transfer to its argument's size."""
        args = sequence.block.args
        buffers = {f"arg{x.index}": (x, x.type) for x in args if isa(x.type, MemRefType)}
        for name, count in self.host_buffers.items():
            if name not in buffers:
                raise unknown("buffer argument", name, buffers)
            argument, type_ = buffers[name]
            Rewriter.replace_value_with_new_type(argument, MemRefType(type_.element_type, [count]))

    def apply_flags(self, sequence: SequenceOp) -> None:
        device = device_of(sequence)
        if self.ctrl_pkt_overlay:
            add_control_overlay(device)
        if self.alloc_scheme:  # Also for the designs that it loads.
            for tile in ops_in(device.parent_op() or device, AnyTile):
                if not tile.scheme and tile_kind(tile.result) != "shim":
                    tile.allocation_scheme = StringAttr(self.alloc_scheme)
