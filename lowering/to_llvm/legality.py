"""What the translator takes."""

from collections.abc import Container
from typing import Any

from xdsl.dialects import arith, func, memref, scf, vector
from xdsl.ir import Block, Operation

from ...dialects.tile.instructions.op import InstructionOp
from ...dialects.tile.loops import MAX_KERNEL_OPS
from ...dialects.tile.memory import MAX_STACK_BYTES
from ...dialects.vector.accesses import overruns_source
from ...dialects.vector.values import constant_lanes, kind_of, unroll_factor, value_type
from ...support.ir.ir_types import is_buffer, spec_of
from ...support.ir.locations import blaming, error_at
from ...support.ir.rewriting import written_name
from ...support.sizes import is_static
from .frame import is_index

TERMINATORS = ("func.return", "scf.yield", "scf.reduce")
_MAX_OPS = 64 * MAX_KERNEL_OPS  # Polynomials, tails and masks make many ops of one.
_TRANSPOSING_BYTES = 64 * 1024  # `transpose-loads` adds buffers after the large ones are hoisted.


def require_translatable(kernel: func.FuncOp, known: Container[str]) -> None:
    if len(kernel.body.blocks) != 1 or kernel.function_type.outputs:
        raise error_at(kernel, "a kernel must have a single block, and return nothing")
    stack_bytes = 0
    for op in kernel.body.walk():
        if op.name not in known and op.name not in TERMINATORS:
            raise error_at(op, f"'{written_name(op)}' is not supported in a kernel", [_advice(op)])
        with blaming(op):
            for result in op.results:
                _ = spec_of(result) if is_buffer(result) else value_type(result)
        if reason := _obstacle(op):
            raise error_at(op, f"'{op.name}' {reason}")
        if isinstance(op, memref.AllocaOp):
            stack_bytes += spec_of(op.memref).nbytes
            if stack_bytes > MAX_STACK_BYTES + _TRANSPOSING_BYTES:
                sizes = f"{stack_bytes} bytes of stack, of {MAX_STACK_BYTES}"
                advice = "make it an argument, as 'hoist-scratch' does with a 'tile.buffer'"
                raise error_at(op, f"this buffer makes {sizes}", [advice])
    if (size := _unrolled_size(kernel.body.block)) > _MAX_OPS:
        raise error_at(kernel, f"this unrolls to {size} ops, but vector IR may have {_MAX_OPS}")


def _advice(op: Operation) -> str:
    if op.name.startswith("tile.") and op.name != "tile.call":
        return "to lower it, run all of 'tile-to-vector'"
    return 'to lower it, add a pattern with register(pattern, before="tile-to-vector")'


def _obstacle(op: Operation) -> str | None:
    match op:
        case scf.ForOp() if not is_index(op.lb):
            return "must count in the type index"
        case scf.ForOp() | scf.ParallelOp() if (step := _least_step(op)) < 1:
            return f"must have a positive step, but has {step}"
        case scf.ParallelOp() if op.results:
            return "may have no reductions"
        case scf.ForOp() | scf.IfOp() | arith.SelectOp() if any(map(is_buffer, op.results)):
            return "may yield no buffer"
        case memref.AllocaOp() if not spec_of(op.memref).is_static:
            return "must have a static size; a buffer whose size varies must be an argument"
        case memref.ReinterpretCastOp() if overruns_source(op):
            return "may have no more elements than its source"
        case vector.ReductionOp() if kind_of(op) in ("maxnumf", "minnumf"):
            return f"has no '{kind_of(op)}' here; use maximumf or minimumf"
        case _ if any(is_buffer(x) and not is_static(*spec_of(x).shape[1:]) for x in op.operands):
            is_flat = isinstance(op, memref.ReinterpretCastOp | InstructionOp)
            return None if is_flat else "has strides that vary, so 'lower-sizes' must run first"
        case _:
            return None


def _least_step(loop: scf.ForOp | scf.ParallelOp) -> float:
    """Of those that are constants."""
    steps = [loop.step] if isinstance(loop, scf.ForOp) else loop.step
    return min((number for step in steps for number in constant_lanes(step) or ()), default=1)


def _unrolled_size(block: Block) -> int:
    size = 0
    for op in block.ops:
        size += 1
        for region in op.regions:
            size += _copies(op) * sum(map(_unrolled_size, region.blocks))
    return size


def _copies(op: Operation) -> int:
    if not isinstance(op, scf.ForOp):
        return 1
    bounds: list[Any] = [constant_lanes(each) for each in (op.lb, op.ub)]
    most = max(bounds[1][0] - bounds[0][0], 0) if all(bounds) else unroll_factor(op)
    return min(unroll_factor(op), most)
