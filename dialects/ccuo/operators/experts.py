"""Mixtures of experts. As for collectives, axis 0 says which rank holds a tensor's part.

Rank r holds the experts from r n to below (r + 1) n, where n is the experts over the ranks.
"""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.sizes import larger, smaller, typical
from ....support.tensors.elements import FLOATS, I8, I64, Array, Shape, TensorSpec
from ..bases import Chain, Summing
from ..composite import Composite
from ..contract import Arrays, DataMovement, Draw, Sample, Specs
from ..graph import Tensor
from ..named_axes import extents, require_multiple
from ..ops import operator
from ..requirements import require_counts, require_written_out
from ..tolerance import Tolerance
from .activations import Swiglu
from .collectives import AllGather
from .creation import counting, indices_along, zeros
from .decoding import best_first
from .indexing import checked, resolved
from .rearranging import as_rows, padded_to, sliced
from .shape import Concat
from .sorting import Topk


def _fetch(rows: Tensor, numbers: Tensor) -> Tensor:
    """The rows that each rank asks for, by their number among all ranks', or zeros if negative."""
    ranks, count, width = rows.shape
    if not count:
        return zeros(rows, (*numbers.shape, width))
    rows, count = padded_to(rows, 1, 1), larger(count, 1)  # Zeros are fetched from row 0.
    own_copy = indices_along(rows.graph, numbers.shape) * (ranks * count)
    places = resolved(numbers.op("maximum", 0), ranks * count) + own_copy
    fetched = as_rows(rows.apply(AllGather()), 3).op("gather", places, axis=0)
    return (numbers.reshape((*numbers.shape, 1)) >= 0).where(fetched, 0)


@operator
class TopkSoftmax(Composite):
    """The weights and the i64 numbers of the k experts with the greatest logits, greatest first.

    The logits are [..., experts]. Of equal ones the earlier expert wins. A weight is the softmax
    over all experts, or with `renormalize` over the chosen ones.
    """

    name = "topk_softmax"
    operands = ("logits",)
    elements = FLOATS
    tolerance = Tolerance(relative=20, absolute=2)  # That of softmax.
    k: int
    renormalize: bool = False

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        experts = extents(self, operands, "... experts")["experts"]
        refusal = f"cannot choose {self.k} of {experts} experts"
        require_counts((self.k - 1, experts - self.k), refusal)
        weights = operands[0].reshaped((*operands[0].shape[:-1], self.k))
        return weights, weights.retyped(I64)

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        (logits,) = operands
        chosen = best_first(logits)[..., : self.k]
        every = np.exp(logits - logits.max(-1, keepdims=True))
        weights = np.take_along_axis(every, chosen, -1)
        return weights / (weights if self.renormalize else every).sum(-1, keepdims=True), chosen

    def operations(self, operands: Specs) -> int:
        return (5 + typical(self.k).bit_length()) * operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        (logits,), axis = operands, operands[0].spec.rank - 1
        best, chosen = logits.graph.apply_all(Topk(axis, self.k), operands)
        if self.renormalize:
            return best.op("softmax", axis=axis), chosen
        return logits.op("softmax", axis=axis).op("gather_elements", chosen, axis=axis), chosen

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(3), [draw((2, 3, 19))]
        yield cls(2, renormalize=True), [draw.special((19, 4))]
        yield cls(1), [draw((0, 2))]


