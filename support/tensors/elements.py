"""Element types and tensor types as plain data, free of xDSL, and conversion between them."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from ..errors import TegulaError, unknown
from ..python.lazy import cached_property
from ..sizes import Size, is_static

Array: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Encoding:
    """How a float of at most 8 bits is coded: a sign, an exponent with this `bias`, a mantissa.

    `family` says which codes are not numbers:
    - `ieee`: the greatest exponent is for infinity and NaN.
    - `fn`: all ones are NaN, and nothing is infinite.
    - `fnuz`: the code of -0 is NaN, and nothing is infinite.
    - `finite`: none.
    - `power`: all ones are NaN. There is only an exponent, so there is neither a sign nor zero.
    """

    mantissa: int
    bias: int
    largest: float
    family: Literal["ieee", "fn", "fnuz", "finite", "power"]

    @property
    def least_normal(self) -> float:
        least_exponent = 0 if self.family == "power" else 1
        return 2.0 ** (least_exponent - self.bias)


@dataclass(frozen=True)
class Element:
    """The type of one element. `name` is its spelling in IR.

    One of fewer than 8 bits takes a byte, whose other bits are 0.
    """

    name: str
    """Its spelling in IR, such as `f32`."""
    kind: Literal["bool", "signed", "unsigned", "float"]
    """`bool`, `signed`, `unsigned` or `float`."""
    bits: int
    """Its width."""
    numpy_name: str
    """The name of its `dtype`."""
    encoding: Encoding | None = field(default=None, compare=False, repr=False)
    """The format of a float of at most 8 bits."""

    def __str__(self) -> str:
        return self.name

    @property
    def size(self) -> int:
        """Bytes in memory."""
        return (self.bits + 7) // 8

    @property
    def is_float(self) -> bool:
        """Whether it is a floating-point type."""
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        """Whether it is a signed or unsigned integer, which a boolean is not."""
        return self.kind in ("signed", "unsigned")

    @property
    def is_narrow(self) -> bool:
        """Whether it is a type to store in: a float of at most 8 bits, or an integer of fewer."""
        return self.encoding is not None or (self.is_integer and self.bits < 8)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """Its type in NumPy."""
        if self.numpy_name in np.sctypeDict:
            return np.dtype(self.numpy_name)
        import ml_dtypes  # Slow to import, so only the types that NumPy lacks pay for it.

        return np.dtype(getattr(ml_dtypes, self.numpy_name))

    @property
    def signless(self) -> "Element":
        """The type of this element's values in `arith`, which has no unsigned integers."""
        return ELEMENTS[f"i{self.bits}"] if self.kind == "unsigned" else self

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value."""
        if self.encoding and self.encoding.family == "power":
            return self.encoding.least_normal, self.encoding.largest
        if self.encoding and self.encoding.family != "ieee":
            return -self.encoding.largest, self.encoding.largest
        if self.is_float:
            return -math.inf, math.inf
        if self.kind == "signed":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, (1 << self.bits) - 1

    @staticmethod
    def named(name: str) -> "Element":
        """The type with this spelling in IR."""
        if name not in ELEMENTS:
            raise unknown("element type", name, ELEMENTS)
        return ELEMENTS[name]

    @staticmethod
    @functools.cache  # NumPy works a type's name out each time.
    def of(dtype: np.dtype[Any]) -> "Element":
        """The type for one of NumPy's."""
        if dtype.name not in _BY_NUMPY_NAME:
            raise TegulaError(f"elements of type {dtype.name} are not supported")
        return _BY_NUMPY_NAME[dtype.name]


BOOL = Element("i1", "bool", 1, "bool")
I8, I16, I32, I64 = (Element(f"i{n}", "signed", n, f"int{n}") for n in (8, 16, 32, 64))
U8, U16, U32, U64 = (Element(f"ui{n}", "unsigned", n, f"uint{n}") for n in (8, 16, 32, 64))
F16, F32, F64 = (Element(f"f{n}", "float", n, f"float{n}") for n in (16, 32, 64))
BF16 = Element("bf16", "float", 16, "bfloat16")
I2, I4 = (Element(f"i{n}", "signed", n, f"int{n}") for n in (2, 4))
U2, U4 = (Element(f"ui{n}", "unsigned", n, f"uint{n}") for n in (2, 4))


def _small_float(bits: int, form: str, encoding: Encoding) -> Element:
    return Element(f"f{bits}{form}", "float", bits, f"float{bits}_{form.lower()}", encoding)


