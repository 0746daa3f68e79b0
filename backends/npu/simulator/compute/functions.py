"""The functions that cores call: `tile` IR, C++ kernels, and the stand-ins and stubs for those."""

import contextlib
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation, SSAValue

from .....dialects.aie.array import CoreOp, DeviceOp
from .....dialects.aie.symbols import Symbols
from .....dialects.tile.memory import AccessOp, StoreOp
from .....dialects.tile.ops import CallOp
from .....passes.aie.costs.core_cycles import (
    COPIES,
    assumed_cycles,
    assumptions,
    cycles_of,
    multiply_adds,
)
from .....support.devices.npu import Npu
from .....support.errors import DesignFault, TegulaError, suggestion
from .....support.ir.ir_types import element_of
from .....support.ir.locations import blaming, error_at, naming
from .....support.ir.rewriting import ops_in
from ..engine.events import Process
from ..engine.memory import Memory, MemRefView
from ..engine.ordering import Touch
from ..settings import Settings
from .connections import Connections, Waiting
from .stand_ins import StandIn, streaming_cycles
from .stock import stock_kernel
from .work import CallWork, WorkLog

if TYPE_CHECKING:
    from .cpp_kernels import CppKernels

AnyCall: TypeAlias = func.CallOp | CallOp
TimedFunction: TypeAlias = Callable[..., tuple[Sequence[Any], float]]
"""From the calling process and the arguments, to the results and the cycles."""

_POISON = 0xA5
_COPIES = CallWork([COPIES])


def touch(
    process: Process, op: Operation, memory: Memory, low: int, high: int, *, is_write: bool
) -> None:
    if monitor := process.engine.monitor:
        monitor.touch(memory, Touch(process, op, is_write, low, high), monitor.stamp(process))


def _read(process: Process, op: Operation, view: MemRefView) -> None:
    """A part that was never written may be one that the function does not look at."""
    if (monitor := process.engine.monitor) and view.spec.count and not view.written.any():
        monitor.unwritten(process, op, view.memory, view.start)
    touch(process, op, view.memory, view.start, view.stop, is_write=False)


def _wrote(process: Process, op: Operation, view: MemRefView, *, is_known: bool) -> None:
    view.memory.is_known &= is_known
    if process.engine.monitor:
        view.written.fill(-1)
        touch(process, op, view.memory, view.start, view.stop, is_write=True)


def _bits(number: float, parameter: SSAValue) -> int:
    if type(parameter.type) is IndexType and number >= 0:
        return int(number)
    return int.from_bytes(np.array(number, element_of(parameter.type).dtype).tobytes(), "little")


def _are_known(arguments: Sequence[Any]) -> bool:
    return all(x.memory.is_known if isinstance(x, MemRefView) else x is not None for x in arguments)


def _is_kernel(function: func.FuncOp) -> bool:
    return any(op.dialect_name() == "tile" for op in function.walk())


def _takes(function: Callable[..., Any] | None, parameter: str) -> bool:
    with contextlib.suppress(ValueError):  # Not all callables have a signature.
        return function is not None and parameter in inspect.signature(function).parameters
    return False


def _stand_in_for(function: func.FuncOp, npu: Npu, settings: Settings) -> StandIn | None:
    """Once C++ is given, a kernel that it lacks is a mistake that no stock kernel should hide."""
    name, least = function.sym_name.data, streaming_cycles(function, npu)
    if (own := settings.kernels.get(name)) is not None:
        cost = getattr(own, "cycles", least)
        if _takes(own, "defines"):
            own = partial(own, defines=dict(settings.defines))
        return StandIn(name, own, cost)
    if settings.stubs:
        return StandIn(name, None, least)
    if settings.sources:
        return None
    if stock := stock_kernel(function, npu, settings.defines):
        return stock
    return StandIn(name, None, least) if settings.timing_only else None


