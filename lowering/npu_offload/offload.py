"""Decides which kernels besides the matrix products run on the array, and schedules those."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.ccuo.contract import DataMovement, Fusion
from ...dialects.ccuo.operators.casts import Cast
from ...dialects.ccuo.ops import contract_named
from ...dialects.program.module import DEVICE, target_npu
from ...dialects.task.ops import (
    ANCHOR,
    OPERATORS,
    ConstantOp,
    LaunchOp,
    kernels,
    launches_by_callee,
)
from ...dialects.tile.loops import loops_around
from ...dialects.tile.memory import StoreOp
from ...passes.aie.costs.issue import is_function
from ...passes.aie.costs.profitability import Option, worth_moving
from ...passes.aie.costs.tiling_search import lent_bytes
from ...passes.graph.npu.place import FORCE_NPU, NPU
from ...passes.loop.schedule import Kernel, install, unscheduled_kernels
from ...passes.targets.gate import DEVICE_GATE, refuses
from ...passes.targets.lookup import target_named
from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.records import get_text
from ...support.ir.rewriting import ops_in
from ...support.ir.size_attributes import size_names
from ...support.ir.watching import each_rewrite, explain
from ..tile_to_aie import FIFO_OWNER, Configuration, is_for_npu
from .spreading import LoopSweep, Spread, ranked_spreads
from .sweeps import schedule_sweep, sweep_of

_PRODUCTS = ("matmul", "attention", "flash_attention")  # `npu-place` has decided on those.
_SPREADS_TRIED = 3  # The maths does not know all that a DMA cannot do.
_NOT_WORK = arith.ConstantOp | arith.ExtFOp | arith.TruncFOp | arith.ExtSIOp | arith.TruncIOp


def _operations(kernel: func.FuncOp, npu: Npu) -> float:
    arithmetic = (
        op
        for op in kernel.walk()
        if (op.dialect_name() in ("arith", "math") and not isinstance(op, _NOT_WORK))
        or (isinstance(op, StoreOp) and op.combiner)
    )
    return sum(
        math.prod(loop.trips for loop in loops_around(op))
        * (npu.timing.function_ops if is_function(op) else 1)
        for op in arithmetic
    )


def _operators(kernel: func.FuncOp) -> list[str]:
    """Those of `ccuo`. The name of an op of another dialect has a dot."""
    return [name for name in (get_text(kernel, OPERATORS) or "").split() if "." not in name]


def _only_converts(kernel: func.FuncOp) -> bool:
    """Whatever arithmetic a cast takes to keep a number finite."""
    contracts = list(map(contract_named, _operators(kernel)))
    return Cast in contracts and all(x is Cast or issubclass(x, DataMovement) for x in contracts)


def _require_declared(kernel: func.FuncOp, npu: Npu) -> None:
    """Views compute nothing, so they need no declaration."""
    target = target_named(npu.name)
    elements = {spec_of(argument).element.name for argument in kernel.args}
    for contract in map(contract_named, _operators(kernel)):
        is_view = contract.fusion in (Fusion.VIEW, Fusion.RELAYOUT)
        is_declared = not elements.isdisjoint(target.type_names(contract))
        if not (is_view or (is_declared and target.types_of(contract))):
            raise TegulaError(f"{npu.name} does not declare {contract.name} for any of its types")


@dataclass(frozen=True)
class _Move:
    kernel: Kernel
    seconds: float
    configuration: Configuration | None


class _HostKernel:
    """A kernel on the host that the cores could run. Errors say why they cannot."""

    def __init__(self, function: func.FuncOp, launch: LaunchOp, npu: Npu, is_forced: bool) -> None:
        self.function, self._npu, self._is_forced = function, npu, is_forced
        if size_names(function):
            raise TegulaError(f"{npu.name} needs static shapes, but it has the length of a state")
        if _only_converts(function) or not (operations := _operations(function, npu)):
            raise TegulaError("it only moves or converts data")
        self._sweep: LoopSweep = sweep_of(Kernel(function), npu)
        _require_declared(function, npu)
        sizes = {x: spec_of(x).nbytes / npu.host.bytes_per_second for x in launch.operands}
        self._transfer = sum(n for x, n in sizes.items() if not isinstance(x.owner, ConstantOp))
        # The host's rate is that of multiply-adds, which count twice.
        self.host = max(2 * operations / npu.host.operations_per_second, sum(sizes.values()))

    def option(self, seconds: float, configuration: Hashable) -> Option:
        return Option(
            math.inf if self._is_forced else self.host, seconds, self._transfer, configuration
        )

    def move(self, configuration: Configuration | None, reserved: int = 0) -> _Move:
        """Over borrowed FIFOs, or else with its own, which leave `reserved` bytes if they can."""
        error = TegulaError("no block of its iterations fits a core in whole words")
        for place in [configuration, None] if configuration and configuration.room else [None]:
            ranked = partial(ranked_spreads, self._sweep, self._npu, place and place.room)
            for seconds, spread in (ranked(reserved) or ranked(0))[:_SPREADS_TRIED]:
                if not self._is_forced and seconds + self._transfer >= self.host:
                    load = self._npu.timing.configure_seconds
                    raise TegulaError(self.option(seconds, None).why_not(self._npu.name, load))
                try:
                    return _Move(self._scheduled(spread, place), seconds, place)
                except TegulaError as refusal:
                    error = refusal
        raise error

    def _scheduled(self, spread: Spread, configuration: Configuration | None) -> Kernel:
        kernel = schedule_sweep(
            Kernel(self.function), self._sweep, spread, borrows_fifos=bool(configuration)
        )
        kernel.function.attributes[DEVICE] = NPU
        if configuration:
            kernel.function.attributes[FIFO_OWNER] = configuration.name
        (configuration or Configuration(kernel.function, self._npu)).check(kernel.function)
        return kernel


def _stays(function: func.FuncOp, reason: str) -> None:
    explain(function, f"the kernel {function.sym_name.data} stays on the host: {reason}")


@dataclass(frozen=True)
class NpuOffload(ModulePass):
    """Schedule for the NPU's cores the other kernels that repay the cost of that.

    Where they can, they use the FIFOs of a configuration that is loaded anyway.
    """

    name = "npu-offload"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        npu, launches, candidates = target_npu(op), launches_by_callee(op), list[_HostKernel]()
        for kernel in unscheduled_kernels(op):
            is_product = get_text(kernel, ANCHOR) in _PRODUCTS
            if kernel in launches and not (is_product or is_for_npu(kernel)):
                try:
                    first = launches[kernel][0]
                    candidate = _HostKernel(kernel, first, npu, FORCE_NPU in op.attributes)
                    if not refuses(op, DEVICE_GATE, _operators(kernel)):
                        candidates.append(candidate)
                except TegulaError as error:
                    _stays(kernel, error.message)
        if not candidates:
            return
        placed = [x for x in kernels(op) if is_for_npu(x) and FIFO_OWNER not in x.attributes]
        configuration, moves = (
            Configuration(placed[0], npu) if placed else None,
            dict[_HostKernel, _Move](),
        )
        for candidate in sorted(candidates, key=lambda each: -each.host):
            try:
                may_lend = not configuration and len(candidates) > 1
                reserved = lent_bytes(npu) if may_lend else 0
                moves[candidate] = move = candidate.move(configuration, reserved)
                configuration = configuration or Configuration(move.kernel.function, npu)
            except TegulaError as error:
                _stays(candidate.function, error.message)
        scheduled = {each.function: move.kernel for each, move in moves.items()}
        for function in each_rewrite("kernel", _chosen(op, moves, placed, npu) if moves else ()):
            install(scheduled[function], function, tier=3)


def _chosen(
    module: ModuleOp, moves: dict[_HostKernel, _Move], placed: list[func.FuncOp], npu: Npu
) -> list[func.FuncOp]:
    """Those whose launches are all worth moving, each after any whose FIFOs it borrows."""
    options = {x.sym_name: Option(math.inf, 0, 0, Configuration(x, npu).signature) for x in placed}
    for candidate, move in moves.items():
        configuration = move.configuration or Configuration(move.kernel.function, npu)
        options[candidate.function.sym_name] = candidate.option(
            move.seconds, configuration.signature
        )
    order = [x.callee.root_reference for x in ops_in(module, LaunchOp)]
    order, load = [name for name in order if name in options], npu.timing.configure_seconds
    verdicts = worth_moving([options[name] for name in order], load)
    staying = {name for name, verdict in zip(order, verdicts, strict=True) if not verdict}
    chosen: list[func.FuncOp] = []
    for candidate, move in moves.items():
        name = candidate.function.sym_name
        if name in staying or (move.configuration and move.configuration.name in staying):
            _stays(candidate.function, options[name].why_not(npu.name, load))
        else:
            chosen.append(candidate.function)
    return chosen
