"""Counting n-grams of integers."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.rearranging import sliced
from ....dialects.ccuo.requirements import require_table, require_written_out
from ....support.errors import TegulaError
from ....support.tensors.elements import F32, I64, Array
from ..node import Node, converts

_MODES = ("TF", "IDF", "TFIDF")
_MULTIPLIER = 0x9E3779B97F4A7C15 - 2**64  # 2^64 over the golden ratio, as an i64.


def _pool(node: Node) -> Iterator[tuple[Array, Array]]:
    """For each length from 1 on, the n-grams as rows, and the column of the result for each."""
    items = np.array(node.attribute("pool_int64s"), np.int64)
    columns = np.array(node.attribute("ngram_indexes"), np.int64)
    starts = node.attribute("ngram_counts")
    for length, part in enumerate(np.split(items, starts)[1:], 1):
        count, rest = divmod(len(part), length)
        if rest or count > len(columns):
            raise TegulaError(
                f"the pool's {len(part)} items of {length}-grams do not fit its indexes"
            )
        yield part.reshape(count, length), columns[:count]
        columns = columns[count:]


def _slot(items: Sequence[Any], bits: int) -> Any:
    """A multiplicative hash of n-grams, given as arrays or as tensors of each of their items."""
    mixed = functools.reduce(lambda key, item: (key + item) * _MULTIPLIER, items, 0)
    return (mixed >> (64 - bits)) & ((1 << bits) - 1)


def _buckets(grams: Array, bits: int) -> Array:
    """For each slot, the numbers of the n-grams that have it, and then -1."""
    slots = np.asarray(_slot(list(grams.T), bits), np.int64)
    order = np.argsort(slots)
    depths = np.arange(len(order), dtype=np.intp) - slots[order].searchsorted(slots[order])
    require_table(1 << bits, int(depths.max()) + 1)
    table = np.full((1 << bits, depths.max() + 1), -1)
    table[slots[order], depths] = order
    return table


def _counted(counts: Tensor, rows: Tensor, grams: Array, columns: Array, distance: int) -> Tensor:
    """`counts`, plus the occurrences in each row of each n-gram with its items so far apart."""

    def looked_up(table: Array, indices: Tensor) -> Tensor:
        return rows.graph.constant(table).op("gather", indices, axis=0)

    bits, length = len(grams).bit_length() + 2, grams.shape[1]
    places = rows.shape[1] - (length - 1) * distance
    items = [sliced(rows, 1, n * distance, places) for n in range(length)]
    candidates = looked_up(_buckets(grams, bits), _slot(items, bits))
    is_found = candidates >= 0
    for item, wanted in zip(items, grams.T, strict=True):
        is_found &= looked_up(wanted, candidates).compare("eq", item.reshape((*item.shape, 1)))
    targets, ones = (
        x.reshape((rows.shape[0], -1)) for x in (looked_up(columns, candidates), is_found.cast(F32))
    )
    return counts.op("scatter_elements", targets, ones, axis=1, combiner="add")


@converts("TfIdfVectorizer")
def tf_idf_vectorizer(node: Node) -> Tensor:
    x, mode, indexes = node[0], node.choice("mode", _MODES), node.attribute("ngram_indexes")
    if x.spec.rank not in (1, 2):
        raise TegulaError(f"it needs a vector or a matrix, but has {x.spec}")
    if min(indexes, default=0) < 0:
        raise TegulaError(f"the n-grams' indexes cannot be negative, but one is {min(indexes)}")
    rows = x.cast(I64).reshape((1, *x.shape)[-2:])
    lengths = range(node.attribute("min_gram_length"), node.attribute("max_gram_length") + 1)
    skips, width = node.attribute("max_skip_count"), max([-1, *indexes]) + 1
    counts = node.graph.scalar(0, F32).broadcast((rows.shape[0], width))
    for grams, columns in _pool(node):
        gaps = grams.shape[1] - 1
        farthest = min(skips + 1, (rows.shape[1] - 1) // gaps) if gaps else 1
        if gaps + 1 in lengths and grams.size and rows.spec.count:
            require_written_out("distances between items", farthest)
            for distance in range(1, farthest + 1):
                counts = _counted(counts, rows, grams, columns, distance)
    counts = counts.op("minimum", 1) if mode == "IDF" else counts
    if (weights := node.attribute("weights", None)) and mode != "TF":
        if len(weights) != len(indexes):
            raise TegulaError(f"it needs {len(indexes)} weights, but has {len(weights)}")
        require_table(width)
        by_column = np.zeros(width)
        by_column[indexes] = weights
        counts *= by_column
    return counts.reshape((*x.shape[:-1], width))