def _work_of(stand_in: StandIn, npu: Npu) -> CallWork:
    if stand_in.products:
        measured = stand_in.products if npu.timing.kernel_rate else npu.measured.split(", ")
        return CallWork([x for x in stand_in.products if x not in measured], stand_in.products)
    return CallWork([f"the {'stand-in' if stand_in.function else 'stub'} for @{stand_in.name}"])


def _kernel_work(function: func.FuncOp, cycles: float, npu: Npu) -> CallWork:
    share = assumed_cycles(function, npu) / cycles if cycles else 0
    return CallWork(assumptions(function, npu), multiply_adds(function), share)


class Functions:
    """Those of one design, each compiled once. Their accesses are bounds-checked."""

    def __init__(self, device: DeviceOp, settings: Settings) -> None:
        self.symbols, self._npu, self._settings = Symbols(device), device.npu, settings
        called = dict.fromkeys(self.callee(op) for op in device.walk() if isinstance(op, AnyCall))
        self._kernels = list(filter(_is_kernel, called))
        for op in (op for function in self._kernels for op in function.body.walk()):
            if op.dialect_name() not in ("tile", "arith", "math") and op.name != "func.return":
                raise error_at(op, f"a core's functions must be tile IR, which has no '{op.name}'")
        self._cycles = {function: cycles_of(function, self._npu) for function in self._kernels}
        self._work = {x: _kernel_work(x, self._cycles[x], self._npu) for x in self._kernels}
        self.log = WorkLog()
        self.read_register: Callable[[Process, Operation, int], int | None]
        """Of a core's own tile, by offset. Whoever loads the design provides it."""
        self._native = None
        if self._kernels and not settings.timing_only:
            from ....cpu.native import NativeKernels  # Loads LLVM.

            self._native = NativeKernels(self._kernels)
        self._cpp: CppKernels | None = None
        if settings.sources and (declared := [x for x in called if x.is_declaration]):
            from . import cpp_kernels  # Most designs have none.

            self._cpp = cpp_kernels.CppKernels(device, declared, settings, self.log)

    def close(self) -> None:
        """Ends the processes in which C++ kernels run."""
        if self._cpp:
            self._cpp.close()

    def callee(self, call: AnyCall) -> func.FuncOp:
        with naming(call):
            return self.symbols.find(call.callee, func.FuncOp)

    def cpp_routine(
        self, call: AnyCall, core: CoreOp, connections: Connections
    ) -> Callable[..., Waiting[Sequence[Any]]] | None:
        """None unless it is a C++ kernel that no Python function replaces. It yields its time."""
        function, hazards = self.callee(call), connections.process.engine.hazards
        is_open = function.is_declaration and function.sym_name.data not in self._settings.kernels
        if self._cpp and is_open and (kernel := self._cpp.find(function, core, hazards)):
            if kernel.may_release:
                connections.may_release_any()
            return partial(self._cpp.core(connections).call, call, kernel)
        return None

    def routine(self, call: AnyCall) -> TimedFunction | None:
        """None for a function of control code."""
        function = self.callee(call)
        if function in self._cycles:
            return self._kernel(call, function)
        if not function.is_declaration:
            return None
        with naming(call):
            stand_in = _stand_in_for(function, self._npu, self._settings)
            if stand_in is None:
                raise self._missing(function.sym_name.data)
        if function not in self._work:
            self._work[function] = _work_of(stand_in, self._npu)
        is_run = stand_in.function and not self._settings.timing_only
        body, work = self._stand_in if is_run else self._stub, self._work[function]
        reader = stand_in.function if _takes(stand_in.function, "registers") else None

        def run(process: Process, *arguments: Any) -> tuple[Sequence[Any], float]:
            own = stand_in
            if reader:
                registers = partial(self.read_register, process, call)
                own = replace(stand_in, function=partial(reader, registers=registers))
            results = body(call, own, process, *arguments)
            self.log.add(work, process, cycles := stand_in.cycles(arguments))
            return results, cycles

        return run

    def _missing(self, name: str) -> TegulaError:
        hint = suggestion(name, [*self._settings.kernels, *(self._cpp.names if self._cpp else ())])
        lack = "is in none of the C++ files" if self._cpp else "no stand-in"
        ways = "its C++ with --kernels FILE.cc, or a Python function with --kernels FILE.py"
        notes = [f"give {ways}, or use --stub-kernels"]
        return TegulaError(f"calls @{name}, which has no body and {lack}{hint}", notes=notes)

    def _kernel(self, call: AnyCall, function: func.FuncOp) -> TimedFunction:
        accesses = ops_in(function, AccessOp)
        first = {op.buffer: op for op in reversed(accesses)}
        fresh = {x for x, op in first.items() if isinstance(op, StoreOp) and not op.combiner}
        stored = {op.buffer for op in accesses if isinstance(op, StoreOp)}
        reads = [x.index for x in function.args if x in first and x not in fresh]
        writes = [x.index for x in function.args if x in stored]
        native, number, checks = self._native, self._kernels.index(function), self._settings.checks
        work, cycles = self._work[function], self._cycles[function]

        def skip(process: Process, *arguments: Any) -> tuple[Sequence[Any], float]:
            self.log.add(work, process, cycles)
            for position in writes:
                arguments[position].memory.is_known = False
            return (), cycles

        def run(process: Process, *arguments: Any) -> tuple[Sequence[Any], float]:
            self.log.add(work, process, cycles)
            is_known = native is not None and _are_known(arguments)
            for position in reads if checks else ():
                _read(process, call, arguments[position])
            for position in writes:
                _wrote(process, call, arguments[position], is_known=is_known)
            if native and is_known:
                pairs = zip(arguments, function.args, strict=True)
                try:
                    native.call(
                        number,
                        [x.address if isinstance(x, MemRefView) else _bits(x, p) for x, p in pairs],
                    )
                except TegulaError as error:
                    raise DesignFault(error.message, error.place) from None
            return (), cycles

        return run if native or checks else skip

    def copy(self, op: memref.CopyOp) -> TimedFunction:
        def run(
            process: Process, source: MemRefView, to: MemRefView
        ) -> tuple[Sequence[Any], float]:
            _read(process, op, source)
            _wrote(process, op, to, is_known=source.memory.is_known)
            to.array[...] = source.array
            self.log.add(_COPIES, process)
            return (), math.ceil(8 * to.spec.nbytes / self._npu.timing.vector_bits)

        return run

    @staticmethod
    def _stub(call: AnyCall, _: StandIn, process: Process, *arguments: Any) -> Sequence[Any]:
        """It is taken to read what a DMA brings or the design provides, and to write the rest."""
        for view in (x for x in arguments if isinstance(x, MemRefView)):
            memory = view.memory
            if memory.is_received or (memory.is_known and view.written.any()):
                touch(process, call, memory, view.start, view.stop, is_write=False)
                memory.is_known &= not memory.is_received  # It might be changed in place.
            else:
                _wrote(process, call, view, is_known=False)
        return [None] * len(call.results)

    def _stand_in(
        self, call: AnyCall, stand_in: StandIn, process: Process, *arguments: Any
    ) -> Sequence[Any]:
        """What it writes shows by what has changed, so what was never written is poisoned first."""
        if not _are_known(arguments):
            return self._stub(call, stand_in, process, *arguments)
        views = [x for x in arguments if isinstance(x, MemRefView)]
        for position in stand_in.updates:
            _read(process, call, arguments[position])
            _wrote(process, call, arguments[position], is_known=True)
        blank = [view for view in views if process.engine.monitor and not view.written.any()]
        for view in blank:
            view.array[...] = np.full(view.spec.element.size, _POISON, np.uint8).view(
                view.array.dtype
            )[0]
        before = [view.array.tobytes() for view in views]
        with blaming(call):
            results = stand_in.run(arguments, call.result_types)
        for view, old in zip(views, before, strict=True):
            if view.array.tobytes() != old:
                _wrote(process, call, view, is_known=True)
            else:
                _read(process, call, view)
                if view in blank:
                    view.array[...] = 0
        return results
