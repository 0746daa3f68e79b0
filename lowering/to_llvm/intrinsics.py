"""What an instruction's lowering is written with: vectors, windows of buffers, and intrinsics."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ...dialects.tile.instructions.meaning import WindowLayout
from ...support.errors import TegulaError, require
from ...support.tensors.elements import F32, F64, Element
from .builder import Builder, Value

_FLOATS = {"f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double"}
_POINTER = "ptr"


def _scalar(element: str) -> str:
    """LLVM's name for the type of an element in memory."""
    return _FLOATS.get(element) or f"i{8 * Element.named(element).size}"


@dataclass(frozen=True)
class Vector:
    """Lanes of one type in a register; with one lane, a scalar. Arithmetic is lane by lane."""

    value: Value = field(repr=False)
    element: str

    @property
    def lanes(self) -> int:
        return self.value.lanes

    def bitcast(self, element: str) -> "Vector":
        """The same bytes, as as many lanes of another type as they fill."""
        size = self.lanes * Element.named(self.element).size
        lanes, rest = divmod(size, Element.named(element).size)
        if rest:
            raise TegulaError(f"cannot bitcast {size} bytes to lanes of {element}")
        is_same = _scalar(element) == self.value.scalar
        return Vector(
            self.value if is_same else self.value.viewed(_scalar(element), lanes), element
        )

    def cast(self, element: str) -> "Vector":
        """Integers as others, which wrap around, or as f32 or f64."""
        own, other = Element.named(self.element), Element.named(element)
        if not own.is_integer or not (other.is_integer or other in (F32, F64)):
            raise TegulaError(f"cannot cast {own} to {other}; call an intrinsic for that")
        if other.is_float:
            name = "uitofp" if own.kind == "unsigned" else "sitofp"
        else:
            name = (
                "trunc" if other.size < own.size else "zext" if own.kind == "unsigned" else "sext"
            )
        return Vector(self.value.cast(name, _scalar(element)), element)

    def shuffle(self, lanes: Iterable[int], other: "Vector | None" = None) -> "Vector":
        """These lanes, in this order. Those of `other`, or else meaningless ones, come after."""
        if other is None:
            return Vector(self.value.shuffled(lanes), self.element)
        return Vector(self.value.joined(other.value, list(lanes)), self.element)

    def broadcast(self, lanes: int) -> "Vector":
        """The first lane, repeated."""
        return Vector(self.value.shuffled([0]).widened(lanes), self.element)

    def _combined(self, other: "Vector | float", integer: str, floating: str = "") -> "Vector":
        is_float = Element.named(self.element).is_float
        if is_float and not (floating and self.value.is_float):
            raise TegulaError(f"a vector of {self.element} has no '{integer}'")
        operand = other.value if isinstance(other, Vector) else other
        return Vector(self.value.op(floating if is_float else integer, operand), self.element)

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._combined(other, "add", "fadd")

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._combined(other, "sub", "fsub")

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._combined(other, "mul", "fmul")

    def __and__(self, other: "Vector | int") -> "Vector":
        return self._combined(other, "and")

    def __or__(self, other: "Vector | int") -> "Vector":
        return self._combined(other, "or")

    def __xor__(self, other: "Vector | int") -> "Vector":
        return self._combined(other, "xor")

    def __lshift__(self, other: "Vector | int") -> "Vector":
        return self._combined(other, "shl")

    def __rshift__(self, other: "Vector | int") -> "Vector":
        is_unsigned = Element.named(self.element).kind == "unsigned"
        return self._combined(other, "lshr" if is_unsigned else "ashr")


@dataclass(frozen=True)
class Window:
    """One operand: elements in memory, or the register with the number `register`.

    `strides`, and each `at`, count elements from its first.
    """

    start: Value = field(repr=False)
    element: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    register: int | None = None

    def address(self, at: int = 0) -> Vector:
        """A pointer, to give to an intrinsic."""
        if self.register is not None:
            raise TegulaError("an operand in a register has no address; use its 'register'")
        builder = self.start.builder
        position = builder.literal(at, "i64")
        moved = builder.offset(self.start, _scalar(self.element), position) if at else self.start
        return Vector(moved, _POINTER)

    def load(self, lanes: int = 1, at: int = 0, element: str | None = None) -> Vector:
        """Neighbouring elements; or with `element`, their bytes as `lanes` of that type."""
        element = element or self.element
        self._require_within(at, lanes, element)
        address = self.address(at).value
        return Vector(address.builder.load(address, _scalar(element), lanes), element)

    def store(self, vector: Vector, at: int = 0) -> None:
        require(vector, Vector, "what is stored must be a Vector")
        self._require_within(at, vector.lanes, vector.element)
        self.start.builder.store(vector.value, self.address(at).value)

    def _require_within(self, at: int, lanes: int, element: str) -> None:
        size, span = Element.named(self.element).size, WindowLayout(self.shape, self.strides).span
        if at < 0 or lanes < 1 or at * size + lanes * Element.named(element).size > span * size:
            access = f"{lanes} lanes of {element} at {at}"
            raise TegulaError(f"{access} are not within a window of {span} {self.element}")


class Emitter:
    """Writes the LLVM IR of one use of an instruction."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    def call(self, intrinsic: str, *operands: Vector, returns: str | None = None) -> Vector:
        """`returns` is a type such as `16xi32` or `f32`. Without one, the result has no use."""
        for operand in operands:
            require(operand, Vector, f"an operand of {intrinsic} must be a Vector")
        values = [operand.value for operand in operands]
        if returns is None:
            return Vector(self._builder.call(intrinsic, values, "void"), "void")
        if not (parts := re.fullmatch(r"(?:([1-9]\d*)x)?([a-z]\w*)", returns)):
            raise TegulaError(f"{returns!r} is not a type such as 16xi32")
        lanes, element = int(parts[1] or 1), parts[2]
        return Vector(self._builder.call(intrinsic, values, _scalar(element), lanes), element)

    def constant(self, numbers: float | Sequence[int], element: str) -> Vector:
        """A scalar, or a vector of these lanes. The type `i1` gives a flag or a mask."""
        if Element.named(element).is_float and element not in ("f32", "f64"):
            raise TegulaError(f"there are no constants of {element}; bitcast an integer")
        scalar = "i1" if element == "i1" else _scalar(element)
        if isinstance(numbers, Sequence):
            return Vector(self._builder.vector(numbers, scalar), element)
        return Vector(self._builder.literal(numbers, scalar), element)

    def spill(self, vector: Vector) -> Window:
        """The lanes in memory on the stack, where LLVM leaves them."""
        start = self._builder.stack(vector.value.type)
        self._builder.do(f"store volatile {vector.value}, {start}")
        return Window(start, vector.element, (vector.lanes,), (1,))
