"""Views between channels and an axis of the image, which keep their place in any layout.

A reshape and a transposition say the same, but neither of those alone has a form with the channels
last.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.tensors.elements import Array, TensorSpec
from ...tile.dsl import Index, Scalar
from ..contract import Arrays, Draw, Fusion, Sample, Source, Specs, View
from ..ops import operator
from ..requirements import require_counts, require_divisible
from ..windows import spatial


def _split(index: Index, channels: int) -> Index:
    n, channel, *position = index
    return n, channel % channels, channel // channels, *position


def _merged(index: Index, channels: int) -> Index:
    n, channel, part, *position = index
    return n, part * channels + channel, *position


@operator
class SplitChannels(View):
    """Turns x [N, parts * C, *image] into [N, C, parts, *image]. A part's channels are adjacent."""

    name = "split_channels"
    fusion = Fusion.RELAYOUT
    parts: int

    def infer(self, operands: Specs) -> TensorSpec:
        (x,), image = operands, spatial(operands[0])
        refusal = f"cannot divide the channels of {x} into {self.parts} parts"
        require_counts([self.parts - 1], refusal)
        require_divisible(x.shape[1], self.parts, refusal)
        return x.reshaped((x.shape[0], x.shape[1] // self.parts, self.parts, *image))

    def reference(self, operands: Arrays) -> Array:
        return np.stack(np.split(operands[0], self.parts, 1), 2)

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        return operands[0][_merged(index, operands[0].spec.shape[1] // self.parts)]

    def result_index(self, operand: TensorSpec, index: Index) -> Index:
        return _split(index, operand.shape[1] // self.parts)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(3), [draw.special((2, 6, 19))]
        yield cls(2), [draw((1, 0, 3, 2))]


@operator
class MergeChannels(View):
    """Turns x [N, C, parts, *image] into [N, parts * C, *image], undoing `split_channels`."""

    name = "merge_channels"
    fusion = Fusion.RELAYOUT

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        if x.rank < 4:
            raise TegulaError(f"needs a batch, channels, parts and an image, but has {x}")
        return x.reshaped((x.shape[0], x.shape[2] * x.shape[1], *x.shape[3:]))

    def reference(self, operands: Arrays) -> Array:
        return np.concatenate(np.moveaxis(operands[0], 2, 0), 1)

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        return operands[0][_split(index, operands[0].spec.shape[1])]

    def result_index(self, operand: TensorSpec, index: Index) -> Index:
        return _merged(index, operand.shape[1])

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((2, 2, 3, 19))]
        yield cls(), [draw((1, 0, 2, 3, 2))]
