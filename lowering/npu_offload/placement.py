"""Decides which launches of kernels that have no schedule yet go on an NPU's overlay."""

import math
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.hints import isa

from ...dialects.program.module import DEVICE, target_npu
from ...dialects.program.npu_overlay import OVERLAY, Overlay
from ...dialects.program.npu_placement import FORCE_NPU, SECONDS, may_use_overlay
from ...dialects.program.npu_tiling import TILING
from ...dialects.program.state_attributes import fed_inputs
from ...dialects.task.ops import AllocOp, ConstantOp, LaunchOp, kernels, programs, root_of
from ...dialects.task.order import tasks_of
from ...passes.aie.costs.overlay_choice import best_overlay
from ...passes.aie.costs.profitability import Option, PassedValue, PlacedSteps
from ...passes.loop.schedule import Kernel, install
from ...passes.task.list_scheduling import dependences_of
from ...support.ir.ir_types import spec_of
from ...support.ir.records import get_record, plain_value, set_record
from ...support.ir.rewriting import ops_in
from ...support.ir.size_attributes import size_names
from ...support.ir.watching import each_rewrite
from ...support.maths.stream_ordering import OrderedTask
from ...support.sizes import typical
from ..tile_to_aie import is_for_npu
from ..tile_to_aie.overlay import PhasePlan
from .configurations import ProgramMemory, kernel_of_their_own
from .offers import Offer, host_seconds, stays_on_host

_LEAST_PRODUCT_BYTES = 1200  # Of the program of one that has a tile of its own.
_TABLE = "it needs no input, so the host can do it first, and the cores keep the room"
_READ_BY_HOST = "the host reads the state that it writes"
_NO_ROOM = "a core has no room for its program, and another configuration would take longer"


def overlay_of(module: ModuleOp, offers: Mapping[Offer, Sized]) -> Overlay:
    """The one that is settled, or else the one that suits these launches best."""
    settled = settled_overlay(module, offers)
    return settled or best_overlay(offer.demand(len(own)) for offer, own in offers.items())


def settled_overlay(module: ModuleOp, offers: Mapping[Offer, Sized]) -> Overlay | None:
    """The module's, or one with a `window_tile` if so many kernels could never have their own."""
    if given := get_record(module, OVERLAY, Overlay):
        return given
    least = sum(offer.is_product for offer in offers) * _LEAST_PRODUCT_BYTES
    return _uniform_overlay(offers) if least > target_npu(module).program_bytes else None


def _uniform_overlay(offers: Mapping[Offer, Sized]) -> Overlay | None:
    """The best on which all convolutions share one tile, if there are any."""

    def seconds(overlay: Overlay) -> float:
        each = ((min(x.seconds(overlay), x.seconds_elsewhere), own) for x, own in sharing.items())
        return sum(one * len(launches) for one, launches in each)

    sharing = {offer: own for offer, own in offers.items() if offer.uniform}
    proposed = (overlay for x in sharing if x.uniform for overlay in x.uniform.overlays())
    return min(dict.fromkeys(proposed), key=seconds, default=None)


@dataclass
class _Outcome:
    """`reasons` say why the launches of a kernel that are not `moved` stay on the host."""

    overlay: Overlay
    seconds: float = 0
    moved: set[LaunchOp] = field(default_factory=set[LaunchOp])
    reasons: dict[Offer, str] = field(default_factory=dict[Offer, str])


