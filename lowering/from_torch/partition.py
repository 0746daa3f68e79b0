"""Cuts a graph into fragments for Tegula, with what PyTorch must do between them.

Work alternates in phases: even ones are PyTorch's and odd ones ours. Views and arithmetic on sizes
cost nothing, so they have no side, and each side that needs one repeats it. Thus a weight reaches a
fragment before its transposition, and what PyTorch gets as a view is one, with the right strides.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from .nodes import is_arithmetic, is_assertion, is_item, is_view
from .symbols import expression_of


@dataclass(frozen=True)
class Fragment:
    """Nodes in their graph's order. The inputs are tensors and numbers, and the outputs tensors."""

    inputs: Sequence[fx.Node]
    nodes: Sequence[fx.Node]
    outputs: Sequence[fx.Node]


def partitioned(
    module: fx.GraphModule,
    theirs: Container[fx.Node],
    runner: Callable[[Fragment], torch.nn.Module],
) -> fx.GraphModule:
    """The same function, with a call of a `runner` for each fragment."""
    nodes: list[fx.Node] = list(module.graph.nodes)
    free = _free(nodes, theirs)
    phases = _phases(nodes, theirs, free)
    graph, copies = fx.Graph(), dict[fx.Node, fx.Node]()
    members: dict[str, Any] = {
        str(node.target): getattr(module, str(node.target))
        for node in nodes
        if node.op == "get_attr"
    }

    def copy(node: fx.Node) -> fx.Node:
        if node not in copies:
            copies[node] = graph.node_copy(node, copy)
        return copies[node]

    for phase in sorted(set(phases.values())):
        own = [node for node in nodes if phases.get(node) == phase]
        if phase % 2 == 0:
            for node in own:
                copy(node)
        elif (fragment := _fragment(nodes, own, free)).outputs:
            members[name := f"fragment{phase // 2}"] = runner(fragment)
            results: Any = fx.Proxy(graph.call_module(name, tuple(map(copy, fragment.inputs))))
            copies.update((node, results[n].node) for n, node in enumerate(fragment.outputs))
    return fx.GraphModule(members, graph)


def _free(nodes: Sequence[fx.Node], theirs: Container[fx.Node]) -> set[fx.Node]:
    """A check of sizes has no users, and stays with PyTorch."""
    free = set[fx.Node]()
    for node in nodes:
        is_part = is_item(node) and node.all_input_nodes[0] in free
        is_size = is_arithmetic(node) and bool(node.users)
        if node not in theirs and (is_view(node) or is_part or is_size):
            free.add(node)
    return free


def _phases(
    nodes: Sequence[fx.Node], theirs: Container[fx.Node], free: Container[fx.Node]
) -> dict[fx.Node, int]:
    """Of all but the free nodes. PyTorch's run early and in order, and ours as late as they can."""
    phases, ours, last = dict[fx.Node, int](), set[fx.Node](), 0
    for node in nodes:
        ready = max(map(phases.__getitem__, node.all_input_nodes), default=0)
        if node in free or is_item(node) or node.op in ("placeholder", "get_attr"):
            phases[node] = ready
        elif node in theirs or is_arithmetic(node) or node.op == "output":
            phases[node] = last = max(last, ready + ready % 2)
        else:
            phases[node] = ready | 1
            ours.add(node)
    for node in reversed(nodes):
        if node.users and (node in ours or node in free or is_item(node)):
            needed = min(map(phases.__getitem__, node.users))
            phases[node] = (needed - 1) | 1 if node in ours else needed
        elif node in free or is_item(node):
            phases[node] = last
    for node in filter(is_item, nodes):
        phases[node] = phases[node.all_input_nodes[0]]
    return {node: phase for node, phase in phases.items() if node not in free}


def _fragment(
    nodes: Sequence[fx.Node], own: Sequence[fx.Node], free: Container[fx.Node]
) -> Fragment:
    inside, mine = set(own), set(own)
    for node in reversed(nodes):
        if node in free and inside.intersection(node.users):
            inside.add(node)

    def leaves(node: fx.Node) -> bool:
        return any(leaves(user) if user in free else user not in mine for user in node.users)

    body = [node for node in nodes if node in inside]
    inputs = dict.fromkeys(x for node in body for x in node.all_input_nodes if x not in inside)
    inputs |= dict.fromkeys(_sizes_for([*inputs, *body], nodes))
    return Fragment(list(inputs), body, [x for x in own if leaves(x) or is_assertion(x)])


def _sizes_for(users: Sequence[fx.Node], nodes: Sequence[fx.Node]) -> list[fx.Node]:
    """The graph's integer arguments that their shapes mention. `a * b` alone tells neither."""
    values: list[Any] = tree_leaves([node.meta.get("val") for node in users])
    extents = (expression_of(n) for x in values if isinstance(x, torch.Tensor) for n in x.shape)
    symbols = {symbol for x in extents if x is not None for symbol in x.free_symbols}
    arguments = (node for node in nodes if node.op == "placeholder")
    return [node for node in arguments if expression_of(node.meta.get("val")) in symbols]
