"""Compresses a stream of addresses into access patterns, as plain maths. All count words."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ....dialects.aie import addressing
from ....dialects.aie.addressing import AccessPattern, Dim
from ....support.errors import TegulaError
from ....support.tensors.elements import Array

JUNK = "junk"  # The source of filler, and where results go that are not valid.


class StreamPiece(NamedTuple):
    """Consecutive words of a stream, which lie in the buffer `source`."""

    source: Hashable
    start: int
    pattern: AccessPattern


def junk(words: int) -> list[StreamPiece]:
    return [StreamPiece(JUNK, 0, (Dim(words, 1),))] if words else []


def as_words(addresses: Array, valid: Array, spare: int, per_word: int) -> tuple[Array, Array]:
    """The same for words, given rows of the addresses of elements, and which of those count.

    A word is moved whole, so with a valid element it may hold only others from `spare` on.
    """
    missing: int = -addresses.shape[1] % per_word
    further = np.arange(1, missing + 1)
    addresses = np.hstack([addresses, addresses[:, -1:] + further])
    valid = np.pad(valid, [(0, 0), (0, missing)])
    elements, counts = (x.reshape(len(x), -1, per_word) for x in (addresses, valid))
    words, is_used = elements[..., 0] // per_word, np.asarray(counts.any(-1))
    in_place = elements == words[..., None] * per_word + np.arange(per_word)
    if not (in_place & (counts | (elements >= spare)))[is_used].all():
        raise TegulaError("needs runs of whole 32-bit words")
    return words, is_used


def folded(stretches: Iterable[StreamPiece]) -> list[StreamPiece]:
    """The same words in as few stretches as repeated folding of neighbours finds."""
    result: list[StreamPiece] = []
    for source, group in groupby(stretches, lambda each: each.source):
        pieces = [(each.start, each.pattern) for each in group]
        while len(pieces) > len(fewer := addressing.folded(pieces)):
            pieces = fewer
        result += (StreamPiece(source, *piece) for piece in pieces)
    return result


def stretches_of(source: Hashable, words: Array, valid: Array) -> Sequence[StreamPiece]:
    """For words at these addresses, in order. Those that are not valid are junk."""
    goes_on = np.where(valid[1:], valid[:-1] & (np.diff(words) == 1), ~valid[:-1])
    firsts = np.flatnonzero(np.r_[True, ~goes_on])
    lengths = np.diff(np.r_[firsts, len(words)])
    longest = _runs_from(firsts, source, words, valid)
    if len(longest) == 1 or len(sizes := np.unique(lengths[valid[firsts]])) != 2:
        return longest
    # Two runs that happen to meet, as the last core's and the first's do, would break a pattern.
    joined = firsts[valid[firsts] & (lengths == 2 * sizes[0])]
    apart = _runs_from(np.union1d(firsts, joined + sizes[0]), source, words, valid)
    return min(longest, apart, key=len)


def _runs_from(
    firsts: Array, source: Hashable, words: Array, valid: Array
) -> Sequence[StreamPiece]:
    lengths = np.diff(np.r_[firsts, len(words)])
    runs = zip(valid[firsts].tolist(), words[firsts].tolist(), lengths.tolist(), strict=True)
    return folded(
        StreamPiece(source, start, (Dim(length, 1),)) if is_valid else junk(length)[0]
        for is_valid, start, length in runs
    )
