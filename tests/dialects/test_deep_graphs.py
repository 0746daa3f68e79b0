"""Writing, folding and evaluating a graph take no stack for each op of a chain."""

import sys

import numpy as np
import pytest
from harness import graph_module

from tegula.dialects.ccuo.evaluate import evaluate, evaluate_constant
from tegula.dialects.ccuo.operators.shape import Broadcast
from tegula.dialects.ccuo.regions import branch, fused, repeat

DEPTH = sys.getrecursionlimit() + 100


def chain(x):
    for _ in range(DEPTH):
        x = x + 1
    return x


def broadcasts(x):
    steps = x.graph.scalar(DEPTH, x.element)
    for _ in range(DEPTH):
        steps = steps.apply(Broadcast(x.shape))
    assert steps.number == DEPTH
    return x + steps


def too_large_to_fold(x):
    steps = evaluate_constant(chain(x.graph.scalar(0, x.element).broadcast((5000,))).value)
    return x + steps[-1]


WRITERS = {
    "broadcasts": broadcasts,
    "constant": too_large_to_fold,
    "fusion": lambda x: fused([x], lambda own: chain(own[0])),
    "branch": lambda x: branch(x > 0, lambda: [chain(x)], lambda: [x]),
    "loop": lambda x: repeat(x.graph, 1, [x], lambda _, state: [chain(state[0])]),
}


@pytest.mark.full
@pytest.mark.parametrize("kind", WRITERS)
def test_a_chain_that_is_deeper_than_the_stack(kind):
    function = graph_module(WRITERS[kind], "f32").body.block.first_op
    assert evaluate(function.body.block, [np.ones((), np.float32)]) == [1 + DEPTH]
