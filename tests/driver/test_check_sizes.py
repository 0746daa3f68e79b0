"""`--check-each` and `reduce` on general modules, where a fault may show at only some sizes."""

import pytest
from harness import parse

import tegula
from tegula.passes import op, rule, value
from tegula.support.ir.assumptions import assumptions_of
from tegula.support.sizes import Size
from tegula.tools.reducer import Reducer, size_of

X, ROWS, FLAT = 'tensor<?x?x4xf32, "b, n">', 'tensor<?x4xf32, "b * n">', "tensor<4xf32>"
TEXT = f"""func.func @main(%x: {X}, %w: tensor<4x4xf32>) -> {FLAT} {{
  %t = ccuo.tanh %x : {X}
  %r = ccuo.reshape %t : ({X}) -> {ROWS}
  %m = ccuo.matmul %r, %w : ({ROWS}, tensor<4x4xf32>) -> {ROWS}
  %y = ccuo.reduce %m {{combiner = "add", axes = [0]}} : ({ROWS}) -> {FLAT}
  %z = ccuo.neg %y : {FLAT}
  return %z : {FLAT}
}}"""


def sum_as_mean(is_safe):
    """The mean of no rows is NaN."""

    @rule(op("reduce", value("x"), combiner="add"))
    def by_mean(x):
        if is_safe and x.shape[0] == 0:
            return None
        return x.op("reduce_mean", axes=(0,)) * x.shape[0]

    return by_mean


def test_a_rewrite_that_is_wrong_only_for_an_empty_input_is_blamed():
    with pytest.raises(tegula.TegulaError, match=r"(?s)'by.mean' .*with b=0, n=0"):
        tegula.apply(parse(TEXT), sum_as_mean(is_safe=False), check_each=True)


def test_a_rewrite_that_asks_is_held_only_to_the_sizes_that_its_guard_allows():
    tegula.apply(module := parse(TEXT), sum_as_mean(is_safe=True), check_each=True)
    assert [str(guard.condition) for guard in assumptions_of(module).guards] == ["b * n != 0"]


def test_the_reducer_keeps_the_sizes_general():
    reducer = Reducer(parse(TEXT), tegula.pipeline(sum_as_mean(is_safe=False)), 60, {})
    reducer.run(lambda _: None)
    assert size_of(reducer.module) == 1
    (rows, _) = tegula.compile(reducer.module, target="reference").inputs[0].shape
    assert isinstance(rows, str | Size)


@pytest.mark.full
def test_the_standard_pipeline_passes():
    tegula.apply(module := parse(TEXT), "cpu", check_each=True)
    assert not assumptions_of(module).guards
