"""How a CPU multiplies a matmul's factors, and what that asks of the way in which A is read."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ...dialects.tile.instructions.record import Form, Instruction
from ...passes.loop.matmul_nest import MatmulNest
from ...support.devices.cpu import Cpu
from ...support.maths.shapes import round_up
from ...support.sizes import is_static, typical
from ...support.tensors.elements import BF16, F32, I8, I16, I32, U8, Element
from .amx import SIDE, UNITS, TileUnit
from .instructions import DOT_BF16, DOT_I8, DOT_I8_UI8, DOT_I16, DOT_UI8_I8, VECTOR_OPS_PER_CYCLE

LEAST_RUN = 8  # Steps of K that repay finding their rows of A anew.
_LEAST_PLAIN_RUN = 3  # Without dot products, for which a step is less work: a row of a 3x3 window.
_COPIED_BYTES_PER_CYCLE = 16  # Within L2.
# A plain loop of 2 x 2 tiles on operands in L2 reached 1,150 GFLOP/s on a Sapphire Rapids core.
_SHARE_OF_TILE_RATE = 0.5
_TILE_ROUND_TRIP = 40  # Cycles to clear a tile of accumulators, and bring it to vector registers.
_TILE_SETUP = 300  # Cycles to configure the tiles and release them.


@dataclass(frozen=True)
class ProductMethod:
    """How the factors are multiplied: in which type, and by which instruction."""

    element: Element
    instruction: Instruction | None = None
    flips_sign: bool = False

    @property
    def group(self) -> int:
        return 4 // self.element.size if self.instruction else 1

    def form_on(self, cpu: Cpu) -> Form | None:
        return self.instruction.form_on(cpu) if self.instruction else None

    def rate_on(self, cpu: Cpu) -> float:
        """Multiply-adds in a cycle, at best."""
        if form := self.form_on(cpu):
            return form.rate_on(cpu)
        # Without a fused multiply-add it takes two ops, and a product of integers takes two itself.
        ops = 1 if _is_fused(self.element, cpu) else 2 if self.element.is_float else 3
        return VECTOR_OPS_PER_CYCLE * (cpu.vector_bytes // self.element.size) / ops


class ProductShape(NamedTuple):
    m: int
    k: int
    n: int


def _is_fused(element: Element, cpu: Cpu) -> bool:
    return cpu.architecture == "arm64" or (element.is_float and cpu.has("fma"))


def _methods(a: Element, b: Element, accumulator: Element, cpu: Cpu) -> list[ProductMethod]:
    """Those that the CPU has. The last widens the factors to the accumulator's type."""
    dots: list[ProductMethod] = []
    if (a, b, accumulator) == (BF16, BF16, F32):
        dots.append(ProductMethod(BF16, DOT_BF16))
    if (a, b) == (I8, I8) and accumulator.bits == 32:
        dots.append(ProductMethod(I8, DOT_I8))
    if {a, b} <= {I8, U8} and accumulator.bits == 32:
        dots.append(ProductMethod(I8, DOT_I8_UI8 if a == I8 else DOT_UI8_I8, flips_sign=a == b))
    if {a, b} <= {I8, U8, I16} and accumulator.bits == 32:
        dots.append(ProductMethod(I16, DOT_I16))
    return [*(each for each in dots if each.form_on(cpu)), ProductMethod(accumulator)]


def _cycles(method: ProductMethod, a: Element, shape: ProductShape, cpu: Cpu) -> float:
    m, k, n = (max(typical(extent), 1) for extent in shape)
    is_widened = a.bits < method.element.bits
    copying = m * k * method.element.size / _COPIED_BYTES_PER_CYCLE if is_widened else 0
    return m * k * n / method.rate_on(cpu) + copying


def _tile_cycles(unit: TileUnit, shape: ProductShape, cpu: Cpu) -> float:
    """Tails count as whole tiles, and A as packed."""
    if not (form := unit.product.form_on(cpu)):
        return math.inf
    m, k, n = (max(typical(extent), 1) for extent in shape)
    m, k, n = round_up(m, SIDE), round_up(k, unit.depth), round_up(n, SIDE)
    multiplying = m * k * n / (form.rate_on(cpu) * _SHARE_OF_TILE_RATE)
    packing = m * k * unit.factor.size / _COPIED_BYTES_PER_CYCLE
    return multiplying + packing + m * n / SIDE**2 * _TILE_ROUND_TRIP + _TILE_SETUP


def tile_unit_for(nest: MatmulNest, cpu: Cpu, reassociate: bool) -> TileUnit | None:
    """If the CPU has one for these factors, and it beats the vectors at these sizes."""
    accumulator = nest.accumulator.element
    if not nest.is_direct or (accumulator.is_float and not reassociate):
        return None
    a, shape = nest.a[0].element, ProductShape(nest.m, nest.k, nest.n)
    if not (unit := UNITS.get((a, nest.b[0].element, accumulator))):
        return None
    in_vectors = _cycles(method_for(nest, cpu, reassociate), a, shape, cpu)
    return unit if _tile_cycles(unit, shape, cpu) < in_vectors else None


def method_for(nest: MatmulNest, cpu: Cpu, reassociate: bool) -> ProductMethod:
    accumulator = nest.accumulator.element
    if not nest.is_direct or (accumulator.is_float and not reassociate):
        return ProductMethod(accumulator)
    a, shape = nest.a[0].element, ProductShape(nest.m, nest.k, nest.n)
    methods = _methods(a, nest.b[0].element, accumulator, cpu)
    return min(methods, key=lambda method: _cycles(method, a, shape, cpu))


def product_rate(cpu: Cpu, a: Element, b: Element, m: int, k: int, n: int) -> float:
    """The multiply-adds in a cycle of one core, estimated for factors that are in its cache."""
    accumulator = max(a, b, F32 if a.is_float or b.is_float else I32, key=_accumulator_rank)
    cpu, shape = cpu.named(), ProductShape(m, k, n)
    cycles = min(_cycles(method, a, shape, cpu) for method in _methods(a, b, accumulator, cpu))
    if unit := UNITS.get((a, b, accumulator)):
        cycles = min(cycles, _tile_cycles(unit, shape, cpu))
    return math.prod(max(typical(extent), 1) for extent in shape) / cycles


def _accumulator_rank(element: Element) -> tuple[bool, int]:
    return element.is_float, element.bits


def spare_registers(method: ProductMethod, cpu: Cpu) -> int:
    if form := method.form_on(cpu):
        return form.temporaries
    return 0 if _is_fused(method.element, cpu) else 1


def copies_a(nest: MatmulNest, method: ProductMethod) -> bool:
    """Whether A cannot be read in place: for its type, its short pieces, or a part of a group."""
    if not nest.is_direct:
        return False
    (a,) = nest.a
    least = LEAST_RUN if method.instruction else _LEAST_PLAIN_RUN
    is_broken = a.run != nest.k and (a.run < least or a.run % method.group != 0)
    is_scattered = method.instruction is not None and not a.is_contiguous
    # Unless the copy costs more, it pads the last group, which would run as plain loops.
    has_tail = is_static(nest.k) and nest.k % method.group != 0 and nest.k < 16 * typical(nest.n)
    return a.element.bits < method.element.bits or is_broken or is_scattered or has_tail


def run_of(nest: MatmulNest, method: ProductMethod) -> int | None:
    """The steps of K between the seams of A, if it is read in place and has any."""
    if copies_a(nest, method) or not is_static(nest.k):
        return None
    run = math.gcd(nest.k, *(a.run for a in nest.a))
    return run if 1 < run < nest.k and run % method.group == 0 else None
