"""The time of loops that hold only instructions, and the moves to and from their registers.

Such loops are pipelined, which hides them and, as far as the other slots keep up, the loading of
the factors. What shows is each time that sums come into the accumulators.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from ....dialects.tile.copies import perfect_nest
from ....dialects.tile.instructions.catalog import find_instruction, known_instructions, name_of
from ....dialects.tile.instructions.matching import marked_regions
from ....dialects.tile.instructions.record import Form
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ....support.devices.npu import MatrixInstruction, Npu, listed_name
from ....support.errors import unknown
from ....support.ir.ir_types import spec_of
from ....support.ir.locations import blaming, error_at
from ....support.ir.rewriting import ops_in
from ....support.maths.shapes import ceil_div
from ....support.tensors.elements import F32
from .issue import added_up, busiest_slot, moves_of, offsets_of

REGISTER_BLOCK = 4  # The matrix results that the accumulators hold, as in the stock 2 x 2 kernels.
_REGISTER_BYTES = 1024  # Of so many results of 8 x 8 sums. A larger buffer is in memory.


def _iterations(loops: Sequence[ForOp]) -> int:
    return math.prod(loop.trips for loop in loops)


def _source(store: StoreOp) -> LoadOp | None:
    """The load whose value is stored, if it is at most converted on the way."""
    op = store.value.owner
    if isinstance(op, arith.ExtFOp | arith.ExtSIOp | arith.TruncFOp | arith.TruncIOp):
        op = op.input.owner
    return op if isinstance(op, LoadOp) and not store.combiner else None


@dataclass(frozen=True)
class Microkernel:
    """The loop `scope`, with the `nests` in it that are instructions."""

    scope: ForOp
    nests: Sequence[ForOp]
    registers: frozenset[SSAValue]
    npu: Npu

    @staticmethod
    def of(loop: ForOp, npu: Npu) -> Microkernel | None:
        """None if the loop has no instruction, or any other work."""
        if not (nests := [op for op in ops_in(loop, ForOp) if op.instruction]):
            return None
        own = {access.buffer for op in nests for access in ops_in(op, AccessOp)}
        local = (x for x in own if isinstance(x.owner, BufferOp) and loop.is_ancestor(x.owner))
        registers = frozenset(x for x in local if spec_of(x).nbytes <= _REGISTER_BYTES)
        for op in ops_in(loop, StoreOp):
            if not any(nest.is_ancestor(op) for nest in nests):
                source = _source(op)
                if source is None or registers.isdisjoint((op.buffer, source.buffer)):
                    return None
        return Microkernel(loop, nests, registers, npu)

    @property
    def outer_loops(self) -> list[ForOp]:
        """Those around its instructions."""
        around = (loops_around(nest, self.scope.parent_op()) for nest in self.nests)
        return list(dict.fromkeys(loop for loops in around for loop in loops))

    @property
    def runs(self) -> int:
        """Of its instructions."""
        return math.prod(loop.trips for loop in self.outer_loops)

    @property
    def unrolled(self) -> int:
        """The runs in one iteration: as its loops are marked, and a block of registers at least."""
        marked = math.prod(min(x.unroll.value.data, x.trips) for x in self.outer_loops if x.unroll)
        return max(min(max(marked, REGISTER_BLOCK), self.runs), 1)

    @property
    def instruction_cycles(self) -> float:
        return sum(map(self._cycles_of, self.nests))

    @property
    def feeding_cycles(self) -> float:
        """What the factors' moves add. A rate that was measured for a kernel has those in it."""
        if self.npu.timing.kernel_rate:
            return 0
        issues = added_up(
            {slot: count * self._visits(access) for slot, count in self.moves(access).items()}
            for access in self.accesses()
        )
        return max(busiest_slot(issues) - self.instruction_cycles, 0) + self._conversion_cycles()

    def accesses(self) -> Iterator[AccessOp]:
        """Those to memory, for the matrix instructions."""
        others = [nest for nest in self.nests if not _matrix_instruction(nest, self.npu)]
        for op in ops_in(self.scope, AccessOp):
            if op.buffer not in self.registers and not any(x.is_ancestor(op) for x in others):
                yield op

    def moves(self, access: AccessOp) -> dict[str, float]:
        """The instructions, by slot, for one block. One shuffle is free, whatever its order."""
        loops = [x for x in self._block_loops(access) if not access.is_invariant_in(x)]
        offsets = sorted(set(offsets_of(access, [(loop, loop.trips) for loop in loops])))
        is_store = isinstance(access, StoreOp)
        ways = (False, True) if is_store and access.combiner else (is_store,)
        return added_up(moves_of(access, offsets, self.npu, is_store=way) for way in ways)

    def issue_cycles(self, nest: ForOp) -> float:
        """Of one run of an instruction."""
        return _iterations(perfect_nest(nest)) / _form_of(nest, self.npu).rate_on(self.npu)

    def _block_loops(self, op: Operation) -> list[ForOp]:
        """The loops around it that are an instruction, or that only move a block."""
        loops = loops_around(op, self.scope.parent_op())
        return [loop for loop in loops if loop not in self.outer_loops]

    def _visits(self, access: AccessOp) -> float:
        """A block stays in registers for inner loops that do not move it, or a register block."""
        loops = [loop for loop in self.outer_loops if loop.is_ancestor(access)]
        reuses = _iterations([loop for loop in loops if access.is_invariant_in(loop)])
        blocked = _iterations(loops) / max(min(reuses, REGISTER_BLOCK), 1)
        return min(blocked, _iterations(_without_invariant(loops, access)))

    def _conversion_cycles(self) -> float:
        """Of factors that are converted on their way into registers. The sums' is in a visit."""
        sums = {op.buffer for nest in self.nests for op in ops_in(nest, StoreOp)}
        timing, cycles = self.npu.timing, 0.0
        for store in ops_in(self.scope, StoreOp):
            source = _source(store) if store.buffer not in sums else None
            if source and store.value is not source.result and source.buffer not in sums:
                bits = _iterations(self._block_loops(store)) * F32.bits
                each = timing.float_op_cycles if spec_of(store.buffer).element.is_float else 1
                cycles += self._visits(source) * ceil_div(bits, timing.vector_bits) * each
        return cycles

    def _cycles_of(self, nest: ForOp) -> float:
        """For all its runs."""
        npu, instruction = self.npu, _matrix_instruction(nest, self.npu)
        rate, loops = _form_of(nest, npu).rate_on(npu), loops_around(nest, self.scope.parent_op())
        products = _iterations([*loops, *perfect_nest(nest)])
        if instruction is None:
            return products / rate
        if npu.timing.kernel_rate:
            return products / npu.timing.kernel_rate
        (update,) = ops_in(nest, StoreOp)
        stores = ops_in(self.scope, StoreOp)
        spills = (op for op in stores if (x := _source(op)) and x.buffer is update.buffer)
        kept_in = spec_of(next(spills, update).buffer).element
        rows, _, columns = instruction.shape
        visits = rows * columns * _iterations(_without_invariant(loops, update))
        return products / rate + visits * npu.output_cycles(instruction, kept_in)


