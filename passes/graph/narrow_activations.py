"""Keeps activations in bf16 from one layer to the next, once the layers round their operands.

A rounding moves back to where its number is computed, so that it joins that kernel's final store.
What else reads an image there takes the rounded one too, and the wide one is never stored.
"""

import math
from collections.abc import Callable, Container, Iterable
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.transforms.dead_code_elimination import region_dce

from ...dialects.ccuo.contract import Elementwise
from ...dialects.ccuo.operators.arithmetic import Add
from ...dialects.ccuo.operators.borders import Pad
from ...dialects.ccuo.operators.casts import Cast
from ...dialects.ccuo.operators.channel_norms import Batchnorm
from ...dialects.ccuo.operators.convolution import Conv
from ...dialects.ccuo.operators.global_pooling import GlobalPool
from ...dialects.ccuo.operators.int8 import Int8Conv
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.operators.patches import SlidingWindows
from ...dialects.ccuo.operators.pooling import MaxPool
from ...dialects.ccuo.operators.reductions import Reduce
from ...dialects.ccuo.operators.shape import Concat, Reshape, Slice, Transpose
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import DEVICE, target_cpu
from ...support.ir.ir_types import spec_of
from ...support.tensors.elements import BF16, F32
from .editing import graph_before, user_count
from .layers import outside_fusions
from .narrowing import to_bf16
from .nests import reduces_windows

_IMAGE_RANK = 4


def _is_rounding(op: Operation) -> bool:
    """As `narrowing` writes it."""
    if not (isinstance(op, OperatorOp) and isinstance(cast := op.contract, Cast)):
        return False
    return op.operand_specs[0].element == F32 and replace(cast, flushes=False) == to_bf16(F32)


def _only_selects(op: OperatorOp) -> bool:
    """Then it gives the same whether its operands are rounded, or its result."""
    if op.annotations or len(op.results) > 1:
        return False
    if isinstance(pad := op.contract, Pad):
        return pad.value in (0, -math.inf)
    if isinstance(reduce := op.contract, Reduce):
        return reduce.combiner == "max" and reduces_windows(op)
    return op.CONTRACT in (Concat, MaxPool, Reshape, Slice, SlidingWindows, Transpose)


def _images(ops: list[OperatorOp]) -> set[SSAValue]:
    """The results of convolutions, and what follows from those without a change of axes."""
    found = set[SSAValue]()
    for op in ops:
        follows = op.CONTRACT not in (Reshape, Transpose) and not found.isdisjoint(op.operands)
        if follows or op.CONTRACT in (Conv, Int8Conv):
            found.update(x for x in op.results if spec_of(x).rank == op.operand_specs[0].rank)
    return found


def _lowered_images(ops: list[OperatorOp]) -> set[SSAValue]:
    """Once convolutions are matmuls: what follows from windows, and has an image's axes."""
    reached = set[SSAValue]()
    for op in ops:
        if op.CONTRACT is SlidingWindows or not reached.isdisjoint(op.operands):
            reached.update(op.results)
    return {x for x in reached if spec_of(x).rank >= _IMAGE_RANK}


def _in_final_store(x: SSAValue, images: set[SSAValue]) -> list[OperatorOp]:
    """The operators that lead to x element by element, last first, with no other user between."""
    found, waiting = list[OperatorOp](), [x]
    while waiting:
        if isinstance(op := waiting.pop().owner, OperatorOp):
            found.append(op)
            if issubclass(op.CONTRACT, Elementwise | Batchnorm):
                waiting += {y: None for y in op.operands if y in images and user_count(y) == 1}
    return found


