"""Where the kernel language puts the ops that it writes."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from xdsl.builder import Builder
from xdsl.dialects import arith
from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint

from ...support.errors import TegulaError, require
from ...support.tensors.elements import Element
from .loops import MAX_KERNEL_OPS

OpT = TypeVar("OpT", bound=Operation)


@dataclass
class Writing:
    """The state of the language: its open blocks, outermost first, and the constants so far."""

    blocks: list[Block]
    locate: Callable[[], LocationAttr]
    constants: dict[tuple[Element, bytes], arith.ConstantOp] = field(default_factory=dict)
    prefix: str = ""
    ops: int = 0


_WRITING = ContextVar[Writing]("writing")


def current_writing() -> Writing:
    if (state := _WRITING.get(None)) is None:
        raise TegulaError("there is nowhere to put this op: write it within 'with building(...)'")
    return state


def emit(op: OpT) -> OpT:
    state = current_writing()
    state.ops += 1
    if state.ops > MAX_KERNEL_OPS:
        notes = ["a loop over range() is written out, and one over kernel.loop() is not"]
        raise TegulaError(f"a kernel may have {MAX_KERNEL_OPS} ops", notes=notes)
    op.location = state.locate()
    state.blocks[-1].add_op(op)
    return op


@contextmanager
def writing(block: Block, locate: Callable[[], LocationAttr], subject: str) -> Generator[None]:
    """Have the language write at the end of `block`, with its constants at the start."""
    state = Writing([block], locate)
    token = _WRITING.set(state)
    try:
        yield
    finally:
        _WRITING.reset(token)
    if len(state.blocks) > 1:
        raise TegulaError(f"{subject} leaves a loop early, which a trace cannot record")
    Builder(InsertPoint.at_start(block)).insert(list(state.constants.values()))


@contextmanager
def building(at: Operation | InsertPoint | Builder) -> Generator[None]:
    """The builder: within it, `loop`, `when`, `constant`, `Buffer` and `Scalar` write ops.

        with building(before_this_op):
            for i in loop("i", 8):
                Buffer(y)[i] = Buffer(x)[i] * 2

    The ops go before the op `at`, to an insertion point, or through a pattern's rewriter. They are
    inserted when the `with` ends without an error, and get the location of the op at that point.
    """
    require(at, Operation | InsertPoint | Builder, "building needs an op, a point or a rewriter")
    if isinstance(at, Operation):
        at = InsertPoint.before(at)
    builder = Builder(at) if isinstance(at, InsertPoint) else at
    anchor = builder.insertion_point.insert_before or builder.insertion_point.block.parent_op()
    location = anchor.location if anchor else UnknownLoc()
    with writing(block := Block(), lambda: location, "the builder"):
        yield
    builder.insert([block.detach_op(op) for op in list(block.ops)])
