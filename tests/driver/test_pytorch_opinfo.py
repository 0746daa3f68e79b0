"""Seeded slices of `fuzzing.opinfo`, which compares PyTorch's own samples with eager mode."""

import pytest

# One operator for each kind of fault that compiled code has had.
QUICK = "sign", "byte", "remainder", "index_select", "constant_pad_nd", "nn.functional.interpolate"


def assert_no_faults(operators, samples, least, **how):
    from fuzzing import opinfo

    faults = []
    totals = opinfo.compare(operators, samples, report=faults.append, **how)
    assert not faults, "\n".join(faults)
    assert totals["same"] >= least, totals


@pytest.mark.full
def test_a_few_operators():
    from fuzzing import opinfo

    assert_no_faults([op for op in opinfo.operators() if op.name in QUICK], 2, 20)


@pytest.mark.full
@pytest.mark.parametrize(
    ("way", "target", "step", "least"),
    [("compile", "reference", 1, 700), ("export", "reference", 5, 120), ("compile", "cpu", 7, 80)],
)
def test_operators_of_every_kind(way, target, step, least):
    from fuzzing import opinfo

    assert_no_faults(opinfo.operators()[::step], 2, least, seed=step, way=way, target=target)
