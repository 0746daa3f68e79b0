"""The scalar functions of which linalg's named ops are made, under MLIR's names for them."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IndexType, IntegerType, i1
from xdsl.ir import Attribute, Block, SSAValue

from ...support.errors import TegulaError
from ..vector.ops import op_class

UNARY = {
    **{name: f"math.{name}" for name in ("ceil", "erf", "exp", "floor", "log", "round")},
    **{name: f"math.{name}" for name in ("rsqrt", "sqrt", "tanh")},
    "abs": "math.absf",
    "negf": "arith.negf",
}
BINARY: dict[str, tuple[str | None, str | None, str | None]] = {
    # On floats, on integers, and on `i1`.
    "add": ("arith.addf", "arith.addi", "arith.ori"),
    "sub": ("arith.subf", "arith.subi", None),
    "mul": ("arith.mulf", "arith.muli", "arith.andi"),
    "div": ("arith.divf", "arith.divsi", None),
    "div_unsigned": (None, "arith.divui", None),
    "max_signed": ("arith.maximumf", "arith.maxsi", "arith.maxsi"),
    "min_signed": ("arith.minimumf", "arith.minsi", "arith.minsi"),
    "max_unsigned": ("arith.maximumf", "arith.maxui", "arith.maxui"),
    "min_unsigned": ("arith.minimumf", "arith.minui", "arith.minui"),
    "powf": ("math.powf", None, None),
}


class Payload:
    """Writes the body of a named op, whose last argument is the element of its output."""

    def __init__(self, types: Sequence[Attribute], *, is_signed: bool) -> None:
        self.block, self._is_signed = Block(arg_types=types), is_signed
        self.element = types[-1]

    def _op(self, name: str, type: Attribute, *operands: SSAValue) -> SSAValue:
        self.block.add_op(op := op_class(name).create(operands=operands, result_types=[type]))
        return op.results[0]

    def apply(self, function: str, *operands: SSAValue) -> SSAValue:
        x, type = operands[0], operands[-1].type
        is_float, name = isinstance(type, AnyFloat), None
        if function == "select":
            name = "arith.select"
        elif function in BINARY and x.type == type:
            name = BINARY[function][0 if is_float else 2 if type == i1 else 1]
        elif is_float and function == "square":
            return self.apply("mul", x, x)
        elif isinstance(type, AnyFloat) and function == "reciprocal":
            self.block.add_op(one := arith.ConstantOp(FloatAttr(1.0, type)))
            return self.apply("div", one.result, x)
        elif is_float:
            name = UNARY.get(function)
        if name is None:
            types = " and ".join(str(operand.type) for operand in operands)
            raise TegulaError(f"linalg has no function '{function}' of {types}")
        return self._op(name, type, *operands)

    def cast(self, value: SSAValue) -> SSAValue:
        """To the output's type."""
        source, target, sign = value.type, self.element, "si" if self._is_signed else "ui"
        if source == target:
            return value
        if isinstance(source, AnyFloat) != isinstance(target, AnyFloat):
            name = f"fpto{sign}" if isinstance(source, AnyFloat) else f"{sign}tofp"
        elif IndexType() in (source, target):
            name = "index_cast"
        elif isinstance(source, AnyFloat):
            name = "extf" if _bits(source) < _bits(target) else "truncf"
        else:
            name = f"ext{sign}" if _bits(source) < _bits(target) else "trunci"
        return self._op(f"arith.{name}", target, value)


def _bits(type: Any) -> int:
    if not isinstance(type, AnyFloat | IntegerType):
        raise TegulaError(f"elements of type {type} are not supported")
    return type.bitwidth
