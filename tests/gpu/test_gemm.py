"""The schedules for matmuls and convolutions on a device, and under Oclgrind."""

import pytest
from gpu_convolutions import layers
from gpu_gemm import DEVICE, EXAMPLES, products
from gpu_harness import oclgrind_reports
from hypothesis import given, settings

import tegula

pytestmark = pytest.mark.full


def check_on_the_device(case):
    model = tegula.compile(case.module(), target="gpu", device=DEVICE)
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
    cases = [EXAMPLES["slices"], EXAMPLES["parts"]]

    @settings(max_examples=2)
    @given(products(), layers())
    def draw(product, layer):
        cases.extend([product, layer])

    draw()
    subjects = [(case.module(), case.operands(case.sizes[0])) for case in cases]
    # Oclgrind takes some small inputs for uninitialised. The interpreter's NaNs show such reads.
    reports = oclgrind_reports(subjects, device=DEVICE, uninitialized=False)
    assert [(x, report) for x, report in zip(cases, reports, strict=True) if report] == []
