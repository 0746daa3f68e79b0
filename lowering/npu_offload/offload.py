"""Decides which kernels besides the products run on the array, and schedules those."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.program.module import symbol_names, target_npu
from ...dialects.program.npu_overlay import OVERLAY, Overlay
from ...dialects.program.npu_placement import ESTIMATE, SECONDS, PlacementEstimate
from ...dialects.program.npu_tiling import TILING
from ...dialects.program.state_attributes import fed_inputs
from ...dialects.task.ops import ANCHOR, AllocOp, ConstantOp, LaunchOp, kernels, programs, root_of
from ...dialects.task.order import tasks_of
from ...passes.aie.costs.profitability import Option, PassedValue, PlacedSteps
from ...passes.graph.npu.products import PRODUCT_NAMES
from ...passes.loop.schedule import install
from ...passes.task.list_scheduling import dependences_of
from ...support.ir.ir_types import spec_of
from ...support.ir.records import get_record, get_text, plain_value, set_record
from ...support.ir.rewriting import fresh_name
from ...support.ir.watching import each_rewrite
from ...support.maths.stream_ordering import OrderedTask
from ...support.python.lazy import cached_property
from ...support.sizes import typical
from ..tile_to_aie import is_for_npu
from .offers import Offer, host_seconds, offers_of, stays_on_host
from .schedule import overlay_of


class _Offloading:
    """The placement of a module's launches. It is made again whenever a schedule is refused."""

    def __init__(self, module: ModuleOp) -> None:
        self._module, self._npu = module, target_npu(module)
        self.launches = {x: own for x, own in offers_of(module).items() if not x.is_product}
        self._offers = {launch: x for x, own in self.launches.items() for launch in own}
        # Beside the GEMM design alone, forcing a kernel would add two reloads to each run.
        placed = list(filter(is_for_npu, kernels(module)))
        self._may_force = not placed or any(OVERLAY in kernel.attributes for kernel in placed)
        self._host = dict[Operation, float]()
        self.reasons = dict[Offer, str]()

    @cached_property
    def overlay(self) -> Overlay:
        return overlay_of(self._module, self.launches)

    def moved(self, ctx: Context) -> set[LaunchOp]:
        """Those that go to the array. Their kernels have been scheduled."""
        while True:
            moved, estimates = set[LaunchOp](), list[tuple[float, float]]()
            for program in programs(self._module):
                estimates += (self._place(block, program, moved) for block in _blocks(program))
            scheduled = [
                x.scheduled(ctx, self.overlay)
                for x in self.launches
                if moved.intersection(self.launches[x])
            ]
            if all(scheduled):
                totals = (float(sum(each[n] for each in estimates)) for n in range(2))
                set_record(self._module, ESTIMATE, PlacementEstimate(*totals))
                return moved

    def _place(
        self, block: Block, program: func.FuncOp, moved: set[LaunchOp]
    ) -> tuple[float, float]:
        """Gives the block's time on the host, and as it is placed."""
        tasks = tasks_of(block)
        options = [self._option(task) for task in tasks]
        values = list(self._passed_values(tasks, block, program))
        placed = PlacedSteps(options, dependences_of(tasks), values, self._npu)
        for number, task in enumerate(tasks):
            if isinstance(launch := task.source, LaunchOp) and (offer := self._offers.get(launch)):
                if number in placed.moved:
                    moved.add(launch)
                elif options[number].array < math.inf:
                    self.reasons[offer] = placed.why_not(number)
                else:
                    self.reasons[offer] = offer.refusal(self.overlay)
        return sum(map(self._host_seconds, tasks)), placed.seconds

    def _host_seconds(self, task: OrderedTask[Operation]) -> float:
        kernel = task.source.resolve() if isinstance(task.source, LaunchOp) else None
        if not isinstance(kernel, func.FuncOp):
            moved = sum(typical(x.stop - x.start) for x in (*task.reads, *task.writes))
            return moved / self._npu.host.bytes_per_second
        if kernel not in self._host:
            self._host[kernel] = host_seconds(kernel, self._npu)
        return self._host[kernel]

    def _option(self, task: OrderedTask[Operation]) -> Option:
        if not isinstance(launch := task.source, LaunchOp):
            return Option(self._host_seconds(task))
        if offer := self._offers.get(launch):
            array = offer.seconds(self.overlay)
            is_forced = offer.is_forced and self._may_force and array < math.inf
            return Option(math.inf if is_forced else self._host_seconds(task), array, self.overlay)
        kernel = launch.resolve()
        if isinstance(kernel, func.FuncOp) and not is_for_npu(kernel):
            return Option(self._host_seconds(task))
        overlay = get_record(kernel, OVERLAY, Overlay)
        design: Hashable = overlay or kernel.attributes.get(TILING) or kernel.parent_op()
        seconds = plain_value(kernel.attributes[SECONDS]) if SECONDS in kernel.attributes else 0
        return Option(math.inf, seconds, design, alone=overlay is None)

    def _passed_values(
        self, tasks: Sequence[OrderedTask[Operation]], block: Block, program: func.FuncOp
    ) -> Iterator[PassedValue]:
        """Constants are on the device from the start. A state stays where it is written."""
        states = {program.args[position] for position in fed_inputs(program).values()}
        users, writers = defaultdict[Hashable, set[int]](set), dict[Hashable, int]()
        for number, task in enumerate(tasks):
            for inner in task.flattened():
                writers |= {x.memory: number for x in inner.writes if x.memory not in users}
                for extent in (*inner.reads, *inner.writes):
                    users[extent.memory].add(number)
        outputs = set(map(root_of, block.last_op.operands)) if block.last_op else set[SSAValue]()
        for buffer, own in users.items():
            if not isinstance(buffer, SSAValue) or isinstance(buffer.owner, ConstantOp):
                continue
            is_local = isinstance(buffer.owner, AllocOp) and buffer.owner.parent is block
            is_output = buffer not in states and (buffer in outputs or not is_local)
            if buffer in writers or buffer not in states:
                seconds = typical(spec_of(buffer).nbytes) / self._npu.host.bytes_per_second
                yield PassedValue(seconds, writers.get(buffer), own, is_output)


