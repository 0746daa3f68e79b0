"""Operators such as `as_strided`, which see a tensor's memory and not only its elements."""

from collections.abc import Iterator
from typing import Any, cast

import torch
from torch import fx

from .nodes import arguments_of, is_item, is_view, overload_of, qualified

_SEEING_MEMORY = "as_strided", "::resize", "::set", "storage_offset"
# These are what is left of a write to a view, and their results keep the layout of their operand.
_KEEPING_LAYOUT = "_scatter", "aten::copy"


def sees_memory(node: fx.Node) -> bool:
    return overload_of(node) is not None and any(x in qualified(node) for x in _SEEING_MEMORY)


def memory_of(node: fx.Node) -> fx.Node:
    """The node that decides the layout of the memory that this one's result is in."""
    while is_view(node) or is_item(node) or any(x in qualified(node) for x in _KEEPING_LAYOUT):
        if not node.all_input_nodes:
            break
        node = node.all_input_nodes[0]
    return node


def seen_memory(graph: fx.Graph) -> dict[fx.Node, fx.Node]:
    """For each node that sees memory, whose that is."""
    nodes = [node for node in graph.nodes if sees_memory(node) and node.all_input_nodes]
    return {node: memory_of(node.all_input_nodes[0]) for node in nodes}


def fills_its_memory(x: torch.Tensor) -> bool:
    """Whether its storage has each of its elements once, and nothing else."""
    order = sorted(range(x.dim()), key=x.stride, reverse=True)
    return x.permute(order).is_contiguous() and x.untyped_storage().nbytes() == x.nbytes


def reads_outside_inputs(graph: fx.Graph) -> Iterator[fx.Node]:
    """The uses of `as_strided` whose results depend on an input's offset, which no array has."""
    for node, owner in seen_memory(graph).items():
        if owner.op == "placeholder" and qualified(node) == "aten::as_strided":
            *_, offset = arguments_of(cast(Any, node.target), node.args, node.kwargs)
            if offset is not None:
                yield node
