"""Near misses of every rule keep their meaning, and the generator really makes them."""

import numpy as np
import onnx
import pytest
from harness import model_of

import tegula
from fuzzing import campaign, differential
from fuzzing.drafts import Case, Unfit
from fuzzing.near_misses import MUTATIONS, spelled
from fuzzing.oracle import check_node_by_node
from fuzzing.spellings import SPELLINGS
from tegula.passes.graph.recognize import Recognize


def test_every_recogniser_has_a_spelling():
    rules = set(Recognize.rule_names()) - {"expand_composite"}  # Which only prepares for others.
    assert {f"recognize.{rule}" for rule in rules} <= set(SPELLINGS)


@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 8), marks=pytest.mark.full)])
@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_is_recognised_unless_it_is_mutated(name, seeds):
    passes = tegula.pipeline("cpu").stop(after=name.partition(".")[0])

    def result(model, passes):
        tegula.apply(module := tegula.read(model), passes)
        return str(module)

    for seed in seeds:
        g = spelled(name, seed)
        model = g.finished(g.outputs).model
        assert result(model, passes) != result(model, passes.skip(name)), (seed, g.dtype)


@pytest.mark.parametrize("mutate", MUTATIONS)
def test_a_mutation_changes_the_case(mutate):
    def text(g):
        case = g.finished(g.outputs)
        return onnx.printer.to_text(case.model), [x.tobytes() for x in case.calls[0].values()]

    for seed in range(20):
        before = text(g := spelled("recognize.layernorm", seed))
        try:
            mutate(g)
        except Unfit:
            continue
        if text(g) != before:
            return
    pytest.fail("it never applies")


def test_the_oracle_notices_a_dropped_rounding():
    model = model_of("(float[9] x) => (float[9] y) { h = Cast<to=10>(x)  y = Cast<to=1>(h) }")
    x = np.random.default_rng(0).standard_normal(9, np.float32)
    with pytest.raises(AssertionError, match="times the tolerance"):
        check_node_by_node(Case(model, x.dtype, [{"x": x}], [{}]), dict)


@pytest.mark.parametrize("seeds", [range(9, 13), pytest.param(range(13, 113), marks=pytest.mark.full)])  # fmt: skip
def test_near_misses_keep_their_meaning(seeds):
    assert campaign.failures(differential.check_near_miss, seeds, differential.SECONDS) == {}