class _Narrower:
    """`convolutions` are the last ops of those, and `cast` is how numbers are rounded."""

    def __init__(
        self,
        ops: list[OperatorOp],
        images: set[SSAValue],
        convolutions: Container[Operation],
        cast: Cast,
        is_kept: Callable[[Operation], bool],
    ) -> None:
        self._images, self._convolutions, self._is_kept = images, convolutions, is_kept
        self._position = {op: position for position, op in enumerate(ops)}
        self._cast, self._waiting = cast, list[SSAValue]()

    def run(self, rounded: Iterable[SSAValue]) -> None:
        self._waiting += dict.fromkeys(rounded)
        while self._waiting:
            x = self._waiting.pop()
            if not (rounding := self._one_rounding(x)):
                continue
            if x in self._images and self._share(x, rounding):
                self._round_shortcuts(x)
            if user_count(x) == 1 and isinstance(op := x.owner, OperatorOp) and _only_selects(op):
                self._round_before(op, rounding)

    def round_pooled(self, op: OperatorOp) -> None:
        """A last convolution then stores its image as the others do, and shares their code."""
        x = image = op.operands[0]
        if isinstance(view := x.owner, OperatorOp) and view.CONTRACT is Reshape:
            image = x if x in self._images else view.operands[0]
        if self._convolution_of(image) and user_count(x) == 1 and spec_of(x).element == F32:
            _read_widened(op, x, self._rounded_at_once(x))

    def _rounded_at_once(self, x: SSAValue) -> SSAValue:
        owner = x.owner
        following = owner.first_op if isinstance(owner, Block) else owner.next_op
        assert following is not None
        graph = graph_before(following)
        graph.location = graph.location if isinstance(owner, Block) else owner.location
        return graph.tensor(x).apply(self._cast).value

    def _one_rounding(self, x: SSAValue) -> SSAValue | None:
        """In place of those that each of its layers has."""
        if not (olds := [use.operation for use in x.uses if _is_rounding(use.operation)]):
            return None
        new = self._rounded_at_once(x)
        for old in olds:
            Rewriter.replace_op(old, [], [new])
        return new

    def _share(self, x: SSAValue, rounding: SSAValue) -> bool:
        """If all other users can widen it in their loads, as a residual sum does."""
        others = {use.operation for use in x.uses} - {rounding.owner}
        if not all(self._may_widen(op) for op in others):
            return False
        for op in others:
            _read_widened(op, x, rounding)
        return True

    def _may_widen(self, op: Operation) -> bool:
        kinds = Elementwise | Batchnorm | GlobalPool | Reduce
        return (
            isinstance(op, OperatorOp) and issubclass(op.CONTRACT, kinds) and not self._is_kept(op)
        )

    def _round_shortcuts(self, x: SSAValue) -> None:
        """A sum of two convolutions joins the first one's store, and loads the other's result."""
        for op in _in_final_store(x, self._images):
            if op.CONTRACT is not Add or self._is_kept(op):
                continue
            stored = {y: position for y in op.operands if (position := self._convolution_of(y))}
            if len(stored) == 2:
                y = max(stored, key=stored.__getitem__)
                _read_widened(op, y, self._rounded_at_once(y))

    def _convolution_of(self, x: SSAValue) -> tuple[int, ...]:
        """The position of the one in whose store x is computed for a single user, if any."""
        ops = _in_final_store(x, self._images) if x in self._images and user_count(x) == 1 else []
        return tuple(self._position[op] for op in ops if op in self._convolutions)[:1]

    def _round_before(self, op: OperatorOp, rounding: SSAValue) -> None:
        graph = graph_before(op)
        narrow = graph.apply(op.contract, *(graph.tensor(x).apply(self._cast) for x in op.operands))
        self._waiting += op.operands
        rounding.replace_all_uses_with(narrow.value)
        assert isinstance(rounding, OpResult)
        Rewriter.erase_op(rounding.op)
        Rewriter.erase_op(op)


def _read_widened(op: Operation, x: SSAValue, rounding: SSAValue) -> None:
    wide = graph_before(op).tensor(rounding).cast(F32).value
    op.operands = [wide if operand is x else operand for operand in op.operands]


def keep_activations_narrow(module: ModuleOp, is_kept: Callable[[Operation], bool]) -> None:
    """For the target `cpu`. An operator that `is_kept` reads what it did."""
    ops = [op for op in outside_fusions(module) if isinstance(op, OperatorOp)]
    convolutions = {op for op in ops if op.CONTRACT in (Conv, Int8Conv)}
    # That instruction takes subnormal numbers as 0, and so do those CPUs' products.
    cast = replace(to_bf16(F32), flushes=target_cpu(module).has("avx512bf16"))
    narrower = _Narrower(ops, _images(ops), convolutions, cast, is_kept)
    narrower.run(op.operands[0] for op in ops if _is_rounding(op))


def keep_images_narrow(module: ModuleOp, is_kept: Callable[[Operation], bool]) -> None:
    """For an NPU, once products are placed. Only the roundings of images move."""
    region_dce(module.body)
    ops = [op for op in outside_fusions(module) if isinstance(op, OperatorOp)]
    matmuls = (op for op in ops if op.CONTRACT is Matmul and DEVICE in op.attributes)
    placed = {op.results[0] for op in matmuls if op.operand_specs[0].element == BF16}
    convolutions = {op for op in ops if op.CONTRACT is Reshape and op.operands[0] in placed}
    images = _lowered_images(ops) if placed else set[SSAValue]()
    rounded = (op.operands[0] for op in ops if _is_rounding(op))
    narrower = _Narrower(ops, images, convolutions, to_bf16(F32), is_kept)
    narrower.run(x for x in rounded if x in images)
    for op in (op for op in ops if op.CONTRACT is Reduce and op.parent and not is_kept(op)):
        narrower.round_pooled(op)
