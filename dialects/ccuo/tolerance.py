"""How far a result may be from its reference."""

from dataclasses import dataclass

import numpy as np

from ...support.tensors.elements import BF16, F16, F32, F64, SMALL_FLOATS, Array, Element

# Half the distance from 1 to the next float, and the least normal number.
_ROUNDOFF = {F64: 2.0**-53, F32: 2.0**-24, F16: 2.0**-11, BF16: 2.0**-8}
_LEAST_NORMAL = {F64: 2.0**-1022, F32: 2.0**-126, F16: 2.0**-14, BF16: 2.0**-126}
_ROUNDOFF.update((x, 0.5 ** (x.encoding.mantissa + 1)) for x in SMALL_FLOATS if x.encoding)
_LEAST_NORMAL.update((x, x.encoding.least_normal) for x in SMALL_FLOATS if x.encoding)


def roundoff(element: Element) -> float:
    return _ROUNDOFF.get(element, 0.0)


def has_short_range(element: Element) -> bool:
    """Whether it is a float in which products of small values underflow, as in f16."""
    return _LEAST_NORMAL.get(element, 0) > _LEAST_NORMAL[F32]


def working_type(element: Element) -> Element:
    """The type that kernels compute in: floats of 16 bits or fewer are widened to f32."""
    return F32 if element.is_float and element.bits < 32 else element


def in_float64(array: Array) -> Array:
    """Floats of any type as float64. Other arrays stay as they are."""
    return array.astype(np.float64) if Element.of(array.dtype).is_float else array


def _finite(array: Array) -> Array:
    """With 0 for NaN and infinity. `np.nan_to_num` takes several times as long."""
    is_finite = np.isfinite(array)
    return array if is_finite.all() else np.where(is_finite, array, 0)


def summation_bound(magnitudes: Array, terms: int, element: Element) -> Array:
    """The error of adding `terms` numbers in any order, given the sum of their magnitudes."""
    return _finite(magnitudes) * (terms + 1) * roundoff(working_type(element))


def underflow_bound(factors: Array, axes: tuple[int, ...], element: Element) -> Array:
    """What a product in any order loses if a partial one is subnormal. It is 0 where none can be.

    That step is off by less than the least subnormal, which the factors above 1 then magnify.
    """
    working, magnitudes = working_type(element), np.abs(in_float64(factors))
    with np.errstate(all="ignore"):
        least = np.minimum(magnitudes, 1).prod(axes)
        loss = (2 * roundoff(working) * _LEAST_NORMAL[working]) * (magnitudes < 1).sum(axes)
        loss = loss * np.maximum(magnitudes, 1).prod(axes)
    can_underflow = (least < _LEAST_NORMAL[working]) & magnitudes.all(axes)
    return np.where(can_underflow, _finite(loss), 0)


@dataclass(frozen=True)
class Tolerance:
    """An error bound in roundoffs of the working type, beyond the result's own rounding.

    `relative` scales with the result. `absolute` does not, and allows for cancellation.
    Integers are always exact.
    """

    relative: float = 0
    absolute: float = 0

    def rtol(self, element: Element) -> float:
        narrowing = 2 * roundoff(element) if working_type(element) != element else 0
        return self.relative * roundoff(working_type(element)) + narrowing if self.relative else 0

    def atol(self, element: Element) -> float:
        underflow = self.rtol(element) * _LEAST_NORMAL.get(element, 0)
        return self.absolute * roundoff(working_type(element)) + underflow

    def bound(self, expected: Array) -> Array:
        element = Element.of(expected.dtype)
        if not self.relative:
            return np.full(expected.shape, self.atol(element))
        size = np.abs(_finite(expected.astype(np.float64)))
        return self.atol(element) + self.rtol(element) * size


EXACT = Tolerance()
ROUNDED = Tolerance(relative=2)


@dataclass(frozen=True)
class Mismatch:
    """The element that is furthest outside its bound."""

    index: tuple[int, ...]
    actual: float
    expected: float
    bound: float
    count: int
    first: int
    """The position of the first such element, in the order of memory."""

    def __str__(self) -> str:
        values = f"{self.actual:.9g} where {self.expected:.9g} is expected"
        elements = "1 element exceeds" if self.count == 1 else f"{self.count} elements exceed"
        return f"{values} at {list(self.index)}; {elements} the tolerance, here {self.bound:.3g}"


def worst_mismatch(actual: Array, expected: Array, bound: Array | float) -> Mismatch | None:
    """NaN and infinity must be exactly where `expected` has them; the rest within `bound`."""
    with np.errstate(all="ignore"):
        got, want = actual.astype(np.float64), expected.astype(np.float64)
        limit = np.broadcast_to(bound, want.shape)
        error = np.abs(got - want)
        wrong = actual != expected
        if Element.of(expected.dtype).is_float:
            close = np.isfinite(error) & (error <= limit)
            wrong = wrong & ~close & ~(np.isnan(got) & np.isnan(want))
        if not wrong.any():
            return None
        excess = np.where(wrong, np.nan_to_num(error - limit, nan=np.inf), -np.inf)
    index = tuple(int(i) for i in np.unravel_index(np.argmax(excess), want.shape))
    return Mismatch(
        index, got[index], want[index], limit[index], int(wrong.sum()), int(wrong.argmax())
    )


def is_biased(actual: Array, expected: Array, bound: Array) -> bool:
    """Whether errors lean one way, as rounding down or towards zero makes them.

    Unbiased errors within their bounds average out, to about 1 / sqrt(n) of the bound.
    """
    with np.errstate(all="ignore"):
        want = expected.astype(np.float64)
        errors = (actual.astype(np.float64) - want) / bound
    counted = np.isfinite(errors)
    if not counted.any():
        return False
    leanings = errors[counted].mean(), (errors * np.sign(want))[counted].mean()
    return bool(np.abs(leanings).max() > 0.02 + 2 / np.sqrt(counted.sum()))