class LaunchPlacement:
    """The placement that makes a run shortest, with the reloads that its programs need."""

    def __init__(
        self, ctx: Context, module: ModuleOp, launches: Mapping[Offer, Sequence[LaunchOp]]
    ) -> None:
        self._ctx, self._module, self._launches = ctx, module, launches
        self._npu, self._host = target_npu(module), dict[Operation, float]()
        self._offers = {launch: offer for offer, own in launches.items() for launch in own}
        self._memory = ProgramMemory(self._npu)
        # Beside the GEMM design alone, forcing a kernel would add two reloads to each run.
        placed = list(filter(is_for_npu, kernels(module)))
        self._may_force = not placed or any(
            DEVICE in x.attributes and may_use_overlay(x) for x in placed
        )

    def carry_out(self, offers: Iterable[Offer]) -> None:
        """Install the schedules of those among these that go to the array.

        The others get a remark, but for the products that `npu-place` has left on the host.
        """
        outcome, chosen = self._best(), dict[func.FuncOp, Offer]()
        for offer in offers:
            if outcome.moved.intersection(self._launches[offer]):
                chosen[offer.function] = offer
            elif offer.function.attributes.pop(DEVICE, None) or not offer.has_product:
                stays_on_host(offer.function, outcome.reasons[offer])
        for function in each_rewrite("schedule", chosen):
            if staying := [x for x in self._launches[chosen[function]] if x not in outcome.moved]:
                kernel_of_their_own(staying, self._module).attributes.pop(DEVICE, None)
            install(self._scheduled(chosen[function], outcome), function, tier=3)
            set_record(self._module, OVERLAY, outcome.overlay)

    def _best(self) -> _Outcome:
        """What does not fit gets further configurations, unless the host is faster for it."""
        whole = self._settled(overlay_of(self._module, self._launches), self._launches)
        if self._memory.holds(self._plans(whole)):
            return whole
        whole, reloads = self._with_fewest_reloads(whole)
        if FORCE_NPU in self._module.attributes or not reloads:
            return whole
        fewer = self._settled(whole.overlay, self._most_useful(whole, reloads))
        is_better = fewer.seconds < whole.seconds + reloads
        return fewer if is_better and self._memory.holds(self._plans(fewer)) else whole

    def _with_fewest_reloads(self, whole: _Outcome) -> tuple[_Outcome, float]:
        """That, or one in which all convolutions share a tile, and the time of its reloads."""
        is_fixed = whole.overlay.window_tile or any(
            OVERLAY in x.attributes for x in kernels(self._module)
        )
        if is_fixed or not (best := _uniform_overlay(self._launches)):
            return whole, self._reloads(whole)
        uniform = self._settled(best, self._launches)
        reloads, least_reloads = self._reloads(uniform), 2 * self._npu.timing.configure_seconds
        if not reloads and uniform.seconds < whole.seconds + least_reloads:
            return uniform, reloads
        options = (whole, self._reloads(whole)), (uniform, reloads)
        return min(options, key=lambda option: option[0].seconds + option[1])

    def _reloads(self, outcome: _Outcome) -> float:
        """With several configurations, each run loads them all."""
        count = len(self._memory.stretches(self._plans(outcome)))
        return count * self._npu.timing.configure_seconds if count > 1 else 0

    def _most_useful(self, whole: _Outcome, reloads: float) -> list[Offer]:
        """Those that fit together. The search ends once the others lose more than the reloads."""
        moved = {x: whole.moved.intersection(own) for x, own in self._launches.items()}
        gains = {
            x: len(own) * (x.seconds_apart - x.seconds(whole.overlay))
            for x, own in moved.items()
            if own
        }
        kept, fitting, lost = list[Offer](), _Outcome(whole.overlay), 0.0
        for offer in sorted(gains, key=lambda x: -gains[x]):
            more = _Outcome(whole.overlay, moved=fitting.moved | moved[offer])
            if self._memory.holds(self._plans(more)):
                kept, fitting = [*kept, offer], more
            elif (lost := lost + gains[offer]) > reloads:
                break
        return kept + [offer for offer in moved if offer not in gains]

    def _scheduled(self, offer: Offer, outcome: _Outcome) -> Kernel:
        kernel = offer.scheduled(self._ctx, outcome.overlay)
        assert kernel
        return kernel

    def _plans(self, outcome: _Outcome) -> list[PhasePlan]:
        """Those of all launches on the overlay, also of kernels that were scheduled before."""
        plans: list[PhasePlan] = []
        for launch in ops_in(self._module, LaunchOp):
            is_moved = launch in outcome.moved
            kernel = (
                self._scheduled(self._offers[launch], outcome).function
                if is_moved
                else launch.resolve()
            )
            if (
                isinstance(kernel, func.FuncOp)
                and get_record(kernel, OVERLAY, Overlay) == outcome.overlay
            ):
                plans.append(self._memory.plan(kernel, launch))
        return plans

    def _settled(self, overlay: Overlay, allowed: Container[Offer]) -> _Outcome:
        """A kernel is scheduled only once it is chosen. After a refusal the choice is redone."""
        while True:
            outcome = _Outcome(overlay)
            for program in programs(self._module):
                for block in _blocks(program):
                    self._place(block, program, allowed, outcome)
            chosen = (x for x, own in self._launches.items() if outcome.moved.intersection(own))
            if not [x for x in chosen if x.scheduled(self._ctx, overlay) is None]:
                return outcome

    def _place(
        self, block: Block, program: func.FuncOp, allowed: Container[Offer], outcome: _Outcome
    ) -> None:
        tasks, overlay = tasks_of(block), outcome.overlay
        options = [self._option(task, overlay, allowed) for task in tasks]
        for number in _tables(tasks) if fed_inputs(program) else ():
            options[number] = self._left_to_host(tasks[number], options[number], outcome, _TABLE)
        for number, readers in _readers_of_states(tasks, program).items():
            if any(options[reader].array == math.inf for reader in readers):
                options[number] = self._left_to_host(
                    tasks[number], options[number], outcome, _READ_BY_HOST
                )
            elif options[number].array < min(options[x].host for x in readers) == math.inf:
                options[number] = replace(options[number], host=math.inf)
        values = list(self._passed_values(tasks, block, program))
        placed = PlacedSteps(options, dependences_of(tasks), values, self._npu)
        outcome.seconds += placed.seconds
        for number, task in enumerate(tasks):
            if not (
                isinstance(launch := task.source, LaunchOp) and (offer := self._offers.get(launch))
            ):
                continue
            if number in placed.moved:
                outcome.moved.add(launch)
            elif offer.seconds(overlay) == math.inf:
                outcome.reasons[offer] = offer.refusal(overlay)
            elif offer not in outcome.reasons:
                outcome.reasons[offer] = placed.why_not(number) if offer in allowed else _NO_ROOM

    def _left_to_host(
        self, task: OrderedTask[Operation], option: Option, outcome: _Outcome, reason: str
    ) -> Option:
        if not (isinstance(task.source, LaunchOp) and (offer := self._offers.get(task.source))):
            return option
        outcome.reasons[offer] = reason
        return Option(offer.host_seconds)

    def _host_seconds(self, task: OrderedTask[Operation]) -> float:
        kernel = task.source.resolve() if isinstance(task.source, LaunchOp) else None
        if not isinstance(kernel, func.FuncOp):
            moved = sum(typical(x.stop - x.start) for x in (*task.reads, *task.writes))
            return moved / self._npu.host.bytes_per_second
        if kernel not in self._host:
            self._host[kernel] = host_seconds(kernel, self._npu)
        return self._host[kernel]

    def _option(
        self, task: OrderedTask[Operation], overlay: Overlay, allowed: Container[Offer]
    ) -> Option:
        if not isinstance(launch := task.source, LaunchOp):
            return Option(self._host_seconds(task))
        if offer := self._offers.get(launch):
            array = offer.seconds(overlay) if offer in allowed else math.inf
            is_forced = offer.is_forced and self._may_force and array < math.inf
            return Option(math.inf if is_forced else offer.host_seconds, array, overlay)
        kernel = launch.resolve()
        if isinstance(kernel, func.FuncOp) and not is_for_npu(kernel):
            return Option(self._host_seconds(task))
        own = get_record(kernel, OVERLAY, Overlay)
        design: Hashable = own or kernel.attributes.get(TILING) or kernel.parent_op()
        seconds = plain_value(kernel.attributes[SECONDS]) if SECONDS in kernel.attributes else 0
        return Option(math.inf, seconds, design, alone=own is None)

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
            if not isa(buffer, SSAValue) or isinstance(buffer.owner, ConstantOp):
                continue
            is_local = isinstance(buffer.owner, AllocOp) and buffer.owner.parent is block
            is_output = buffer not in states and (buffer in outputs or not is_local)
            if buffer in writers or buffer not in states:
                seconds = typical(spec_of(buffer).nbytes) / self._npu.host.bytes_per_second
                yield PassedValue(seconds, writers.get(buffer), own, is_output)


