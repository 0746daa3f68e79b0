"""ONNX's own node tests: all on `reference`, and a fixed sample on `cpu`."""

import zlib

import pytest
from onnx_cases import KNOWN_FAILURES, cases, failure, symbolic

SHARDS = 4
ONE_IN = {"reference": 1, "cpu": 8}
SYMBOLIC_ONE_IN = {"reference": 12, "cpu": 240}


@pytest.mark.full
@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("target", ONE_IN)
def test_exactly_the_listed_cases_fail(target, shard):
    chosen = [x for x in cases() if zlib.crc32(x.encode()) % (SHARDS * ONE_IN[target]) == shard]
    found = {name: failure(cases()[name], target) for name in chosen}
    listed = {name for name in chosen if target in KNOWN_FAILURES.get(name, {}).get("targets", ())}
    assert {name: cause for name, cause in found.items() if bool(cause) != (name in listed)} == {}
    assert (
        len(chosen) > 2000 / (SHARDS * ONE_IN[target]) / 2
        and KNOWN_FAILURES.keys() <= cases().keys()
    )


@pytest.mark.full
@pytest.mark.parametrize("target", SYMBOLIC_ONE_IN)
def test_cases_pass_with_a_size_for_each_axis(target):
    names = sorted(cases().keys() - KNOWN_FAILURES.keys())
    reports = []
    found = {
        name: failure(symbolic(cases()[name]), target, reports.append)
        for name in names
        if zlib.crc32(name.encode()) % SYMBOLIC_ONE_IN[target] == 0 and "expanded" not in name
    }
    assert {name: cause for name, cause in found.items() if cause} == {}
    assert sum(not report.dims for report in reports) > 0.7 * len(reports)
