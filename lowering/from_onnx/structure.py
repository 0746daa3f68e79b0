"""Sorts a model's nodes topologically, and refuses one that has no such order or is too large."""

import copy
import graphlib
from collections.abc import MutableSequence, Sequence

import onnx

from ...support.errors import TegulaError
from ...support.maths.walks import post_order
from .functions import FunctionTable
from .protos import name_of, subgraphs

MAX_DEPTH = 48  # Of functions and subgraphs within each other.
MAX_NODES = 1 << 18  # With each call of a function written out.
_NAMES_SHOWN = 8


def sort_and_check(model: onnx.ModelProto) -> None:
    functions, sizes = FunctionTable(model.functions), dict[int, int]()

    def size(nodes: MutableSequence[onnx.NodeProto], depth: int) -> int:
        check_depth(depth)
        _sort(nodes)
        total = len(nodes)
        for node in nodes:
            total += sum(size(graph.node, depth + 1) for graph in subgraphs(node))
            if function := functions.local(node):
                if id(function) not in sizes:
                    sizes[id(function)] = size(function.node, depth + 1)
                total += sizes[id(function)]
        return total

    if (count := size(model.graph.node, 0)) > MAX_NODES:
        limit = f"a model may have {MAX_NODES} nodes, with its functions written out"
        raise TegulaError(f"{limit}, but this has {count}")


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise TegulaError(f"functions and subgraphs nest more than {MAX_DEPTH} deep")


def _sort(nodes: MutableSequence[onnx.NodeProto]) -> None:
    """ONNX requires this order, but ONNX Runtime does not, and its tools append their nodes."""
    makers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if (first := makers.setdefault(name, position)) != position:
                both = f"{name_of(nodes[first], first)!r} and {name_of(node, position)!r}"
                raise TegulaError(f"the nodes {both} both compute {name!r}")
    needs = [sorted(makers[name] for name in _needs(node) if name in makers) for node in nodes]
    if all(maker < position for position, needed in enumerate(needs) for maker in needed):
        return
    _refuse_cycles(nodes)
    for position, node in enumerate(nodes):
        node.name = name_of(node, position)  # Messages go on giving its position in the file.
    ordered = [copy.deepcopy(nodes[n]) for n in post_order(range(len(nodes)), needs.__getitem__)]
    del nodes[:]
    nodes.extend(ordered)


def _needs(node: onnx.NodeProto) -> set[str]:
    """Its inputs, and what its subgraphs take from outside."""
    needed = set(node.input)
    for graph in subgraphs(node):
        own = {x.name for x in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        needed |= {x.name for x in graph.output}.union(*map(_needs, graph.node)) - own
    return needed


def _refuse_cycles(nodes: Sequence[onnx.NodeProto]) -> None:
    needs = {name: sorted(_needs(node)) for node in nodes for name in node.output if name}
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        names = [repr(name) for name in error.args[1]]
        if names[_NAMES_SHOWN:-1]:
            names[_NAMES_SHOWN:-1] = ["..."]
        raise TegulaError(f"the graph has a cycle: {' -> '.join(names)}") from None
