"""Branches and loops."""

from collections.abc import Callable
from functools import partial

from ....dialects.ccuo.folding import known_scalar
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.regions import as_condition, branch, repeat_while
from ....support.errors import TegulaError
from ..node import HloNode, Tensors, conformed, converts


def _either(
    condition: Tensor, then: Callable[[], Tensors], other: Callable[[], Tensors]
) -> Tensors:
    if (holds := known_scalar(as_condition(condition).value)) is None:
        return branch(condition, then, other)
    return then() if holds else other()


@converts("if")
def convert_if(node: HloNode, condition: Tensor) -> Tensors:
    return _either(condition, *(partial(node.call, region, []) for region in node.op.regions))


@converts("case")
def case(node: HloNode, index: Tensor) -> Tensors:
    """By bisection. An index that is out of range takes the last branch."""
    last = len(node.op.regions) - 1
    index = (index < 0).where(last, index)

    def among(low: int, high: int) -> Tensors:
        if low == high:
            return node.call(node.op.regions[low], [])
        middle = (low + high) // 2
        return _either(
            index <= middle, partial(among, low, middle), partial(among, middle + 1, high)
        )

    return among(0, last)


@converts("while")
def convert_while(node: HloNode, *start: Tensor) -> Tensors:
    """What the body passes on unchanged stays out of the state, so sizes are still known in it."""
    condition, body = node.op.regions
    end = body.block.last_op
    if not end or len(end.operands) != len(start):
        raise TegulaError(f"its body must return {len(start)} values")
    changing = [n for n, x in enumerate(end.operands) if x is not body.block.args[n]]

    def whole(state: Tensors) -> list[Tensor]:
        own = dict(zip(changing, state, strict=True))
        return [own.get(n, x) for n, x in enumerate(start)]

    def with_condition(values: Tensors) -> Tensors:
        answers = node.call(condition, values)
        if len(answers) != 1:
            raise TegulaError("its condition must return one value")
        return [as_condition(answers[0]), *(values[n] for n in changing)]

    def iteration(state: Tensors) -> Tensors:
        pairs = zip(node.call(body, whole(state[1:])), start, strict=True)
        what = "a value before and after an iteration"
        return with_condition([conformed(new, old.shape, what) for new, old in pairs])

    return whole(repeat_while(with_condition(start), iteration, 0)[1:])
