"""The contracts as plain data, in the form that `specification.schema.json` describes."""

import dataclasses
import inspect
import math
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Block

from ...support.corrections.printer import to_text
from ...support.ir.ir_types import tensor_type
from ...support.python.annotations import fields_of
from ...support.storage.versions import SCHEMA_VERSION
from ...support.tensors.elements import Element, TensorSpec
from .composite import Composite
from .contract import Anchor, Contract, Draw, Fusion, Inlinable, Layout, Sample
from .graph import Graph
from .ops import OperatorOp, build

SCHEMA_FILE = Path(__file__).with_suffix(".schema.json")

Facts: TypeAlias = dict[str, Any]

_TYPE_NAMES = {tuple[int, ...]: "ints", Element: "element"}


def specification(contracts: Iterable[type[Contract]]) -> Facts:
    grouped = families(contracts)
    return {
        "schema_version": SCHEMA_VERSION,
        "dialect": "ccuo",
        "fusion_classes": {each.name.lower(): each.value for each in Fusion},
        "layouts": {each.name.lower(): each.value for each in Layout},
        "families": {family_of(members[0]): title for title, members in grouped},
        "operators": [facts_of(contract) for _, members in grouped for contract in members],
    }


def families(contracts: Iterable[type[Contract]]) -> list[tuple[str, list[type[Contract]]]]:
    """Each family's title and members, by name. Those of extensions come last."""
    by_module: dict[str, list[type[Contract]]] = {}
    for contract in sorted(contracts, key=lambda contract: contract.name):
        by_module.setdefault(contract.__module__, []).append(contract)
    order = sorted(by_module, key=lambda name: (not name.startswith(f"{__package__}."), name))
    return [(_title(module), by_module[module]) for module in order]


def family_of(contract: type[Contract]) -> str:
    return contract.__module__.removeprefix(f"{__package__}.operators.")


def _title(module: str) -> str:
    text = sys.modules[module].__doc__ if module in sys.modules else None
    return _first_sentence(text or module).removesuffix(".")


def meaning_of(contract: type[Contract]) -> str:
    written = inspect.cleandoc(contract.__doc__ or "")
    return "" if written.startswith(f"{contract.__name__}(") else written  # By `dataclass`.


def summary_of(contract: type[Contract]) -> str:
    return _first_sentence(meaning_of(contract))


def _first_sentence(text: str) -> str:
    paragraph = " ".join(text.strip().partition("\n\n")[0].split())
    return re.split(r"(?<=[^.]\.) ", paragraph)[0]


def facts_of(contract: type[Contract]) -> Facts:
    samples = list(contract.samples(Draw(contract.elements[0], np.random.default_rng(0))))
    operands = [name.removeprefix("*") for name in contract.operands]
    return {
        "name": contract.name,
        "family": family_of(contract),
        "summary": summary_of(contract),
        "meaning": meaning_of(contract),
        "operands": [
            {"name": name, "variadic": name not in contract.operands} for name in operands
        ],
        "attributes": [_attribute(name, *field) for name, field in fields_of(contract).items()],
        "typed_operand": operands[contract.typed_operand] if operands else None,
        "elements": [element.name for element in contract.elements],
        "commutative": contract.commutative,
        "fusion": contract.fusion.name.lower(),
        "layout": contract.layout.name.lower(),
        "static_axes": dict(contract.static_axes),
        "tolerance": {
            "relative": contract.tolerance.relative,
            "absolute": contract.tolerance.absolute,
            "depends_on_operands": contract.error_bound is not Contract.error_bound,
        },
        "floors": {str(element): share for element, share in contract.floors.items()},
        "primitive": not issubclass(contract, Composite),
        "has_kernel": issubclass(contract, Anchor | Inlinable),
        "decomposes_into": sorted({name for sample in samples for name in _ingredients(sample)}),
        "example": _example(samples),
    }


def _attribute(name: str, kind: Any, default: Any) -> Facts:
    facts: Facts = {"name": name, "type": _TYPE_NAMES.get(kind) or kind.__name__}
    facts["in_result_type"] = name in ("shape", "element")
    if default is dataclasses.MISSING:
        return facts
    if kind is Element or (kind is float and not math.isfinite(default)):
        return facts | {"default": str(default)}
    return facts | {"default": list(default) if kind == tuple[int, ...] else default}


def _arguments(sample: Sample) -> Block:
    return Block(arg_types=[tensor_type(TensorSpec.of(array)) for array in sample[1]])


def _ingredients(sample: Sample) -> set[str]:
    """Results without elements are folded, and so never decomposed."""
    contract, operands = sample
    results = contract.results([TensorSpec.of(array) for array in operands])
    if not (isinstance(contract, Composite) and any(result.count for result in results)):
        return set()
    graph = Graph((block := _arguments(sample)).add_op)
    contract.decompose([graph.tensor(argument) for argument in block.args])
    return {op.CONTRACT.name for op in block.walk() if isinstance(op, OperatorOp)}


def _example(samples: Sequence[Sample]) -> str | None:
    """The first sample that is neither empty nor all scalars, as a line of IR."""
    if not samples:
        return None
    sizes = ([array.size for array in operands] for _, operands in samples)
    typical = (i for i, own in enumerate(sizes) if min(own, default=0) > 0 and max(own) > 1)
    contract, _ = sample = samples[next(typical, 0)]
    block = _arguments(sample)
    op = build(contract, block.args)
    for position, argument in enumerate(block.args):
        name = contract.operands[min(position, len(contract.operands) - 1)]
        argument.name_hint = name.removeprefix("*")
    for result in op.results:
        result.name_hint = "out"
    return to_text(op).strip()
