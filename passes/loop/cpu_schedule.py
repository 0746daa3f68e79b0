"""Chooses a schedule for each kernel that runs on the host."""

from collections.abc import Container
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.program.module import DEVICE, MAY_FLUSH, functions, target_cpu
from ...dialects.task.ops import OPERATORS, ConstantOp, kernels, launches_by_callee
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.records import get_text
from ...support.ir.watching import each_rewrite, remark
from ..targets.gate import HOST_GATE, refuses
from ..targets.lookup import target_named
from .generic import schedule_generically, schedule_the_rest
from .marking import drop_unsafe_marks
from .primitive import answers_to
from .schedule import Kernel, install, unscheduled_kernels
from .schedule_cache import cached_schedule
from .schedule_catalog import declarations, set_declarations

_OWN_STEP = (
    "this is a step of the CPU's own schedule; if a pass has changed the kernel's loops, "
    "run it after 'cpu-schedule'"
)


def scheduled_for(
    kernel: Kernel,
    cpu: Cpu,
    *,
    reassociate: bool,
    weights: Container[int | str] = (),
    certified: bool = True,
) -> tuple[Kernel, int]:
    """The kernel with its schedule, and the schedule's tier. `weights` are constant arguments."""
    own = target_named("cpu").schedules()
    try:
        kernel = own.prepare(kernel, cpu)
        result = certified and own.apply(kernel, cpu, reassociate=reassociate, weights=weights)
    except TegulaError as error:
        raise TegulaError(error.message, error.place, [*error.notes, _OWN_STEP]) from None
    if result:
        return schedule_the_rest(result, cpu, reassociate=reassociate), 3
    return schedule_generically(kernel, cpu, reassociate=reassociate), 2


def has_own_schedule(kernel: Kernel) -> bool:
    """Whether it is of a kind that gets tier 3 from the back end."""
    return target_named("cpu").schedules().covers(kernel)


def _is_certified(kernel: Kernel, module: ModuleOp) -> bool:
    if HOST_GATE not in module.attributes or not has_own_schedule(kernel):
        return True
    return not refuses(module, HOST_GATE, (get_text(kernel.function, OPERATORS) or "").split())


def _drop_declarations(module: ModuleOp) -> None:
    """Those that are left are of schedules which this process has not loaded."""
    for each in declarations(module):
        for kernel in (op for op in kernels(module) if answers_to(op, each.subject)):
            name = each.schedule.rpartition("-")[0]
            remark(kernel, f"the schedule '{name}' is not used: load the file that registers it")
    set_declarations(module, [])


@dataclass(frozen=True)
class CpuSchedule(ModulePass):
    """Schedule the host's kernels: a matmul as a packed GEMM, any other in vectors and threads.

    Marks that a kernel has already are kept, unless they cannot be proved safe.
    """

    name = "cpu-schedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _drop_declarations(op)
        for function in (each for each in functions(op) if DEVICE not in each.attributes):
            for loop, message in drop_unsafe_marks(function):
                remark(loop, message)
        on_host = [kernel for kernel in unscheduled_kernels(op) if DEVICE not in kernel.attributes]
        launches = launches_by_callee(op)
        cpu = target_cpu(op) if MAY_FLUSH in op.attributes else target_cpu(op).without_flushing()
        for function in each_rewrite("schedule", on_host):
            passed = zip(*(each.operands for each in launches.get(function, [])), strict=True)
            constant = (all(isinstance(x.owner, ConstantOp) for x in values) for values in passed)
            weights = [position for position, is_weight in enumerate(constant) if is_weight]
            kernel = Kernel(function)
            result, tier = cached_schedule(
                ctx,
                scheduled_for,
                kernel,
                cpu,
                reassociate=True,  # The contracts allow a sum in any order.
                weights=weights,
                certified=_is_certified(kernel, op),
            )
            install(result, function, tier)