F8E4M3FN = _small_float(8, "E4M3FN", Encoding(3, 7, 448, "fn"))
F8E4M3FNUZ = _small_float(8, "E4M3FNUZ", Encoding(3, 8, 240, "fnuz"))
F8E5M2 = _small_float(8, "E5M2", Encoding(2, 15, 57344, "ieee"))
F8E5M2FNUZ = _small_float(8, "E5M2FNUZ", Encoding(2, 16, 57344, "fnuz"))
F8E8M0FNU = _small_float(8, "E8M0FNU", Encoding(0, 127, 2.0**127, "power"))
F6E2M3FN = _small_float(6, "E2M3FN", Encoding(3, 1, 7.5, "finite"))
F6E3M2FN = _small_float(6, "E3M2FN", Encoding(2, 3, 28, "finite"))
F4E2M1FN = _small_float(4, "E2M1FN", Encoding(1, 1, 6, "finite"))

FLOATS = (F32, F64, F16, BF16)
INTEGERS = (I8, I16, I32, I64, U8, U16, U32, U64)
NUMBERS = FLOATS + INTEGERS
ORDINARY = (*NUMBERS, BOOL)
FP8 = (F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ)
SMALL_FLOATS = (*FP8, F6E2M3FN, F6E3M2FN, F4E2M1FN, F8E8M0FNU)
SMALL_INTEGERS = (I4, U4, I2, U2)
NARROW = SMALL_FLOATS + SMALL_INTEGERS
STORABLE = ORDINARY + NARROW  # What an operator that only moves elements can take.
ELEMENTS = {element.name: element for element in STORABLE}
_BY_NUMPY_NAME = {element.numpy_name: element for element in ELEMENTS.values()}


@dataclass(frozen=True)
class TensorSpec:
    """The shape and the element type of a tensor or a buffer. An extent may be a `Size`."""

    shape: Shape
    """The extent of each axis."""
    element: Element
    """The type of an element."""

    def __str__(self) -> str:
        extents = (f"[{x}]" if isinstance(x, Size) else str(x) for x in self.shape)
        return "x".join([*extents, self.element.name])

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def count(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @cached_property
    def nbytes(self) -> int:
        """Its bytes in memory."""
        return self.count * self.element.size

    @cached_property
    def is_static(self) -> bool:
        """Whether no extent is a size."""
        return is_static(*self.shape)

    def reshaped(self, shape: Iterable[int]) -> "TensorSpec":
        """With another shape."""
        return TensorSpec(tuple(shape), self.element)

    def retyped(self, element: Element) -> "TensorSpec":
        """With another element type."""
        return TensorSpec(self.shape, element)

    @staticmethod
    def of(array: Array) -> "TensorSpec":
        """That of an array."""
        return TensorSpec(tuple(array.shape), Element.of(array.dtype))


def is_whole_number(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def element_for(dtype: Any) -> Element:
    """From a name in IR, such as `f32`, or from anything that NumPy takes as a type."""
    if str(dtype) in ELEMENTS:  # NumPy's `i8` counts bytes.
        return ELEMENTS[str(dtype)]
    if dtype is None or (isinstance(dtype, str) and dtype not in _BY_NUMPY_NAME):
        raise unknown("element type", str(dtype), ELEMENTS)
    try:
        return Element.of(np.dtype(dtype))
    except TypeError:
        raise unknown("element type", str(dtype), ELEMENTS) from None


def convert(array: Array, to: Element) -> Array:
    """Convert as every level of Tegula does.

    Floats round to nearest even, to 16 bits or fewer by way of f32, and integers wrap. What is too
    large for a float becomes infinity, or in a type without that NaN, or in a type without either
    its largest number. A float becomes an integer by truncation, saturating at the integer's
    limits. In a type without NaN, that becomes 0.
    """
    if array.dtype == to.dtype:
        return array
    with np.errstate(all="ignore"):
        if to.is_float and to.bits < 32:
            array = array.astype(np.float32, copy=False)
        if not (to.is_integer and Element.of(array.dtype).is_float):
            return array.astype(to.dtype, copy=False)
        wide = array.astype(np.float64)
        low, high = (np.array(limit, to.dtype) for limit in to.limits)
        inside = np.where((wide > low) & (wide < high), wide, 0).astype(to.dtype)
        return np.where(wide >= high, high, np.where(wide <= low, low, inside))
