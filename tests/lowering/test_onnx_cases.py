"""ONNX's own node tests: all on `reference`, and a fixed sample on `cpu`."""

import zlib

import pytest
from onnx_cases import KNOWN_FAILURES, cases, failure

SHARDS = 4
ONE_IN = {"reference": 1, "cpu": 8}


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
