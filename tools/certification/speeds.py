"""Measures the operators that have a floor, and a few others for comparison, against the peak."""

from dataclasses import dataclass

import numpy as np

from ...backends.runtime.frames import TIMED
from ...backends.runtime.peaks import peak_for
from ...dialects.ccuo.contract import Contract, Draw
from ...dialects.ccuo.ops import contract_named
from ...driver.registry import target_named
from ...passes.targets.certificate import Speed
from ...passes.targets.choice import device_of
from ...passes.targets.declaration import Target
from ...support.errors import TegulaError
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
_PATIENCE_SECONDS = 5  # After which no further run starts.


@dataclass(frozen=True)
class Measurement:
    """On the device, or else on one of the host's threads."""

    target: str
    operator: str
    type: str
    device: str | None = None

    def __call__(self) -> Speed:
        target, element = target_named(self.target), Element.named(self.type)
        program = _PROGRAMS[self.operator](Draw(element, np.random.default_rng(0)))
        contract, (runnable, _) = program.computes, built(target, [program], 1, device=self.device)
        assert isinstance(contract, Contract)
        device = device_of(target, self.device)
        if device and any(
            x.operators and x.device != target.device_name for x in runnable.report.launches
        ):
            raise TegulaError("it does not run on the device")
        times: list[float] = []
        while len(times) < (1 if target.simulated else _RUNS) and sum(times) < _PATIENCE_SECONDS:
            timings = runnable.run(program.inputs, TIMED)[1]
            own = [x for x in timings if x.launch.operators] if device else timings  # No copies.
            # Simulated time is never added to the host's.
            times.append(sum(x.seconds for x in own if x.simulated == target.simulated))
        rate = contract.operations(program.specs) / min(times)
        shapes = ", ".join("x".join(map(str, x.shape)) for x in program.specs[:2])
        if device and device.peak:  # That is of one type, and a floor is a share of the type's own.
            return Speed(self.operator, self.type, shapes, rate, *device.peak(), floor=None)
        peak = (target.peak or _host_peak)(element)
        return Speed(self.operator, self.type, shapes, rate, *peak, contract.floors.get(element))


def _host_peak(element: Element) -> tuple[str, float]:
    peak = peak_for([element.name], 1)
    return f"{peak.name} on one core", peak.operations_per_second


def measurements(target: Target, device: str | None = None) -> list[Measurement]:
    return [
        Measurement(target.name, contract.name, element.name, device)
        for contract in map(contract_named, _PROGRAMS)
        for element in target.types_of(contract)
        if target.stages is not None
        and element in (*contract.floors, *_COMPARED.get(contract.name, ()))
    ]
