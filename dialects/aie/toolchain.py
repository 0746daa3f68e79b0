"""What mlir-aie refuses although the hardware could do it, so that a design which passes builds.

These are the rules that its trees of April and of August 2026 share. They are for the designs that
users write or export: one that Tegula derived runs only here, and stored models hold those.
"""

from contextlib import nullcontext

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from ...support.devices.npu import WORD_BYTES, Npu, Position
from ...support.errors import TegulaError
from ...support.ir.ir_types import has_named_sizes, spec_of
from ...support.ir.locations import naming
from ..task.workload import INSTRUCTIONS
from . import addressing
from .addressing import TASK_DIMENSIONS, AccessPattern, Dim
from .array import DeviceOp
from .bd import DmaBdOp
from .bd_limits import suggesting, suggesting_tasks
from .chains import BdChain
from .dma import DmaOp
from .sequence import MemcpyOp, SequenceOp
from .tasks import Configure, FreeTaskOp
from .windows import window_spec

# What its verifier's message says. Until August 2026 it compared with 512 by mistake.
_LARGEST_SIZE = 1023


def is_derived(device: DeviceOp) -> bool:
    """Whether `tile-to-aie` made it from kernels."""
    sequences = (op for op in device.block.ops if isinstance(op, SequenceOp))
    return any(INSTRUCTIONS in sequence.attributes for sequence in sequences)


def check_memcpy(memcpy: MemcpyOp, shim: Position, npu: Npu) -> None:
    spec = (spec_of if has_named_sizes(memcpy.buffer.type) else window_spec)(memcpy.buffer)
    if (size := spec.element.size) > WORD_BYTES:
        raise TegulaError(f"has elements of {size} bytes, but mlir-aie allows {WORD_BYTES}")
    if memcpy.is_constant:
        outer, *inner = pattern = memcpy.access[1]
        with suggesting_tasks(pattern, size, shim, npu):
            _check_task(pattern, size, shim, npu, is_refitted=outer.size == 1)
            if _is_contiguous(tuple(inner)):  # It slices any other into several transfers.
                _check_repeat(outer, npu)


def check_chain(chain: BdChain, npu: Npu) -> None:
    program = chain.start.parent_region()
    if isinstance(chain.start, DmaOp) and program and len(program.blocks) > 1:
        raise TegulaError("needs a DMA program of one block, without any 'aie.dma_start'")
    for link in chain.links:
        if isinstance(chain.start, Configure) and bool(link.acquire) != bool(link.release):
            with naming(link.acquire or link.release or link.bd):
                raise TegulaError(
                    "is alone, but a task's BD needs an acquire and a release, or none"
                )
        if not link.bd.dynamic:
            with naming(link.bd):
                if isinstance(chain.start, Configure):
                    _check_task_bd(link.bd, chain, npu)
                elif link.bd.dims:
                    _check_lasting_bd(link.bd, chain.channel.tile, npu)


def check_linking(function: func.FuncOp) -> None:
    if (mode := function.attributes.get("link_with_mode")) is None:
        return
    if mode != StringAttr("merge") or "link_with" not in function.attributes:
        raise TegulaError("has a 'link_with_mode', which must be \"merge\" and needs 'link_with'")


def check_free(free: FreeTaskOp) -> None:
    users: list[Operation] = [use.operation for use in free.task.uses]
    others = (op for op in users if isinstance(op, FreeTaskOp) and op.parent is free.parent)
    if any(other.is_before_in_block(free) for other in others if other is not free):
        raise TegulaError("frees a task that is free already")


def _is_contiguous(pattern: AccessPattern) -> bool:
    return pattern[-1].stride == 1 and addressing.is_linear(pattern)


def _check_repeat(outer: Dim, npu: Npu) -> None:
    """It compares the field of the iteration, which holds one less, even if the stride is 0."""
    if outer.size > npu.max_iteration + 1:
        limit = f"mlir-aie allows {npu.max_iteration + 1}"
        raise TegulaError(f"has an outermost size of {outer.size}, but {limit}")


