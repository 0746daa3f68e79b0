"""Offers a kernel to the families of schedules for an overlay."""

import contextlib
import math
from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue

from ...dialects.ccuo.contract import Contract, DataMovement, Fusion
from ...dialects.ccuo.operators.casts import Cast
from ...dialects.ccuo.operators.scattering import Scatter
from ...dialects.ccuo.ops import contract_named
from ...dialects.program.module import DEVICE, target_npu
from ...dialects.program.npu_overlay import OVERLAY, Overlay
from ...dialects.program.npu_placement import CONSTANTS, FORCE_NPU, NPU, SECONDS, may_use_overlay
from ...dialects.task.ops import (
    ANCHOR,
    OPERATORS,
    LaunchOp,
    launches_by_callee,
)
from ...dialects.task.workload import HOST_SECONDS, OPERATIONS
from ...dialects.tile.loops import loops_around
from ...dialects.tile.memory import StoreOp
from ...passes.aie.costs.issue import is_function
from ...passes.aie.costs.mapping import OverlayMapping
from ...passes.aie.costs.overlay_choice import Demand
from ...passes.graph.npu.products import PRODUCT_NAMES
from ...passes.loop.schedule import Kernel, unscheduled_kernels
from ...passes.loop.schedule_cache import cached_schedule
from ...passes.targets.gate import DEVICE_GATE, refuses
from ...passes.targets.lookup import target_named
from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.records import get_text, plain_value, set_record, to_attribute
from ...support.ir.watching import explain
from ...support.python.lazy import cached_property
from ...support.sizes import typical
from ..tile_to_aie.overlay import OverlayPrograms, PhasePlan, constant_positions

_NOT_WORK = arith.ConstantOp | arith.ExtFOp | arith.TruncFOp | arith.ExtSIOp | arith.TruncIOp
_UNIFORM_SLOWDOWN = 5
_REQUIRED_SECONDS = 1e3  # Stands for the host's time where a kernel should not run there.


def _runs(op: Operation) -> int:
    return math.prod(typical(loop.trips) for loop in loops_around(op))


def _operations(kernel: func.FuncOp, npu: Npu) -> float:
    """The host's rate is that of multiply-adds, so any other operation counts twice."""
    if get_text(kernel, ANCHOR) in PRODUCT_NAMES and OPERATIONS in kernel.attributes:
        return typical(plain_value(kernel.attributes[OPERATIONS]))
    arithmetic = (
        op
        for op in kernel.walk()
        if (op.dialect_name() in ("arith", "math") and not isinstance(op, _NOT_WORK))
        or (isinstance(op, StoreOp) and op.combiner)
    )
    return 2 * sum(
        _runs(op) * (npu.timing.function_ops if is_function(op) else 1) for op in arithmetic
    )


def _touched_bytes(argument: SSAValue) -> int:
    """A kernel may touch only a part of an argument, as a gather does of its table."""
    spec, accesses = spec_of(argument), sum(_runs(use.operation) for use in argument.uses)
    return spec.element.size * min(typical(spec.count), accesses)


def host_seconds(kernel: func.FuncOp, npu: Npu) -> float:
    """The longer of its operations and its bytes, at the host's rates."""
    work = _operations(kernel, npu) / npu.host.operations_per_second
    return max(work, sum(map(_touched_bytes, kernel.args)) / npu.host.bytes_per_second)


def only_moves_data(contract: type[Contract]) -> bool:
    """Whatever arithmetic a cast takes to keep a number finite."""
    return contract is Cast or issubclass(contract, DataMovement)


def constants_of(launches: Sequence[LaunchOp]) -> list[int]:
    """The positions of the operands that are constant in all of them."""
    return sorted(frozenset[int].intersection(*map(constant_positions, launches)))


def stays_on_host(kernel: func.FuncOp, reason: str) -> None:
    explain(kernel, f"the kernel {kernel.sym_name.data} stays on the host: {reason}")


