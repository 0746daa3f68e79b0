"""Intel's AMX: eight tile registers, each of 16 rows of 16 words, and their products.

A word is an accumulator, or a group of factors that are neighbours along K. The facts are from
Intel's Software Developer's Manual, and the timings from its Optimization Reference Manual.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from xdsl.dialects import func

from ...dialects.tile import dsl
from ...dialects.tile.instructions.record import Form, Instruction, Operand, Registers
from ...support.tensors.elements import BF16, F32, I8, I32, U8, Element, TensorSpec

if TYPE_CHECKING:
    from ...lowering.to_llvm.intrinsics import Emitter, Vector, Window

SIDE = 16  # The rows of a tile, and the words of a row.
_WORD_BYTES, _COUNT = 4, 8
_ROW_BYTES = SIDE * _WORD_BYTES
_PRODUCT_CYCLES, _LOAD_CYCLES, _STORE_CYCLES = 16, 8, 16  # Between one and the next.


def _configure(code: Emitter) -> None:
    """Palette 1, with every tile at its largest. Its table has room for 16 tiles."""
    unused = 16 - _COUNT
    header = [1, *[0] * 15]
    widths = [_ROW_BYTES, 0] * _COUNT + [0, 0] * unused
    heights = [SIDE] * _COUNT + [0] * unused
    table = code.spill(code.constant([*header, *widths, *heights], "ui8"))
    code.call("llvm.x86.ldtilecfg", table.address())


def _release(code: Emitter) -> None:
    """The system then need not save the tiles at each switch of threads."""
    code.call("llvm.x86.tilerelease")


def _tile(code: Emitter, window: Window) -> Vector:
    assert window.register is not None
    return code.constant(window.register, "i8")


def _rows(code: Emitter, window: Window) -> tuple[Vector, Vector]:
    stride = window.strides[0] * Element.named(window.element).size
    return window.address(), code.constant(stride, "i64")


def _load(intrinsic: str, code: Emitter, source: Window, to: Window) -> None:
    code.call(f"llvm.x86.{intrinsic}", _tile(code, to), *_rows(code, source))


def _store(code: Emitter, source: Window, to: Window) -> None:
    code.call("llvm.x86.tilestored64", _tile(code, source), *_rows(code, to))


def _zero(code: Emitter, c: Window) -> None:
    code.call("llvm.x86.tilezero", _tile(code, c))


def _multiply(mnemonic: str, code: Emitter, a: Window, b: Window, c: Window) -> None:
    code.call(f"llvm.x86.{mnemonic}", _tile(code, c), _tile(code, a), _tile(code, b))


def _spec(element: Element) -> TensorSpec:
    group = _WORD_BYTES // element.size
    return TensorSpec((SIDE, SIDE, group) if group > 1 else (SIDE, SIDE), element)


def _traced(body: Callable[..., None], **elements: Element) -> func.FuncOp:
    return dsl.trace(body.__name__, body, [(name, _spec(x)) for name, x in elements.items()])


def _copy(source: dsl.Buffer, to: dsl.Buffer) -> None:
    for index in dsl.points(to.shape):
        to[index] = source[index]


def _fill(c: dsl.Buffer) -> None:
    for index in dsl.points(c.shape):
        c[index] = 0


def _product(a: dsl.Buffer, b: dsl.Buffer, c: dsl.Buffer) -> None:
    """In this order its loops make fair vector code, for a CPU without AMX."""
    element = c.spec.element
    for k, g, i, j in dsl.grid("kgij", (SIDE, a.shape[2], SIDE, SIDE)):
        c.update((i, j), "add", a[i, k, g].to(element) * b[k, j, g].to(element))


TILES = Registers(
    "amx.tile",
    _COUNT,
    SIDE * _ROW_BYTES,
    setup=Instruction("amx.configure", None, [Form("amx-tile", _configure)]),
    teardown=Instruction("amx.release", None, [Form("amx-tile", _release)]),
)
_IN_TILE, _IN_ROWS = Operand(TILES), Operand(strided=[0])


def _load_of(element: Element, name: str, intrinsic: str) -> Instruction:
    form = Form("amx-tile", partial(_load, intrinsic), rate=_spec(element).count / _LOAD_CYCLES)
    meaning = partial(_traced, _copy, source=element, to=element)
    return Instruction(f"amx.{name}.{element}", meaning, [form], operands=[_IN_ROWS, _IN_TILE])


def _store_of(element: Element) -> Instruction:
    form = Form("amx-tile", _store, rate=_spec(element).count / _STORE_CYCLES)
    meaning = partial(_traced, _copy, source=element, to=element)
    return Instruction(f"amx.store.{element}", meaning, [form], operands=[_IN_TILE, _IN_ROWS])


def _zero_of(element: Element) -> Instruction:
    form = Form("amx-tile", _zero, rate=_spec(element).count)
    meaning = partial(_traced, _fill, c=element)
    return Instruction(f"amx.zero.{element}", meaning, [form], operands=[_IN_TILE])


_LOADS = {element: _load_of(element, "load", "tileloadd64") for element in (BF16, I8, F32, I32)}
_STREAMS = {element: _load_of(element, "stream", "tileloaddt164") for element in (BF16, I8)}
_STORES = {element: _store_of(element) for element in (F32, I32)}
_ZEROS = {element: _zero_of(element) for element in (F32, I32)}


@dataclass(frozen=True)
class TileUnit:
    """The instructions with which a microkernel multiplies one kind of factors in tiles."""

    factor: Element
    product: Instruction
    load_factor: Instruction
    stream_factor: Instruction
    """The same, with the hint that L1 should keep other data instead."""
    load: Instruction
    store: Instruction
    zero: Instruction

    @property
    def group(self) -> int:
        return _WORD_BYTES // self.factor.size

    @property
    def depth(self) -> int:
        """How much of K one product takes."""
        return SIDE * self.group


def _unit(name: str, a: Element, b: Element, mnemonic: str) -> TileUnit:
    feature, c = ("amx-bf16", F32) if a.is_float else ("amx-int8", I32)
    rate = SIDE * _spec(a).count / _PRODUCT_CYCLES
    form = Form(f"amx-tile {feature}", partial(_multiply, mnemonic), rate=rate)
    meaning = partial(_traced, _product, a=a, b=b, c=c)
    product = Instruction(name, meaning, [form], operands=[_IN_TILE] * 3)
    factor_loads = _LOADS[a.signless], _STREAMS[a.signless]
    return TileUnit(a.signless, product, *factor_loads, _LOADS[c], _STORES[c], _ZEROS[c])


UNITS = {
    (BF16, BF16, F32): _unit("amx.dot.bf16", BF16, BF16, "tdpbf16ps"),
    (I8, I8, I32): _unit("amx.dot.i8", I8, I8, "tdpbssd"),
    (I8, U8, I32): _unit("amx.dot.i8.ui8", I8, U8, "tdpbsud"),
    (U8, I8, I32): _unit("amx.dot.ui8.i8", U8, I8, "tdpbusd"),
    (U8, U8, I32): _unit("amx.dot.ui8", U8, U8, "tdpbuud"),
}
"""By the types of A, of B and of the accumulator."""

INSTRUCTIONS = (
    *(unit.product for unit in UNITS.values()),
    *_LOADS.values(),
    *_STREAMS.values(),
    *_STORES.values(),
    *_ZEROS.values(),
)
