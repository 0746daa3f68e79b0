"""Dot products of signed bytes and a weight's unsigned codes, which are unpacked on the way.

Most forms take several machine instructions. The rows of a microkernel read the same codes, so LLVM
unpacks them once for all.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from xdsl.dialects import func

from ...dialects.ccuo.operators.blockwise_int8 import WORD_BYTES, nibble_products
from ...dialects.tile import dsl
from ...dialects.tile.instructions.record import Form, Instruction
from ...support.tensors.elements import I8, I16, I32, U8, Element, TensorSpec
from .instructions import (
    I16_INTRINSICS,
    SDOT,
    VECTOR_OPS_PER_CYCLE,
    VPDPBUSD,
    Intrinsic,
)

if TYPE_CHECKING:
    from ...lowering.to_llvm.intrinsics import Emitter, Vector, Window

_Step: TypeAlias = "Callable[[Emitter, list[Vector], Vector, Vector], Vector]"
"""Gives the new `c`, from each word of `a` in all lanes, the words of `b`, and `c`."""

_EXAMPLE_LANES = 16
_LOW_NIBBLES, _TOP_BIT = 0x0F0F0F0F, -0x80
_PMADDUBSW = {
    "avx512bw": "llvm.x86.avx512.pmaddubs.w.512",
    "avx2": "llvm.x86.avx2.pmadd.ub.sw",
    "sse2": "llvm.x86.ssse3.pmadd.ub.sw.128",
}
_PMADDWD = [each for each in I16_INTRINSICS if each.additions]


def _lower(step: _Step, lanes: int, code: Emitter, a: Window, b: Window, c: Window) -> None:
    (extent,), (depth,) = c.shape, a.shape
    starts = range(0, depth, WORD_BYTES // Element.named(a.element).size)
    words = [a.load(at=start, element="i32").broadcast(lanes) for start in starts]
    for first in range(0, extent, lanes):
        count = min(lanes, extent - first)
        operands = b.load(count, first * WORD_BYTES, "ui32"), c.load(count, first)
        result = step(code, words, *(x.shuffle(range(lanes)) for x in operands))
        c.store(result.shuffle(range(count)), first)


def _form(hardware: str, lanes: int, step: _Step, operations: int, temporaries: int) -> Form:
    rate = VECTOR_OPS_PER_CYCLE * lanes * WORD_BYTES / operations
    return Form(hardware, partial(_lower, step, lanes), rate=rate, temporaries=temporaries)


def _nibbles(b: Vector) -> list[Vector]:
    return [b & _LOW_NIBBLES, b >> 4 & _LOW_NIBBLES]


def _nibbles_by_dot(dot: Intrinsic) -> Form:
    """A nibble is the same number with a sign and without, so any dot product of bytes will do."""

    def step(code: Emitter, a: list[Vector], b: Vector, c: Vector) -> Vector:
        for word, codes in zip(a, _nibbles(b), strict=True):
            c = dot.multiply_add(code, word, codes, c)
        return c

    return _form(dot.feature, dot.lanes, step, operations=2, temporaries=1)


def _nibbles_by_pairs(pmaddwd: Intrinsic) -> Form:
    """`pmaddubsw` saturates at 2^15, which no four products with nibbles reach."""
    halves = 2 * pmaddwd.lanes

    def step(code: Emitter, a: list[Vector], b: Vector, c: Vector) -> Vector:
        multiply = partial(code.call, _PMADDUBSW[pmaddwd.feature], returns=f"{halves}xi16")
        pairs = zip(_nibbles(b), a, strict=True)
        low, high = (multiply(codes.bitcast("i8"), word.bitcast("i8")) for codes, word in pairs)
        return pmaddwd.multiply_add(code, low + high, code.constant([1] * halves, "i16"), c)

    hardware = "ssse3" if pmaddwd.feature == "sse2" else pmaddwd.feature
    return _form(hardware, pmaddwd.lanes, step, operations=5, temporaries=4)


def _widened_bytes(pmaddwd: Intrinsic) -> Form:
    """Each half of a word of codes is shuffled apart, with zeros between."""
    size = pmaddwd.lanes * WORD_BYTES

    def step(code: Emitter, a: list[Vector], b: Vector, c: Vector) -> Vector:
        zeros = code.constant([0] * size, "ui8")
        for half, word in enumerate(a):
            firsts = range(2 * half, size, WORD_BYTES)
            order = [lane for first in firsts for lane in (first, size, first + 1, size)]
            c = pmaddwd.multiply_add(code, word, b.bitcast("ui8").shuffle(order, zeros), c)
        return c

    return _form(pmaddwd.feature, pmaddwd.lanes, step, operations=4, temporaries=3)


def _bytes_by_signed_dot(code: Emitter, a: list[Vector], b: Vector, c: Vector) -> Vector:
    """A code is its top bit flipped, less -128."""
    flip = code.constant([_TOP_BIT] * SDOT.lanes * WORD_BYTES, "i8")
    excess = SDOT.multiply_add(code, a[0], flip, code.constant([0] * SDOT.lanes, "i32"))
    return SDOT.multiply_add(code, a[0], b.bitcast("i8") ^ flip, c - excess)


def _meaning(a: TensorSpec) -> func.FuncOp:
    """Two elements of `a` for each byte meet its nibbles."""

    def dot(a: dsl.Buffer, b: dsl.Buffer, c: dsl.Buffer) -> None:
        for j, k in dsl.grid("jk", b.shape):
            if a.shape == (WORD_BYTES,):
                c.update(j, "add", a[k].to(I32) * b[j, k].to(I32))
            else:
                c.update(j, "add", nibble_products(a[k], a[WORD_BYTES + k], b[j, k]))

    specs = a, TensorSpec((_EXAMPLE_LANES, WORD_BYTES), U8), TensorSpec((_EXAMPLE_LANES,), I32)
    return dsl.trace("dot", dot, list(zip("abc", specs, strict=True)))


def _dot(name: str, depth: int, element: Element, forms: list[Form]) -> Instruction:
    meaning = partial(_meaning, TensorSpec((depth,), element))
    return Instruction(name, meaning, forms, open_loops=["j"])


_NIBBLE_FORMS = [*map(_nibbles_by_dot, [*VPDPBUSD, SDOT]), *map(_nibbles_by_pairs, _PMADDWD)]
_FLIPPED = _form(SDOT.feature, SDOT.lanes, _bytes_by_signed_dot, operations=2, temporaries=2)

DOT_I8_UI4 = _dot("dot.i8.ui4", 2 * WORD_BYTES, I8, _NIBBLE_FORMS)
DOT_I8_UI8_FLIPPED = _dot("dot.i8.ui8.flipped", WORD_BYTES, I8, [_FLIPPED])
DOT_I16_UI8 = _dot("dot.i16.ui8", WORD_BYTES, I16, list(map(_widened_bytes, _PMADDWD)))

INSTRUCTIONS = DOT_I8_UI4, DOT_I8_UI8_FLIPPED, DOT_I16_UI8
