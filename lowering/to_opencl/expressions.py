"""Expressions of C, with no more parentheses than a reader needs."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from ...support.maths.known_integers import KnownInteger
from ...support.tensors.elements import F32, F64, Element

INTEGER_TYPES = {
    "int": KnownInteger.of_width(32, is_signed=True),
    "uint": KnownInteger.of_width(32, is_signed=False),
    "long": KnownInteger.of_width(64, is_signed=True),
    "ulong": KnownInteger.of_width(64, is_signed=False),
}
"""Those that C computes in. An operator converts its operands to the later of their types."""

TRUTH = KnownInteger(0, 1)
_NO_INTEGER = KnownInteger(0, -1)


class Precedence(IntEnum):
    CONDITIONAL = 0
    BITS = 1
    LOGICAL = 2
    COMPARISON = 3
    SUM = 4
    PRODUCT = 5
    PREFIX = 6
    POSTFIX = 7
    NAME = 8  # Or a literal.


_PRECEDENCES = {
    operator: precedence
    for precedence, operators in (
        (Precedence.BITS, "& | ^ << >>"),
        (Precedence.LOGICAL, "&& ||"),
        (Precedence.COMPARISON, "== != < <= > >="),
        (Precedence.SUM, "+ -"),
        (Precedence.PRODUCT, "* / %"),
    )
    for operator in operators.split()
}


class Code(NamedTuple):
    """An expression with no side effect, and its type in C."""

    text: str
    type: str
    known: KnownInteger = _NO_INTEGER
    """What an integer's value in C may be."""
    precedence: Precedence = Precedence.NAME
    reads: bool = False
    """Whether it reads memory, so that it matters when it is evaluated."""

    def __str__(self) -> str:
        return self.text

    @property
    def is_float(self) -> bool:
        return self.type in ("float", "double")

    @property
    def promoted(self) -> str:
        """The type in which an operator takes it."""
        return self.type if self.is_float or self.type in INTEGER_TYPES else "int"

    @property
    def is_plain(self) -> bool:
        """Whether it costs nothing to repeat."""
        is_negative_literal = self.precedence == Precedence.PREFIX and self.text[1].isdigit()
        is_constant = is_negative_literal or self.known.constant is not None
        return is_constant or self.precedence == Precedence.NAME

    def within(self, least: int) -> str:
        """As the operand of an operator that needs this precedence."""
        return self.text if self.precedence >= least else f"({self.text})"


def stored_type(element: Element) -> str:
    """Narrow floats are only moved and converted, so C sees their bits."""
    if element in (F32, F64):
        return "float" if element == F32 else "double"
    return {1: "uchar", 2: "ushort", 4: "int", 8: "long"}[element.size]


def variable(text: str, type: str) -> Code:
    """Any value of that type."""
    if bits := {"bool": 1, "uchar": 8, "ushort": 16}.get(type):
        return Code(text, type, KnownInteger.of_width(bits, is_signed=False))
    return Code(text, type, INTEGER_TYPES.get(type, _NO_INTEGER))


def narrowest(*values: KnownInteger) -> str | None:
    """The first type that holds all these."""
    for type, whole in INTEGER_TYPES.items():
        if all(known.is_within(whole) for known in values):
            return type
    return None


def integer(number: int, type: str | None = None) -> Code:
    known = KnownInteger.exactly(number)
    type = type or narrowest(known)
    assert type is not None
    suffix = {"int": "", "uint": "u", "long": "L", "ulong": "UL"}[type]
    if number < 0:  # C has no negative literals, and so none for the least number of a type.
        is_least = number == INTEGER_TYPES[type].low
        text = f"({number + 1}{suffix} - 1)" if is_least else f"{number}{suffix}"
        return Code(text, type, known, Precedence.PREFIX)
    is_mask = number >= 1 << 16 and (number % 256 in (0, 255) or number > 1 << 31)
    return Code(f"{number:#x}{suffix}" if is_mask else f"{number}{suffix}", type, known)


def composed(
    text: str,
    precedence: Precedence,
    operands: Iterable[Code],
    type: str,
    known: KnownInteger | None = None,
) -> Code:
    """An integer that can have only one value is folded to that."""
    if known is not None and known.constant is not None:
        return integer(known.low, type if type in INTEGER_TYPES else None)
    known = known or INTEGER_TYPES.get(type, _NO_INTEGER)
    return Code(text, type, known, precedence, any(x.reads for x in operands))


def infix(a: Code, operator: str, b: Code, type: str, known: KnownInteger | None = None) -> Code:
    own = _PRECEDENCES[operator]
    if own == Precedence.BITS:
        left = right = Precedence.PREFIX
    elif own == Precedence.LOGICAL:
        other = "||" if operator == "&&" else "&&"
        left, right = own + (other in a.text), own + 1
    else:
        left, right = own + (own == Precedence.COMPARISON), own + 1
    return composed(f"{a.within(left)} {operator} {b.within(right)}", own, (a, b), type, known)


def prefix(operator: str, x: Code, type: str, known: KnownInteger | None = None) -> Code:
    least = Precedence.POSTFIX if operator == "-" else Precedence.PREFIX
    return composed(f"{operator}{x.within(least)}", Precedence.PREFIX, [x], type, known)


def negation(condition: Code) -> Code:
    known = KnownInteger.exactly(1).minus(condition.known)
    return prefix("!", condition, "int", known)


def call(function: str, *operands: Code, type: str, known: KnownInteger | None = None) -> Code:
    text = f"{function}({', '.join(x.text for x in operands)})"
    return composed(text, Precedence.POSTFIX, operands, type, known)


def conditional(condition: Code, a: Code, b: Code, type: str, known: KnownInteger | None) -> Code:
    operands = condition, a, b
    text = "{} ? {} : {}".format(*(x.within(Precedence.LOGICAL) for x in operands))
    return composed(text, Precedence.CONDITIONAL, operands, type, known)


def cast(x: Code, type: str) -> Code:
    """To a float, or from one integer to another, which wraps around."""
    if x.type == type:
        return x
    known = x.known.wrapped_into(INTEGER_TYPES[type]) if type in INTEGER_TYPES else None
    return prefix(f"({type})", x, type, known)


def operand_of(type: str, x: Code) -> Code:
    """Like `cast`, for an operator, which promotes what is narrower than `int`."""
    return x if x.promoted == type else cast(x, type)
