"""The contract: the one definition of an operator.

A contract is a frozen dataclass whose docstring is the operator's meaning and whose fields are its
attributes. Fields called `shape` and `element` are kept in the result's type. The op class, its
syntax and verifier, constant folding, kernels and tests are all derived from it.
"""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeAlias, cast

import numpy as np

from ...support.errors import TegulaError
from ...support.python.frozen import Frozen, frozen
from ...support.sizes import evaluated, is_static
from ...support.tensors.arrays import random_integers
from ...support.tensors.elements import (
    ORDINARY,
    STORABLE,
    Array,
    Element,
    Shape,
    TensorSpec,
    convert,
)
from .requirements import require_same
from .tolerance import EXACT, ROUNDED, Tolerance, in_float64, working_type, worst_mismatch

if TYPE_CHECKING:
    from ..tile.dsl import Buffer, Index, Scalar, Subscript

Specs: TypeAlias = Sequence[TensorSpec]
Arrays: TypeAlias = Sequence[Array]


class Fusion(enum.Enum):
    """How an operator may share a kernel with others."""

    POINTWISE = "joins any kernel, in its loads or in its final store"
    RELAYOUT = "a one-to-one view: joins any kernel, in its loads or in its final store"
    VIEW = "joins any kernel, in its loads"
    ANCHOR = "brings the loops; takes views and pointwise operators into its loads"
    REDUCTION = "an anchor whose loops may also go before those of its user, in one kernel"
    LIGHT = "like a reduction, and its loops may also follow those of a contraction"
    CONTRACTION = "brings the loops; reads elements many times, so takes only views into its loads"
    REVISITING = "brings the loops; nothing joins its stores, so it may come back to its results"
    COMPOSITE = "is decomposed first"


class Layout(enum.Enum):
    """What an operator asks of the way its tensors are stored."""

    ANY = "any layout, if all operands and results share it"
    AXES = "the axes that it names, in their logical order"


class Source(Protocol):
    """An operand as a kernel sees it: a buffer, or other operators inlined."""

    @property
    def spec(self) -> TensorSpec: ...

    def __getitem__(self, subscript: Subscript, /) -> Scalar: ...


class Sink(Protocol):
    """A result as a kernel sees it. Each element is assigned once, with its final value."""

    @property
    def spec(self) -> TensorSpec: ...

    def __setitem__(self, subscript: Subscript, value: Scalar, /) -> None: ...


Sample: TypeAlias = tuple["Contract", Arrays]


@frozen
class Contract(Frozen, ABC):
    name: ClassVar[str]
    operands: ClassVar[tuple[str, ...]] = ("x",)
    """The operands' names. A last one that starts with `*` stands for one or more."""
    elements: ClassVar[tuple[Element, ...]] = ORDINARY
    """The types that the last operand, or whichever `typed_operand` names, may have. Without an
    operand, those of the result."""
    typed_operand: ClassVar[int] = -1
    commutative: ClassVar[bool] = False
    fusion: ClassVar[Fusion]
    layout: ClassVar[Layout] = Layout.AXES
    tolerance: ClassVar[Tolerance] = EXACT
    """If it is not exact, the reference is given its floats as float64."""
    floors: ClassVar[Mapping[Element, float]] = {}
    """The share of a device's peak that a back end is expected to reach, by operand type."""

    static_axes: ClassVar[tuple[tuple[str, str], ...]] = ()
    """Operands or attributes on which it takes no symbolic sizes, each with words for where.
    A size there gets a guard, and so other values get programs of their own."""

    @abstractmethod
    def infer(self, operands: Specs) -> TensorSpec | tuple[TensorSpec, ...]:
        """The results' types. Refuses operands and attributes that break the operator's rules."""

    @abstractmethod
    def reference(self, operands: Arrays) -> Array | tuple[Array, ...]: ...

    @classmethod
    @abstractmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        """Instances with operands, which between them cover the operator's cases."""

    @property
    def is_static(self) -> bool:
        """Whether no attribute holds a size."""
        fields = self._values().values()
        return all(is_static(*cast(Shape, x if isinstance(x, tuple) else (x,))) for x in fields)

    def at_sizes(self, values: Mapping[str, int]) -> Self:
        """With these names replaced in its attributes."""

        def replaced(field: Any) -> Any:
            is_list = isinstance(field, tuple)
            return tuple(map(replaced, cast(Shape, field))) if is_list else evaluated(field, values)

        if self.is_static:
            return self
        return type(self)(**{name: replaced(field) for name, field in self._values().items()})

    def operations(self, operands: Specs) -> int:
        """Arithmetic operations; a multiply-add counts as two."""
        return sum(result.count for result in self.results(operands))

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        return self.tolerance.bound(expected)

    def index_limits(self, operands: Specs) -> Mapping[int, int]:
        """The operands that hold indices, by position, and a limit below which any is valid."""
        return {}

    def results(self, operands: Specs) -> tuple[TensorSpec, ...]:
        """`infer`, after the checks that all operators share."""
        least, variadic = len(self.operands), any("*" in name for name in self.operands)
        if len(operands) < least or (len(operands) > least and not variadic):
            count = f"at least {least}" if variadic else str(least)
            noun = "operand" if least == 1 else "operands"
            raise TegulaError(f"takes {count} {noun}, but has {len(operands)}")
        typed = operands[self.typed_operand] if operands else cast(TensorSpec, self.infer(()))
        if (element := typed.element) not in self.elements:
            raise TegulaError(f"takes {', '.join(map(str, self.elements))}, but not {element}")
        inferred = self.infer(operands)
        return inferred if isinstance(inferred, tuple) else (inferred,)

    def evaluate(self, operands: Arrays) -> list[Array]:
        """The reference's results, rounded once to their types."""
        results = self.results([TensorSpec.of(operand) for operand in operands])
        if not any(result.count for result in results):
            return [np.empty(result.shape, result.element.dtype) for result in results]
        with np.errstate(all="ignore"):
            if self.tolerance != EXACT:
                operands = list(map(in_float64, operands))
            computed = self.reference(operands)
        arrays = computed if isinstance(computed, tuple) else (computed,)
        shapes = [None if x is None else np.shape(x) for x in cast(Sequence[Any], arrays)]
        if shapes != (wanted := [result.shape for result in results]):
            got, due = (" and ".join(map(str, each)) for each in (shapes, wanted))
            message = f"the reference of '{self.name}' must return the shape {due}, not {got}"
            raise TegulaError(message)
        return [convert(np.asarray(a), r.element) for a, r in zip(arrays, results, strict=True)]

    def violation(self, operands: Arrays, results: Arrays) -> str | None:
        """How `results` break this contract, if they do."""
        for actual, expected in zip(results, self.evaluate(operands), strict=True):
            if (got := TensorSpec.of(actual)) != (want := TensorSpec.of(expected)):
                return f"a result is {got} where {want} is expected"
            if mismatch := worst_mismatch(actual, expected, self.error_bound(operands, expected)):
                return str(mismatch)
        return None


