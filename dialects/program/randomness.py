"""The input from which a graph draws its random numbers, so that the graph itself stays pure.

It holds a seed and an offset. A model supplies it to each call.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...support.errors import TegulaError
from ...support.tensors.elements import I64, is_whole_number
from .signature import RANDOM_STREAM, Port, check_names

STREAM_PORT = Port(RANDOM_STREAM, (2,), I64)


def without_stream(inputs: Sequence[Port]) -> list[Port]:
    return [port for port in inputs if port != STREAM_PORT]


def checked_seed(seed: Any) -> int:
    if not is_whole_number(seed) or not 0 <= seed < 2**64:
        raise TegulaError(f"a seed must be an integer from 0 to 2**64 - 1, but is {seed!r}")
    return int(seed)


def with_stream(
    inputs: Sequence[Port], given: Mapping[str, Any], seed: int, offset: int
) -> Mapping[str, Any]:
    """A caller's arrays, and the stream if it is among the `inputs`."""
    if STREAM_PORT not in inputs:
        return given
    check_names(without_stream(inputs), given)
    return {**given, RANDOM_STREAM: np.array([seed, offset], np.uint64).view(np.int64)}
