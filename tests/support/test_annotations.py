from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest

from tegula.support.errors import TegulaError
from tegula.support.python.arguments import checks_arguments
from tegula.support.storage.plain_data import from_plain
from tegula.support.tensors.elements import F32, Element


@dataclass(frozen=True)
class Record:
    element: Element
    shape: tuple[int, ...] = ()
    rates: Mapping[str, float] | None = None
    effort: Literal["low", "high"] = "low"
    is_fixed: bool = False


def test_a_record_is_read_and_unknown_keys_are_passed_over():
    plain = {"element": "f32", "shape": [2, 3], "rates": {"a": 1}, "later": 0}
    assert from_plain(Record, plain) == Record(F32, (2, 3), {"a": 1.0})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"shape": [2, True]}, "in 'shape', True stands where an integer is expected"),
        ({"shape": 2}, "2 stands where a list in which each item is an integer is expected"),
        ({"rates": []}, "stands where a mapping or None is expected"),
        ({"rates": {"a": "1"}}, "in 'rates', '1' stands where a number is expected"),
        ({"rates": {"a": 10**400}}, "too large"),
        ({"effort": "lwo"}, "'lwo' stands where one of 'low', 'high' is expected"),
        ({"is_fixed": 1}, "1 stands where True or False is expected"),
    ],
)
def test_a_field_of_the_wrong_type_is_named(fields, message):
    with pytest.raises(TegulaError, match=message):
        from_plain(Record, {"element": "f32"} | fields)


def test_only_scalar_arguments_are_checked_and_none_is_changed():
    @checks_arguments
    def call(count: int | None, flag: bool = False, sizes: tuple[int, ...] = ()):
        return count, flag, sizes

    assert call(count := np.int8(2), 1, "any")[0] is count
    with pytest.raises(TegulaError, match="count must be an integer or None, but is str"):
        call("2")
