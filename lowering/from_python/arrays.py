"""Arrays inside a kernel. One is a function from an index to a value, until it is stored."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from xdsl.ir import SSAValue

from ...dialects.tile import dsl
from ...dialects.tile.dsl import Index, Scalar
from ...dialects.tile.indexing import value_of
from ...dialects.tile.memory import LoadOp, StoreOp
from ...passes.loop.editing import is_in_range
from ...support.affine import Affine
from ...support.elements import I64, Element, Shape, TensorSpec
from ...support.errors import TegulaError
from ...support.lazy import imported
from .state import require_visible, state

IndexMap: TypeAlias = Callable[[Index], Index]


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
        self.element, self._masks = element, list(state().masks)
        self.owner: Array = self
        """The array that this is a view of."""
        self.buffers = frozenset[SSAValue]()
        """Those that its elements come from."""
        self.is_outdated = False

    def require_usable(self) -> None:
        """Where a Python name would have another value than the kernel gives it."""
        if self.owner.is_outdated:
            raise TegulaError(
                "this uses an expression that was updated in place under another name",
                notes=["only a buffer can be shared so; make one with .copy()"],
            )
        masks = state().masks[: len(self._masks)]
        if len(masks) < len(self._masks) or any(map(operator.is_not, masks, self._masks)):
            raise TegulaError(
                "this uses a value after the kernel.when that it was made in",
                notes=["only stores are conditional; choose between values with np.where"],
            )

    def at(self, index: Index) -> Scalar:
        raise NotImplementedError

    def viewed(self, shape: Sequence[int], source: IndexMap) -> Array:
        """The array whose element at an index is this one's at `source(index)`."""
        view = Computed(shape, self.element, lambda i: self.at(source(i)), [self], self.is_cheap)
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


class Value(Array):
    """One number, which is already computed."""

    def __init__(self, scalar: Scalar, is_weak: bool = False) -> None:
        super().__init__((), scalar.element)
        self._scalar, self.is_weak = scalar, is_weak

    def at(self, index: Index) -> Scalar:
        require_visible(self._scalar.value)
        return self._scalar


class Position(Array):
    """A loop's index, or an affine expression of some."""

    is_weak = True

    def __init__(self, affine: Affine) -> None:
        super().__init__((), I64)
        self._affine = affine

    @property
    def affine(self) -> Affine:
        self.require_usable()
        for var in self._affine.variables():
            require_visible(value_of(var))
        return self._affine

    def at(self, index: Index) -> Scalar:
        return Scalar.of_index(self.affine)


class Computed(Array):
    """An expression. Its elements are computed where they are used, from what `sources` held."""

    def __init__(
        self,
        shape: Sequence[int],
        element: Element,
        function: Callable[[Index], Scalar],
        sources: Sequence[Array],
        is_cheap: bool = False,
    ) -> None:
        super().__init__(shape, element)
        self._function, self.is_cheap = function, is_cheap
        buffers = (source.buffer.value for source in sources if isinstance(source, View))
        self.buffers = self.buffers.union(*(source.buffers for source in sources))
        self._stores = {buffer: state().stores[buffer] for buffer in buffers}
        self._known: dict[Hashable, Scalar] = {}

    def at(self, index: Index) -> Scalar:
        for buffer, stores in self._stores.items():
            if state().stores[buffer] != stores:
                raise TegulaError(
                    f"this uses an expression of '{buffer.name_hint}', written since",
                    notes=["an expression is computed where it is used; keep it with .copy()"],
                )
        key = dsl.current_block(), index, *(mask.value for mask in state().masks)
        if key not in self._known:
            self._known[key] = self._function(index)
        return self._known[key]


class View(Array):
    """Elements of a buffer. Unless `is_one_to_one`, several of them may be the same."""

    def __init__(
        self,
        buffer: dsl.Buffer,
        shape: Sequence[int] | None = None,
        source: IndexMap | None = None,
        is_one_to_one: bool = True,
    ) -> None:
        super().__init__(buffer.shape if shape is None else shape, buffer.spec.element)
        self.buffer, self.is_whole, self.is_one_to_one = buffer, source is None, is_one_to_one
        self.buffers = frozenset([buffer.value])
        self.source: IndexMap = source or tuple

    def viewed(self, shape: Sequence[int], source: IndexMap) -> View:
        return View(self.buffer, shape, lambda i: self.source(source(i)), self.is_one_to_one)

    def at(self, index: Index) -> Scalar:
        require_visible(self.buffer.value)
        value, mask = self.buffer[self.source(index)], state().mask
        load = value.value.owner
        assert isinstance(load, LoadOp)
        if mask is not None and not is_in_range(load):
            load.masked(mask.value)
        return value

    def put(self, index: Index, value: Scalar) -> StoreOp:
        require_visible(self.buffer.value)
        self.buffer[self.source(index)] = value.to(self.element)
        store = dsl.current_block().last_op
        assert isinstance(store, StoreOp)
        return store.masked(None if (mask := state().mask) is None else mask.value)
