"""What mlir-aie's tools ask of a design beyond the hardware's limits, as their source reads."""

import tomllib

from xdsl.dialects.builtin import ArrayAttr

from ...dialects.aie import addressing
from ...dialects.aie.addressing import AccessPattern, Dim
from ...dialects.aie.array import DeviceOp
from ...dialects.aie.attributes import DimsAttr
from ...dialects.aie.fifo import FifoOp
from ...dialects.aie.sequence import MemcpyOp
from ...lowering.to_mlir_aie import Spelling
from ...passes.aie import spilling
from ...passes.aie.fifo_ends import FifoGraph
from ...passes.aie.fifo_plan import FifoPlanner
from ...support.devices.npu import WORD_BYTES, Npu, TileLimits, changes_text, npu_named
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in

STOCK_STACK_BYTES = 0xD00  # What mlir-aie's examples give the cores that run mm.cc.
_LARGEST_SIZE = 512  # In elements, by DMABDOp::verify, whose message says 1023.
_MOST_RUNS = 64  # verifyStridesWraps holds a repeat to the range of an iteration.
_OFFSET_BYTES = 2**32  # An address_patch has 32 bits for the offset.
_SPILL_RULES = {"april": spilling.in_program_order, "august": spilling.largest_first}


def with_export_limits(npu: Npu) -> Npu:
    """Designs for it leave room for the stock kernel's stack, and have no long repeats."""
    changes = tomllib.loads(npu.changes) | {"max_repeat": _MOST_RUNS}
    changes.setdefault("tiles", {}).setdefault("compute", {})["stack_bytes"] = STOCK_STACK_BYTES
    return npu_named(npu.name, changes_text(changes))


def _fitted(pattern: AccessPattern, element_bytes: int, tile: TileLimits) -> AccessPattern:
    """mlir-aie gives each dimension a wrap, also the outermost, and limits sizes in elements."""
    dims: list[Dim] = []
    for size, stride in pattern:
        unit = WORD_BYTES // element_bytes if stride == 1 else 1
        most = min(_LARGEST_SIZE, tile.max_wrap * unit)
        part = next(n for n in range(min(most, size), 0, -unit) if size % n == 0)
        dims += [Dim(size // part, part * stride)] if part < size else []
        dims.append(Dim(part, stride))
        if len(dims) > tile.dimensions or size // part > min(_LARGEST_SIZE, tile.max_wrap):
            break
    else:
        addressing.check(dims, element_bytes, tile)
        return tuple(dims)
    sizes = [dim.size for dim in pattern]
    takes = f"{tile.dimensions} of at most {min(_LARGEST_SIZE, tile.max_wrap)}"
    raise TegulaError(f"a {tile.title} needs the sizes {sizes}, but mlir-aie takes {takes}")


def fit_patterns(device: DeviceOp) -> None:
    """Split those dimensions of FIFOs that are too long."""
    for fifo in ops_in(device, FifoOp):
        size = spec_of(fifo.type.object).element.size
        ends = ((end.pattern, device.npu.limits(end.position)) for end in fifo.endpoints)
        fitted = (pattern and _fitted(pattern, size, tile) for pattern, tile in ends)
        fifo.dimensions = ArrayAttr([DimsAttr(pattern) for pattern in fitted])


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
