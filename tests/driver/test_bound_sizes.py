"""A size that a branch binds has a value, and its guards are checked, only if that branch runs."""

import numpy as np
import pytest
from harness import parse

import tegula
from tegula.backends.runtime.frames import PlacedFrame
from tegula.backends.runtime.placement import placements_of
from tegula.backends.runtime.slots import Slot
from tegula.passes import op, rule
from tegula.support.ir.assumptions import assumptions_of
from tegula.support.sizes import Size
from tegula.support.tensors.elements import F32, TensorSpec

X, PART, SUM = 'tensor<?xf32, "n">', 'tensor<?xf32, "k + 1">', "tensor<f32>"
TEXT = f"""func.func @main(%x: {X}, %k: tensor<i64>, %given: tensor<i1>) -> ({SUM}, {X}) {{
  %never = ccuo.constant dense<false> : tensor<i1>
  %sum = ccuo.if CONDITION -> {SUM} {{
    ccuo.size.bind "k" = %k : tensor<i64>
    %part = ccuo.slice %x {{starts = [5], steps = [1]}} : ({X}) -> {PART}
    %total = ccuo.reduce %part {{axes = [0], combiner = "add"}} : ({PART}) -> {SUM}
    ccuo.yield %total : {SUM}
  }} else {{
    %zero = ccuo.constant dense<0.0> : {SUM}
    ccuo.yield %zero : {SUM}
  }}
  %y = ccuo.neg %x : {X}
  return %sum, %y : {SUM}, {X}
}}"""
COUNTING = """func.func @main(%k: tensor<i64>) -> tensor<?xi64, "k"> {
  ccuo.size.bind "k" = %k : tensor<i64>
  %steps = ccuo.iota {axis = 0} : tensor<?xi64, "k">
  %y = ccuo.neg %steps : tensor<?xi64, "k">
  return %y : tensor<?xi64, "k">
}"""


def guards(module):
    return [str(guard.condition) for guard in assumptions_of(module).guards]


@rule(op("neg", "x"))
def drop_if_short(x):
    return x if x.shape[0] < 3 else None


def test_its_guard_answers_no_question_outside_the_branch():
    tegula.apply(module := parse(TEXT.replace("CONDITION", "%given")), drop_if_short)
    assert guards(module) == ["k + 6 <= n", "n >= 3"]


def test_its_guard_goes_with_the_branch():
    module = tegula.read(parse(TEXT.replace("CONDITION", "%never")))
    assert guards(module) == ["k + 6 <= n"]
    tegula.apply(module, "simplify")
    assert guards(module) == []


def test_it_cannot_be_made_static():
    with pytest.raises(tegula.TegulaError, match="'k' comes from data"):
        tegula.read(parse(COUNTING), dims={"k": 3})


def test_the_reference_refuses_a_huge_one():
    with pytest.raises(tegula.TegulaError, match="at most, but k is"):
        tegula.compile(parse(COUNTING), target="reference").run({"k": np.array(2**62)})


def test_check_each_leaves_out_inputs_that_would_be_huge_sizes():
    @rule(op("neg", "x"))
    def drop(x):
        return x

    with pytest.raises(tegula.TegulaError, match="'drop' changes the numbers"):
        tegula.apply(parse(COUNTING), drop, check_each=True)


def test_no_size_is_typically_negative():
    with pytest.raises(tegula.TegulaError, match="typical size of 'k' cannot be -1"):
        parse(f"module attributes {{tegula.typical = {{k = -1}}}} {{ {COUNTING} }}")


def test_a_buffers_array_is_made_once_until_its_size_is_bound_again():
    n, k = (TensorSpec((Size.named(name),), F32) for name in "nk")
    slots = [Slot(n, "stacked", ""), Slot(k, "stacked", "k"), Slot(k, "view", 0)]
    frame = PlacedFrame(slots, [], placements_of(slots, [], ["k"]))
    for length in (5, 9):
        frame.begin([], {"n": length})
        whole = frame.arrays[0]
        for size in (2, 4):
            frame.bind("k", size)
            assert [len(frame.arrays[number]) for number in range(3)] == [length, size, size]
            assert frame.arrays[0] is whole and frame.arrays[2] is frame.arrays[2]
        frame.end()
