"""The ops, properties and element types of vector IR, from their names. xDSL makes them slowly."""

import functools
from collections.abc import Mapping
from typing import TypeAlias

from xdsl.dialects import arith, builtin, vector
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Operation

from ...dialects.vector.ops import DIALECT_NAMES, dialect_named, op_class
from ...dialects.vector.values import INDEX
from ...support.errors import TegulaError, suggestion, unknown
from ...support.tensors.elements import Element

Properties: TypeAlias = Mapping[str, Attribute]
NONE: Properties = {}
CONTRACT: Properties = {"fastmath": arith.FastMathFlagsAttr([FastMathFlag.ALLOW_CONTRACT])}
_REASSOCIATE = {"fastmath": arith.FastMathFlagsAttr([FastMathFlag.REASSOC])}


@functools.cache
def comparison(predicate: str, is_float: bool) -> Properties:
    names = arith.CMPF_COMPARISON_OPERATIONS if is_float else arith.CMPI_COMPARISON_OPERATIONS
    if predicate not in names:
        raise unknown(f"comparison of {'floats' if is_float else 'integers'}", predicate, names)
    return {"predicate": builtin.IntegerAttr(names.index(predicate), 64)}


@functools.cache
def reduction(kind: str, is_float: bool) -> Properties:
    if kind not in (names := [flag.value for flag in vector.CombiningKindFlag]):
        raise unknown("kind of reduction", kind, names)
    combining = vector.CombiningKindAttr(vector.CombiningKindFlag(kind))
    return {"kind": combining, **(_REASSOCIATE if is_float else {})}


@functools.cache
def op_named(name: str) -> type[Operation]:
    dialect = name.partition(".")[0]
    known = (
        [op.name for op in dialect_named(dialect).operations] if dialect in DIALECT_NAMES else []
    )
    if name not in known:
        raise TegulaError(f"unknown op of vector IR '{name}'{suggestion(name, known)}")
    return op_class(name)


def as_element(element: Element | str) -> Element:
    if isinstance(element, Element):
        return element
    return INDEX if element == INDEX.name else Element.named(element)


def bits_of(element: Element) -> Element:
    """The signless integer that is as large in memory."""
    return Element.named(f"i{8 * element.size}")
