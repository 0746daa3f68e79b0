"""The sizes of attention's blocks and work-groups on a GPU, as plain maths."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

from ...passes.loop.attention_nests import OPERATORS
from ...passes.targets.search_space import SearchSpace
from ...support.devices.gpu import Gpu
from ...support.errors import TegulaError
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, typical, upper_bound
from ...support.tensors.elements import TensorSpec

FEW_QUERIES = 8  # Below this, each has a work-group of its own.

_VECTOR_BYTES = 16  # The widest load of one thread.
_LINE_THREADS = 8  # Their vectors fill a cache line.
_TILE_THREADS = 128
_LEAST_TILE = 16  # Scores of one thread. With fewer, local memory limits the products.
_SMALL_BLOCK = 16  # Queries. Smaller blocks fill more compute units, but are no faster.
_ROW_THREADS = 512
_THREADS_PER_UNIT = 512  # For one query they take up to 128 registers each, of NVIDIA's 65,536.
_ROW_BYTES = 128  # Of keys, and again of values, that a thread of one query has in flight.
_MOST_OWN_BYTES = 256  # Of a block's keys, values or sums in one thread's registers.
_PER_QUERY_BUFFERS = 8  # The peak, the sum of the weights, the visible keys and so on.
_SPARE_BYTES = 512  # Of local memory, for scalars and alignment.
# Queries and keys in a block, those first that reuse the most.
_BLOCKS = (64, 64), (64, 32), (32, 64), (32, 32), (16, 128), (16, 64), (16, 32), (16, 16), (8, 16)


class Heads(NamedTuple):
    """The sizes of one attention. `number` counts the heads of the whole batch."""

    number: int
    queries: int
    keys: int
    width: int
    value_width: int
    element_bytes: int


@dataclass(frozen=True)
class HeadBlocking:
    """A work-group takes `queries` at once, and goes through blocks of `keys`. 0 is derived.

    `across` of its `threads` share a query's keys and channels. With one query, they share a key's
    channels.
    """

    queries: int = 0
    keys: int = 0
    threads: int = 0
    across: int = 0


def _has_few_queries(operands: Sequence[TensorSpec]) -> bool:
    return operands[0].shape[2] < FEW_QUERIES


def _whole_cache(operands: Sequence[TensorSpec]) -> dict[int, int]:
    """The queries are the last of the keys, and no mask or length hides any."""
    queries, keys = operands[0].shape[2], operands[1].shape[2]
    visible = {} if operands[3].element.is_float else {3: 1}
    return visible | {4: keys - queries, 5: keys}


_THREADS = 0, 64, 128, 256
SPACES = (
    SearchSpace(
        "decoding",
        OPERATORS,
        {
            "keys": (0, 64, 128, 256, 512),
            "threads": (*_THREADS, 512, 1024),
            "across": (0, 4, 8, 16),
        },
        takes=_has_few_queries,
        fills=_whole_cache,
    ),
    SearchSpace(
        "attention",
        OPERATORS,
        {
            "queries": (0, 8, 16, 32, 64, 128),
            "keys": (0, 16, 32, 48, 64, 128),
            "threads": _THREADS,
            "across": (0, 4, 8, 16, 32),
        },
        fills=_whole_cache,
    ),
)


def _power_below(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


def _power_above(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def run_for(extent: int, threads: int, element_bytes: int) -> int:
    """How many neighbours each thread takes: a whole vector, if that leaves no thread idle."""
    most = min(_VECTOR_BYTES // element_bytes, _power_below(extent // threads))
    return min(most, extent & -extent)


def row_layout(rows: int, width: int, threads: int, element_bytes: int) -> tuple[int, int, int]:
    """For a coalesced copy: the threads over the rows, those along one, and the run of each."""
    run = run_for(width, 1, element_bytes)
    wanted = max(_LINE_THREADS * _VECTOR_BYTES // (run * element_bytes), threads // rows)
    along = min(_power_below(wanted), _power_above(width // run), threads & -threads)
    return threads // along, along, run


def padding_for(width: int, element_bytes: int) -> int:
    """Rows of an odd number of vectors start in different banks of local memory."""
    lanes = _VECTOR_BYTES // element_bytes
    return (ceil_div(width, lanes) | 1) * lanes - width


def local_bytes(heads: Heads, blocking: HeadBlocking) -> int:
    """What blocks of several queries need. The values take the keys' place."""
    queries, keys, size = blocking.queries, blocking.keys, heads.element_bytes

    def row(width: int) -> int:
        return width + padding_for(width, size)

    per_query = row(heads.width) + row(keys) + (blocking.across | 1) + _PER_QUERY_BUFFERS
    per_key = max(row(heads.width), row(heads.value_width)) + 1  # And a mask's element.
    return (queries * per_query + keys * per_key) * size + _SPARE_BYTES


