"""A contract as the schema of `torch.ops.ccuo.NAME`, and a call of that as a contract again."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, cast, get_type_hints

import numpy as np
import torch

from ...dialects.ccuo.contract import Contract, Draw
from ...dialects.ccuo.ops import contract_fields
from ...support.tensors.elements import Element, TensorSpec
from .tensors import element_of

NAMESPACE = "ccuo"

_TYPES: dict[object, str] = {
    int: "SymInt",
    tuple[int, ...]: "SymInt[]",
    float: "float",
    bool: "bool",
    str: "str",
    Element: "ScalarType",
}


def gives_list(contract: type[Contract]) -> bool:
    """Whether it is an operator of several results, however many those are in a given call."""
    sample, arrays = next(contract.samples(Draw(contract.elements[0], np.random.default_rng(0))))
    return isinstance(sample.infer([TensorSpec.of(array) for array in arrays]), tuple)


def schema_of(contract: type[Contract], *, as_list: bool) -> str:
    """Operands are positional, and attributes go by keyword."""
    operands = [f"Tensor[] {x[1:]}" if x[0] == "*" else f"Tensor {x}" for x in contract.operands]
    hints = get_type_hints(contract)
    attributes = [_parameter(x, _TYPES[hints[x.name]]) for x in dataclasses.fields(contract)]
    parameters = [*operands, "*", *attributes] if attributes else operands
    return f"({', '.join(parameters)}) -> {'Tensor[]' if as_list else 'Tensor'}"


def _parameter(field: dataclasses.Field[Any], kind: str) -> str:
    default: Any = field.default
    if default is dataclasses.MISSING:
        return f"{kind} {field.name}"
    if isinstance(default, Element) or default in (math.inf, -math.inf):
        return f"{kind}? {field.name}=None"  # A schema cannot spell these defaults.
    return f"{kind} {field.name}={list(default) if kind[-1] == ']' else default!r}"


def instance_of(contract: type[Contract], keywords: Mapping[str, Any]) -> Contract:
    given = {
        name: element_of(value) if isinstance(value, torch.dtype) else value
        for name, value in keywords.items()
        if value is not None
    }
    return contract(**contract_fields(given))


def operands_of(arguments: Sequence[Any]) -> list[Any]:
    """With a list of tensors spliced in."""
    lists = (cast(Any, x) if isinstance(x, list | tuple) else [x] for x in arguments)
    return [operand for each in lists for operand in each]
