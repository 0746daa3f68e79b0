"""Matrix products whose weights are chosen at run time, as in a mixture of experts."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.sizes import require_at_most, smaller, typical
from ....support.tensors.elements import FLOATS, I64, Array, Shape, TensorSpec
from ...tile.dsl import Accumulator, constant, grid, loop
from ..bases import Summing
from ..composite import Composite
from ..contract import Anchor, Arrays, Draw, Fusion, Sample, Sink, Source, Specs
from ..graph import Tensor
from ..ops import operator
from ..requirements import require_indices, require_same
from ..tolerance import working_type
from .creation import indices_along
from .indexing import Gather, checked, checked_lengths, resolved_lengths

_MOST_TILE_ROWS = 96  # With this many, packing a weight costs little beside multiplying by it.


def _weighted(x: TensorSpec, rank: int, weights: TensorSpec) -> TensorSpec:
    rule = f"rows of K with {rank} axes, and weights of [G, K, N] with G at least 1"
    refusal = f"needs {rule}, but has {x} and {weights}"
    if x.rank != rank or weights.rank != 3 or weights.shape[1] != x.shape[-1]:
        raise TegulaError(refusal)
    require_at_most(1, weights.shape[0], refusal)
    require_same("element type", [x.element, weights.element])
    return x.reshaped((*x.shape[:-1], weights.shape[2]))


@operator
class IndexedMatmul(Summing, Anchor):
    """Each of T matrices of [M, K] times the one of G weights of [K, N] that its id names.

    A negative id gives zeros, and costs no products. One of G or more is an error at run time.
    16-bit floats accumulate in f32.
    """

    name = "indexed_matmul"
    operands = ("x", "weights", "ids")
    elements = FLOATS
    typed_operand = 0
    fusion = Fusion.CONTRACTION

    def infer(self, operands: Specs) -> TensorSpec:
        x, weights, ids = operands
        require_indices(ids, "ids")
        if ids.shape != x.shape[:1]:
            raise TegulaError(f"needs one id for each matrix of {x}, but has {ids}")
        return _weighted(x, 3, weights)

    def reference(self, operands: Arrays) -> Array:
        x, weights, ids = operands
        result = np.zeros((*x.shape[:2], weights.shape[2]))
        for matrix in np.flatnonzero(ids >= 0):
            result[matrix] = x[matrix] @ weights[checked(ids[matrix], len(weights))]
        return result

    def terms(self, shapes: Sequence[Shape]) -> int:
        return shapes[0][-1]

    def operations(self, operands: Specs) -> int:
        return 2 * operands[0].count * operands[1].shape[2]

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {2: operands[1].shape[0]}

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x, weights, ids), (y,) = operands, results
        element, wide = x.spec.element, working_type(x.spec.element)
        for t in loop("t", x.spec.shape[0]):
            chosen = ids[t].combine("max", 0).index_into(weights.spec.shape[0])
            is_used = (ids[t] >= 0).index_into(2)
            for _ in loop("used", 1, below=is_used):
                for i, j in grid("ij", y.spec.shape[1:]):
                    accumulator = Accumulator("total", "add", wide)
                    for k in loop("k", x.spec.shape[2]):
                        accumulator.update(x[t, i, k].to(wide) * weights[chosen, k, j].to(wide))
                    y[t, i, j] = accumulator.value.to(element)
            for _ in loop("unused", 1, below=1 - is_used):
                for row, column in grid(("row", "column"), y.spec.shape[1:]):
                    y[t, row, column] = constant(0, element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw((9, 7, 5)), draw((3, 5, 19)), draw.rng.integers(-2, 3, 9)]
        yield cls(), [draw.special((2, 1, 2)), draw.special((2, 2, 9)), np.array([1, -1], np.int32)]
        yield cls(), [draw((1, 2, 0)), draw((2, 0, 3)), np.array([1])]


def _run_of(places: Tensor, ends: Tensor) -> Tensor:
    """For each place, the number of the first run that ends after it."""
    return (ends <= places.reshape((*places.shape, 1))).cast(I64).op("reduce_sum", axes=(1,))


@operator
class GroupedMatmul(Summing, Composite):
    """Consecutive groups of the rows of x, of [M, K], each times its own weight from [G, K, N].

    The G sizes of the groups are known only at run time, and may be 0. Rows after the last group
    give zeros. A negative size, or a sum above M, is an error at run time. The work is
    proportional to the rows in use, whatever the number of groups.
    """

    name = "grouped_matmul"
    operands = ("x", "weights", "sizes")
    elements = FLOATS
    typed_operand = 0

    def infer(self, operands: Specs) -> TensorSpec:
        x, weights, sizes = operands
        require_indices(sizes, "sizes")
        if sizes.shape != weights.shape[:1]:
            raise TegulaError(f"needs one size for each weight of {weights}, but has {sizes}")
        return _weighted(x, 2, weights)

    def reference(self, operands: Arrays) -> Array:
        x, weights, sizes = operands
        ends = checked_lengths(checked_lengths(sizes, len(x)).cumsum(), len(x))
        result = np.zeros((len(x), weights.shape[2]))
        for weight, size, end in zip(weights, sizes, ends, strict=True):
            result[end - size : end] = x[end - size : end] @ weight
        return result

    def terms(self, shapes: Sequence[Shape]) -> int:
        return shapes[0][-1]

    def operations(self, operands: Specs) -> int:
        return 2 * operands[0].count * operands[1].shape[2]

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {2: operands[0].shape[0] // operands[1].shape[0] + 1}

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        """Each group is cut into tiles of equal height, the last of which it may not fill."""
        (x, weights, sizes), graph = operands, operands[0].graph
        rows, groups = x.shape[0], weights.shape[0]
        # Half as much again as the mean, so that most small groups read their weight only once.
        usual = typical(rows)
        height = max(min(3 * usual // (2 * typical(groups) or 1), usual, _MOST_TILE_ROWS), 1)
        begun = smaller(rows, groups)
        tiles = begun + (rows - begun) // height

        def of_group(values: Tensor, group: Tensor) -> Tensor:
            return graph.apply(Gather(0), values, group.op("minimum", groups - 1))

        sizes = resolved_lengths(sizes, rows)
        counts = (sizes + (height - 1)) / height
        first_rows, first_tiles = (n.op("cumsum", axis=0, exclusive=True) for n in (sizes, counts))
        shifts = first_tiles * height - first_rows  # From a row of x to its place in the tiles.

        tile = indices_along(graph, (tiles,))
        owner = _run_of(tile, first_tiles + counts)
        starts = (tile * height - of_group(shifts, owner)).reshape((tiles, 1))
        sources = (starts + indices_along(graph, (height,))).op("minimum", rows - 1)
        ids = (owner < groups).where(owner, -1)
        products = graph.apply(IndexedMatmul(), graph.apply(Gather(0), x, sources), weights, ids)

        row = indices_along(graph, (rows,))
        group = _run_of(row, resolved_lengths(first_rows + sizes, rows))
        places = (group < groups).where(row + of_group(shifts, group), 0)
        stacked = products.reshape((tiles * height, weights.shape[2]))
        return (group < groups).reshape((rows, 1)).where(graph.apply(Gather(0), stacked, places), 0)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((13, 2)), draw((4, 2, 19)), np.array([1, 0, 9, 2], np.int32)]
        yield cls(), [draw((0, 2)), draw((1, 2, 3)), np.array([0])]
