"""Turns the control code of cores and of the command processor into Python generators.

That code is `scf`, scalar `arith`, `memref` loads and stores, and whatever a subclass adds. Each op
takes one cycle. Only names that are made here appear in the Python, never a design's own.
"""

import functools
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue

from ....dialects.aie.array import EndOp
from ....dialects.tile.memory import out_of_range
from ....dialects.tile.scalars import constant_value, evaluator, predicate_of
from ....support.ir_types import element_of, is_buffer, spec_of
from ....support.locations import blaming, error_at
from .events import Activity, Engine, fault

_MOST_CYCLES_OWED = 4096  # A loop without locks lets others run after this many.
_MOST_NESTED = 16  # Python compiles no more loops than 20 in each other.
_WRAP = "({} + 0x8000000000000000 & 0xFFFFFFFFFFFFFFFF) - 0x8000000000000000"

# What a core does between two locks is mostly arithmetic on indices, so that does without NumPy.
_INDEX_OPS = {
    "arith.addi": _WRAP.format("{0} + {1}"),
    "arith.subi": _WRAP.format("{0} - {1}"),
    "arith.muli": _WRAP.format("{0} * {1}"),
    "arith.remsi": "{0} % {1} if {0} >= 0 and {1} > 0 else {2}",
}
_RELATIONS = {"eq": "==", "ne": "!=", "slt": "<", "sle": "<=", "sgt": ">", "sge": ">="}


def _unknown(op: Operation) -> NoReturn:
    raise error_at(op, "this depends on data, which a timing-only run does not compute")


def _outside(op: memref.LoadOp | memref.StoreOp, index: Sequence[int | None]) -> NoReturn:
    for coordinate, extent in zip(index, spec_of(op.memref).shape, strict=True):
        if coordinate is not None and not 0 <= coordinate < extent:
            raise fault(op, out_of_range(coordinate, extent))
    _unknown(op)


def _steps(op: scf.ForOp, start: int | None, stop: int | None, step: int | None) -> range:
    if start is None or stop is None or step is None:
        _unknown(op)
    if step < 1:
        raise fault(op, f"this loop has a step of {step}")
    return range(start, stop, step)


def _on_numbers(op: Operation) -> Callable[..., Any]:
    function, types = evaluator(op), [element_of(operand.type).dtype for operand in op.operands]
    return lambda *numbers: function(*map(np.array, numbers, types)).item()


_compiled = functools.lru_cache(maxsize=32)(compile)  # The cores of a design mostly run the same.


