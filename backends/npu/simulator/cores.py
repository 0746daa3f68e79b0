"""The cores: control code that calls functions of `tile` IR that run natively."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ....dialects.aie.array import CoreOp, DeviceOp, UseLockOp
from ....dialects.aie.symbols import Symbols
from ....dialects.tile.memory import StoreOp
from ....dialects.tile.ops import CallOp
from ....support.errors import DesignFault, TegulaError
from ....support.ir_types import element_of
from ....support.locations import error_at, naming
from ....support.rewriting import ops_in
from .control import Control
from .costs import cycles_of, multiply_adds
from .events import Engine, Program
from .memory import Memory

Call = func.CallOp | CallOp

# A core may be this far ahead of the clock when it uses a lock. The cycles are counted later, and
# the few ops between two locks then need no event of their own.
_LOCK_SLACK_CYCLES = 32


class Functions:
    """The functions that a design's cores call, each compiled once. Accesses are bounds-checked."""

    def __init__(self, device: DeviceOp, skips_data: bool) -> None:
        self._symbols = Symbols(device)
        called = list(
            dict.fromkeys(self.callee(op) for op in device.walk() if isinstance(op, Call))
        )
        for op in (op for function in called for op in function.body.walk()):
            if op.dialect_name() not in ("tile", "arith", "math") and op.name != "func.return":
                raise error_at(op, f"a core's functions must be tile IR, which has no '{op.name}'")
        self.cycles = {function: cycles_of(function, device.npu) for function in called}
        stores = {op.buffer for function in called for op in ops_in(function, StoreOp)}
        self._written = {f: [x.index for x in f.args if x in stores] for f in called}
        self._numbers = {function: number for number, function in enumerate(called)}
        self.calls = dict.fromkeys(called, 0)
        self._native = None
        if called and not skips_data:
            from ...cpu.native import NativeKernels  # Loads LLVM.

            self._native = NativeKernels(called)

    def callee(self, call: Call) -> func.FuncOp:
        with naming(call):
            function = self._symbols.find(call.callee, func.FuncOp)
            if function.is_declaration or function.function_type.outputs:
                problem = "has no body" if function.is_declaration else "returns a value"
                raise TegulaError(f"calls {call.callee}, which {problem} and cannot be simulated")
        return function

    def take_multiply_adds(self) -> dict[str, int]:
        """Since this was last asked, by the name of the matrix instruction."""
        total = Counter[str]()
        for function, calls in self.calls.items():
            total.update({name: calls * count for name, count in multiply_adds(function).items()})
            self.calls[function] = 0
        return dict(+total)

    def call(self, function: func.FuncOp, arguments: Sequence[Any]) -> None:
        self.calls[function] += 1
        if self._native is None:
            for position in self._written[function]:
                arguments[position].is_known = False
            return
        table = [
            x.address if isinstance(x, Memory) else _bits(x, parameter)
            for x, parameter in zip(arguments, function.args, strict=True)
        ]
        try:
            self._native.call(self._numbers[function], table)
        except TegulaError as error:
            raise DesignFault(error.message, error.place) from None


def _bits(number: float, parameter: SSAValue) -> int:
    return int.from_bytes(np.array(number, element_of(parameter.type).dtype).tobytes(), "little")


class Core(Control):
    def __init__(
        self, op: CoreOp, engine: Engine, values: dict[SSAValue, Any], functions: Functions
    ) -> None:
        super().__init__(engine, values)
        self._functions = functions
        self.process = Program(f"the core of {op.position}", op.position, engine)
        self.process.start(self.activity(op.body.blocks[0]))

    def step(self, op: Operation) -> None:
        match op:
            case UseLockOp():
                self._use_lock(op)
            case func.CallOp() | CallOp():
                function, call = self._functions.callee(op), self.refer(self._functions.call)
                arguments = "".join(f"{self.name(operand)}, " for operand in op.operands)
                self.emit(f"{call}({self.refer(function)}, ({arguments}))")
                self.emit(f"owed += {self.refer(self._functions.cycles[function])}")
            case _:
                super().step(op)

    def _use_lock(self, op: UseLockOp) -> None:
        lock, amount = self.name(op.lock), op.amount
        self.catch_up(beyond=_LOCK_SLACK_CYCLES)
        if op.acquires:
            wait = self.refer((self.values[op.lock], op))
            self.emit(f"while {lock}.value < {amount}: yield {wait}", f"{lock}.value -= {amount}")
        else:
            self.values[op.lock].releasers.append(self.process)
            self.emit(f"{lock}.release({amount}, {self.refer(op)})")
