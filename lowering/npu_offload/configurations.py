"""Gives an overlay further configurations, where a core cannot hold the programs of all kernels."""

import bisect
import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.program.module import symbol_names, target_npu
from ...dialects.program.npu_overlay import OVERLAY, Overlay
from ...dialects.task.ops import LaunchOp, launches_by_callee
from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.ir.records import get_record, set_record
from ...support.ir.rewriting import fresh_name, ops_in
from ...support.ir.watching import each_rewrite, remark
from ...support.units import duration
from ..tile_to_aie.overlay import OverlayPrograms, PhasePlan, constant_positions


class ProgramMemory:
    """Which launches of scheduled kernels fit one configuration together."""

    def __init__(self, npu: Npu) -> None:
        self._npu = npu
        self._plan = functools.cache(functools.partial(PhasePlan, npu=npu))
        self._holds = functools.cache(self._has_room)

    def plan(self, kernel: func.FuncOp, launch: LaunchOp) -> PhasePlan:
        return self._plan(kernel, constants=constant_positions(launch))

    def holds(self, launches: Sequence[PhasePlan]) -> bool:
        return not launches or self._holds(tuple(launches))

    def stretches(self, launches: Sequence[PhasePlan]) -> list[int]:
        """The lengths of the fewest that each fit. A launch that fits none gets its own."""
        lengths: list[int] = []
        while launches:
            lengths.append(self._longest(launches))
            launches = launches[lengths[-1] :]
        return lengths

    def _longest(self, launches: Sequence[PhasePlan]) -> int:
        """The distinct kernels come first, since a model's layers then ask the same questions."""
        kinds = list(dict.fromkeys(launches))
        if (fitting := self._longest_prefix(kinds)) < len(kinds):
            launches = launches[: launches.index(kinds[fitting])]
        return self._longest_prefix(launches)

    def _longest_prefix(self, launches: Sequence[PhasePlan]) -> int:
        if self.holds(launches):
            return len(launches)
        counts = range(2, len(launches))
        return 1 + bisect.bisect(counts, False, key=lambda n: not self.holds(launches[:n]))

    def _has_room(self, launches: Sequence[PhasePlan]) -> bool:
        try:
            OverlayPrograms(launches, self._npu).require_room()
        except TegulaError:
            return False
        return True


def kernel_of_their_own(launches: Sequence[LaunchOp], module: ModuleOp) -> func.FuncOp:
    """Have these launches of one kernel call a copy of it."""
    kernel = launches[0].resolve()
    assert isinstance(kernel, func.FuncOp)
    copy = kernel.clone()
    copy.sym_name = StringAttr(fresh_name(kernel.sym_name.data, symbol_names(module)))
    Rewriter.insert_op(copy, InsertPoint.after(kernel))
    for launch in launches:
        launch.callee = SymbolRefAttr(copy.sym_name)
    return copy


def _renumber(launches: Sequence[LaunchOp], overlay: Overlay, module: ModuleOp) -> None:
    own = set(launches)
    for kernel, its in launches_by_callee(module).items():
        if moving := [launch for launch in its if launch in own]:
            kernel = kernel if moving == its else kernel_of_their_own(moving, module)
            set_record(kernel, OVERLAY, overlay)


@dataclass(frozen=True)
class NpuConfigure(ModulePass):
    """Divide an overlay's launches into the fewest stretches whose programs fit a core.

    Each stretch gets its own `number` in `npu.overlay`, and so a configuration.
    """

    name = "npu-configure"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        sharing = defaultdict[Overlay, dict[LaunchOp, func.FuncOp]](dict)
        for launch in ops_in(op, LaunchOp):
            kernel = launch.resolve()
            if isinstance(kernel, func.FuncOp) and (own := get_record(kernel, OVERLAY, Overlay)):
                sharing[own][launch] = kernel
        number = max((overlay.number for overlay in sharing), default=0)
        for overlay, kernels in sharing.items():
            memory, launches = ProgramMemory(npu := target_npu(op)), list(kernels)
            lengths = memory.stretches([memory.plan(kernels[x], x) for x in launches])
            ends = list(itertools.accumulate(lengths))
            later = {launches[a]: launches[a:b] for a, b in itertools.pairwise(ends)}
            for first in each_rewrite("configuration", later):
                number += 1
                _renumber(later[first], dataclasses.replace(overlay, number=number), op)
                reload = (
                    f"the array is loaded again here, in {duration(npu.timing.configure_seconds)}"
                )
                remark(first, f"{reload}: a core cannot hold the programs of all kernels")
