"""The operator that each scalar op is. Where their meanings differ in any case, there is none."""

from xdsl.dialects import arith
from xdsl.ir import Operation

from ....dialects.ccuo.graph import Tensor
from ....dialects.tile.scalars import predicate_of
from ....support.ir.ir_types import element_of
from ....support.tensors.elements import BOOL, Element
from .terms import NoOperator

_SAME_NAME = ("sqrt", "exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "sin", "cos", "erf")
_OPERATORS = {
    **{f"math.{name}": name for name in (*_SAME_NAME, "floor", "ceil", "trunc", "atan2")},
    **{f"arith.{name}{kind}": name for name in ("add", "sub", "mul") for kind in "fi"},
    **{f"arith.{name}{kind}": name for name in ("div", "rem") for kind in ("f", "si", "ui")},
    **{f"arith.{x}{kind}": f"{x}imum" for x in ("max", "min") for kind in ("imumf", "si", "ui")},
    "arith.negf": "neg",
    "arith.floordivsi": "floor_div",
    "arith.shli": "shift_left",
    "arith.shrsi": "shift_right",
    "arith.shrui": "shift_right",
    "math.absf": "abs",
    "math.powf": "pow",
    "math.roundeven": "round",
}
_OF_TRUTHS_TOO = {
    "arith.andi": "bit_and",
    "arith.ori": "bit_or",
    "arith.xori": "bit_xor",
    "arith.select": "select",
}
_SIGNED_CASTS = ("extf", "truncf", "extsi", "trunci", "sitofp", "fptosi", "index_cast")
_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


def unsigned(x: Tensor) -> Tensor:
    """Values are signless, and so signed to `ccuo`."""
    return x if x.element == BOOL else x.cast(Element.named(f"ui{x.element.bits}"))


def _compare_floats(predicate: str, a: Tensor, b: Tensor) -> Tensor:
    relation = predicate[1:]
    if predicate in ("oeq", "une") or (predicate[0] == "o" and relation in _OPPOSITES):
        return a.compare(relation, b)
    if relation in _OPPOSITES:
        return ~a.compare(_OPPOSITES[relation], b)
    if predicate in ("uno", "ord"):
        has_nan = a.op("isnan") | b.op("isnan")
        return has_nan if predicate == "uno" else ~has_nan
    if predicate in ("one", "ueq"):
        differ = (a < b) | (a > b)
        return differ if predicate == "one" else ~differ
    raise NoOperator(f"no operator compares by '{predicate}'")


def _compare_integers(predicate: str, a: Tensor, b: Tensor) -> Tensor:
    a, b = map(unsigned, (a, b)) if predicate[0] == "u" else (a, b)
    return a.compare(predicate[-2:], b)


def as_operator(op: Operation, x: Tensor, *others: Tensor) -> Tensor:
    """`op`, applied to each element of operands that have one shape."""
    result, kind = element_of(op.results[0].type), op.name.removeprefix("arith.")
    has_truths = BOOL in {operand.element for operand in (x, *others)}
    if name := _OF_TRUTHS_TOO.get(op.name):
        return x.op(name, *others)
    if kind in ("extui", "uitofp"):
        return unsigned(x).cast(result)
    if isinstance(op, arith.CmpfOp):
        return _compare_floats(predicate_of(op), x, *others)
    if isinstance(op, arith.CmpiOp) and not has_truths:
        return _compare_integers(predicate_of(op), x, *others)
    if has_truths or result == BOOL:  # As a number, it is 0 or -1.
        raise NoOperator(f"no operator is '{op.name}' on i1")
    if kind in _SIGNED_CASTS:
        return x.cast(result)
    if kind == "bitcast":
        return x.op("bitcast", element=result)
    if (name := _OPERATORS.get(op.name)) is None:
        raise NoOperator(f"no operator is '{op.name}'")
    if kind.endswith("ui"):
        return unsigned(x).op(name, *map(unsigned, others)).cast(result)
    return x.op(name, *others)