def _at_most(size: int, extent: int) -> int:
    """No more than covers the extent at any size."""
    return min(size, _power_above(int(min(upper_bound(extent), size))))


def _tilings(heads: Heads, gpu: Gpu, asked: HeadBlocking) -> Iterator[HeadBlocking]:
    for queries, keys in _BLOCKS:
        queries = asked.queries or max(_at_most(queries, heads.queries), FEW_QUERIES)
        keys = asked.keys or max(_at_most(keys, heads.keys), _LINE_THREADS)
        # Blocks of fewer queries are for a device that is not full, which needs the threads more.
        tiles = queries * keys // (_LEAST_TILE if queries > _SMALL_BLOCK else 1)
        threads = asked.threads or _power_below(min(_TILE_THREADS, gpu.max_threads, tiles))
        # Each thread's tile of the scores is about square.
        square = _power_below(int((threads * keys / queries) ** 0.5))
        across = asked.across or min(max(square, threads // queries), threads & -threads)
        yield HeadBlocking(queries, keys, threads, across)


def _fits_registers(heads: Heads, blocking: HeadBlocking) -> bool:
    row_bytes = max(heads.width, heads.value_width) * heads.element_bytes
    return max(blocking.queries, blocking.keys) * row_bytes <= blocking.threads * _MOST_OWN_BYTES


def blocking_for_many(heads: Heads, gpu: Gpu, asked: HeadBlocking) -> HeadBlocking:
    """The largest blocks that fit and fill the device. Very wide heads go one query at a time."""
    _require_possible(asked, gpu)
    tilings = list(_tilings(heads, gpu, asked))
    if not (fitting := [x for x in tilings if local_bytes(heads, x) <= gpu.local_bytes]):
        if not any(astuple(asked)):
            return blocking_for_one(heads, gpu, asked)
        least = min(local_bytes(heads, each) for each in tilings)
        has = f"'{gpu.name}' has {gpu.local_bytes}"
        raise TegulaError(f"these blocks need {least} bytes of local memory, but {has}")
    fitting = [each for each in fitting if _fits_registers(heads, each)] or fitting[-1:]

    def busy_units(blocking: HeadBlocking) -> int:
        queries = typical(heads.queries)
        groups = typical(heads.number) * ceil_div(queries, max(blocking.queries, _SMALL_BLOCK))
        return min(groups, gpu.compute_units)

    return _require_possible(max(fitting, key=busy_units), gpu)


def blocking_for_one(heads: Heads, gpu: Gpu, asked: HeadBlocking) -> HeadBlocking:
    """As many threads as the device has room for, each with a few vectors of keys in flight."""
    _require_possible(asked, gpu)
    groups = typical(heads.number) * (heads.queries if is_static(heads.queries) else 1)
    room = max(gpu.compute_units * _THREADS_PER_UNIT // max(groups, 1), _TILE_THREADS)
    row_bytes = max(heads.width, heads.value_width) * heads.element_bytes
    most = _at_most(_ROW_THREADS, heads.keys * ceil_div(row_bytes, _VECTOR_BYTES))
    wanted = min(room, max(most, gpu.subgroup_threads), gpu.max_threads)
    threads = asked.threads or _power_below(wanted)
    keys = min(_power_below(threads * _ROW_BYTES // row_bytes), threads)
    keys = asked.keys or max(_at_most(keys, heads.keys), 2)
    across = asked.across or row_layout(keys, heads.width, threads, heads.element_bytes)[1]
    return _require_possible(
        replace(asked, queries=1, keys=keys, threads=threads, across=across), gpu
    )


def _require_possible(blocking: HeadBlocking, gpu: Gpu) -> HeadBlocking:
    queries, keys, threads, across = astuple(blocking)
    if not is_static(queries, keys, threads, across) or min(astuple(blocking)) < 0 or keys == 1:
        given = f"queries={queries}, keys={keys}, threads={threads}, across={across}"
        raise TegulaError(f"attention needs positive parameters and 2 keys or more, not {given}")
    if threads > gpu.max_threads:
        limit = f"'{gpu.name}' allows {gpu.max_threads}"
        raise TegulaError(f"a work-group has {threads} threads here, but {limit}")
    if across and threads % across:
        raise TegulaError(f"{threads} threads cannot be in rows of {across}")
    return blocking
