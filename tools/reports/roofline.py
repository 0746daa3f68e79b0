"""A run against the array's two ceilings: its peak, and DRAM's bandwidth."""

from dataclasses import dataclass

from ...driver.npu.designs import Design
from ...driver.npu.results import Simulation
from ...support.devices.npu import MatrixInstruction, Npu
from ..gemm.design import GemmDesign


@dataclass(frozen=True)
class Roofline:
    """Operations count a multiply-add as two, and `intensity` is those for each byte of DRAM."""

    peak_tops: float
    dram_bytes_per_second: float
    intensity: float
    simulated_tops: float

    @property
    def ridge(self) -> float:
        return self.peak_tops * 1e12 / self.dram_bytes_per_second

    def ceiling(self, intensity: float) -> float:
        return self.peak_tops * min(intensity / self.ridge, 1)

    @staticmethod
    def at(npu: Npu, mac: MatrixInstruction, operations: int, result: Simulation) -> "Roofline":
        peak = npu.peak_operations(mac) / 1e12
        tops = operations / result.simulated_seconds / 1e12
        return Roofline(
            peak, npu.timing.dram_bytes_per_second, operations / result.dram_bytes, tops
        )

    @staticmethod
    def of(gemm: GemmDesign, result: Simulation) -> "Roofline":
        return Roofline.at(gemm.npu, gemm.problem.instruction, gemm.problem.operations, result)

    @staticmethod
    def of_design(design: Design, result: Simulation) -> "Roofline | None":
        """From the matrix instructions that it ran, if it ran any."""
        npu, counts = design.device.npu, result.multiply_adds
        if not (counts and result.dram_bytes):
            return None
        mac = max(npu.instructions, key=lambda each: counts.get(each.name, 0))
        return Roofline.at(npu, mac, 2 * sum(counts.values()), result)
