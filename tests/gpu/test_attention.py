"""The schedule for attention on a device, and under Oclgrind."""

import numpy as np
import pytest
from gpu_attention import EXAMPLES, Case, cases
from gpu_harness import oclgrind_reports
from harness import run
from hypothesis import given, settings

import tegula
from tegula.dialects.ccuo.operators.attention import Attention

pytestmark = pytest.mark.full


def compiled(case):
    model = tegula.compile(case.module(), target="gpu", device="sm_90")
    launches = [each for each in model.report.launches if each.operators]
    assert {(each.device, each.tier) for each in launches} == {("gpu", 3)}
    return model


@settings(max_examples=3)
@given(cases())
def test_an_attention_keeps_its_contract(case):
    case.check(compiled(case))


@pytest.mark.parametrize("queries", [1, 9])
def test_values_whose_sum_overflows_still_give_their_mean(queries):
    case = Case(Attention(0.0), queries, 40, heads=(1, 1, 1))
    q, k, v = (np.ones(spec.shape, np.float32) for spec in case.specs[:3])
    (y,) = run(compiled(case), q, k, v * 3e38, np.array([0]), np.array([40]))
    np.testing.assert_allclose(y, 3e38, rtol=1e-5)


def test_oclgrind_finds_nothing():
    """It takes inputs for uninitialised, so such reads are left to the interpreter's NaNs."""
    drawn = [EXAMPLES["tiles with tails"], EXAMPLES["decoding"]]

    @settings(max_examples=2)
    @given(cases(most=20))
    def draw(case):
        drawn.append(case)

    draw()
    runs = [(case, sizes) for case in drawn for sizes in case.sizes[:2]]
    jobs = [(case.module(), case.operands(sizes)) for case, sizes in runs]
    reports = zip(runs, oclgrind_reports(jobs, device="sm_90", uninitialized=False), strict=True)
    assert [each for each in reports if each[1]] == []
