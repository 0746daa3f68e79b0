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
@pytest.mark.parametrize(
    "network",
    [
        Network((1, 2, 127), (FeedForward(12, "relu", False, True),), "npu2", "int4"),
        Network((1, 26, 117), (FeedForward(8, "relu", False, True),), "npu2", "bfp16", Overlay()),
    ],
    ids=["idle cores beside a narrow product", "a block whose width is not whole instructions"],
)
def test_a_network_with_odd_widths(network):
    check(network)


def test_the_check_notices_a_wrong_result(monkeypatch):
    check(SMALL)
    other = Network(SMALL.shape, (Norm("rmsnorm"), Projection(18, False)), "npu1", "bf16")
    monkeypatch.setattr(npu_graphs, "rounded", lambda _: other.module())
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check(SMALL)
