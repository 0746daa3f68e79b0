"""A core: control code that uses locks and buffers, and calls functions."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NoReturn, TypeAlias, cast

from xdsl.dialects import affine, func, memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType, NoneAttr, VectorType
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from .....dialects.aie.array import CoreOp, device_of
from .....dialects.aie.attributes import LockAction
from .....dialects.aie.core_ports import GetStreamOp, PortOp, PutStreamOp
from .....dialects.aie.resources import BufferOp, LockOp, UseLockOp
from .....dialects.tile.ops import CallOp
from .....support.errors import out_of_range
from .....support.ir.ir_types import spec_of
from .....support.ir.locations import blaming, error_at
from .....support.maths.shapes import row_major
from ..engine.events import ControlProcess, Engine, Process, fault
from ..engine.memory import MemRefView
from ..movement.wiring import Wiring
from .connections import Connections, Waiting
from .control import Control
from .functions import AnyCall, Functions, TimedFunction, touch
from .scalars import affine_expressions
from .views import ViewingOp, shape_of, viewed
from .work import CallWork

# A core may be this far ahead of the clock when it uses a lock. The cycles are counted later, and
# the few ops between two locks then need no event of their own.
_LOCK_SLACK_CYCLES = 32
_VIEWS_KEPT = 64  # For each op. A loop mostly takes the same few again.

_SCALAR_CODE = CallWork(["scalar code in a core"])
_VECTOR_CODE = CallWork(["vector code in a core"])

_Access: TypeAlias = memref.LoadOp | memref.StoreOp | affine.LoadOp | affine.StoreOp


def _has_vectors(op: Operation) -> bool:
    return any(isinstance(type, VectorType) for type in (*op.operand_types, *op.result_types))


def _outside(op: Operation, view: MemRefView, index: Sequence[int]) -> NoReturn:
    wrong = next(pair for pair in zip(index, view.shape, strict=True) if not 0 <= pair[0] < pair[1])
    raise fault(op, out_of_range(*wrong))


class _Site:
    """The elements that one load or store has touched since the core last used a lock."""

    __slots__ = ("_core", "_is_write", "_op", "high", "low", "view")

    def __init__(self, core: "Core", op: Operation, is_write: bool) -> None:
        self._core, self._op, self._is_write = core, op, is_write
        self.view: MemRefView | None = None
        self.low = self.high = 0

    def begin(self, view: MemRefView, offset: int) -> None:
        if self.view is None:
            self._core.active.append(self)
        self.end()
        self.view, self.low, self.high = view, offset, offset

    def end(self) -> None:
        if view := self.view:
            low, high = (view.start + n * view.spec.element.size for n in (self.low, self.high + 1))
            touch(self._core.process, self._op, view.memory, low, high, is_write=self._is_write)
        self.view = None

    def unwritten(self, view: MemRefView, offset: int) -> None:
        if monitor := self._core.engine.monitor:
            byte = view.start + offset * view.spec.element.size
            monitor.unwritten(self._core.process, self._op, view.memory, byte)
            view.written.fill(-1)  # Once is enough.


class Core(Control):
    def __init__(
        self,
        op: CoreOp,
        engine: Engine,
        values: dict[SSAValue, Any],
        functions: Functions,
        wiring: Wiring,
    ) -> None:
        super().__init__(engine, values)
        self._op, self._functions, self._callers = op, functions, list[func.FuncOp]()
        self.active: list[_Site] = []
        self.process = ControlProcess(f"the core of {op.position}", op.position, engine)
        self._connections = Connections(op.position, self.process, wiring, values.values())
        self.program = self.compiled(op.body)
        """Gives a fresh run of its body."""
        self.process.start(self.program())

    def flush(self) -> None:
        """Tell the monitor of the accesses so far."""
        for site in self.active:
            site.end()
        self.active.clear()

    def step(self, op: Operation) -> None:
        match op:
            case UseLockOp():
                self._use_lock(op)
            case func.CallOp() | CallOp():
                self._call(op)
            case PortOp():
                self.known([op.channel] if isinstance(op, PutStreamOp | GetStreamOp) else [], op)
                self._wait_for(op, partial(self._connections.use, op))
            case memref.LoadOp() | memref.StoreOp():
                self._access(op, self.known(op.indices, op))
            case affine.LoadOp() | affine.StoreOp():
                self._access(op, affine_expressions(op.map.data, self.known(op.indices, op)))
            case memref.AllocOp() | memref.AllocaOp():
                view = MemRefView.allocated("a local buffer", spec_of(op.results[0]))
                self.emit(f"{self.name(op.results[0])} = {self.refer(view)}")
            case memref.GetGlobalOp():
                self.emit(f"{self.name(op.memref)} = {self.refer(self._global(op))}")
            case memref.DimOp():
                view, axis = self.known(op.operands, op)
                self.emit(f"{self.name(op.result)} = {view}.shape[{axis}]")
            case memref.CopyOp():
                self._run(op, self._functions.copy(op))
            case BufferOp() | LockOp() | memref.DeallocOp():
                pass
            case _ if op.name == "memref.assume_alignment":
                self.assign(op.results, op.operands)
            case _ if isinstance(op, ViewingOp):
                self.known(op.operands, op)
                self._run(op, lru_cache(_VIEWS_KEPT)(partial(self._view, op)))
            case _ if not op.regions and _has_vectors(op):
                self._vector_op(op)
            case _:
                super().step(op)

    def _vector_op(self, op: Operation) -> None:
        from . import vectors  # Loads the interpreter, and the vector dialect.

        npu = device_of(self._op).npu
        self._note(_VECTOR_CODE)
        if isinstance(op, vectors.VectorAccessOp):
            access = vectors.VectorAccess(op, npu)
            self.known(access.addressing, op)
            self._run(op, access)
        else:
            self._run(op, vectors.computation(op, npu))

    @staticmethod
    def _view(
        op: ViewingOp, _: Process, source: MemRefView, *numbers: int
    ) -> tuple[Sequence[Any], float]:
        with blaming(op):
            return [viewed(op, source, *numbers)], 0

    def _global(self, op: memref.GetGlobalOp) -> MemRefView:
        initial = self._functions.symbols.find(op.name_, memref.GlobalOp).initial_value
        content = initial.data.data if isa(initial, DenseIntOrFPElementsAttr) else None
        return MemRefView.allocated(f"the global {op.name_}", spec_of(op.memref), content)

    def _access(self, op: _Access, index: Sequence[str]) -> None:
        view, shape, settings = self.name(op.memref), shape_of(op.memref), self.engine.settings
        is_static = all(extent >= 0 for extent in shape)
        is_dense = is_static and isinstance(cast(MemRefType, op.memref.type).layout, NoneAttr)
        axes = range(len(shape))
        extents = shape if is_dense else [f"{view}.shape[{axis}]" for axis in axes]
        strides = row_major(shape) if is_dense else [f"{view}.strides[{axis}]" for axis in axes]
        if index:
            inside = " and ".join(f"0 <= {i} < {n}" for i, n in zip(index, extents, strict=True))
            outside = f"{self.refer(_outside)}({self.refer(op)}, {view}, ({', '.join(index)},))"
            self.emit(f"if not ({inside}): {outside}")
        terms = (
            i if step == 1 else f"{i} * {step}" for i, step in zip(index, strides, strict=True)
        )
        self.emit(f"at = {' + '.join(terms) or 0}")
        if settings.checks:
            self._watch(op, view, is_write=not op.results)
        if op.results:
            unless = f" if {view}.memory.is_known else None" if settings.skips_data else ""
            self.emit(f"{self.name(op.results[0])} = {view}.items[at]{unless}")
            return
        if index:  # A lone scalar, such as a FIFO's counter, is part of the control code.
            self._note(_SCALAR_CODE)
        value = self.name(op.operands[0])
        store = f"{view}.items[at] = {value}"
        if settings.skips_data:
            self.emit(f"if {value} is None: {view}.memory.is_known = False", f"else: {store}")
        else:
            self.emit(store)

    def _note(self, work: CallWork) -> None:
        """Cheap enough for an inner loop."""
        self.emit(f"{self.refer(self._functions.log.calls)}[{self.refer(work)}] = 1")

    def _watch(self, op: Operation, view: str, *, is_write: bool) -> None:
        site = self.refer(_Site(self, op, is_write))
        self.emit(
            f"if {view} is not {site}.view: {site}.begin({view}, at)",
            f"elif at > {site}.high: {site}.high = at",
            f"elif at < {site}.low: {site}.low = at",
            f"{view}.flags[at] = -1"
            if is_write
            else f"if not {view}.flags[at]: {site}.unwritten({view}, at)",
        )

    def _run(self, op: Operation, routine: TimedFunction) -> None:
        operands = "".join(f", {self.name(operand)}" for operand in op.operands)
        results = "".join(f"{self.name(result)}, " for result in op.results)
        call = f"{self.refer(routine)}({self.refer(self.process)}{operands})"
        self.emit(f"({results}), spent = {call}; owed += spent")

    def _wait_for(self, op: Operation, activity: Callable[..., Waiting[Sequence[Any]]]) -> None:
        self.catch_up()
        if self.engine.settings.checks:
            self.emit(f"{self.refer(self.flush)}()")
        operands = ", ".join(map(self.name, op.operands))
        results = "".join(f"{self.name(result)}, " for result in op.results)
        self.emit(f"({results}) = yield from {self.refer(activity)}({operands})")

    def _call(self, op: AnyCall) -> None:
        """A function of control code is written out where it is called."""
        function = self._functions.callee(op)
        if kernel := self._functions.cpp_routine(op, self._op, self._connections):
            self.known(op.operands, op)
            self._wait_for(op, kernel)
            return
        if routine := self._functions.routine(op):
            self._run(op, routine)
            return
        if function in self._callers:
            raise error_at(op, f"{op.callee} calls itself, which is not modelled")
        self._callers.append(function)
        self.assign(function.args, op.operands)
        self.region(function.body, op.results)
        self._callers.pop()

    def _use_lock(self, op: UseLockOp) -> None:
        lock, process = self.name(op.lock), self.refer(self.process)
        (amount,) = self.known(op.dynamic, op) or [op.amount]
        self.catch_up(beyond=_LOCK_SLACK_CYCLES)
        if self.engine.settings.checks:
            self.emit(f"{self.refer(self.flush)}()")
        wait = f"yield {self.refer((self.values[op.lock], op))}"
        if op.action.data == LockAction.EQUAL:
            self.emit(f"while {lock}.value != {amount}: {wait}", f"{lock}.observe({process})")
        elif op.acquires:
            taking = f".take({amount}, {process})" if self.engine.monitor else f".value -= {amount}"
            self.emit(f"while {lock}.value < {amount}: {wait}", lock + taking)
        else:
            self.values[op.lock].releasers.append(self.process)
            self.emit(f"{lock}.release({amount}, {self.refer(op)}, {process})")
