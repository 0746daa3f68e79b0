"""Makes one buffer of two, where a task moves on from the one to the other.

A copy between them goes away. A launch runs in place, without the loops by which its kernel would
carry unchanged elements over. So an update of a few rows of a cache costs only those rows.
"""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.program.module import DEVICE, TARGET, symbol_names
from ...dialects.task.aliasing import only_copies, why_not_in_place
from ...dialects.task.ops import (
    AllocOp,
    CopyOp,
    LaunchOp,
    ViewOp,
    extent_of,
    has_streams,
    is_whole,
    is_writable,
    launches_by_callee,
    programs,
    root_of,
)
from ...support.ir.ir_types import spec_of
from ...support.ir.records import get_text
from ...support.ir.rewriting import fresh_name, ops_in
from ...support.ir.watching import each_rewrite, explain
from ..targets.lookup import device_with_memory
from .interference import Handover, Interference


class _Kernels:
    """What it takes for each kernel to run in place, worked out once."""

    def __init__(self, module: ModuleOp) -> None:
        self._names = symbol_names(module)
        self._device = device_with_memory(get_text(module, TARGET))
        self.obstacle = functools.cache(self._obstacle)
        self.shortened = functools.cache(self._shortened)

    @staticmethod
    def carrying(kernel: Operation, source: int, destination: int) -> list[Operation]:
        """The nests that would have nothing to do."""
        block = kernel.regions[0].block
        return [x for x in block.ops if only_copies(x, block.args[source], block.args[destination])]

    def only_writes(self, kernel: Operation, source: int, destination: int, device: str) -> bool:
        """Whether it is on a device with memory of its own, and would no longer read its source.

        The proof for other kernels rests on an order of loads and stores that a device's threads
        need not keep.
        """
        idle = self.carrying(kernel, source, destination) if device == self._device else ()
        reads = (use.operation for use in kernel.regions[0].block.args[source].uses)
        return bool(idle) and all(any(x.is_ancestor(read) for x in idle) for read in reads)

    def _obstacle(self, kernel: Operation, source: int, destination: int) -> str | None:
        idle = self.carrying(kernel, source, destination)
        stores = {op for nest in idle for op in nest.walk() if not op.results}
        return why_not_in_place(kernel, source, destination, stores)

    def _shortened(self, kernel: func.FuncOp, source: int, destination: int) -> func.FuncOp:
        if not self.carrying(kernel, source, destination):
            return kernel
        variant = kernel.clone()
        self._names.add(name := fresh_name(kernel.sym_name.data + "_in_place", self._names))
        variant.sym_name = StringAttr(name)
        for nest in self.carrying(variant, source, destination):
            Rewriter.erase_op(nest)
        Rewriter.insert_op(variant, InsertPoint.before(kernel))
        return variant


class Coalescing:
    def __init__(self, function: func.FuncOp, kernels: _Kernels) -> None:
        self._function, self._kernels = function, kernels
        graph = Interference(function)
        self._edges, self._candidates = graph.edges, graph.handovers[::-1]
        self._handovers = defaultdict[SSAValue, list[Handover]](list)
        for handover in self._candidates:
            for buffer in _buffers_of(handover):
                self._handovers[buffer].append(handover)
        self._position = {op: position for position, op in enumerate(function.walk())}

    def run(self) -> None:
        """What saves the moving of data has the first choice."""
        for copy in each_rewrite("copy", ops_in(self._function, CopyOp)):
            if obstacle := self._merge(copy.source, copy.destination):
                explain(copy, f"this copy stays: {obstacle}")
        waiting = defaultdict[LaunchOp, list[Handover]](list)
        for handover in sorted(self._candidates, key=lambda each: not self._carries(each)):
            waiting[handover.launch].append(handover)
        for launch in each_rewrite("launch", waiting):
            for _, source, destination in waiting[launch]:
                self._merge(launch.operands[source], launch.operands[destination])

    def run_for_updates(self) -> None:
        """Only where a launch would carry most of a buffer over to another."""
        for launch, source, destination in list(filter(self._carries, self._candidates)):
            self._merge(launch.operands[source], launch.operands[destination])

    def _carries(self, handover: Handover) -> bool:
        launch, source, destination = handover
        return bool(self._kernels.carrying(launch.resolve(), source, destination))

    def _merge(self, first: SSAValue, second: SSAValue) -> str | None:
        """Make their buffers one, or say why not."""
        if extent_of(first) == extent_of(second):
            return None
        if not (is_writable(root_of(first)) and is_whole(first) and is_whole(second)):
            return "it is of an input, a constant or a part of a buffer"
        kept, dropped = sorted(map(root_of, (first, second)), key=self._defined_at)
        if spec_of(kept).nbytes != spec_of(dropped).nbytes:
            return "they differ in size"
        if dropped in self._edges[kept] or not isinstance(dropped.owner, AllocOp):
            return "the one buffer is still needed when the other is written"
        meetings = [each for each in self._handovers[dropped] if kept in _buffers_of(each)]
        for launch, source, destination in meetings:
            device = get_text(launch, DEVICE) or get_text(launch.resolve(), DEVICE)
            if device and not self._kernels.only_writes(
                launch.resolve(), source, destination, device
            ):
                return f"{launch.callee} runs on a device"
            if obstacle := self._kernels.obstacle(launch.resolve(), source, destination):
                return f"{launch.callee} cannot run in place: {obstacle}"
        self._replace(dropped.owner, kept)
        for launch, source, destination in meetings:
            kernel = launch.resolve()
            assert isinstance(kernel, func.FuncOp)
            kernel = self._kernels.shortened(kernel, source, destination)
            launch.callee, launch.in_place = SymbolRefAttr(kernel.sym_name), UnitAttr()
        return None

    def _defined_at(self, root: SSAValue) -> int:
        return self._position[root.owner] if isinstance(root.owner, Operation) else -1

    def _replace(self, alloc: AllocOp, kept: SSAValue) -> None:
        dropped = alloc.result
        for other in self._edges.pop(dropped, ()):
            self._edges[kept].add(other)
            self._edges[other].add(kept)
        self._handovers[kept] += self._handovers.pop(dropped, [])
        if dropped.type == kept.type:
            Rewriter.replace_op(alloc, [], [kept])
        else:
            view = ViewOp(kept, spec_of(dropped))
            view.location = alloc.location
            Rewriter.replace_op(alloc, view)


def _buffers_of(handover: Handover) -> tuple[SSAValue, SSAValue]:
    launch, source, destination = handover
    return root_of(launch.operands[source]), root_of(launch.operands[destination])


def coalesce(module: ModuleOp, run: Callable[[Coalescing], None]) -> None:
    """In each program whose buffers have no places yet."""
    kernels, launched = _Kernels(module), launches_by_callee(module)
    for function in programs(module):
        placed = (x.offset is not None or x.memory is not None for x in ops_in(function, AllocOp))
        if has_streams(function) or any(placed):
            continue
        run(Coalescing(function, kernels))
        for copy in ops_in(function, CopyOp):
            if extent_of(copy.source) == extent_of(copy.destination):
                Rewriter.erase_op(copy)
    for kernel in launched.keys() - launches_by_callee(module).keys():
        Rewriter.erase_op(kernel)


@dataclass(frozen=True)
class UpdateInPlace(ModulePass):
    """Write a result over a buffer that dies there, where the kernel's accesses prove it safe."""

    name = "update-in-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        coalesce(op, Coalescing.run)
