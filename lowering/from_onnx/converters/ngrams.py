"""Counting n-grams of integers."""

import functools
import operator
from collections.abc import Iterator

import numpy as np

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.rearranging import sliced
from ....support.elements import F32, I64, Array
from ....support.errors import TegulaError, unknown
from ..node import Node, converts

_MODES = ("TF", "IDF", "TFIDF")


def _pool(node: Node) -> Iterator[tuple[Array, Array]]:
    """For each length from 1 on, the n-grams as rows, and the column of the result for each."""
    items = np.array(node.attribute("pool_int64s"), np.int64)
    columns, starts = (
        np.array(node.attribute("ngram_indexes"), np.int64),
        node.attribute("ngram_counts"),
    )
    for length, part in enumerate(np.split(items, starts)[1:], 1):
        count, rest = divmod(len(part), length)
        if rest or count > len(columns) or (columns < 0).any():
            raise TegulaError(
                f"the pool's {len(part)} items of {length}-grams do not fit its indexes"
            )
        yield part.reshape(count, length), columns[:count]
        columns = columns[count:]


def _occurrences(rows: Tensor, grams: Array, distance: int) -> Tensor:
    """In each row, of each n-gram with its items so far apart."""
    places = rows.shape[1] - (grams.shape[1] - 1) * distance
    items = (
        sliced(rows, 1, n * distance, places).reshape((-1, 1, places))
        for n in range(grams.shape[1])
    )
    matches = (
        item.broadcast((rows.shape[0], len(grams), places)).compare("eq", wanted[:, None])
        for item, wanted in zip(items, grams.T, strict=True)
    )
    return functools.reduce(operator.and_, matches).cast(F32).op("reduce_sum", axes=(2,))


@converts("TfIdfVectorizer")
def tf_idf_vectorizer(node: Node) -> Tensor:
    x, mode, indexes = node[0], node.text("mode"), node.attribute("ngram_indexes")
    if mode not in _MODES:
        raise unknown("mode", mode, _MODES)
    if x.spec.rank not in (1, 2):
        raise TegulaError(f"it needs a vector or a matrix, but has {x.spec}")
    rows = x.cast(I64).reshape((1, *x.shape)[-2:])
    lengths = range(node.attribute("min_gram_length"), node.attribute("max_gram_length") + 1)
    skips, width = node.attribute("max_skip_count"), max([-1, *indexes]) + 1
    counts = node.graph.scalar(0, F32).broadcast((rows.shape[0], width))
    for grams, columns in _pool(node):
        gaps = grams.shape[1] - 1
        farthest = min(skips + 1, (rows.shape[1] - 1) // gaps) if gaps else 1
        if gaps + 1 in lengths and grams.size and rows.spec.count and farthest > 0:
            found = (_occurrences(rows, grams, distance) for distance in range(1, farthest + 1))
            total, places = functools.reduce(operator.add, found), node.graph.constant(columns)
            counts = counts.op("scatter", places, total, axis=1, combiner="add")
    counts = counts.op("minimum", 1) if mode == "IDF" else counts
    if mode != "TF" and (weights := node.attribute("weights", None)):
        if len(weights) < width:
            raise TegulaError(f"it needs {width} weights, but has {len(weights)}")
        counts *= np.array(weights[:width])
    return counts.reshape((*x.shape[:-1], width))
