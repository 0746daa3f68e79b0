"""NumPy's rules for broadcasting and for types."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...dialects.tile import dsl
from ...dialects.tile.dsl import Index, Scalar
from ...support.errors import TegulaError
from ...support.maths.affine import Affine
from ...support.sizes import Size, lower_bound, require_at_most, upper_bound
from ...support.tensors.elements import (
    BOOL,
    F32,
    I64,
    Element,
    Shape,
    TensorSpec,
    element_for,
    is_whole_number,
)
from .arrays import AffineIndex, Array, BufferView, Computed, ComputedScalar, Evaluation
from .sizes import broadcast_shape
from .trace_state import state
from .ufuncs import MOST_MULTIPLICATIONS, UFUNCS, multiplied_out

_MOST_CONSTANTS = 256  # Elements of a NumPy array that a kernel may use without an argument.


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float) and not isinstance(x, bool | np.generic)


def as_array(x: Any, like: Element | None = None) -> Array:
    """A Python number becomes an element of the type `like`."""
    if isinstance(x, Array):
        x.require_usable()
        return x
    if isinstance(x, Size):
        if like and like.is_integer and like.bits < 64:
            require_at_most(x, int(like.limits[1]), f"the size {x} does not fit {like}")
        return ComputedScalar(dsl.constant(x, like or I64))
    if like and _is_number(x):
        low, high = like.limits
        if like.is_integer and not low <= x <= high:
            raise TegulaError(f"{x} does not fit {like}")
        return ComputedScalar(dsl.constant(x, like))
    numbers = np.asarray(x)
    if numbers.dtype.kind in "OUS":
        raise TegulaError(f"a kernel cannot compute with a {type(x).__name__}")
    spec = TensorSpec.of(numbers)
    if not spec.rank:
        return ComputedScalar(dsl.constant(numbers, spec.element))
    if spec.count > _MOST_CONSTANTS:
        limit = f"a kernel holds arrays of up to {_MOST_CONSTANTS} numbers"
        raise TegulaError(f"{limit}, but this is {spec}; pass it as an argument")
    buffer = dsl.Buffer.local(state().new_name("constants"), spec)
    for index in np.ndindex(spec.shape):
        buffer[index] = dsl.constant(numbers[index], spec.element)
    return BufferView(buffer)


def broadcast_index(shape: Shape, index: Index) -> Index:
    """The element of an array of this shape that stands at `index` once it is broadcast."""
    own = zip(shape, index[len(index) - len(shape) :], strict=True)
    return tuple(Affine() if extent == 1 and not i.is_within(1) else i for extent, i in own)


def pointwise(
    function: Callable[..., Scalar], result: Element, *operands: Array, is_cheap: bool = False
) -> Array:
    def element(index: Index) -> Evaluation:
        values: list[Scalar] = []
        for x in operands:
            values.append((yield x, broadcast_index(x.shape, index)))
        return function(*values)

    if shape := broadcast_shape([x.shape for x in operands]):
        is_cheap = is_cheap and all(x.is_cheap for x in operands)
        return Computed(shape, result, element, operands, is_cheap)
    return ComputedScalar(function(*(x.at(()) for x in operands)))


def astype(x: Any, dtype: Any) -> Array:
    element = element_for(dtype)
    return pointwise(
        partial(Scalar.to, element=element), element, as_array(x, element), is_cheap=True
    )


def _type_of(x: Any) -> Any:
    """A type for NumPy's rules of promotion, in which Python's own types are the weak ones."""
    if isinstance(x, Array) and x.is_weak and x.element != BOOL:
        return float if x.element.is_float else int
    if _is_number(x) or isinstance(x, Size):
        return float if isinstance(x, float) else int
    return x.dtype if isinstance(x, Array) else np.asarray(x).dtype


def common_element(*operands: Any) -> Element:
    examples = (kind() if isinstance(kind, type) else kind for kind in map(_type_of, operands))
    return Element.of(np.result_type(*examples))


def where(condition: Any, x: Any, y: Any) -> Array:
    element = common_element(x, y)
    operands = astype(condition, BOOL), astype(x, element), astype(y, element)
    return pointwise(Scalar.select, element, *operands)


def erf(x: Any) -> Array:
    """The Gauss error function, which NumPy lacks."""
    x = as_array(x)
    element = x.element if x.element.is_float else F32
    return pointwise(partial(Scalar.math, function="erf"), element, astype(x, element))


def as_affine(x: Any) -> Affine | None:
    if isinstance(x, AffineIndex):
        return x.affine
    if isinstance(x, Size):
        return Affine.of(x)
    return Affine.of(int(x)) if is_whole_number(x) else None


def _affine_result(name: str, operands: Sequence[Any]) -> Affine | None:
    """Arithmetic on loops' indices stays an index where it can, so that it can be analysed."""
    match name, *map(as_affine, operands):
        case "add", Affine() as a, Affine() as b:
            return a + b
        case "subtract", Affine() as a, Affine() as b:
            return a - b
        case "negative", Affine() as a:
            return -a
        case "multiply", Affine() as a, Affine() as b if not (a.terms and b.terms):
            return a * b.constant if a.terms else b * a.constant
        case "floor_divide" | "remainder", Affine() as a, Affine(terms=terms, constant=n):
            if terms or lower_bound(n) < 0 or upper_bound(n) == 0:
                return None
            return a % n if name == "remainder" else a // n
        case _:
            return None


def apply_ufunc(ufunc: np.ufunc, operands: Sequence[Any]) -> Array:
    affine = _affine_result(ufunc.__name__, operands)
    if affine is not None and not affine.is_too_long:
        return AffineIndex(affine)
    types = tuple(map(_type_of, operands))
    if is_weak := all(isinstance(kind, type) for kind in types):
        types = tuple(map(np.dtype, types))
    try:
        *inputs, result = map(Element.of, ufunc.resolve_dtypes((*types, None)))
    except TypeError:
        names = " and ".join(str(np.dtype(kind)) for kind in types)
        raise TegulaError(f"np.{ufunc.__name__} does not take {names}") from None
    if len(set(inputs)) > 1:
        raise TegulaError(f"cannot mix {inputs[0]} and {inputs[1]}; convert one with .astype")
    arrays = [as_array(x, inputs[0]) for x in operands]
    arrays = [x if x.element == inputs[0] else astype(x, inputs[0]) for x in arrays]
    function = UFUNCS[ufunc]
    exponent = operands[-1] if ufunc is np.power and _is_number(operands[-1]) else None
    if exponent in range(1, MOST_MULTIPLICATIONS + 1):
        function, arrays = partial(multiplied_out, power=int(operands[-1])), arrays[:1]
    made = pointwise(function, result, *arrays)
    made.is_weak = is_weak
    return made
