"""Tegula's own back ends. Their declarations need no xDSL, so a saved model can look one up."""

from ..passes.targets.lookup import OWN_TARGETS
from .cpu.target import CPU
from .gpu.target import GPU_TARGET
from .npu.target import TARGETS as NPUS
from .reference.target import REFERENCE


def declare_own_targets() -> None:
    for target in (REFERENCE, CPU, GPU_TARGET, *NPUS.values()):
        OWN_TARGETS.setdefault(target.name, target)
