"""Which operators PyTorch is to decompose for us, and which of a graph's we then still lack."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import _decomp, fx
from xdsl.dialects.builtin import UnknownLoc

from ...support.elements import TensorSpec
from ...support.errors import TegulaError
from ...support.locations import describe
from ..importing import some_places
from .call import CONVERTERS
from .conversion import Function, converted, has_converter, specs_of
from .nodes import Overload, is_arithmetic, is_item, location_of, qualified
from .tensors import spec_of

# Not among the decompositions to core ATen, though they lead there.
_ALSO_DECOMPOSED = (
    *("_native_batch_norm_legit_functional", "_euclidean_dist", "_weight_norm_interface"),
    *("lerp", "masked_scatter", "nll_loss2d_forward", "scatter"),
)


@functools.cache
def decompositions() -> dict[Overload, Callable[..., Any]]:
    """PyTorch's own, to core ATen, but for the operators that we take whole."""
    others = [getattr(torch.ops.aten, name) for name in _ALSO_DECOMPOSED]
    more = cast(Any, _decomp).get_decompositions(others)
    table = cast(dict[Overload, Any], {**more, **torch.export.default_decompositions()})
    return {op: rule for op, rule in table.items() if op.name() not in CONVERTERS}


@dataclass(frozen=True)
class Unsupported:
    """One use of an `operator` that Tegula cannot compile, with the `reason` and its `place`."""

    operator: str
    reason: str
    place: str


def summary(uses: Iterable[Unsupported]) -> list[str]:
    """A line for each operator and reason."""
    places: dict[tuple[str, str], list[str]] = {}
    for use in uses:
        places.setdefault((use.operator, use.reason), []).append(use.place)
    return [f"{op}: {reason} ({some_places(found)})" for (op, reason), found in places.items()]


def drop_checks(graph: fx.Graph, *, of_elements: bool = False) -> None:
    """Those of types and devices, which a program for fixed types always passes."""
    names = ["aten::_assert_tensor_metadata", *["aten::_assert_async.msg"] * of_elements]
    for node in list(graph.nodes):
        if qualified(node) in names:
            graph.erase_node(node)


def unsupported(graph: fx.Graph, file: str) -> dict[fx.Node, Unsupported]:
    """Found by converting each node by itself, at the sizes that it was traced with."""
    found: dict[fx.Node, Unsupported] = {}
    for node in graph.nodes:
        if node.op != "call_function" or is_item(node) or is_arithmetic(node):
            continue
        try:
            _try(node)
        except TegulaError as error:
            place = describe(location_of(node, file)) or file
            found[node] = Unsupported(qualified(node), error.message, place)
    return found


def _try(node: fx.Node) -> None:
    if not has_converter(node):
        raise TegulaError("Tegula has no such operator")
    function = Function(UnknownLoc())

    def operand(source: fx.Node) -> Any:
        value = source.meta["val"]
        is_tensor = isinstance(value, torch.Tensor)
        return function.input(source.name, _traced_spec(value)) if is_tensor else traced(value)

    converted(node, function.graph, operand, specs_of(node.meta["val"], _traced_spec))


def _traced_spec(tensor: torch.Tensor) -> TensorSpec:
    return spec_of(tensor).reshaped(map(traced, tensor.shape))


def traced(value: Any) -> Any:
    """A number, or the one that a symbol stood for when the graph was traced."""
    if not isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return value
    if (hint := cast(Any, value).node.hint) is None:
        raise TegulaError("it needs a size or a number that depends on data")
    return hint
