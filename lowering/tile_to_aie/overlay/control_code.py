"""Writes a program's steps as control code, once for all the cores and kernels.

A number that depends on the core, the kernel or a size is an argument of the code's block. The code
names the channels, and not one core's FIFOs.
"""

from collections.abc import Generator, Hashable, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import numpy as np
from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IndexType, MemRefType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.hints import isa

from ....dialects.aie.attributes import FifoPort, SubviewType
from ....dialects.aie.fifo_uses import AcquireOp, ReleaseOp, SubviewAccessOp
from ....dialects.program.npu_overlay import Overlay
from ....dialects.tile.ops import CallOp
from ....support.ir.ir_types import memref_type
from ....support.maths.affine import Affine, Atom, FloorDivision, Var
from ....support.sizes import is_static
from ....support.tensors.elements import Array
from ..dataflow import AXES
from .copies import OverlayChannel
from .core_functions import bytes_spec, separated
from .core_steps import OWN, CallStep, CoreMemoryName, CoreStep, Expressions, FifoStep, LoopStep
from .shared_programs import SharedProgram
from .statements import object_bytes

_OpT = TypeVar("_OpT", bound=Operation)
_ByKernel: TypeAlias = Mapping[int, Any]
"""For the kernels to which it matters."""


def _is_of_core(var: Var) -> bool:
    return var.key in AXES


