"""How much a kernel computes and moves, for a profile to set against its time."""

import math
from dataclasses import dataclass
from typing import cast

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from ...support.ir.ir_types import is_buffer
from ...support.ir.locations import error_at
from ...support.ir.records import get_record, get_text
from ...support.ir.rewriting import ancestors, ops_in
from ...support.ir.size_attributes import SizeAttr, size_in
from ...support.sizes import smaller
from ..tile.loops import ForOp
from ..vector.accesses import users_of
from ..vector.arguments import declared_spec
from ..vector.grids import LAUNCH, group_count, thread_count
from ..vector.types import lane_shape
from ..vector.values import constant_lanes

OPERATIONS = "task.operations"  # Of a kernel: the sum of its operators' counts, by their contracts.
INSTRUCTIONS = "task.instructions"  # Of a runtime sequence: those of the kernel that it was.
HOST_SECONDS = "npu.host_seconds"  # Of a kernel on an NPU: the estimate of its time on the host.
PRODUCTS = "task.products"  # Of a launch on a device of a cluster.


@dataclass(frozen=True)
class Products:
    """A batch of m x k by k x n. If `ids` is an operand's position, a negative id skips one."""

    batch: int
    m: int
    k: int
    n: int
    element: str
    ids: int = -1

    @property
    def operations_each(self) -> int:
        return 2 * self.m * self.k * self.n


def products_of(launch: Operation) -> Products | None:
    found = get_record(launch, PRODUCTS, Products)
    if found and (
        min(found.batch, found.m, found.k, found.n) < 1 or found.ids >= len(launch.operands)
    ):
        raise error_at(launch, f"'{PRODUCTS}' needs sizes of at least 1, and an operand for 'ids'")
    return found


def operations_of(callee: Operation) -> int:
    count = callee.attributes.get(OPERATIONS)
    return size_in(count) if isa(count, IntegerAttr | SizeAttr) else 0


def bytes_touched(kernel: Operation) -> int:
    """Each argument once, or as much of it as its accesses can reach, as of a gather's table."""
    total = 0
    for argument in filter(is_buffer, kernel.regions[0].blocks[0].args):
        spec, touched = declared_spec(argument), list(map(_elements_touched, users_of(argument)))
        is_whole = math.inf in touched
        count = spec.count if is_whole else smaller(cast(int, sum(touched)), spec.count)
        total += count * spec.element.size
    return total


def scalar_ops_in(op: Operation) -> float:
    """How many one run executes, at most. A kernel may be at any stage of lowering."""
    if not op.regions:
        return _lanes_of(op)
    trips = _trip_counts(op)
    blocks = (block for region in op.regions for block in region.blocks)
    inner = sum(scalar_ops_in(each) for block in blocks for each in block.ops)
    return inner * math.prod(trips) if inner and all(trips) else 0


def _lanes_of(op: Operation) -> int:
    values = (x for x in (*op.operands, *op.results) if not is_buffer(x))
    return max((math.prod(lane_shape(x.type)) for x in values), default=1)


def _elements_touched(access: Operation) -> float:
    """At most, in all its runs. The kernel may be at any stage of lowering."""
    if access.name == "memref.prefetch":
        return 0
    if access.name == "tile.instruction":
        return math.inf
    trips = [count for loop in ancestors(access) for count in _trip_counts(loop)]
    if not all(trips):
        return 0
    return math.inf if math.inf in trips else _lanes_of(access) * math.prod(trips)


def _trip_counts(op: Operation) -> list[float]:
    if isinstance(op, ForOp):
        return [op.trips]
    if op.name == LAUNCH:
        return [group_count(op), thread_count(op)]
    if op.name not in ("scf.for", "scf.parallel"):
        return []
    axes = 1 if op.name == "scf.for" else len(op.regions[0].block.args)
    return [max(_upper_bound(stop), 0) for stop in op.operands[axes : 2 * axes]]


def _upper_bound(index: SSAValue) -> float:
    if isinstance(index.owner, Operation) and index.owner.name == "arith.minsi":
        return min(map(_upper_bound, index.owner.operands))
    return numbers[0] if (numbers := constant_lanes(index)) else math.inf


def instructions_in(code: Operation) -> tuple[str, ...]:
    """Of code for an NPU, whose cores run each marked nest as its instruction or refuse it."""
    if (listed := get_text(code, INSTRUCTIONS)) is not None:
        return tuple(listed.split())
    names = (loop.instruction.data for loop in ops_in(code, ForOp) if loop.instruction)
    return tuple(dict.fromkeys(names))
