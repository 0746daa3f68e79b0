"""One device's share of the routing of tokens to experts, as graphs.

A device packs its own tokens by expert. Once it knows how many every device has for each expert,
it can tell which the capacity drops and where each row belongs, with no further message.
"""

from ....dialects.ccuo.contract import Contract
from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.experts import MoeCombine, MoeDispatch
from ....dialects.ccuo.operators.indexing import resolved
from ....dialects.ccuo.operators.shape import Concat


def with_rank_axis(x: Tensor) -> Tensor:
    return x.reshape((1, *x.shape))


def without_rank_axis(x: Tensor) -> Tensor:
    return x.reshape(x.shape[1:])


def choose(topk: Contract, logits: Tensor) -> list[Tensor]:
    return list(logits.graph.apply_all(topk, [logits]))


def pack(dispatch: MoeDispatch, x: Tensor, choices: Tensor) -> list[Tensor]:
    """As if it were alone: its rows by expert, their counts as one row, and each choice's row."""
    rows, counts, places = x.graph.apply_all(dispatch, [with_rank_axis(x), with_rank_axis(choices)])
    return [without_rank_axis(rows), counts, without_rank_axis(places)]


def _firsts(counts: Tensor, axis: int) -> Tensor:
    return counts.op("cumsum", axis=axis, exclusive=True)


def _segments(firsts: Tensor, counts: Tensor) -> Tensor:
    columns = (x.reshape((*x.shape, 1)) for x in (firsts, counts))
    return firsts.graph.apply(Concat(firsts.spec.rank), *columns)


def route(
    capacity: int, height: int, offered: Tensor, rank: Tensor, choices: Tensor, places: Tensor
) -> list[Tensor]:
    """`offered` is [ranks, experts], and a device receives at most `height` rows.

    It gives the outgoing and the incoming table, the counts of its own experts, and for each choice
    its slot and its packed row, which are -1 if it is dropped.
    """
    ranks, experts = offered.shape
    own, chosen = experts // ranks, resolved(choices, experts)
    earlier = _firsts(offered, 0).op("minimum", capacity)
    taken = (capacity - earlier).op("minimum", offered)
    counts = taken.reduce("add", [0]).reshape((ranks, own))
    arrivals = _firsts(counts, 1).reshape((1, experts)) + earlier

    def mine(x: Tensor, axis: int = 0) -> Tensor:
        return x.op("gather", rank, axis=axis)

    def of_choice(x: Tensor) -> Tensor:
        return x.op("gather", chosen, axis=0)

    departures = _firsts(mine(offered), 0)
    outgoing = _segments(departures, mine(taken)).reshape((ranks, own, 2))
    incoming = mine(_segments(arrivals, taken).reshape((ranks, ranks, own, 2)), axis=1)
    position = places - of_choice(departures)
    goes = (places >= 0) & (position < of_choice(mine(taken)))
    slots = chosen / own * height + of_choice(mine(arrivals)) + position
    return [outgoing, incoming, mine(counts), goes.where(slots, -1), goes.where(places, -1)]


def combine(rows: Tensor, places: Tensor, weights: Tensor) -> list[Tensor]:
    operands = map(with_rank_axis, (rows, places, weights))
    return [without_rank_axis(rows.graph.apply(MoeCombine(), *operands))]
