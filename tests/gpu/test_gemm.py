"""The schedules for matmuls and convolutions on a device, and under Oclgrind."""

import pytest
from gpu_convolutions import LAYERS, layers
from gpu_gemm import EXAMPLES, products
from gpu_harness import oclgrind_reports
from hypothesis import given, settings

import tegula

pytestmark = pytest.mark.full


def check_on_the_device(case):
    model = tegula.compile(case.module(), target="gpu", device="sm_90")
    case.check(model)
    launches = [x for x in model.report.launches if {"matmul", "reduce"} & set(x.operators)]
    assert all((x.device, x.tier) == ("gpu", 3) for x in launches)


@settings(max_examples=5)
@given(products())
def test_a_product_matches_numpy(product):
    check_on_the_device(product)


@settings(max_examples=3)
@given(layers())
def test_a_convolution_matches_the_reference(layer):
    check_on_the_device(layer)


def test_oclgrind_finds_nothing():
    cases = [EXAMPLES[name] for name in ("tails", "slices", "parts")] + [LAYERS["dense"]]

    @settings(max_examples=2)
    @given(products(), layers())
    def draw(product, layer):
        cases.extend([product, layer])

    draw()
    reports = oclgrind_reports(
        [(x.module(), x.operands(x.sizes[0])) for x in cases], device="sm_90"
    )
    assert [(x, report) for x, report in zip(cases, reports, strict=True) if report] == []
