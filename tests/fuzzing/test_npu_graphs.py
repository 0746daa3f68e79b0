"""A few random networks on the simulated NPUs. `python -m fuzzing.npu_graphs` runs more."""

import pytest
from hypothesis import given, settings

from fuzzing import npu_graphs
from fuzzing.npu_graphs import FeedForward, Network, Norm, Projection, check
from tegula.dialects.program.npu_overlay import Overlay

SMALL = Network((1, 5, 24), (Norm("rmsnorm"), Projection(18, True)), "npu1", "bf16", Overlay())


@pytest.mark.full
@pytest.mark.parametrize("kind", npu_graphs.STRATEGIES)
def test_random_networks_run_on_the_array(kind):
    settings(max_examples=5)(given(npu_graphs.STRATEGIES[kind](most_layers=2))(check))()


@pytest.mark.full
def test_cores_beyond_a_narrow_product_give_defined_junk():
    check(Network((1, 2, 127), (FeedForward(12, "relu", False, True),), "npu2", "int4"))


def test_the_check_notices_a_wrong_result(monkeypatch):
    check(SMALL)
    other = Network(SMALL.shape, (Norm("rmsnorm"), Projection(18, False)), "npu1", "bf16")
    monkeypatch.setattr(npu_graphs, "rounded", lambda _: other.module())
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check(SMALL)