class Offer:
    """A kernel that has no schedule yet, and what the first family that takes it would do.

    If none does, or once its schedule is refused, `refusal` says why and it takes forever.
    """

    def __init__(self, function: func.FuncOp, constants: Sequence[int], module: ModuleOp) -> None:
        self.function, self._constants, self._module = function, tuple(constants), module
        self._npu, self._seconds = target_npu(module), dict[Overlay, float]()
        self._scheduled, self._refusals = dict[Overlay, Kernel](), dict[Overlay, str]()
        self._mapping: OverlayMapping | None = None
        self._kernel = Kernel(function.clone())
        self._kernel.function.sym_name = StringAttr("kernel")  # Equal kernels are cached once.
        self._kernel.function.attributes |= {CONSTANTS: to_attribute(constants), DEVICE: NPU}
        self._unmatched = self._obstacle() or self._match()

    @property
    def is_product(self) -> bool:
        """Whether `npu-place` has put it on the array."""
        return DEVICE in self.function.attributes

    @property
    def has_product(self) -> bool:
        return get_text(self.function, ANCHOR) in PRODUCT_NAMES

    @property
    def is_forced(self) -> bool:
        """Whether it should run on the array at any cost. What only moves data never must."""
        if self._contracts:
            computes = not all(map(only_moves_data, self._contracts))
        else:
            computes = _operations(self.function, self._npu) > 0
        return self.is_product or (FORCE_NPU in self._module.attributes and computes)

    @cached_property
    def host_seconds(self) -> float:
        return host_seconds(self.function, self._npu)

    @property
    def seconds_apart(self) -> float:
        """On the host, where it may part two dispatches."""
        return self.host_seconds + self._npu.timing.dispatch_seconds

    @property
    def seconds_elsewhere(self) -> float:
        """What it is taken to cost if it does not run on the overlay."""
        if self.is_forced:
            return _REQUIRED_SECONDS * (_REQUIRED_SECONDS if self.is_product else 1)
        return self.seconds_apart

    @cached_property
    def proposed(self) -> list[Overlay]:
        return list(self._mapping.overlays()) if self._mapping else []

    def demand(self, launches: int) -> Demand:
        return Demand(self.proposed, self.seconds, launches, self.seconds_elsewhere)

    def seconds(self, overlay: Overlay | None = None) -> float:
        """By default on the overlay that suits it best."""
        if overlay is None:
            return min(map(self.seconds, self.proposed), default=math.inf)
        if overlay in self._refusals or not self._mapping:
            return math.inf
        if overlay not in self._seconds:
            self._seconds[overlay] = self._mapping_on(overlay).seconds(overlay)
        return self._seconds[overlay]

    @cached_property
    def uniform(self) -> OverlayMapping | None:
        """What it would do on an overlay with a `window_tile`, if it is of such a kind."""
        match = target_named(self._npu.name).schedules().uniform
        with contextlib.suppress(TegulaError):  # Its own family then takes it there too.
            return match(self._kernel, self._npu) if self._mapping else None

    def _mapping_on(self, overlay: Overlay) -> OverlayMapping:
        """It keeps its own tile where the overlay's is mostly padding."""
        assert self._mapping
        if not (overlay.window_tile and self.uniform):
            return self._mapping
        seconds = self.uniform.seconds(overlay)
        fits = seconds <= self.seconds_apart or seconds <= _UNIFORM_SLOWDOWN * self.seconds()
        return self.uniform if fits else self._mapping

    def refusal(self, overlay: Overlay) -> str:
        does_not_fit = "its buffers do not fit a core beside the objects of the model's overlay"
        return self._unmatched or self._refusals.get(overlay, does_not_fit)

    def scheduled(self, ctx: Context, overlay: Overlay) -> Kernel | None:
        """None if it is refused."""
        if overlay not in self._scheduled and self.seconds(overlay) < math.inf:
            try:
                kernel, _ = cached_schedule(ctx, self._checked, self._kernel, overlay, self._npu)
                kernel.function.sym_name = self.function.sym_name
                self._scheduled[overlay] = kernel
            except TegulaError as error:
                self._refusals[overlay] = error.message
        return self._scheduled.get(overlay)

    def plan(self, ctx: Context, overlay: Overlay) -> PhasePlan | None:
        """None if it is refused."""
        kernel = self.scheduled(ctx, overlay)
        return kernel and PhasePlan(kernel.function, self._npu, constants=self._constants)

    def _checked(self, _: Kernel, overlay: Overlay, npu: Npu) -> tuple[Kernel, int]:
        function = self._mapping_on(overlay).scheduled(overlay).function.clone()
        function.attributes.pop(CONSTANTS, None)
        set_record(function, OVERLAY, overlay)
        plan = PhasePlan(function, npu, constants=self._constants)
        OverlayPrograms([plan], npu).require_room()
        function.attributes[SECONDS] = to_attribute(float(plan.seconds))
        function.attributes[HOST_SECONDS] = to_attribute(float(self.host_seconds))
        return Kernel(function), 3

    @cached_property
    def _contracts(self) -> list[type[Contract]]:
        """Those of `ccuo`. The name of an op of another dialect has a dot."""
        names = (get_text(self.function, OPERATORS) or "").split()
        return [contract_named(name) for name in names if "." not in name]

    def _obstacle(self) -> str | None:
        """Views compute nothing, and nor does the append to a cache. They need no declaration."""
        if self.is_product:
            return None
        if self.has_product:
            return "its product is not placed on the array"
        target = target_named(self._npu.name)
        elements = {spec_of(argument).element.name for argument in self.function.args}
        if elements <= {"i8", "ui8"} and Cast in self._contracts:  # From codes to codes.
            elements.add("f32")
        for contract in self._contracts:
            only_moves = contract.fusion in (Fusion.VIEW, Fusion.RELAYOUT) or contract is Scatter
            is_declared = not elements.isdisjoint(target.type_names(contract))
            if not (only_moves or (is_declared and target.types_of(contract))):
                return f"{self._npu.name} does not declare {contract.name} for any of its types"
        if refuses(self._module, DEVICE_GATE, [contract.name for contract in self._contracts]):
            return f"the kernels of {self._npu.name} are not certified"
        return None

    def _match(self) -> str | None:
        """The first refusal says most, since the families go from the special to the general."""
        refusals: list[str] = []
        for match in target_named(self._npu.name).schedules().families:
            try:
                if mapping := match(self._kernel, self._npu):
                    self._mapping = mapping
                    return None
            except TegulaError as error:
                refusals.append(error.message)
        return next(iter(refusals), f"{self._npu.name} has no schedule for a kernel of its kind")


def offers_of(module: ModuleOp) -> dict[Offer, list[LaunchOp]]:
    """Each kernel that could go on an overlay and has no schedule yet, with its launches."""
    launches = launches_by_callee(module)
    return {
        Offer(kernel, constants_of(launches[kernel]), module): launches[kernel]
        for kernel in unscheduled_kernels(module)
        if kernel in launches and may_use_overlay(kernel)
    }
