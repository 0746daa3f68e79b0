"""The parameters of the NPU's GEMM design."""

import dataclasses
from dataclasses import dataclass

from xdsl.ir import Operation

from ...support.devices.npu import MatrixInstruction, Npu
from ...support.errors import TegulaError, unknown
from ...support.ir.records import get_record, rarely_set
from ...support.tensors.elements import Element

TILING = "npu.tiling"  # The attribute of a matmul, and then of its kernel.
LAYOUTS = ("row", "col")
_DRAM_RUN_BYTES = 384  # Of A, by default. Shorter runs waste DRAM's bandwidth.


@dataclass(frozen=True)
class Tiling:
    """A core multiplies `m` x `k` by `k` x `n`, and a MemTile holds `k_mt` of K at a time.

    M goes across the array's rows and N across its columns, or if `swapped` the other way round.
    """

    m: int = 64
    k: int = 64
    n: int = 64
    k_mt: int = 0  # By default, enough for a long run in DRAM.
    c_buffers: int = 1
    swapped: bool = False
    along_m: int = 0  # The cores that share M, and those that share N. By default all.
    along_n: int = 0
    b_layout: str = ""  # In DRAM. By default `col` if that needs no copy at run time.
    instruction: str = ""  # By default the exact one for the operands' type.
    narrows: bool = False
    """Whether C is kept in the narrower type that it is then cast to, between its tiles of K."""
    a_parts: int = rarely_set(1)
    """A core holds only one of so many parts of A's `m` rows at a time, and keeps B for them all.

    That is asymmetric tile buffering. It leaves room for a larger or a deeper tile.
    """

    @property
    def is_gemv(self) -> bool:
        """Whether one factor is a vector, for which the matrix instructions are of no use."""
        return 1 in (self.m, self.n)

    @property
    def block(self) -> tuple[int, int, int]:
        """What the array does in one step. M, K and N are padded to multiples of these."""
        return self.along_m * self.m, self.k_mt, self.along_n * self.n


SPACE = {
    "m": (64, 16, 32, 48, 80, 96, 112, 128),
    "k": (64, 32, 48, 96, 128),
    "n": (64, 16, 32, 48, 80, 96, 112, 128),
    "c_buffers": (1, 2),
    "swapped": (False, True),
}


def instruction_for(npu: Npu, element: Element, name: str = "") -> MatrixInstruction:
    own = {each.name: each for each in npu.instructions if each.input == element}
    if not own:
        known = " and ".join(dict.fromkeys(str(each.input) for each in npu.instructions))
        raise TegulaError(f"{npu.name} multiplies matrices of {known}, but not of {element}")
    if name and name not in own:
        raise unknown(f"{npu.name} instruction for {element}", name, own)
    return own[name or next(iter(own))]


def completed(tiling: Tiling, npu: Npu, element: Element) -> Tiling:
    """`tiling`, checked, and with the defaults filled in."""
    instruction = instruction_for(npu, element, tiling.instruction)
    tile, units = (tiling.m, tiling.k, tiling.n), (1, 1, 1) if tiling.is_gemv else instruction.shape
    if any(size < 1 or size % unit for size, unit in zip(tile, units, strict=True)):
        has, needs = ("x".join(map(str, shape)) for shape in (tile, units))
        raise TegulaError(
            f"the tile {has} is not a multiple of {needs}, the shape of {instruction.name}"
        )
    steps = 1 if tiling.is_gemv else max(_DRAM_RUN_BYTES // element.size // tiling.k, 1)
    k_mt = tiling.k_mt or steps * tiling.k
    if k_mt < 1 or k_mt % tiling.k:
        raise TegulaError(f"k_mt is {k_mt}, which is not a multiple of the tile's k of {tiling.k}")
    if tiling.c_buffers not in (1, 2):
        raise TegulaError(f"C may have 1 or 2 buffers, but not {tiling.c_buffers}")
    if tiling.is_gemv and tiling.a_parts != 1:
        raise TegulaError("a product with a vector takes its tiles whole, so A cannot be in parts")
    if tiling.a_parts < 1 or tiling.m % (tiling.a_parts * units[0]):
        parts = f"{tiling.a_parts} parts that are multiples of {units[0]}"
        raise TegulaError(f"the tile's {tiling.m} rows cannot be divided into {parts}")
    if tiling.b_layout not in ("", *LAYOUTS):
        raise unknown("layout of B", tiling.b_layout, LAYOUTS)
    cores = (npu.columns, npu.compute_rows) if tiling.swapped else (npu.compute_rows, npu.columns)
    along_m, along_n = tiling.along_m or cores[0], tiling.along_n or cores[1]
    if min(along_m, along_n) < 1:
        raise TegulaError(f"a tiling needs at least one core, but has {along_m}x{along_n}")
    filled = {"k_mt": k_mt, "along_m": along_m, "along_n": along_n}
    return dataclasses.replace(tiling, instruction=instruction.name, **filled)


def tiling_of(op: Operation, npu: Npu, element: Element) -> Tiling:
    return completed(get_record(op, TILING, Tiling) or Tiling(), npu, element)