def _blocks(program: func.FuncOp) -> list[Block]:
    return [block for op in program.walk() for region in op.regions for block in region.blocks]


def _keep_for_host(function: func.FuncOp, launches: Sequence[LaunchOp], module: ModuleOp) -> None:
    """These launches get a kernel of their own, since the others go to the array."""
    copy = function.clone()
    copy.sym_name = StringAttr(fresh_name(function.sym_name.data, symbol_names(module)))
    Rewriter.insert_op(copy, InsertPoint.after(function))
    for launch in launches:
        launch.callee = SymbolRefAttr(copy.sym_name)


@dataclass(frozen=True)
class NpuOffload(ModulePass):
    """Schedule for the NPU's overlay the other kernels that make a run no slower there.

    Consecutive launches share a dispatch, so a cheap kernel between two products goes too. The
    estimates of the whole run are left in the module's `npu.estimate`.
    """

    name = "npu-offload"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        offloading = _Offloading(op)
        if not (offloading.launches or any(map(is_for_npu, kernels(op)))):
            return
        moved = offloading.moved(ctx)
        chosen = {
            x.function: x for x, own in offloading.launches.items() if moved.intersection(own)
        }
        for offer in offloading.launches:
            is_product = get_text(offer.function, ANCHOR) in PRODUCT_NAMES  # It has its remark.
            if offer.function not in chosen and not is_product:
                stays_on_host(offer.function, offloading.reasons[offer])
        for function in each_rewrite("kernel", chosen):
            if staying := [x for x in offloading.launches[chosen[function]] if x not in moved]:
                _keep_for_host(function, staying, op)
            kernel = chosen[function].scheduled(ctx, offloading.overlay)
            assert kernel
            install(kernel, function, tier=3)
