"""Finds all that a model needs and Tegula lacks, so that one message can list it."""

from collections.abc import Iterable, Iterator, Mapping

import onnx

from ...support.errors import TegulaError
from ...support.python.lazy import import_all
from ..importing import some_locations
from . import converters
from .functions import FunctionTable, schema_of
from .node import CONVERTERS
from .protos import (
    all_nodes,
    domain_of,
    element_of_code,
    opsets_of,
    qualified,
    subgraphs,
    type_name,
    used_weights,
)

FAMILIES = import_all(converters.__name__)
FIRST_OPSET = 7  # Earlier ones broadcast by other rules.
_BLOCKED_LAYOUTS = "com.microsoft.nchwc."
_BLOCKED_HINT = (
    "ONNX Runtime laid this model out for one kind of CPU: give the original,"
    " or optimise it with ORT_ENABLE_EXTENDED"
)


def refuse_unsupported(model: onnx.ModelProto) -> None:
    opsets, missing = opsets_of(model.opset_import), dict[str, dict[str, None]]()
    if (opset := opsets.get("", 0)) > (last := onnx.defs.onnx_opset_version()):
        raise TegulaError(f"it uses opset {opset}, and the newest supported is {last}")
    nodes = _missing_operators(model.graph.node, opsets, FunctionTable(model.functions), set())
    for what, where in (*nodes, *_missing_types(model.graph)):
        missing.setdefault(what, {})[where] = None
    if missing:
        listed = "; ".join(
            f"{what} ({some_locations(list(locations))})" for what, locations in missing.items()
        )
        is_blocked = any(what.startswith(_BLOCKED_LAYOUTS) for what in missing)
        raise TegulaError(f"not supported: {listed}", notes=[_BLOCKED_HINT] if is_blocked else [])


def _missing_operators(
    nodes: Iterable[onnx.NodeProto], opsets: Mapping[str, int], own: FunctionTable, seen: set[int]
) -> Iterator[tuple[str, str]]:
    for name, node in all_nodes(nodes):
        if (function := own.local(node)) is None:
            if lack := _lack(node, opsets):
                yield lack, f"node {name!r}"
        elif id(function) not in seen:
            seen.add(id(function))
            inner = {**opsets, **opsets_of(function.opset_import)}
            for lack, where in _missing_operators(function.node, inner, own, seen):
                yield lack, f"{where} of the function {function.name!r}"


def _lack(node: onnx.NodeProto, opsets: Mapping[str, int]) -> str | None:
    operator, domain = qualified(node), domain_of(node)
    schema = schema_of(node, opset := opsets.get(domain, 0))
    if not domain and opset < FIRST_OPSET:
        later = schema_of(node, FIRST_OPSET)
        if not (schema and later and schema.since_version == later.since_version):
            return f"{operator} of opset {opset}, which is before {FIRST_OPSET}"
    if operator in CONVERTERS:
        return None
    has_body = schema and (schema.has_function or schema.has_context_dependent_function)
    return None if has_body and not schema.node_determinism.name.startswith("Non") else operator


def _missing_types(graph: onnx.GraphProto) -> Iterator[tuple[str, str]]:
    codes: list[tuple[int, str]] = []
    for role, ports in (("input", graph.input), ("output", graph.output)):
        for port in ports:
            kind = port.type.WhichOneof("value")
            if kind == "tensor_type":
                codes.append((port.type.tensor_type.elem_type, f"{role} {port.name!r}"))
            elif kind:
                yield f"values of {kind.replace('_', ' ')}", f"{role} {port.name!r}"
    for each in (graph, *(g for _, node in all_nodes(graph.node) for g in subgraphs(node))):
        codes += [(tensor.data_type, f"weight {tensor.name!r}") for tensor in used_weights(each)]
        for sparse in each.sparse_initializer:
            yield "sparse tensors", f"weight {sparse.values.name!r}"
    for code, where in codes:
        try:
            element_of_code(code)
        except TegulaError:
            yield f"elements of type {type_name(code)}", where