def _check_task(
    pattern: AccessPattern, size: int, tile: Position, npu: Npu, *, is_refitted: bool
) -> None:
    """Each of the four dimensions has its own fields there, even one of size 1.

    A pattern that `is_refitted` has a dimension to spare, into which August's tree factors it.
    """
    *outer, middle, inner = pattern
    for dim in (*outer, middle, inner) if inner.stride != 1 else (*outer, middle):
        addressing.words("a stride", dim.stride, size)
    if is_refitted or _is_contiguous(pattern[1:]):
        return
    limits = npu.limits(tile)
    for steps in (middle.size, addressing.words("a contiguous run", inner.size, size)):
        if steps > limits.max_wrap:
            limit = f"a {limits.title}'s largest wrap is {limits.max_wrap}"
            raise TegulaError(f"has {steps} steps in one of its two inner dimensions, but {limit}")


def _check_task_bd(bd: DmaBdOp, chain: BdChain, npu: Npu) -> None:
    if bd.iteration:
        advice = "give the iteration as the outermost of four dimensions"
        raise TegulaError("has an 'iteration', which mlir-aie refuses in a task", notes=[advice])
    if not bd.dims:
        return
    if len(bd.dims) >= TASK_DIMENSIONS:
        raise TegulaError(f"has {len(bd.dims)} dimensions, but a task's has {TASK_DIMENSIONS}")
    if not bd.padding and (count := addressing.length(bd.dims)) != bd.len.value.data:
        covered = f"its inner three dimensions have {count}"
        raise TegulaError(f"has a length of {bd.len.value.data} elements, but {covered}")
    outer, tile = Dim(*bd.iteration_fields[:2]), chain.channel.tile
    pattern, size = (
        addressing.with_all_dimensions(outer, bd.dims),
        window_spec(bd.buffer).element.size,
    )
    with suggesting_tasks(pattern, size, tile, npu):
        is_alone = outer.size == len(chain.links) == 1 and not bd.padding
        _check_task(pattern, size, tile, npu, is_refitted=is_alone)
        _check_repeat(outer, npu)


def _check_lasting_bd(bd: DmaBdOp, tile: Position, npu: Npu) -> None:
    """Of a tile's DMA program, whose dimensions go to the hardware just as they are written."""
    spec, limits, dims = window_spec(bd.buffer), npu.limits(tile), bd.dims
    if bd.pad_dimensions and len(bd.pad_dimensions.data) != len(dims):
        padded = len(bd.pad_dimensions.data)
        raise TegulaError(f"has {len(dims)} dimensions, but padding for {padded}")
    with nullcontext() if bd.padding else suggesting(bd.pattern, spec.element.size, tile, npu):
        if len(dims) > limits.dimensions:
            has = f"a {limits.title}'s BD has {limits.dimensions}"
            raise TegulaError(f"has {len(dims)} dimensions, but {has}")
        if spec.element.size != WORD_BYTES and dims[-1].stride != 1:
            raise TegulaError(f"needs an innermost stride of 1 for elements of {spec.element}")
        for size, stride in dims:
            if not 1 <= stride <= spec.count:
                allowed = f"mlir-aie allows 1 to the buffer's {spec.count} elements"
                raise TegulaError(f"has a stride of {stride}, but {allowed}")
            if size > _LARGEST_SIZE:
                raise TegulaError(f"has a size of {size}, but mlir-aie allows {_LARGEST_SIZE}")
        outermost = addressing.in_words(dims, spec.element.size)[0].size
        if outermost > limits.max_wrap and (bd.padding or not _is_contiguous(dims)):
            limit = f"mlir-aie allows a {limits.title}'s largest wrap, {limits.max_wrap}"
            raise TegulaError(f"has an outermost dimension of {outermost} steps, but {limit}")
