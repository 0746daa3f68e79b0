"""Measures the operators that have a floor, and a few others for comparison, against the peak."""

from dataclasses import dataclass

import numpy as np

from ...backends.runtime.peaks import peak_for
from ...dialects.ccuo.contract import Contract, Draw
from ...dialects.ccuo.ops import contract_named
from ...driver.registry import target_named
from ...passes.targets.certificate import Speed
from ...passes.targets.declaration import Target
from ...support.tensors.elements import BF16, F32, Element
from .suites import attention, plain
from .trials import built

_SIDE, _HEADS = 2048, (1, 8, 1024, 64)
_PROGRAMS = {
    "matmul": plain("matmul", (_SIDE, _SIDE), (_SIDE, _SIDE), weights=[1]),
    "flash_attention": attention("flash_attention", _HEADS, _HEADS),
}
_COMPARED = {"matmul": (F32, BF16)}
_RUNS = 9  # The best counts, as it does for the peak.


@dataclass(frozen=True)
class Measurement:
    """On one of the host's threads."""

    target: str
    operator: str
    type: str

    def __call__(self) -> Speed:
        target, element = target_named(self.target), Element.named(self.type)
        program = _PROGRAMS[self.operator](Draw(element, np.random.default_rng(0)))
        contract, (runnable, _) = program.computes, built(target, [program], 1)
        assert isinstance(contract, Contract)
        count = 1 if target.simulated else _RUNS
        runs = (runnable.run(program.inputs, True)[1] for _ in range(count))
        # Simulated time is never added to the host's.
        seconds = min(
            sum(x.seconds for x in run if x.simulated == target.simulated) for run in runs
        )
        rate = contract.operations(program.specs) / seconds
        shapes = ", ".join("x".join(map(str, x.shape)) for x in program.specs[:2])
        peak = (target.peak or _host_peak)(element)
        return Speed(self.operator, self.type, shapes, rate, *peak, contract.floors.get(element))


def _host_peak(element: Element) -> tuple[str, float]:
    peak = peak_for([element.name], 1)
    return f"{peak.name} on one core", peak.operations_per_second


def measurements(target: Target) -> list[Measurement]:
    return [
        Measurement(target.name, contract.name, element.name)
        for contract in map(contract_named, _PROGRAMS)
        for element in target.types_of(contract)
        if target.stages is not None
        and element in (*contract.floors, *_COMPARED.get(contract.name, ()))
    ]