class ControlCode:
    """`own`, the core's own memory, is the first argument of `block`."""

    def __init__(
        self, program: SharedProgram, overlay: Overlay, own_bytes: int, cores: tuple[int, int]
    ) -> None:
        self.kernels, self._overlay, self._cores = program.kernels, overlay, cores
        self.block = self._point = Block(arg_types=[memref_type(bytes_spec(own_bytes))])
        self.numbers: dict[SSAValue, Array] = {}
        """The values of arguments, by kernel, column and row."""
        self.sizes: dict[SSAValue, int] = {}
        """Those of the other arguments, which are symbolic."""
        self._arguments: dict[Hashable, SSAValue] = {}
        self._known: dict[Hashable, SSAValue] = {}
        self._memories: dict[CoreMemoryName, SSAValue] = {OWN: self.block.args[0]}
        self._indices: dict[Hashable, SSAValue | None] = {}
        self._grid = dict[Hashable, Any](zip(AXES, np.indices(cores), strict=True))
        self._steps(program.steps, self.kernels, 0)

    def _steps(self, steps: Sequence[CoreStep], kernels: Sequence[int], depth: int) -> None:
        """`kernels` are those that get here."""
        for step in steps:
            match step:
                case FifoStep():
                    self._hand_over(step)
                case CallStep():
                    with self._only_if(step.conditions, kernels):
                        self._call(step)
                case LoopStep():
                    trips, inside = {x: step.trips.get(x, 0) for x in kernels}, list(step.trips)
                    with (
                        self._repeating(trips, step.label, depth),
                        self._only_if(step.conditions, inside),
                    ):
                        self._steps(step.body, inside, depth + 1)

    def _hand_over(self, step: FifoStep) -> None:
        name = step.channel.value
        port = FifoPort.PRODUCE if step.channel is OverlayChannel.RESULT else FifoPort.CONSUME
        if not step.acquires:
            self._add(ReleaseOp(name, port, 1))
            return
        type = memref_type(bytes_spec(object_bytes(self._overlay, step.channel)))
        acquire = self._add(AcquireOp(name, port, 1, [SubviewType(type)]))
        held = self._add(SubviewAccessOp(acquire.held[0], 0, type)).result
        held.name_hint, self._memories[step.channel] = name, held

    def _call(self, step: CallStep) -> None:
        operands = [
            self._operand(memory, {x: own[n] for x, own in step.arguments.items()}, parameter.type)
            for n, (memory, parameter) in enumerate(
                zip(step.memories, step.callee.args, strict=True)
            )
        ]
        self._add(CallOp(step.callee.sym_name.data, operands)).location = step.callee.location

    def _operand(self, name: CoreMemoryName | None, values: _ByKernel, type: Attribute) -> SSAValue:
        if name is None:
            return self._index(values)
        if (memory := self._memories[name]).type == type:
            return memory
        assert isa(type, MemRefType)
        return self._add(memref.ViewOp(memory, self._index(values), [], type)).result

    def _add(self, op: _OpT) -> _OpT:
        self._point.add_op(op)
        return op

    def _computed(self, op: Operation) -> SSAValue:
        """The result of `op`, or of an equal one in this block or around it."""
        key = op.name, *op.properties.items(), *op.operands
        if key not in self._known:
            self._known[key] = self._add(op).results[0]
        else:
            op.erase()
        return self._known[key]

    def _number(self, values: _ByKernel) -> SSAValue:
        """Each is a number or an array by column and row. A size is that of the only kernel."""
        first = next(iter(values.values()))
        if not isinstance(first, np.ndarray) and not is_static(first):
            self.sizes[argument := self._argument(first)] = first
            return argument
        table = np.array(
            [np.broadcast_to(values.get(x, first), self._cores) for x in self.kernels], np.int64
        )
        self.numbers[argument := self._argument(table.tobytes())] = table
        return argument

    def _argument(self, key: Hashable) -> SSAValue:
        if key not in self._arguments:
            self._arguments[key] = self.block.insert_arg(IndexType(), len(self.block.args))
        return self._arguments[key]

    def _constant(self, number: Any) -> SSAValue:
        return self._number({self.kernels[0]: number})

    def _atom(self, atom: Atom) -> SSAValue:
        if isinstance(atom, Var):
            index = self._indices[atom.key]
            assert index is not None
            return index
        dividend, divisor = (
            self._index({self.kernels[0]: atom.operand}),
            self._constant(atom.divisor),
        )
        quotient = self._computed(arith.FloorDivSIOp(dividend, divisor))
        if isinstance(atom, FloorDivision):
            return quotient
        return self._computed(
            arith.SubiOp(dividend, self._computed(arith.MuliOp(quotient, divisor)))
        )

    def _split(self, expression: Affine) -> tuple[Array, Affine]:
        """What each core knows before it starts, and the rest."""
        fixed, varying = separated(expression, _is_of_core)
        if not is_static(fixed.constant):
            fixed, varying = fixed - fixed.constant, varying + fixed.constant
        once = {Var(key, None) for key, index in self._indices.items() if index is None}
        varying = Affine(
            {x: c for x, c in varying.terms.items() if x not in once}, varying.constant
        )
        return np.broadcast_to(
            fixed.evaluate(lambda var: self._grid[var.key]), self._cores
        ), varying

    def _terms(self, varying: Mapping[int, Affine]) -> list[SSAValue]:
        terms = [self._constant(x.constant) for x in varying.values() if not is_static(x.constant)]
        for atom in dict.fromkeys(atom for each in varying.values() for atom in each.terms):
            factors = {kernel: each.terms.get(atom, 0) for kernel, each in varying.items()}
            term = self._atom(atom)
            if set(factors.values()) != {1}:
                term = self._computed(arith.MuliOp(term, self._number(factors)))
            terms.append(term)
        return terms

    def _sum(self, terms: Sequence[SSAValue]) -> SSAValue:
        total, *others = terms
        for term in others:
            total = self._computed(arith.AddiOp(total, term))
        return total

    def _index(self, expressions: Mapping[int, Affine]) -> SSAValue:
        parts = {kernel: self._split(each) for kernel, each in expressions.items()}
        terms = self._terms({kernel: varying for kernel, (_, varying) in parts.items()})
        if not terms or any(fixed.any() for fixed, _ in parts.values()):
            terms.append(self._number({kernel: fixed for kernel, (fixed, _) in parts.items()}))
        return self._sum(terms)

    @contextmanager
    def _inside(self, block: Block) -> Generator[None]:
        outer = self._point, self._known
        self._point, self._known = block, dict(self._known)
        yield
        block.add_op(scf.YieldOp())
        self._point, self._known = outer

    @contextmanager
    def _repeating(self, trips: _ByKernel, label: str, depth: int) -> Generator[None]:
        if set(trips.values()) == {1}:
            self._indices[depth] = None
            yield
            return
        body = Block(arg_types=[IndexType()])
        body.args[0].name_hint, self._indices[depth] = label, body.args[0]
        self._add(scf.ForOp(self._constant(0), self._number(trips), self._constant(1), [], body))
        with self._inside(body):
            yield

    def _tests(self, conditions: Expressions, kernels: Sequence[int]) -> list[SSAValue]:
        """All that a core knows before it starts is one test, which also says if a kernel is in."""
        enabled = {kernel: np.full(self._cores, kernel in conditions) for kernel in kernels}
        dynamic: dict[int, list[tuple[Array, Affine]]] = {kernel: [] for kernel in conditions}
        for kernel, own in conditions.items():
            for fixed, varying in map(self._split, own):
                if varying == Affine():
                    enabled[kernel] &= fixed < 0
                else:
                    dynamic[kernel].append((-fixed, varying))
        tests, true = list[SSAValue](), (np.ones(self._cores, np.int64), Affine())
        for slot in range(max(map(len, dynamic.values()))):
            sides = {
                kernel: own[slot] if slot < len(own) else true for kernel, own in dynamic.items()
            }
            tests.append(self._is_below(sides))
        if not all(each.all() for each in enabled.values()):
            flag = self._number(enabled)
            tests.append(self._computed(arith.CmpiOp(flag, self._constant(0), "ne")))
        return tests

    def _is_below(self, sides: Mapping[int, tuple[Array, Affine]]) -> SSAValue:
        """Each has a limit and an expression. The two tests of a range then share their sum."""
        factors = (c for _, each in sides.values() for c in each.terms.values() if is_static(c))
        sign = -1 if next(factors, 1) < 0 else 1
        left = self._sum(self._terms({kernel: x * sign for kernel, (_, x) in sides.items()}))
        limit = self._number({kernel: x * sign for kernel, (x, _) in sides.items()})
        return self._computed(arith.CmpiOp(left, limit, "slt" if sign > 0 else "sgt"))

    @contextmanager
    def _only_if(self, conditions: Expressions, kernels: Sequence[int]) -> Generator[None]:
        if not (tests := self._tests(conditions, kernels)):
            yield
            return
        holds, *others = tests
        for other in others:
            holds = self._computed(arith.AndIOp(holds, other))
        self._add(scf.IfOp(holds, [], Region(body := Block())))
        with self._inside(body):
            yield
