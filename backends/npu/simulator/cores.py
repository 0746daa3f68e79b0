"""The cores: control code that is interpreted, calling functions of `tile` IR that run natively."""

from typing import Any

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ....dialects.aie.array import CoreOp, DeviceOp, UseLockOp
from ....dialects.aie.symbols import Symbols
from ....dialects.tile.memory import StoreOp
from ....dialects.tile.ops import CallOp
from ....support.elements import raw_bytes
from ....support.errors import DesignFault, TegulaError
from ....support.locations import error_at, naming
from ...cpu.native import NativeKernels
from .control import Control, Step
from .costs import cycles_of
from .events import Activity, Engine, Lock, Process
from .memory import Memory

Call = func.CallOp | CallOp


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
        self.cycles = {function: cycles_of(function.body.ops, device.npu) for function in called}
        self._numbers = {function: number for number, function in enumerate(called)}
        self._native = NativeKernels(called) if called and not skips_data else None

    def callee(self, call: Call) -> func.FuncOp:
        with naming(call):
            function = self._symbols.find(call.callee, func.FuncOp)
            if function.is_declaration or function.function_type.outputs:
                problem = "has no body" if function.is_declaration else "returns a value"
                raise TegulaError(f"calls {call.callee}, which {problem} and cannot be simulated")
        return function

    def call(self, function: func.FuncOp, arguments: list[Any]) -> None:
        if self._native is None:
            for parameter, argument in zip(function.args, arguments, strict=True):
                if isinstance(argument, Memory) and argument.is_known:
                    argument.is_known = not any(
                        isinstance(u.operation, StoreOp) for u in parameter.uses
                    )
            return
        table = [
            x.address if isinstance(x, Memory) else int.from_bytes(raw_bytes(x).data, "little")
            for x in arguments
        ]
        try:
            self._native.call(self._numbers[function], table)
        except TegulaError as error:
            raise DesignFault(error.message, error.place) from None


class Core(Control):
    def __init__(
        self, op: CoreOp, engine: Engine, values: dict[SSAValue, Any], functions: Functions
    ) -> None:
        super().__init__(engine, values)
        self._functions = functions
        self.process = Process(f"the core of {op.position}", engine)
        self.process.start(self.block(op.body.blocks[0])())

    def step(self, op: Operation) -> Step:
        match op:
            case UseLockOp():
                return self._use_lock(op)
            case func.CallOp() | CallOp():
                return self._call(op)
            case _:
                return super().step(op)

    def _use_lock(self, op: UseLockOp) -> Step:
        lock: Lock = self.values[op.lock]
        acquires, amount = op.acquires, op.amount
        if not acquires:
            lock.releasers.append(self.process)

        def run() -> Activity:
            yield from self.catch_up()
            if acquires:
                yield from lock.acquire(amount, op)
            else:
                lock.release(amount, op)

        return run

    def _call(self, op: Call) -> Step:
        function, operands = self._functions.callee(op), tuple(op.operands)

        def run() -> None:
            self._functions.call(function, [self.values[operand] for operand in operands])
            self.owed += self._functions.cycles[function]

        return run
