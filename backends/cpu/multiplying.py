"""How a CPU multiplies a matmul's factors, and what that asks of the way in which A is read."""

import math
from dataclasses import dataclass

from ...dialects.tile.instructions.record import Form, Instruction
from ...passes.loop.matmul_nest import MatmulNest
from ...support.devices.cpu import Cpu
from ...support.sizes import is_static
from ...support.tensors.elements import BF16, F32, I8, I16, U8, Element
from .instructions import DOT_BF16, DOT_I8, DOT_I8_UI8, DOT_I16, DOT_UI8_I8

LEAST_RUN = 8  # Steps of K that repay finding their rows of A anew.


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


def method_for(nest: MatmulNest, cpu: Cpu, reassociate: bool) -> ProductMethod:
    accumulator = nest.accumulator.element
    is_dot = nest.is_direct and accumulator.bits == 32
    factors = (nest.a[0].element, nest.b[0].element) if is_dot else ()
    candidates: list[ProductMethod] = []
    if factors == (BF16, BF16) and accumulator == F32 and reassociate:
        candidates.append(ProductMethod(BF16, DOT_BF16))
    if factors == (I8, I8):
        candidates.append(ProductMethod(I8, DOT_I8))
    if factors and set(factors) <= {I8, U8}:
        mixed = DOT_I8_UI8 if factors[0] == I8 else DOT_UI8_I8
        candidates.append(ProductMethod(I8, mixed, flips_sign=factors[0] == factors[1]))
    if factors and set(factors) <= {I8, U8, I16}:
        candidates.append(ProductMethod(I16, DOT_I16))
    forms = {each: each.form_on(cpu) for each in candidates}
    rates = {each: form.rate_on(cpu) for each, form in forms.items() if form}
    return max(rates, key=rates.__getitem__, default=ProductMethod(accumulator))


def spare_registers(method: ProductMethod, cpu: Cpu) -> int:
    if form := method.form_on(cpu):
        return form.temporaries
    is_fused = cpu.architecture == "arm64" or (method.element.is_float and cpu.has("fma"))
    return 0 if is_fused else 1


def copies_a(nest: MatmulNest, method: ProductMethod) -> bool:
    """Whether A cannot be read in place: for its type, or because it comes in short pieces."""
    if not nest.is_direct:
        return False
    (a,) = nest.a
    is_broken = a.run != nest.k and (a.run < LEAST_RUN or a.run % method.group != 0)
    is_scattered = method.instruction is not None and not a.is_contiguous
    return a.element.bits < method.element.bits or is_broken or is_scattered


def run_of(nest: MatmulNest, method: ProductMethod) -> int | None:
    """The steps of K between the seams of A, if it is read in place and has any."""
    if copies_a(nest, method) or not is_static(nest.k):
        return None
    run = math.gcd(nest.k, *(a.run for a in nest.a))
    return run if 1 < run < nest.k and run % method.group == 0 else None
