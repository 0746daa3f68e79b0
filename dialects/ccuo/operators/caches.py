"""Caches of keys and values, and the forms of attention that read them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.sizes import require_at_most
from ....support.tensors.elements import F8E4M3FN, FLOATS, I8, Array, TensorSpec
from ..bases import Chain
from ..composite import Composite
from ..contract import Arrays, DataMovement, Draw, Sample, Specs
from ..graph import Tensor
from ..named_axes import extents
from ..ops import operator
from .attending import grouped_product
from .attention import NO_MASK, Attention
from .creation import counting, indices_along
from .indexing import Gather, GatherElements, checked, resolved
from .rearranging import as_rows
from .scattering import DynamicUpdateSlice, Scatter
from .shape import Concat

_STORED = (*FLOATS, I8, F8E4M3FN)  # A cache may be quantised.
_PAGES = "pages key_heads page_size width"
_TABLE = "batch pages_each:i64"


@operator
class KvCacheAppend(DataMovement, Composite):
    """The caches of keys and values with new tokens after each sequence's last, and the lengths.

    A cache is [batch, heads, capacity, width], and what is appended is [batch, heads, tokens,
    width]. The token at position p is stored in row p. On overflow, when p reaches the capacity,
    the run fails with an error and gives no results. A `circular` cache instead stores it in row
    p mod capacity, over the oldest token, and the length goes on counting. A negative length counts
    from the end of the cache.
    """

    name = "kv_cache_append"
    operands = ("keys", "values", "new_keys", "new_values", "lengths")
    elements = _STORED
    typed_operand = 0
    circular: bool = False

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        rows = (
            f"batch heads {n} {width}"
            for n in ("capacity", "tokens")
            for width in ("width", "value_width")
        )
        sizes = extents(self, operands, *rows, "batch:i64")
        tokens, capacity = sizes["tokens"], sizes["capacity"]
        require_at_most(tokens, capacity, f"cannot fit {tokens} tokens in {capacity} rows")
        return operands[0], operands[1], operands[4]

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        keys, values, new_keys, new_values, lengths = operands
        keys, values, capacity = keys.copy(), values.copy(), keys.shape[2]
        for b, token in np.ndindex(len(lengths), new_keys.shape[2]):
            first = lengths[b] % capacity if self.circular else checked(lengths[b], capacity)
            row = (first + token) % capacity if self.circular else checked(first + token, capacity)
            keys[b, :, row], values[b, :, row] = new_keys[b, :, token], new_values[b, :, token]
        return keys, values, lengths + new_keys.shape[2]

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {4: operands[0].shape[2] - operands[2].shape[2] + 1}

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        lengths, update = operands[4], DynamicUpdateSlice(2, self.circular)
        caches = (
            lengths.graph.apply(update, operands[n], operands[n + 2], lengths) for n in (0, 1)
        )
        return *caches, lengths + operands[2].shape[2]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for circular, tokens, lengths in (
            (False, 2, [3, 0]),
            (True, 3, [4, 11]),
            (False, 0, [5, 0]),
        ):
            parts = [draw.special((2, 2, rows, width)) for rows in (5, tokens) for width in (3, 9)]
            yield cls(circular), [*parts, np.array(lengths)]


@operator
class KvCacheGather(DataMovement, Composite):
    """Each sequence's pages in a row: [batch, heads, pages_each * page_size, width].

    The pool of pages is [pages, heads, page_size, width], and the table [batch, pages_each]. A
    negative entry counts from the end. One that is out of range is an error at run time.
    """

    name = "kv_cache_gather"
    operands = ("pages", "table")
    elements = _STORED
    typed_operand = 0

    def infer(self, operands: Specs) -> TensorSpec:
        n = extents(self, operands, _PAGES, _TABLE)
        tokens = n["pages_each"] * n["page_size"]
        return operands[0].reshaped((n["batch"], n["key_heads"], tokens, n["width"]))

    def reference(self, operands: Arrays) -> Array:
        pages, table = operands
        page, row = np.indices((table.shape[1], pages.shape[2])).reshape(2, -1)
        return pages[checked(table, len(pages))[:, page], :, row].swapaxes(1, 2)

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {1: operands[0].shape[0]}

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        pages, table = operands
        by_head = pages.graph.apply(Gather(0), pages, table).transpose((0, 2, 1, 3, 4))
        return by_head.reshape(self.infer([pages.spec, table.spec]).shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((5, 2, 3, 7)), np.array([[4, 0, 2], [1, 1, -1]])]
        yield cls(), [draw((2, 1, 3, 2)), np.zeros((2, 0), np.int64)]


@operator
class PagedKvAppend(DataMovement, Composite):
    """A pool of pages, as in `kv_cache_gather`, with new tokens after each sequence's last.

    The update is [batch, heads, tokens, width]. The token at position p goes to row p mod page_size
    of the page in column p / page_size of the table. A position beyond the table is an error at run
    time, and a negative one counts from its end. Where sequences share a row, the last one's stays.
    """

    name = "paged_kv_append"
    operands = ("pages", "update", "table", "lengths")
    elements = _STORED
    typed_operand = 0

    def infer(self, operands: Specs) -> TensorSpec:
        extents(self, operands, _PAGES, "batch key_heads tokens width", _TABLE, "batch:i64")
        return operands[0]

    def reference(self, operands: Arrays) -> Array:
        pages, update, table, lengths = operands
        result, size = pages.copy(), pages.shape[2]
        for b, token in np.ndindex(len(lengths), update.shape[2]) if update.size else ():
            column, row = divmod(checked(lengths[b] + token, table.shape[1] * size), size)
            result[checked(table[b, column], len(pages)), :, row] = update[b, :, token]
        return result

    def index_limits(self, operands: Specs) -> dict[int, int]:
        pages, update, table, _ = operands
        return {2: pages.shape[0], 3: table.shape[1] * pages.shape[2] - update.shape[2] + 1}

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        pages, update, table, lengths = operands
        graph, (batch, heads, tokens, _), size = pages.graph, update.shape, pages.shape[2]
        positions = lengths.reshape((batch, 1)) + counting(pages, tokens)
        positions = resolved(positions, table.shape[1] * size)
        page = resolved(graph.apply(GatherElements(1), table, positions / size), pages.shape[0])
        firsts = (page * (heads * size) + positions % size).reshape((batch, 1, tokens))
        rows = firsts + indices_along(graph, (heads, 1)) * size
        return graph.apply(Scatter(0), as_rows(pages, 3), rows, update).reshape(pages.shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        table = np.array([[4, 0, 99], [1, 3, -3]])
        for tokens in (3, 0):
            yield (
                cls(),
                [draw((5, 2, 3, 7)), draw.special((2, 2, tokens, 7)), table, np.array([2, 5])],
            )


def _after_cache(attention: Attention, q: Tensor, k: Tensor, v: Tensor, lengths: Tensor) -> Tensor:
    """Attention of queries that are the last tokens of their sequences."""
    return q.graph.apply(
        attention, *attention.completed(q, k, v, None, lengths - q.shape[2], lengths)
    )


@operator
class PagedAttention(Chain, Composite):
    """Causal `attention` of each sequence's last tokens to its keys and values, which are in pages.

    The pools and the table are as in `kv_cache_gather`. The lengths count the queries too. Entries
    of the table that lie wholly beyond a sequence's length may hold anything.
    """

    name = "paged_attention"
    operands = ("q", "key_pages", "value_pages", "table", "lengths")
    scale: float
    left_window: int = -1
    softcap: float = 0.0

    @property
    def _attention(self) -> Attention:
        return Attention(self.scale, True, self.left_window, softcap=self.softcap)

    def _dense(self, operands: Specs) -> Specs:
        q, keys, values, table, lengths = operands
        k, v = (KvCacheGather().infer([pages, table]) for pages in (keys, values))
        return [q, k, v, TensorSpec.of(NO_MASK), lengths, lengths]

    def infer(self, operands: Specs) -> TensorSpec:
        values = _PAGES.replace("width", "value_width")
        extents(self, operands, "batch heads queries width", _PAGES, values, _TABLE, "batch:i64")
        return self._attention.infer(self._dense(operands))

    def reference(self, operands: Arrays) -> Array:
        q, keys, values, table, lengths = operands
        firsts = np.arange(int(table.shape[1])) * int(keys.shape[2])
        used = np.where(firsts < lengths[:, None], table, 0)
        k, v = (KvCacheGather().reference([pages, used]) for pages in (keys, values))
        attention = Attention(
            self.scale, causal=True, left_window=self.left_window, softcap=self.softcap
        )
        return attention.reference([q, k, v, NO_MASK, lengths - q.shape[2], lengths])

    def operations(self, operands: Specs) -> int:
        return self._attention.operations(self._dense(operands))

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {3: operands[1].shape[0]}

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        q, keys, values, table, lengths = operands
        firsts = counting(q, table.shape[1]) * keys.shape[2]
        used = (firsts < lengths.reshape((*lengths.shape, 1))).where(table, 0)
        k, v = (q.graph.apply(KvCacheGather(), pages, used) for pages in (keys, values))
        return _after_cache(self._attention, q, k, v, lengths)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        keys = draw((5, 1, 3, 7))
        values = draw((5, 1, 3, 4))
        table = np.array([[4, 0, 99], [1, 3, 2]])
        keys[0, :, 1:], values[0, :, 1:] = np.nan, np.inf
        yield cls(0.4, 5, 3.0), [draw((2, 2, 2, 7)), keys, values, table, np.array([4, 9])]
        yield cls(0.4), [draw((2, 2, 0, 7)), keys, values, table, np.array([4, 9])]


@operator
class MlaAttention(Chain, Composite):
    """Multi-head latent attention, in which all heads' keys and values come from one small cache.

    Head h has the keys latents key_up[h] and the values latents value_up[h]. A score is `scale`
    times the sum of two products: q with the key, and q_rotary with k_rotary, which all heads share
    and to both of which `rope` has been applied. The queries are the last tokens within each
    sequence's length, and see no later ones.

    q and q_rotary are [batch, heads, queries, their width], latents and k_rotary [batch, keys,
    their width], and key_up and value_up [heads, latent width, their width].
    """

    name = "mla_attention"
    operands = ("q", "q_rotary", "latents", "k_rotary", "key_up", "value_up", "lengths")
    rounds_between_steps = True
    scale: float

    def _sizes(self, operands: Specs) -> dict[str, int]:
        queries = (f"batch heads queries {width}" for width in ("width", "rotary"))
        keys = (f"batch keys {width}" for width in ("latent", "rotary"))
        weights = (f"heads latent {width}" for width in ("width", "value_width"))
        return extents(self, operands, *queries, *keys, *weights, "batch:i64")

    def infer(self, operands: Specs) -> TensorSpec:
        width = self._sizes(operands)["value_width"]
        return operands[0].reshaped((*operands[0].shape[:3], width))

    def reference(self, operands: Arrays) -> Array:
        q, q_rotary, latents, k_rotary, key_up, value_up, lengths = operands
        k, v = latents[:, None] @ key_up, latents[:, None] @ value_up
        k = np.concatenate([k, np.repeat(k_rotary[:, None], len(key_up), 1)], 3)
        q, offsets = np.concatenate([q, q_rotary], 3), lengths - q.shape[2]
        return Attention(self.scale, True).reference([q, k, v, NO_MASK, offsets, lengths])

    def operations(self, operands: Specs) -> int:
        n = self._sizes(operands)
        each = n["latent"] * (n["width"] + n["value_width"])
        each += n["keys"] * (2 * n["latent"] + n["rotary"])
        return 2 * each * math.prod(operands[0].shape[:3])

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        """The weights move to the queries' side, so that keys and values are never expanded."""
        q, q_rotary, latents, k_rotary, key_up, value_up, lengths = operands

        def projected(x: Tensor, weights: Tensor) -> Tensor:
            each = weights.broadcast((x.shape[0], *weights.shape))
            return grouped_product(x, each).cast(x.element)

        absorbed = q.graph.apply(Concat(3), projected(q, key_up.transpose((0, 2, 1))), q_rotary)
        k, v = q.graph.apply(Concat(2), latents, k_rotary), latents
        k, v = (x.reshape((x.shape[0], 1, *x.shape[1:])) for x in (k, v))
        attended = _after_cache(Attention(self.scale, True), absorbed, k, v, lengths)
        # A query that sees no key gives zeros, which a weight that is not finite would make NaN.
        places = indices_along(q.graph, (q.shape[2], 1)) - q.shape[2]
        sees_a_key = lengths.reshape((*lengths.shape, 1, 1, 1)) + places >= 0
        return sees_a_key.where(projected(attended, value_up), 0)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        shapes = (2, 3, 2, 5), (2, 3, 2, 2), (2, 7, 9), (2, 7, 2), (3, 9, 5), (3, 9, 4)
        operands = [draw(shape) for shape in shapes]
        operands[2][0, 4:] = np.nan
        yield cls(0.02), [*operands, np.array([4, 7])]
        operands = [draw(shape) for shape in shapes]
        operands[5][1, 2, 3] = np.nan
        yield cls(0.02), [*operands, np.array([0, 7])]
