"""An op as its converter sees it, and the table of converters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np
from xdsl.ir import Operation, Region, SSAValue

from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.shape import Reshape
from ...dialects.ccuo.size_folding import partly_known_sizes
from ...dialects.stablehlo import StablehloOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import UNNAMED, spec_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import free_values
from ...support.maths.shapes import common_shape
from ...support.sizes import at_most, is_static, names_in, require_equal
from ...support.tensors.elements import Element, Shape, TensorSpec

Tensors: TypeAlias = Sequence[Tensor]
Converter: TypeAlias = Callable[..., Tensor | Tensors]
"""Takes a `HloNode` and the operands."""
_ConverterT = TypeVar("_ConverterT", bound=Converter)

CONVERTERS: dict[str, Converter] = {}
ELEMENTWISE = {"stablehlo.constant"}
"""The ops that a scalar body may hold."""


def _whole(name: str) -> str:
    return name if "." in name or name.startswith("@") else f"stablehlo.{name}"


def kind_of(op: StablehloOp) -> str:
    """Its key among the converters: its name, or for a custom call `@` and its target."""
    return f"@{target}" if (target := op.get("call_target_name")) is not None else op.name


def converts(*names: str, elementwise: bool = False) -> Callable[[_ConverterT], _ConverterT]:
    """An elementwise converter must broadcast its operands."""

    def register(converter: _ConverterT) -> _ConverterT:
        CONVERTERS.update(dict.fromkeys(map(_whole, names), converter))
        ELEMENTWISE.update(map(_whole, names) if elementwise else ())
        return converter

    return register


def is_named(size: int) -> bool:
    """Whether it is not a bare `?`."""
    return names_in([size]) != names_in([UNNAMED])


def are_equal(first: Sequence[int], second: Sequence[int]) -> bool:
    """At all sizes. It adds no guard."""
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(at_most(a, b) and at_most(b, a) for a, b in pairs)


def require_same(a: Shape, b: Shape, what: str) -> None:
    """Of sizes, it makes a guard."""
    problem = f"{what} must have one shape, but have {list(a)} and {list(b)}"
    if len(a) != len(b):
        raise TegulaError(problem)
    for first, second in zip(a, b, strict=True):
        require_equal(first, second, problem)


def conformed(x: Tensor, shape: Shape, what: str) -> Tensor:
    """x, which must have this shape, with its sizes written as they are there."""
    require_same(shape, x.shape, what)
    is_so = all(is_static(a - b) for a, b in zip(shape, x.shape, strict=True))
    return x if is_so else x.apply(Reshape(shape))


def require_axes(axes: Sequence[int], rank: int, what: str) -> None:
    if len(set(axes)) < len(axes) or not all(0 <= axis < rank for axis in axes):
        raise TegulaError(f"{what} must be distinct axes below {rank}, but are {list(axes)}")


def other_axes(axes: Sequence[int], rank: int, what: str = "the dimensions") -> list[int]:
    require_axes(axes, rank, what)
    return [axis for axis in range(rank) if axis not in axes]


@dataclass(frozen=True)
class HloNode:
    op: StablehloOp
    graph: Graph
    values: Mapping[SSAValue, Tensor] = field(default_factory=dict[SSAValue, Tensor])
    """What the values of the regions around the op have become."""

    def get(self, name: str, default: Any = None) -> Any:
        return self.op.get(name, default)

    def per_axis(self, name: str, rank: int, default: Any) -> Sequence[Any]:
        """A property with an entry for each axis."""
        given = self.get(name, [default] * rank)
        if len(given) != rank:
            raise TegulaError(f"'{name}' needs {rank} entries, but has {len(given)}")
        return np.asarray(given).tolist()

    @property
    def result(self) -> TensorSpec:
        """As it is declared."""
        return spec_of(self.op.results[0])

    @property
    def element(self) -> Element:
        return self.result.element

    def sizes(self, x: Tensor, declared: Shape | None = None) -> Shape:
        """The integers of a vector as sizes. Those that depend on data are bound to new names."""
        known = partly_known_sizes(x.value, may_guard=True)
        if known is None or x.spec.rank != 1 or len(declared or known) != len(known):
            raise TegulaError(f"the sizes must be a vector with one for each axis, not {x.spec}")
        sizes: list[int] = []
        for n, size in enumerate(known):
            if size is None and declared and is_named(declared[n]):
                size = declared[n]
            if size is None:
                size = self.graph.bind_size(x.op("slice", shape=(1,), starts=(n,), steps=(1,)))
            sizes.append(size)
        return tuple(sizes)

    def call(self, region: Region, arguments: Tensors) -> list[Tensor]:
        """Write what a region computes from these arguments, and give what it returns."""
        return self._results(region, self._run(region, arguments, is_mapped=False))

    def map(self, region: Region, arguments: Tensors) -> list[Tensor]:
        """Apply a scalar body to all the elements of the arguments, which are broadcast."""
        shape = common_shape([x.shape for x in arguments])
        results = self._results(region, self.mapped_values(region, arguments))
        return [x.broadcast(shape) for x in results]

    def mapped_values(self, region: Region, arguments: Tensors) -> Mapping[SSAValue, Tensor]:
        """What each value of a scalar body is for all the elements of the arguments."""
        return self._run(region, arguments, is_mapped=True)

    def _results(self, region: Region, values: Mapping[SSAValue, Tensor]) -> list[Tensor]:
        end = region.block.last_op
        assert end
        return [values.get(x) or self.graph.tensor(x) for x in end.operands]

    def _run(self, region: Region, given: Tensors, *, is_mapped: bool) -> Mapping[SSAValue, Tensor]:
        graph, block, location = self.graph, region.block, self.graph.location
        if [spec_of(x).element for x in block.args] != [x.element for x in given]:
            types = ", ".join(x.element.name for x in given)
            raise TegulaError(f"a region of this '{self.op.name}' must take ({types})")
        values: dict[SSAValue, Tensor] = {
            **self.values,
            **dict(zip(block.args, given, strict=True)),
        }
        *ops, _ = block.ops
        for op in ops:
            operands = [values.get(x) or graph.tensor(x) for x in op.operands]
            graph.location = op.location
            node = HloNode(op, graph, values) if isinstance(op, StablehloOp) else None
            if is_mapped:
                results = _mapped(op, node, operands, self.op)
            else:
                results = node and converted(node, operands)
            if results is None:
                mapping = {old: values[old].value for old in free_values([op]) if old in values}
                results = graph.add(op.clone(value_mapper=mapping))
            values.update(zip(op.results, results, strict=True))
        graph.location = location
        return values


def _mapped(op: Operation, node: HloNode | None, operands: Tensors, owner: Operation) -> Tensors:
    is_scalar = all(spec_of(x).rank == 0 for x in (*op.operands, *op.results))
    if is_scalar and op.name in ("stablehlo.reshape", "stablehlo.broadcast_in_dim"):
        return operands
    if not (is_scalar and op.name in ELEMENTWISE):
        rule = f"the body of a '{owner.name}' may hold only elementwise ops on scalars"
        raise error_at(op, f"{rule}, and not this '{op.name}'")
    return _as_list(CONVERTERS[op.name](node, *operands))


def _as_list(results: Tensor | Tensors) -> Tensors:
    return [results] if isinstance(results, Tensor) else results


def converted(node: HloNode, operands: Tensors) -> Tensors | None:
    """The results of an op, or None if Tegula has no operator for it."""
    op = node.op
    if (converter := CONVERTERS.get(kind_of(op))) is None:
        return None
    try:
        if op.name in ELEMENTWISE:
            shape = next((x.shape for x in operands if x.shape), ())
            operands = [conformed(x, shape, "the operands") if x.shape else x for x in operands]
        _require_declared(op, results := _as_list(converter(node, *operands)))
    except TegulaError as error:
        raise error if error.place else error_at(op, f"'{op.name}': {error.message}") from None
    return results


def _require_declared(op: Operation, results: Tensors) -> None:
    if len(results) != len(op.results):
        raise TegulaError(f"it has {len(op.results)} results, but gives {len(results)}")
    for result, declared in zip(results, map(spec_of, op.results), strict=True):
        problem = f"it gives {result.spec}, but is declared to give {declared}"
        if result.element != declared.element or result.spec.rank != declared.rank:
            raise TegulaError(problem)
        for actual, extent in zip(result.shape, declared.shape, strict=True):
            if is_named(extent):
                require_equal(actual, extent, problem)
