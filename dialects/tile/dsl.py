"""The kernel language: Python that, when run, writes `tile` IR.

    def matvec(a, x, y):
        for i in loop("i", a.shape[0]):
            accumulator = Accumulator("total", "add", F32)
            for k in loop("k", a.shape[1]):
                accumulator.update(a[i, k] * x[k])
            y[i] = accumulator.value

    kernel = trace("matvec", matvec, [("a", a_spec), ("x", x_spec), ("y", y_spec)])

The body of a loop runs once, with an index expression for its variable.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import LocationAttr, StringAttr, UnitAttr, UnknownLoc
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Block, Operation, SSAValue

from ...support.errors import TegulaError, unknown
from ...support.ir.ir_types import element_of, memref_type, scalar_type, spec_of
from ...support.ir.labels import name_hint, set_label
from ...support.maths.affine import Affine
from ...support.sizes import Size
from ...support.tensors.elements import (
    BOOL,
    F32,
    I64,
    Element,
    Shape,
    TensorSpec,
    convert,
    element_for,
)
from ..vector.ops import op_class
from .barrier import BarrierOp
from .builder import current_writing, emit, writing
from .indexed import variable
from .loops import ForOp, loops_around
from .memory import BufferOp, LoadOp, StoreOp
from .ops import ApplyOp, CheckedIndexOp
from .scalars import MATH_FUNCTIONS, MAY_FLUSH, combining_op, constant_op, identity

Index: TypeAlias = tuple[Affine, ...]
Subscript: TypeAlias = Affine | int | Sequence[Affine | int]


def current_block() -> Block:
    return current_writing().blocks[-1]


@contextmanager
def origin(location: LocationAttr) -> Generator[None]:
    """Give the ops written within it this origin."""
    state = current_writing()
    outer, state.locate = state.locate, lambda: location
    try:
        yield
    finally:
        state.locate = outer


@contextmanager
def prefixed(prefix: str) -> Generator[None]:
    """Put this before the names of the loops and buffers that are made within it."""
    state = current_writing()
    outer, state.prefix = state.prefix, state.prefix + prefix
    try:
        yield
    finally:
        state.prefix = outer


def trace(
    name: str,
    body: Callable[..., None],
    arguments: Sequence[tuple[str, TensorSpec]],
    locate: Callable[[], LocationAttr] = UnknownLoc,
) -> func.FuncOp:
    """Run `body` on one `Buffer` for each argument, and return the kernel that it wrote."""
    kernel = func.FuncOp(name, ([memref_type(spec) for _, spec in arguments], []))
    for value, (label, _) in zip(kernel.args, arguments, strict=True):
        set_label(value, name_hint(label))
    with writing(kernel.body.block, locate, f"kernel '{name}'"):
        body(*map(Buffer, kernel.args))
        emit(func.ReturnOp())
    return kernel


def loop(name: str, extent: int, below: Affine | None = None) -> Iterator[Affine]:
    """Write a loop: `for i in loop("i", 8)` runs its body once, with the index as `i`.

    It ends early at `below`, which may depend on outer loops and on data.
    """
    for (index,) in grid([name], [extent]):
        if below is not None and (below - extent).minimum() < 0:
            op = current_block().parent_op()
            assert isinstance(op, ForOp)
            op.set_expressions([index - below])
        yield index


@contextmanager
def when(name: str, condition: Scalar) -> Generator[None]:
    """What is written within it runs only if `condition` holds: a loop of 0 or 1 iterations."""
    for _ in loop(name, 1, below=condition.index_into(2)):
        yield


def grid(names: Sequence[str], extents: Sequence[int]) -> Iterator[Index]:
    """A nest of loops, outermost first."""
    blocks = current_writing().blocks
    index: list[Affine] = []
    for name, extent in zip(names, extents, strict=True):
        op = emit(ForOp(current_writing().prefix + name, extent))
        blocks.append(op.block)
        index.append(variable(op.index))
    yield tuple(index)
    del blocks[len(blocks) - len(index) :]


def barrier(bindings: Mapping[str, str]) -> None:
    """Bind these open loops, by name, and have their iterations wait for each other here."""
    op = emit(BarrierOp(list(bindings.values())))
    for outer in loops_around(op):
        if outer.label.data in bindings:
            outer.bind = StringAttr(bindings[outer.label.data])


def points(shape: Shape, prefix: str = "d") -> Iterator[Index]:
    """Loops `d0`, `d1`, ... over every element of `shape`."""
    return grid([f"{prefix}{axis}" for axis in range(len(shape))], shape)


def constant(number: Any, element: Element) -> Scalar:
    """Write a number, or a size, as a value of this type."""
    if isinstance(number, Size):
        return Scalar.of_index(Affine.of(number)).to(element)
    value = convert(np.array(number), element)
    constants, key = current_writing().constants, (element.signless, value.tobytes())
    if key not in constants:
        constants[key] = constant_op(value, element)
    return Scalar(constants[key].result, element)


def _operation(name: str, operands: Sequence[Scalar], result: Element) -> Scalar:
    values, op = [operand.value for operand in operands], op_class(name)
    built: Any = op.create(operands=values, result_types=[scalar_type(result.signless)])
    return Scalar(emit(built).results[0], result)


@dataclass(frozen=True, eq=False)
class Scalar:
    """One value in a kernel, on which Python's operators write ops. A number takes its type."""

    value: SSAValue
    """The value in the IR."""
    element: Element
    """Its type, which unlike the IR's may be unsigned."""

    def _like(self, other: Scalar | float) -> Scalar:
        if not isinstance(other, Scalar):
            return constant(other, self.element)
        if other.element != self.element:
            raise TegulaError(f"cannot mix {self.element} and {other.element}; convert with .to()")
        return other

    def binary(self, name: str, other: Scalar | float) -> Scalar:
        """An op of `arith` or `math` by its name."""
        return _operation(name, [self, self._like(other)], self.element)

    def combine(self, combiner: str, other: Scalar | float) -> Scalar:
        """Add, multiply, or take the `max` or `min`, which keep NaN."""
        return self.binary(combining_op(combiner, self.element), other)

    def __add__(self, other: Scalar | float) -> Scalar:
        return self.combine("add", other)

    def __mul__(self, other: Scalar | float) -> Scalar:
        return self.combine("mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Scalar | float) -> Scalar:
        return self.binary("arith.subf" if self.element.is_float else "arith.subi", other)

    def __rsub__(self, other: float) -> Scalar:
        return self._like(other) - self

    def __truediv__(self, other: Scalar | float) -> Scalar:
        suffix = {"float": "f", "signed": "si"}.get(self.element.kind, "ui")
        return self.binary(f"arith.div{suffix}", other)

    def __rtruediv__(self, other: float) -> Scalar:
        return self._like(other) / self

    def rem(self, other: Scalar | float) -> Scalar:
        """The remainder with this value's sign."""
        suffix = {"float": "f", "signed": "si"}.get(self.element.kind, "ui")
        return self.binary(f"arith.rem{suffix}", other)

    def copysign(self, other: Scalar) -> Scalar:
        """This value's magnitude with the other's sign."""
        return self.binary("math.copysign", other)

    def __pow__(self, other: Scalar | float) -> Scalar:
        return self.binary("math.powf", other)

    def __neg__(self) -> Scalar:
        return _operation("arith.negf", [self], self.element) if self.element.is_float else 0 - self

    def __abs__(self) -> Scalar:
        return self.math("absf") if self.element.is_float else (self < 0).select(-self, self)

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __lshift__(self, other: Scalar | int) -> Scalar:
        return self.binary("arith.shli", other)

    def __rshift__(self, other: Scalar | int) -> Scalar:
        return self.binary("arith.shrsi" if self.element.kind == "signed" else "arith.shrui", other)

    def __and__(self, other: Scalar | int) -> Scalar:
        return self.binary("arith.andi", other)

    def __or__(self, other: Scalar | int) -> Scalar:
        return self.binary("arith.ori", other)

    def __xor__(self, other: Scalar | int) -> Scalar:
        return self.binary("arith.xori", other)

    def __lt__(self, other: Scalar | float) -> Scalar:
        return self.compare("lt", other)

    def __le__(self, other: Scalar | float) -> Scalar:
        return self.compare("le", other)

    def __gt__(self, other: Scalar | float) -> Scalar:
        return self.compare("gt", other)

    def __ge__(self, other: Scalar | float) -> Scalar:
        return self.compare("ge", other)

    def __eq__(self, other: Any) -> Any:
        return self.compare("eq", other)

    def __ne__(self, other: Any) -> Any:
        return self.compare("ne", other)

    def __bool__(self) -> bool:
        raise TegulaError("a kernel's value is not known while it is traced; use .select()")

    def math(self, function: str, *, approximate: bool = False) -> Scalar:
        """A function of the `math` dialect, such as `exp`, with `fastmath<afn>` if approximate."""
        if function not in MATH_FUNCTIONS:
            raise unknown("function for a kernel", function, MATH_FUNCTIONS)
        result = _operation(f"math.{function}", [self], self.element)
        if approximate and isinstance(op := result.value.owner, Operation):
            op.properties["fastmath"] = arith.FastMathFlagsAttr([FastMathFlag.APPROX_FUNC])
        return result

    def compare(self, relation: str, other: Scalar | float) -> Scalar:
        """`eq`, `ne`, `lt`, `le`, `gt` or `ge`. With a NaN only `ne` holds."""
        operands = self.value, self._like(other).value
        if self.element.is_float:
            op = arith.CmpfOp(*operands, "une" if relation == "ne" else f"o{relation}")
        else:
            sign = "s" if self.element.kind == "signed" else "u"
            op = arith.CmpiOp(*operands, relation if relation in ("eq", "ne") else sign + relation)
        return Scalar(emit(op).result, BOOL)

    def select(self, if_true: Scalar | float, if_false: Scalar | float) -> Scalar:
        """One of two values, by this comparison. Both are computed."""
        typed = if_true if isinstance(if_true, Scalar) else if_false
        if self.element != BOOL or not isinstance(typed, Scalar):
            raise TegulaError(
                "select needs a comparison, and a kernel's value on at least one side"
            )
        sides = typed._like(if_true), typed._like(if_false)
        return _operation("arith.select", [self, *sides], typed.element)

    def to(self, element: Element | str, *, may_flush: bool = False) -> Scalar:
        """Convert by the rules of `elements.convert`, except that subnormals `may_flush` to 0."""
        element = element_for(element)
        source, sign = self.element, "si" if self.element.kind == "signed" else "ui"
        if source.signless == element.signless:
            return Scalar(self.value, element)
        if element == BOOL:
            return self.compare("ne", 0)
        if source.is_float and element.is_float:
            if source.bits == element.bits:
                return self.to(F32).to(element)
            name = "extf" if element.bits > source.bits else "truncf"
        elif source.is_float:
            name = "fptosi" if element.kind == "signed" else "fptoui"
        elif element.is_float:
            name = f"{sign}tofp"
        else:
            name = f"ext{sign}" if element.bits > source.bits else "trunci"
        result = _operation(f"arith.{name}", [self], element)
        if may_flush and isinstance(op := result.value.owner, arith.TruncFOp):
            op.attributes[MAY_FLUSH] = UnitAttr()
        return result

    def bitcast(self, element: Element) -> Scalar:
        """The same bits as another type of the same width."""
        return _operation("arith.bitcast", [self], element)

    def index_into(
        self, extent: int, message: str | None = None, *, nonnegative: bool = False
    ) -> Affine:
        """This integer as an index, from the end if negative. Out of range, the kernel fails."""
        op = CheckedIndexOp(self.to(I64).value, extent, message, nonnegative=nonnegative)
        return variable(emit(op).result)

    @staticmethod
    def of(value: SSAValue) -> Scalar:
        """A value that is in the IR already. An integer counts as signed."""
        return Scalar(value, element_of(value.type))

    @staticmethod
    def of_index(index: Affine) -> Scalar:
        """The value of an index expression, as an `i64`."""
        return _operation("arith.index_cast", [Scalar(emit(ApplyOp(index)).result, I64)], I64)


def as_index(subscript: Subscript) -> Index:
    parts = [subscript] if isinstance(subscript, Affine | int | Size) else subscript
    return tuple(Affine.of(part) for part in parts)


class Buffer:
    """An argument of the kernel, or memory of its own. A subscript writes a load or a store."""

    def __init__(self, value: SSAValue) -> None:
        self.value = value
        self.spec = spec_of(value)
        self.shape = self.spec.shape

    @staticmethod
    def local(name: str, spec: TensorSpec) -> Buffer:
        """Write a `tile.buffer`, which is not initialised."""
        return Buffer(emit(BufferOp(current_writing().prefix + name, spec)).result)

    def __getitem__(self, subscript: Subscript) -> Scalar:
        return Scalar(emit(LoadOp(self.value, as_index(subscript))).result, self.spec.element)

    def masked_load(self, subscript: Subscript, mask: Scalar) -> Scalar:
        """0 where the comparison `mask` fails. The index need not be in range there."""
        if mask.element != BOOL:
            raise TegulaError(f"a mask must be a comparison, not a value of {mask.element}")
        load = LoadOp(self.value, as_index(subscript)).masked(mask.value)
        return Scalar(emit(load).result, self.spec.element)

    def __setitem__(self, subscript: Subscript, value: Scalar | float) -> None:
        self.update(subscript, None, value)

    def update(self, subscript: Subscript, combiner: str | None, value: Scalar | float) -> None:
        """Combine `value` into an element, or with no combiner overwrite it."""
        scalar = value if isinstance(value, Scalar) else constant(value, self.spec.element)
        if scalar.element != self.spec.element:
            raise TegulaError(f"cannot store {scalar.element} in a buffer of {self.spec.element}")
        emit(StoreOp(scalar.value, self.value, as_index(subscript), combiner))


class Accumulator:
    """A running `add`, `mul`, `max` or `min`, which starts at that combiner's identity."""

    def __init__(self, name: str, combiner: str, element: Element) -> None:
        self._combiner = combiner
        self._buffer = Buffer.local(name, TensorSpec((), element))
        self._buffer[()] = identity(combiner, element)

    def update(self, value: Scalar) -> None:
        self._buffer.update((), self._combiner, value)

    @property
    def value(self) -> Scalar:
        return self._buffer[()]

    @value.setter
    def value(self, value: Scalar) -> None:
        self._buffer[()] = value
