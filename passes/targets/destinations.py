"""Which back end's schedules an operator or a kernel will get."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects.program.module import DEVICE, TARGET
from ...support.ir.records import get_text
from .declaration import Target
from .lookup import AUTO, is_target, target_named


def target_of(module: ModuleOp) -> Target:
    """The host's, if the module names none that this process knows."""
    name = get_text(module, TARGET) or ""
    return target_named(name if is_target(name) and name != AUTO else "cpu")


def destination(op: Operation, target: Target) -> Target | None:
    """The module's target or the host. None on a device that declares no schedules."""
    own = target.schedules()
    if (placed := get_text(op, DEVICE)) is None:
        return target if own.places_last else target_named("cpu")
    return target if placed in (own.device, target.name) and own.device else None