def _tables(tasks: Sequence[OrderedTask[Operation]]) -> Iterator[int]:
    """The launches that depend on a state's length and on no input, as rope's angles do."""
    tables = set[Hashable]()
    for number, task in enumerate(tasks):
        if not isinstance(launch := task.source, LaunchOp):
            continue
        read = {
            root for root in map(root_of, launch.reads) if not isinstance(root.owner, ConstantOp)
        }
        if read <= tables and (read or size_names(launch.resolve())):
            tables.update(x for x in map(root_of, launch.writes) if isinstance(x.owner, AllocOp))
            yield number


def _readers_of_states(
    tasks: Sequence[OrderedTask[Operation]], program: func.FuncOp
) -> dict[int, list[int]]:
    """For each task that updates a state, those that read it. Apart, each step would copy it."""
    states = {program.args[position] for position in fed_inputs(program).values()}
    readers = defaultdict[Hashable, list[int]](list)
    for number, task in enumerate(tasks):
        for extent in (x for x in task.reads if x.memory in states):
            readers[extent.memory].append(number)
    found = ([n for x in task.writes for n in readers.get(x.memory, ())] for task in tasks)
    return {number: own for number, own in enumerate(found) if own}


def _blocks(program: func.FuncOp) -> list[Block]:
    return [block for op in program.walk() for region in op.regions for block in region.blocks]
