"""The parameters of the NPU's GEMM design."""

from dataclasses import dataclass

from xdsl.ir import Operation

from ...support.devices.npu import MatrixInstruction, Npu
from ...support.elements import Element
from ...support.errors import TegulaError
from ...support.records import get_record

TILING = "npu.tiling"  # The attribute of a matmul, and then of its kernel.
_DRAM_RUN_BYTES = 256  # Of A, by default. Shorter runs waste DRAM's bandwidth.


@dataclass(frozen=True)
class Tiling:
    """A core multiplies `m` x `k` by `k` x `n`, and a MemTile holds `k_mt` of K at a time.

    M goes across the array's rows and N across its columns, or if `swapped` the other way round.
    The default does not depend on the problem, so that a model's matmuls share one configuration.
    """

    m: int = 64
    k: int = 64
    n: int = 64
    k_mt: int = 0  # By default, enough for a long run in DRAM.
    c_buffers: int = 1
    swapped: bool = False

    def cores(self, npu: Npu) -> tuple[int, int]:
        """How many share M, and how many N."""
        return (npu.columns, npu.compute_rows) if self.swapped else (npu.compute_rows, npu.columns)

    def block(self, npu: Npu) -> tuple[int, int, int]:
        """What the array does in one step. M, K and N are padded to multiples of these."""
        along_m, along_n = self.cores(npu)
        return along_m * self.m, self.k_mt, along_n * self.n


SPACE = {
    "m": (64, 16, 32, 48, 80, 96, 112, 128),
    "k": (64, 32, 48, 96, 128),
    "n": (64, 16, 32, 48, 80, 96, 112, 128),
    "c_buffers": (1, 2),
    "swapped": (False, True),
}


def instruction_for(npu: Npu, element: Element) -> MatrixInstruction:
    if instruction := npu.instruction_for(element):
        return instruction
    known = " and ".join(str(instruction.input) for instruction in npu.instructions)
    raise TegulaError(f"{npu.name} multiplies matrices of {known}, but not of {element}")


def tiling_of(op: Operation, instruction: MatrixInstruction) -> Tiling:
    """The tiling that `op` names, checked, and with defaults for the rest."""
    tiling = get_record(op, TILING, Tiling) or Tiling()
    tile = tiling.m, tiling.k, tiling.n
    if any(size < 1 or size % unit for size, unit in zip(tile, instruction.shape, strict=True)):
        has, needs = ("x".join(map(str, shape)) for shape in (tile, instruction.shape))
        raise TegulaError(
            f"the tile {has} is not a multiple of {needs}, the shape of {instruction.name}"
        )
    k_mt = tiling.k_mt or max(_DRAM_RUN_BYTES // instruction.input.size // tiling.k, 1) * tiling.k
    if k_mt < 1 or k_mt % tiling.k:
        raise TegulaError(f"k_mt is {k_mt}, which is not a multiple of the tile's k of {tiling.k}")
    if tiling.c_buffers not in (1, 2):
        raise TegulaError(f"C may have 1 or 2 buffers, but not {tiling.c_buffers}")
    return Tiling(*tile, k_mt, tiling.c_buffers, tiling.swapped)
