"""The NPUs' matrix products. A device's file has the measured figures, which a user may change."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from xdsl.dialects import func

from ...dialects.tile import dsl
from ...dialects.tile.instructions.meaning import WindowLayout
from ...dialects.tile.instructions.record import Form, Instruction, Operand
from ...support.devices.npu import Npu, listed_name
from ...support.tensors.elements import BF16, F32, I8, I32, U8, Element, TensorSpec
from ..cpu.instructions import I16_INTRINSICS, Intrinsic

if TYPE_CHECKING:
    from ...lowering.to_llvm.intrinsics import Emitter, Window

_EXAMPLE_SIDE = 8


def _meaning(left: Element, right: Element, accumulator: Element) -> func.FuncOp:
    def mac(a: dsl.Buffer, b: dsl.Buffer, c: dsl.Buffer) -> None:
        for i, k, j in dsl.grid("ikj", [_EXAMPLE_SIDE] * 3):
            c.update((i, j), "add", a[i, k].to(accumulator) * b[k, j].to(accumulator))

    shape = _EXAMPLE_SIDE, _EXAMPLE_SIDE
    specs = [TensorSpec(shape, element) for element in (left, right, accumulator)]
    return dsl.trace("mac", mac, list(zip("abc", specs, strict=True)))


def _on_the_array(name: str) -> Form:
    """A device offers each instruction that its file lists, in the one shape that it gives."""

    def rate(npu: Npu) -> float:
        return next(each.macs_per_cycle for each in npu.instructions if each.name == name)

    return Form(name, rate=rate)


def _on_the_host(dot: Intrinsic) -> Form:
    """`mac.i8` as dot products of pairs of 16 bits. The simulator spends most of its time here."""

    def fits(a: WindowLayout, b: WindowLayout, c: WindowLayout) -> bool:
        depth, columns = b.shape
        return a.is_dense and b.is_dense and c.is_dense and depth % 2 == 0 and columns == dot.lanes

    def lower(code: Emitter, a: Window, b: Window, c: Window) -> None:
        (rows, depth), columns = a.shape, dot.lanes
        # By way of memory, from which a word is broadcast for nothing.
        wide = code.spill(a.load(rows * depth).cast("i16"))
        block, steps = b.load(depth * columns), range(0, depth, 2)
        orders = ([(k + x) * columns + j for j in range(columns) for x in (0, 1)] for k in steps)
        pairs = [block.shuffle(order).cast("i16") for order in orders]
        for i in range(rows):
            accumulator = c.load(columns, i * columns)
            for k, pair in zip(steps, pairs, strict=True):
                word = wide.load(1, i * depth + k, "i32").broadcast(columns)
                accumulator = dot.multiply_add(code, word, pair, accumulator)
            c.store(accumulator, i * columns)

    return Form(dot.feature, lower, rate=dot.rate, fits=fits)


def _mac(
    name: str, left: Element, right: Element, accumulator: Element, *others: Form
) -> Instruction:
    return Instruction(
        name,
        partial(_meaning, left, right, accumulator),
        [_on_the_array(listed_name(name)), *others],
        operands=[Operand(strided=(0, 1))] * 3,
        open_loops=["i", "k", "j"],
    )


INSTRUCTIONS = (
    _mac("mac.i8", I8, I8, I32, *map(_on_the_host, I16_INTRINSICS)),
    _mac("mac.ui8.i8", U8, I8, I32),
    _mac("mac.i8.ui8", I8, U8, I32),
    _mac("mac.ui8", U8, U8, I32),
    _mac("mac.bf16", BF16, BF16, F32),
    _mac("mac.bf16.bfp16", BF16, BF16, F32),
    # `loop-round-to-bfp16` writes and marks this nest. Its time is in the rate of the product.
    Instruction("round.bfp16", None, [Form("mac.bf16.bfp16", rate=float("inf"))]),
)
