"""Joining the results of attention over parts of the keys."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.tensors.elements import Array, TensorSpec
from ..bases import Chain
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..graph import Tensor
from ..named_axes import extents
from ..ops import operator
from ..tolerance import working_type
from .attending import normalized


@operator
class MergeAttention(Chain, Composite):
    """Joins the results of `flash_attention` over parts of the keys into that over all of them.

    The outputs and the log-sum-exps are each stacked along a first axis of parts. A part whose
    log-sum-exp is -infinity adds nothing, whatever its output holds.
    """

    name = "merge_attention"
    operands = ("outputs", "log_sums")

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        rows, (outputs, log_sums) = "parts batch heads queries", operands
        extents(self, operands, f"{rows} width", f"{rows}:any")
        if log_sums.element != (wide := working_type(outputs.element)):
            raise TegulaError(f"needs 'log_sums' of {wide} for {outputs}, but has {log_sums}")
        return outputs.reshaped(outputs.shape[1:]), log_sums.reshaped(log_sums.shape[1:])

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        outputs, log_sums = operands
        weights, log_sum = normalized(np.moveaxis(log_sums, 0, -1))
        counted = np.where(log_sums[..., None] == -np.inf, 0, outputs)
        return np.einsum("bhqp,pbhqd->bhqd", weights, counted), log_sum

    def operations(self, operands: Specs) -> int:
        return 2 * operands[0].count + 5 * operands[1].count

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        outputs, log_sums = operands
        columns = log_sums.reshape((*log_sums.shape, 1))
        counts = columns.compare("ne", -math.inf)
        terms = counts.where(outputs.widened(), 0) * columns.op("masked_softmax", counts, axis=0)
        merged = terms.op("reduce", combiner="add", axes=(0,)).cast(outputs.element)
        return merged, log_sums.op("logsumexp", axes=(0,))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        wide = Draw(working_type(draw.element), draw.rng)
        outputs, log_sums = draw((3, 1, 2, 3, 19)), wide((3, 1, 2, 3))
        outputs[0, 0, 0], log_sums[0, 0, 0], log_sums[:, 0, 1, 0] = np.nan, -np.inf, -np.inf
        yield cls(), [outputs, log_sums]
        yield cls(), [draw((0, 1, 1, 2, 3)), wide((0, 1, 1, 2))]
