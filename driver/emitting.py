"""The source code that back ends make of their kernels."""

from xdsl.dialects.builtin import ModuleOp

from ..backends.cpu.native import FORMS as HOST_FORMS
from ..backends.cpu.native import emitted
from ..dialects.program.module import DEVICE, TARGET, target_cpu
from ..dialects.task.ops import kernels
from ..dialects.tile.levels import is_mapped
from ..passes.targets.declaration import Target
from ..passes.targets.lookup import OWN_TARGETS
from ..support.errors import TegulaError, unknown
from ..support.ir.records import get_text
from .registry import target_named


def target_emitting(form: str, name: str | None) -> Target:
    """The target of that name if it has such code, or else the one of Tegula's own that has."""
    targets = [*([target_named(name)] if name else []), *OWN_TARGETS.values()]
    if found := next((target for target in targets if form in target.emit), None):
        return found
    raise unknown("form of code", form, [*HOST_FORMS, *(x for each in targets for x in each.emit)])


def code_of(module: ModuleOp, form: str) -> bytes:
    """Of the kernels that run where code of this form does."""
    if form in HOST_FORMS:
        if not (own := [kernel for kernel in kernels(module) if not is_mapped(kernel)]):
            advice = "they are all a GPU's, so emit opencl or cuda" if kernels(module) else None
            raise TegulaError(f"there are no kernels here to emit; {advice or 'try -p cpu'}")
        return emitted(own, target_cpu(module), form)
    target = target_emitting(form, get_text(module, TARGET))
    if not (own := [x for x in kernels(module) if get_text(x, DEVICE) == target.device_name]):
        raise TegulaError(f"there are no kernels here to emit as {form}; try -p {target.name}")
    return target.emit[form](own).encode()
