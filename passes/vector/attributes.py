"""The properties and element types of vector IR, from their names. xDSL makes them slowly."""

import functools
from collections.abc import Mapping
from typing import TypeAlias

from xdsl.dialects import arith, builtin, vector
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute

from ...dialects.vector.values import INDEX
from ...support.errors import unknown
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


def as_element(element: Element | str) -> Element:
    if isinstance(element, Element):
        return element
    return INDEX if element == INDEX.name else Element.named(element)


def bits_of(element: Element) -> Element:
    """The signless integer that is as large in memory."""
    return Element.named(f"i{8 * element.size}")