def _without_invariant(loops: Sequence[ForOp], access: AccessOp) -> list[ForOp]:
    """Without the innermost ones, for all of which its block can stay in registers."""
    left = list(loops)
    while (
        left and access.is_invariant_in(left[-1]) and not left[-1].is_ancestor(access.buffer.owner)
    ):
        left.pop()
    return left


def _form_of(nest: ForOp, npu: Npu) -> Form:
    """Refuses a nest that is not an instruction of this device."""
    name = nest.instruction.data if nest.instruction else ""
    with blaming(nest):
        instruction = find_instruction(name)
        if not (instruction and (form := instruction.form_on(npu))):
            own = (name_of(each) for each in known_instructions() if each.form_on(npu))
            raise unknown(f"{npu.name} instruction", name, own)
    if instruction.meaning is not None:
        layouts = [region.layout for region in marked_regions(nest, instruction)]
        if not (form := instruction.form_on(npu, layouts)):
            raise error_at(nest, f"{npu.name} has no form of '{name}' for these operands")
    return form


def _matrix_instruction(nest: ForOp, npu: Npu) -> MatrixInstruction | None:
    """The figures that the device's file has for it, if any."""
    name = nest.instruction.data if nest.instruction else ""
    listed = next((each for each in npu.instructions if each.name == listed_name(name)), None)
    shape = tuple(inner.trips for inner in perfect_nest(nest))
    if listed and shape != listed.shape:
        raise error_at(nest, f"'{name}' is a nest of {list(listed.shape)}, not {list(shape)}")
    return listed
