"""Lists the ONNX operators that can be imported."""

from dataclasses import dataclass, field
from typing import Any

import onnx

from ...support.errors import TegulaError
from .coverage import refuse_unsupported
from .node import CONVERTERS


@dataclass(frozen=True)
class Inventory:
    """The operators of one domain, in alphabetical order."""

    converted: list[str] = field(default_factory=list[str])
    expanded: list[str] = field(default_factory=list[str])
    """By the function that defines them."""
    missing: list[str] = field(default_factory=list[str])


def inventories() -> dict[str, Inventory]:
    """For each domain in which something is supported. The standard one is the empty string."""
    schemas = {f"{x.domain}.{x.name}".removeprefix("."): x for x in onnx.defs.get_all_schemas()}
    found: dict[str, Inventory] = {}
    for operator in sorted({*schemas, *CONVERTERS}):
        domain, _, name = operator.rpartition(".")
        own = found.setdefault(domain, Inventory())
        if operator in CONVERTERS:
            own.converted.append(name)
        else:
            (own.expanded if _expands(schemas[operator]) else own.missing).append(name)
    return {domain: own for domain, own in sorted(found.items()) if own.converted or own.expanded}


def _expands(schema: Any) -> bool:
    """A body that depends on the types of its inputs is trusted, if those can be tensors."""
    if not all(any(kind.startswith("tensor") for kind in port.types) for port in schema.inputs):
        return False
    nodes = [onnx.helper.make_node(schema.name, [], [], domain=schema.domain)]
    nodes += schema.function_body.node if schema.has_function else []
    opsets = {schema.domain: schema.since_version, "": onnx.defs.onnx_opset_version()}
    imports = [onnx.helper.make_opsetid(*opset) for opset in opsets.items()]
    model = onnx.ModelProto(graph=onnx.GraphProto(node=nodes), opset_import=imports)
    try:
        refuse_unsupported(model)
    except TegulaError:
        return False
    return True
