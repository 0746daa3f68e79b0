"""The schedule for few rows and packed weights on a device, and under Oclgrind."""

import pytest
from gpu_harness import oclgrind_reports
from hypothesis import given, settings
from hypothesis import strategies as st
from products import MATMULS, PACKED, products

import tegula

pytestmark = pytest.mark.full


@pytest.mark.parametrize("kind", MATMULS + PACKED)
@settings(max_examples=2)
@given(st.data())
def test_a_product_matches_the_reference(kind, data):
    product = data.draw(products(kind))
    model = tegula.compile(product.module(), target="gpu", device="sm_75")
    product.assert_right(model)
    (report,) = model.reports
    launches = [x for x in report.launches if "matmul" in " ".join(x.operators)]
    assert [(x.device, x.tier) for x in launches] == [("gpu", 3)]


def test_oclgrind_finds_nothing():
    drawn = []

    @settings(max_examples=2)
    @given(st.tuples(*map(products, MATMULS + PACKED)))
    def draw(each_kind):
        drawn.extend(each_kind)

    draw()
    reports = oclgrind_reports(
        [(x.module(), x.inputs()) for x in drawn], device="sm_75", uninitialized=False
    )
    assert {x: report for x, report in zip(drawn, reports, strict=True) if report} == {}
