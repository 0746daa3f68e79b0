"""What may keep a kernel from running as fast as it could."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...dialects.program.module import target_cpu
from ...dialects.task.ops import kernels
from ...dialects.tile.dependence import describe_access, is_defined_in
from ...dialects.tile.footprints import footprint
from ...dialects.tile.levels import first_lowered_op
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp
from ...support.devices.cpu import Cpu
from ...support.ir.assumptions import specialized
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.rewriting import ops_in
from ...support.ir.size_attributes import size_names
from ...support.ir.watching import remark
from ...support.sizes import Size, typical
from ...support.units import size
from .balance import Balance, balance_of
from .code_size import instructions_in
from .marking import unsafe_marks

_LONG_WORK = 1 << 20  # Instructions: some hundred microseconds.
_LEAST_EFFICIENCY = 0.6
_INSTRUCTION_BYTES = 5  # About the mean in vector code, on x86-64 and on arm64.

Advice = Iterator[tuple[Operation, str]]


def advice(kernel: func.FuncOp, cpu: Cpu) -> Advice:
    if first_lowered_op(kernel):
        cure = "ask before 'tile-to-vector', as with --insert-before tile-to-vector=advise"
        yield kernel, f"advice needs the loops of 'tile', but this kernel has been lowered; {cure}"
        return
    # A mark must be right at every size, and the rest is best at the typical ones.
    usual = specialized(kernel, {name: typical(Size.named(name)) for name in size_names(kernel)})
    originals = dict(zip(usual.walk(), kernel.walk(), strict=True))
    for loop, copy in zip(ops_in(kernel, ForOp), ops_in(usual, ForOp), strict=True):
        yield from _marks(loop)
        for check in (_working_set, _strides, _code_size):
            yield from ((originals[op], message) for op, message in check(copy, cpu))
    yield from ((originals[op], message) for op, message in _threads(usual, cpu))


def _threads(kernel: func.FuncOp, cpu: Cpu) -> Advice:
    bound = [loop for loop in ops_in(kernel, ForOp) if loop.binding == "threads"]
    balance = balance_of(kernel, cpu, cpu.cores) if bound else Balance()
    if balance.work >= _LONG_WORK and balance.speedup < _LEAST_EFFICIENCY * cpu.cores:
        limit = f"{cpu.cores} cores can be at most {balance.speedup:.1f} times as fast as one"
        yield bound[0], f"{limit}; bind more loops to threads, or give them smaller tiles"


def _marks(loop: ForOp) -> Advice:
    """Primitives prove their marks, but those that are written by hand may be wrong."""
    for mark, reason in unsafe_marks(loop):
        yield loop, f"'{loop.label.data}' may give wrong results on {mark}: {reason}"


def _touched_bytes(loop: ForOp) -> dict[SSAValue, int]:
    """By buffer, in one iteration."""
    by_buffer: dict[SSAValue, list[AccessOp]] = {}
    for access in ops_in(loop, AccessOp):
        by_buffer.setdefault(access.buffer, []).append(access)

    def points(access: AccessOp) -> int:
        return math.prod(
            x.trips for x in loops_around(access, loop) if not access.is_invariant_in(x)
        )

    return {
        buffer: spec_of(buffer).element.size
        * min(math.prod(span.extent for span in footprint(ops, loop)), sum(map(points, ops)))
        for buffer, ops in by_buffer.items()
    }


def _working_set(loop: ForOp, cpu: Cpu) -> Advice:
    """Of each tile, and of any loop whose iterations share more than L2 keeps for them."""
    name, inner = loop.label.data, ops_in(loop, ForOp)[1:]
    if not inner or loop.trips < 2:
        return
    touched = _touched_bytes(loop)
    total, caches = sum(touched.values()), {"L1": cpu.l1_bytes, "L2": cpu.l2_bytes}
    accesses = (op for op in ops_in(loop, AccessOp) if not is_defined_in(op.buffer, loop))
    shared = [access.buffer for access in accesses if access.is_invariant_in(loop)]
    touches = f"an iteration of '{name}' touches {size(total)}"
    if total > cpu.l2_bytes and shared:
        again = f"%{label_of(max(shared, key=touched.__getitem__))}"
        lost = f"so {again} has left it when the next one needs it; tile the loops inside"
        yield loop, f"{touches}, more than L2's {size(cpu.l2_bytes)}, {lost}"
    elif _is_innermost_over_tiles(loop):
        level = next((level for level, room in caches.items() if total <= room), None)
        fits = (
            f"fits {level}'s {size(caches[level])}"
            if level
            else f"exceeds L2's {size(cpu.l2_bytes)}"
        )
        yield loop, f"{touches}, a tile that {fits}"


def _is_innermost_over_tiles(loop: ForOp) -> bool:
    def is_over_tiles(op: ForOp) -> bool:
        stem, _, level = op.label.data.rpartition(".")
        within = f"{stem}.{int(level) + 1}" if level.isdecimal() else None
        return any(inner.label.data == within for inner in ops_in(op, ForOp))

    return is_over_tiles(loop) and not (loop.only_loop and is_over_tiles(loop.only_loop))


def _strides(loop: ForOp, cpu: Cpu) -> Advice:
    if loop.trips < 2 or len(ops_in(loop, ForOp)) > 1:
        return
    around = loops_around(loop)
    for access in ops_in(loop, AccessOp) if not any(op.instruction for op in around) else ():
        stride, spec = access.position.stride(loop.index), spec_of(access.buffer)
        is_near = loop.lanes == 1 and spec.nbytes <= cpu.l1_bytes // 4  # All of it stays cached.
        if not stride or abs(stride) == 1 or is_near or (loop.unroll and loop.lanes == 1):
            continue
        steps = f"{describe_access(access)} steps by {abs(stride) * spec.element.size} bytes"
        better = [op.label.data for op in around if access.position.stride(op.index) == 1]
        cure = f"it is contiguous in '{better[-1]}'" if better else "stage it"
        yield access, f"the inner loop '{loop.label.data}' is not contiguous: {steps}; {cure}"


def _code_size(loop: ForOp, cpu: Cpu) -> Advice:
    """Said of the innermost unrolled loop that is too large."""

    def is_too_large(op: ForOp) -> bool:
        return bool(op.unroll) and instructions_in(op, cpu) * _INSTRUCTION_BYTES > room

    room = cpu.instruction_cache_bytes
    if is_too_large(loop) and not any(map(is_too_large, ops_in(loop, ForOp)[1:])):
        code = f"about {size(instructions_in(loop, cpu) * _INSTRUCTION_BYTES)} of code"
        cache = f"the instruction cache has {size(room)}"
        yield loop, f"unrolling '{loop.label.data}' makes {code}, but {cache}; use a smaller factor"


@dataclass(frozen=True)
class Advise(ModulePass):
    """Remark on each kernel's working sets, strides and code size, and on marks that are wrong."""

    name = "advise"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels(op):
            for culprit, message in dict.fromkeys(advice(kernel, target_cpu(op))):
                remark(culprit, message)
