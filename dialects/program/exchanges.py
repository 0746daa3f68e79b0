"""An all-to-all exchange of as many rows as run time decides, on plain arrays.

A device has two tables of [devices, segments, 2]: which of its rows go to each device, and where
those from each device belong. A segment is a first row and a count. A message is the bytes of its
segments, one after another, and says nothing of its own length.
"""

from collections.abc import Sequence
from typing import TypeVar

from ...support.errors import TegulaError
from ...support.tensors.arrays import raw_bytes
from ...support.tensors.elements import I64, Array, TensorSpec

T = TypeVar("T")


def check_segments(rows: TensorSpec, table: TensorSpec) -> None:
    if rows.rank != 2 or rows.element.bits % 8:
        raise TegulaError(f"needs [rows, width] of whole bytes, but has {rows}")
    if table.element != I64 or table.rank != 3 or table.shape[2] != 2:
        raise TegulaError(f"needs a table of [devices, segments, 2] of i64, but has {table}")


def check_exchange(devices: Sequence[str], specs: Sequence[TensorSpec]) -> None:
    """`specs` are the sources, the outgoing and the incoming tables, and the destinations."""
    if not devices or len(set(devices)) < len(devices) or len(specs) != 4 * len(devices):
        raise TegulaError("needs distinct devices, each with rows, two tables and a destination")
    for source, outgoing, incoming, destination in by_device(specs, len(devices)):
        for rows, table in ((source, outgoing), (destination, incoming)):
            check_segments(rows, table)
            if table.shape[0] != len(devices):
                raise TegulaError(f"has {len(devices)} devices, but a table of {table}")
            if rows.reshaped(rows.shape[1:]) != specs[0].reshaped(specs[0].shape[1:]):
                raise TegulaError(f"needs rows of one type, but has {specs[0]} and {rows}")


def by_device(operands: Sequence[T], devices: int) -> list[Sequence[T]]:
    """Each one's source, outgoing table, incoming table and destination."""
    return [operands[rank::devices] for rank in range(devices)]


def stretches(rows: Array, segments: Array) -> list[memoryview]:
    """The bytes of each segment that has any, in place."""
    spans = [(first, first + count) for first, count in segments.tolist() if count]
    for first, end in spans:
        if not 0 <= first < end <= len(rows):
            segment = f"a segment of {end - first} rows from row {first}"
            raise TegulaError(f"{segment} is not in {len(rows)}")
    if not spans or not rows.size:
        return []
    data, size = raw_bytes(rows).data, rows.nbytes // len(rows)
    return [data[first * size : end * size] for first, end in spans]


def exchange(arrays: Sequence[Array]) -> None:
    """All at once. The arrays are contiguous, and rows that no segment names stay as they are."""
    devices = by_device(arrays, len(arrays) // 4)
    for receiver, (_, _, incoming, destination) in enumerate(devices):
        for sender, (source, outgoing, _, _) in enumerate(devices):
            message = b"".join(stretches(source, outgoing[receiver]))
            places = stretches(destination, incoming[sender])
            if (expected := sum(map(len, places))) != len(message):
                sent = f"rank {sender} sends {len(message)} bytes to rank {receiver}"
                raise TegulaError(f"{sent}, which expects {expected}")
            for place in places:
                place[:], message = message[: len(place)], message[len(place) :]
