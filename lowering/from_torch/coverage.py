"""Which of a decomposed graph's operators we lack."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import fx
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.node import map_arg
from xdsl.dialects.builtin import UnknownLoc

from ...dialects.ccuo.operators.casts import finite_limits
from ...support.errors import TegulaError
from ...support.ir.locations import describe
from ...support.tensors.elements import BOOL
from ..importing import some_locations
from .importer import Function, converted, fitted, has_converter, specs_of, traced_spec
from .nodes import (
    arguments_of,
    depends_on_data,
    is_arithmetic,
    is_item,
    is_read_as_size,
    location_of,
    overload_of,
    qualified,
    traced,
)
from .tensors import spec_of


@dataclass(frozen=True)
class Unsupported:
    """An `operator` that Tegula cannot compile for a `reason`, at the source location `place`."""

    operator: str
    reason: str
    place: str


def summary(uses: Iterable[Unsupported]) -> list[str]:
    """A line for each operator and reason."""
    locations: dict[tuple[str, str], list[str]] = {}
    for use in uses:
        locations.setdefault((use.operator, use.reason), []).append(use.place)
    return [
        f"{op}: {reason} ({some_locations(found)})" for (op, reason), found in locations.items()
    ]


def drop_type_checks(graph: fx.Graph) -> None:
    """Tracing has made them, and guards whatever sizes they rely on."""
    for node in list(graph.nodes):
        if qualified(node) == "aten::_assert_tensor_metadata":
            graph.erase_node(node)


def unsupported(
    graph: fx.Graph, file: str, *, binds_sizes: bool = False
) -> dict[fx.Node, Unsupported]:
    """Found by converting each node by itself, at the sizes that it was traced with.

    A size that depends on data has no such value. With `binds_sizes`, a converter is then enough.
    """
    found: dict[fx.Node, Unsupported] = {}
    for node in graph.nodes:
        if node.op != "call_function" or is_item(node) or is_arithmetic(node):
            continue
        try:
            if binds_sizes and any(map(depends_on_data, (node, *node.all_input_nodes))):
                _require_bindable(node)
            else:
                _try(node)
        except TegulaError as error:
            location = describe(location_of(node, file)) or file
            found[node] = Unsupported(qualified(node), error.message, location)
    return found


def _require_bindable(node: fx.Node) -> None:
    if is_read_as_size(node):
        return
    if isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool):
        raise TegulaError("a number from data must be a size, as after torch._check(n >= 0)")
    _require_converter(node)


def _require_converter(node: fx.Node) -> None:
    if not has_converter(node):
        raise TegulaError("Tegula has no such operator")


def _try(node: fx.Node) -> None:
    _require_converter(node)
    function = Function(UnknownLoc())

    def operand(source: fx.Node) -> Any:
        value = source.meta["val"]
        is_tensor = isinstance(value, torch.Tensor)
        return function.input(source.name, traced_spec(value)) if is_tensor else traced(value)

    specs = specs_of(node.meta.get("val"), traced)
    fitted(converted(node, function.graph, operand, specs), specs)
    if _has_outsize_number(node):
        _try_in_pytorch(node)


def _has_outsize_number(node: fx.Node) -> bool:
    """Whether one of its scalars is beyond the range of one of its tensors' types."""
    overload = cast(Any, overload_of(node))
    pairs = zip(
        overload._schema.arguments, arguments_of(overload, node.args, node.kwargs), strict=True
    )
    numbers = [x for p, x in pairs if "number" in str(p.type) and isinstance(x, int | float)]
    values = (each.meta.get("val") for each in (node, *node.all_input_nodes))
    elements = {spec_of(x).element for x in values if isinstance(x, torch.Tensor)} - {BOOL}
    return any(
        not low <= x <= high and (math.isfinite(x) or not element.is_float)
        for x in numbers
        for element in elements
        for low, high in [finite_limits(element)]
    )


def _try_in_pytorch(node: fx.Node) -> None:
    """Some kernels refuse such a number and others wrap it, which tracing does not show."""

    def zeros(source: fx.Node) -> Any:
        if not isinstance(x := source.meta["val"], torch.Tensor):
            return traced(x)
        return torch.zeros(traced_spec(x).shape, dtype=x.dtype, device="cpu")

    try:
        with unset_fake_temporarily():
            args, kwargs = cast(Any, map_arg((node.args, node.kwargs), zeros))
            cast(Any, node.target)(*args, **kwargs)
    except RuntimeError as error:
        raise TegulaError(str(error).partition("\n")[0]) from None
