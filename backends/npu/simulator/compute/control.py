"""Turns the control flow and the arithmetic of a core into a Python generator.

Each op takes one cycle. Only names that are made here appear in the Python, never a design's own.
"""

import functools
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from xdsl.dialects import affine, arith, cf, scf
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from .....passes.aie.lower_fifos import LowerObjectFifos
from .....support.ir.ir_types import is_buffer
from .....support.ir.locations import blaming, error_at
from ..engine.events import Activity, Engine, fault
from .scalars import affine_expressions, constant_of, expression

_MOST_CYCLES_OWED = 4096  # A loop without locks lets others run after this many.
_MOST_NESTED = 16  # Python compiles no more loops than 20 in each other.

_compiled = functools.lru_cache(maxsize=32)(compile)  # The cores of a design mostly run the same.


def _unknown(op: Operation) -> NoReturn:
    raise error_at(op, "this depends on data, which a timing-only run or a stub does not compute")


def _steps(op: Operation, start: int, stop: int, step: int) -> range:
    if step < 1:
        raise fault(op, f"this loop has a step of {step}")
    return range(start, stop, step)


class Control:
    """`values` holds numbers, `MemRefView`s and `Lock`s. None is data that a run has skipped.

    In the code, `owed` is cycles of work that is done, but that the clock has not caught up with.
    """

    def __init__(self, engine: Engine, values: dict[SSAValue, Any]) -> None:
        self.engine, self.values = engine, values
        self._names: dict[SSAValue, str] = {}
        self._globals: dict[str, Any] = {"engine": engine, "unknown": _unknown}
        self._lines = ["def run(owed):"]
        self._depth = 1

    def compiled(self, region: Region) -> Callable[[], Activity]:
        """Each call starts a fresh run."""
        self.region(region, ())
        self.emit("yield owed")
        exec(_compiled("\n".join(self._lines), "<control code>", "exec"), self._globals)
        return functools.partial(self._globals["run"], 0)

    def emit(self, *lines: str) -> None:
        self._lines += (" " * self._depth + line for line in lines)

    def refer(self, thing: object) -> str:
        self._globals[name := f"g{len(self._globals)}"] = thing
        return name

    def name(self, value: SSAValue) -> str:
        if value not in self._names:
            if isinstance(value.owner, arith.ConstantOp):
                self._names[value] = self.refer(constant_of(value.owner))
            elif value in self.values:
                self._names[value] = self.refer(self.values[value])
            else:
                self._names[value] = f"v{len(self._names)}"
        return self._names[value]

    def known(self, values: Sequence[SSAValue], user: Operation) -> list[str]:
        """The names of values that `user` cannot do without."""
        names = list(map(self.name, values))
        if names and self.engine.settings.skips_data:
            self.emit(
                f"if {' or '.join(f'{x} is None' for x in names)}: unknown({self.refer(user)})"
            )
        return names

    def catch_up(self, beyond: float = 0) -> None:
        self.emit(f"if owed > {beyond}: yield owed; owed = 0")

    def assign(self, targets: Sequence[SSAValue], sources: Sequence[SSAValue]) -> None:
        if targets:
            self.emit(" = ".join(", ".join(map(self.name, side)) for side in (targets, sources)))

    @contextmanager
    def indented(self, op: Operation, header: str) -> Generator[None]:
        if self._depth > _MOST_NESTED:
            raise error_at(
                op, f"the simulator runs control code that is nested {_MOST_NESTED} deep"
            )
        self.emit(header)
        self._depth += 1
        yield
        self._depth -= 1

    def region(self, region: Region, results: Sequence[SSAValue]) -> None:
        """`results` get what it yields or returns. Several blocks are the cases of one loop."""
        blocks = list(region.blocks)
        if not any(block.last_op and block.last_op.successors for block in blocks):
            self.assign(results, self._block(blocks[0]) if blocks else ())
            return
        assert region.parent is not None
        self.emit(f"{(at := f'b{self._depth}')} = 0")
        with self.indented(region.parent, f"while {at} >= 0:"):
            for number, block in enumerate(blocks):
                with self.indented(region.parent, f"if {at} == {number}:"):
                    self._case(block, at, blocks, results)
            self.catch_up(beyond=_MOST_CYCLES_OWED)

    def _case(
        self, block: Block, at: str, blocks: list[Block], results: Sequence[SSAValue]
    ) -> None:
        def jump(to: Block, arguments: Sequence[SSAValue]) -> None:
            self.assign(to.args, arguments)
            self.emit(f"{at} = {blocks.index(to)}; owed += 1")

        yielded = self._block(block)
        match end := block.last_op:
            case cf.BranchOp():
                jump(end.successor, end.arguments)
            case cf.ConditionalBranchOp():
                with self.indented(end, f"if {self.known([end.cond], end)[0]}:"):
                    jump(end.then_block, end.then_arguments)
                with self.indented(end, "else:"):
                    jump(end.else_block, end.else_arguments)
            case Operation() if end.successors:
                raise error_at(end, f"the simulator does not model '{end.name}' here")
            case _:
                self.assign(results, yielded)
                self.emit(f"{at} = -1")

    def _block(self, block: Block) -> Sequence[SSAValue]:
        """The operands of its terminator."""
        cycles, events, yielded = 0, 0, ()
        for op in block.ops:
            if op.has_trait(IsTerminator):
                yielded = op.operands
            elif not isinstance(op, arith.ConstantOp):
                cycles += 1
                if op.regions or op.dialect_name() not in ("arith", "math", "memref", "affine"):
                    self.emit(f"owed += {cycles}")
                    cycles = 0
                    if not op.regions:
                        events += 1
                with blaming(op):
                    self.step(op)
        self.emit(f"owed += {cycles}; engine.idle_ops += {len(block.ops)}")
        if events:  # Calls and uses of locks take as long to simulate.
            self.emit(f"engine.idle_events += {events}")
        return yielded

    def step(self, op: Operation) -> None:
        """Write the code of one op."""
        match op:
            case scf.ForOp():
                self._for(op, self.known((op.lb, op.ub, op.step), op), op.iter_args)
            case affine.ForOp():
                low = affine_expressions(
                    op.lowerBoundMap.data, self.known(op.lowerBoundOperands, op)
                )
                high = affine_expressions(
                    op.upperBoundMap.data, self.known(op.upperBoundOperands, op)
                )
                bounds = f"max([{', '.join(low)}])", f"min([{', '.join(high)}])"
                self._for(op, [*bounds, str(op.step.value.data)], op.inits)
            case scf.WhileOp():
                self._while(op)
            case scf.IfOp():
                self._choose(op, self.known([op.cond], op), op.regions)
            case scf.IndexSwitchOp():
                tests = [f"{self.known([op.arg], op)[0]} == {n}" for n in op.cases.get_values()]
                self._choose(op, tests, [*op.case_regions, op.default_region])
            case scf.ExecuteRegionOp():
                self.region(op.regions[0], op.results)
            case affine.ApplyOp() | affine.MinOp():
                parts = affine_expressions(op.map.data, self.known(op.operands, op))
                self.emit(f"{self.name(op.results[0])} = min([{', '.join(parts)}])")
            case arith.SelectOp():
                condition, a, b = map(self.name, op.operands)
                if is_buffer(op.result):
                    self.known([op.cond], op)
                self._define(op, f"{a} if {condition} else {b}", [condition])
            case _ if op.dialect_name() in ("arith", "math"):
                operands = list(map(self.name, op.operands))
                self._define(op, expression(op, operands, self.refer), operands)
            case _:
                notes = [LowerObjectFifos().how_to_lower(op)]
                raise error_at(op, f"the simulator does not model '{op.name}' here", notes)

    def _define(self, op: Operation, value: str, operands: Sequence[str]) -> None:
        if self.engine.settings.skips_data:
            value = f"None if {' or '.join(f'{x} is None' for x in operands)} else {value}"
        self.emit(f"{self.name(op.results[0])} = {value}")

    def _for(self, op: Operation, bounds: Sequence[str], initial: Sequence[SSAValue]) -> None:
        index, *carried = op.regions[0].block.args
        self.assign(carried, initial)
        steps = f"{self.refer(_steps)}({self.refer(op)}, {', '.join(bounds)})"
        with self.indented(op, f"for {self.name(index)} in {steps}:"):
            self.region(op.regions[0], carried)
            self.emit("owed += 1")
            self.catch_up(beyond=_MOST_CYCLES_OWED)
        self.assign(op.results, carried)

    def _while(self, op: scf.WhileOp) -> None:
        before, after = op.before_region.block, op.after_region.block
        self.assign(before.args, op.arguments)
        with self.indented(op, "while True:"):
            condition, *passed = self._block(before)
            self.emit(f"if not {self.known([condition], op)[0]}: break", "owed += 1")
            self.assign(after.args, passed)
            self.region(op.after_region, before.args)
            self.catch_up(beyond=_MOST_CYCLES_OWED)
        self.assign(op.results, passed)

    def _choose(self, op: Operation, tests: Sequence[str], regions: Sequence[Region]) -> None:
        """The last region is for when no test holds."""
        headers = [f"elif {test}:" if n else f"if {test}:" for n, test in enumerate(tests)]
        headers.append("else:" if tests else "if True:")
        for header, region in zip(headers, regions, strict=True):
            if region.blocks:
                with self.indented(op, header):
                    self.region(region, op.results)