@operator
class MoeDispatch(DataMovement, Composite):
    """Sends each token to the ranks that hold its chosen experts.

    x is [ranks, tokens, width] and the choices are [ranks, tokens, k]. An expert takes at most
    `capacity` tokens: the first, in the order of source rank, token and choice. It drops the rest.

    A rank receives its rows, [ranks, n, width], without gaps, ordered by expert and then as above,
    with zeros after them. n is the most that can come: its experts times the capacity, or all
    choices if those are fewer. The other results are the counts of each expert's rows, [ranks,
    experts / ranks], for `grouped_matmul`, and each choice's slot, for `moe_combine`. That is
    rank * n + row, or -1 if it was dropped.

    A negative choice counts from the end. One that is out of range is an error at run time.
    """

    name = "moe_dispatch"
    operands = ("x", "choices")
    elements = (*FLOATS, I8)
    typed_operand = 0
    experts: int
    capacity: int

    def _rows(self, choices: Sequence[int]) -> int:
        return smaller(self.experts // choices[0] * self.capacity, math.prod(choices))

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        sizes = extents(self, operands, "ranks tokens width", "ranks tokens k:i64")
        (x, choices) = operands
        rule = "an expert and a capacity of at least 0"
        refusal = f"needs {rule}, but has {self.experts} and {self.capacity}"
        require_counts((self.experts - 1, self.capacity), refusal)
        require_multiple({**sizes, "experts": self.experts}, "experts", "ranks")
        ranks, _, width = x.shape
        counts = choices.reshaped((ranks, self.experts // ranks))
        return x.reshaped((ranks, self._rows(choices.shape), width)), counts, choices

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        x, choices = operands[0], checked(operands[1], self.experts)
        counts = np.zeros((len(x), self.experts // len(x)), np.int64)
        most = min(counts.shape[1] * self.capacity, choices.size)
        rows = np.zeros((len(x), most, x.shape[2]), x.dtype)
        slots = np.full(choices.shape, -1)
        for expert, (rank, own) in enumerate(np.ndindex(counts.shape)):
            source, token, choice = (
                each[: self.capacity] for each in np.nonzero(choices == expert)
            )
            places = counts[rank].sum() + np.arange(len(token))
            rows[rank, places], counts[rank, own] = x[source, token], len(token)
            slots[source, token, choice] = rank * rows.shape[1] + places
        return rows, counts, slots

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {1: self.experts}

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Routing is small, so it is worked out for all ranks together."""
        (x, choices), graph = operands, operands[0].graph
        (ranks, _, k), total, rows = choices.shape, choices.spec.count, self._rows(choices.shape)
        chosen = resolved(choices, self.experts).reshape((total, 1))
        capacity = smaller(self.capacity, total)
        hits = chosen.compare("eq", counting(x, self.experts)).cast(I64)
        earlier = hits.op("cumsum", axis=0, exclusive=True).op("gather_elements", chosen, axis=1)
        counts = hits.reduce("add", [0]).op("minimum", capacity).reshape((ranks, -1))
        starts = (
            counts.op("cumsum", axis=1, exclusive=True) + indices_along(graph, (ranks, 1)) * rows
        )
        places = starts.reshape((self.experts,)).op("gather", chosen, axis=0) + earlier
        slots = (earlier < capacity).where(places, -1)
        # One more slot, the last, takes all that are dropped.
        vacant = graph.scalar(-1, I64).broadcast((ranks * rows + 1,))
        sources = vacant.op(
            "scatter", slots, indices_along(graph, (total, 1)) / larger(k, 1), axis=0
        )
        received = _fetch(x, sliced(sources, 0, 0, ranks * rows).reshape((ranks, rows)))
        return received, counts, slots.reshape(choices.shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(4, 3), [draw.special((2, 5, 9)), draw.rng.integers(-4, 3, (2, 5, 2))]
        yield cls(2, 9), [draw((1, 0, 3)), np.zeros((1, 0, 2), np.int64)]


@operator
class MoeCombine(Summing, Composite):
    """Each token's sum, over its choices, of the weight times the row in that choice's slot.

    The rows are [ranks, n, width], and the slots, as from `moe_dispatch`, and the weights are
    [ranks, tokens, k]. Terms are added in the order of the choices, in at least f32. A negative
    slot adds nothing. One that is too great is an error at run time.
    """

    name = "moe_combine"
    static_axes = (("slots", "the choices"),)
    operands = ("rows", "slots", "weights")
    elements = FLOATS

    def infer(self, operands: Specs) -> TensorSpec:
        n = extents(self, operands, "ranks n width", "ranks tokens k:i64", "ranks tokens k")
        refusal = f"needs at least one rank and one choice, but has {operands[1]}"
        require_counts((n["k"] - 1, n["ranks"] - 1), refusal)
        return operands[0].reshaped((n["ranks"], n["tokens"], n["width"]))

    def reference(self, operands: Arrays) -> Array:
        rows, slots, weights = operands
        terms, taken = np.zeros((*slots.shape, rows.shape[2])), (slots >= 0) & bool(rows.size)
        every = np.concatenate(rows)
        terms[taken] = weights[taken, None] * every[checked(slots[taken], len(every))]
        return terms.sum(2)

    def operations(self, operands: Specs) -> int:
        return 2 * operands[1].count * operands[0].shape[2]

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {1: math.prod(operands[0].shape[:2])}

    def terms(self, shapes: Sequence[Shape]) -> int:
        return shapes[1][2]

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        rows, slots, weights = operands
        require_written_out("choices", slots.shape[2])
        factors = (slots >= 0).where(weights, 0).reshape((*slots.shape, 1))
        fetched = _fetch(rows, slots)
        terms = (
            sliced(fetched, 2, choice, 1).widened() * sliced(factors, 2, choice, 1).widened()
            for choice in range(slots.shape[2])
        )
        total = functools.reduce(Tensor.__add__, terms).cast(rows.element)
        return total.reshape((*slots.shape[:2], rows.shape[2]))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        slots = draw.rng.integers(-3, 8, (2, 5, 3))
        yield cls(), [draw.special((2, 4, 9)), slots, draw.special((2, 5, 3))]
        yield cls(), [draw((1, 0, 3)), np.full((1, 2, 1), -1), draw((1, 2, 1))]


@operator
class MoeFfn(Chain, Composite):
    """A layer of gated experts: expert e makes swiglu(x gate[e], x up[e]) down[e] of a token x.

    x is [ranks, tokens, width] and the router's logits are [ranks, tokens, experts]. `gate` and
    `up` are [ranks, experts / ranks, width, hidden], and `down` has the last two exchanged. Tokens
    choose by `topk_softmax`, are dropped as by `moe_dispatch`, and get the sum of `moe_combine`.
    """

    name = "moe_ffn"
    static_axes = (("x", "the ranks"),)
    operands = ("x", "logits", "gate", "up", "down")
    rounds_between_steps = True
    k: int
    capacity: int
    renormalize: bool = False

    def infer(self, operands: Specs) -> TensorSpec:
        widening = ["ranks own width hidden"] * 2
        patterns = "ranks tokens width", "ranks tokens experts", *widening, "ranks own hidden width"
        n = extents(self, operands, *patterns)
        if n["ranks"] * n["own"] != n["experts"]:
            raise TegulaError(
                f"has logits for {n['experts']} experts, but weights of {operands[2]}"
            )
        _, choices = TopkSoftmax(self.k).infer(operands[1:2])
        MoeDispatch(n["experts"], self.capacity).infer([operands[0], choices])
        return operands[0]

    def reference(self, operands: Arrays) -> Array:
        x, logits, gate, up, down = operands
        weights, choices = TopkSoftmax(self.k, self.renormalize).reference([logits])
        y = np.zeros(x.shape)
        for expert, own in enumerate(np.ndindex(gate.shape[:2])):
            rank, token, choice = (each[: self.capacity] for each in np.nonzero(choices == expert))
            hidden = Swiglu().reference([x[rank, token] @ gate[own], x[rank, token] @ up[own]])
            y[rank, token] += weights[rank, token, choice, None] * (hidden @ down[own])
        return y

    def operations(self, operands: Specs) -> int:
        return 6 * self.k * operands[0].count * operands[2].shape[3]

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x, logits, *matrices), graph = operands, operands[0].graph
        require_written_out("ranks", x.shape[0])
        weights, choices = graph.apply_all(TopkSoftmax(self.k, self.renormalize), [logits])
        dispatch = MoeDispatch(logits.shape[2], self.capacity)
        rows, counts, slots = graph.apply_all(dispatch, [x, choices])

        def on_rank(rank: int) -> Tensor:
            own, sizes, gate, up, down = (
                sliced(each, 0, rank, 1).reshape(each.shape[1:])
                for each in (rows, counts, *matrices)
            )
            hidden = own.op("grouped_matmul", gate, sizes).op(
                "swiglu", own.op("grouped_matmul", up, sizes)
            )
            y = hidden.cast(x.element).op("grouped_matmul", down, sizes)
            return y.cast(x.element).reshape((1, *y.shape))

        outputs = graph.apply(Concat(0), *map(on_rank, range(x.shape[0])))
        return graph.apply(MoeCombine(), outputs.reshape(rows.shape), slots, weights)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        x, logits, *matrices = map(draw, [(2, 5, 3), (2, 5, 4), *[(2, 2, 3, 7)] * 2, (2, 2, 7, 3)])
        x[0, 1, 0] = np.nan
        yield cls(2, 4, renormalize=True), [x, logits, *matrices]
        yield cls(1, 9), [x[1:], logits[1:, :, :2], *(each[1:] for each in matrices)]
        yield cls(1, 4), [x[:, :0], logits[:, :0], *matrices]
