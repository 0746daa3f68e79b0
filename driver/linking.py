"""Turns a lowered module into something that runs."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.utils.hints import isa

from ..backends.reference.programs import GraphProgram, interpreting
from ..backends.runtime.device_executor import COPY, DeviceExecutor
from ..backends.runtime.host import (
    BINDER,
    COPIER,
    EXCHANGER,
    UNLINKED,
    Branch,
    Loop,
    PythonExecutor,
)
from ..backends.runtime.plan import Executor, Plan, Routine, Step
from ..backends.runtime.programs import Runnable
from ..backends.runtime.report import ArrayLaunch, Launch
from ..backends.runtime.slots import ArenaKey, Slot, root_slot
from ..backends.runtime.streams import RECORD, WAIT, routine_of
from ..backends.runtime.threads import CpuExecutor
from ..dialects.program.clusters import cluster_of
from ..dialects.program.module import (
    CHOSEN_DEVICE,
    DEVICE,
    TARGET,
    is_graph,
    target_cpu,
    target_gpu,
    updated_inputs,
)
from ..dialects.task import ops as task
from ..dialects.task.control import IfOp, WhileOp
from ..dialects.task.events import RecordOp, WaitOp
from ..dialects.task.exchanges import ExchangeOp, ReceiveOp, SendOp, TransferOp
from ..dialects.task.sizes import BindSizeOp, bound_names
from ..dialects.task.temporaries import supports_in
from ..dialects.task.workload import INSTRUCTIONS, bytes_touched, instructions_in, operations_of
from ..dialects.tile.instructions.selection import reported_names, uses_in
from ..dialects.tile.levels import is_mapped
from ..passes.reserved_names import DISPLACED, RESERVED_NAMES
from ..passes.targets.declaration import Target
from ..support.devices.cluster import Cluster
from ..support.devices.cpu import Cpu
from ..support.errors import TegulaError, crash
from ..support.ir.assumptions import assumptions_of
from ..support.ir.ir_types import spec_of
from ..support.ir.locations import error_at, nodes_of, source_location
from ..support.ir.records import get_text
from ..support.ir.rewriting import ops_in
from ..support.maths.stream_ordering import HOST
from ..support.sizes import is_static
from ..support.sizes.evaluation import last_bound
from ..support.sizes.guards import Assumptions
from ..support.storage.versions import SCHEMA_VERSION
from ..support.tensors.elements import Array
from .registry import added_patterns, target_named

if TYPE_CHECKING:
    from ..dialects.aie.array import DeviceOp

_SEQUENCE = "aie.runtime_sequence"  # By name, so that a program for the CPU imports no `aie`.
_TaskOp: TypeAlias = task.QueuedOp | IfOp | WhileOp
_Executors: TypeAlias = dict[tuple[Operation, str], tuple[Executor, int]]
"""By callee and stream: who runs it, and under which number."""


def link(module: ModuleOp, entry: func.FuncOp, *, native: bool, threads: int = 1) -> Runnable:
    """Host kernels are compiled if `native`, and else interpreted. Designs are always simulated."""
    if is_graph(entry):
        return GraphProgram(entry)
    launched = task.launches_by_callee(module)
    streams = {callee: {x.stream for x in launches} for callee, launches in launched.items()}
    kernels = [callee for callee in launched if isinstance(callee, func.FuncOp)]
    sequences = [callee for callee in launched if callee.name == _SEQUENCE]
    executors: _Executors = {}
    used: dict[func.FuncOp, tuple[str, ...]] = {}
    if native and (placed := [kernel for kernel in kernels if _back_end_of(kernel)]):
        target = target_named(get_text(module, TARGET) or "")
        if target.load and not task.has_streams(entry):
            return link(*_with_streams(module, entry), native=True, threads=threads)
        theirs = _linked_by(target, placed, get_text(module, CHOSEN_DEVICE))
        executors.update(((k, s), (theirs, n)) for n, k in enumerate(placed) for s in streams[k])
        used = {x: reported_names(uses_in(x, target_gpu(module))) for x in placed if is_mapped(x)}
        kernels = [kernel for kernel in kernels if kernel not in placed]
    if kernels:
        host = _native(kernels, target_cpu(module), threads) if native else interpreting(kernels)
        executors.update(((k, s), (host, n)) for n, k in enumerate(kernels) for s in streams[k])
        if isinstance(host, CpuExecutor):
            used |= dict(zip(kernels, host.running.exports.instructions, strict=True))
    if sequences:
        _finish_designs(sequences)
    for stream in {stream for sequence in sequences for stream in streams[sequence]}:
        npu = _simulated(own := [each for each in sequences if stream in streams[each]])
        executors.update(((sequence, stream), (npu, n)) for n, sequence in enumerate(own))
    readers = _readers_of_results(entry, sequences) if sequences else set[Operation]()
    return _Tables(executors, "cpu" if native else "reference", used, readers).plan(
        entry, cluster_of(module), assumptions_of(module)
    )


def _back_end_of(kernel: Operation) -> str | None:
    """The name of its device, if it is placed on a target that links or compiles it."""
    device, module = get_text(kernel, DEVICE), kernel.parent_op()
    if not (module and device) or device in RESERVED_NAMES:
        return None
    return device if get_text(module, TARGET) in (device, DISPLACED + device) else None


def _with_streams(module: ModuleOp, entry: func.FuncOp) -> tuple[ModuleOp, func.FuncOp]:
    """A copy of a program from before `assign-streams`, which gives a device its operands."""
    from ..passes.task.assign_streams import assign_streams

    copy = module.clone()
    program = next(x for x in task.programs(copy) if x.sym_name == entry.sym_name)
    assign_streams(program)
    if not task.has_streams(program):
        raise error_at(entry, f"the kernels of '{get_text(module, TARGET)}' are not on its stream")
    return copy, program


def _linked_by(target: Target, kernels: Sequence[func.FuncOp], choice: str | None) -> Executor:
    target.require_schema(SCHEMA_VERSION)
    try:
        if target.link:
            return PythonExecutor(list(map(target.link, kernels)))
        if target.compile and target.load:
            name, code = target.device_name, target.compile(kernels)
            executor = DeviceExecutor(name, code, target.load, choice, simulated=target.simulated)
            with suppress(TegulaError):  # The code may be meant for a file. A call says it again.
                executor.loaded()
            return executor
    except TegulaError:
        raise
    except Exception as error:
        raise crash(f"the back end '{target.name}'", error) from error
    raise error_at(kernels[0], f"'{target.name}' links no kernels, but this is placed on it")


def _native(kernels: Sequence[func.FuncOp], cpu: Cpu, threads: int) -> Executor:
    from ..backends.cpu.native import object_code  # Loads LLVM.

    return CpuExecutor(object_code(kernels, cpu), threads)


def _simulated(sequences: Sequence[Any]) -> Executor:
    from ..backends.npu.executor import NpuExecutor

    return NpuExecutor(sequences)


def _readers_of_results(entry: func.FuncOp, sequences: Sequence[Operation]) -> set[Operation]:
    from .npu.array_launches import readers_of_results

    return readers_of_results(entry, set(sequences))


def _array_launches(sequence: Operation, whole: Launch) -> tuple[ArrayLaunch, ...]:
    from .npu.array_launches import array_launches

    return array_launches(sequence, whole)


def _design_of(sequence: Operation) -> "DeviceOp":
    from ..dialects.aie.array import device_of

    return device_of(sequence)


def _finish_designs(sequences: Sequence[Operation]) -> None:
    from ..passes.aie.finish import finish_design

    for design in set(map(_design_of, sequences)):
        finish_design(design, added_patterns())


def _routine(entry: func.FuncOp, steps: Sequence[Step], cluster: Cluster | None) -> Routine:
    tasks = [op for op in entry.body.ops if isinstance(op, _TaskOp)]
    if cluster and task.has_streams(entry):
        from ..backends.cluster.simulated_streams import ClusterStreams

        return ClusterStreams(tasks, steps, cluster)
    for op in (op for op in tasks if isinstance(op, TransferOp)):
        raise error_at(op, f"'{op.name}' needs links, but the module describes no cluster")
    return routine_of(steps)


class _Tables:
    def __init__(
        self,
        executors: _Executors,
        host: str,
        instructions: Mapping[func.FuncOp, tuple[str, ...]],
        following_array: Collection[Operation],
    ) -> None:
        self._executors, self._host, self._following_array = executors, host, following_array
        linked = (executor for executor, _ in executors.values())
        self._device = next((x for x in linked if isinstance(x, DeviceExecutor)), None)
        self._slots: list[Slot] = []
        self._numbers: dict[SSAValue, int] = {}
        self._sizes: dict[str, int] = {}
        self._events: dict[SSAValue, int] = {}
        self._constants: list[Array] = []
        self._instructions = dict[Operation, tuple[str, ...]](instructions.items())

    def plan(self, entry: func.FuncOp, cluster: Cluster | None, assumptions: Assumptions) -> Plan:
        for arg in entry.args:
            self._add(arg, Slot(spec_of(arg), "input", arg.index))
        bound = bound_names(entry.body.block)
        for op in entry.body.walk():
            if not isinstance(op, _TaskOp | func.ReturnOp):
                slot = self._slot(op, bound)
                self._add(op.results[0], slot)
        self._stack(entry.body.block)
        steps, end = self._steps(entry.body), entry.body.block.last_op
        assert end is not None
        outputs, slots = [self._numbers[output] for output in end.operands], self._slots
        new = (x for n, x in enumerate(outputs) if n not in updated_inputs(entry))
        if any(root_slot(slots, output).kind != "fresh" for output in new):
            raise error_at(end, "an output must be a 'task.alloc' that is not in the arena")
        routine = _routine(entry, steps, cluster)
        return Plan(slots, self._constants, routine, outputs, assumptions=assumptions)

    def _add(self, buffer: SSAValue, slot: Slot) -> None:
        self._numbers[buffer] = len(self._slots)
        is_on_device = self._device and task.device_of(buffer) == self._device.name
        self._slots.append(
            dataclasses.replace(slot, device=task.device_of(buffer)) if is_on_device else slot
        )

    def _size_slot(self, name: str) -> int:
        if name not in self._sizes:
            self._sizes[name] = len(self._slots)
            self._slots.append(Slot.of_size(name))
        return self._sizes[name]

    def _slot(self, op: Operation, bound: Sequence[str]) -> Slot:
        match op:
            case task.AllocOp(start=start) if start is not None:
                return Slot(spec_of(op.result), "arena", op.device, start)
            case task.AllocOp(level=None):
                return Slot(spec_of(op.result), "fresh", len(self._slots))
            case task.AllocOp():
                return Slot(spec := spec_of(op.result), "stacked", last_bound(spec.shape, bound))
            case task.ConstantOp():
                self._constants.append(op.array)
                return Slot(spec_of(op.result), "constant", len(self._constants) - 1)
            case task.ViewOp():
                spec, source = spec_of(op.result), self._slots[self._numbers[op.source]]
                if source.is_static and is_static(op.start, *spec.shape):
                    return Slot(spec, source.kind, source.where, source.offset + op.start)
                return Slot(spec, "view", self._numbers[op.source], op.start)
            case _:
                raise error_at(op, f"'{op.name}' cannot be part of a task program")

    def _stack(self, block: Block) -> None:
        arenas = defaultdict[ArenaKey, list[task.AllocOp]](list)
        for alloc in ops_in(block, task.AllocOp):
            if alloc.stacked is not None:
                arenas[self._slots[self._numbers[alloc.result]].arena].append(alloc)
        for alloc, below in supports_in(block, list(arenas.values())).items() if arenas else ():
            number, above = self._numbers[alloc.result], [self._numbers[x.result] for x in below]
            self._slots[number] = dataclasses.replace(self._slots[number], above=tuple(above))

    def _steps(self, region: Region) -> list[Step]:
        steps = ((op, self._step(op)) for op in region.ops if isinstance(op, _TaskOp))
        return [
            dataclasses.replace(step, follows_array=True) if op in self._following_array else step
            for op, step in steps
        ]

    def _step(self, op: _TaskOp) -> Step:
        if isinstance(op, RecordOp | WaitOp):
            event = self._events.setdefault(op.event, len(self._events))
            launch = Launch(op.name, (), self._host, 1, source_location(op), stream=op.stream)
            return Step(RECORD if isinstance(op, RecordOp) else WAIT, event, (), launch)
        slots = tuple(self._numbers[operand] for operand in op.operands)
        if isinstance(op, IfOp | WhileOp):
            bodies = [self._steps(region) for region in op.regions]
            executor = (Branch if isinstance(op, IfOp) else Loop)(*map(routine_of, bodies))
            launch = Launch(op.name, (), self._host, 1, source_location(op))
            return Step(executor, 0, slots, launch, tuple(chain(*bodies)))
        if isinstance(op, BindSizeOp):
            launch = Launch(op.name, (), self._host, 1, source_location(op))
            return Step(BINDER, 0, slots, launch, sizes=(self._size_slot(op.size_name.data),))
        if isinstance(op, task.CopyOp):
            moved = 2 * spec_of(op.source).nbytes
            origin = source_location(op), (), nodes_of(op)
            launch = Launch("copy", (), self._host, 1, *origin, bytes=moved, stream=op.stream)
            if self._device and any(self._slots[number].device != HOST for number in slots):
                launch = dataclasses.replace(launch, device=self._device.name)
                return Step(self._device, COPY, slots, launch, writes=1)
            return Step(COPIER, 0, slots, launch, writes=1)
        if isinstance(op, ExchangeOp | SendOp | ReceiveOp):
            slots = tuple(self._numbers[buffer] for buffer in (*op.reads, *op.writes))
            launch = Launch(op.name, (), self._host, 1, source_location(op), stream=op.stream)
            executor = EXCHANGER if isinstance(op, ExchangeOp) else UNLINKED
            return Step(executor, 0, slots, launch, writes=len(op.writes))
        assert isinstance(op, task.LaunchOp)
        callee = op.resolve()
        if (callee, op.stream) not in self._executors:
            raise error_at(op, f"{op.callee} is neither a kernel nor a runtime sequence")
        design = _design_of(callee) if callee.name == _SEQUENCE else None
        code = design if design and INSTRUCTIONS not in callee.attributes else callee
        if code not in self._instructions:
            self._instructions[code] = instructions_in(code) if design else ()
        tier = callee.attributes.get(task.TIER)
        # A kernel without a tier has a schedule of its user's.
        scheduled = tier.value.data if isa(tier, IntegerAttr) else 3
        launch = Launch(
            op.callee.string_value().rpartition(".")[2] if design else op.callee.string_value(),
            tuple((get_text(callee, task.OPERATORS) or "").split()),
            design.npu.name if design else _back_end_of(callee) or self._host,
            1 if self._host == "reference" and not design else scheduled,
            source_location(op),
            self._instructions[code],
            nodes_of(op),
            operations_of(callee),
            0 if design else bytes_touched(callee),
            op.stream,
        )
        executor, number = self._executors[callee, op.stream]
        if self._device and (executor is self._device) != (op.stream == self._device.name):
            placed = f"{op.callee} is a kernel of '{launch.device}'"
            raise error_at(op, f"{placed}, so it cannot run on the stream '{op.stream}'")
        names = executor.code.exports.sizes_of(number) if isinstance(executor, CpuExecutor) else ()
        sizes = tuple(map(self._size_slot, names))
        phases = _array_launches(callee, launch) if design else ()
        return Step(executor, number, slots, launch, (), len(op.writes), sizes, phases)
