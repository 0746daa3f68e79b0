"""Algebraic rules that hold for every value, NaN and infinity included."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.shape import Pad
from ...support.patterns import apply_patterns
from .matching import either, op
from .rules import Match, rule


# These operators are described by their result's type, so with an equal one they do nothing.
@rule(either(*(op(name, "x") for name in ("reshape", "broadcast", "cast", "concat"))))
def drop_identity(x: Tensor, match: Match) -> Tensor | None:
    return x if x.spec == match.root.spec else None


@rule(op("pad", "x"))
def drop_empty_border(x: Tensor, match: Match) -> Tensor | None:
    """With an equal type it may still add on one side what it takes from the other."""
    pad = match.root.contract
    return x if isinstance(pad, Pad) and not any(pad.before + pad.after) else None


@rule(op("reshape", op("reshape", "x")))
def merge_reshapes(x: Tensor, match: Match) -> Tensor:
    return x.reshape(match.root.shape)


@rule(op("broadcast", op("broadcast", "x")))
def merge_broadcasts(x: Tensor, match: Match) -> Tensor:
    return x.broadcast(match.root.shape)


@rule(op("pow", "x", 2))
def square_by_multiplying(x: Tensor) -> Tensor:
    return x * x


@dataclass(frozen=True)
class Simplify(ModulePass):
    """Drop operators that do nothing, merge chains of views, and square by multiplying."""

    name = "simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(
            op,
            [
                drop_identity,
                drop_empty_border,
                merge_reshapes,
                merge_broadcasts,
                square_by_multiplying,
            ],
        )