class Control:
    """`values` holds Python numbers, `Memory`s and `Lock`s. None is data that a run has skipped.

    In the code, `owed` is cycles of work that is done, but that the clock has not caught up with.
    """

    def __init__(self, engine: Engine, values: dict[SSAValue, Any]) -> None:
        self.engine, self.values = engine, values
        self._names: dict[SSAValue, str] = {}
        self._globals: dict[str, Any] = {}
        self._lines: list[str] = []
        self._depth = 1

    def activity(self, block: Block, owed: float = 0) -> Activity:
        self._names, self._lines = {}, ["def run(owed):"]
        self._globals = {"engine": self.engine, "unknown": _unknown, "outside": _outside}
        self._block(block)
        self.emit("yield owed")
        exec(_compiled("\n".join(self._lines), "<control code>", "exec"), self._globals)
        return self._globals["run"](owed)

    def emit(self, *lines: str) -> None:
        self._lines += (" " * self._depth + line for line in lines)

    def refer(self, thing: object) -> str:
        self._globals[name := f"g{len(self._globals)}"] = thing
        return name

    def name(self, value: SSAValue) -> str:
        if value not in self._names:
            known = value in self.values
            self._names[value] = self.refer(self.values[value]) if known else f"v{len(self._names)}"
        return self._names[value]

    def catch_up(self, beyond: float = 0) -> None:
        self.emit(f"if owed > {beyond}: yield owed; owed = 0")

    @contextmanager
    def _indented(self, op: Operation, header: str) -> Generator[None]:
        if self._depth > _MOST_NESTED:
            raise error_at(
                op, f"the simulator runs control code that is nested {_MOST_NESTED} deep"
            )
        self.emit(header)
        self._depth += 1
        yield
        self._depth -= 1

    def _block(self, block: Block) -> None:
        cycles = 0
        for op in block.ops:
            if isinstance(op, arith.ConstantOp):
                self._names[op.result] = self.refer(constant_value(op).item())
            elif not isinstance(op, EndOp | scf.YieldOp):
                cycles += 1
                if op.dialect_name() not in ("arith", "math", "memref"):
                    self.emit(f"owed += {cycles}")
                    cycles = 0
                with blaming(op):
                    self.step(op)
        self.emit(f"owed += {cycles}; engine.idle_steps += {len(block.ops)}")

    def step(self, op: Operation) -> None:
        """Write the code of one op."""
        match op:
            case scf.ForOp():
                self._for(op)
            case scf.IfOp():
                self._if(op)
            case memref.LoadOp():
                memory, at = self._element(op)
                element = f"{memory}.elements.item({at}) if {memory}.is_known else None"
                self.emit(f"{self.name(op.res)} = {element}")
            case memref.StoreOp():
                (memory, at), value = self._element(op), self.name(op.value)
                self.emit(
                    f"if {value} is None: {memory}.is_known = False",
                    f"else: {memory}.elements[{at}] = {value}",
                )
            case arith.SelectOp() if is_buffer(op.result):
                condition, (a, b) = self._known(op.cond, op), map(self.name, (op.lhs, op.rhs))
                self.emit(f"{self.name(op.result)} = {a} if {condition} else {b}")
            case _ if op.dialect_name() in ("arith", "math"):
                self._scalar(op)
            case _:
                raise error_at(op, f"the simulator does not model '{op.name}' here")

    def _known(self, value: SSAValue, user: Operation) -> str:
        self.emit(f"if {self.name(value)} is None: unknown({self.refer(user)})")
        return self.name(value)

    def _assign(self, targets: Sequence[SSAValue], sources: Sequence[SSAValue]) -> None:
        if targets:
            self.emit(" = ".join(", ".join(map(self.name, side)) for side in (targets, sources)))

    def _scalar(self, op: Operation) -> None:
        operands = list(map(self.name, op.operands))
        value = f"{self.refer(_on_numbers(op))}({', '.join(operands)})"
        if isinstance(op.operands[0].type, IndexType):
            if isinstance(op, arith.CmpiOp) and predicate_of(op) in _RELATIONS:
                value = f" {_RELATIONS[predicate_of(op)]} ".join(operands)
            value = _INDEX_OPS[op.name].format(*operands, value) if op.name in _INDEX_OPS else value
        skipped = " or ".join(f"{operand} is None" for operand in operands)
        self.emit(f"{self.name(op.results[0])} = None if {skipped} else {value}")

    def _element(self, op: memref.LoadOp | memref.StoreOp) -> tuple[str, str]:
        index = list(map(self.name, op.indices))
        at = f"({''.join(f'{i}, ' for i in index)})"
        if index:
            axes = zip(index, spec_of(op.memref).shape, strict=True)
            wrong = " or ".join(f"{i} is None or not 0 <= {i} < {extent}" for i, extent in axes)
            self.emit(f"if {wrong}: outside({self.refer(op)}, {at})")
        return self.name(op.memref), at

    def _for(self, op: scf.ForOp) -> None:
        block = op.body.block
        index, *carried = block.args
        self._assign(carried, op.iter_args)
        bounds = ", ".join([self.refer(op), *map(self.name, (op.lb, op.ub, op.step))])
        with self._indented(op, f"for {self.name(index)} in {self.refer(_steps)}({bounds}):"):
            self._block(block)
            self._assign(carried, block.last_op.operands if block.last_op else ())
            self.emit("owed += 1")
            self.catch_up(beyond=_MOST_CYCLES_OWED)
        self._assign(op.results, carried)

    def _if(self, op: scf.IfOp) -> None:
        headers = f"if {self._known(op.cond, op)}:", "else:"
        for header, region in zip(headers, (op.true_region, op.false_region), strict=True):
            if (block := region.first_block) and block.last_op:
                with self._indented(op, header):
                    self._block(block)
                    self._assign(op.results, block.last_op.operands)
