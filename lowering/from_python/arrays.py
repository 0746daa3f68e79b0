"""Arrays inside a kernel. One is a function from an index to a value, until it is stored."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from xdsl.ir import SSAValue

from ...dialects.tile import dsl
from ...dialects.tile.dsl import Index, Scalar
from ...dialects.tile.memory import LoadOp, StoreOp
from ...passes.loop.editing import is_in_range
from ...support.errors import TegulaError
from ...support.ir.labels import label_of
from ...support.maths.affine import Affine
from ...support.python.lazy import imported
from ...support.tensors.elements import I64, Element, Shape, TensorSpec
from .maps import IndexMap
from .trace_state import state

Evaluation: TypeAlias = Generator[tuple["Array", Index], Scalar, Scalar]
"""The computation of an element. It yields each array and index that it needs, and gets the value.

So expressions of any depth are computed without recursion.
"""


def _functions(name: str) -> Any:
    """The functions of arrays are written in terms of these classes, so they are found late."""
    return imported(".dispatch", name, __package__)


class Array(NDArrayOperatorsMixin):
    """An argument, a buffer, a loop's index or an expression. It is used as a NumPy array is."""

    is_weak = False
    """Whether it takes the type of what it is combined with, as a Python number does."""
    is_cheap = True
    """Whether an element costs no more than a load and a conversion."""

    def __init__(self, shape: Sequence[int], element: Element) -> None:
        self.shape: Shape = tuple(shape)
        self.element, self.scope = element, state().scope
        self.identity = object()
        """Equal for arrays that a kernel cannot tell apart."""
        self.owner: Array = self
        """The array that this is a view of."""
        self.buffers = frozenset[SSAValue]()
        """Those that its elements come from."""
        self.is_outdated = False

    def require_usable(self) -> None:
        """Where a Python name would have another value than the kernel gives it."""
        self.scope.require_open()
        if self.owner.is_outdated:
            raise TegulaError(
                "this uses a value that was updated in place under another name",
                notes=["share a kernel.buffer, or give each name its own with .copy()"],
            )

    def at(self, index: Index) -> Scalar:
        raise NotImplementedError

    def viewed(self, shape: Sequence[int], source: Callable[[Index], Index]) -> Array:
        """The array whose element at an index is this one's at `source(index)`."""
        places = IndexMap.identity(self.shape).viewed(shape, source)

        def element(index: Index) -> Evaluation:
            return (yield self, places.checked(index))

        view = Computed(shape, self.element, element, [self], self.is_cheap)
        view.owner = self.owner
        return view

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"<a kernel's array of {TensorSpec(self.shape, self.element)}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TegulaError("a single value has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, subscript: Any) -> Array:
        return _functions("read")(self, subscript)

    def __setitem__(self, subscript: Any, value: Any) -> None:
        _functions("write")(self, subscript, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _functions("call_ufunc")(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        return _functions("call_function")(function.__name__, inputs, options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in (methods := _functions("METHODS")):
            raise TegulaError(f"a kernel's array has no '{name}'; it has {', '.join(methods)}")

        def method(*inputs: Any, **options: Any) -> Any:
            return _functions("call_method")(name, self, inputs, options)

        return method() if name == "T" else method

    def __bool__(self) -> NoReturn:
        raise TegulaError(
            "a kernel's values are not known while it is traced, so Python cannot branch on one",
            notes=["use np.where or kernel.when, & and | for 'and' and 'or', and np.maximum"],
        )

    def _not_a_number(self, *_: object, **__: object) -> NoReturn:
        raise TegulaError(
            "a kernel's values are not known while it is traced, so Python cannot use one",
            notes=[
                "use NumPy's functions, kernel.loop and kernel.buffer; pass arrays as arguments"
            ],
        )

    __index__ = __int__ = __float__ = __array__ = _not_a_number


class ComputedScalar(Array):
    """One number, which is already computed."""

    def __init__(self, scalar: Scalar, is_weak: bool = False) -> None:
        super().__init__((), scalar.element)
        self._scalar, self.is_weak = scalar, is_weak

    def at(self, index: Index) -> Scalar:
        return self._scalar


class AffineIndex(Array):
    """A loop's index, or an affine expression of some."""

    is_weak = True

    def __init__(self, affine: Affine) -> None:
        super().__init__((), I64)
        self._affine = affine

    @property
    def affine(self) -> Affine:
        self.require_usable()
        return self._affine

    def at(self, index: Index) -> Scalar:
        return Scalar.of_index(self.affine)


class Computed(Array):
    """An expression. Its elements are computed where they are used, from what `sources` held."""

    def __init__(
        self,
        shape: Sequence[int],
        element: Element,
        function: Callable[[Index], Evaluation],
        sources: Sequence[Array],
        is_cheap: bool = False,
    ) -> None:
        super().__init__(shape, element)
        self._function, self.is_cheap = function, is_cheap
        buffers = (source.buffer.value for source in sources if isinstance(source, BufferView))
        self.buffers = self.buffers.union(*(source.buffers for source in sources))
        self._stores = {buffer: state().stores[buffer] for buffer in buffers}
        self._known: dict[Hashable, Scalar] = {}

    def at(self, index: Index) -> Scalar:
        waiting, value = [self._steps(index)], None
        while True:
            try:
                needed, index = next(waiting[-1]) if value is None else waiting[-1].send(value)
            except StopIteration as end:
                waiting.pop()
                value = end.value
                if not waiting:
                    return value
                continue
            if isinstance(needed, Computed):
                waiting.append(needed._steps(index))
                value = None
            else:
                value = needed.at(index)

    def _steps(self, index: Index) -> Evaluation:
        for buffer, stores in self._stores.items():
            if state().stores[buffer] != stores:
                raise TegulaError(
                    f"this uses an expression of '{label_of(buffer)}', written since",
                    notes=["an expression is computed where it is used; keep it with .copy()"],
                )
        if (key := state().key(index)) not in self._known:
            axes = zip(index, self.shape, strict=True)
            short = tuple(state().as_variable(i, n) if i.is_too_long else i for i, n in axes)
            self._known[key] = yield from self._function(short)
        return self._known[key]


class BufferView(Array):
    """Elements of a buffer, no two of which are the same."""

    is_number = False
    """Whether NumPy would have a scalar here, which `+=` replaces and does not change."""

    def __init__(self, buffer: dsl.Buffer, places: IndexMap | None = None) -> None:
        super().__init__(buffer.shape if places is None else places.shape, buffer.spec.element)
        self.buffer, self.is_whole = buffer, places is None
        self.buffers = frozenset([buffer.value])
        self.places = places or IndexMap.identity(buffer.shape)
        self.twin: BufferView | None = None
        """A copy that shares the buffer until one of the two is written."""

    def viewed(self, shape: Sequence[int], source: Callable[[Index], Index]) -> BufferView:
        view = BufferView(
            self.buffer, self.places.viewed(shape, source).shortened(self.buffer.shape)
        )
        view.owner = self.owner
        return view

    def at(self, index: Index) -> Scalar:
        value, mask = self.buffer[self.places.checked(index, self.buffer.shape)], state().mask
        load = value.value.owner
        assert isinstance(load, LoadOp)
        if mask is not None and not is_in_range(load):
            load.masked(mask.value)
        return value

    def put(self, index: Index, value: Scalar) -> StoreOp:
        self.buffer[self.places.checked(index, self.buffer.shape)] = value.to(self.element)
        store = dsl.current_block().last_op
        assert isinstance(store, StoreOp)
        return store.masked(None if (mask := state().mask) is None else mask.value)
