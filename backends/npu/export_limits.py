"""What mlir-aie's tools ask of a design beyond the hardware's limits, as their source reads."""

import tomllib

from xdsl.dialects.builtin import ArrayAttr

from ...dialects.aie.addressing import as_lasting_bd
from ...dialects.aie.array import DeviceOp
from ...dialects.aie.attributes import DimsAttr
from ...dialects.aie.fifo import FifoOp
from ...dialects.aie.sequence import MemcpyOp
from ...lowering.to_mlir_aie import Spelling
from ...passes.aie import spilling
from ...passes.aie.fifo_ends import FifoGraph
from ...passes.aie.fifo_plan import FifoPlanner
from ...support.devices.npu import Npu, changes_text, npu_named
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in

STOCK_STACK_BYTES = 0xD00  # What mlir-aie's examples give the cores that run mm.cc.
_OFFSET_BYTES = 2**32  # An address_patch has 32 bits for the offset.
_SPILL_RULES = {"april": spilling.in_program_order, "august": spilling.largest_first}


def with_export_limits(npu: Npu) -> Npu:
    """Designs for it leave room for the stock kernel's stack."""
    changes = tomllib.loads(npu.changes)
    changes.setdefault("tiles", {}).setdefault("compute", {})["stack_bytes"] = STOCK_STACK_BYTES
    return npu_named(npu.name, changes_text(changes))


def fit_patterns(device: DeviceOp) -> None:
    """Split those dimensions of FIFOs that are longer than mlir-aie takes."""
    for fifo in ops_in(device, FifoOp):
        size, patterns = spec_of(fifo.type.object).element.size, list[DimsAttr]()
        for end in fifo.endpoints:
            try:
                tile = device.npu.limits(end.position)
                patterns.append(DimsAttr(end.pattern and as_lasting_bd(end.pattern, size, tile)))
            except TegulaError as error:
                sizes = [dim.size for dim in end.pattern]
                which = f"the pattern of {end.position} with the sizes {sizes}"
                raise TegulaError(f"for mlir-aie, {which} {error.message}") from None
        fifo.dimensions = ArrayAttr(patterns)


def check_spilling(device: DeviceOp, spelling: Spelling) -> None:
    """Tegula tries several ways to spill a MemTile's buffers, but each tree has only one."""
    if FifoPlanner(device, FifoGraph(device)).following(_SPILL_RULES[spelling]) is None:
        raise TegulaError("mlir-aie would find no room in the MemTiles for the FIFOs' buffers")


def check_offsets(device: DeviceOp) -> None:
    for memcpy in ops_in(device, MemcpyOp):
        start, _ = memcpy.access
        if (offset := start * spec_of(memcpy.buffer).element.size) >= _OFFSET_BYTES:
            raise TegulaError(
                f"a transfer starts at byte {offset}, and mlir-aie has 32 bits for it"
            )