class Inlinable(Contract):
    """An operator whose kernel is a function from an index to that element's value."""

    @abstractmethod
    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar: ...

    def result_index(self, operand: TensorSpec, index: Index) -> Index:
        """Where the operand's element at `index` ends up. Only one-to-one operators are asked."""
        return index


class Elementwise(Contract):
    """Shares the rules of operators on tensors of one shape. Broadcasting is always explicit."""

    layout = Layout.ANY

    def infer(self, operands: Specs) -> TensorSpec:
        require_same("type", operands)
        return operands[0]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape in ((), (0, 3), (3, 37)):
            yield cls(), [draw(shape) for _ in cls.operands]
        yield cls(), [draw.special((5, 19)) for _ in cls.operands]


class Pointwise(Elementwise, Inlinable):
    fusion = Fusion.POINTWISE
    tolerance = ROUNDED

    @abstractmethod
    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        """The result for one element of each operand."""

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        result = cast("Scalar | None", self.scalar([operand[index] for operand in operands]))
        if result is None:
            raise TegulaError(f"the method scalar of '{self.name}' returns nothing")
        return result


class DataMovement(Contract):
    """An operator that does no arithmetic."""

    def operations(self, operands: Specs) -> int:
        return 0


class View(DataMovement, Inlinable):
    """An operator that only selects and rearranges elements."""

    elements = STORABLE
    fusion = Fusion.VIEW


class Anchor(Contract):
    """An operator whose kernel is a loop nest. Schedules address its loops by name."""

    fusion = Fusion.ANCHOR

    @abstractmethod
    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None: ...


class Revisiting(Anchor):
    """An anchor that reads its results back, or writes an element more than once."""

    fusion = Fusion.REVISITING

    @abstractmethod
    def fill(self, operands: Sequence[Source], results: Sequence[Buffer]) -> None: ...

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        self.fill(operands, cast("Sequence[Buffer]", results))


@dataclass(frozen=True)
class Draw:
    """Draws seeded sample operands of one element type."""

    element: Element
    rng: np.random.Generator

    def __call__(self, shape: Shape) -> Array:
        if self.element.is_float:
            return convert(np.asarray(self.rng.normal(0, 2, shape)), self.element)
        return random_integers(self.rng, TensorSpec(shape, self.element))

    def special(self, shape: Shape) -> Array:
        """Like a plain draw, with many of the values that kernels get wrong."""
        edges = [0, 1, *self.element.limits]
        if self.element.is_float:
            edges += [-0.0, np.nan, 1e-30, -100, 100]
        elif self.element.kind == "signed":
            edges.append(-1)
        chosen = self.rng.choice(np.array(edges, self.element.dtype), shape)
        return np.where(self.rng.random(shape) < 0.5, chosen, self(shape))


def widened(value: Scalar) -> Scalar:
    """In the type that kernels compute in."""
    return value.to(working_type(value.element))


def clamped(value: Scalar, low: Scalar | float, high: Scalar | float) -> Scalar:
    """`high` wins if the bounds cross, and NaN stays NaN."""
    return value.combine("max", low).combine("min", high)
